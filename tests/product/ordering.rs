//! The order of a deployment, and the operations of relationships in it.

use crate::support::site::Site;
use crate::support::{assert_has, columns, wait_until};

const PAIR: &str = "
node_types:
  Part:
    derived_from: tosca.nodes.Root
    attributes: { port: { type: integer } }
    interfaces:
      Standard: { create: log.sh, configure: log.sh, start: log.sh, stop: log.sh, delete: log.sh }
      Care: { operations: { move: work.sh } }
relationship_types:
  Base: { derived_from: tosca.relationships.DependsOn, metadata: { cuelight.order: target_first } }
  Link: { derived_from: Base }
topology_template:
  node_templates:
    app: { type: Part, requirements: [ dependency: { node: db, relationship: Link } ] }
    db: { type: Part }
  policies:
    - care: { type: tosca.policies.Root, targets: [ db ], triggers: { move: { event: move, action: [ call_operation: Care.move ] } } }
";

fn with_operations(operations: &str) -> String {
    PAIR.replace("derived_from: Base", &format!("derived_from: Base, attributes: {{ key: {{ type: string }} }}, interfaces: {{ Configure: {{ {operations} }} }}"))
}

/// What has run since the last call.
fn acts(site: &Site) -> String {
    let acts = site.lines("acts").join(", ").replace("Standard.", "").replace("Configure.", "");
    site.write("acts", "");
    acts
}

#[test]
fn each_order_is_inherited_and_mirrored() {
    for (order, up, down) in [
        (
            "source_first",
            "app create, app configure, app start, db create, db configure, db start",
            "db stop, db delete, app stop, app delete",
        ),
        (
            "Lockstep",
            "db create, app create, db configure, app configure, db start, app start",
            "app stop, db stop, app delete, db delete",
        ),
        (
            "'TARGET.create < SOURCE.create, SOURCE.configure < TARGET.start'",
            "db create, db configure, app create, app configure, app start, db start",
            "app stop, db stop, app delete, db delete",
        ),
        (
            "target_first, cuelight.teardown_order: target_first",
            "db create, db configure, db start, app create, app configure, app start",
            "db stop, db delete, app stop, app delete",
        ),
    ] {
        let site = Site::new(&PAIR.replace("target_first", order));
        let planned = columns(&site.records("plan service.yaml"), &["entity", "operation"]).join(", ");
        site.cuelight("deploy service.yaml").ok();
        assert_eq!([acts(&site), planned.replace("Standard.", "")], [up, up], "{order}");
        site.cuelight("undeploy").ok();
        assert_eq!(acts(&site), down, "{order}");
    }
    assert_has(
        &Site::new(&PAIR.replace("target_first", "target_frist")).problems(),
        "did you mean `target_first`",
    );
    assert_has(
        &Site::new(&PAIR.replace("target_first", "TARGET.stop < SOURCE.start")).problems(),
        "is no order",
    );
    assert_has(
        &Site::new(&PAIR.replace("cuelight.order", "cuelight.ordr")).problems(),
        "did you mean `cuelight.order`",
    );
}

#[test]
fn the_operations_of_a_relationship_are_woven_in() {
    let names = "pre_configure_source pre_configure_target post_configure_source post_configure_target add_target add_source remove_target remove_source";
    let site = Site::new(&with_operations(
        &names.split(' ').map(|it| format!("{it}: log.sh, ")).collect::<String>(),
    ));
    site.cuelight("deploy service.yaml").ok();
    assert_eq!(
        acts(&site),
        "db create, db pre_configure_target, db configure, db post_configure_target, db start, app create, \
         app pre_configure_source, app configure, app post_configure_source, app start, app add_target, db add_source"
    );
    site.cuelight("deploy").ok();
    site.cuelight("undeploy").ok();
    assert_eq!(acts(&site), "app remove_source, app remove_target, app stop, app delete, db stop, db delete");
}

