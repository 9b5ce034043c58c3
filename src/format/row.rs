//! A record of the history, as the core makes it and as it is stored.

use serde::{Deserialize, Serialize};

use super::{Entry, Status};

#[derive(Clone, Debug)]
pub struct Row {
    pub entry: Entry,
    /// The entry may still change, so the engine loads it when it starts.
    pub is_open: bool,
    /// The key of a run's event data.
    pub data: Option<u64>,
}

/// A row is put into JSON once, for a cluster's log, the journal and the table. The encoding is positional.
#[derive(Clone, Serialize, Deserialize)]
pub struct StoredRow {
    pub seq: u64,
    pub is_open: bool,
    /// When it last changed, in milliseconds.
    pub time: i64,
    pub data: Option<u64>,
    /// A run that has begun keeps its data for a retry, until it succeeds.
    pub needs_data: bool,
    #[serde(with = "serde_bytes")]
    pub record: Box<[u8]>,
}

impl StoredRow {
    pub fn of_all(rows: &[Row]) -> serde_json::Result<Vec<Self>> {
        let mut stored = Vec::with_capacity(rows.len());
        let mut json = Vec::new();
        for Row { entry, is_open, data } in rows {
            json.clear();
            serde_json::to_writer(&mut json, entry)?;
            let may_be_retried =
                matches!(entry, Entry::Run(run) if run.status != Status::Succeeded && run.started.is_some());
            stored.push(Self {
                seq: entry.seq(),
                is_open: *is_open,
                time: entry.times().1.as_millisecond(),
                data: *data,
                needs_data: *is_open || may_be_retried,
                record: json.as_slice().into(),
            });
        }
        Ok(stored)
    }

    /// Tells most other rows apart without parsing them. In a text, these quotes would be escaped.
    pub fn may_be_repeated_decision(&self) -> bool {
        self.is_open
            && self.record.starts_with(br#"{"kind":"decision""#)
            && !str::from_utf8(&self.record).is_ok_and(|it| it.contains(r#""run":{"#))
    }

    pub fn entry(&self) -> serde_json::Result<Entry> {
        serde_json::from_slice(&self.record)
    }

    pub fn row(&self) -> serde_json::Result<Row> {
        Ok(Row { entry: self.entry()?, is_open: self.is_open, data: self.data })
    }
}
