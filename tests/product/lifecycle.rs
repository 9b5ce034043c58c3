//! `deploy`, `undeploy` and `attr`.

use crate::support::site::{FLEET, Site};
use crate::support::{assert_has, columns};

const TIERS: &str = "
node_types:
  Part:
    derived_from: tosca.nodes.Root
    interfaces:
      Standard: { create: log.sh, configure: work.sh, start: log.sh, stop: log.sh, delete: log.sh }
topology_template:
  node_templates:
    app: { type: Part, requirements: [ dependency: db ] }
    db: { type: Part }
";

#[test]
fn nodes_come_up_after_what_they_require_and_go_down_before_it() {
    let site = Site::new(TIERS);
    site.cuelight("deploy service.yaml").ok();
    assert_eq!(site.attribute("app state"), "started");
    assert_has(&site.cuelight("deploy").ok(), "already deployed");
    site.cuelight("undeploy").ok();
    assert_eq!(
        site.read("acts").replace("Standard.", ""),
        "db create\ndb start\napp create\napp start\napp stop\napp delete\ndb stop\ndb delete\n"
    );
}

#[test]
fn a_failed_deployment_blocks_what_depends_on_it_and_can_go_on() {
    let site = Site::new(TIERS);
    site.write("work.sh", "echo no disk; exit 3");
    assert_has(&site.cuelight("deploy service.yaml").refused(), "no disk");
    assert_eq!(columns(&site.history("run"), &["node", "status"]), ["app cancelled", "db failed"]);
    assert_eq!(site.attribute("db state"), "error");
    site.write("work.sh", "");
    assert_has(&site.cuelight("deploy").refused(), "--resume");
    site.cuelight("deploy --resume").ok();
    assert_eq!(site.read("acts").replace("Standard.", ""), "db create\ndb start\napp create\napp start\n");
}

#[test]
fn adopted_nodes_are_only_forgotten_unless_asked() {
    let site = Site::adopted(TIERS);
    assert_eq!(site.attribute("db state"), "started");
    site.cuelight("undeploy").ok();
    assert_eq!(site.read("acts"), "");
    site.cuelight("deploy --adopt").ok();
    site.cuelight("undeploy --destroy-adopted").ok();
    assert_eq!(site.lines("acts").len(), 4);
}

#[test]
fn a_cycle_is_refused_before_anything_runs() {
    let site = Site::new(
        &TIERS.replace("db: { type: Part }", "db: { type: Part, requirements: [ dependency: app ] }"),
    );
    assert_has(&site.cuelight("deploy service.yaml").refused(), "app");
    assert_eq!(site.read("acts"), "");
}

#[test]
fn attributes_are_typed_and_kept() {
    let site = Site::adopted(FLEET);
    site.cuelight("attr set web-1 cpu 97").ok();
    site.cuelight("attr set web-1 private_address 10.0.0.7").ok();
    assert_has(&site.cuelight("attr set web-1 cpu high").refused(), "integer");
    assert_has(&site.cuelight("attr get wbe-1").refused(), "did you mean `web-1`?");
    assert_eq!(columns(&site.records("attr get web-1"), &["cpu", "private_address"]), ["97 10.0.0.7"]);
    assert_eq!(site.cuelight("attr get web-1 cpu --format yaml").ok(), "97\n");
    assert_has(&site.cuelight("history -p elsewhere").refused(), "no instance");
}
