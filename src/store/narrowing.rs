//! What the database can leave out of a search of the history, by its indexes and without parsing.

use anyhow::Result;
use jiff::Timestamp;

use super::Reader;
use crate::format::{Kind, Status};

/// These are the conditions of the indexes of the same names, word for word.
pub(super) const OPEN_RUNS: &str = "is_open AND substr(record, 10, 3) = 'run'";
const UNSUCCESSFUL_RUNS: &str = "substr(record, 10, 3) = 'run' AND substr(record, 59, 1) <> 's'";
/// With more records since a time, it is quicker to go through all in order than to gather those.
const MOST_GATHERED: i64 = 20_000;

/// Every record that fits passes, and others may.
#[derive(Default)]
pub struct Narrowing<'a> {
    pub kind: Option<Kind>,
    pub status: Option<Status>,
    pub since: Option<Timestamp>,
    pub node: Option<&'a str>,
}

impl Reader {
    /// What follows `FROM` in a query on the history, up to a last `AND`.
    pub(super) fn narrowed(&self, narrowing: &Narrowing<'_>) -> Result<String> {
        let mut table = "history".to_owned();
        let mut conditions = Vec::new();
        let runs = narrowing.status.filter(|it| *it != Status::Succeeded).map(|it| match it.is_open() {
            true => (self.history_by("open_runs"), OPEN_RUNS),
            false => (self.history_by("unsuccessful_runs"), UNSUCCESSFUL_RUNS),
        });
        match (runs, narrowing.kind) {
            (Some((indexed, runs)), Some(Kind::Run)) => (table, conditions) = (indexed, vec![runs.to_owned()]),
            // A firing stands just before its run.
            (Some((indexed, runs)), _) => conditions.push(format!(
                "seq IN (SELECT seq FROM {indexed} WHERE {runs} UNION ALL SELECT seq - 1 FROM {indexed} WHERE {runs})"
            )),
            (None, _) => {}
        }
        if let Some(since) = narrowing.since.map(|it| it.as_millisecond()) {
            let recent =
                format!("SELECT seq FROM {} WHERE time >= {since}", self.history_by("history_by_time"));
            let count: i64 = self.database.query_row(
                &format!("SELECT count(*) FROM ({recent} LIMIT {MOST_GATHERED})"),
                [],
                |row| row.get(0),
            )?;
            conditions.push(if count < MOST_GATHERED {
                format!("seq IN ({recent})")
            } else {
                format!("+time >= {since}")
            });
        }
        conditions.extend(narrowing.kind.map(|kind| format!("record GLOB '{{\"kind\":\"{kind}\"*'")));
        if let Some(node) = narrowing.node {
            conditions.push(format!(
                "instr(CAST(record AS BLOB), x'{}')",
                hex::encode(serde_json::to_string(node)?)
            ));
        }
        Ok(format!("{table} WHERE {}", conditions.iter().map(|it| format!("{it} AND ")).collect::<String>()))
    }

    /// A reader migrates nothing, and format 1 lacks the indexes.
    pub(super) fn history_by(&self, index: &str) -> String {
        if self.format > 1 { format!("history INDEXED BY {index}") } else { "history".to_owned() }
    }
}
