//! The values as they are stored, and as they come back.

use super::checking::fit_written;
use super::{AttributeStore, Slot};
use crate::format::AttributeRecord;
use crate::graph::{Graph, NameId};
use crate::tosca::template::{EntityId, NodeId};
use crate::value::{Text, TypeId};

impl AttributeStore {
    pub fn take_dropped(&mut self, graph: &Graph) -> Vec<(Text, Text)> {
        self.dropped.drain(..).map(|(node, name)| (graph.key_of(node), self.names[name].clone())).collect()
    }

    /// Takes stored values back. It says why for each that no longer fits its attribute, and so stays unset.
    pub fn restore(
        &mut self,
        graph: &Graph,
        records: impl IntoIterator<Item = AttributeRecord>,
    ) -> Vec<String> {
        let restore = |record: AttributeRecord| {
            let node = graph.keyed(&record.node)?;
            let (key, name) = (record.node.clone(), record.name.clone());
            let why = self.restore_value(graph, node, record).err()?;
            Some(format!("{key}.{name}: the stored value no longer fits: {why}"))
        };
        records.into_iter().filter_map(restore).collect()
    }

    fn restore_value(&mut self, graph: &Graph, node: NodeId, record: AttributeRecord) -> Result<(), String> {
        let field = graph.service.class_of(node).attributes.get(&record.name);
        let value = fit_written(graph, &record.value, field.map_or(TypeId::ANY, |it| it.ty), record.source)?;
        let name = self.names.intern(record.name);
        self.shared_results.forget_all();
        let slots = &mut self.slots[node];
        slots.retain(|slot| slot.name != name);
        slots.reserve_exact(1);
        slots.push(Slot {
            name,
            value,
            time: record.time,
            source: record.source,
            seq: record.seq,
            is_changed: false,
        });
        Ok(())
    }

    /// For a new store, in place of [`Self::restore`].
    pub fn take_values_of(&mut self, other: Self) {
        self.names = other.names;
        self.slots = other.slots;
    }

    /// Every value, as it is stored.
    pub fn records(&self, graph: &Graph) -> Vec<AttributeRecord> {
        let slots =
            self.slots.iter().flat_map(|(entity, slots)| slots.iter().map(move |it| (entity, it.name)));
        slots.filter_map(|(entity, name)| self.record(graph, entity, name)).collect()
    }

    /// Follows the dropping of a stored value.
    pub fn forget_attribute(&mut self, entity: EntityId, name: &str) {
        let name = self.names.id_of(name);
        self.shared_results.forget_all();
        self.slots[entity].retain(|slot| Some(slot.name) != name);
    }

    /// The last value of each attribute that was written since the previous call.
    pub fn take_changes(&mut self, graph: &Graph) -> Vec<AttributeRecord> {
        let records = self.changes(graph);
        for (node, name) in self.changed.drain(..) {
            let slots = self.slots.get_mut(node).into_iter().flatten();
            slots.filter(|slot| slot.name == name).for_each(|slot| slot.is_changed = false);
        }
        records
    }

    /// What [`Self::take_changes`] would give.
    pub fn changes(&self, graph: &Graph) -> Vec<AttributeRecord> {
        self.changed.iter().filter_map(|(node, name)| self.record(graph, *node, *name)).collect()
    }

    pub fn record(&self, graph: &Graph, node: NodeId, name: NameId) -> Option<AttributeRecord> {
        let Slot { value, time, source, seq, .. } = self.slots[node].iter().find(|slot| slot.name == name)?;
        let node = graph.key_of(node);
        let name = self.names[name].clone();
        Some(AttributeRecord { node, name, value: value.clone(), time: *time, source: *source, seq: *seq })
    }
}
