//! `cuelight replay` on the instance's own recorded inputs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Args;
use jiff::Timestamp;
use serde_json::json;

use super::output::{Format, Printer, timed_heading};
use super::shared::{Common, counted, past_time};
use crate::analysis::policy_test::{self, Coverage, TestFile};
use crate::analysis::replay::{Difference, Span, backtest, export, recorded_decisions};
use crate::compile::Program;
use crate::format::Outcome;
use crate::store::Reader;

const MOST_NAMED: usize = 20;

#[derive(Args)]
#[group(conflicts_with = "events")]
pub struct Recorded {
    /// From this timestamp, or this long ago
    #[arg(long, value_parser = past_time, value_name = "TIME")]
    since: Option<Timestamp>,
    /// Up to this timestamp, or this long ago
    #[arg(long, value_parser = past_time, value_name = "TIME")]
    until: Option<Timestamp>,
    /// Print every decision, instead of what would have been different
    #[arg(long)]
    decisions: bool,
    /// Write the span to this new file, as a test
    #[arg(long, conflicts_with_all = ["decisions", "template"], value_name = "FILE")]
    export: Option<PathBuf>,
}

impl Recorded {
    /// With no `variant`, the templates are those that were in force.
    pub fn run(&self, variant: Option<Arc<Program>>, common: &Common, out: &mut Printer) -> Result<()> {
        let reader = common.reader()?;
        let span = Span { since: self.since, until: self.until };
        if let Some(file) = &self.export {
            return write_test(&reader, span, file, out);
        }
        let Some(variant) = variant.clone().filter(|_| !self.decisions) else {
            return recorded_decisions(&reader, variant, span, |decisions| {
                out.decisions(&decisions, &[], timed_heading)
            });
        };
        let (differences, acts, start) = backtest(&reader, variant, span)?;
        if out.format != Format::Text {
            return differences.iter().try_for_each(|it| out.record(it, || ""));
        }
        out.line(format_args!("since {start:.0}, triggers acted {}", counted(acts, "time")))?;
        for group in differences
            .chunk_by(|a, b| (&a.policy, &a.trigger, a.outcome) == (&b.policy, &b.trigger, b.outcome))
        {
            [
                sentence(group, "more", |it| it.more),
                sentence(group, "fewer", |it| it.fewer),
                beyond_the_record(group),
            ]
            .into_iter()
            .flatten()
            .try_for_each(|it| out.line(it))?;
        }
        if differences.is_empty() { out.line("this template would have done the same") } else { Ok(()) }
    }
}

fn sentence(group: &[Difference], direction: &str, count: fn(&Difference) -> u64) -> Option<String> {
    let mut nodes: Vec<&Difference> = group.iter().filter(|it| count(it) > 0).collect();
    nodes.sort_by_key(|it| std::cmp::Reverse(count(it)));
    let first = nodes.first()?;
    let total = nodes.iter().map(|it| count(it)).sum::<u64>();
    let mut named: Vec<String> =
        nodes.iter().take(MOST_NAMED).map(|it| format!("{} ({})", it.node, count(it))).collect();
    named.extend((nodes.len() > MOST_NAMED).then(|| format!("and {} others", nodes.len() - MOST_NAMED)));
    let verb = if first.outcome == Outcome::Fired { "fired" } else { "asked for approval" };
    let times = counted(total as usize, &format!("{direction} time"));
    Some(format!("{}/{} would have {verb} {times}, on {}", first.policy, first.trigger, named.join(", ")))
}

fn beyond_the_record(group: &[Difference]) -> Option<String> {
    let mut steps: std::collections::BTreeMap<&str, u64> = Default::default();
    group
        .iter()
        .flat_map(|it| &it.unrecorded)
        .for_each(|(step, count)| *steps.entry(step).or_default() += count);
    let named: Vec<String> =
        steps.iter().map(|(step, count)| format!("`{step}` {}", counted(*count as usize, "time"))).collect();
    let first = group.first().filter(|_| !named.is_empty())?;
    Some(format!(
        "{}/{} goes beyond what the record can tell: it would have come to {}. Such an operation counts as a success, \
         and such an approval as unanswered, while the recorded events do not show their effects",
        first.policy,
        first.trigger,
        named.join(", ")
    ))
}

fn write_test(reader: &Reader, span: Span, path: &Path, out: &mut Printer) -> Result<()> {
    let program = Arc::new(Program::from_bundle(
        reader.template_state()?.template.context("nothing has been deployed")?,
    )?);
    let folder = std::path::absolute(path)?.with_file_name("");
    let near = |file: &str| Path::new(file).strip_prefix(&folder).unwrap_or(Path::new(file)).to_owned();
    let mut document = json!({ "template": near(&program.bundle.root) });
    if let Some((file, _)) = &program.bundle.inputs {
        document["inputs"] = json!(near(file));
    }
    document["tests"] =
        json!([program.graph.service.secrets.masked(&serde_json::from_value(export(reader, span)?)?)]);
    let write =
        || serde_yaml::to_writer(std::fs::File::create_new(path)?, &document).map_err(anyhow::Error::from);
    write().with_context(|| format!("cannot write {}", path.display()))?;

    let file = TestFile::open(path)?;
    let passes = |tests: Vec<_>| {
        tests.iter().all(|it| {
            policy_test::run(&file, it, program.clone(), &mut Coverage::default()).failures.is_empty()
        })
    };
    if !file.tests(&program).is_ok_and(passes) {
        std::fs::remove_file(path)?;
        anyhow::bail!(
            "this span would not pass as a test, which has one template, and begins its guards, windows and timers afresh; \
        give a --since after the last reload, at a time when no guard held anything back"
        );
    }
    out.line(format_args!("wrote {}", path.display()))
}
