use jiff::Timestamp;
use tempfile::TempDir;

use super::{Instance, Ownership, Reader, Store};
use crate::format::{AttributeRecord, Commit, EngineTime, Now, Packed, Position, Source};
use crate::value::Value;

const WINDOW: i64 = 1_000;

fn owner(folder: &TempDir) -> Ownership {
    Instance::at(folder.path()).unwrap().try_own().unwrap().unwrap()
}

/// A commit at this engine time, whose every part carries the number.
fn commit(store: &mut Store, number: i64) {
    let mut commit =
        Commit { ids: vec![number as u128], inputs: vec![Packed::of(&[0; 10])], ..Commit::default() };
    let time = Timestamp::UNIX_EPOCH;
    let changes = &mut commit.changes;
    changes.header.now.engine = EngineTime(number);
    changes.position = Some(Position { stream: "s".into(), sequence: number as u64, time });
    let node = "web".into();
    let name = "cpu".into();
    let value = Value::Int(number);
    changes.attributes.push(AttributeRecord { node, name, value, time, source: Source::Nats, seq: 0 });
    let (encoded, history) = commit.encode().unwrap();
    store.commit(&encoded, None).unwrap();
    store.absorb(commit.changes, history);
}

#[test]
fn a_commit_is_seen_and_survives_before_the_tables_catch_up() {
    let folder = TempDir::new().unwrap();
    let owner = owner(&folder);
    let mut store = Store::open(&owner, WINDOW).unwrap();
    commit(&mut store, 1);
    store.catch_up().unwrap();
    commit(&mut store, 2);
    let seen = Reader::open(&owner.instance).unwrap().unwrap().state().unwrap();
    assert_eq!(seen.attributes.iter().map(|it| &it.value).collect::<Vec<_>>(), [&Value::Int(2)]);

    drop(store);
    let store = Store::open(&owner, WINDOW).unwrap();
    assert_eq!(store.position("s").unwrap().unwrap().sequence, 2);
    assert_eq!(store.load().unwrap().seen_ids.seen, [(1, EngineTime(1)), (2, EngineTime(2))]);
}

#[test]
fn ids_and_inputs_go_when_they_are_old() {
    let folder = TempDir::new().unwrap();
    let mut store = Store::open(&owner(&folder), WINDOW).unwrap();
    let late = super::retention::USUAL_INPUT_MS + 100;
    for engine in [1, 200, late] {
        commit(&mut store, engine);
        store
            .make_checkpoint(&Default::default(), Now { engine: EngineTime(engine), ..Now::default() })
            .unwrap();
    }
    store.catch_up().unwrap();
    assert_eq!(store.load().unwrap().seen_ids.seen, [(late as u128, EngineTime(late))]);
    let oldest = store.database.query_row("SELECT min(engine_time) FROM inputs", [], |row| row.get(0));
    assert_eq!(oldest, Ok(200));
}

#[test]
fn a_newer_or_foreign_database_is_refused() {
    for (change, reason) in
        [("user_version = 999", "from a newer Cuelight"), ("application_id = 1", "not a Cuelight")]
    {
        let folder = TempDir::new().unwrap();
        let owner = owner(&folder);
        Store::open(&owner, WINDOW).unwrap().database.execute_batch(&format!("PRAGMA {change}")).unwrap();
        let error = format!("{:#}", Store::open(&owner, WINDOW).err().unwrap());
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn an_instance_has_one_owner() {
    let folder = TempDir::new().unwrap();
    let first = owner(&folder);
    assert!(first.instance.try_own().unwrap().is_none());
}
