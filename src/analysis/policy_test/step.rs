//! One step of a test's timeline.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value as Json, json};

use strum::VariantArray;

use super::file::{ParseError, check_keys, json, list, milliseconds, node_name, parsed, text};
use super::pattern::Pattern;
use crate::compile::Program;
use crate::format::{NewNode, Scope, Status, Ties, Verb, variant_named};
use crate::tosca::diagnostics::Span;
use crate::tosca::yaml::Node;
use crate::value::{Table, Text, Value};

const KEYS: [&str; 28] = [
    "source",
    "subject",
    "headers",
    "add_nodes",
    "remove_nodes",
    "at",
    "after",
    "every",
    "times",
    "results",
    "given",
    "set",
    "event",
    "nodes",
    "select",
    "data",
    "id",
    "age",
    "alert",
    "approve",
    "reject",
    "retry",
    "cancel",
    "pause",
    "resume",
    "expect",
    "forbid",
    "expect_attributes",
];
const MOST_TIMES: i64 = 1_000_000;

/// Times are milliseconds from the test's start.
#[derive(Default)]
pub struct Step {
    pub span: Span,
    pub at: i64,
    pub every: i64,
    pub times: i64,
    pub age: Duration,
    pub results: Vec<ScriptedResult>,
    pub acts: Vec<Act>,
    pub expected: Vec<Pattern>,
    pub forbidden: Vec<Pattern>,
    pub attributes: Vec<Assignment>,
}

pub enum Act {
    Give(Assignment),
    Envelope(String),
    Alerts(String),
    /// To the node's oldest open run, or for a retry its last.
    Intervene(Verb, Text),
    Pause(Scope, Option<i64>),
    Resume(Scope),
    AddNodes(Vec<NewNode>),
    RemoveNodes(Vec<Text>),
}

pub struct Assignment {
    pub span: Span,
    pub node: Text,
    pub name: Text,
    /// As `attr set` takes it.
    pub value: String,
}

/// How operations end from now on.
pub struct ScriptedResult {
    pub node: Option<Text>,
    pub operation: Option<Text>,
    pub status: Status,
    pub outputs: Table<Value>,
    pub takes: i64,
    /// What an `http` or a `request` is answered with.
    pub response: Option<Value>,
}

impl Step {
    /// What a test sets before its timeline.
    pub fn opening(test: &Node, results: Vec<ScriptedResult>) -> Result<Self, ParseError> {
        let acts = assignments(test, "given")?.into_iter().map(Act::Give).collect();
        Ok(Self { span: test.span, times: 1, results, acts, ..Self::default() })
    }

    /// `time` is that of the step before, and then of this one's last repeat.
    pub fn read(
        node: &Node,
        time: &mut i64,
        start: Timestamp,
        program: &Program,
    ) -> Result<Self, ParseError> {
        check_keys(node, &KEYS)?;
        let refuse = |message: &str| Err((node.span, message.to_owned()));
        let at = match (milliseconds(node, "at")?, milliseconds(node, "after")?) {
            (Some(_), Some(_)) => return refuse("give `at` or `after`, not both"),
            (Some(at), None) if at < *time => return refuse("`at` lies before the step above"),
            (at, after) => at.unwrap_or(*time + after.unwrap_or(0)),
        };
        let (every, times) = match (milliseconds(node, "every")?, parsed(node, "times", str::parse)?) {
            (Some(every), Some(times @ 1..=MOST_TIMES)) => (every, times),
            (None, None) => (0, 1),
            _ => return refuse(&format!("`every` and `times` go together, for up to {MOST_TIMES} times")),
        };
        *time = at + every * (times - 1);
        if Timestamp::from_millisecond(start.as_millisecond() + *time).is_err() {
            return refuse("this lies beyond the year 9999");
        }
        Ok(Self {
            span: node.span,
            at,
            every,
            times,
            age: Duration::from_millis(milliseconds(node, "age")?.unwrap_or(0).unsigned_abs()),
            results: list(node, "results", |it| ScriptedResult::read(it, program))?,
            acts: acts(node, start, program)?,
            expected: list(node, "expect", |it| Pattern::read(it, program))?,
            forbidden: list(node, "forbid", |it| Pattern::read(it, program))?,
            attributes: assignments(node, "expect_attributes")?,
        })
    }

    pub fn asserts(&self) -> bool {
        !(self.expected.is_empty() && self.forbidden.is_empty() && self.attributes.is_empty())
    }
}

impl ScriptedResult {
    pub fn read(node: &Node, program: &Program) -> Result<Self, ParseError> {
        check_keys(node, &["node", "operation", "status", "outputs", "takes", "response"])?;
        if let Some(it) = node.get("response") {
            check_keys(it, &crate::format::RESPONSE_PARTS)?;
        }
        let status = parsed(node, "status", |word| match variant_named::<Status>(word)? {
            Status::Queued | Status::Running | Status::Cancelled | Status::Skipped => {
                Err("it is succeeded, failed, timed_out or interrupted".to_owned())
            }
            status => Ok(status),
        })?;
        let outputs = node.get("outputs").and_then(Node::pairs).unwrap_or_default().iter();
        let output = |(name, value): &(Node, Node)| Some((name.text()?.clone(), value_of(value)));
        Ok(Self {
            node: node_name(node, "node", program)?,
            operation: text(node, "operation")?.cloned(),
            status: status.unwrap_or(Status::Succeeded),
            outputs: outputs.filter_map(output).collect(),
            takes: milliseconds(node, "takes")?.unwrap_or(0),
            response: node.get("response").map(value_of),
        })
    }
}

