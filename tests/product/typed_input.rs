//! What people save and type is read as they meant it, or refused with the cause and the line.

use crate::support::engine::{Engine, answer, client};
use crate::support::site::{FLEET, Site};
use crate::support::{assert_has, columns};

#[test]
fn a_tag_or_a_lookalike_space_is_refused_at_its_line() {
    for (condition, cause) in [
        ("! note", "for a tag"),
        ("!note", "for a tag"),
        ("!not [ cpu: 1 ]", "for a tag"),
        ("!!binary aGk=", "for a tag"),
        ("\u{a0}cpu > 90", "no-break space"),
    ] {
        let problems = Site::new(&FLEET.replace("[ cpu: [ greater_than: 90 ] ]", condition)).problems();
        assert!(
            problems.lines().any(|it| it.starts_with("error 28 ") && it.contains(cause)),
            "{condition}: {problems}"
        );
    }
    assert_has(&Site::new(&FLEET.replace("event: work", "event:\u{a0}work")).problems(), "U+00A0");
    assert_eq!(Site::new(&FLEET.replace("default: eu", "default: !!str 1")).problems(), "");
}

#[test]
fn an_input_arrives_as_typed_or_is_refused_without_being_shown() {
    let template =
        FLEET.replace("  node_templates:", "  inputs: { it: { default: other } }\n  node_templates:");
    let site = Site::new(
        &template
            .replace("work: work.sh", "work: { implementation: work.sh, inputs: { it: { get_input: it } } }"),
    );
    site.write("work.sh", "printf %s \"$it\" >got");
    for typed in ["!hunter2", "#hunter2", "&hunter2", "!a hunter2", "&a hunter2"] {
        site.write("inputs.yaml", format!("\nit: {typed}\n"));
        let said = site.cuelight("deploy service.yaml -i inputs.yaml --adopt").refused();
        assert!(said.contains("inputs.yaml:2") && said.contains("in quotes"), "{typed}: {said}");
    }
    for typed in ["1.10", "007", "0x1F", "12345678901234567890123", "a#b!c"] {
        site.write("inputs.yaml", format!("it: {typed}\n"));
        site.run("rm -rf .cuelight; cuelight deploy service.yaml -i inputs.yaml --adopt; cuelight notify -e work --node web-1").ok();
        assert_eq!(site.read("got"), typed);
    }
}

#[test]
fn no_line_of_a_post_is_dropped_in_silence() {
    let site = Site::new(FLEET);
    let engine = Engine::ready(&site, "");
    let [one, two] = ["web-1", "web-2"].map(|it| format!(r#"{{"event":"work","nodes":["{it}"]}}"#));
    let utf_16 = |text: String| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (body, slips) in [
        (format!("  {one}\n  {{\"event\":\n  {two}\n").into_bytes(), 1),
        (format!("[{one},{two}]").into_bytes(), 0),
        (format!("[\n{one},\n7,\n{two}\n]").into_bytes(), 1),
        (format!("\u{feff}{one}\r\n\r\n{two}\r\n").into_bytes(), 0),
        ([one.as_bytes(), b"\n{\"event\":\"w\xe9\"}\n", two.as_bytes()].concat(), 1),
        (utf_16(format!("{one}\n{two}")), 0),
    ] {
        let request = client().post(engine.url() + "/v1/events?wait=true");
        let (_, report) = answer(request.body(body.clone()));
        assert_eq!(
            columns(report["decisions"].as_array().unwrap(), &["node"]),
            ["web-1", "web-2"],
            "{report}"
        );
        assert_eq!(report["notices"].as_array().unwrap().len(), slips, "{report}");
        site.write("events", body);
        let replayed = site.cuelight("replay service.yaml --events events --format json");
        assert_eq!(
            (replayed.out.lines().count(), replayed.code),
            (2, Some(slips as i32)),
            "{}",
            replayed.err
        );
    }
}

#[test]
fn an_entry_of_the_tokens_file_that_would_never_match_is_refused() {
    let site = Site::new(FLEET);
    for entry in [
        "app:ingest:\"a-very-secret-token\"",
        "'app:ingest:a-very-secret-token'",
        "app:ingest:a-very-secret-token # the shop",
        "app:ingest:a-very-secret-token;ops:admin:another-secret-token",
    ] {
        site.write("tokens", format!("# tokens\n{entry}\n"));
        let said =
            site.run("timeout 20 cuelight serve service.yaml --tokens tokens --listen 127.0.0.1:0").refused();
        assert!(said.contains("line 2") && !said.contains("secret"), "{said}");
    }
}

#[test]
fn a_script_that_a_shell_would_misread_does_not_start() {
    let site = Site::adopted(FLEET);
    for (script, cause) in [
        (&b"\xef\xbb\xbfset -e\ntouch ran\n"[..], "byte order mark"),
        (b"#!/bin/sh\ntouch ran\nset -e\r\n", "line 3"),
        (b"# note\rtouch ran\r", "with CR"),
        (b"\xff\xfet\0o\0", "UTF-16"),
    ] {
        site.write("work.sh", script);
        assert_has(&site.cuelight("notify -e work --node web-1").refused(), cause);
        assert_has(&site.cuelight("validate --executors service.yaml").refused(), cause);
    }
    assert!(!site.path("ran").exists());
}

#[test]
fn a_workflows_inputs_and_a_policy_test_are_read_as_carefully_as_a_template() {
    let call = "call_operation: { operation: Care.work, inputs: { it: { get_input: it } } }";
    let workflow = format!(
        "{{ inputs: {{ it: {{ type: string, default: other }} }}, steps: {{ a: {{ target: web-1, activities: [ {call} ] }} }} }}"
    );
    let site = Site::adopted(&format!("{FLEET}  workflows: {{ keep: {workflow} }}"));
    site.write("work.sh", "printf %s \"$it\" >got");
    for typed in ["1.10", "007", "12", "True", "12345678901234567890123"] {
        site.write("inputs.yaml", format!("it: {typed}"));
        site.cuelight("workflow keep -i inputs.yaml").ok();
        assert_eq!(site.read("got"), typed);
    }
    for (typed, cause) in
        [(" !hush", "for a tag"), (" #hush", "for a comment"), ("\u{a0}hush", "no-break space")]
    {
        site.write("inputs.yaml", format!("\nit:{typed}"));
        let said = site.cuelight("workflow keep -i inputs.yaml").refused();
        assert!(said.contains("line 2") && said.contains(cause), "{said}");
        site.write("a.test.yaml", format!("inputs:\n  it:{typed}\ntests: []"));
        let said = site.cuelight("test").refused();
        assert!(said.contains("a.test.yaml:2") && said.contains(cause), "{said}");
    }
}
