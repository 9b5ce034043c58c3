//! `cuelight why`.

use crate::support::assert_has;
use crate::support::engine::Engine;
use crate::support::site::{FLEET, Site, guarded};

#[test]
fn each_clause_has_the_value_that_it_saw_at_that_time() {
    let condition = "\"cpu > 90 & (zone = 'us' | !(note = 'keep'))\"";
    let site = Site::adopted(&FLEET.replace("[ cpu: [ greater_than: 90 ] ]", condition));
    site.cuelight("notify -e cpu.high --id first --node web-1 --set web-1.cpu=95 --set web-1.note=keep").ok();
    let between = jiff::Timestamp::now();
    site.cuelight("notify -e cpu.high --node web-1 --set web-1.cpu=12").ok();
    site.cuelight("attr set web-1 cpu 1").ok();
    for question in
        ["first".to_owned(), format!("restart web-1 --at {between}"), format!("web-1 --at {between}")]
    {
        let said = site.cuelight(&format!("why {question}")).ok();
        for line in ["├─ true: cpu > 90  (95)", "false: zone = us  (eu)", "true: note = keep  (keep)"] {
            assert_has(&said, line);
        }
    }
    assert_has(&site.cuelight("why restart web-1").ok(), "false: cpu > 90  (12)");
    let answer = &site.records("why --event first")[0]["explanations"][0];
    assert_eq!([&answer["condition"]["verdict"], &answer["condition"]["parts"][0]["value"]], ["false", "95"]);
}

#[test]
fn the_guard_that_held_it_back_and_the_run_are_named() {
    let site = Site::new(&guarded("cooldown: 1 h"));
    let _engine = Engine::ready(&site, "");
    for id in ["one", "two"] {
        site.cuelight(&format!("notify -e cpu.high --id {id} --node web-1 --set web-1.cpu=95")).ok();
    }
    assert_has(&site.cuelight("why one").ok(), "succeeded");
    let said = site.cuelight("why two").ok();
    ["guarded: ", "cooldown", "guards: care", "true: cpu > 90  (95)"]
        .iter()
        .for_each(|it| assert_has(&said, it));
    let run = site.history("run").pop().unwrap();
    assert_has(&site.cuelight(&format!("why {}", run["id"].as_str().unwrap())).ok(), "fired: ");
}

#[test]
fn it_answers_when_nothing_matched() {
    let site =
        Site::adopted(&FLEET.replace("        triggers:", "        targets: [ web-1 ]\n        triggers:"));
    let why = |question: &str| site.cuelight(&format!("why {question}")).ok();
    assert_has(&why("restart"), "cpu.high");
    site.cuelight("notify -e cpu.hihg");
    assert_has(&why("cpu.hihg"), "no trigger listens");
    assert_has(&why("cpu.hihg"), "`cpu.high`");
    site.cuelight("notify -e work --node web-2");
    assert_has(&why("work web-2"), "not a target");
    site.run("for _ in 1 2; do cuelight notify -e cpu.high --id again || true; done").ok();
    assert_has(&why("again"), "duplicate");
    assert_has(&site.cuelight("why --trigger restrat").refused(), "did you mean `restart`?");
}
