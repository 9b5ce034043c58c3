//! The names of the alerts in Prometheus's rules.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use indexmap::IndexSet;
use serde_json::Value as Json;

use crate::cli::output::remark;
use crate::compile::ENGINE_EVENTS;
use crate::runtime::web;
use crate::text::read_text;
use crate::tosca::diagnostics::{Problems, Span};
use crate::tosca::yaml::{self, Node};
use crate::value::brief;

const LARGEST: usize = 64 << 20;

pub fn of_files(files: &[PathBuf]) -> Result<Vec<String>> {
    let mut alerts = Vec::new();
    for file in files {
        alerts.extend(of_file(file)?);
    }
    ensure!(files.is_empty() || !alerts.is_empty(), "the rules have no `alert`; nothing was written");
    Ok(alerts)
}

fn of_file(file: &Path) -> Result<Vec<String>> {
    let text = read_text(file, LARGEST).with_context(|| format!("cannot read {}", file.display()))?;
    let fault = |span: Span, cause: &str| {
        anyhow!("{}:{}: {cause}; nothing was written", file.display(), span.line_in(&text))
    };
    let mut problems = Problems::default();
    let root = yaml::parse(&text, 0, &mut problems);
    if let Some(problem) = problems.first_error() {
        return Err(fault(problem.span, &problem.message));
    }
    let Some(root) = root else { bail!("{} is empty", file.display()) };
    let list = |node: &Node, key: &str| match node.get(key) {
        Some(value) if value.is_null() => Ok(Vec::new()),
        Some(value) => value
            .items()
            .map(<[Node]>::to_vec)
            .ok_or_else(|| fault(value.span, &format!("`{key}` must be a list"))),
        None => Err(fault(node.span, &format!("Prometheus's rules need `{key}` here"))),
    };
    let mut alerts = Vec::new();
    // The Prometheus operator keeps the groups under `spec`.
    for group in list(root.get("spec").unwrap_or(&root), "groups")? {
        for rule in list(&group, "rules")? {
            match rule.get("alert").and_then(Node::text) {
                Some(name) => alerts.push(name.to_string()),
                None if rule.get("record").is_some() => {}
                None => return Err(fault(rule.span, "a rule needs a name in `alert` or `record`")),
            }
        }
    }
    Ok(alerts)
}

pub async fn of_server(address: &str) -> Result<Vec<String>> {
    let reply = web::get(web::url_under(address, "api/v1/rules")?, Duration::from_secs(30), LARGEST).await;
    let reply: Json =
        serde_json::from_str(&reply.context("cannot ask Prometheus for its rules")?).unwrap_or_default();
    let groups = reply["data"]["groups"].as_array().context("the reply is not Prometheus's list of rules")?;
    let rules = groups.iter().filter_map(|it| it["rules"].as_array()).flatten();
    Ok(rules
        .filter(|it| it["type"] == "alerting")
        .filter_map(|it| it["name"].as_str())
        .map(str::to_owned)
        .collect())
}

/// Each once, without those that a trigger would take for a pattern. With none, there is one to start from.
pub fn usable(alerts: Vec<String>) -> IndexSet<String> {
    let mut names: IndexSet<String> = alerts.into_iter().collect();
    names.retain(|name| {
        let is_word = |part: &str| {
            !part.is_empty() && part.chars().all(|it| it.is_alphanumeric() || "_-:".contains(it))
        };
        let is_plain = name.split('.').all(is_word) && !name.starts_with(ENGINE_EVENTS) && name.len() <= 256;
        if !is_plain {
            remark(format_args!(
                "warning: the alert `{}` gets no trigger, since its name is not a plain word",
                brief(name)
            ));
        }
        is_plain
    });
    if names.is_empty() {
        names.insert("InstanceDown".to_owned());
    }
    names
}
