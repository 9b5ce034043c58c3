//! Imperative workflows, by command and from triggers.

use crate::support::site::Site;
use crate::support::{assert_has, columns};

const SHOP: &str = "
node_types:
  Part:
    derived_from: tosca.nodes.Root
    attributes: { busy: { type: boolean, default: false } }
    interfaces:
      Standard: { create: log.sh, start: log.sh, stop: log.sh, delete: log.sh }
      Care: { operations: { drain: log.sh, dump: dump.sh, page: log.sh, open: log.sh } }
topology_template:
  node_templates: { a: { type: Part }, b: { type: Part }, db: { type: Part } }
  groups: { web: { type: tosca.groups.Root, members: [ a, b ] } }
  workflows:
    backup:
      inputs: { label: { type: string, default: daily } }
      preconditions: [ { target: db, condition: [ assert: [ busy: [ equal: false ] ] ] } ]
      steps:
        drain: { target: web, filter: [ busy: [ equal: false ] ], activities: [ call_operation: Care.drain ], on_success: [ open ] }
        dump:
          target: db
          activities: [ call_operation: { operation: Care.dump, inputs: { label: { get_input: label } } } ]
          on_success: [ open ]
          on_failure: [ page ]
        open: { target: db, activities: [ call_operation: Care.open, set_state: fresh ] }
        page: { target: db, activities: [ call_operation: Care.page ] }
  policies:
    - care:
        type: tosca.policies.Root
        targets: [ web ]
        triggers:
          night:
            event: night
            action: [ inline: { workflow: backup, inputs: { label: { $event: [ label ] } } }, call_operation: Care.open ]
          own: { event: own, action: [ delegate: backup ] }
          heal: { event: heal, action: [ delegate: undeploy, delegate: deploy ] }
";

fn shop(template: &str) -> Site {
    let site = Site::new(template);
    site.write("dump.sh", "echo \"db dump $label\" >>acts; [ \"$label\" != bad ]");
    site.cuelight("deploy service.yaml --adopt").ok();
    site
}

/// What the command runs, with one worker.
fn acts(site: &Site, command: &str, code: i32) -> String {
    site.write("acts", "");
    let ran = site.cuelight(&format!("{command} -w 1"));
    assert_eq!(ran.code, Some(code), "{}", ran.err);
    site.lines("acts").join(", ").replace("Care.", "").replace("Standard.", "")
}

#[test]
fn steps_join_filter_and_turn_on_a_failure() {
    let site = shop(SHOP);
    site.cuelight("attr set b busy true").ok();
    assert_eq!(acts(&site, "workflow backup", 0), "a drain, db dump daily, db open");
    assert_eq!(site.attribute("db state"), "fresh");
    assert_has(&columns(&site.history("run"), &["node", "workflow", "reason"])[1], "b backup/drain skipped");
    site.write("inputs.yaml", "\u{feff}label: bad\r\n");
    assert_eq!(acts(&site, "workflow backup -i inputs.yaml", 1), "a drain, db dump bad, db page");
    site.cuelight("attr set db busy true").ok();
    assert_has(&site.cuelight("workflow backup").refused(), "on db of `backup` does not hold");
    assert_has(&site.cuelight("workflow bakup").refused(), "did you mean `backup`?");
}

#[test]
fn inline_runs_once_and_delegate_on_each_target() {
    let site = shop(SHOP);
    site.write("fine.json", r#"{"label": "full"}"#);
    site.write("bad.json", r#"{"label": "bad"}"#);
    assert_eq!(
        acts(&site, "notify -e night -n fine.json", 0),
        "a drain, b drain, db dump full, db open, a open, b open"
    );
    assert_eq!(acts(&site, "notify -e night -n bad.json", 1), "a drain, b drain, db dump bad, db page");
    assert_eq!(acts(&site, "notify -e own --node b", 0), "b drain");
    assert_eq!(acts(&site, "notify -e heal --node a", 0), "a stop, a delete, a create, a start");
    assert_eq!(site.attribute("a state"), "started");
}

#[test]
fn a_workflow_named_deploy_replaces_the_plan_and_its_host_wins() {
    let workflow = "  workflows:
    deploy:
      steps:
        second: { target: a, activities: [ delegate: deploy ] }
        first: { target: db, operation_host: ORCHESTRATOR, activities: [ call_operation: Care.page ], on_success: [ second ] }
";
    let site = Site::new(
        &SHOP
            .replace("  workflows:\n", workflow)
            .replace("page: log.sh", "page: { implementation: log.sh, operation_host: HOST }"),
    );
    assert_eq!(
        columns(&site.records("plan service.yaml"), &["entity", "operation"])[..2],
        ["db Care.page", "a Standard.create"]
    );
    assert_eq!(acts(&site, "deploy service.yaml", 0), "db page, a create, a start");
    assert_eq!(site.records("info")[0]["status"], "deployed");
}

#[test]
fn a_workflow_that_could_not_end_or_is_unknown_is_refused() {
    for (old, new, cause) in [
        ("call_operation: Care.page", "inline: backup", "leads back to itself"),
        ("set_state: fresh ]", "set_state: fresh ], on_success: [ drain ]", "follows itself"),
        ("delegate: backup", "delegate: backups", "did you mean `backup`?"),
    ] {
        assert_has(&Site::new(&SHOP.replace(old, new)).cuelight("deploy service.yaml").refused(), cause);
    }
}
