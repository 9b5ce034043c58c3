//! Firings and results reach NATS at least once.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;

use crate::support::engine::Engine;
use crate::support::nats::{NEWEST, Nats, SERVERS};
use crate::support::peer::Peer;
use crate::support::site::{FLEET, Site};
use crate::support::{columns, wait_until};

const SUBJECTS: [&str; 2] = ["cuelight.default.run.>", "cuelight.default.decision.fired"];

fn results(peer: &Peer) -> Vec<Value> {
    peer.messages("results").iter().map(|it| serde_json::from_slice(&it.payload).unwrap()).collect()
}

#[test]
fn a_stream_holds_each_of_a_thousand_results_once_through_kills_and_restarts_of_nats() {
    for server in SERVERS {
        let site = Site::new(&FLEET.replace("[ call_operation: Care.work ]", "[]"));
        let mut nats = Nats::running(server);
        Peer::of(&nats.url()).create_stream("results", &SUBJECTS);
        let flags = format!("--nats {}", nats.url());
        let mut engine = Engine::ready(&site, &flags);
        for round in 0..10 {
            if round % 3 == 1 {
                nats.stop();
            }
            assert_eq!(
                engine.post("/v1/events", &r#"{"event":"work","nodes":["web-1"]}"#.repeat(100)).0,
                202
            );
            // The kill comes before, amid and after the sending.
            std::thread::sleep(Duration::from_millis(4 * round));
            if round % 3 == 2 {
                nats.stop();
            }
            drop(engine);
            if round % 3 > 0 {
                nats.start();
            }
            engine = Engine::ready(&site, &flags);
        }
        let peer = Peer::of(&nats.url());
        wait_until("the stream has all", || peer.stream("results").state.messages >= 2_000);
        let all = results(&peer);
        let runs = BTreeSet::from_iter(columns(&site.history("run"), &["id"]));
        let ids = |field: &str| {
            all.iter().filter_map(|it| Some(it.pointer(field)?.as_str()?.to_owned())).collect::<BTreeSet<_>>()
        };
        assert_eq!((all.len(), runs.len()), (2_000, 1_000), "{server}");
        assert!(ids("/id") == runs && ids("/run/id") == runs, "{server}");
    }
}

#[test]
fn a_full_stream_gets_them_later_with_what_a_command_ended_meanwhile_and_each_retry() {
    let site = Site::new(FLEET);
    let nats = Nats::running(NEWEST);
    let peer = Peer::of(&nats.url());
    let flags = format!("--nats {}", nats.url());
    peer.create_stream("results", &SUBJECTS[..1]);
    peer.change_stream("results", |it| {
        (it.max_messages, it.discard) = (1, async_nats::jetstream::stream::DiscardPolicy::New)
    });
    site.write("work.sh", "exit 1");
    let mut engine = Engine::ready(&site, &flags);
    site.cuelight("notify -e work --node web-1 --node web-2").refused();
    engine.wait_for_log("they are kept until it does");
    drop(engine);
    site.cuelight(&format!("runs retry {}", site.history("run")[0]["id"])).refused();
    peer.change_stream("results", |it| it.max_messages = -1);
    let mut engine = Engine::ready(&site, &flags);
    wait_until("it has all three", || results(&peer).len() == 3);

    // What is confirmed is not sent again.
    engine.terminate();
    engine.exit_code();
    let mut heard = peer.subscribe(SUBJECTS[0]);
    let _engine = Engine::ready(&site, &flags);
    site.cuelight("notify -e work --node web-3").refused();
    assert_eq!(heard.receive().1["node"], "web-3");
}
