//! The README's commands, and the examples in `policies`.

use crate::support::engine::Engine;
use crate::support::site::{Site, programs};
use crate::support::{ROOT, assert_has, columns, wait_until};

fn checkout() -> Site {
    let site = Site::new("");
    site.run(&format!(
        "cp -r '{ROOT}/policies' .; mkdir target; ln -s '{}' target/debug",
        programs().display()
    ))
    .ok();
    site
}

/// Runs a page's commands, which must print what it shows.
fn follow(page: &str) -> String {
    let page = std::fs::read_to_string(format!("{ROOT}/{page}")).unwrap();
    let blocks = |kind: &'static str| page.split("```").filter_map(move |block| block.strip_prefix(kind));
    // The test command is what runs this test.
    let commands: String = blocks("sh\n")
        .flat_map(str::lines)
        .filter(|it| !it.starts_with("scripts/test"))
        .map(|it| format!("{it}\n"))
        .collect();
    let printed = checkout()
        .run(&format!(
            "trap 'jobs -p | xargs -r kill' EXIT; export CUELIGHT_BIN=$PWD/target/debug\n{commands}"
        ))
        .ok();
    let shown: Vec<&str> = blocks("text\n").flat_map(str::lines).collect();
    assert!(!shown.is_empty());
    shown.iter().for_each(|line| assert_has(&printed, line.split('…').next().unwrap()));
    printed
}

#[test]
fn the_readmes_commands_work_and_print_what_it_shows() {
    assert_has(&follow("README.md"), "green was left alone");
}

#[test]
fn the_guides_work_and_print_what_they_show() {
    for page in ["first-policy", "tutorial", "rollout", "recipes"] {
        follow(&format!("docs/{page}.md"));
    }
}

#[test]
fn the_readme_opens_with_the_example_that_is_tested() {
    let read = |file: &str| std::fs::read_to_string(format!("{ROOT}/{file}")).unwrap();
    assert_has(&read("README.md"), &read("policies/inventory/service.yaml"));
}

#[test]
fn every_example_is_strictly_valid() {
    checkout().run("for file in policies/*/service.yaml; do cuelight validate --strict $file; done").ok();
}

#[test]
fn the_disk_cleanup_deletes_only_old_logs_where_space_is_short() {
    let site = checkout();
    site.run(
        r#"mkdir app audit; touch app/new.gz; touch -d 2020-01-01 app/old.gz app/old.log audit/old.gz
        echo "logs: $PWD" >inputs.yaml
        cuelight deploy policies/disk-cleanup/service.yaml -i inputs.yaml"#,
    )
    .ok();
    let decisions = site.records("notify -e disk.checked --set app-logs.free=1GB --set audit-logs.free=3GB");
    assert_eq!(columns(&decisions, &["outcome"]), ["fired", "condition_false"]);
    assert_eq!(site.run("echo a*/*").ok(), "app/new.gz app/old.log audit/old.gz\n");
    assert_has(&site.attribute("app-logs free"), "KiB");
}

/// The trigger and node of each decision of the example's own events that acts.
fn acts_of(site: &Site, example: &str) -> Vec<String> {
    let mut decisions = site
        .records(&format!("replay policies/{example}/service.yaml --events policies/{example}/events.jsonl"));
    decisions.retain(|it| !it["run"].is_null());
    columns(&decisions, &["time", "trigger", "node"]).iter().map(|it| it[11..].to_owned()).collect()
}

#[test]
fn the_dead_mans_switch_pages_for_the_silent_worker() {
    let site = checkout();
    assert_eq!(acts_of(&site, "dead-mans-switch"), ["03:01:30Z page mailer"]);
    site.run("cp policies/dead-mans-switch/* .; echo 'patience: 200 ms' >inputs.yaml").ok();
    let _engine = Engine::ready(&site, "-i inputs.yaml");
    wait_until("both are paged for", || site.read(".cuelight/pages").matches("has gone silent").count() == 2);
}

#[test]
fn the_failover_promotes_one_replica_when_approved() {
    let site = checkout();
    assert_eq!(acts_of(&site, "failover"), ["03:01:00Z promote db-3"]);
    site.run(
        "cuelight deploy policies/failover/service.yaml; notify --follow <policies/failover/events.jsonl",
    )
    .ok();
    assert!(!site.path(".cuelight/primary").exists());
    site.cuelight(&format!("runs approve {}", columns(&site.records("runs --awaiting"), &["id"]).join(" ")))
        .ok();
    assert_eq!(site.read(".cuelight/primary"), "db-3\n");
    assert_eq!(columns(&site.records("notify -e db.checked"), &["outcome"]), ["condition_false"; 3]);
}
