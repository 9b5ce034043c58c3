//! Artifacts, and what runs an operation.

use std::sync::Arc;
use std::time::Duration;

use super::Reader;
use super::catalog::Kind;
use super::interfaces::Owner;
use super::shapes::Named;
use crate::format::Executor;
use crate::tosca::template::{HostChoice, Operation, Side};
use crate::tosca::yaml::Node;
use crate::value::{Table, Text, parse_duration};

const LONGEST_TIME: Duration = Duration::from_secs(30 * 86_400);
const HOSTS: [(&str, HostChoice); 6] = [
    ("ORCHESTRATOR", HostChoice::Orchestrator),
    ("CENTRAL", HostChoice::Orchestrator),
    ("SELF", HostChoice::Own),
    ("HOST", HostChoice::Host),
    ("SOURCE", HostChoice::End(Side::Source)),
    ("TARGET", HostChoice::End(Side::Target)),
];
const WEBHOOK_TYPE: &str = "cuelight.artifacts.Webhook";
/// Stands before the address of an artifact of that type.
const WEBHOOK_MARK: &str = "webhook+";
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
        let mut class = None;
        if file.text().is_none() {
            self.check_keys(entry.body, &ARTIFACT_KEYS);
            class = self.class_at(entry.body, "type", Kind::Artifact);
            file = self.require(entry, "file")?;
        }
        let name = self.text(file)?;
        if class.is_some_and(|class| self.service.derives_from_named(class, WEBHOOK_TYPE)) {
            if !url::Url::parse(name).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
                self.problems.error(file.span, "the `file` of a webhook is an http or https address");
            }
            return Some(format!("{WEBHOOK_MARK}{name}").into());
        } else if let Some(repository) = self.text_at(entry.body, "repository") {
            return Some(format!("{repository}://{name}").into());
        }
        if name.starts_with("nats:") || name.contains("://") {
            return Some(name.clone());
        } else if let Some(url) = self.files.url(file.span.file, name) {
            return Some(url.as_str().into());
        }
        Some(self.files.find_artifact(file.span.file, name).to_string_lossy().into())
    }

    /// An artifact of the owner by its name, or else one that is defined in place.
    fn file_of(&mut self, written: &Node, owner: Owner<'_>) -> Option<Text> {
        let named = written.text().and_then(|name| owner.artifacts.get(name)).cloned();
        named.or_else(|| self.artifact(Named { name: &"artifact".into(), span: written.span, body: written }))
    }

    pub(super) fn implement(&mut self, operation: &mut Operation, node: &Node, owner: Owner<'_>) {
        let mut primary = node;
        if node.text().is_none() {
            self.check_keys(node, &["primary", "dependencies", "timeout", "operation_host"]);
            self.implementation_settings(operation, node, owner);
            let Some(given) = node.get("primary") else { return };
            primary = given;
        }
        let Some(file) = self.file_of(primary, owner) else { return };
        let implementation = self.implementation_of(&file, primary);
        match &implementation {
            Executor::Unsupported { reason: cause } if owner.runs => {
                self.problems.warning(primary.span, format!("this operation would fail: {cause}"))
            }
            Executor::Process { file } | Executor::Playbook { file } if owner.runs && !file.is_file() => {
                self.problems.warning(primary.span, format!("there is no file {}", file.display()));
            }
            _ => {}
        }
        operation.implementation = Some(implementation);
    }

    fn implementation_of(&mut self, file: &str, written: &Node) -> Executor {
        if let Some(url) = file.strip_prefix(WEBHOOK_MARK) {
            return Executor::Webhook { url: url.into() };
        } else if file.contains("://") {
            let reason = format!(
                "a file at a URL or in a repository is not fetched; to post to it, give it the type {WEBHOOK_TYPE}"
            );
            return Executor::Unsupported { reason };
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
            return Executor::Playbook { file: file.into() };
        }
        Executor::Process { file: file.into() }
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
    pub(super) fn implementation_settings(
        &mut self,
        operation: &mut Operation,
        node: &Node,
        owner: Owner<'_>,
    ) {
        if let Some(written) = node.get("dependencies") {
            let items = self.items(Some(written));
            let dependency = |item: &Node| match item.pairs() {
                // Alien4Cloud gives each a name.
                Some([(key, file)]) if key.text().is_some_and(|it| &**it != "file") => {
                    self.file_of(file, owner)
                }
                _ => self.file_of(item, owner),
            };
            operation.dependencies = items.iter().filter_map(dependency).collect();
        }
        let is_zero = |it: &&Node| it.text().and_then(|it| parse_duration(it)).is_some_and(|it| it.is_zero());
        if let Some(zero) = node.get("timeout").filter(is_zero) {
            // Winery writes that wherever none was given.
            self.problems.warning(zero.span, "a timeout of 0 counts as none given, so the usual one holds");
        } else if let Some(timeout) = node.get("timeout") {
            operation.timeout = self.duration(timeout, "timeout");
        }
        operation.host = self.operation_host(node).or(operation.host);
    }

    pub(super) fn operation_host(&mut self, owner: &Node) -> Option<HostChoice> {
        let written = owner.get("operation_host")?;
        let name = self.text(written)?;
        let found = HOSTS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        if found.is_none() {
            self.problems.unknown(written.span, "operation host", name, HOSTS.map(|(known, _)| known));
        }
        found.map(|(_, choice)| *choice)
    }
}
