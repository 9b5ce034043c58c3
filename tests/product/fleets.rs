//! Nodes that are added and removed at run time.

use crate::cluster::member;
use crate::support::alerts::{alert, group};
use crate::support::engine::{Engine, answer, client};
use crate::support::nats::{NEWEST, Nats};
use crate::support::site::Site;
use crate::support::{assert_has, columns, wait_until};

const POOL: &str = r#"
node_types:
  Server:
    derived_from: tosca.nodes.Compute
    attributes:
      cpu: { type: integer, default: 0 }
      busy: { type: boolean, default: { $expr: "cpu > 90" } }
    interfaces:
      Care:
        operations:
          work: { implementation: { primary: work.sh, operation_host: ORCHESTRATOR } }
  Balancer:
    derived_from: tosca.nodes.Root
    attributes:
      size: { type: integer, default: { $expr: "count(web)" } }
relationship_types:
  Balances:
    derived_from: tosca.relationships.DependsOn
    interfaces:
      Configure:
        inputs: { peer: { value: { get_attribute: [ TARGET, tosca_id ] } } }
        operations: { add_target: wire.sh, remove_target: wire.sh }
topology_template:
  node_templates:
    web: { type: Server }
    front:
      type: Balancer
      requirements: [ dependency: { node: web, relationship: Balances } ]
  groups:
    hot: { type: tosca.groups.Root, members: [ "nodes(. is_a Server & busy)" ] }
  policies:
    - fleet: { type: cuelight.policies.Discovery, targets: [ web ], properties: { max_nodes: 4 } }
    - care:
        type: cuelight.policies.Guard
        targets: [ web ]
        properties: { max_unavailable: 1, cooldown: 1 h }
        triggers:
          work: { event: work, action: [ call_operation: Care.work, call_operation: Care.work ] }
    - cool:
        type: tosca.policies.Root
        targets: [ hot ]
        triggers:
          cool: { event: check, action: [] }
    - watch:
        type: tosca.policies.Root
        targets: [ web ]
        triggers:
          down: { event: Down, action: [] }
          held: { event: sample, condition: "held_for(cpu > 90, 5 m)", action: [] }
          quiet: { event: beat, condition: "silent_for(beat, 1 h)", action: [] }
"#;

fn pool() -> Site {
    let site = Site::new(POOL);
    site.write("wire.sh", "echo \"$CUELIGHT_OPERATION $peer\" >>wired");
    site.write("work.sh", "bash log.sh; until [ -e go ]; do sleep 0.05; done; [ ! -e bad ]");
    site
}

fn add(site: &Site, name: &str, flags: &str) {
    site.cuelight(&format!("nodes add {name} --template web {flags}")).ok();
}

fn decided(site: &Site, flags: &str) -> Vec<String> {
    columns(&site.records(&format!("notify {flags}")), &["node", "outcome"])
}

#[test]
fn added_nodes_join_sets_expressions_and_relationships_in_the_order_of_their_coming() {
    let site = pool();
    site.cuelight("deploy service.yaml").ok();
    assert_eq!(columns(&site.records("nodes"), &["name"]), ["front"]);
    add(&site, "z", "--set cpu=95");
    add(&site, "a", "");
    add(&site, "m", "--set cpu=99");
    assert_eq!(
        columns(&site.records("nodes list"), &["name", "state"]),
        ["z started", "a started", "m started", "front started"]
    );
    assert_eq!(decided(&site, "-e check"), ["z fired", "m fired"]);
    assert_eq!(decided(&site, "-e Down --node web"), ["z fired", "a fired", "m fired"]);
    assert_eq!(
        [site.attribute("front size"), site.attribute("a tosca_id"), site.attribute("a tosca_name")],
        ["3", "a", "web"]
    );
    assert_eq!(
        [site.query("sum(web, cpu)"), site.query("m:busy"), site.query("count(get_nodes_of_type(Server))")],
        ["194", "true", "3"]
    );

    site.cuelight("nodes remove z --reason 'old disks'").ok();
    let wired = ["add_target z", "add_target a", "add_target m", "remove_target z"];
    assert_eq!(site.lines("wired"), wired.map(|it| format!("Configure.{it}")));
    assert_eq!(site.attribute("front size"), "2");
    assert_has(&site.cuelight("why cool z").ok(), "fired");
    assert_has(&site.cuelight("history").ok(), "removed z: old disks");
    add(&site, "z", "");
    assert_eq!(decided(&site, "-e check"), ["m fired"]);
    let replayed = columns(&site.records("replay"), &["trigger", "node"]);
    assert_eq!(replayed, ["cool z", "cool m", "down z", "down a", "down m", "cool m"]);

    site.cuelight("update").ok();
    assert_eq!((site.lines("wired").len(), site.attribute("front size")), (5, "3".to_owned()));
    site.cuelight("undeploy").ok();
    site.cuelight("deploy").ok();
    assert_eq!(columns(&site.records("nodes"), &["name"]), ["front"]);
}

