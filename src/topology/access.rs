//! How a bound expression refers to the graph.

use std::sync::Arc;

use super::NameId;
use super::questions::Question;
use crate::expr::{Expr, Kind};
use crate::template::{ClassId, EntityId};
use crate::value::Text;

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
}

/// Stands for one shared expression, by its address.
pub struct Mark {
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

impl Bound {
    /// Whether it is the same whichever node it is evaluated on.
    pub(super) fn is_closed(&self) -> bool {
        match &self.kind {
            Kind::Read(Access::Shared(_), _) => true,
            Kind::Read(Access::This | Access::Watched | Access::Candidate | Access::Subject, _)
            | Kind::Read(Access::Field(Place { owner: Owner::This | Owner::Watched, .. }), _) => false,
            Kind::Read(Access::Filter | Access::Each, parts) => {
                parts[0].is_closed()
                    && !parts[1].holds(&|kind| matches!(kind, Kind::Read(Access::Subject, _)))
            }
            _ => self.parts().all(Self::is_closed),
        }
    }
}
