//! `diff`, `update`, `info` and starting afresh.

use serde_json::json;

use crate::support::assert_has;
use crate::support::site::{HEAD, Site, guarded};

const TIERS: &str = "
node_types:
  Part:
    derived_from: tosca.nodes.Root
    properties: { size: { type: integer, default: 1 } }
    interfaces:
      Standard: { create: log.sh, delete: log.sh }
      Care: { operations: { look: log.sh } }
topology_template:
  node_templates:
    app: { type: Part, requirements: [ dependency: db ] }
    db: { type: Part }
    cache: { type: Part }
    old: { type: Part }
";

fn changed() -> String {
    let cache = "cache: { type: Part, interfaces: { Care: { look: work.sh } } }";
    let text = TIERS.replace("db: { type: Part }", "db: { type: Part, properties: { size: 2 } }");
    format!("{HEAD}{}", text.replace("old:", "new:").replace("cache: { type: Part }", cache))
}

#[test]
fn an_update_redeploys_what_changed_and_what_stands_on_it() {
    let site = Site::new(TIERS);
    site.cuelight("deploy service.yaml").ok();
    site.write("next.yaml", changed());
    let changed = json!({
        "db": { "properties": { "size": [1, 2] } },
        "cache": { "interfaces": { "Care": { "operations": { "look": { "primary": ["log.sh", "work.sh"] } } } } },
        "app": { "dependencies": ["db"] },
    });
    assert_eq!(
        site.records("diff next.yaml"),
        [json!({ "nodes": { "added": ["new"], "deleted": ["old"], "changed": changed } })]
    );
    site.write("acts", "");
    site.run("cuelight update next.yaml; cuelight update next.yaml; cuelight diff -f json -o left.json").ok();
    assert_eq!(
        site.lines("acts").join(", ").replace("Standard.", ""),
        "app delete, old delete, db delete, db create, new create, app create"
    );
    assert_eq!(site.read("left.json"), "{}\n");
}

#[test]
fn an_update_leaves_adopted_nodes_alone_unless_asked() {
    for (flag, acts) in [("", 1), ("--destroy-adopted", 6)] {
        let site = Site::adopted(TIERS);
        site.write("service.yaml", changed());
        site.cuelight(&format!("update {flag}")).ok();
        assert_eq!((site.lines("acts").len(), site.attribute("db size")), (acts, "2".to_owned()));
    }
}

#[test]
fn a_clean_state_deploys_again_and_info_follows() {
    let (site, status) = (Site::new(TIERS), |site: &Site| site.records("info")[0]["status"].clone());
    assert_eq!(status(&site), json!(null));
    site.run("cuelight deploy service.yaml; cuelight deploy -c -f").ok();
    assert_eq!((site.lines("acts").len(), status(&site)), (8, json!("deployed")));
    site.cuelight("undeploy -f").ok();
    assert_eq!(status(&site), "undeployed");
    assert_has(&site.cuelight("--shell-completion bash").ok(), "--clean-state");
}

#[test]
fn diff_shows_changed_triggers_and_guards_and_update_redeploys_nothing_for_them() {
    let site = Site::adopted(&guarded("cooldown: 1 m"));
    site.write("new.yaml", site.read("service.yaml").replace("1 m", "5 m").replace("90", "80"));
    let differences = &site.records("diff new.yaml")[0];
    assert_eq!(differences["nodes"], serde_json::Value::Null);
    assert_has(&differences["policies"]["heal"]["triggers"]["restart"]["condition"].to_string(), "80");
    assert_has(&differences["policies"]["care"].to_string(), "5 m");
    site.cuelight("update new.yaml").ok();
    assert_eq!(site.records("diff new.yaml"), [json!({})]);
    assert!(site.history("run").is_empty());
}