#[test]
fn a_node_that_cannot_be_added_or_removed_changes_nothing() {
    let site = pool();
    site.cuelight("deploy service.yaml --adopt").ok();
    ["a", "b", "c", "d"].iter().for_each(|name| add(&site, name, ""));
    for (command, cause) in [
        ("add e --template web", "limit of 4 instances"),
        ("add e --template wbe", "did you mean `web`"),
        ("add e --template front", "no discovery policy"),
        ("add front --template web", "already has something named"),
        ("add hot --template web", "already has something named"),
        ("add 'a b' --template web", "no name for a node"),
        ("add a --template web --set cpu=1 --set busy=perhaps", "the node `a`"),
        ("remove front", "written in the template"),
        ("remove a nobody", "unknown node `nobody`"),
    ] {
        assert_has(&site.cuelight(&format!("nodes {command}")).refused(), cause);
    }
    assert_eq!([site.attribute("front size"), site.attribute("a cpu")], ["4", "0"]);
    for (from, to, cause) in [
        (
            "web: { type: Server }",
            "web: { type: Server }\n    app: { type: tosca.nodes.SoftwareComponent, requirements: [ host: web ] }",
            "takes one host",
        ),
        ("targets: [ web ], properties", "targets: [ hot ], properties", "targets a node template"),
    ] {
        assert_has(&Site::new(&POOL.replace(from, to)).problems(), cause);
    }
}