#[test]
fn two_nodes_that_use_each_other_deploy_unless_each_must_be_first() {
    let mutual = with_operations("add_target: log.sh").replace(
        "db: { type: Part }",
        "db: { type: Part, requirements: [ dependency: { node: app, relationship: Link } ] }",
    );
    let site = Site::new(&mutual);
    let refusal = site.cuelight("deploy service.yaml").refused();
    for part in [
        "service.yaml:15:",
        "service.yaml:16:",
        "`app` requires `db`",
        "`db` requires `app`",
        "cuelight.order: none",
    ] {
        assert_has(&refusal, part);
    }
    assert_eq!(acts(&site), "");
    let site = Site::new(&mutual.replace("target_first", "none"));
    site.cuelight("deploy service.yaml").ok();
    assert!(acts(&site).ends_with("db start, app add_target, db add_target"));
}

#[test]
fn outputs_reach_the_relationship_its_ends_and_target_changed() {
    let site = Site::new(
        &(with_operations(
            "add_target: { implementation: add.sh, outputs: { port: [ SOURCE, port ] } }, \
         target_changed: { implementation: changed.sh, inputs: { port: { get_attribute: [ TARGET, port ] }, key: { get_attribute: [ SELF, key ] } } }",
        ) + "  outputs: { moved: { value: { get_operation_output: [ db, Care, move, port ] } } }\n"),
    );
    site.write("add.sh", "printf 'key=k1\\nport=80\\n' >\"$CUELIGHT_OUTPUTS\"");
    site.write("changed.sh", "echo \"$CUELIGHT_NODE $port $key\" >>changes");
    site.write("work.sh", "echo port=5433 >\"$CUELIGHT_OUTPUTS\"");
    site.cuelight("deploy service.yaml").ok();
    assert_eq!(site.attribute("app port"), "80");
    site.run("cuelight notify -e move; cuelight notify -e move; cuelight attr set db port 1").ok();
    assert_eq!(site.lines("changes"), ["app 5433 k1"]);
    assert_eq!(site.records("outputs")[0]["moved"]["value"], 5433);
}

#[test]
fn a_failure_blocks_only_what_depends_on_it_and_a_crash_is_resumed() {
    let nodes =
        "db: { type: Part, interfaces: { Standard: { configure: work.sh } } }\n    cache: { type: Part }";
    let site = Site::new(&PAIR.replace("db: { type: Part }", nodes));
    site.write("work.sh", "exit 1");
    assert_has(
        &site.cuelight("deploy service.yaml").refused(),
        "app cancelled: not run, because db did not succeed",
    );
    assert_eq!(acts(&site), "db create, cache create, cache configure, cache start");
    assert_eq!(site.records("info")[0]["status"], "error");

    site.write("work.sh", "touch begun; sleep 60");
    let mut deployment = site.command("exec cuelight deploy --resume 2>log").spawn().unwrap();
    wait_until("the step has begun", || site.path("begun").exists());
    assert_eq!(site.records("info")[0]["status"], "deploying");
    deployment.kill().and_then(|()| deployment.wait()).unwrap();

    site.write("work.sh", "");
    assert_has(&site.cuelight("deploy").refused(), "cut off on db");
    site.cuelight("deploy --resume --workers 4").ok();
    assert_eq!(acts(&site), "db start, app create, app configure, app start");
    assert_eq!(site.records("info")[0]["status"], "deployed");
}

#[test]
fn progress_is_a_bar_on_a_terminal_and_lines_elsewhere() {
    let site = Site::new(PAIR);
    assert!(
        site.cuelight("deploy service.yaml").err.starts_with("db: Standard.create\ndb: Standard.configure\n")
    );
    let screen = site.run("TERM=xterm script -qec 'stty cols 100 rows 20; cuelight undeploy' /dev/null").ok();
    assert_has(&screen, "0/2 runs");
    assert_has(&screen, "db: Standard.delete");
}
