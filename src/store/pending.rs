//! The journal's changes, merged so that each row is written once however often it changed.

use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, params};
use serde_json::to_string as json;

use super::outbox::PendingOutbox;
use crate::format::{
    AttributeRecord, AuditRecord, Bundle, Changes, Header, Intake, NodeRecord, Position, RunGroup,
    StateEntry, StoredRow, decode_commit,
};
use crate::value::{Table, Text};

#[derive(Clone, Default)]
pub struct Pending {
    pub header: Option<Header>,
    /// By version.
    pub(super) templates: BTreeMap<u64, Bundle>,
    pub(super) positions: HashMap<Text, Position>,
    intake: Option<Intake>,
    forgotten: HashSet<Text>,
    dropped_attributes: HashSet<(Text, Text)>,
    nodes: HashMap<Text, NodeRecord>,
    attributes: HashMap<Text, Table<AttributeRecord>>,
    pub(super) history: BTreeMap<u64, StoredRow>,
    pub(super) closed_rows: usize,
    event_data: Vec<(u64, Text)>,
    run_groups: BTreeMap<u64, RunGroup>,
    pub(super) state_entries: BTreeMap<String, Option<StateEntry>>,
    pub(super) audit: Vec<AuditRecord>,
    pub(super) outbox: PendingOutbox,
}

pub fn position_key(stream: &str) -> String {
    format!("position {stream}")
}

