//! What guards remember of a node that was removed at run time. Its cooldown follows its name. The slot
//! of its failed run stays taken, or a remedy that kills hosts would walk the fleet.

use super::{Guards, Pool};
use crate::compile::GuardId;
use crate::format::{Cooldown, EngineTime, GuardMarks};
use crate::tosca::template::NodeId;
use crate::value::Text;

impl Guards {
    pub fn add_node(&mut self, node: NodeId, name: &Text) {
        for guard in self.states.indices() {
            if let Some(kept) = self.take_removed(guard, name) {
                self.mark(guard, node, |marks| *marks = GuardMarks { is_removed: false, ..kept });
            }
        }
    }

    /// Returns the pools that may have a slot free now.
    pub fn remove_node(&mut self, node: NodeId, name: &Text) -> Vec<Pool> {
        let mut freed = Vec::new();
        for guard in self.states.indices() {
            let Some(marks) = self.states[guard].marks.remove(&node) else { continue };
            self.states[guard].count_slots(node, &marks.group);
            self.changed_marks.remove(&(node, guard));
            freed.extend(marks.busy_until.map(|_| Pool { guard, group: marks.group.clone() }));
            self.replace_removed(guard, name, GuardMarks { busy_until: None, is_removed: true, ..marks });
        }
        freed
    }

    pub fn remembers_removed(&self, name: &Text) -> bool {
        self.states.iter().any(|it| it.removed.contains_key(name))
    }

    /// Frees the slot of the removed node of this name, or of all.
    pub fn mark_removed_up(&mut self, guard: GuardId, only: Option<&Text>) {
        let down = self.states[guard]
            .removed
            .iter()
            .filter(|(name, marks)| marks.is_down && only.is_none_or(|it| it == *name));
        for (name, marks) in down.map(|(name, marks)| (name.clone(), marks.clone())).collect::<Vec<_>>() {
            self.replace_removed(guard, &name, GuardMarks { is_down: false, ..marks });
        }
    }

    pub(super) fn expire_removed(&mut self, now: EngineTime) {
        while self.removed_cooldowns.first().is_some_and(|(end, ..)| *end <= now)
            && let Some((_, guard, name)) = self.removed_cooldowns.pop_first()
        {
            let marks = self.states[guard].removed.get(&name).cloned().unwrap_or_default();
            self.replace_removed(guard, &name, GuardMarks { cooldown: Cooldown::default(), ..marks });
        }
    }

    pub(super) fn keep_removed(&mut self, guard: GuardId, name: &Text, marks: GuardMarks) {
        self.removed_cooldowns
            .extend(self.end_of_cooldown(guard, marks.cooldown).map(|end| (end, guard, name.clone())));
        self.states[guard]
            .change_slots(&marks.group, |slots| slots.removed_down += usize::from(marks.is_down));
        self.states[guard].removed.insert(name.clone(), marks);
    }

    fn take_removed(&mut self, guard: GuardId, name: &Text) -> Option<GuardMarks> {
        let marks = self.states[guard].removed.remove(name)?;
        self.states[guard]
            .change_slots(&marks.group, |slots| slots.removed_down -= usize::from(marks.is_down));
        if let Some(end) = self.end_of_cooldown(guard, marks.cooldown) {
            self.removed_cooldowns.remove(&(end, guard, name.clone()));
        }
        Some(marks)
    }

    fn replace_removed(&mut self, guard: GuardId, name: &Text, marks: GuardMarks) {
        self.take_removed(guard, name);
        let matters = marks.is_down || self.end_of_cooldown(guard, marks.cooldown).is_some();
        if matters {
            self.keep_removed(guard, name, marks.clone());
        }
        self.store_marks(guard, name.clone(), if matters { marks } else { GuardMarks::default() });
    }
}
