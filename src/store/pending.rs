//! The journal's changes, merged so that each row is written once however often it changed.

use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use rusqlite::{Connection, params};
use serde_json::to_string as json;

use crate::record::{AttributeRecord, Bundle, Changes, Handling, Header, NodeRecord, Position, Row};
use crate::value::{Table, Text};

#[derive(Default)]
pub struct Pending {
    pub header: Option<Header>,
    template: Option<Bundle>,
    positions: HashMap<Text, Position>,
    forgotten: HashSet<Text>,
    nodes: HashMap<Text, NodeRecord>,
    attributes: HashMap<Text, Table<AttributeRecord>>,
    pub history: BTreeMap<u64, Row>,
    event_data: Vec<(u64, Text)>,
    handlings: BTreeMap<u64, Handling>,
}

pub fn position_key(stream: &str) -> String {
    format!("position {stream}")
}

impl Pending {
    pub fn merge_journal(&mut self, database: &Connection) -> Result<()> {
        let mut statement = database.prepare("SELECT changes FROM journal ORDER BY id")?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            self.merge(serde_json::from_str(row.get_ref(0)?.as_str()?)?);
        }
        Ok(())
    }

    pub fn merge(&mut self, changes: Changes) {
        self.header = Some(changes.header);
        self.template = changes.template.or(self.template.take());
        self.positions.extend(changes.position.map(|position| (position.stream.clone(), position)));
        for node in changes.forgotten {
            self.nodes.remove(&node);
            self.attributes.remove(&node);
            self.forgotten.insert(node);
        }
        self.nodes.extend(changes.nodes.into_iter().map(|record| (record.node.clone(), record)));
        for record in changes.attributes {
            self.attributes.entry(record.node.clone()).or_default().insert(record.name.clone(), record);
        }
        self.history.extend(changes.history.into_iter().map(|row| (row.entry.seq(), row)));
        self.event_data.extend(changes.event_data);
        self.handlings.extend(changes.handlings.into_iter().map(|it| (it.key, it)));
    }

    /// The state, with the open part of history.
    pub fn into_state(self) -> Changes {
        Changes {
            header: self.header.unwrap_or_default(),
            template: self.template,
            nodes: self.nodes.into_values().collect(),
            attributes: self.attributes.into_values().flat_map(Table::into_values).collect(),
            history: self.history.into_values().filter(|row| row.is_open).collect(),
            event_data: self.event_data,
            handlings: self.handlings.into_values().filter(|it| !it.is_over()).collect(),
            ..Changes::default()
        }
    }

    pub fn write_to_tables(&self, database: &Connection) -> Result<()> {
        let mut state = database.prepare_cached("INSERT OR REPLACE INTO state VALUES (?, ?)")?;
        if let Some(header) = &self.header {
            state.execute(params!["header", json(header)?])?;
        }
        if let Some(template) = &self.template {
            state.execute(params!["template", json(template)?])?;
        }
        for (stream, position) in &self.positions {
            state.execute(params![position_key(stream), json(position)?])?;
        }
        for node in &self.forgotten {
            database.prepare_cached("DELETE FROM nodes WHERE node = ?")?.execute([node])?;
            database.prepare_cached("DELETE FROM attributes WHERE node = ?")?.execute([node])?;
        }
        let mut nodes = database.prepare_cached("INSERT OR REPLACE INTO nodes VALUES (?, ?)")?;
        for (node, record) in &self.nodes {
            nodes.execute(params![node, json(record)?])?;
        }
        let mut attributes = database.prepare_cached("INSERT OR REPLACE INTO attributes VALUES (?, ?, ?)")?;
        for record in self.attributes.values().flat_map(Table::values) {
            attributes.execute(params![record.node, record.name, json(record)?])?;
        }
        let mut history = database.prepare_cached("INSERT OR REPLACE INTO history VALUES (?, ?, ?, ?)")?;
        for (seq, row) in &self.history {
            history.execute(params![
                *seq as i64,
                row.is_open,
                row.data.map(|key| key as i64),
                json(&row.entry)?
            ])?;
        }
        for (key, handling) in &self.handlings {
            if handling.is_over() {
                database.prepare_cached("DELETE FROM handlings WHERE key = ?")?.execute([*key as i64])?;
            } else {
                let mut insert = database.prepare_cached("INSERT OR REPLACE INTO handlings VALUES (?, ?)")?;
                insert.execute(params![*key as i64, json(handling)?])?;
            }
        }
        let mut event_data = database.prepare_cached("INSERT OR REPLACE INTO event_data VALUES (?, ?)")?;
        for (key, data) in &self.event_data {
            event_data.execute(params![*key as i64, data])?;
        }
        database.execute(
            "DELETE FROM event_data WHERE NOT EXISTS (SELECT 1 FROM history WHERE history.data = key)",
            [],
        )?;
        Ok(())
    }
}
