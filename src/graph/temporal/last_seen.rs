//! When each node last sent an event whose absence matters. Times are engine time, so neither a
//! sender's clock nor a step of the system's makes a silence.

use foldhash::HashMap;

use crate::format::{EngineTime, RuntimeState, SourceHealth};
use crate::graph::Graph;
use crate::tosca::expr::EvalError;
use crate::tosca::template::NodeId;
use crate::value::{Text, Value};

#[derive(Clone, Default)]
pub struct LastSeen {
    source_health: SourceHealth,
    /// Nothing that was sent since then has been missed.
    listening_since: EngineTime,
    events: HashMap<Text, Heard>,
}

#[derive(Clone, Default)]
struct Heard {
    from_all: Option<EngineTime>,
    from: HashMap<NodeId, EngineTime>,
    /// Silences of this length that were acted on. They last through an outage, until an event ends them.
    proven: HashMap<NodeId, i64>,
}

impl LastSeen {
    pub fn listen_for(&mut self, event: &Text) {
        self.events.entry(event.clone()).or_default();
    }

    pub fn listens_for(&self, event: &str) -> bool {
        !self.events.is_empty() && self.events.contains_key(event)
    }

    pub fn is_needed(&self) -> bool {
        !self.events.is_empty()
    }

    pub fn source_health(&self) -> SourceHealth {
        self.source_health
    }

    pub fn listening_since(&self) -> EngineTime {
        self.listening_since
    }

    pub fn set_source_health(&mut self, source_health: SourceHealth, now: EngineTime) {
        if std::mem::replace(&mut self.source_health, source_health) == SourceHealth::Disconnected {
            self.listening_since = now;
        }
    }

    /// An event that names no node is heard from all.
    pub fn hear(&mut self, event: &str, nodes: Option<&[NodeId]>, now: EngineTime) {
        let Some(heard) = self.events.get_mut(event) else { return };
        let Some(nodes) = nodes else { return *heard = Heard { from_all: Some(now), ..Heard::default() } };
        for node in nodes {
            heard.from.insert(*node, now);
            heard.proven.remove(node);
        }
    }

    /// A node cannot have been silent before it came.
    pub fn begin_node(&mut self, node: NodeId, now: EngineTime) {
        self.events.values_mut().for_each(|heard| _ = heard.from.insert(node, now));
    }

    pub fn forget_node(&mut self, node: NodeId) {
        for heard in self.events.values_mut() {
            heard.from.remove(&node);
            heard.proven.remove(&node);
        }
    }

    pub fn export(&self, graph: &Graph) -> RuntimeState {
        let times = |(event, it): (&Text, &Heard)| {
            let own = it.from.iter().map(|(node, time)| (Some(graph.key_of(*node)), *time));
            let all = it.from_all.map(|time| (None, time)).into_iter().chain(own);
            all.map(|(node, time)| (event.clone(), node, time)).collect::<Vec<_>>()
        };
        let heard = self.events.iter().flat_map(times).collect();
        RuntimeState {
            source_health: self.source_health,
            listening_since: self.listening_since,
            events: self.events.keys().cloned().collect(),
            heard,
            ..RuntimeState::default()
        }
    }

    /// An event that was not listened for before has only just begun to be.
    pub fn import(&mut self, graph: &Graph, earlier: &RuntimeState, now: EngineTime) {
        self.source_health = earlier.source_health;
        self.listening_since = earlier.listening_since;
        for (event, heard) in &mut self.events {
            heard.from_all = (!earlier.events.contains(event)).then_some(now);
        }
        for (event, node, time) in &earlier.heard {
            match (self.events.get_mut(event), node) {
                (Some(heard), Some(node)) => heard.from.extend(graph.node_named(node).map(|it| (it, *time))),
                (Some(heard), None) => heard.from_all = Some(*time),
                (None, _) => {}
            }
        }
    }

    pub fn prove(&mut self, event: &str, node: NodeId, span: i64) {
        if let Some(proven) = self.events.get_mut(event).map(|it| it.proven.entry(node).or_default()) {
            *proven = span.max(*proven);
        }
    }

    pub fn quiet_since(&self, event: &str, node: NodeId) -> EngineTime {
        let last = self.events.get(event).and_then(|it| it.from.get(&node).copied().max(it.from_all));
        last.map_or(self.listening_since, |last| last.max(self.listening_since))
    }

    pub fn is_silent(
        &self,
        event: &str,
        node: NodeId,
        span: i64,
        now: EngineTime,
    ) -> Result<Value, EvalError> {
        let Some(heard) = self.events.get(event) else { return Err(EvalError::Unset) };
        let last = heard.from.get(&node).copied().max(heard.from_all);
        if heard.proven.get(&node).is_some_and(|proven| *proven >= span) {
            Ok(Value::Bool(true))
        } else if last.is_some_and(|last| now - last < span) {
            Ok(Value::Bool(false))
        } else if self.source_health != SourceHealth::Current {
            Err(EvalError::Pending("the engine is not connected and caught up".into()))
        } else if now - self.listening_since < span {
            Err(EvalError::Pending("the engine has not been listening for that long".into()))
        } else {
            Ok(Value::Bool(true))
        }
    }
}
