//! Workflows and updates across stops, crashes, reloads, pauses, cancels and retries.

use crate::cluster::member;
use crate::support::alerts::{alert, group};
use crate::support::engine::Engine;
use crate::support::nats::{NEWEST, Nats};
use crate::support::site::{HEAD, Site, guarded};
use crate::support::{assert_has, columns, wait_until};

/// `fix` waits for the file `go`, and succeeds unless there is a file `bad`.
const FIX: &str = "cd ${SITE:-.}; bash log.sh; until [ -e go ]; do sleep 0.05; done; [ ! -e bad ]";

const SHOP: &str = "
node_types:
  Part:
    derived_from: tosca.nodes.Root
    properties: { size: { type: integer, default: 1 } }
    interfaces:
      Standard: { create: log.sh, configure: configure.sh, delete: delete.sh }
      Care: { operations: { drain: log.sh, fix: fix.sh, enable: log.sh, undo: log.sh } }
topology_template:
  node_templates: { web: { type: Part }, db: { type: Part } }
  workflows:
    repair:
      steps:
        drain: { target: web, activities: [ call_operation: Care.drain ], on_success: [ fix ] }
        fix: { target: db, activities: [ call_operation: Care.fix ], on_success: [ enable ], on_failure: [ undo ] }
        enable: { target: web, activities: [ call_operation: Care.enable ] }
        undo: { target: web, activities: [ call_operation: Care.undo ] }
  policies:
    - care:
        type: tosca.policies.Root
        targets: [ web ]
        triggers:
          repair: { event: repair, action: [ inline: repair ] }
          drain: { event: drain, action: [ call_operation: Care.drain ] }
";

fn deployed() -> (Site, Engine) {
    let site = Site::new(SHOP);
    site.write("fix.sh", FIX);
    site.write("configure.sh", "");
    site.write("delete.sh", FIX);
    let engine = Engine::ready(&site, "--deploy");
    site.write("acts", "");
    (site, engine)
}

fn acts(site: &Site) -> String {
    site.lines("acts").join(", ").replace("Care.", "").replace("Standard.", "")
}

