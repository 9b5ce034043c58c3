//! `cuelight test` and `cuelight init`.

use crate::support::site::{FLEET, Ran, Site, guarded};
use crate::support::{ROOT, assert_has, columns};

const PASSING: &str = "tests:
  - name: a hot server is restarted
    steps:
      - set: { web-1: { cpu: 95 } }
        event: cpu.high
        expect: [ { trigger: restart, node: web-1 } ]
        forbid: [ node: web-2 ]
";

fn tested(template: &str, tests: impl AsRef<[u8]>, flags: &str) -> (Site, Ran) {
    let site = Site::new(template);
    site.write("service.test.yaml", tests);
    let ran = site.cuelight(&format!("test {flags}"));
    (site, ran)
}

#[test]
fn every_example_has_tests_that_exercise_each_clause() {
    let folders = std::fs::read_dir(format!("{ROOT}/policies")).unwrap().map(|it| it.unwrap().path());
    for folder in folders.filter(|it| it.is_dir()) {
        Site::new("").cuelight(&format!("test --strict '{}'", folder.display())).ok();
    }
}

#[test]
fn init_writes_a_service_that_works_and_overwrites_nothing() {
    let site = Site::new("");
    let said = site.run(
        "cuelight init new; cd new; cuelight test --strict; cuelight deploy service.yaml
        cuelight notify -e cpu.checked --set web-1.cpu=97",
    );
    assert_has(&said.ok(), "succeeded");
    assert_has(&site.cuelight("init").refused(), "nothing was written");
    assert!(!site.path("restart.sh").exists());
}

#[test]
fn a_test_runs_no_operation_and_names_what_it_left_out() {
    let (site, ran) = tested(FLEET, PASSING, "");
    let said = ran.ok();
    assert_has(&said, "1 test, 0 failed");
    assert_has(&said, "heal/work was never evaluated");
    assert_has(&said, "`cpu > 90` was never false");
    assert!(!site.path("acts").exists() && !site.path(".cuelight").exists());
    site.cuelight("test service.yaml --strict").refused();
}

#[test]
fn a_failure_shows_expected_against_actual_with_the_reason() {
    let (site, ran) =
        tested(FLEET, PASSING.replace("95", "80").replace("hot", "<hot & \\e>"), "--junit out.xml");
    let said = ran.refused();
    for part in ["service.test.yaml:6:", "restart on web-1: fired", "condition_false", "cpu = 80, needs > 90"]
    {
        assert_has(&said, part);
    }
    let read = "import xml.etree.ElementTree as t; c = t.parse('out.xml').find('.//testcase'); print(c.get('name'), len(c.findall('failure')))";
    assert_eq!(site.run(&format!("python3 -c \"{read}\"")).ok(), "a <hot & \\e> server is restarted 1\n");
}

#[test]
fn each_kind_of_assertion_can_fail() {
    let step = "set: { web-1: { cpu: 95 } }, event: cpu.high";
    let failing = [
        format!("steps: [ {{ {step}, forbid: [ node: web-1 ] }} ]"),
        format!("forbid: [ trigger: restart ], steps: [ {{ {step} }} ]"),
        format!("strict: true, steps: [ {{ {step} }} ]"),
        format!("steps: [ {{ {step}, expect: [ {{ node: web-1, count: 2 }} ] }} ]"),
        format!("steps: [ {{ {step}, expect: [ {{ node: web-1, status: failed }} ] }} ]"),
        format!("steps: [ {{ {step}, expect: [ {{ node: web-1, reason: disk }} ] }} ]"),
        format!("steps: [ {{ {step}, expect: [ notice: duplicate ] }} ]"),
        format!("steps: [ {{ {step}, expect_attributes: {{ web-1: {{ cpu: 94 }} }} }} ]"),
    ];
    let tests: String = failing.iter().map(|it| format!("  - {{ name: wrong, {it} }}\n")).collect();
    assert_has(&tested(FLEET, format!("tests:\n{tests}"), "").1.refused(), "8 tests, 8 failed");
}

#[test]
fn the_clock_alerts_and_results_meet_the_guards() {
    let tests = "tests:
  - name: a day of trouble
    strict: true
    results: [ { node: web-2, status: failed, takes: 30s } ]
    steps:
      - { event: work, nodes: web-1, every: 10m, times: 144, expect: [ count: 24, { outcome: guarded, count: 120 } ] }
      - { after: 1h, alert: { name: work, labels: { node: web-2 } }, expect: [ { node: web-2, status: running } ] }
      - { after: 1m, event: work, nodes: web-3, expect: [ { outcome: guarded, reason: max_failures } ] }
      - { resume: { policy: care }, event: work, nodes: web-3, id: once, expect: [ status: succeeded ] }
      - { after: 2h, event: work, nodes: web-3, id: once, expect: [ notice: duplicate ] }
";
    tested(&guarded("cooldown: 1 h, max_failures: 1"), tests, "").1.ok();
}

#[test]
fn a_faulty_test_is_refused_with_its_place() {
    for (right, wrong, message) in [
        ("forbid", "forbids", ":7:9: unknown key `forbids`; did you mean `forbid`?"),
        ("node: web-2", "node: web-22", "unknown node `web-22`"),
        ("trigger: restart", "trigger: restrat", "unknown trigger `restrat`"),
        ("event: cpu.high", "after: soon", "write a time such as"),
        ("cpu: 95", "cpu: lots", "lots"),
        ("expect: [ { trigger: restart, node: web-1 } ]\n        forbid: [ node: web-2 ]", "", "cannot fail"),
    ] {
        assert_has(&tested(FLEET, PASSING.replace(right, wrong), "").1.refused(), message);
    }
    assert_has(&Site::new(FLEET).cuelight("test").refused(), ".test.yaml");
}

#[test]
fn a_file_from_a_windows_editor_gives_the_same_result() {
    let saved = format!("\u{feff}\r\n{}", PASSING.replace('\n', "\r\n\r\n"));
    let (_, clean) = tested(FLEET, PASSING, "-f json");
    let (_, awkward) = tested(FLEET, saved, "-f json");
    let fields =
        |ran: Ran| columns(&crate::support::site::json_lines(&ran.ok()), &["test", "trigger", "never"]);
    assert_eq!(fields(clean), fields(awkward));
}