impl Pending {
    pub fn merge_journal(&mut self, database: &Connection) -> Result<()> {
        let mut statement = database.prepare("SELECT changes, history FROM journal ORDER BY id")?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            let (changes, history) = decode_commit(row.get_ref(0)?.as_blob()?, row.get_ref(1)?.as_blob()?)?;
            self.merge(changes, history);
        }
        Ok(())
    }

    /// For changes that no store has encoded.
    pub fn add(&mut self, changes: Changes) -> Result<()> {
        let history = StoredRow::of_all(&changes.history)?;
        self.merge(changes, history);
        Ok(())
    }

    pub(super) fn merge(&mut self, changes: Changes, history: Vec<StoredRow>) {
        self.header = Some(changes.header);
        self.templates.extend(changes.template.map(|it| (changes.header.template, it)));
        self.positions.extend(
            changes
                .position
                .into_iter()
                .chain(changes.source_positions)
                .map(|position| (position.stream.clone(), position)),
        );
        self.intake = changes.intake.or(self.intake.take());
        for node in changes.forgotten {
            self.nodes.remove(&node);
            self.attributes.remove(&node);
            self.forgotten.insert(node);
        }
        for (node, name) in changes.dropped_attributes {
            self.attributes.entry(node.clone()).or_default().shift_remove(&name);
            self.dropped_attributes.insert((node, name));
        }
        self.nodes.extend(changes.nodes.into_iter().map(|record| (record.node.clone(), record)));
        for record in changes.attributes {
            self.attributes.entry(record.node.clone()).or_default().insert(record.name.clone(), record);
        }
        self.audit.extend(changes.audit);
        if let Some(change) = changes.outbox {
            self.outbox.merge(change, &history);
        }
        self.closed_rows += history.iter().filter(|row| !row.is_open).count();
        self.history.extend(history.into_iter().map(|row| (row.seq, row)));
        self.event_data.extend(changes.event_data);
        self.run_groups.extend(changes.run_groups.into_iter().map(|it| (it.key, it)));
        self.state_entries.extend(changes.state_entries);
    }

    /// [`Self::into_state`], with those of the older records that these changes neither replace nor remove.
    pub fn into_state_over(
        self,
        mut nodes: Vec<NodeRecord>,
        mut attributes: Vec<AttributeRecord>,
    ) -> Result<Changes> {
        nodes.retain(|it| !self.forgotten.contains(&it.node) && !self.nodes.contains_key(&it.node));
        attributes.retain(|it| {
            let is_changed = |newer: &Table<AttributeRecord>| {
                newer.contains_key(&it.name)
                    || self.dropped_attributes.contains(&(it.node.clone(), it.name.clone()))
            };
            !self.forgotten.contains(&it.node) && !self.attributes.get(&it.node).is_some_and(is_changed)
        });
        let newer = self.into_state()?;
        nodes.extend(newer.nodes);
        attributes.extend(newer.attributes);
        Ok(Changes { nodes, attributes, ..newer })
    }

    /// For one that is never written to tables: drops what [`Self::into_state`] would.
    pub fn prune(&mut self) {
        self.history.retain(|_, row| row.is_open);
        self.state_entries.retain(|_, state_entry| state_entry.is_some());
        self.run_groups.retain(|_, it| !it.is_over());
        let needed: HashSet<u64> = self.history.values().filter_map(|row| row.data).collect();
        self.event_data.retain(|(key, _)| needed.contains(key));
    }

    /// The state, with the open part of history.
    pub fn into_state(self) -> Result<Changes> {
        let open = self.history.into_values().filter(|row| row.is_open);
        Ok(Changes {
            header: self.header.unwrap_or_default(),
            template: self.templates.into_values().next_back(),
            nodes: self.nodes.into_values().collect(),
            attributes: self.attributes.into_values().flat_map(Table::into_values).collect(),
            history: open.map(|row| row.row()).collect::<Result<_, _>>()?,
            event_data: self.event_data,
            run_groups: self.run_groups.into_values().filter(|it| !it.is_over()).collect(),
            state_entries: self
                .state_entries
                .into_iter()
                .filter(|(_, state_entry)| state_entry.is_some())
                .collect(),
            ..Changes::default()
        })
    }

    pub fn write_to_tables(&self, database: &Connection) -> Result<()> {
        let mut state = database.prepare_cached("INSERT OR REPLACE INTO state VALUES (?, ?)")?;
        if let Some(header) = &self.header {
            state.execute(params!["header", json(header)?])?;
        }
        if let Some(intake) = &self.intake {
            state.execute(params!["intake", json(intake)?])?;
        }
        for (version, template) in &self.templates {
            let mut insert = database.prepare_cached("INSERT OR REPLACE INTO templates VALUES (?, ?)")?;
            insert.execute(params![*version as i64, json(template)?])?;
        }
        for (stream, position) in &self.positions {
            state.execute(params![position_key(stream), json(position)?])?;
        }
        for node in &self.forgotten {
            database.prepare_cached("DELETE FROM nodes WHERE node = ?")?.execute([node])?;
            database.prepare_cached("DELETE FROM attributes WHERE node = ?")?.execute([node])?;
        }
        for (node, name) in &self.dropped_attributes {
            database
                .prepare_cached("DELETE FROM attributes WHERE node = ? AND name = ?")?
                .execute([node, name])?;
        }
        let mut nodes = database.prepare_cached("INSERT OR REPLACE INTO nodes VALUES (?, ?)")?;
        for (node, record) in &self.nodes {
            nodes.execute(params![node, json(record)?])?;
        }
        let mut attributes = database.prepare_cached("INSERT OR REPLACE INTO attributes VALUES (?, ?, ?)")?;
        for record in self.attributes.values().flat_map(Table::values) {
            attributes.execute(params![record.node, record.name, json(record)?])?;
        }
        let mut keep = database.prepare_cached("INSERT OR REPLACE INTO facts VALUES (?, ?)")?;
        let mut drop = database.prepare_cached("DELETE FROM facts WHERE key = ?")?;
        for (key, state_entry) in &self.state_entries {
            match state_entry {
                Some(state_entry) => keep.execute(params![key, json(state_entry)?])?,
                None => drop.execute([key])?,
            };
        }
        for (key, run_group) in &self.run_groups {
            if run_group.is_over() {
                database.prepare_cached("DELETE FROM handlings WHERE key = ?")?.execute([*key as i64])?;
            } else {
                let mut insert = database.prepare_cached("INSERT OR REPLACE INTO handlings VALUES (?, ?)")?;
                insert.execute(params![*key as i64, json(run_group)?])?;
            }
        }
        super::audit::write(database, &self.audit)?;
        self.outbox.write(database)?;
        self.write_history(database)
    }

    fn write_history(&self, database: &Connection) -> Result<()> {
        // Most records are new, and to replace one SQLite first copies each page that it will touch.
        let mut add = database.prepare_cached("INSERT OR IGNORE INTO history VALUES (?, ?, ?, ?, ?)")?;
        let mut replace = database.prepare_cached("REPLACE INTO history VALUES (?, ?, ?, ?, ?)")?;
        let mut needed = HashSet::default();
        let mut released = HashSet::default();
        for StoredRow { seq, is_open, time, data, needs_data, record } in self.history.values() {
            if *needs_data { &mut needed } else { &mut released }.extend(*data);
            let data = data.filter(|_| *needs_data).map(|key| key as i64);
            let row = params![*seq as i64, is_open, data, time, ValueRef::Text(record)];
            if add.execute(row)? == 0 {
                replace.execute(row)?;
            }
        }
        let mut event_data = database.prepare_cached("INSERT OR REPLACE INTO event_data VALUES (?, ?)")?;
        // All the runs of an event come in one commit, so what none of these needs is never written.
        for (key, data) in &self.event_data {
            released.remove(key);
            if needed.contains(key) {
                event_data.execute(params![*key as i64, data])?;
            }
        }
        let mut released: Vec<i64> = released.into_iter().map(|key| key as i64).collect();
        released.sort_unstable();
        super::retention::release_event_data(database, released)
    }
}
