//! Fleets that a source lists.

use serde_json::json;

use crate::cluster::member;
use crate::support::alerts::{alert, group};
use crate::support::engine::Engine;
use crate::support::nats::{NEWEST, Nats, SERVERS, free_port};
use crate::support::peer::Peer;
use crate::support::prometheus::prometheus;
use crate::support::receiver::{Receiver, reply};
use crate::support::site::Site;
use crate::support::{assert_has, columns, wait_until};

const QUICK: &str = "refresh: 300 ms, remove_after: 1 s";

fn fleet(properties: &str) -> Site {
    Site::new(&format!(
        "
topology_template:
  node_templates:
    hosts: {{ type: tosca.nodes.Root }}
    own: {{ type: tosca.nodes.Root }}
  policies:
    - fleet: {{ type: cuelight.policies.Discovery, targets: [ hosts ], properties: {{ {properties} }} }}
    - care:
        type: tosca.policies.Root
        targets: [ hosts ]
        triggers:
          mend: {{ event: Down, action: [ run: {{ implementation: {{ primary: log.sh, operation_host: ORCHESTRATOR }} }} ] }}
"
    ))
}

fn targets(names: &[&str]) -> String {
    json!([{ "targets": names, "labels": { "zone": "eu" } }]).to_string()
}

#[track_caller]
fn wait_for_nodes(site: &Site, names: &[&str]) {
    wait_until(&names.join(" "), || site.node_names().iter().filter(|it| *it != "own").eq(names));
}

fn alarm(engine: &Engine, name: &str, node: &str) {
    let mut alert = alert("Down", "node", node);
    alert["labels"]["round"] = name.into();
    assert_eq!(engine.post("/v1/alertmanager", &group(&[alert])).0 / 100, 2);
}

/// `list` makes the source list exactly those hosts. `first` is there from the start.
fn comes_and_goes(site: &Site, engine: &Engine, [first, second]: [&str; 2], list: impl Fn(&[&str])) {
    let acted_on =
        || site.lines("acts").iter().map(|it| it.split(' ').next().unwrap().to_owned()).collect::<Vec<_>>();
    wait_for_nodes(site, &[first]);
    alarm(engine, "early", second);
    list(&[first, second]);
    wait_until("the early alert is acted on", || acted_on() == [second]);
    list(&[first]);
    wait_for_nodes(site, &[first]);
    alarm(engine, "late", second);
    alarm(engine, "late", first);
    wait_until("the one that stayed is acted on", || acted_on().len() > 1);
    assert_eq!(acted_on(), [second, first]);
    let fields = ["trigger", "node", "outcome"];
    assert_eq!(columns(&site.records("replay"), &fields), columns(&site.history("decision"), &fields));
}

#[test]
fn hosts_come_and_go_with_an_ansible_inventory() {
    let site = fleet(&format!("ansible: hosts.ini, variables: [ zone ], {QUICK}"));
    let list = |names: &[&str]| {
        site.write("hosts.ini", format!("[web]\n{}\n[web:vars]\nzone=eu\npassword=hush\n", names.join("\n")))
    };
    list(&["a"]);
    let engine = Engine::ready(&site, "");
    comes_and_goes(&site, &engine, ["a", "b"], list);
    assert_eq!(site.query("a:labels.zone"), "eu");
    assert!(!site.cuelight("attr get a").ok().contains("hush"));
    site.write("hosts.ini", "[web\n");
    site.wait_for_history("unreachable");
    assert_eq!(site.query("a:missing"), "false");
}

#[test]
fn hosts_come_and_go_with_prometheus_and_its_restart_loses_none() {
    let port = free_port();
    let site = fleet(&format!("prometheus: 'http://127.0.0.1:{port}', {QUICK}"));
    let scraped = free_port();
    let list = |names: &[&str]| {
        let targets: Vec<String> = names.iter().map(|it| format!("{it}:{scraped}")).collect();
        site.write("targets.json", json!([{ "targets": targets }]).to_string());
    };
    list(&["127.0.0.2"]);
    site.write("prometheus.yml", "scrape_configs: [ { job_name: web, file_sd_configs: [ { files: [ targets.json ], refresh_interval: 1s } ] } ]");
    let server = prometheus(&site, port);
    let engine = Engine::ready(&site, "");
    comes_and_goes(&site, &engine, ["127.0.0.2", "127.0.0.3"], list);
    drop(server);
    let is_up = || engine.get("/v1/status").1["connections"][0]["trouble"].is_null();
    wait_until("it notices", || !is_up());
    let _server = prometheus(&site, port);
    wait_until("it works again", is_up);
    assert!(!site.cuelight("history").ok().contains("removed 127.0.0.2"));
    assert_eq!(site.attribute("127.0.0.2 missing"), "false");
}

