//! Windows, the functions that look back, silence and timers.

use std::thread::sleep;
use std::time::Duration;

use rustix::process::Signal;

use crate::support::engine::Engine;
use crate::support::nats::{NEWEST, Nats};
use crate::support::peer::Peer;
use crate::support::site::{Site, timeline};
use crate::support::{assert_has, columns, wait_until};

/// The nodes `a` and `b`, and one trigger on the event `check` with these further keys.
fn watching(keys: &str) -> Site {
    Site::new(&format!(
        "
node_types:
  Server:
    attributes: {{ cpu: {{ type: integer }}, free: {{ type: scalar-unit.size }}, mode: {{ type: string, default: busy }} }}
topology_template:
  node_templates: {{ a: {{ type: Server }}, b: {{ type: Server }} }}
  policies:
    - watch: {{ type: tosca.policies.Root, triggers: {{ it: {{ event: check, action: [], {keys} }} }} }}
"
    ))
}

fn with_timer(properties: &str) -> Site {
    let site = watching("description: unused");
    let timer = format!(
        "    - clock: {{ type: cuelight.policies.Timer, properties: {{ {properties} }}, targets: [ a ],\n        triggers: {{ tick: {{ event: cuelight.timer.clock, action: [] }} }} }}\n"
    );
    site.write("service.yaml", site.read("service.yaml") + &timer);
    site
}

