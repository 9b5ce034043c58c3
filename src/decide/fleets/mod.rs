//! Nodes and relationships that come and go.

mod early_alerts;
pub mod first_instances;
mod from_events;
mod links;
mod listings;
mod nodes;

use std::collections::{BTreeMap, BTreeSet};

pub use links::Wiring;
pub use listings::{FleetSummary, KnownNode};

use crate::format::{EarlyAlert, EngineTime};
use crate::tosca::template::NodeId;
use crate::value::Text;

#[derive(Default)]
pub struct Fleets {
    /// The choices that must be looked at again, each after a change of one node or of any.
    outdated_choices: BTreeSet<(usize, Option<NodeId>)>,
    /// When to look whether a node that events made has been silent for too long. An event leaves this as it is.
    silent_at: BTreeSet<(EngineTime, NodeId)>,
    /// By fingerprint, and by the end of their wait.
    early_alerts: BTreeMap<Text, EarlyAlert>,
    early_until: BTreeSet<(EngineTime, Text)>,
}
