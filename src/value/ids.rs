//! The numbers by which the parts of a service are known while a process runs. None is ever stored.

use index_vec::{Idx, define_index_type};

define_index_type! {
    /// A type of node, capability, relationship, interface, artifact, group or policy.
    pub struct ClassId = u32;
    DEFAULT = ClassId::from_raw_unchecked(0);
}

/// A node, a relationship, a group or a policy. Ids sort in template order, and those of what was
/// added at run time by age, in the place of their prototype.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EntityId {
    /// Where it, or its prototype, stands in the template.
    position: u32,
    /// 0 for what the template makes. No other number is used twice, so a stale id means nothing else.
    instance: u32,
}

impl EntityId {
    pub const FIRST: Self = Self { position: 0, instance: 0 };
    pub const LAST: Self = Self { position: u32::MAX, instance: u32::MAX };

    /// What the template says of it. For an entity of the template, that is itself.
    pub fn prototype(self) -> Self {
        self.instance(0)
    }

    pub fn instance(self, instance: u32) -> Self {
        Self { instance, ..self }
    }

    pub fn is_added(self) -> bool {
        self.instance != 0
    }
}

/// As an index into what the template says, an added entity means its prototype.
impl Idx for EntityId {
    fn from_usize(position: usize) -> Self {
        Self { position: position as u32, instance: 0 }
    }

    fn index(self) -> usize {
        self.position as usize
    }
}
