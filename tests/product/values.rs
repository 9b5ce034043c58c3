//! A value that is missing, late or of another kind never passes for a sound one.

use crate::support::site::{FLEET, Site, timeline};
use crate::support::{assert_has, columns};

/// `work` prints its input `it` to the file `got`.
fn with_input(input: &str) -> Site {
    let site = Site::adopted(
        &FLEET
            .replace("work: work.sh", &format!("work: {{ implementation: work.sh, inputs: {{ it: {input} }} }}"))
            .replace(
                "      note: { type: string }",
                "      note: { type: string }\n      path: { type: string, default: { concat: [ /data/, { get_attribute: [ SELF, note ] } ] } }",
            ),
    );
    site.write("work.sh", "printf %s \"${it-unset}\" >got");
    site
}

fn with_condition(condition: &str) -> Site {
    Site::new(&FLEET.replace("[ cpu: [ greater_than: 90 ] ]", &format!("{condition:?}")))
}

#[test]
fn an_input_that_is_partly_missing_fails_before_the_start() {
    for (input, named) in [
        ("{ concat: [ /data/, { $event: [ app ] } ] }", "app"),
        ("{ join: [ [ a, { get_attribute: [ SELF, note ] } ], / ] }", "note"),
        ("[ a, { get_attribute: [ SELF, note ] } ]", "note"),
        ("{ folder: { $event: [ app ] } }", "app"),
        ("{ $expr: 'cpu * 2' }", "cpu"),
        ("{ get_attribute: [ SELF, path ] }", "note"),
    ] {
        let site = with_input(input);
        let said = site.cuelight("notify -e work --node web-1").refused();
        assert!(said.contains("the input `it` needs") && said.contains(named), "{input}: {said}");
        assert!(!site.path("got").exists(), "{input}");
    }
    let optional = with_input("{ $event: [ app ] }");
    optional.cuelight("notify -e work --node web-1").ok();
    assert!(optional.path("got").exists());
}

#[test]
fn whole_numbers_keep_every_digit() {
    let data = r#"{"a":18446744073709551617,"b":18446744073709551616}"#;
    let site = with_input("{ $event: [] }");
    site.write("data.json", data);
    site.cuelight("notify -e work --node web-1 -n data.json").ok();
    assert_eq!(site.read("got"), data);
    let query = |expression| site.cuelight(&format!("query '{expression}' -n data.json")).ok();
    assert_eq!(["event:a = event:b", "event:a > event:b"].map(query), ["false\n", "true\n"]);
}

#[test]
fn outputs_arrive_as_they_were_written() {
    let site = Site::adopted(FLEET);
    let work = |outputs: &str| {
        site.write("outputs", outputs);
        site.write("work.sh", "cat outputs >$CUELIGHT_OUTPUTS");
        site.cuelight("notify -e work --node web-1")
    };
    work("code=007\nrelease=1.10\nhex=0x1F\nnote<<END\nfirst\n\ncpu=1\nEND\ncpu=5\n").ok();
    let values = ["code", "release", "hex", "note", "cpu"].map(|it| site.attribute(&format!("web-1 {it}")));
    assert_eq!(values, ["007", "1.10", "0x1F", "first\n\ncpu=1", "5"]);
    assert_has(&work("note<<END\nfirst\n").refused(), "never ends");
    assert_has(&work("note=first\nsecond\n").refused(), "line 2");
    assert_has(&work(&format!("note={}\nYWI=\n", "QUJD".repeat(19))).refused(), "name<<END");
}

#[test]
fn a_selection_reads_the_node_that_is_being_decided() {
    let placed = |site: Site| {
        let moved = "web-3: { type: Server, properties: { zone: us } }";
        site.write("service.yaml", site.read("service.yaml").replace("web-3: { type: Server }", moved));
        site
    };
    let event =
        r#"{"event":"cpu.high","attributes":{"web-1":{"cpu":100},"web-2":{"cpu":60},"web-3":{"cpu":70}}}"#;
    let site = placed(with_condition("average(nodes(zone = trigger_target():zone), cpu) > 75"));
    assert_eq!(columns(&site.replay(event), &["outcome"]), ["fired", "fired", "condition_false"]);
    let site = with_condition("count(nodes(. != trigger_target() & cpu > trigger_target():cpu)) = 0");
    assert_eq!(columns(&site.replay(event), &["outcome"]), ["fired", "condition_false", "condition_false"]);
    for selection in ["zone = SELF:zone", "zone = .:zone", "cpu - SELF:cpu > 5"] {
        let problems = with_condition(&format!("count(nodes({selection})) > 1")).problems();
        assert!(problems.starts_with("error") && problems.contains("trigger_target():"), "{problems}");
    }
    assert_has(&with_condition("cpu > SELF:cpu").problems(), "with itself");
}

#[test]
fn a_late_sample_counts_in_its_period_and_replaces_nothing() {
    let site = Site::adopted(&with_condition("cpu > 90 | held_for(cpu > 90, 10m)").read("service.yaml"));
    let sample = |cpu, time| format!(r#"{{"attributes":{{"web-1":{{"cpu":{cpu}}}}},"time":"{time}"}}"#);
    site.write(
        "samples",
        [sample(10, "2020-01-01T01:00:00Z"), sample(97, "2020-01-01T00:00:00Z")].join("\n"),
    );
    site.run("notify --follow <samples");
    assert_eq!(site.attribute("web-1 cpu"), "10");
    assert_eq!(columns(&site.history("notice"), &["cause"]), ["stale"]);
    assert_eq!(site.records("notify -e cpu.high --node web-1")[0]["outcome"], "condition_false");

    let cpu = |value| format!(r#""attributes":{{"web-1":{{"cpu":{value}}}}}"#);
    let check = r#""event":"cpu.high","nodes":["web-1"]"#;
    let events = timeline(&[(0, &cpu(20)), (100, &cpu(10)), (80, &cpu(97)), (110, check)]);
    assert_eq!(with_condition("max_over(cpu, 1m) = 97 & cpu = 10").replay(&events)[0]["outcome"], "fired");
}
