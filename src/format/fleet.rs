//! Nodes and relationships that come at run time, and the deployments of a part of a service.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::EngineTime;
use super::run::is_zero;
use crate::value::{Table, Text, Value};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NewNode {
    pub name: Text,
    pub template: Text,
    pub attributes: Table<Value>,
    /// A hash of all that its source says of it, or 0 with no source.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub digest: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ties: Option<Arc<Ties>>,
}

/// What a source says of a node beyond its attributes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ties {
    /// A Kubernetes object's `uid`, or a host's name in its inventory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<Text>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<Text>,
    /// Requirements, each with the name of a node that may be yet to come.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<(Text, Text)>,
}

/// How a node that the template does not name came to be.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Addition {
    /// The name of its node template.
    pub template: Text,
    /// It is drawn like a run's `seq`, and gives added nodes their order.
    pub number: u64,
    /// It has been removed, and stays only for the runs that still need it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_leaving: bool,
    /// The number in the name of a scaled node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<u32>,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub digest: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ties: Option<Arc<Ties>>,
    /// Since when its source has left it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missing_since: Option<EngineTime>,
    /// Roughly when an event last named it, if events made it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_named: Option<EngineTime>,
}

impl Addition {
    pub fn identity(&self) -> Option<&Text> {
        self.ties.as_ref()?.identity.as_ref()
    }
}

/// A relationship that does not follow from its two ends being there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChosenLink {
    pub source: Text,
    pub requirement: Text,
    pub target: Text,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub repeat: usize,
    /// As those of an [`Addition`].
    pub number: u64,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_leaving: bool,
}

/// A scaling or a replacement. The records of its nodes say how far its stage has come.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RedeploymentRecord {
    pub id: u64,
    pub goal: RedeploymentGoal,
    pub stage: RedeploymentStage,
    pub nodes: Vec<Text>,
    /// The runs that wait for its end.
    pub callers: Vec<u64>,
    pub failure: Option<String>,
    /// What it does, for people.
    pub summary: Text,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RedeploymentGoal {
    Scale { template: Text, count: i64, is_relative: bool },
    Replace { node: Text },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RedeploymentStage {
    /// For another one that has the same nodes, or their peers.
    Waiting,
    TakingDown,
    BringingUp,
}
