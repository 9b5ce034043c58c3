//! The nodes that come with their first event, and go when they have been silent for long.

use super::listings::actor;
use crate::compile::{Fleet, Item};
use crate::decide::Core;
use crate::format::{EngineTime, SourceHealth};
use crate::tosca::template::NodeId;
use crate::value::{EventData, Text, Value, brief};

/// The time of a node's last event is stored only when it has grown this share of `remove_after` old.
const PARTS: i64 = 10;

impl Core {
    pub(in crate::decide) fn has_nodes_from_events(&self) -> bool {
        self.program.matcher.fleets.iter().any(|it| it.pattern().is_some())
    }

    /// For each name in an event, before that is decided.
    pub(in crate::decide) fn hear_of(&mut self, name: &str, data: &EventData<'_>) {
        let graph = &self.program.graph;
        let now = self.header.now.engine;
        if let Some(node) = graph.node_named(name) {
            let last = graph.addition_of(node).and_then(|it| it.last_named);
            let most = last.and_then(|_| self.program.matcher.fleet_of(node)?.remove_after);
            if last.zip(most).is_some_and(|(last, most)| now - last > most / PARTS) {
                self.stop_watching_for_silence(node);
                self.change_addition(node, |it| it.last_named = Some(now));
                self.watch_for_silence(node);
            }
            return;
        }
        let matcher = self.program.matcher.clone();
        let fleet = matcher.fleets.iter().find(|it| it.pattern().is_some_and(|it| it.is_match(name)));
        if let Some(fleet) = fleet.filter(|_| !graph.is_name_taken(name))
            && let Err(cause) = self.make_from_event(fleet, name.into(), data)
        {
            self.skip_item(&fleet.policy, &format!("`{}`: {cause}", brief(name)));
        }
    }

    fn make_from_event(&mut self, fleet: &Fleet, name: Text, data: &EventData<'_>) -> Result<(), String> {
        let fields = [("name", Value::Text(name.clone())), ("data", Value::from_event_data(data.text))];
        let item = Item::new(name, fields.into_iter().map(|(key, it)| (Text::from(key), it)).collect());
        let Some(name) = fleet.name_of(&item)? else { return Ok(()) };
        self.check_fleet_may_change().map_err(|it| it.to_string())?;
        let added = self.take_found(&fleet.node_of(name, &item)?, fleet).map_err(|it| it.to_string())?;
        self.update_links(super::Wiring::Run);
        self.announce_nodes("added", added.as_slice(), &actor(&fleet.policy, None), None);
        Ok(())
    }

    /// When it goes unless an event names it, if the engine has been listening all the while.
    fn silent_at(&self, node: NodeId) -> Option<EngineTime> {
        let last = self.program.graph.addition_of(node)?.last_named?;
        let most = self.program.matcher.fleet_of(node).filter(|it| it.pattern().is_some())?.remove_after?;
        Some(last + most + most / PARTS)
    }

    pub(in crate::decide) fn watch_for_silence(&mut self, node: NodeId) {
        self.fleets.silent_at.extend(self.silent_at(node).map(|it| (it, node)));
    }

    pub(super) fn stop_watching_for_silence(&mut self, node: NodeId) {
        if let Some(silent_at) = self.silent_at(node) {
            self.fleets.silent_at.remove(&(silent_at, node));
        }
    }

    pub(in crate::decide) fn next_silent_node(&self) -> Option<EngineTime> {
        let (due, node) =
            self.fleets.silent_at.first().filter(|_| self.source_health() == SourceHealth::Current)?;
        let listening_since = self.attribute_store.temporal.last_seen.listening_since();
        Some((*due).max(listening_since + self.program.matcher.fleet_of(*node)?.remove_after?))
    }

    pub(in crate::decide) fn remove_silent_nodes(&mut self) {
        let mut silent = Vec::new();
        while self.next_silent_node().is_some_and(|it| it <= self.header.now.engine) {
            silent.extend(self.fleets.silent_at.pop_first().map(|it| it.1));
        }
        silent.sort_unstable();
        for nodes in silent.chunk_by(|one, other| one.prototype() == other.prototype()) {
            if let Some(policy) = self.program.matcher.fleet_of(nodes[0]).map(|it| it.policy.clone()) {
                self.dismiss(
                    nodes,
                    &actor(&policy, Some("no event has named it within `remove_after`")),
                    None,
                );
            }
        }
    }
}
