//! What is going on now. It costs what is open or held back, whatever else the instance holds.

use std::collections::BTreeMap;

use anyhow::Result;

use super::narrowing::OPEN_RUNS;
use super::read::{self, all};
use super::{Pending, Reader};
use crate::format::{Entry, Header, Run, StateEntry};
use crate::value::Text;

const RESTRAINTS: &str = r#"
    SELECT record, key FROM facts WHERE record GLOB '{"guarded":*"is_down":true*'
    UNION ALL SELECT record, key FROM facts WHERE key > '["failures"' AND key < '["failures#'
    UNION ALL SELECT record, key FROM facts WHERE key > '["pause"' AND key < '["pause#'"#;

impl Reader {
    pub fn header(&self) -> Result<Header> {
        let mut journal = Pending::default();
        journal.merge_journal(&self.database)?;
        Ok(journal.header.or(read::keyed(&self.database, "header")?).unwrap_or_default())
    }

    /// Why each policy that fails cannot reach its service.
    pub fn troubles(&self) -> Result<BTreeMap<Text, Text>> {
        let mut merged = Pending::default();
        let query = r#"SELECT record, key FROM facts WHERE key > '["trouble"' AND key < '["trouble#'"#;
        merged.state_entries.extend(all(&self.database, query, read::state_entry)?);
        merged.merge_journal(&self.database)?;
        let trouble =
            |it| if let StateEntry::Trouble { policy, reason } = it { Some((policy, reason)) } else { None };
        Ok(merged.state_entries.into_values().flatten().filter_map(trouble).collect())
    }

    /// Pauses, failures, and nodes that are down.
    pub fn restraints(&self) -> Result<Vec<StateEntry>> {
        let mut merged = Pending::default();
        merged.state_entries.extend(all(&self.database, RESTRAINTS, read::state_entry)?);
        merged.merge_journal(&self.database)?;
        let restrains = |state_entry: &StateEntry| match state_entry {
            StateEntry::Guarded { marks, .. } => marks.is_down,
            other => matches!(other, StateEntry::Pause(_) | StateEntry::Failures { .. }),
        };
        Ok(merged.state_entries.into_values().flatten().filter(restrains).collect())
    }

    /// How many there are, and up to `most` of them: those that await approval, then those that have begun.
    pub fn open_runs(&self, most: usize) -> Result<(usize, Vec<Run>)> {
        let mut journal = Pending::default();
        journal.merge_journal(&self.database)?;
        let mut count = 0;
        let mut first = BTreeMap::<(bool, bool, u64), String>::new();
        let mut take = |seq: u64, record: &str| {
            // In a text, these quotes would be escaped. Only the cause, which comes last, is an outsider's JSON.
            let own = record.split(r#","cause":"#).next().unwrap_or_default();
            first.insert(
                (!own.contains(r#""approval":{"#), own.contains(r#""started":null"#), seq),
                record.to_owned(),
            );
            count += 1;
            if first.len() > most {
                first.pop_last();
            }
        };
        let mut statement = self.database.prepare(&format!(
            "SELECT seq, record FROM {} WHERE {OPEN_RUNS}",
            self.history_by("open_runs")
        ))?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            let seq = row.get::<_, i64>(0)? as u64;
            if !journal.history.contains_key(&seq) {
                take(seq, row.get_ref(1)?.as_str()?);
            }
        }
        for row in
            journal.history.values().filter(|it| it.is_open && it.record.starts_with(br#"{"kind":"run""#))
        {
            take(row.seq, str::from_utf8(&row.record)?);
        }
        let entries = first.values().map(|it| serde_json::from_str(it)).collect::<Result<Vec<Entry>, _>>()?;
        Ok((count, entries.iter().filter_map(Entry::as_run).cloned().collect()))
    }
}
