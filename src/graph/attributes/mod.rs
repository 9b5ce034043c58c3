//! The attribute values that have been written.

mod checking;
mod records;

use std::cell::Cell;

use jiff::Timestamp;

use super::changes::ChangeLog;
use super::iteration::SharedResults;
use super::{EntityMap, Graph, NameId, Names, Reads, TemporalState, View};
use crate::format::{ActiveAlert, Cause, EngineTime, Source};
use crate::tosca::template::{EntityId, NodeId};
use crate::value::{Text, Value};

/// How many attributes a node takes beyond those that its type declares.
const MAX_UNDECLARED: usize = 128;

#[derive(Clone, Default)]
pub struct AttributeStore {
    /// The template's names, then those of undeclared attributes.
    pub names: Names,
    slots: EntityMap<Vec<Slot>>,
    changed: Vec<(NodeId, NameId)>,
    dropped: Vec<(NodeId, NameId)>,
    pub(super) reads: Cell<Reads>,
    pub(super) shared_results: SharedResults,
    pub temporal: TemporalState,
    pub change_log: ChangeLog,
}

#[derive(Clone)]
struct Slot {
    name: NameId,
    /// Null when the attribute was unset, which also hides its default.
    value: Value,
    time: Timestamp,
    source: Source,
    seq: u64,
    is_changed: bool,
}

