//! The steps that a lifecycle is made of.

use crate::graph::Graph;
use crate::tosca::template::{EntityId, Phase, Side};
use crate::value::Text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Act {
    Phase(Phase),
    Link(EntityId, LinkOperation),
}

/// An operation of the Configure interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkOperation {
    PreConfigure(Side),
    PostConfigure(Side),
    /// Tells this side of the other: `add_target` runs on the source.
    Add(Side),
    Remove(Side),
    TargetChanged,
}

impl Act {
    /// Its interface and operation.
    pub fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Phase(phase) => ("Standard", phase.operation()),
            Self::Link(_, operation) => ("Configure", operation.name()),
        }
    }

    pub fn label(self) -> Text {
        let (interface, operation) = self.names();
        format!("{interface}.{operation}").into()
    }
}

impl Graph {
    /// The act of a stored step.
    pub fn act_named(&self, label: &str, relationship: Option<&str>) -> Option<Act> {
        let acts: Vec<Act> = match relationship {
            None => Phase::DEPLOYING.iter().chain(Phase::UNDEPLOYING).map(|it| Act::Phase(*it)).collect(),
            Some(key) => {
                let relationship = self.keyed(key)?;
                let of_side =
                    |side| LinkOperation::deploying(side).into_iter().chain([LinkOperation::Remove(side)]);
                [Side::Source, Side::Target]
                    .into_iter()
                    .flat_map(of_side)
                    .chain([LinkOperation::TargetChanged])
                    .map(|it| Act::Link(relationship, it))
                    .collect()
            }
        };
        acts.into_iter().find(|it| &*it.label() == label)
    }
}

impl LinkOperation {
    pub fn deploying(side: Side) -> [Self; 3] {
        [Self::PreConfigure(side), Self::PostConfigure(side), Self::Add(side)]
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::PreConfigure(Side::Source) => "pre_configure_source",
            Self::PreConfigure(Side::Target) => "pre_configure_target",
            Self::PostConfigure(Side::Source) => "post_configure_source",
            Self::PostConfigure(Side::Target) => "post_configure_target",
            Self::Add(Side::Source) => "add_target",
            Self::Add(Side::Target) => "add_source",
            Self::Remove(Side::Source) => "remove_target",
            Self::Remove(Side::Target) => "remove_source",
            Self::TargetChanged => "target_changed",
        }
    }

    /// The operation that is due again once this one has succeeded.
    pub fn undoes(self) -> Option<Self> {
        match self {
            Self::Add(side) => Some(Self::Remove(side)),
            Self::Remove(side) => Some(Self::Add(side)),
            _ => None,
        }
    }

    /// The end that the operation of this name works on.
    pub fn side_of(name: &str) -> Side {
        let [before, after, add] = Self::deploying(Side::Target);
        let on_target = [before, after, add, Self::Remove(Side::Target)];
        if on_target.iter().any(|it| it.name() == name) { Side::Target } else { Side::Source }
    }
}
