//! The README's commands, and the examples in `policies`.

use crate::support::site::{Site, programs};
use crate::support::{ROOT, assert_has, columns};

fn checkout() -> Site {
    let site = Site::new("");
    site.run(&format!(
        "cp -r '{ROOT}/policies' .; mkdir target; ln -s '{}' target/debug",
        programs().display()
    ))
    .ok();
    site
}

#[test]
fn the_readmes_commands_work_and_print_what_it_shows() {
    let readme = std::fs::read_to_string(format!("{ROOT}/README.md")).unwrap();
    let blocks = |kind: &'static str| readme.split("```").filter_map(move |block| block.strip_prefix(kind));
    // The test command is what runs this test.
    let commands: String = blocks("sh\n")
        .flat_map(str::lines)
        .filter(|it| !it.starts_with("scripts/test"))
        .map(|it| format!("{it}\n"))
        .collect();
    let printed = checkout().run(&format!("export CUELIGHT_BIN=$PWD/target/debug\n{commands}")).ok();
    assert_has(&printed, "green was left alone");
    let shown: Vec<&str> = blocks("text\n").flat_map(str::lines).collect();
    assert!(!shown.is_empty());
    shown.iter().for_each(|line| assert_has(&printed, line.split('…').next().unwrap()));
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
