//! The journal's changes, merged so that each row is written once however often it changed.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use rusqlite::{Connection, params};
use serde_json::to_string as json;

use crate::record::{
    AttributeRecord, Bundle, Changes, Entry, Fact, Handling, Header, Intake, NodeRecord, Packed, Position,
    Row, Status,
};
use crate::value::{Table, Text};

#[derive(Clone, Default)]
pub struct Pending {
    pub header: Option<Header>,
    /// By version.
    pub(super) templates: BTreeMap<u64, Bundle>,
    positions: HashMap<Text, Position>,
    intake: Option<Intake>,
    forgotten: HashSet<Text>,
    nodes: HashMap<Text, NodeRecord>,
    attributes: HashMap<Text, Table<AttributeRecord>>,
    pub history: BTreeMap<u64, Box<Row>>,
    event_data: Vec<(u64, Text)>,
    handlings: BTreeMap<u64, Handling>,
    facts: BTreeMap<String, Option<Fact>>,
}

pub fn position_key(stream: &str) -> String {
    format!("position {stream}")
}

impl Pending {
    pub fn merge_journal(&mut self, database: &Connection) -> Result<()> {
        let mut statement = database.prepare("SELECT changes FROM journal ORDER BY id")?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            self.merge(serde_json::from_slice(&Packed::unpack(row.get_ref(0)?.as_blob()?)?)?);
        }
        Ok(())
    }

    pub fn merge(&mut self, changes: Changes) {
        self.header = Some(changes.header);
        self.templates.extend(changes.template.map(|it| (changes.header.template, it)));
        self.positions.extend(changes.position.map(|position| (position.stream.clone(), position)));
        self.intake = changes.intake.or(self.intake.take());
        for node in changes.forgotten {
            self.nodes.remove(&node);
            self.attributes.remove(&node);
            self.forgotten.insert(node);
        }
        self.nodes.extend(changes.nodes.into_iter().map(|record| (record.node.clone(), record)));
        for record in changes.attributes {
            self.attributes.entry(record.node.clone()).or_default().insert(record.name.clone(), record);
        }
        self.history.extend(changes.history.into_iter().map(|row| (row.entry.seq(), Box::new(row))));
        self.event_data.extend(changes.event_data);
        self.handlings.extend(changes.handlings.into_iter().map(|it| (it.key, it)));
        self.facts.extend(changes.facts);
    }

    /// For one that is never written to tables: drops what [`Self::into_state`] would.
    pub fn prune(&mut self) {
        self.history.retain(|_, row| row.is_open);
        self.facts.retain(|_, fact| fact.is_some());
        self.handlings.retain(|_, it| !it.is_over());
        let needed: HashSet<u64> = self.history.values().filter_map(|row| row.data).collect();
        self.event_data.retain(|(key, _)| needed.contains(key));
    }

    /// The state, with the open part of history.
    pub fn into_state(self) -> Changes {
        Changes {
            header: self.header.unwrap_or_default(),
            template: self.templates.into_values().next_back(),
            nodes: self.nodes.into_values().collect(),
            attributes: self.attributes.into_values().flat_map(Table::into_values).collect(),
            history: self.history.into_values().filter(|row| row.is_open).map(|row| *row).collect(),
            event_data: self.event_data,
            handlings: self.handlings.into_values().filter(|it| !it.is_over()).collect(),
            facts: self.facts.into_iter().filter(|(_, fact)| fact.is_some()).collect(),
            ..Changes::default()
        }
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
        let mut nodes = database.prepare_cached("INSERT OR REPLACE INTO nodes VALUES (?, ?)")?;
        for (node, record) in &self.nodes {
            nodes.execute(params![node, json(record)?])?;
        }
        let mut attributes = database.prepare_cached("INSERT OR REPLACE INTO attributes VALUES (?, ?, ?)")?;
        for record in self.attributes.values().flat_map(Table::values) {
            attributes.execute(params![record.node, record.name, json(record)?])?;
        }
        let mut history = database.prepare_cached("INSERT OR REPLACE INTO history VALUES (?, ?, ?, ?, ?)")?;
        let mut released = BTreeSet::new();
        for (seq, row) in &self.history {
            let mut data = row.data.map(|key| key as i64);
            // A run that has begun keeps its data for a retry, until it succeeds.
            let is_over = matches!(&row.entry, Entry::Run(run) if run.status == Status::Succeeded || run.started.is_none());
            released.extend(data.take_if(|_| is_over && !row.is_open));
            history.execute(params![
                *seq as i64,
                row.is_open,
                data,
                row.entry.times().1.as_millisecond(),
                json(&row.entry)?
            ])?;
        }
        let mut keep = database.prepare_cached("INSERT OR REPLACE INTO facts VALUES (?, ?)")?;
        let mut drop = database.prepare_cached("DELETE FROM facts WHERE key = ?")?;
        for (key, fact) in &self.facts {
            match fact {
                Some(fact) => keep.execute(params![key, json(fact)?])?,
                None => drop.execute([key])?,
            };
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
        super::retention::release_event_data(database, released)
    }
}
