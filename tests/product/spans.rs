//! A trigger on an attribute, whose `held_for` is reached with no further event.

use crate::cluster::member;
use crate::support::engine::Engine;
use crate::support::nats::{NEWEST, Nats};
use crate::support::site::{FLEET, Site, guarded, timeline};
use crate::support::{assert_has, columns, wait_until};

fn holding(template: &str, span: &str) -> Site {
    let template = template.replace("event: cpu.high", "event: cuelight.attribute.cpu");
    Site::new(&template.replace("[ cpu: [ greater_than: 90 ] ]", &format!("held_for(cpu > 90, {span})")))
}

/// The time of day and the node of each firing, when these values come and the clock runs on for an hour.
fn firings(site: &Site, samples: &[(u32, &str, u32)]) -> Vec<String> {
    let fields: Vec<String> = samples
        .iter()
        .map(|(_, node, cpu)| format!(r#""attributes":{{"{node}":{{"cpu":{cpu}}}}}"#))
        .collect();
    let steps = samples.iter().zip(&fields).map(|(sample, fields)| (sample.0, fields.as_str()));
    let steps: Vec<_> = steps.chain([(7200, r#""attributes":{"web-3":{"note":"end"}}"#)]).collect();
    let mut decisions = site.replay(&timeline(&steps));
    decisions.retain(|it| it["outcome"] == "fired");
    columns(&decisions, &["time", "node"]).iter().map(|it| it[11..].replace('Z', "")).collect()
}

#[test]
fn it_is_evaluated_once_when_the_span_is_reached() {
    let site = holding(FLEET, "10m");
    assert_eq!(firings(&site, &[(0, "web-1", 95), (0, "web-2", 95), (599, "web-2", 5)]), ["00:10:00 web-1"]);
    let twice = [(0, "web-1", 95), (300, "web-1", 96), (900, "web-1", 5), (1200, "web-1", 99)];
    assert_eq!(firings(&site, &twice), ["00:10:00 web-1", "00:30:00 web-1"]);
    site.write(
        "a.test.yaml",
        "tests: [ { name: held, steps: [ { set: { web-1: { cpu: 95 } } }, { after: 9m, forbid: [ node: web-1 ] },
            { after: 1h, expect: [ { node: web-1, count: 1 } ] } ] } ]",
    );
    site.cuelight("test").ok();
}

#[test]
fn a_value_that_goes_stale_begins_the_span_again() {
    let site = holding(&guarded("stale_after: 30 s"), "2m");
    let steady = (0..=6).map(|step| (3600 + step * 20, "web-1", 95));
    let samples: Vec<_> =
        [(0, "web-1", 95), (0, "web-2", 95), (3600, "web-2", 96)].into_iter().chain(steady).collect();
    assert_eq!(firings(&site, &samples), ["01:02:00 web-1"]);
}

#[test]
fn it_fires_once_across_a_crash_and_a_reload_and_is_explained() {
    let site = holding(FLEET, "2 s");
    let heat = |engine: &Engine, node| {
        assert_eq!(
            engine.post("/v1/events", &format!(r#"{{"attributes":{{"{node}":{{"cpu":95}}}}}}"#)).0,
            202
        );
    };
    heat(&Engine::ready(&site, ""), "web-1");
    let engine = Engine::ready(&site, "");
    wait_until("the span is reached", || !site.read("acts").is_empty());
    heat(&engine, "web-2");
    site.write("service.yaml", site.read("service.yaml").replace("default: eu", "default: us"));
    site.cuelight("reload service.yaml").ok();
    wait_until("the second is reached", || site.lines("acts").len() > 1);
    drop(engine);
    let engine = Engine::ready(&site, "");
    heat(&engine, "web-3");
    wait_until("the third is reached", || site.lines("acts").len() > 2);
    assert_eq!(columns(&site.history("run"), &["node"]), ["web-1", "web-2", "web-3"]);
    assert_has(&site.cuelight("why restart web-2").ok(), "fired");
    let mut replayed = site.records("replay");
    replayed.retain(|it| it["outcome"] == "fired");
    assert_eq!(columns(&replayed, &["node"]), ["web-1", "web-2", "web-3"]);
}

#[test]
fn a_standby_goes_on_with_a_span() {
    let site = holding(FLEET, "2 s");
    let nats = Nats::running(NEWEST);
    let first = member(&site, &nats.url(), "a", "service.yaml");
    let _second = member(&site, &nats.url(), "b", "");
    first.post("/v1/events", r#"{"attributes":{"web-1":{"cpu":95}}}"#);
    wait_until("the span is reached", || !site.read("acts").is_empty());
    first.post("/v1/events", r#"{"attributes":{"web-2":{"cpu":95}}}"#);
    drop(first);
    wait_until("the standby reaches the second", || site.lines("acts").len() > 1);
    assert_eq!(site.lines("acts"), ["web-1 Care.restart", "web-2 Care.restart"]);
}