/// Returns the id of the trigger's run.
fn begin_repair(site: &Site, engine: &Engine) -> String {
    assert_eq!(engine.post("/v1/events", r#"{"event":"repair"}"#).0, 202);
    wait_until("the fix", || acts(site) == "web drain, db fix");
    site.history("run").iter().find(|it| it["trigger"] == "repair").unwrap()["id"]
        .as_str()
        .unwrap()
        .to_owned()
}

fn end_of(site: &Site, id: &str) -> String {
    let status = || site.records(&format!("runs show {id}"))[0]["status"].as_str().unwrap().to_owned();
    wait_until("its end", || !["queued", "running"].contains(&&*status()));
    status()
}

fn resized(site: &Site) {
    site.write(
        "next.yaml",
        format!(
            "{HEAD}{}",
            SHOP.replace("web: { type: Part }", "web: { type: Part, properties: { size: 2 } }")
        ),
    );
}

#[test]
fn a_crash_leads_to_on_failure_and_a_retry_does_only_what_is_left() {
    let (site, engine) = deployed();
    let id = begin_repair(&site, &engine);
    drop(engine);
    site.cuelight("pause --node db").ok();
    site.cuelight("runs list").ok();
    assert_eq!(acts(&site), "web drain, db fix");
    let _engine = Engine::ready(&site, "");
    assert_eq!(end_of(&site, &id), "failed");
    site.write("go", "");
    site.run(&format!("cuelight resume --node db; cuelight runs retry {id}")).ok();
    assert_eq!(acts(&site), "web drain, db fix, web undo, db fix, web enable");
}

#[test]
fn a_workflow_goes_on_after_a_stop_and_a_reload_and_waits_for_a_pause() {
    let (site, mut engine) = deployed();
    let id = begin_repair(&site, &engine);
    resized(&site);
    site.run("cuelight reload next.yaml; cuelight pause --node web").ok();
    engine.terminate();
    site.write("go", "");
    assert_eq!(engine.exit_code(), Some(0));
    let _engine = Engine::ready(&site, "");
    assert_has(&site.cuelight("runs list --status queued").ok(), "paused the node web");
    site.cuelight("resume --node web").ok();
    assert_eq!([end_of(&site, &id), acts(&site)], ["succeeded", "web drain, db fix, web enable"]);
}

#[test]
fn a_cancel_ends_the_workflow_with_no_further_step() {
    let (site, engine) = deployed();
    let id = begin_repair(&site, &engine);
    site.cuelight(&format!("runs cancel {id}")).ok();
    assert_eq!(columns(&site.history("run")[2..], &["status"]), ["cancelled", "succeeded", "cancelled"]);
    assert_eq!(acts(&site), "web drain, db fix");
}

#[test]
fn an_update_outlives_its_client_and_its_engine_and_holds_a_heal_until_its_end() {
    let (site, mut engine) = deployed();
    resized(&site);
    let mut client = site.command("exec cuelight update next.yaml 2>/dev/null").spawn().unwrap();
    wait_until("the teardown", || acts(&site) == "web delete");
    client.kill().and_then(|()| client.wait()).unwrap();
    assert_eq!(engine.post("/v1/events", r#"{"event":"drain"}"#).0, 202);
    engine.terminate();
    site.write("go", "");
    assert_eq!(engine.exit_code(), Some(0));
    let engine = Engine::ready(&site, "");
    wait_until("the heal", || acts(&site).contains("drain"));
    assert_eq!(acts(&site), "web delete, web create, web drain");
    drop(engine);
    let _engine = Engine::ready(&site, "");
    assert_eq!(site.query("web:size"), "2");
}

#[test]
fn the_next_owner_finishes_an_update_from_the_files_that_came_with_it() {
    let site = Site::new(SHOP);
    let nats = Nats::running(NEWEST);
    [("fix.sh", FIX), ("configure.sh", ""), ("delete.sh", FIX)]
        .iter()
        .for_each(|(name, text)| site.write(name, text));
    let mut first = member(&site, &nats.url(), "a", "service.yaml --deploy");
    let _second = member(&site, &nats.url(), "b", "");
    site.cuelight("reload -p a").ok();
    site.write("acts", "");
    site.write("configure.sh", "echo new configure >>$SITE/acts");
    let mut client = site.command("exec cuelight update -p b 2>/dev/null").spawn().unwrap();
    wait_until("the teardown", || !acts(&site).is_empty());
    site.write("configure.sh", "exit 1");
    first.terminate();
    site.write("go", "");
    assert_eq!(first.exit_code(), Some(0));
    wait_until("the deployment", || acts(&site).matches("new configure").count() == 2);
    assert_eq!([acts(&site).matches("delete").count(), acts(&site).matches("create").count()], [2, 2]);
    assert!(!client.wait().unwrap().success());
    let caches = || std::fs::read_dir(site.path("b/artifacts")).unwrap().count();
    wait_until("the old scripts to go", || caches() == 1);
}

#[test]
fn no_reload_hides_a_change_from_update() {
    let (site, _engine) = deployed();
    site.write("go", "");
    resized(&site);
    site.run("cuelight reload next.yaml; cuelight update").ok();
    assert_eq!(acts(&site), "web delete, web create");
    site.write("configure.sh", "true");
    site.cuelight("reload").ok();
    assert_eq!(site.records("diff")[0]["nodes"].as_object().unwrap().len(), 2);
    site.write(
        "bare.yaml",
        format!("{HEAD}topology_template: {{ node_templates: {{ db: {{ type: tosca.nodes.Root }} }} }}"),
    );
    assert_has(&site.cuelight("reload bare.yaml").refused(), "lacks nodes that are deployed (web)");
}

#[test]
fn an_operation_cannot_update_its_own_node() {
    let (site, _engine) = deployed();
    resized(&site);
    site.write("log.sh", "cuelight update next.yaml");
    let ran = site.cuelight("notify -e drain -v");
    assert_has(&(ran.out + &ran.err), "whose operation has asked for it");
}

#[test]
fn a_node_that_gains_or_loses_a_relationship_is_wired_and_keeps_running() {
    let template = |count: usize| {
        format!(
            "tosca_definitions_version: tosca_2_0
interface_types:
  Standard: {{ operations: {{ create: {{}}, delete: {{}} }} }}
  Configure: {{ operations: {{ add_target: {{}}, remove_target: {{}} }} }}
capability_types: {{ Web: {{}} }}
relationship_types:
  Routes: {{ interfaces: {{ Configure: {{ type: Configure, operations: {{ add_target: log.sh, remove_target: log.sh }} }} }} }}
node_types:
  Part: {{ interfaces: {{ Standard: {{ type: Standard, operations: {{ create: log.sh, delete: log.sh }} }} }} }}
  Server: {{ derived_from: Part, capabilities: {{ web: Web }} }}
  Balancer: {{ derived_from: Part, requirements: [ backend: {{ capability: Web, relationship: Routes }} ] }}
service_template:
  node_templates:
    front: {{ type: Balancer, requirements: [ {} ] }}
{}",
            (0..count).map(|it| format!("backend: web{it}")).collect::<Vec<_>>().join(", "),
            (0..count).map(|it| format!("    web{it}: {{ type: Server }}\n")).collect::<String>(),
        )
    };
    let site = Site::new(&template(1));
    site.cuelight("deploy service.yaml").ok();
    for (count, expected) in
        [(2, "web1 create, front Configure.add_target"), (1, "front Configure.remove_target, web1 delete")]
    {
        site.write("acts", "");
        site.write("service.yaml", template(count));
        site.cuelight("update").ok();
        assert_eq!(acts(&site), expected);
    }
}

#[test]
fn an_edited_script_or_a_new_start_voids_an_approval_and_the_alert_asks_again() {
    let site = Site::new(&guarded("approval: true"));
    let engine = Engine::ready(&site, "");
    let mut firing = alert("work", "node", "web-1");
    let send = |alert: &serde_json::Value| {
        assert_eq!(engine.post("/v1/alertmanager?wait=true", &group(std::slice::from_ref(alert))).0, 200)
    };
    send(&firing);
    site.write("work.sh", "true");
    site.cuelight("reload").ok();
    send(&firing);
    firing["startsAt"] = "2020-01-02T00:00:00Z".into();
    send(&firing);
    let runs = columns(&site.history("run"), &["status", "reason"]);
    assert_eq!(
        runs[..2],
        ["cancelled the template changed before its turn", "cancelled the alert has begun again"]
    );
    assert!(runs.len() == 3 && runs[2].starts_with("queued awaits approval"), "{runs:?}");
}

#[test]
fn a_workflow_that_has_begun_finishes_under_its_own_version_through_a_reload_and_a_restart() {
    for restarts in [false, true] {
        let (site, mut engine) = deployed();
        let id = begin_repair(&site, &engine);
        let edited = site
            .read("service.yaml")
            .replace("enable: log.sh", "enable: gone.sh")
            .replace("Care.enable ]", "Care.undo ]");
        site.write("gone.sh", "exit 1");
        site.write("service.yaml", edited.replace("repair: { event: repair,", "mend: { event: repair,"));
        if restarts {
            engine.terminate();
            engine.wait_for_log("stopping");
            site.write("go", "");
            engine.exit_code();
            engine = Engine::ready(&site, "");
        } else {
            assert_has(&site.cuelight("reload").ok(), "now version 2");
            site.write("go", "");
        }
        assert_eq!(end_of(&site, &id), "succeeded");
        assert_eq!(acts(&site), "web drain, db fix, web enable");
        site.write("acts", "");
        engine.post("/v1/events?wait=true", r#"{"event":"repair"}"#);
        assert_eq!(acts(&site), "web drain, db fix, web undo");
        assert_eq!(columns(&site.records("replay"), &["trigger"]), ["repair", "mend"]);
    }
}

#[test]
fn a_deploy_workflow_goes_on_from_its_last_step() {
    let site = Site::new(
        &SHOP.replace("  workflows:\n    repair:", "  workflows:\n    deploy:").replace("inline: repair", ""),
    );
    site.write("fix.sh", FIX);
    ["configure.sh", "delete.sh"].iter().for_each(|it| site.write(it, ""));
    let mut engine = Engine::spawn(&site, "--deploy");
    wait_until("the fix", || acts(&site) == "web drain, db fix");
    engine.terminate();
    engine.wait_for_log("stopping");
    site.write("go", "");
    engine.exit_code();
    assert_eq!(acts(&site), "web drain, db fix");
    let _engine = Engine::ready(&site, "--deploy");
    assert_eq!(acts(&site), "web drain, db fix, web enable");
    assert_eq!(site.attribute("db state"), "started");
}