/// Each step writes these values of `a`, or with none checks it. Returns outcomes with their reasons.
fn judged(keys: &str, steps: &[(u32, &str)]) -> Vec<String> {
    let fields = |values: &str| match values {
        "" => r#""event":"check","nodes":["a"]"#.to_owned(),
        _ if values.starts_with("\"event") => values.to_owned(),
        _ => format!(r#""attributes":{{"a":{{{values}}}}}"#),
    };
    let steps: Vec<(u32, String)> = steps.iter().map(|(second, values)| (*second, fields(values))).collect();
    let envelopes = timeline(&steps.iter().map(|(second, it)| (*second, it.as_str())).collect::<Vec<_>>());
    columns(&watching(keys).replay(&envelopes), &["outcome", "reason"])
}

fn outcomes(judged: &[String]) -> String {
    judged.iter().map(|it| it.split(' ').next().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_constraint_must_hold_in_each_period() {
    let steps = [
        (0, r#""cpu":99"#),
        (30, ""),
        (70, r#""cpu":70"#),
        (80, r#""cpu":91"#),
        (120, ""),
        (180, ""),
        (200, ""),
    ];
    let judged =
        judged("condition: { constraint: cpu > 90, period: 60, evaluations: 2, method: average }", &steps);
    assert_eq!(outcomes(&judged), "pending condition_false condition_false fired");
    assert_has(&judged[0], "only 30 s of 1 m is known");
    assert_eq!(judged[2], "condition_false average of cpu over 1 m until 1 m ago = 80.5, needs > 90");
}

#[test]
fn each_method_has_its_function_and_keeps_the_unit() {
    let steps = [
        (0, r#""free":"9 GB""#),
        (10, r#""free":"500 MB""#),
        (20, r#""free":"4 GB""#),
        (30, r#""free":"3 GB""#),
        (60, ""),
    ];
    for (method, value) in [
        ("average", "2.5 GB"),
        ("min", "0.5 GB"),
        ("max", "4 GB"),
        ("sum", "7.5 GB"),
        ("count", "3"),
        ("last", "3 GB"),
    ] {
        let mut forms =
            vec![format!("condition: [ free: [ equal: {value} ] ], period: 1 m, method: {method}")];
        if method != "last" {
            forms.push(format!("condition: '{method}_over(free, 1m) = {value}'"));
            forms.push(format!("condition: {{ $equal: [ {{ ${method}_over: [ free, 60 s ] }}, {value} ] }}"));
        }
        forms.iter().for_each(|form| assert_has(&judged(form, &steps)[0], "fired"));
    }
}

#[test]
fn what_was_never_written_is_unknown_or_has_its_default() {
    assert_eq!(
        outcomes(&judged("condition: 'max_over(cpu, 10s) < 5'", &[(0, ""), (99, "")])),
        "condition_unknown condition_unknown"
    );
    let steps = [(0, ""), (20, ""), (21, r#""mode":"idle""#), (22, "")];
    assert_eq!(
        outcomes(&judged("condition: { constraint: [ mode: busy ], period: 10, evaluations: 2 }", &steps)),
        "pending fired condition_false"
    );
}

#[test]
fn held_for_sees_a_dip_between_two_events() {
    let steps = [
        (0, r#""cpu":95"#),
        (59, ""),
        (60, ""),
        (61, r#""cpu":5"#),
        (61, ""),
        (62, r#""cpu":95"#),
        (100, ""),
        (122, ""),
    ];
    for form in [
        "'held_for(cpu > 90, 1m)'",
        "{ $held_for: [ { $greater_than: [ { $get_attribute: [ SELF, cpu ] }, 90 ] }, 1 m ] }",
        "'held_for(count(nodes(cpu > 90)) = 1, 1m)'",
    ] {
        assert_eq!(
            outcomes(&judged(&format!("condition: {form}"), &steps)),
            "pending fired condition_false pending fired",
            "{form}"
        );
    }
}

#[test]
fn events_are_counted_for_each_node() {
    let [on_a, on_b, on_all] =
        [r#""event":"oom","nodes":["a"]"#, r#""event":"oom","nodes":["b"]"#, r#""event":"oom""#];
    let steps = [(0, on_a), (1, on_b), (30, on_a), (31, ""), (40, on_all), (41, ""), (61, "")];
    assert_eq!(
        outcomes(&judged("condition: 'event_count(oom, 1m) >= 3'", &steps)),
        "condition_false fired condition_false"
    );
}

#[test]
fn silence_fires_with_no_event_and_once_for_each_silence() {
    let [of_a, of_b] = [r#""event":"check","nodes":["a"]"#, r#""event":"check","nodes":["b"]"#];
    let envelopes =
        timeline(&[(0, of_a), (80, of_a), (160, of_a), (240, of_a), (241, of_b), (320, of_a), (400, of_a)]);
    let mut decisions = watching("condition: 'silent_for(check, 90 s)'").replay(&envelopes);
    decisions.retain(|it| it["outcome"] != "condition_false");
    assert_eq!(
        columns(&decisions, &["time", "event", "node", "outcome"]),
        [
            "2030-01-01T00:01:30Z cuelight.silence.check b fired",
            "2030-01-01T00:05:31Z cuelight.silence.check b fired"
        ]
    );
}

#[test]
fn a_question_that_cannot_be_kept_is_an_error() {
    for (keys, cause) in [
        ("condition: 'average_over(mode, 1m) > 1'", "a number or a scalar"),
        ("condition: 'average_over(cpu, cpu) > 1'", "a time such as"),
        ("condition: 'held_for(event:x > 1, 1m)'", "an event's data"),
        ("condition: 'held_for(max_over(cpu, 1m) > 1, 1m)'", "not within `held_for`"),
        ("condition: \"silent_for('beat.*', 1m)\"", "no wildcard"),
        ("condition: cpu > 1, period: 5, evaluations: 101", "at most 100"),
    ] {
        assert_has(&watching(keys).cuelight("validate service.yaml").refused(), cause);
    }
    for (properties, cause) in [
        ("cron: 'at noon'", "no cron pattern"),
        ("cron: '0 0 30 2 *'", "no date matches"),
        ("cron: '0 0 * * *', time_zone: Europe/Pari", "unknown time zone"),
        ("cron: '0 0 * * *', every: 1 h", "either"),
    ] {
        assert_has(&with_timer(properties).cuelight("validate service.yaml").refused(), cause);
    }
}

#[test]
fn timers_tick_by_interval_and_once_a_night_through_a_change_of_the_clocks() {
    let ticks = |properties: &str, [start, end]: [&str; 2]| {
        let envelopes =
            [start, end].map(|time| format!("{{\"time\":\"2030-{time}Z\",\"attributes\":{{}}}}\n")).concat();
        columns(&with_timer(properties).replay(&envelopes), &["time"])
            .join(" ")
            .replace("2030-", "")
            .replace(":00Z", "")
    };
    assert_eq!(ticks("every: 20 m", ["01-01T00:05:00", "01-01T01:00:00"]), "01-01T00:25 01-01T00:45");
    let nightly = "cron: '30 2 * * *', time_zone: Europe/Paris";
    assert_eq!(ticks(nightly, ["03-30T00:00:00", "04-01T12:00:00"]), "03-30T01:30 03-31T01:00 04-01T00:30");
    assert_eq!(ticks(nightly, ["10-26T00:00:00", "10-28T12:00:00"]), "10-26T00:30 10-27T00:30 10-28T01:30");
}

#[test]
fn a_timer_that_fell_due_while_the_engine_was_down_ticks_at_its_return() {
    let site = with_timer("every: 3 s");
    drop(Engine::ready(&site, ""));
    sleep(Duration::from_millis(6_100));
    let before = site.history("run").len();
    let mut engine = Engine::ready(&site, "");
    // An engine that is stopped before its first batch leaves the tick for the next start.
    assert_eq!(engine.post("/v1/events", r#"{"attributes":{"a":{"cpu":1}}}"#).0, 202);
    engine.terminate();
    engine.exit_code();
    assert_eq!(site.history("run").len(), before + 1);
}

#[test]
fn windows_outlive_a_crash() {
    let site = watching(
        "condition: 'average_over(free, 1h) = 3 GB & held_for(cpu > 90, 30m) & event_count(oom, 1h) = 1'",
    );
    let engine = Engine::ready(&site, "");
    for (minutes, fields) in [
        (70, r#""attributes":{"a":{"free":"1 GB","cpu":95}}"#),
        (20, r#""attributes":{"a":{"free":"2 GB"}}"#),
        (10, r#""event":"oom","attributes":{"a":{"free":"4 GB"}}"#),
    ] {
        let time = jiff::Timestamp::now() - Duration::from_secs(60 * minutes);
        assert_eq!(engine.post("/v1/events", &format!(r#"{{"time":"{time}",{fields}}}"#)).0, 202);
    }
    drop(engine);
    // The first command reads the journal, and the second the tables.
    for _ in 0..2 {
        assert_eq!(columns(&site.records("notify -e check --node a"), &["outcome"]), ["fired"]);
    }
}

#[test]
fn an_outage_of_the_engine_or_of_nats_is_no_silence() {
    const OUTAGE: Duration = Duration::from_secs(6);
    let site = watching("condition: 'silent_for(check, 5 s)'");
    let mut nats = Nats::running(NEWEST);
    let flags = format!("--nats {}", nats.url());
    let beat = |nats: &Nats, nodes: &str| {
        Peer::of(&nats.url()).store("event.check", &[("Cuelight-Node", nodes)], "")
    };
    // The senders are a little slow to come back.
    let beat_late = |nats: &Nats| {
        sleep(Duration::from_millis(500));
        beat(nats, "a,b");
    };
    drop(Engine::ready(&site, &flags));
    sleep(OUTAGE);
    let engine = Engine::ready(&site, &flags);
    beat_late(&nats);
    nats.kill();
    sleep(OUTAGE);
    nats.start();
    wait_until("it is ready again", || engine.get("/readyz").0 == 200);
    beat_late(&nats);
    engine.signal(Signal::STOP);
    sleep(OUTAGE);
    engine.signal(Signal::CONT);
    beat_late(&nats);
    assert_eq!(columns(&site.history("run"), &["node"]), [""; 0]);

    wait_until("the real silence fires", || {
        beat(&nats, "a");
        !site.history("run").is_empty()
    });
    drop(engine);
    let _engine = Engine::ready(&site, &flags);
    wait_until("`a` is silent too", || site.history("run").len() > 1);
    assert_eq!(columns(&site.history("run"), &["node"]), ["b", "a"]);
}

#[test]
fn each_fixed_time_of_a_list_ticks_once_when_the_clocks_change() {
    for (day, next, ticks) in [("03-30", "03-31", ["01:00", "12:30"]), ("10-26", "10-27", ["00:30", "13:30"])]
    {
        let site = with_timer("cron: '30 2,14 * * *', time_zone: Europe/Paris");
        let at = |time| format!(r#"{{"event":"other","time":"2030-{time}:00:00Z"}}"#);
        let decisions = site.replay(&[at(format!("{day}T20")), at(format!("{next}T20"))].join("\n"));
        assert_eq!(columns(&decisions, &["time"]), ticks.map(|it| format!("2030-{next}T{it}:00Z")));
    }
}
