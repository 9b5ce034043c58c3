//! Evaluates a trigger when its event has stayed away, until it has fired once for that silence.

use std::collections::{BTreeMap, BTreeSet};

use super::triggers::Event;
use crate::compile::{ENGINE_EVENTS, Program, TriggerId};

use crate::decide::{Arrival, Core, RequestId};
use crate::format::{EngineTime, SourceHealth, StateEntry};
use crate::tosca::template::NodeId;
use crate::value::{EventData, Text};

/// Each trigger and watched node is in one of the two.
#[derive(Default)]
pub struct Silences {
    /// When to look next. An event leaves this as it is, and the look then finds it.
    due: BTreeSet<(EngineTime, TriggerId, NodeId)>,
    fired: BTreeSet<(Text, NodeId, TriggerId)>,
}

impl Silences {
    pub fn watch_all(&mut self, program: &Program) {
        for (id, trigger) in program.matcher.triggers.iter_enumerated().filter(|(_, it)| it.silence.is_some())
        {
            self.due.extend(
                trigger.target_set.watched().members(&program.graph).map(|node| (EngineTime::MIN, id, node)),
            );
        }
    }

    pub fn watch(&mut self, program: &Program, node: NodeId) {
        self.due.extend(watching(program, node).map(|id| (EngineTime::MIN, id, node)));
    }
}

/// The triggers that judge the node's silence.
fn watching(program: &Program, node: NodeId) -> impl Iterator<Item = TriggerId> {
    let triggers = program.matcher.triggers.iter_enumerated();
    triggers
        .filter(move |(_, it)| it.silence.is_some() && it.target_set.watched().contains(node))
        .map(|(id, _)| id)
}

impl Core {
    /// Whether [`Self::handle_source_health`] makes any difference.
    pub fn needs_source_health(&self) -> bool {
        self.attribute_store.temporal.last_seen.is_needed()
            || self.step_waits.is_any_verifying()
            || !self.ticks.is_empty()
            || self.has_nodes_from_events()
            || !self.program.matcher.span_triggers.is_empty()
    }

    pub fn source_health(&self) -> SourceHealth {
        self.attribute_store.temporal.last_seen.source_health()
    }

    pub(in crate::decide) fn handle_source_health(&mut self, source_health: SourceHealth) {
        self.attribute_store.temporal.last_seen.set_source_health(source_health, self.header.now.engine);
    }

    pub(in crate::decide) fn next_silence(&self) -> Option<EngineTime> {
        self.silences
            .due
            .first()
            .filter(|_| self.source_health() == SourceHealth::Current)
            .map(|it| it.0.max(self.header.now.engine))
    }

    pub(in crate::decide) fn judge_silences(&mut self, request_id: Option<RequestId>) {
        let program = self.program.clone();
        let now = self.header.now;
        let mut silent: BTreeMap<TriggerId, Vec<NodeId>> = BTreeMap::new();
        while self.next_silence().is_some_and(|due| due <= now.engine)
            && let Some((_, id, node)) = self.silences.due.pop_first()
        {
            let trigger = &program.matcher.triggers[id];
            let due = self.attribute_store.temporal.last_seen.quiet_since(&trigger.event, node)
                + trigger.silence.unwrap_or_default();
            if program.graph.is_removed(node) {
                continue;
            } else if due > now.engine {
                self.silences.due.insert((due, id, node));
            } else {
                silent.entry(id).or_default().push(node);
            }
        }
        for (id, mut nodes) in silent {
            nodes.sort_unstable();
            let trigger = &program.matcher.triggers[id];
            let chain = self.causation_depths.chain_after(None, request_id);
            let name = format!("{ENGINE_EVENTS}silence.{}", trigger.event);
            let data = EventData::default();
            let event = Event { only: Some(id), ..Event::new(&name, Some(&nodes), &data, now.wall, chain) };
            let fired = self.decide(&event, &Arrival::internal(now.wall, request_id));
            for node in nodes {
                if fired.binary_search(&(id, node)).is_ok()
                    || (trigger.target_set.elsewhere.is_some() && !fired.is_empty())
                {
                    self.prove_silence(id, node);
                    self.note(self.silence_state_entry(id, node).kept());
                } else {
                    self.silences.due.insert((now.engine + trigger.silence.unwrap_or_default(), id, node));
                }
            }
        }
    }

    /// Notes an event that some condition counts or waits for.
    pub(in crate::decide) fn hear(&mut self, event: &Event<'_>) {
        let temporal = &mut self.attribute_store.temporal;
        let name = Text::from(event.name);
        temporal.last_seen.hear(event.name, event.nodes, self.header.now.engine);
        if !event.alert.is_some_and(|it| it.is_repeat) {
            let holders = event
                .nodes
                .unwrap_or_default()
                .iter()
                .copied()
                .map(Some)
                .chain(event.nodes.is_none().then_some(None));
            holders.for_each(|holder| {
                temporal.windows.add_event(event.name, holder, event.data, event.time.as_millisecond())
            });
        }
        let ranges = event
            .nodes
            .map_or(vec![(NodeId::FIRST, NodeId::LAST)], |nodes| nodes.iter().map(|it| (*it, *it)).collect());
        let fired = ranges.into_iter().flat_map(|(first, last)| {
            self.silences.fired.range(
                (name.clone(), first, TriggerId::new(0))
                    ..=(name.clone(), last, TriggerId::from_raw(u32::MAX)),
            )
        });
        for ended in fired.cloned().collect::<Vec<_>>() {
            self.silences.fired.remove(&ended);
            self.silences.due.insert((self.header.now.engine, ended.2, ended.1));
            self.note(self.silence_state_entry(ended.2, ended.1).dropped());
        }
    }

    pub(in crate::decide) fn restore_silence(
        &mut self,
        policy: &str,
        trigger: &str,
        node: &str,
    ) -> Option<()> {
        let graph = &self.program.graph;
        let id = self.program.matcher.find_trigger(graph, policy, trigger)?;
        let node = graph.node_named(node)?;
        self.silences.due.remove(&(EngineTime::MIN, id, node)).then(|| self.prove_silence(id, node))
    }

    /// What is still due for it is dropped when its time comes.
    pub(in crate::decide) fn forget_silences_of(&mut self, node: NodeId) {
        let program = self.program.clone();
        for id in watching(&program, node) {
            if self.silences.fired.remove(&(program.matcher.triggers[id].event.clone(), node, id)) {
                self.note(self.silence_state_entry(id, node).dropped());
            }
        }
    }

    fn prove_silence(&mut self, id: TriggerId, node: NodeId) {
        let trigger = &self.program.matcher.triggers[id];
        self.attribute_store.temporal.last_seen.prove(
            &trigger.event,
            node,
            trigger.silence.unwrap_or_default(),
        );
        self.silences.fired.insert((trigger.event.clone(), node, id));
    }

    fn silence_state_entry(&self, id: TriggerId, node: NodeId) -> StateEntry {
        let graph = &self.program.graph;
        let trigger = &self.program.matcher.triggers[id];
        let [policy, node] = [trigger.policy, node].map(|it| graph.name_of(it).clone());
        StateEntry::Silence { policy, trigger: trigger.name.clone(), node }
    }
}
