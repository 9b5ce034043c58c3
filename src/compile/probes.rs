//! Probe policies: what is asked for each target, and where the answer goes.

use std::sync::Arc;

use super::node_expression::{Moment, NodeExpression};
use super::settings::Settings;
use super::targets::NodeSet;
use crate::format::Source;
use crate::graph::{AttributeStore, Context, Given, View};
use crate::tosca::expr::Piece;
use crate::tosca::template::NodeId;
use crate::value::escaping::{Provenance, UrlText};
use crate::value::{Text, Value};

pub const PROBE_TYPE: &str = "cuelight.policies.Probe";
const USUAL_INTERVAL_MS: i64 = 30_000;
const USUAL_TIMEOUT_MS: i64 = 5_000;

pub struct Probe {
    pub name: Text,
    pub kind: ProbeKind,
    pub attribute: Text,
    /// In milliseconds.
    pub every: i64,
    pub timeout: i64,
    targets: Arc<NodeSet>,
    address: Vec<Part>,
}

pub enum ProbeKind {
    Http,
    Tcp,
    Prometheus { url: Text, query: Text },
}

enum Part {
    Literal(Text),
    Value(NodeExpression, Provenance),
}

impl Probe {
    pub(super) fn compile(mut settings: Settings<'_, '_>, targets: Arc<NodeSet>) -> Option<Self> {
        let settings = &mut settings;
        let Some(name) = settings.one_of(&["http", "tcp", "prometheus"]) else {
            settings.refuse("http", "a probe has one of `http`, `tcp` and `prometheus`".to_owned());
            return None;
        };
        let (kind, address) = match name {
            "http" => (ProbeKind::Http, address(settings, name, &targets)),
            "tcp" => (ProbeKind::Tcp, address(settings, name, &targets)),
            _ => {
                let query = settings.text_at(&[name, "query"]).unwrap_or_default();
                (ProbeKind::Prometheus { url: settings.address(&[name, "url"]), query }, Vec::new())
            }
        };
        let every = settings.time("every").unwrap_or(USUAL_INTERVAL_MS);
        let timeout = settings.time("timeout").unwrap_or(USUAL_TIMEOUT_MS.min(every));
        if timeout > every {
            settings.refuse(
                "timeout",
                "`timeout` cannot be longer than `every`, which is 30 s unless given".to_owned(),
            );
        }
        let attribute = settings.text_at(&["attribute"])?;
        let store = AttributeStore::new(settings.binder.names().clone());
        let example = if name == "prometheus" { Value::Null } else { Value::Bool(true) };
        let check = |it: &NodeId| {
            store
                .check(settings.graph, *it, &attribute, Given::Value(&example), Source::Http, &mut Vec::new())
                .err()
        };
        if let Some(refusal) = targets.samples.iter().find_map(check) {
            settings.refuse("attribute", format!("the probe cannot write {}", refusal.reason));
        }
        Some(Self { name: settings.name(), kind, attribute, every, timeout, targets, address })
    }

    pub fn targets<'a>(&'a self, view: &'a View<'_>) -> impl Iterator<Item = NodeId> + 'a {
        self.targets.members(view.graph).filter(|it| self.targets.holds_now(*it, view))
    }

    /// A URL, or a host with its port. `None` while a value in it is missing, or cannot stand there.
    pub fn address_of(&self, node: NodeId, view: &View<'_>) -> Option<String> {
        let mut url = UrlText::default();
        for part in &self.address {
            match part {
                Part::Literal(text) => url.0.push_str(text),
                Part::Value(expression, provenance) => {
                    url.push_value(&expression.value(node, view)?.to_string(), *provenance).ok()?
                }
            }
        }
        Some(url.0)
    }
}

fn address(settings: &mut Settings<'_, '_>, name: &str, targets: &NodeSet) -> Vec<Part> {
    let Some(text) = settings.interpolation(&[name]) else { return Vec::new() };
    let has_scheme = |start: &str| start.starts_with("http://") || start.starts_with("https://");
    match (name, text.0.first(), text.0.last()) {
        ("http", Some(Piece::Literal(start)), _) if !has_scheme(start) => {
            settings.refuse(name, "`http` begins with http:// or https://".to_owned())
        }
        ("tcp", Some(Piece::Literal(start)), _)
            if start.contains("://") || (text.0.len() == 1 && !start.contains(':')) =>
        {
            settings
                .refuse(name, "`tcp` is a host and a port, such as `{{ private_address }}:5432`".to_owned());
        }
        _ => {}
    }
    if text.formulas().any(|it| settings.graph.service.unstored.is_read_by(it)) {
        settings.refuse(name, "a sensitive input from the environment cannot stand between `{{` and `}}` here; put the address together with `concat`".to_owned());
    }
    settings.reporting_at(&[name], |settings| {
        for node in &targets.samples {
            let context =
                Context { this: Some(*node), policy: Some(settings.policy.entity), ..Context::default() };
            settings.graph.check_host(&text, &context, settings.binder);
        }
    });
    let part = |piece: Piece| match piece {
        Piece::Literal(text) => Part::Literal(text),
        Piece::Value(formula) => {
            let expression = NodeExpression::of(
                formula,
                String::new(),
                settings,
                (&[name], &targets.written, Moment::Change),
            );
            let provenance = expression.provenance(settings.graph, settings.binder.names());
            Part::Value(expression, provenance)
        }
    };
    text.0.into_iter().map(part).collect()
}
