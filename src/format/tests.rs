//! The bytes of what is encoded by position, and the keys of the state. A change here needs a new format.

use jiff::Timestamp;
use serde_json::json;

use super::*;

fn hex_of(value: &impl serde::Serialize) -> String {
    hex::encode(postcard::to_stdvec(value).unwrap()) + "\n"
}

#[test]
fn every_input_keeps_its_bytes() {
    let now = Now { wall: Timestamp::from_second(1).unwrap(), engine: EngineTime(2) };
    let sources = [Source::Nats, Source::Http, Source::Notify, Source::Operator, Source::Operation];
    let topics = [
        Topic::Event("e"),
        Topic::Attributes("n"),
        Topic::Envelopes,
        Topic::Alerts("l"),
        Topic::FaultyHeader("h"),
    ];
    let messages = sources.into_iter().zip(topics).map(|(source, topic)| {
        let nodes = Some(Word("a,b".into()));
        let cloud_headers = Some(Word("{}".into()));
        let id = Some("i");
        let by = Some("t");
        let sequence = Some(3);
        Input::Message(Message {
            source,
            topic,
            nodes,
            id,
            cloud_headers,
            by,
            body: b"x",
            stored: now.wall,
            sequence,
        })
    });
    let startup = Startup {
        settings: Settings::default(),
        now,
        instance: 4,
        template: 5,
        adopts: true,
        epoch: Some((6, 7)),
    };
    let healths = [SourceHealth::Disconnected, SourceHealth::CatchingUp, SourceHealth::Current]
        .map(Input::SourceHealth);
    let others = [
        Input::Time(now),
        Input::Command("c"),
        Input::Result("r"),
        Input::Startup(startup),
        Input::Reload { template: 8, adopts: true },
        Input::Checkpoint,
        Input::StreamChanged("s"),
        Input::Stop,
        Input::GoOn,
        Input::Continue,
    ];
    insta::assert_snapshot!(messages.chain(healths).chain(others).map(|it| hex_of(&it)).collect::<String>());
}

#[test]
fn a_commit_a_row_and_a_waiting_envelope_keep_their_bytes() {
    let packed = |byte| Packed(vec![byte]);
    let ids = vec![3].into();
    let checkpoint = Some("{}".to_owned());
    let commit = EncodedCommit {
        now: Now::default(),
        changes: packed(1),
        history: packed(2),
        ids,
        fired_ids: vec![5].into(),
        inputs: vec![packed(4)],
        checkpoint,
    };
    let row =
        StoredRow { seq: 1, is_open: true, time: 2, data: Some(3), needs_data: false, record: [4].into() };
    let envelope = Envelope {
        event: Some("e".into()),
        nodes: Some(vec!["n".into()]),
        select: Some("s".into()),
        data: "d".into(),
        attributes: vec![Update { node: "m".into(), values: vec![("a".into(), "1")] }],
        id: Some("i".into()),
        time: Some(Timestamp::UNIX_EPOCH),
        origin: None,
        is_mapped: false,
        or_trigger: true,
        caused_by: Some("r".into()),
        alert: Some(Box::new(Alert {
            identity: "x".into(),
            is_resolved: true,
            began: Timestamp::UNIX_EPOCH,
            place: Some("p".into()),
        })),
        spool: Some(SpoolPlace { spool: 1, number: 3, confirmed: 2 }),
    };
    insta::assert_snapshot!([hex_of(&commit), hex_of(&row), hex_of(&envelope)].concat());
}

#[test]
fn every_state_entry_is_read_and_keeps_its_key() {
    let time = "1970-01-01T00:00:00Z";
    let bucket =
        json!({ "index": 1, "count": 1, "numbers": 1, "sum": 1.0, "min": 1.0, "max": 1.0, "last": 1 });
    let stored = json!([
        { "guarded": { "guard": "g", "node": "n", "marks": { "fired": 1, "is_down": true, "busy_until": 2 } } },
        { "firing": { "guard": "g", "seq": 1, "time": 2 } },
        { "failures": { "guard": "g", "count": 1 } },
        { "failures": { "guard": "g", "group": "eu", "count": 1 } },
        { "keyed": { "guard": "g", "node": "n", "key": "k", "cooldown": { "fired": 1 } } },
        { "active_alert": { "fingerprint": "f", "name": "a", "nodes": ["n"], "began": time, "delivered": 1, "is_overdue": false } },
        { "spooled": { "spool": 1, "number": 2, "id": 3 } },
        { "pause": { "node": null, "policy": null, "number": 1, "by": "ops", "reason": null, "time": time, "until": null, "until_engine_time": null } },
        { "pause": { "node": "n", "policy": "p", "number": 0, "by": "ops", "reason": null, "time": time, "until": null, "until_engine_time": null } },
        { "timer": { "timer": "t", "rule": "1000", "due": 1 } },
        { "alert": { "identity": "a", "seen": 1, "fired": [["p", "t", "n"]] } },
        { "silence": { "policy": "p", "trigger": "t", "node": "n" } },
        { "window": { "window": "w", "began": 1 } },
        { "bucket": { "window": "w", "node": "n", "bucket": bucket } },
        { "held": { "condition": "c", "node": "n", "since": 1 } },
        { "span_reached": { "policy": "p", "trigger": "t", "node": "n", "time": 1 } },
        { "workflow": WorkflowRecord::default() },
        { "deployment": { "stage": "deploying", "destroy_adopted": false, "resume": false, "outdated": null, "template": null } },
        { "deferred": { "number": 1, "envelope": "", "source": "nats", "stored": time, "sequence": 2, "by": null } },
    ]);
    let entries: Vec<StateEntry> = serde_json::from_str(&stored.to_string()).unwrap();
    assert_eq!(json!(entries), stored);
    insta::assert_snapshot!(entries.into_iter().map(|it| it.kept().0 + "\n").collect::<String>());
}
