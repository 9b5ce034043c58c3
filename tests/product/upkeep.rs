//! Metrics, logs, the history's filters, retention and backups.

use crate::support::engine::{Engine, client};
use crate::support::nats::tool;
use crate::support::site::{Background, FLEET, Site, json_lines};
use crate::support::{RUNTIME, assert_has, columns, wait_until};

fn metrics(engine: &Engine) -> String {
    RUNTIME.block_on(async {
        client().get(engine.url() + "/metrics").send().await.unwrap().text().await.unwrap()
    })
}

#[test]
fn the_metrics_pass_promtool_and_their_labels_are_bounded() {
    let site = Site::new(FLEET);
    let engine = Engine::ready(&site, "");
    site.cuelight("notify -e cpu.high --set web-1.cpu=99 --set web-2.cpu=1").ok();
    assert_eq!(engine.post("/v1/events", "{").0, 400);
    let before = metrics(&engine);
    for line in [
        "decisions_total{outcome=\"fired\"} 1\n",
        "decisions_total{outcome=\"condition_false\"} 1\n",
        "run_duration_seconds_count{status=\"succeeded\"} 1\n",
        "refused_requests_total{code=\"400\"} 1\n",
        "open_runs{state=\"queued\"} 0\n",
        "lag_seconds 0\n",
    ] {
        assert_has(&before, &format!("cuelight_{line}"));
    }
    site.write("metrics", &before);
    site.run(&format!("{} check metrics <metrics", tool("promtool").display())).ok();
    (0..20).for_each(|it| _ = engine.post("/v1/events", &format!(r#"{{"event":"other-{it}"}}"#)));
    assert_has(&metrics(&engine), "cuelight_notices_total{cause=\"no_trigger\"} 20\n");
    assert_eq!(metrics(&engine).lines().count(), before.lines().count());
}

#[test]
fn the_log_can_be_json_with_fields() {
    let site = Site::new(FLEET);
    let mut engine = Engine::spawn(&site, "--log-json");
    engine.wait_for_log("\"ready\"");
    site.cuelight("notify -e work --node web-2").ok();
    engine.terminate();
    engine.exit_code();
    let lines = json_lines(&engine.log());
    assert!(lines.iter().any(|it| it["node"] == "web-2" && it["level"] == "INFO"), "{lines:?}");
}

#[test]
fn the_history_is_filtered_and_followed() {
    let site = Site::new(FLEET);
    let _engine = Engine::ready(&site, "");
    site.run("cuelight notify -e cpu.high --set web-1.cpu=99; cuelight notify -e work --node web-2").ok();
    let found =
        |flags: &str| columns(&site.records(&format!("history {flags}")), &["kind", "node"]).join(", ");
    assert_eq!(found("--node web-1"), "decision web-1, run web-1");
    assert_eq!(found("--outcome condition_unknown -n 1"), "decision web-3");
    assert_eq!(found("--trigger heal/work --kind run --status succeeded --since 1h"), "run web-2");
    assert_eq!(found("--until 1h"), "");

    let follow = "exec cuelight history --follow --kind run -e work -f json >seen";
    let _follower = Background(site.command(follow).spawn().unwrap());
    wait_until("the past is printed", || site.lines("seen").len() == 1);
    site.write("work.sh", "until grep -q running seen; do sleep 0.05; done");
    site.cuelight("notify -e work --node web-3").ok();
    wait_until("its end is printed", || site.read("seen").matches('\n').count() == 3);
    assert_eq!(
        columns(&json_lines(&site.read("seen")), &["node", "status"]),
        ["web-2 succeeded", "web-3 running", "web-3 succeeded"]
    );
}

/// Each of 200 events makes a decision and a run, with data of its own.
fn send_round(engine: &Engine, round: usize) {
    let event = |it| format!("{{\"event\":\"work\",\"nodes\":[\"web-1\"],\"data\":\"{round} {it:0300}\"}}\n");
    assert_eq!(engine.post("/v1/events", &(0..200).map(event).collect::<String>()).0, 202);
}

fn without_operations() -> Site {
    Site::new(&FLEET.replace("[ call_operation: Care.work ]", "[]"))
}

#[test]
fn with_a_limit_of_size_the_store_stops_growing() {
    let size_after = |flags: &str, rounds: usize| {
        let site = without_operations();
        let mut engine = Engine::ready(&site, flags);
        (0..rounds).for_each(|round| send_round(&engine, round));
        engine.terminate();
        engine.exit_code();
        site.cuelight("replay service.yaml").ok();
        assert_has(&site.cuelight("why work web-1").ok(), "fired");
        site.run("cat .cuelight/* 2>/dev/null | wc -c").ok().trim().parse::<usize>().unwrap()
    };
    let early = size_after("--keep-size 3MB", 40);
    let late = size_after("--keep-size 3MB", 120);
    let unlimited = size_after("", 40);
    println!("{early} and {late} bytes; with no limit {unlimited} at first");
    assert!(late < early + early / 5 && late < unlimited, "{early} {late} {unlimited}");
}

#[test]
fn with_a_limit_of_age_old_records_go_and_the_state_stays() {
    let site = Site::new(&crate::support::site::guarded("approval: true, triggers: [ work ]"));
    let _engine = Engine::ready(&site, "--keep-for 1s");
    site.run(
        "cuelight notify -e work --node web-3; cuelight notify -e cpu.high --node web-1 --set web-1.cpu=99",
    )
    .ok();
    wait_until("the first firing is gone", || {
        site.cuelight("notify -e cpu.high --node web-2 --set web-2.cpu=99").ok();
        site.records("history --node web-1").is_empty()
    });
    assert_eq!((site.attribute("web-1 cpu").as_str(), site.records("runs --awaiting").len()), ("99", 1));
}

#[test]
fn a_backup_under_load_is_a_whole_instance() {
    let site = without_operations();
    let engine = Engine::ready(&site, "");
    send_round(&engine, 0);
    site.cuelight("attr set web-1 cpu 42").ok();
    std::thread::scope(|scope| {
        scope.spawn(|| (1..10).for_each(|round| send_round(&engine, round)));
        site.cuelight("backup copy").ok();
    });
    let copied = site.records("history -p copy");
    let all = site.records("history");
    assert!(copied.len() >= 400 && all.starts_with(&copied), "{} of {}", copied.len(), all.len());
    assert_eq!(
        site.records("replay -p copy").len(),
        copied.iter().filter(|it| it["kind"] == "decision").count()
    );
    assert_eq!(
        columns(&site.records("notify -p copy -e cpu.high --node web-1"), &["reason"]),
        ["cpu = 42, needs > 90"]
    );
    assert_has(&site.cuelight("backup copy").refused(), "cannot back up");
}
