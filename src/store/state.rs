//! Reads the state: the template, the nodes, and all that is open or remembered.

use super::format;
use super::narrowing::OPEN_RUNS;
use super::pending::Pending;
use super::read::{all, event_data, keyed, open_row, record, state_entry};
use crate::decide::StoredIds;
use crate::format::{AttributeRecord, Changes, NodeRecord, StoredRow};
use crate::value::Text;
use anyhow::Result;
use rusqlite::Connection;

/// Windows can be large, and only the owner needs them.
pub enum StateEntries {
    None,
    ActiveAlerts,
    All,
}

pub fn state(database: &Connection, state_entries: StateEntries) -> Result<Changes> {
    // These are many, and the journal changes few, so they are not sorted into maps.
    let nodes = all(database, "SELECT record FROM nodes", record)?;
    let attributes = all(database, "SELECT record FROM attributes", record)?;
    rest_of_state(database, state_entries)?.into_state_over(nodes, attributes)
}

/// Reads every record that [`state`] would, and keeps none of a fleet's.
pub fn check_state(database: &Connection) -> Result<()> {
    all(database, "SELECT record FROM nodes", |row| record::<NodeRecord>(row).map(drop))?;
    all(database, "SELECT record FROM attributes", |row| record::<AttributeRecord>(row).map(drop))?;
    let rest = rest_of_state(database, StateEntries::All)?;
    rest.history.values().try_for_each(|row| row.entry().map(drop).map_err(Into::into))
}

/// All but the tables of nodes and attributes.
fn rest_of_state(database: &Connection, state_entries: StateEntries) -> Result<Pending> {
    let wanted = match state_entries {
        StateEntries::None => "0",

        StateEntries::ActiveAlerts => r#"key > '["active_alert"' AND key < '["active_alert#'"#,
        StateEntries::All => "1",
    };
    let mut merged = with_template(database)?;
    // Only an owner needs the open decisions that have no run, of which a fleet has one for each node.
    let open_rows = match state_entries {
        StateEntries::All => "is_open".to_owned(),
        _ => open_runs_and_firings(),
    };
    let history = all(
        database,
        &format!("SELECT seq, time, data, record FROM history WHERE {open_rows}"),
        stored_open_row,
    )?;
    merged.merge(
        Changes {
            header: merged.header.unwrap_or_default(),

            event_data: data_of_open_runs(database)?,
            state_entries: all(
                database,
                &format!("SELECT record, key FROM facts WHERE {wanted}"),
                state_entry,
            )?,
            run_groups: all(database, "SELECT record FROM handlings", record)?,
            ..Changes::default()
        },
        history,
    );
    merged.merge_journal(database)?;
    Ok(merged)
}

/// A condition on the history. A firing stands just before its run.
fn open_runs_and_firings() -> String {
    format!(
        "+is_open AND seq IN (SELECT seq FROM history WHERE {OPEN_RUNS} UNION ALL SELECT seq - 1 FROM history WHERE {OPEN_RUNS})"
    )
}

fn data_of_open_runs(database: &Connection) -> Result<Vec<(u64, Text)>> {
    let query =
        format!("SELECT key, data FROM event_data WHERE key IN (SELECT data FROM history WHERE {OPEN_RUNS})");
    all(database, &query, event_data)
}

/// As of the last catching up, with their firings, their data and their groups.
pub fn open_runs(database: &Connection) -> Result<Changes> {
    let rows = format!("SELECT record, data FROM history WHERE {} ORDER BY seq", open_runs_and_firings());
    Ok(Changes {
        history: all(database, &rows, open_row)?,
        event_data: data_of_open_runs(database)?,
        run_groups: all(database, "SELECT record FROM handlings", record)?,
        ..Changes::default()
    })
}

pub fn template_state(database: &Connection) -> Result<Changes> {
    let mut merged = with_template(database)?;
    merged.merge_journal(database)?;
    Ok(Changes {
        header: merged.header.unwrap_or_default(),
        template: merged.templates.into_values().next_back(),
        ..Changes::default()
    })
}

fn with_template(database: &Connection) -> Result<Pending> {
    let mut merged = Pending::default();
    merged.add(Changes {
        header: keyed(database, "header")?.unwrap_or_default(),
        template: all(database, "SELECT record FROM templates ORDER BY version DESC LIMIT 1", record)?.pop(),
        ..Changes::default()
    })?;
    Ok(merged)
}

fn stored_open_row(row: &rusqlite::Row<'_>) -> Result<StoredRow> {
    Ok(StoredRow {
        seq: row.get::<_, i64>(0)? as u64,
        is_open: true,
        time: row.get(1)?,
        data: row.get::<_, Option<i64>>(2)?.map(|key| key as u64),
        needs_data: true,
        record: row.get_ref(3)?.as_bytes()?.into(),
    })
}

/// Those after an engine time, up to a row.
pub fn seen_ids(database: &Connection, after: i64, last: i64) -> Result<StoredIds> {
    let of = |table: &str| {
        let query = format!(
            "SELECT engine_time, hashes FROM {table} WHERE engine_time > {after} AND id <= {last} ORDER BY id"
        );
        let batches = all(database, &query, |row| {
            let time = crate::format::EngineTime(row.get(0)?);
            let (hashes, _) = row.get_ref(1)?.as_blob()?.as_chunks();
            Ok(hashes.iter().map(|hash| (u128::from_le_bytes(*hash), time)).collect::<Vec<_>>())
        })?;
        anyhow::Ok(batches.into_iter().flatten().collect())
    };
    let fired = if format::version(database)? > 1 { of("fired_ids")? } else { Vec::new() };
    Ok(StoredIds { seen: of("ids")?, fired })
}
