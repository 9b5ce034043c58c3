//! How a bound expression refers to the graph.

use std::sync::Arc;

use super::NameId;
use super::questions::Question;
use crate::tosca::expr::{Expr, Kind, Method};
use crate::tosca::template::{ClassId, EntityId};
use crate::value::{Text, WeeklySpan};

pub type Bound = Expr<Access>;

#[derive(Clone)]
pub enum Access {
    Field(Place),
    This,
    Watched,
    /// The entity that the innermost selection is looking at.
    Candidate,
    /// The value that a validation clause judges.
    Subject,
    Ask(Question),
    /// The members of a selection on which a condition holds.
    Filter,
    /// A value for each member of a selection.
    Each,
    /// The nodes of groups.
    Members,
    /// Whether an entity is in a selection.
    Among,
    /// Its argument is the same for every node, so it is worked out once until something changes.
    Shared(Arc<Mark>),
    /// A question about the current node's last so many milliseconds.
    TemporalOp(TemporalOp, i64),
    /// Whether an alert is unresolved: on the candidate inside a selection, and otherwise on the watched node.
    Alert {
        name: Option<Text>,
        is_on_candidate: bool,
    },
    Now,
    During(Arc<WeeklySpan>),
    /// A part of what only some places have, such as `run:id`.
    Local(Box<[Text]>),
}

#[derive(Clone)]
pub enum TemporalOp {
    Held { name: Text, test: Arc<Bound> },
    Count { event: Text, filter: Option<EventFilter> },
    Silence { event: Text },
}

/// A condition on an event's data, with its text.
pub type EventFilter = (Text, Arc<Bound>);

/// One period of a window, counted back from the event.
#[derive(Clone, Copy)]
pub struct Lookback {
    pub period: i64,
    pub back: u32,
    pub method: Method,
}

/// Stands for one shared expression, by its address.
pub struct Mark {
    /// It depends on the event's data or time.
    pub reads_event: bool,
}

#[derive(Clone)]
pub struct Place {
    pub owner: Owner,
    pub name: NameId,
    /// A live attribute comes first, and the property of that name second.
    pub is_attribute: bool,
    /// The policy whose property stands in when the node has no value.
    pub fallback: Option<EntityId>,
    pub path: Box<[Text]>,
    pub lookback: Option<Lookback>,
}

/// Relative owners let one bound expression serve every node of a type.
#[derive(Clone)]
pub enum Owner {
    This,
    Watched,
    Entity(EntityId),
    /// What the argument gives, which is one of these.
    Given(Arc<[Choice]>),
}

pub struct Choice {
    pub class: ClassId,
    pub capability: Option<Text>,
    pub name: NameId,
}

impl Place {
    /// Its name, if it reads a whole attribute of the current node, on that attribute's own scale.
    pub fn own_level(&self) -> Option<NameId> {
        let is_level = self.lookback.is_none_or(|it| !matches!(it.method, Method::Sum | Method::Count));
        let is_own = matches!(self.owner, Owner::This | Owner::Watched);
        (self.is_attribute && self.path.is_empty() && is_own && is_level).then_some(self.name)
    }

    /// Each name that it may read.
    pub fn names(&self) -> impl Iterator<Item = NameId> {
        let choices = if let Owner::Given(choices) = &self.owner { &choices[..] } else { &[] };
        choices.iter().map(|it| it.name).chain([self.name])
    }
}

impl Bound {
    pub(super) fn looks_back(&self) -> bool {
        self.holds(&|kind| {
            matches!(
                kind,
                Kind::Read(
                    Access::TemporalOp(..)
                        | Access::Now
                        | Access::During(_)
                        | Access::Field(Place { lookback: Some(_), .. }),
                    _
                )
            )
        })
    }

    pub fn reads_clock(&self) -> bool {
        self.holds(&|kind| matches!(kind, Kind::Read(Access::Now | Access::During(_), _)))
    }

    pub(super) fn reads_alerts(&self) -> bool {
        self.holds(&|kind| matches!(kind, Kind::Read(Access::Alert { .. }, _)))
    }

    /// Whether it asks which nodes or relationships there are.
    pub(super) fn reads_fleet(&self) -> bool {
        self.holds(&|kind| match kind {
            Kind::Read(Access::Ask(question), _) => question.follows_fleet(),
            Kind::Read(Access::Members, _) => true,
            _ => false,
        })
    }

    /// Whether it is the same whichever node it is evaluated on.
    pub(super) fn is_closed(&self) -> bool {
        match &self.kind {
            Kind::Read(Access::Shared(_), _) => true,
            Kind::Read(
                Access::This
                | Access::Watched
                | Access::Candidate
                | Access::Subject
                | Access::TemporalOp(..)
                | Access::Alert { .. }
                | Access::Local(_),
                _,
            )
            | Kind::Read(Access::Field(Place { owner: Owner::This | Owner::Watched, .. }), _) => false,
            Kind::Read(Access::Filter | Access::Each, parts) => {
                parts[0].is_closed()
                    && !parts[1].holds(&|kind| {
                        matches!(
                            kind,
                            Kind::Read(
                                Access::Subject
                                    | Access::Local(_)
                                    | Access::This
                                    | Access::Field(Place { owner: Owner::This, .. }),
                                _
                            )
                        )
                    })
            }
            _ => self.parts().all(Self::is_closed),
        }
    }
}