#[test]
fn hosts_come_and_go_with_a_bucket() {
    for server in SERVERS {
        let site = fleet(&format!("nats_kv: {{ bucket: hosts }}, {QUICK}"));
        let nats = Nats::running(server);
        let peer = Peer::of(&nats.url());
        peer.create_bucket("hosts");
        let list = |names: &[&str]| {
            peer.delete_key("hosts", "b");
            names
                .iter()
                .for_each(|it| peer.publish(&format!("$KV.hosts.{it}"), r#"{"labels":{"zone":"eu"}}"#));
        };
        list(&["a"]);
        let engine = Engine::ready(&site, &format!("--nats {}", nats.url()));
        comes_and_goes(&site, &engine, ["a", "b"], list);
        peer.publish("$KV.hosts.a", "{ broken");
        site.wait_for_history("`a`: its value is not JSON");
        assert_eq!(site.query("a:labels.zone"), "eu");
    }
}

#[test]
fn a_file_that_is_rewritten_emptied_or_missing_loses_no_node() {
    let site = fleet(&format!("file: targets.json, {QUICK}"));
    site.write("targets.json", targets(&["a:9100"]));
    let engine = Engine::ready(&site, "");
    comes_and_goes(&site, &engine, ["a", "b"], |names| site.write("targets.json", targets(names)));
    let is_up = || engine.get("/v1/status").1["connections"][0]["trouble"].is_null();
    for damage in [": >targets.json", "echo '[{\"targ' >targets.json", "rm targets.json"] {
        site.run(damage).ok();
        wait_until(damage, || !is_up());
        assert_eq!(site.attribute("a missing"), "false");
        site.write("targets.json", format!("\u{feff}{}\r\n\r\n", targets(&["a"])));
        wait_until("it works again", is_up);
    }
    assert_eq!(site.cuelight("history").ok().matches("removed ").count(), 1);
}

#[test]
fn a_missing_nodes_run_waits_for_its_return_and_a_refresh_with_no_news_stores_nothing() {
    let site = fleet("url: URL, refresh: 100 ms");
    let path = site.path("targets.json");
    let source = Receiver::answering(move |_, _| reply(std::fs::read_to_string(&path).unwrap()));
    site.replace("URL", &format!("'{}'", source.url));
    site.write("targets.json", targets(&["a:1", "a:2", "b:1"]));
    let engine = Engine::ready(&site, "");
    wait_for_nodes(&site, &["a", "b"]);
    site.write("targets.json", "[]");
    wait_until("it is missing", || site.attribute("a missing") == "true");
    alarm(&engine, "first", "a");
    assert_eq!(columns(&site.records("runs"), &["node", "status"]), ["a queued"]);
    site.write("targets.json", targets(&["a:1", "b:1"]));
    wait_until("it has run", || columns(&site.records("runs"), &["status"]) == ["succeeded"]);
    let after_refreshes = || {
        let asked = source.all().len();
        wait_until("it has asked again", || source.all().len() > asked + 10);
        site.run("cat .cuelight/*.db* | md5sum").ok()
    };
    after_refreshes();
    assert_eq!(after_refreshes(), after_refreshes());
}

#[test]
fn bad_items_are_skipped_by_name_and_change_nothing_that_is_there() {
    let site = fleet(&format!("file: targets.json, name: 'item:labels.name', max_nodes: 6, {QUICK}"));
    let list = |names: &[&str]| {
        let item = |(at, name)| json!({ "targets": [format!("h{at}")], "labels": { "name": name } });
        site.write("targets.json", json!(names.iter().enumerate().map(item).collect::<Vec<_>>()).to_string());
    };
    list(&["a"]);
    let _engine = Engine::ready(&site, "");
    wait_for_nodes(&site, &["a"]);
    list(&["a", "a", "own", "../etc", "-oProxyCommand=x", "b"]);
    wait_for_nodes(&site, &["a", "b"]);
    for part in ["calls them both `a`", "`own`", "../etc", "-oProxyCommand"] {
        site.wait_for_history(part);
    }
    assert_eq!(site.attribute("a private_address"), "h0");
    list(&["c", "d", "e", "f", "g", "h", "i"]);
    site.wait_for_history("over its `max_nodes` of 6");
    assert_eq!(site.node_names(), ["a", "b", "own"]);
}

#[test]
fn an_event_makes_its_node_which_goes_when_it_has_been_quiet() {
    fleet("from_events: 'g[0-9]+', remove_after: 1 h").passes(
        "
  - name: a gateway comes, stays while it talks, and goes
    steps:
      - { event: Down, nodes: [ g1 ], expect: [ node: g1 ] }
      - { event: Down, nodes: [ g1x ], expect: [ notice: unknown_node ] }
      - { after: 50m, event: Down, nodes: [ g1, g2 ], expect: [ { trigger: mend, count: 2 } ] }
      - { after: 50m, event: Down, nodes: [ g2 ] }
      - { after: 30m, event: Down, nodes: [ hosts ], expect: [ node: g2 ], forbid: [ node: g1 ] }",
    );
}

#[test]
fn only_the_owner_asks_and_a_takeover_changes_no_node() {
    let source = Receiver::answering(|_, _| reply(targets(&["a", "b"])));
    let nats = Nats::running(NEWEST);
    let site = fleet(&format!("url: '{}', refresh: 1 h", source.url));
    let [owner, mut standby] = ["x", "y"].map(|name| member(&site, &nats.url(), name, "service.yaml"));
    wait_until("the standby has them", || site.records("nodes -p y").len() == 3);
    assert_eq!(source.all().len(), 1);
    drop(owner);
    standby.wait_for_log("owning the service");
    wait_until("the new owner asks", || source.all().len() == 2);
    alarm(&standby, "first", "b");
    wait_until("it acts", || site.lines("acts").len() == 1);
    let history = site.cuelight("history -p y").ok();
    assert_eq!(history.matches("added ").count(), 1, "{history}");
    assert_has(&site.cuelight(&format!("status --nats {}", nats.url())).ok(), "fleet");
}

#[test]
fn a_balancer_that_follows_drops_a_backend_while_it_is_ill() {
    let site = Site::new(
        r#"
node_types:
  Web: { derived_from: tosca.nodes.Root, attributes: { ill: { type: boolean, default: false } } }
relationship_types:
  Routes:
    derived_from: tosca.relationships.DependsOn
    interfaces:
      Configure:
        inputs: { peer: { value: { get_attribute: [ TARGET, tosca_id ] } } }
        operations: { add_target: wire.sh, remove_target: wire.sh }
topology_template:
  node_templates:
    web: { type: Web }
    front:
      type: tosca.nodes.Root
      metadata: { cuelight.follow: true }
      requirements: [ dependency: { targets: "nodes(. is_a Web & !ill)", relationship: Routes } ]
  policies: [ fleet: { type: cuelight.policies.Discovery, targets: [ web ] } ]
"#,
    );
    site.write("wire.sh", "echo \"${CUELIGHT_OPERATION#*.} $peer\" >>wired");
    site.run(
        "cuelight deploy service.yaml; cuelight nodes add a --template web; cuelight nodes add b --template web --set ill=true
        cuelight attr set a ill true; cuelight attr set b ill false; cuelight nodes remove b",
    )
    .ok();
    assert_eq!(site.lines("wired"), ["add_target a", "remove_target a", "add_target b", "remove_target b"]);
}

#[test]
fn the_first_listing_does_not_wait_for_a_refresh() {
    // Which half of the task begins is a matter of chance.
    for _ in 0..8 {
        let site = fleet("file: targets.json, refresh: 1 h");
        site.write("targets.json", targets(&["a"]));
        let _engine = Engine::ready(&site, "");
        wait_for_nodes(&site, &["a"]);
    }
}

#[test]
fn a_file_that_stays_the_same_still_undoes_changes_by_hand() {
    let site = Site::new(
        "
topology_template:
  node_templates:
    web: { type: Compute }
  policies:
    - fleet:
        type: cuelight.policies.Discovery
        targets: [ web ]
        properties: { file: targets.json, refresh: 1 s, remove_after: 2 s }
",
    );
    site.write("targets.json", r#"[{"targets": ["listed"]}]"#);
    let _engine = Engine::ready(&site, "");
    wait_until("it is found", || site.node_names() == ["listed"]);
    site.cuelight("nodes add stranger --template web").ok();
    wait_until("the stranger has gone", || site.node_names() == ["listed"]);
    site.cuelight("nodes remove listed").ok();
    wait_until("it is found again", || site.node_names() == ["listed"]);
}

#[test]
fn an_inventory_with_a_byte_order_mark_is_refused_and_not_misread() {
    let site = Site::new("");
    site.write("inventory", "\u{feff}web-1 ansible_connection=local\n");
    assert_has(&site.cuelight("init new --ansible inventory").refused(), "byte order mark");
    site.write(
        "service.yaml",
        "tosca_definitions_version: tosca_simple_yaml_1_3
topology_template:
  node_templates: { web: { type: Compute } }
  policies: [ fleet: { type: cuelight.policies.Discovery, targets: [ web ], properties: { ansible: inventory } } ]",
    );
    let _engine = Engine::ready(&site, "");
    site.wait_for_history("byte order mark");
    assert_eq!(site.node_names(), [""; 0]);
}

#[test]
fn a_list_that_is_far_too_long_is_given_up_before_its_end() {
    let site = fleet("file: targets.json, max_nodes: 5");
    let groups: Vec<_> = (0..100_100).map(|it| json!({ "targets": [format!("web-{it}")] })).collect();
    site.write("targets.json", json!(groups).to_string());
    assert_has(
        &site.cuelight("doctor service.yaml").out,
        "more than 100005 items, which is over its `max_nodes` of 5",
    );
}
