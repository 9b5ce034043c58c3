//! A halt, a kept slot or a pause ends only on purpose.

use crate::support::engine::Engine;
use crate::support::site::{FLEET, Site, guarded};
use crate::support::{assert_has, columns, wait_until};

fn outcome(site: &Site) -> String {
    columns(&site.records("notify -e work --node web-2 --dry-run"), &["outcome"]).concat()
}

#[test]
fn a_pause_outlives_any_other_of_its_scope_whoever_gave_it() {
    let site = Site::adopted(FLEET);
    let by = |name: &str, command: &str| site.run(&format!("USER={name} SUDO_USER= cuelight {command}"));
    by("ada", "pause --reason migration").ok();
    for name in ["ada", "nightly"] {
        by(name, "pause --reason backup").ok();
        assert_has(&by(name, "resume").err, "still in force: ada paused everything: migration\n");
    }
    by("nightly", "pause --for 1s").ok();
    wait_until("the short one is over", || site.records("pause --list").len() == 1);
    assert_eq!(outcome(&site), "guarded");
    by("nightly", "pause --reason backup").ok();
    assert_has(&by("ada", "resume").err, "still in force: nightly paused");
    assert_eq!((by("ada", "resume").err, outcome(&site)), (String::new(), "fired".to_owned()));
}

#[test]
fn a_resume_that_ends_a_pause_leaves_a_halt_and_a_slot() {
    let site = Site::adopted(&guarded("max_failures: 1, max_unavailable: 1"));
    site.write("work.sh", "exit 1");
    site.run("! cuelight notify -e work --node web-1; cuelight pause").ok();
    assert_has(&site.cuelight("resume").err, "still in force: care is halted; care counts 1 as unavailable");
    assert_eq!(outcome(&site), "guarded");
    site.cuelight("resume").ok();
    assert_eq!((outcome(&site), site.records("pause --list").len()), ("fired".to_owned(), 0));
}

#[test]
fn a_policy_with_a_brake_is_not_renamed_by_any_way_in_but_may_be_removed() {
    for (properties, command, brake) in [
        ("max_failures: 1", "! cuelight notify -e work --node web-1", "is halted"),
        ("max_unavailable: 1", "! cuelight notify -e work --node web-1", "keeps the slot"),
        ("cooldown: 1 s", "cuelight pause --policy care", "is paused"),
    ] {
        let site = Site::adopted(&guarded(properties));
        site.write("work.sh", "exit 1");
        site.run(command).ok();
        site.write("renamed.yaml", site.read("service.yaml").replace("- care:", "- caution:"));
        for way in ["reload", "update", "deploy --adopt"] {
            assert_has(&site.cuelight(&format!("{way} renamed.yaml")).refused(), &format!("`care` {brake}"));
        }
        assert_has(&Engine::serve(&site, "renamed.yaml").when_ready().log(), "the stored template goes on");
        assert_has(&site.cuelight("pause --list").ok(), "care");
        site.run("grep -v care: service.yaml >removed.yaml; cuelight reload removed.yaml").ok();
    }
}
