//! Artifacts, and what runs an operation.

use std::sync::Arc;
use std::time::Duration;

use super::Reader;
use super::catalog::Kind;
use super::interfaces::Owner;
use super::shapes::Named;
use crate::record::Executor;
use crate::template::Operation;
use crate::value::{Table, Text, parse_duration};
use crate::yaml::Node;

const LONGEST_TIME: Duration = Duration::from_secs(30 * 86_400);
const HOSTS: [&str; 6] = ["ORCHESTRATOR", "CENTRAL", "SELF", "HOST", "SOURCE", "TARGET"];
const ARTIFACT_KEYS: [&str; 10] = [
    "type",
    "file",
    "repository",
    "description",
    "deploy_path",
    "artifact_version",
    "checksum",
    "checksum_algorithm",
    "properties",
    "metadata",
];

impl Reader<'_> {
    /// Adds each artifact under its name, as the path or address of its file.
    pub(super) fn artifacts(&mut self, artifacts: &mut Arc<Table<Text>>, section: Option<&Node>) {
        for entry in self.listed_entries(section) {
            let is_refinement = artifacts.contains_key(entry.name)
                && entry.body.text().is_none()
                && entry.body.get("file").is_none();
            if is_refinement {
                self.check_keys(entry.body, &ARTIFACT_KEYS);
            } else if let Some(file) = self.artifact(entry) {
                Arc::make_mut(artifacts).insert(entry.name.clone(), file);
            }
        }
    }

    pub(super) fn artifact(&mut self, entry: Named<'_>) -> Option<Text> {
        let mut file = entry.body;
        if file.text().is_none() {
            self.check_keys(entry.body, &ARTIFACT_KEYS);
            self.class_at(entry.body, "type", Kind::Artifact);
            file = self.require(entry, "file")?;
        }
        let name = self.text(file)?;
        if let Some(repository) = self.text_at(entry.body, "repository") {
            return Some(format!("{repository}://{name}").into());
        }
        if name.starts_with("nats:") || name.contains("://") {
            return Some(name.clone());
        } else if let Some(url) = self.files.url(file.span.file, name) {
            return Some(url.as_str().into());
        }
        let [beside, from_root] = self.files.places(file.span.file, name);
        let path = if !beside.exists() && from_root.exists() { from_root } else { beside };
        Some(path.to_string_lossy().into())
    }

    pub(super) fn implement(&mut self, operation: &mut Operation, node: &Node, owner: Owner<'_>) {
        let mut primary = node;
        if node.text().is_none() {
            self.check_keys(node, &["primary", "dependencies", "timeout", "operation_host"]);
            self.implementation_settings(operation, node);
            let Some(given) = node.get("primary") else { return };
            primary = given;
        }
        let entry = Named { name: &"primary".into(), span: primary.span, body: primary };
        let named = primary.text().and_then(|name| owner.artifacts.get(name)).cloned();
        let Some(file) = named.or_else(|| self.artifact(entry)) else { return };
        let implementation = self.implementation_of(&file, primary);
        match &implementation {
            Executor::Unsupported { reason: cause } if owner.runs => {
                self.problems.warning(primary.span, format!("this operation would fail: {cause}"))
            }
            Executor::Process { file, .. } if owner.runs && !file.is_file() => {
                self.problems.warning(primary.span, format!("there is no file {}", file.display()));
            }
            _ => {}
        }
        operation.implementation = Some(implementation);
    }

    fn implementation_of(&mut self, file: &str, written: &Node) -> Executor {
        let unsupported = |what: &str| Executor::Unsupported { reason: format!("{what} are not supported") };
        if file.contains("://") {
            return unsupported("implementations at a URL or in a repository");
        }
        if let Some(subject) = file.strip_prefix("nats:").map(str::trim) {
            let is_faulty =
                |token: &str| matches!(token, "" | "*" | ">") || token.contains(char::is_whitespace);
            if subject.split('.').any(is_faulty) {
                self.problems
                    .error(written.span, format!("`{subject}` is not a subject that a request can go to"));
            }
            return Executor::Nats { subject: subject.into() };
        }
        if [".yaml", ".yml"].iter().any(|ending| file.to_lowercase().ends_with(ending)) {
            return unsupported("Ansible playbooks");
        }
        let folder = self.files.folder(self.files.root).to_owned();
        Executor::Process { file: file.into(), folder }
    }

    pub(super) fn duration(&mut self, node: &Node, noun: &str) -> Option<Duration> {
        let duration =
            node.text().and_then(|it| parse_duration(it)).filter(|it| !it.is_zero() && *it <= LONGEST_TIME);
        if duration.is_none() {
            let message =
                format!("a {noun} is a number of seconds, or a time such as `5 m`, above 0 and up to 30 d");
            self.problems.error(node.span, message);
        }
        duration
    }

    /// The keys that may stand under `implementation` or beside it.
    pub(super) fn implementation_settings(&mut self, operation: &mut Operation, node: &Node) {
        self.items(node.get("dependencies"));
        if let Some(timeout) = node.get("timeout") {
            operation.timeout = self.duration(timeout, "timeout");
        }
        if let Some(written) = node.get("operation_host")
            && let Some(host) = self.text(written)
        {
            match HOSTS.iter().position(|known| known.eq_ignore_ascii_case(host)) {
                Some(index) => operation.wants_host = !matches!(HOSTS[index], "ORCHESTRATOR" | "CENTRAL"),
                None => self.problems.unknown(written.span, "operation host", host, HOSTS),
            }
        }
    }
}
