//! `cuelight reload`, SIGHUP and `--watch`.

use rustix::process::Signal;

use crate::crashes::{WORK, audit, under_load};
use crate::support::engine::Engine;
use crate::support::nats::{NEWEST, Nats};
use crate::support::site::{FLEET, Site, guarded};
use crate::support::{assert_has, columns, wait_until};

/// In one step, as editors save.
fn edit(site: &Site, old: &str, new: &str) {
    assert_has(&site.read("service.yaml"), old);
    site.write("edited", site.read("service.yaml").replace(old, new));
    std::fs::rename(site.path("edited"), site.path("service.yaml")).unwrap();
}

fn decided(site: &Site, flags: &str) -> String {
    columns(&site.records(&format!("notify {flags}")), &["outcome", "template"]).join(", ")
}

#[test]
fn fifty_reloads_under_load_lose_and_repeat_no_event() {
    let site = Site::new(FLEET);
    let nats = Nats::running(NEWEST);
    site.write("work.sh", WORK);
    let _engine = Engine::ready(&site, &format!("--nats {}", nats.url()));
    let rounds = under_load(&nats.url(), || {
        for limit in 90..140 {
            edit(&site, &format!("than: {limit}"), &format!("than: {}", limit + 1));
            assert_has(&site.cuelight("reload").ok(), &format!("now version {}", limit - 88));
        }
    });
    assert_eq!(audit(&site, rounds), 0);
    let versions: Vec<_> =
        site.history("decision").iter().map(|it| it["template"].as_u64().unwrap()).collect();
    assert!(versions.is_sorted() && versions.last() > Some(&40), "{versions:?}");
    assert_eq!(site.records("replay").len(), rounds * 10);
    println!("{} events, {rounds} runs", rounds * 10);
}

#[test]
fn a_faulty_template_leaves_the_old_one_running() {
    let site = Site::new(FLEET);
    let mut engine = Engine::ready(&site, "");
    edit(&site, "greater_than", "greater_then");
    assert_has(&site.cuelight("reload").refused(), "greater_then");
    engine.signal(Signal::HUP);
    engine.wait_for_log("the old template goes on");
    assert_has(&engine.log(), "greater_then");
    assert_eq!(decided(&site, "-e cpu.high --node web-1 --set web-1.cpu=95"), "fired 1");
    edit(&site, "greater_then", "less_than");
    engine.signal(Signal::HUP);
    engine.wait_for_log("reloaded template=2");
    assert_eq!(decided(&site, "-e cpu.high --node web-1"), "condition_false 2");
    assert_has(&site.cuelight("reload").ok(), "unchanged");
}

#[test]
fn watch_follows_the_file_and_adopts_a_new_node() {
    let site = Site::new(FLEET);
    let mut engine = Engine::ready(&site, "--watch");
    edit(&site, "web-3:", "web-4:");
    engine.wait_for_log("reloaded template=2");
    assert_eq!(columns(&site.records("notify -e work"), &["node"]), ["web-1", "web-2", "web-4"]);
}

#[test]
fn cooldowns_windows_and_running_operations_carry_over() {
    let template =
        guarded("cooldown: 1 h").replace("[ cpu: [ greater_than: 90 ] ]", "\"max_over(cpu, 1 h) > 90\"");
    let site = Site::new(&template);
    site.write("work.sh", "touch begun; until test -e go; do sleep 0.05; done");
    let engine = Engine::ready(&site, "");
    for (minutes, cpu) in [(90, 1), (30, 99), (20, 1)] {
        let time = jiff::Timestamp::now() - std::time::Duration::from_secs(60 * minutes);
        engine
            .post("/v1/events", &format!(r#"{{"time":"{time}","attributes":{{"web-1":{{"cpu":{cpu}}}}}}}"#));
    }
    engine.post("/v1/events", r#"{"event":"work","nodes":["web-2"]}"#);
    wait_until("it has begun", || site.path("begun").exists());
    edit(&site, "> 90", "> 95");
    site.run("cuelight reload; touch go").ok();
    assert_eq!(decided(&site, "-e work --node web-2"), "guarded 2");
    assert_eq!(decided(&site, "-e cpu.high --node web-1"), "fired 2");
    wait_until("both have ended", || columns(&site.history("run"), &["status"]) == ["succeeded"; 2]);
}

#[test]
fn only_an_edited_triggers_waiting_runs_are_cancelled() {
    let site = Site::new(&guarded("approval: true"));
    let _engine = Engine::ready(&site, "");
    site.run(
        "cuelight notify -e cpu.high --node web-1 --set web-1.cpu=99; cuelight notify -e work --node web-2",
    )
    .ok();
    edit(&site, "than: 90", "than: 91");
    site.cuelight("reload").ok();
    let runs = site.history("run");
    assert_eq!(columns(&runs, &["trigger", "status"]), ["restart cancelled", "work queued"]);
    assert_has(runs[0]["reason"].as_str().unwrap(), "the template changed");
    assert_has(
        &site.cuelight(&format!("runs approve {}", runs[1]["id"].as_str().unwrap())).ok(),
        "succeeded",
    );
}
