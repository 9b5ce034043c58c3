//! An execution that has begun finishes under its own version of the template. Each such version keeps
//! a replica of the nodes and attributes, on which its expressions are evaluated.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::jobs::Frame;
use crate::compile::Program;
use crate::decide::{Core, GraphReplica};
use crate::format::{ActiveAlert, Changes};
use crate::graph::{AttributeStore, Change, NameId};
use crate::tosca::template::EntityId;

/// A version's number. The version is kept for as long as any execution holds this.
pub type Version = Arc<u64>;

#[derive(Default)]
pub struct EarlierVersions(BTreeMap<Version, (Arc<Program>, GraphReplica)>);

impl EarlierVersions {
    pub fn new(templates: BTreeMap<u64, Arc<Program>>, state: &Changes) -> Self {
        let with_replica = |(number, template): (u64, Arc<Program>)| {
            (Arc::new(number), (template.clone(), GraphReplica::new(template, state)))
        };
        Self(templates.into_iter().map(with_replica).collect())
    }

    /// `None` for the version in force, and for one that is not kept.
    pub fn get(&self, number: u64) -> Option<Version> {
        self.0.get_key_value(&number).map(|(version, _)| version.clone())
    }

    pub fn template(&self, number: u64) -> Option<&Arc<Program>> {
        self.0.get(&number).map(|(template, _)| template)
    }

    pub fn set_alert(&mut self, fingerprint: &str, alert: Option<&ActiveAlert>) {
        for (_, GraphReplica { program, attribute_store, .. }) in self.0.values_mut() {
            attribute_store.set_alert(&program.graph, fingerprint, alert.cloned());
        }
    }

    /// Follows each commit.
    pub fn follow(&mut self, changes: &Changes) {
        self.0.retain(|version, _| Arc::strong_count(version) > 1);
        self.0.values_mut().for_each(|(_, replica)| replica.follow(changes));
    }
}

impl Core {
    /// Whether an execution still runs under an earlier version of the template.
    pub fn has_earlier_versions(&self) -> bool {
        !self.earlier_versions.0.is_empty()
    }

    /// Its nodes and attributes are those of the last [`Self::follow_changes`].
    pub(in crate::decide) fn program_of(&self, frame: &Frame) -> &Arc<Program> {
        let earlier = frame.version.as_ref().and_then(|it| self.earlier_versions.0.get(it));
        earlier.map_or(&self.program, |(_, replica)| &replica.program)
    }

    pub(super) fn attributes_of(&mut self, frame: &Frame) -> &mut AttributeStore {
        let earlier = frame.version.as_ref().and_then(|it| self.earlier_versions.0.get_mut(it));
        earlier.map_or(&mut self.attribute_store, |(_, replica)| &mut replica.attribute_store)
    }

    /// The same for a step's expressions, whose `now()` is the present.
    pub(super) fn attributes_now(&mut self, frame: &Frame) -> &mut AttributeStore {
        let now = self.header.now;
        let attribute_store = self.attributes_of(frame);
        attribute_store.begin_event(now.wall, now.engine);
        attribute_store
    }

    /// The frame's program, with the nodes and attributes as they are now.
    pub(super) fn catch_up_version(&mut self, frame: &Frame) -> Arc<Program> {
        self.follow_changes();
        self.program_of(frame).clone()
    }

    pub(super) fn show_earlier_versions(&mut self, changes: &[Change]) {
        if !self.has_earlier_versions() {
            return;
        }
        let graph = &self.program.graph;
        let mut shown = Changes::default();
        let mut may_be_forgotten = false;
        for (name, entity) in
            changes.iter().filter(|it| it.0 != NameId::ALERTS).filter_map(|(name, it)| Some((*name, (*it)?)))
        {
            match self.attribute_store.record(graph, entity, name) {
                Some(record) => shown.attributes.push(record),
                None if name == NameId::LINKS => {
                    let chosen = self
                        .lifecycle_states
                        .changed
                        .iter()
                        .filter(|it| graph.link_of(**it).is_some_and(|it| it.source == entity));
                    shown.nodes.extend(chosen.map(|it| self.node_record(*it)));
                }
                None if graph.addition_of(entity).is_some() => shown.nodes.push(self.node_record(entity)),
                None => may_be_forgotten = true,
            }
        }
        if may_be_forgotten {
            // What has been made again since it was forgotten must come back with it.
            shown.forgotten.clone_from(&self.out.commit.changes.forgotten);
            shown.nodes = self.lifecycle_states.changed.iter().map(|it| self.node_record(*it)).collect();
            shown.attributes = self.attribute_store.changes(graph);
        }
        self.earlier_versions.0.values_mut().for_each(|(_, replica)| replica.follow(&shown));
    }

    /// The callers of one workflow may have begun under different versions, and it has that of the first.
    pub(super) fn under_version(&self, frame: Frame, number: u64) -> Frame {
        let name = self.policy_of(&frame).cloned();
        let frame = Frame { version: self.earlier_versions.get(number), ..frame };
        let graph = &self.program_of(&frame).graph;
        let mut policies = graph.service.policies.iter().map(|it| it.entity);
        Frame { policy: name.and_then(|name| policies.find(|it| *graph.name_of(*it) == name)), ..frame }
    }

    /// An entity of the graph in force, as the frame's version knows it.
    pub(super) fn in_version(&self, frame: &Frame, entity: EntityId) -> Result<EntityId, String> {
        if frame.version.is_none() {
            return Ok(entity);
        }
        let key = self.program.graph.key_of(entity);
        self.program_of(frame)
            .graph
            .keyed(&key)
            .ok_or_else(|| format!("the template that it began under lacks `{key}`"))
    }

    /// The way back. `None` for what the template in force lacks.
    pub(super) fn in_force(&self, frame: &Frame, entity: EntityId) -> Option<EntityId> {
        match frame.version {
            Some(_) => self.program.graph.keyed(&self.program_of(frame).graph.key_of(entity)),
            None => Some(entity),
        }
    }
}