fn acts(step: &Node, start: Timestamp, program: &Program) -> Result<Vec<Act>, ParseError> {
    let removed = list(step, "remove_nodes", |it| {
        it.text().cloned().ok_or((it.span, "a node's name is needed here".to_owned()))
    })?;
    let mut acts = Vec::from_iter((!removed.is_empty()).then_some(Act::RemoveNodes(removed)));
    acts.extend(step.get("add_nodes").map(new_nodes).transpose()?.map(Act::AddNodes));
    acts.extend(assignments(step, "given")?.into_iter().map(Act::Give));
    if let Some(pause) = step.get("pause") {
        acts.push(Act::Pause(scope(pause, &["node", "policy", "for"])?, milliseconds(pause, "for")?));
    }
    acts.extend(step.get("resume").map(|it| scope(it, &["node", "policy"])).transpose()?.map(Act::Resume));
    let nodes = step
        .get("nodes")
        .map(|_| list(step, "nodes", |it| Ok(json!(it.text()))).map(|it| Json::from(it).to_string()))
        .transpose()?;
    let fields = [("set", "attributes"), ("data", "data"), ("headers", "headers")]
        .into_iter()
        .filter_map(|(key, field)| Some((field, json(step.get(key)?))));
    let texts = ["event", "select", "id", "source", "subject"]
        .into_iter()
        .filter_map(|key| Some((key, json!(step.get(key)?.text()).to_string())));
    let fields: Vec<String> = fields
        .chain(texts)
        .chain(nodes.map(|it| ("nodes", it)))
        .map(|(key, value)| format!("\"{key}\":{value}"))
        .collect();
    acts.extend((!fields.is_empty()).then(|| Act::Envelope(format!("{{{}}}", fields.join(",")))));
    let alerts = list(step, "alert", |it| alert(it, start))?;
    acts.extend((!alerts.is_empty()).then(|| Act::Alerts(json!({ "alerts": alerts }).to_string())));
    for verb in Verb::VARIANTS {
        acts.extend(node_name(step, &verb.to_string(), program)?.map(|node| Act::Intervene(*verb, node)));
    }
    Ok(acts)
}

fn value_of(written: &Node) -> Value {
    written.text().map_or_else(|| Value::from_event_data(&json(written)), |it| Value::Plain(it.clone()))
}

pub(super) fn new_nodes(written: &Node) -> Result<Vec<NewNode>, ParseError> {
    let new_node = |(name, body): &(Node, Node)| {
        let values =
            body.pairs()?.iter().filter_map(|(key, value)| Some((key.text()?.clone(), value_of(value))));
        let attributes =
            values.filter(|(key, _)| !matches!(&**key, "template" | "groups" | "requirements")).collect();
        let names = |node: &Node| {
            node.one_or_many().iter().map(|it| it.text().cloned()).collect::<Option<Vec<Text>>>()
        };
        let mut ties =
            Ties { groups: body.get("groups").map_or(Some(Vec::new()), names)?, ..Ties::default() };
        for (requirement, targets) in body.get("requirements").map_or(Some(&[][..]), Node::pairs)? {
            let requirement = requirement.text()?;
            ties.targets.extend(names(targets)?.into_iter().map(|it| (requirement.clone(), it)));
        }
        Some(NewNode {
            name: name.text()?.clone(),
            template: body.get("template")?.text()?.clone(),
            attributes,
            digest: 0,
            ties: (ties != Ties::default()).then(|| ties.into()),
        })
    };
    let nodes = written.pairs().and_then(|pairs| pairs.iter().map(new_node).collect());
    nodes.ok_or((
        written.span,
        "write `add_nodes` as NAME: { template: NODE_TEMPLATE, ATTRIBUTE: VALUE }".to_owned(),
    ))
}

/// An alert as Alertmanager sends it, with `name` for the label `alertname`.
fn alert(node: &Node, start: Timestamp) -> Result<Json, ParseError> {
    let mut alert = json!({ "status": "firing", "startsAt": start });
    let Ok(Json::Object(written)) = serde_json::from_str(&json(node)) else {
        return Err((node.span, "an alert is a map, with `name` and `labels`".to_owned()));
    };
    written.into_iter().filter(|it| it.0 != "name").for_each(|(key, value)| alert[key] = value);
    let labels = node.get("labels").and_then(Node::pairs).unwrap_or_default().iter();
    let labels = labels.filter_map(|(name, value)| Some((name.text()?.to_string(), json!(value.text()?))));
    alert["labels"] =
        labels.chain(text(node, "name")?.map(|it| ("alertname".to_owned(), json!(it)))).collect();
    Ok(alert)
}

fn scope(node: &Node, keys: &[&str]) -> Result<Scope, ParseError> {
    if !node.is_null() {
        check_keys(node, keys)?;
    }
    Ok(Scope { node: text(node, "node")?.cloned(), policy: text(node, "policy")?.cloned() })
}

/// Written as `node: { attribute: value }`.
fn assignments(owner: &Node, key: &str) -> Result<Vec<Assignment>, ParseError> {
    fn entries<'a>(
        node: &'a Node,
        key: &str,
    ) -> Result<impl Iterator<Item = (Text, &'a Node)> + use<'a>, ParseError> {
        let pairs = node
            .pairs()
            .ok_or_else(|| (node.span, format!("write `{key}` as NODE: {{ ATTRIBUTE: VALUE }}")))?;
        Ok(pairs.iter().map(|(name, value)| (name.text().cloned().unwrap_or_default(), value)))
    }
    let mut found = Vec::new();
    for (node, values) in owner.get(key).map(|it| entries(it, key)).transpose()?.into_iter().flatten() {
        for (name, value) in entries(values, key)? {
            let span = value.span;
            let value = value.text().map_or_else(|| json(value), Text::to_string);
            found.push(Assignment { span, node: node.clone(), name, value });
        }
    }
    Ok(found)
}