#[test]
fn a_removed_node_finishes_its_step_and_keeps_its_cooldown_and_the_slot_of_its_failure() {
    let site = pool();
    let engine = Engine::ready(&site, "");
    ["a", "b"].iter().for_each(|name| add(&site, name, ""));
    engine.post("/v1/events", r#"{"event":"work"}"#);
    wait_until("the first step", || site.lines("acts").len() == 1);
    site.cuelight("nodes remove a").ok();
    assert_has(&site.cuelight("nodes add a --template web").refused(), "being removed");
    assert_eq!(engine.get("/v1/nodes/a").0, 404);
    site.write("bad", "");
    site.write("go", "");
    let runs = || {
        columns(
            &site.history("run").into_iter().filter(|it| it["trigger"] == "work").collect::<Vec<_>>(),
            &["node", "status"],
        )
    };
    wait_until("its end", || runs() == ["a failed", "b queued"]);

    drop(engine);
    let _engine = Engine::ready(&site, "");
    assert_eq!(runs(), ["a failed", "b queued"]);
    site.run("rm bad").ok();
    site.cuelight("resume --node a").ok();
    wait_until("the other node", || runs() == ["a failed", "b succeeded"]);
    add(&site, "a", "");
    assert_has(&site.records("notify -e work --node a")[0]["reason"].to_string(), "cooldown");
    let failed = site.history("run").into_iter().find(|it| it["status"] == "failed").unwrap();
    assert_has(&site.cuelight(&format!("runs retry {}", failed["id"])).refused(), "has changed since");
}

#[test]
fn the_api_keeps_a_fleet_through_a_reload_and_a_takeover() {
    let site = pool();
    let nats = Nats::running(NEWEST);
    let first = member(&site, &nats.url(), "first", "service.yaml");
    let second = member(&site, &nats.url(), "second", "");
    let put = |name: &str, body: &str| {
        answer(client().put(format!("{}/v1/nodes/{name}", second.url())).body(body.to_owned())).0
    };
    let delete = |name: &str| answer(client().delete(format!("{}/v1/nodes/{name}", second.url()))).0;
    let fired = || {
        let report =
            second.post("/v1/alertmanager?wait=true", &group(&[alert("Down", "node", "192.0.2.7:9100")])).1;
        columns(report["decisions"].as_array().unwrap(), &["node"])
    };
    let body = r#"{"template":"web","attributes":{"private_address":"192.0.2.7"}}"#;
    assert_eq!(fired(), [""; 0]);
    assert_eq!(
        [
            put("shop%2Fa", body),
            put("b", r#"{"template":"web"}"#),
            put("c", "{}"),
            put("c", r#"{"template":"x"}"#)
        ],
        [200, 200, 400, 422]
    );
    // The alert that came first was decided when its node came.
    assert_eq!(
        columns(&site.records("history -p first --kind decision"), &["node", "outcome"])[0],
        "shop/a fired"
    );
    assert_eq!(fired(), [""; 0]);
    assert_eq!([delete("shop%2Fa"), delete("nobody"), delete("front")], [200, 404, 409]);
    wait_until("room for its name", || put("shop%2Fa", body) == 200);
    assert_eq!(fired(), ["shop/a"]);

    site.write("service.yaml", site.read("service.yaml").replace("max_nodes: 4", "max_nodes: 5"));
    site.cuelight("reload -p first service.yaml").ok();
    let listed = || columns(second.get("/v1/nodes").1.as_array().unwrap(), &["name"]);
    wait_until("the standby", || {
        listed() == ["b", "shop/a", "front"] && second.get("/v1/nodes/front").1["attributes"]["size"] == 2
    });
    drop(first);
    wait_until("the takeover", || delete("b") == 200);
    wait_until("the view", || {
        listed() == ["shop/a", "front"] && second.get("/v1/nodes/front").1["attributes"]["size"] == 1
    });
    assert_eq!(fired(), [""; 0]);
    assert_eq!(second.get("/v1/topology").1["relationships"][0]["target"], "shop/a");
}

#[test]
fn spans_and_silences_begin_when_a_node_comes_and_end_when_it_goes() {
    let site = pool();
    site.write(
        "service.test.yaml",
        "template: service.yaml
tests:
  - name: a node that returns is a new one
    strict: true
    steps:
      - { at: 2h, add_nodes: { a: { template: web, cpu: 95 }, b: { template: web } } }
      - { after: 5m, event: sample, nodes: [ a ], expect: [ { trigger: held, node: a, outcome: fired } ] }
      - { remove_nodes: [ a ], add_nodes: { c: { template: web } } }
      - { add_nodes: { a: { template: web, cpu: 95 } } }
      - { after: 1m, event: sample, nodes: [ a ], expect: [ { trigger: held, node: a, outcome: pending } ] }
      - { at: 3h, remove_nodes: [ c ], expect: [ { trigger: quiet, node: b, outcome: fired } ] }
      - { at: 4h, expect: [ { trigger: quiet, node: a, outcome: fired } ] }
",
    );
    site.cuelight("test").ok();
    site.write("service.test.yaml", site.read("service.test.yaml").replace("node: b,", "node: d,"));
    assert_has(&site.cuelight("test").refused(), "unknown node `d`");
}

#[test]
fn nodes_are_paged_searched_and_counted_as_they_change() {
    let site = pool();
    let engine = Engine::ready(&site, "");
    for name in ["c", "a", "b"] {
        add(&site, name, &format!(r#"--set 'labels={{"zone":"zone-{name}"}}'"#));
    }
    site.run("cuelight nodes remove a; cuelight attr set b state error; cuelight reload").ok();
    let page = |query: &str| {
        columns(engine.get(&format!("/v1/nodes?{query}")).1.as_array().unwrap(), &["name"]).join(" ")
    };
    assert_eq!(
        ["limit=2", "after=b", "search=SERVER+error", "search=zone-c"].map(page),
        ["c b", "front", "b", "c"]
    );
    assert_eq!(engine.get("/v1/nodes?after=a").0, 404);
    let counts =
        columns(engine.get("/v1/status").1["node_counts"].as_array().unwrap(), &["type", "state", "count"]);
    assert_eq!(counts, ["Balancer started 1", "Server error 1", "Server started 1"]);
}

#[test]
fn a_node_of_a_large_fleet_has_a_chart_of_its_updates_and_firings() {
    let site = Site::new(
        "
node_types:
  Server: { attributes: { free: { type: scalar-unit.size } } }
topology_template:
  node_templates:
    web: { type: Server }
  policies:
    - fleet: { type: cuelight.policies.Discovery, targets: [ web ], properties: { file: targets.json } }
    - care:
        type: tosca.policies.Root
        triggers: { prune: { event: check, condition: free < 2 GB, action: [] } }
",
    );
    let targets: Vec<String> = (0..=20_000).map(|it| format!("web-{it}")).collect();
    site.write("targets.json", serde_json::json!([{ "targets": targets }]).to_string());
    let engine = Engine::ready(&site, "");
    wait_until("all are found", || engine.get("/v1/nodes/web-20000").0 == 200);
    for (node, free) in [("web-7", "9 GB"), ("web-8", "1 GB"), ("web-7", "no size"), ("web-7", "1 GB")] {
        let envelope = serde_json::json!({ "event": "check", "nodes": [node], "attributes": { node: { "free": free } } });
        engine.post("/v1/events", &envelope.to_string());
    }
    let chart = engine.get("/v1/nodes/web-7/chart").1;
    let series = &chart["series"]["free"];
    let points: Vec<_> = series["points"].as_array().unwrap().iter().map(|it| &it[2]).collect();
    assert_eq!(points, ["9 GB", "1 GB"]);
    assert_eq!(series["thresholds"][0]["text"], "< 2 GB");
    assert_eq!(columns(chart["firings"].as_array().unwrap(), &["trigger"]), ["care/prune"]);
}
