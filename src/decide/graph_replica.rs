//! Nodes and attributes that follow what a core stores, for whoever only reads them.

use std::sync::Arc;

use crate::compile::Program;
use crate::format::{Changes, StateEntry};
use crate::graph::{AttributeStore, View};

pub struct GraphReplica {
    /// With the nodes that were added at run time.
    pub program: Arc<Program>,
    pub attribute_store: AttributeStore,
    /// It has left out a record that has no node, or a value that does not fit its attribute.
    pub has_misfits: bool,
}

impl GraphReplica {
    /// For a state that no owner of this release may have opened yet.
    pub fn of_stored(template: Arc<Program>, mut state: Changes) -> Self {
        super::fleets::first_instances::rename_to_first_instances(&mut state, &template.graph);
        Self::new(template, &state)
    }

    pub fn new(template: Arc<Program>, state: &Changes) -> Self {
        let mut replica = Self {
            attribute_store: AttributeStore::new(template.names.clone()),
            program: template,
            has_misfits: false,
        };
        replica.follow(state);
        for (_, state_entry) in &state.state_entries {
            if let Some(StateEntry::ActiveAlert(alert)) = state_entry {
                replica.attribute_store.set_alert(
                    &replica.program.graph,
                    &alert.fingerprint,
                    Some(alert.clone()),
                );
            }
        }
        replica
    }

    /// It does no harm to follow the same changes again. Alerts are not followed.
    pub fn follow(&mut self, changes: &Changes) {
        for key in &changes.forgotten {
            let Some(entity) = self.program.graph.keyed(key) else { continue };
            self.attribute_store.forget(entity);
            if self.program.graph.addition_of(entity).is_some() {
                Arc::make_mut(&mut self.program).graph.remove_node(entity);
            } else if self.program.graph.chosen_record(entity).is_some() {
                Arc::make_mut(&mut self.program).graph.remove_link(entity);
            }
        }
        if Program::restore_nodes(&mut self.program, &changes.nodes) {
            self.attribute_store.forget_shared_results();
        }
        let graph = &self.program.graph;
        for (key, name) in &changes.dropped_attributes {
            if let Some(entity) = graph.keyed(key) {
                self.attribute_store.forget_attribute(entity, name);
            }
        }
        // The owner records a value that no longer fits, and treats it as unset too.
        let unfit = self.attribute_store.restore(graph, changes.attributes.iter().cloned());
        // A node that has attributes has a record too.
        self.has_misfits |=
            !unfit.is_empty() || changes.nodes.iter().any(|it| graph.keyed(&it.node).is_none());
    }

    pub fn view(&self) -> View<'_> {
        View::new(&self.program.graph, &self.attribute_store)
    }
}
