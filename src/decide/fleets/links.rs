//! Keeps the relationships that are chosen at run time as they are wanted, and has them wired and unwired to match.

use crate::decide::Core;
use crate::graph::{Affected, Change, NameId};
use crate::tosca::template::{EntityId, NodeId};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wiring {
    Run,
    /// They are taken to be as they should, as adopted nodes are.
    Assume,
}

impl Core {
    pub(in crate::decide) fn note_changes_for_links(&mut self, changes: &[Change]) {
        for (index, choice) in self.program.graph.choices.iter().enumerate() {
            for (name, entity) in changes {
                let outdated = match choice.affected_by(*name) {
                    Affected::None => continue,
                    Affected::ThatNode if entity.is_some_and(|it| !choice.concerns(it)) => continue,
                    Affected::ThatNode => *entity,
                    Affected::All => None,
                };
                self.fleets.outdated_choices.insert((index, outdated));
            }
        }
    }

    /// For a node that has come up, or has gone down.
    pub(in crate::decide) fn note_lifecycle_for_links(&mut self, node: NodeId) {
        let following =
            self.program.graph.choices.iter().enumerate().filter(|(_, it)| it.follows && it.concerns(node));
        self.fleets.outdated_choices.extend(following.map(|(index, _)| (index, Some(node))));
    }

    /// Has all those that follow attributes looked at again, or all the others.
    pub(in crate::decide) fn review_links(&mut self, follows: bool) {
        let choices = self.program.graph.choices.iter().enumerate().filter(|(_, it)| it.follows == follows);
        self.fleets.outdated_choices.extend(choices.map(|(index, _)| (index, None)));
    }

    pub(in crate::decide) fn follow_what_links_read(&mut self) {
        match &self.program.graph.choices {
            choices if choices.iter().any(|it| it.follows) => self.attribute_store.change_log.follow_all(),
            choices if !choices.is_empty() => self.attribute_store.change_log.follow(NameId::PRESENCE),
            _ => {}
        }
    }

    /// A deployment has been planned on the relationships as they stand. False when there was nothing to do.
    pub(in crate::decide) fn advance_links(&mut self) -> bool {
        let is_due = !self.fleets.outdated_choices.is_empty()
            && self.active_deployment.is_none()
            && self.header.is_active;
        is_due.then(|| self.update_links(Wiring::Run)).is_some()
    }

    pub(in crate::decide) fn update_links(&mut self, wiring: Wiring) {
        self.follow_changes();
        let mut done_whole = None;
        for (index, changed) in std::mem::take(&mut self.fleets.outdated_choices) {
            if done_whole == Some(index) {
                continue;
            }
            done_whole = changed.is_none().then_some(index);
            let choice = &self.program.graph.choices[index];
            let is_ready = |node: NodeId| !choice.follows || self.lifecycle_states.state(node).is_up();
            let relinking = self.view().relinking(choice, changed, &is_ready);
            for it in relinking.unwanted {
                self.give_up_link(it, wiring);
            }
            for (source, target) in relinking.wanted {
                let number = self.next_seq();
                let Some(relationship) = self.graph_mut().choose_link(index, (source, target), number) else {
                    continue;
                };
                self.lifecycle_states.changed.insert(relationship);
                self.attribute_store.note_link_change(source);
                if wiring == Wiring::Run {
                    self.wire_link(relationship, "relationship.added", None);
                }
            }
        }
    }

    fn give_up_link(&mut self, relationship: EntityId, wiring: Wiring) {
        let Some(source) = self.program.graph.link_of(relationship).map(|it| it.source) else { return };
        self.graph_mut().set_link_leaving(relationship, true);
        self.lifecycle_states.changed.insert(relationship);
        self.attribute_store.note_link_change(source);
        if wiring == Wiring::Run {
            self.unwire_link(relationship);
        }
        self.added_node_runs.note_due_first(relationship);
    }

    /// For one that is leaving, and that no run needs any more.
    pub(super) fn drop_link(&mut self, relationship: EntityId) {
        self.attribute_store.forget(relationship);
        self.lifecycle_states.remove(relationship);
        self.out.commit.changes.forgotten.push(self.program.graph.key_of(relationship));
        self.graph_mut().remove_link(relationship);
    }
}
