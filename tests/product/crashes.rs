//! Under load and `kill -9`: each event is decided once, and no operation starts twice.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::support::engine::Engine;
use crate::support::nats::{Nats, SERVERS};
use crate::support::peer::Peer;
use crate::support::site::{FLEET, Site};
use crate::support::{columns, is_alive, wait_until};

const KILLS: usize = 20;
/// An operation that finds `hang` would run for longer than the test, so only a kill can end it.
pub const WORK: &str = r#"
read -r number <"$CUELIGHT_EVENT_FILE"
echo "$CUELIGHT_RUN_ID $number" >>begun
if rmdir hang 2>/dev/null; then sleep 300 & echo "$$ $!" >>hanging; wait; fi
echo "$CUELIGHT_RUN_ID" >>ended
"#;

/// One event that fires and nine that do not. They have no ids, so only the stored position keeps
/// the engine from deciding one twice.
fn publish_round(peer: &Peer, number: usize) {
    let event = |name| format!(r#"{{"event":"{name}","nodes":["web-{}"],"data":{number}}}"#, number % 3 + 1);
    peer.store("ingest", &[], event("work"));
    (0..9).for_each(|_| peer.store("ingest", &[], event("cpu.high")));
}

/// Returns how many rounds the stream has confirmed.
fn publish(url: &str, is_done: &AtomicBool) -> usize {
    let peer = Peer::of(url);
    let mut rounds = 0;
    while !is_done.load(Ordering::Relaxed) {
        publish_round(&peer, rounds);
        rounds += 1;
        std::thread::sleep(Duration::from_millis(10));
    }
    rounds
}

/// Runs `faults` under load, and returns the number of rounds.
pub fn under_load(url: &str, faults: impl FnOnce()) -> usize {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let publisher = scope.spawn(|| publish(url, &is_done));
        let stop = Stop(&is_done);
        faults();
        drop(stop);
        publisher.join().unwrap()
    })
}

/// Compares the history with what was published and with what the operations wrote down.
/// Returns the number of interrupted runs.
pub fn audit(site: &Site, rounds: usize) -> usize {
    let count = |trigger: &str| -> u64 {
        let decisions = site.history("decision").into_iter().filter(|it| it["trigger"] == trigger);
        decisions.map(|it| it["count"].as_u64().unwrap()).sum()
    };
    let is_open = |run: &serde_json::Value| run["status"] == "queued" || run["status"] == "running";
    wait_until("all is decided and run", || {
        count("restart") >= 9 * rounds as u64 && !site.history("run").iter().any(is_open)
    });
    assert_eq!([count("work"), count("restart")], [rounds as u64, 9 * rounds as u64]);

    // Runs are in the order of the stream, so the nth must be the one that got the nth event.
    let runs = site.history("run");
    let ended = BTreeSet::from_iter(site.lines("ended"));
    let mut begun = BTreeMap::new();
    for line in site.lines("begun") {
        let (run, number) = line.split_once(' ').unwrap();
        assert_eq!(
            begun.insert(run.to_owned(), number.parse::<usize>().unwrap()),
            None,
            "{run} started twice"
        );
    }
    for (number, run) in runs.iter().enumerate() {
        let id = run["id"].as_str().unwrap();
        let got = begun.remove(id);
        assert!(got.is_none_or(|got| got == number), "{run} got event {got:?}, not {number}");
        assert!(
            run["status"] == "interrupted" || (run["status"] == "succeeded" && ended.contains(id)),
            "{run}"
        );
    }
    assert!(begun.is_empty(), "these ran with no record: {begun:?}");
    columns(&runs, &["status"]).iter().filter(|status| *status == "interrupted").count()
}

#[test]
fn twenty_kills_of_the_engine_lose_nothing_and_repeat_nothing() {
    for server in SERVERS {
        let site = Site::new(FLEET);
        let nats = Nats::running(server);
        let mut random = fastrand::Rng::with_seed(9);
        let flags = format!("--nats {}", nats.url());
        site.write("work.sh", WORK);
        drop(Engine::ready(&site, &flags));
        let rounds = under_load(&nats.url(), || {
            for kill in 0..KILLS {
                // Some kills come while it starts, and some while an operation surely runs.
                let engine =
                    if kill % 4 == 0 { Engine::spawn(&site, &flags) } else { Engine::ready(&site, &flags) };
                if kill % 4 == 1 {
                    std::fs::create_dir(site.path("hang")).unwrap();
                    wait_until("an operation hangs", || site.lines("hanging").len() > kill / 4);
                }
                std::thread::sleep(Duration::from_millis(random.u64(0..300)));
                drop(engine);
                wait_until("its operations are dead", || {
                    !site.read("hanging").split_whitespace().any(is_alive)
                });
            }
        });
        let _engine = Engine::ready(&site, &flags);
        let interrupted = audit(&site, rounds);
        println!("{server}: {} events, {rounds} runs, {interrupted} interrupted", rounds * 10);
        assert!(interrupted >= KILLS / 4);
    }
}

#[test]
fn twenty_kills_of_nats_lose_nothing_and_repeat_nothing() {
    for server in SERVERS {
        let site = Site::new(FLEET);
        let mut nats = Nats::running(server);
        let mut random = fastrand::Rng::with_seed(9);
        site.write("work.sh", WORK);
        let mut rounds = 0;
        let _engine = Engine::ready(&site, &format!("--nats {}", nats.url()));
        for _ in 0..KILLS {
            // The kill follows the last confirmation at once, while deliveries are still on their way.
            let peer = Peer::of(&nats.url());
            for _ in 0..random.usize(5..40) {
                publish_round(&peer, rounds);
                rounds += 1;
            }
            nats.kill();
            nats.start();
            std::thread::sleep(Duration::from_millis(random.u64(0..400)));
        }
        assert_eq!(audit(&site, rounds), 0);
        println!("{server}: {} events, {rounds} runs", rounds * 10);
    }
}
