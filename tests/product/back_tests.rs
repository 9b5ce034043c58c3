//! `replay` on what an instance has recorded.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::engine::Engine;
use crate::support::site::{FLEET, Site, guarded};
use crate::support::{assert_has, columns, wait_until};

const TIMER: &str = "    - clock:
        type: cuelight.policies.Timer
        properties: { every: 150 ms }
        targets: [ web-3 ]
        triggers:
          tick: { event: cuelight.timer.clock, action: [ call_operation: Care.restart ] }
          mean: { event: cuelight.timer.clock, condition: \"average_over(cpu, 1 s) > 50\", action: [] }
";

/// How many there were of each sort.
fn census(decisions: &[Value], count: fn(&Value) -> u64) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for (sort, decision) in columns(decisions, &["trigger", "node", "outcome"]).into_iter().zip(decisions) {
        *counts.entry(sort).or_default() += count(decision);
    }
    counts
}

#[test]
fn a_live_run_replays_one_for_one() {
    let nats = crate::support::nats::Nats::running(crate::support::nats::NEWEST);
    let peer = crate::support::peer::Peer::of(&nats.url());
    let site = Site::new(
        &(guarded("cooldown: 400 ms, max_concurrent: 2, retries: 1, retry_backoff: 50 ms") + TIMER),
    );
    site.write("work.sh", "if rmdir hang 2>/dev/null; then sleep 100; fi; test $CUELIGHT_NODE != web-2");
    let mut random = fastrand::Rng::with_seed(6);
    let flags = format!("--nats {}", nats.url());
    let mut published = peer.subscribe("cuelight.default.decision.*");
    for life in 0..3 {
        let mut engine = Engine::ready(&site, &flags);
        for _ in 0..60 {
            let (node, cpu, event) =
                (random.u8(1..=3), random.u8(20..120), ["cpu.high", "work"][random.usize(..2)]);
            let envelope = format!(
                r#"{{"event":"{event}","id":"{}","nodes":["web-{node}"],"attributes":{{"web-{node}":{{"cpu":{cpu}}}}}}}"#,
                random.u16(..600)
            );
            peer.store("ingest", &[], envelope);
            std::thread::sleep(std::time::Duration::from_millis(random.u64(..40)));
        }
        if life == 0 {
            std::fs::create_dir(site.path("hang")).unwrap();
            wait_until("an operation hangs, for the kill", || {
                engine.post("/v1/events", r#"{"event":"work","nodes":["web-1"]}"#);
                !site.path("hang").exists()
            });
        } else {
            engine.terminate();
            assert_eq!(engine.exit_code(), Some(0));
        }
    }

    let live = site.history("decision");
    let replayed = site.records("replay");
    // The history has one record for a row of like decisions, with the last one's fields.
    let counts = census(&live, |it| it["count"].as_u64().unwrap());
    let statuses = columns(&site.history("run"), &["status"]);
    assert!(["succeeded", "failed", "interrupted"].iter().all(|it| statuses.contains(&(*it).to_owned())));
    for sort in
        ["tick web-3 fired", "tick web-3 guarded", "mean web-3 pending", "restart web-1 condition_false"]
    {
        assert!(counts.contains_key(sort), "{sort}: {:?}", counts);
    }
    assert_eq!(census(&replayed, |_| 1), counts);
    let whole = |it: &Value| {
        let fields =
            ["seq", "count", "time", "event", "event_id", "trigger", "node", "outcome", "reason", "template"];
        format!("{} {}", columns(std::slice::from_ref(it), &fields)[0], it["run"]["id"])
    };
    let replayed: Vec<String> = replayed.iter().map(whole).collect();
    for decision in live.iter().chain([&published.receive().1]) {
        assert!(replayed.contains(&whole(decision)), "{decision} is not among {replayed:#?}");
    }
    println!("{} decisions", replayed.len());
    assert_has(&site.cuelight("replay service.yaml").ok(), "would have done the same");
}

fn with_a_busy_night() -> Site {
    let site = Site::adopted(FLEET);
    for (node, cpu) in [(1, 95), (1, 85), (2, 81), (1, 88), (3, 10), (3, 99)] {
        site.cuelight(&format!("notify -e cpu.high --node web-{node} --set web-{node}.cpu={cpu}")).ok();
    }
    site
}

#[test]
fn a_changed_template_shows_what_would_have_been_different() {
    let site = with_a_busy_night();
    let history = site.records("history");
    let acts = site.read("acts");
    let with = |limit: &str, flags: &str| {
        site.write("changed.yaml", site.read("service.yaml").replace("90", limit));
        site.cuelight(&format!("replay changed.yaml {flags}")).ok()
    };
    assert_has(&with("80", ""), "heal/restart would have fired 3 more times, on web-1 (2), web-2 (1)");
    assert_has(&with("97", ""), "heal/restart would have fired 1 fewer time, on web-1 (1)");
    assert_eq!(with("80", "--decisions").matches("fired").count(), 5);
    assert_has(&with("80", &format!("--since {}", jiff::Timestamp::now())), "would have done the same");
    assert_eq!((site.records("history"), site.read("acts")), (history, acts));
}

#[test]
fn a_large_message_is_back_tested_like_small_ones() {
    let site = Site::adopted(FLEET);
    let envelope = |it| {
        format!(
            "{{\"event\":\"cpu.high\",\"nodes\":[\"web-1\"],\"attributes\":{{\"web-1\":{{\"cpu\":{}}}}}}}\n",
            it % 90
        )
    };
    assert_eq!(
        Engine::ready(&site, "").post("/v1/events", &(0..900).map(envelope).collect::<String>()).0,
        202
    );
    site.write("changed.yaml", site.read("service.yaml").replace("90", "87"));
    assert_has(&site.cuelight("replay changed.yaml").ok(), "would have fired 20 more times, on web-1 (20)");
}

#[test]
fn a_span_exports_as_a_test_that_holds_the_template_to_it() {
    let site = with_a_busy_night();
    let ran = site.cuelight("replay --since 1h --export night.test.yaml");
    assert_eq!(ran.err, "");
    assert_has(&site.cuelight("test").ok(), "1 test, 0 failed");
    assert_has(&site.cuelight("replay --export night.test.yaml").refused(), "cannot write");
    for limit in ["80", "97"] {
        site.write("service.yaml", format!("{}{}", crate::support::site::HEAD, FLEET.replace("90", limit)));
        assert_has(&site.cuelight("test").refused(), "1 failed");
    }
}
