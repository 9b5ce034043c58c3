//! Who changed something, or tried to.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Command;
use crate::value::{Text, brief};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Requester {
    /// A person, a token or a user of the machine.
    pub by: Text,
    /// How the request came, and what vouches for the name.
    pub via: Text,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AuditRecord {
    pub time: Timestamp,
    #[serde(flatten)]
    pub requester: Requester,
    /// It names what it is about, and never holds a value.
    pub action: String,
    /// The requester's own.
    pub reason: Option<String>,
    /// Why it was not carried out.
    pub refusal: Option<String>,
    /// Refusals that come together have one record.
    pub count: u64,
}

impl AuditRecord {
    pub fn new(time: Timestamp, requester: Requester, action: String) -> Self {
        Self { time, requester, action, reason: None, refusal: None, count: 1 }
    }

    pub fn of(time: Timestamp, requester: Requester, command: &Command) -> Self {
        let (action, actor) = match command {
            Command::Deploy { adopt: true, .. } => ("deploy --adopt".to_owned(), None),
            Command::Deploy { .. } => ("deploy".to_owned(), None),
            Command::Undeploy { destroy_adopted: true, .. } => {
                ("undeploy --destroy-adopted".to_owned(), None)
            }
            Command::Undeploy { .. } => ("undeploy".to_owned(), None),
            Command::Update { template, .. } => (format!("update to {}", template.root), None),
            Command::Forget => ("deploy --clean-state".to_owned(), None),
            Command::Reload => ("reload".to_owned(), None),
            Command::Workflow { name, .. } => (format!("workflow {}", brief(name)), None),
            Command::SetAttribute { node, name, .. } => {
                (format!("set {}.{}", brief(node), brief(name)), None)
            }
            Command::Intervene { action, run, actor, .. } => {
                (format!("{action} run {}", brief(run)), Some(actor))
            }
            Command::InterveneInRestored { action, actor } => {
                (format!("{action} the restored runs"), Some(actor))
            }
            Command::Pause { scope, until: Some(until), actor } => {
                (format!("pause {} until {until:.0}", brief(&scope.to_string())), Some(actor))
            }
            Command::Pause { scope, actor, .. } => {
                (format!("pause {}", brief(&scope.to_string())), Some(actor))
            }
            Command::Resume { scope, actor } => {
                (format!("resume {}", brief(&scope.to_string())), Some(actor))
            }
            Command::AddNodes { nodes, actor } => {
                (format!("add {}", listed(nodes.iter().map(|it| &it.name))), Some(actor))
            }
            Command::RemoveNodes { names, actor } => {
                (format!("remove {}", listed(names.iter())), Some(actor))
            }
            Command::Scale { template, count, actor } => {
                (format!("scale {} to {count}", brief(template)), Some(actor))
            }
            Command::UpdateFleet { .. }
            | Command::SettleMessages { .. }
            | Command::NoteTrouble { .. }
            | Command::FinishUpdate { .. }
            | Command::NoteRefusals { .. }
            | Command::ProcessesEnded { .. }
            | Command::KeepNode { .. }
            | Command::SetAlertTimeout { .. }
            | Command::Restore { .. }
            | Command::EndOfBacklog { .. } => ("an order of the engine's own".to_owned(), None),
        };
        Self {
            reason: actor.and_then(|it| it.reason.as_deref()).map(str::to_owned),
            ..Self::new(time, requester, action)
        }
    }
}

fn listed<'a>(names: impl Iterator<Item = &'a Text>) -> String {
    names.map(|it| brief(it)).collect::<Vec<_>>().join(", ")
}