#[derive(Clone, Copy)]
pub enum Given<'a> {
    Json(&'a str),
    Value(&'a Value),
}

/// A write that has been checked.
pub struct Write {
    pub node: NodeId,
    pub name: Text,
    pub value: Value,
}

/// When a value was written, and by whom.
#[derive(Clone, Copy)]
pub struct Written {
    pub time: Timestamp,
    pub source: Source,
    /// The sender gave the time. Otherwise it is that of the arrival.
    pub is_dated: bool,
    /// The present, by the system's clock.
    pub now: Timestamp,
    /// The number of the last record, while a `verify` needs to tell what came after its beginning. Otherwise 0.
    pub seq: u64,
}

#[derive(Debug)]
pub struct Refusal {
    pub cause: Cause,
    pub reason: String,
}

impl AttributeStore {
    pub fn new(names: Names) -> Self {
        Self { names, ..Self::default() }
    }

    pub fn forget_shared_results(&mut self) {
        self.shared_results.forget_all();
    }

    /// Follows the adding or the removing of a node.
    pub fn note_fleet_change(&mut self, node: NodeId) {
        self.shared_results.forget_all();
        self.tell_followers(NameId::PRESENCE, Some(node));
    }

    pub fn note_link_change(&mut self, source: NodeId) {
        self.shared_results.forget_all();
        self.tell_followers(NameId::LINKS, Some(source));
    }

    /// With `None`, the alert is over.
    pub fn set_alert(&mut self, graph: &Graph, fingerprint: &str, alert: Option<ActiveAlert>) {
        let earlier = self.temporal.alerts.remove(fingerprint);
        let state = |it: &ActiveAlert| (it.is_overdue, it.name.clone(), it.nodes.clone());
        if earlier.as_ref().map(state) != alert.as_ref().map(state) {
            for ActiveAlert { nodes, .. } in earlier.iter().chain(&alert) {
                let Some(nodes) = nodes else {
                    self.shared_results.forget_all();
                    self.tell_followers(NameId::ALERTS, None);
                    continue;
                };
                for node in nodes.iter().filter_map(|it| graph.keyed(it)) {
                    self.shared_results.forget_readers_of(node, NameId::ALERTS);
                    self.tell_followers(NameId::ALERTS, Some(node));
                }
            }
        }
        if let Some(alert) = alert {
            self.temporal.alerts.insert(alert);
        }
    }

    fn tell_followers(&mut self, name: NameId, entity: Option<EntityId>) {
        self.temporal.holds.note_write(entity, name);
        self.change_log.note(name, entity);
    }

    /// Drops what was worked out from the data and the time of the event before.
    pub fn begin_event(&mut self, time: Timestamp, engine_time: EngineTime) {
        self.temporal.event_time = time.as_millisecond();
        self.temporal.engine_time = engine_time;
        self.shared_results.forget_event();
    }

    pub(super) fn note_reads(&self, reads: Reads) {
        self.reads.set(self.reads.get().with(reads));
    }

    pub(super) fn written(&self, node: NodeId, name: NameId) -> Option<&Value> {
        self.note_reads(Reads::of(node, Some(name)));
        self.slots[node].iter().find(|slot| slot.name == name).map(|slot| &slot.value)
    }

    /// When a source of events wrote the value. What an operator or an operation sets does not age.
    pub(super) fn reported_at(&self, node: NodeId, name: NameId) -> Option<Timestamp> {
        self.report(node, name).map(|(_, time)| time)
    }

    /// The same, behind [`Written::seq`].
    pub(super) fn report(&self, node: NodeId, name: NameId) -> Option<(u64, Timestamp)> {
        self.note_reads(Reads::of(node, Some(name)));
        let slot = self.slots[node].iter().find(|slot| slot.name == name)?;
        (!matches!(slot.source, Source::Operator | Source::Operation)).then_some((slot.seq, slot.time))
    }

    /// The time of the latest write among those that `is_meant`, in milliseconds.
    pub(super) fn last_write(&self, node: NodeId, is_meant: impl Fn(NameId) -> bool) -> Option<i64> {
        self.note_reads(Reads::of(node, None));
        self.slots[node]
            .iter()
            .filter(|slot| is_meant(slot.name))
            .map(|slot| slot.time.as_millisecond())
            .max()
    }

    pub fn written_names(&self, node: NodeId) -> impl Iterator<Item = &Text> {
        self.slots[node].iter().map(|slot| &self.names[slot.name])
    }

    /// False when a newer value is in force, and stays so.
    pub fn apply(&mut self, graph: &Graph, write: &Write, written: Written) -> bool {
        let node = write.node;
        let Written { time, source, .. } = written;
        let name = self.names.id_of(&write.name).unwrap_or_else(|| {
            // What looked for the name in vain has no read to show for it.
            self.shared_results.forget_all();
            self.names.intern(write.name.clone())
        });
        if self.slots[node].len() >= MAX_UNDECLARED + graph.service.class_of(node).attributes.len() {
            self.drop_spare_slots(graph, node, name);
        }
        if self.slots[node].iter().any(|slot| slot.name == name && slot.is_newer_than(written)) {
            self.temporal.windows.add_late_value(node, name, &write.value, time.as_millisecond());
            self.shared_results.forget_event();
            return false;
        }
        if self.temporal.windows.has_attribute(name) {
            let previous = View::new(graph, self).attribute(node, name);
            self.temporal.windows.add_value(node, name, &previous, &write.value, time.as_millisecond());
        }
        if let Some(reported) =
            self.temporal.holds.tracks_staleness().then(|| self.reported_at(node, name)).flatten()
        {
            self.temporal.holds.note_age(node, name, time.as_millisecond() - reported.as_millisecond());
        }
        let fresh =
            Slot { name, value: write.value.clone(), time, source, seq: written.seq, is_changed: true };
        let slots = &mut self.slots[node];
        let was_changed = match slots.iter_mut().find(|slot| slot.name == name) {
            Some(slot) => std::mem::replace(slot, fresh).is_changed,
            None => {
                // A node gets few, and a fleet has many nodes.
                slots.reserve_exact(1);
                slots.push(fresh);
                false
            }
        };
        if !was_changed {
            self.changed.push((node, name));
        }
        self.shared_results.forget_readers_of(node, name);
        self.tell_followers(name, Some(node));
        true
    }

    /// An undeclared attribute that is unset keeps its slot only to hold off older writes.
    fn is_spare(&self, graph: &Graph, node: NodeId, slot: &Slot) -> bool {
        slot.value.is_null() && !graph.service.class_of(node).attributes.contains_key(&self.names[slot.name])
    }

    fn drop_spare_slots(&mut self, graph: &Graph, node: NodeId, except: NameId) {
        let (spare, kept): (Vec<Slot>, _) = std::mem::take(&mut self.slots[node])
            .into_iter()
            .partition(|slot| slot.name != except && self.is_spare(graph, node, slot));
        self.slots[node] = kept;
        self.dropped.extend(spare.into_iter().map(|slot| (node, slot.name)));
    }

    /// False when nothing had been written.
    pub fn forget(&mut self, entity: EntityId) -> bool {
        self.shared_results.forget_all();
        self.temporal.windows.forget(entity);
        let slots = self.slots.take(entity);
        for slot in &slots {
            self.tell_followers(slot.name, Some(entity));
        }
        !slots.is_empty()
    }

    /// The attribute that keeps an operation's output, if `get_operation_output` asks for that.
    pub fn kept_output(&self, operation: &str, output: &str) -> Option<&Text> {
        let (interface, operation) = operation.rsplit_once('.')?;
        self.names.get(&output_name(interface, operation, output))
    }
}

impl Slot {
    fn is_newer_than(&self, other: Written) -> bool {
        // The engine's own writes happen now, and undated ones from one source come in their order.
        let may_be_late = !matches!(other.source, Source::Operator | Source::Operation)
            && (other.is_dated || other.source != self.source);
        // A value from the future shows that the clock was set back, and must not hold all others off.
        may_be_late && other.time < self.time && self.time <= other.now
    }
}

/// An interface goes by the last part of its name, which its type's name has too.
pub(super) fn output_name(interface: &str, operation: &str, output: &str) -> Text {
    format!("{}.{operation}.{output}", interface.rsplit(['.', ':']).next().unwrap_or(interface)).into()
}
