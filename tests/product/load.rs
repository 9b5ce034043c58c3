//! No request and no template within the limits takes more than it holds.

use serde_json::json;

use crate::cluster::member;
use crate::support::engine::Engine;
use crate::support::nats::{NEWEST, Nats};
use crate::support::site::{FLEET, HEAD, Site, guarded};
use crate::support::{assert_has, columns, wait_until};

/// So many nodes, each reached by so many triggers that never fire.
fn fleet(nodes: usize, triggers: usize) -> Site {
    let triggers: String = (0..triggers)
        .map(|it| format!("t{it}: {{ event: e{it}, condition: 'cpu > 1', action: [] }}, "))
        .collect();
    Site::new(&format!(
        "tosca_definitions_version: tosca_2_0\nnode_types: {{ Server: {{ attributes: {{ cpu: {{ type: integer }} }} }} }}\n\
        policy_types: {{ Care: {{}} }}\nservice_template:\n  node_templates: {{ web: {{ type: Server, count: {nodes} }} }}\n  \
        policies: [ care: {{ type: Care, triggers: {{ {triggers} }} }} ]"
    ))
}

#[test]
fn an_answer_is_summed_up_past_its_limit() {
    let site = fleet(1_000, 400);
    let engine = Engine::ready(&site, "");
    let trigger = engine.get("/v1/topology").1["triggers"][0].take();
    assert_eq!(
        (trigger["targets"].as_array().unwrap().len(), &trigger["target_count"]),
        (500, &json!(1_000))
    );
    assert_eq!(engine.get("/v1/nodes").1.as_array().unwrap().len(), 1_000);
    let (status, report) = engine.post("/v1/events", &"web-0,97\n".repeat(5_000));
    assert_eq!(
        (status, &report["notices"][100]["reason"]),
        (400, &json!("4900 more envelopes of the message are malformed"))
    );
    let events = "{\"event\":\"e0\"}\n".repeat(300);
    let report = engine.post("/v1/events?wait=true", &events).1;
    assert_eq!(
        (report["decisions"].as_array().unwrap().len(), &report["left_out"]),
        (100_000, &json!(200_000))
    );
    assert_has(
        &engine.post("/v1/events?dry_run=true", &events).1["notices"].to_string(),
        "200 envelopes were not tried",
    );
}

#[test]
fn a_pause_gets_through_amid_a_post_that_changes_nothing_at_length() {
    let site = fleet(1_000, 1);
    let engine = Engine::ready(&site, "");
    assert_eq!(engine.post("/v1/events", &"{\"event\":\"e0\"}\n".repeat(100_000)).0, 202);
    assert_eq!(engine.post("/v1/pause", "").0, 200);
    assert!(engine.get("/v1/decisions?limit=1").1[0]["count"].as_u64() < Some(100_000));
}

#[test]
fn the_indexes_find_what_a_reading_of_all_finds() {
    let site = Site::adopted(&guarded("max_unavailable: 2"));
    site.write("work.sh", "[ $CUELIGHT_NODE = web-1 ]");
    site.run("! cuelight notify -e work -w 1; ! cuelight notify -e work --node web-1").ok();
    let all = site.records("history");
    for status in ["queued", "succeeded", "failed"] {
        let expected: Vec<_> = all
            .iter()
            .filter(|it| it["status"] == status || it["run"]["status"] == status)
            .cloned()
            .collect();
        assert!(
            !expected.is_empty() && site.records(&format!("history --status {status}")) == expected,
            "{status}"
        );
        assert_eq!(site.records(&format!("runs --status {status}")).len() * 2, expected.len(), "{status}");
    }
    assert_eq!(
        site.records(&format!("history --since {}", all.last().unwrap()["time"])),
        all[all.len() - 2..]
    );
    let status = Engine::serve(&site, "").when_ready().get("/v1/status").1;
    assert_eq!(
        (columns(status["runs"].as_array().unwrap(), &["node"]).concat(), &status["restraint_count"]),
        ("web-1".to_owned(), &json!(2))
    );
}

#[test]
fn what_a_template_grows_to_is_limited_in_all() {
    let site = Site::new("");
    let doubled: String = (0..19)
        .map(|it| {
            format!(
                "    n{}: {{ type: Note, properties: {{ text: {{ concat: [ {1}, {1} ] }} }} }}\n",
                it + 1,
                format!("get_property: [ n{it}, text ]")
            )
        })
        .collect();
    let copies: String = (0..300).map(|it| format!("    m{it}: {{ type: Note, properties: {{ text: {{ concat: [ get_property: [ n19, text ], x ] }} }} }}\n")).collect();
    site.write("values.yaml", format!(
        "{HEAD}node_types: {{ Note: {{ properties: {{ text: {{ type: string }} }} }} }}\ntopology_template:\n  node_templates:\n    \
        n0: {{ type: Note, properties: {{ text: four }} }}\n{doubled}{copies}"));
    let anchors: String =
        (0..5).map(|it| format!("  a{}: &a{0} [ {} ]\n", it + 1, format!("*a{it}, ").repeat(10))).collect();
    (0..10).for_each(|it| {
        site.write(
            &format!("{it}.yaml"),
            format!("{HEAD}dsl_definitions:\n  a0: &a0 [ {} ]\n{anchors}", "x, ".repeat(10)),
        )
    });
    site.write(
        "aliases.yaml",
        format!("{HEAD}imports: [ {} ]", (0..10).map(|it| format!("{it}.yaml, ")).collect::<String>()),
    );
    for template in ["values", "aliases"] {
        assert_has(
            &site.cuelight(&format!("validate {template}.yaml")).refused(),
            "over the limit of 512 MiB in all",
        );
    }
}

#[test]
fn a_lack_of_open_files_is_named() {
    let site = Site::adopted(FLEET);
    let said: Vec<String> = (8..24)
        .map(|it| site.run(&format!("ulimit -n {it}; exec cuelight pause")))
        .filter(|it| it.code == Some(1))
        .map(|it| it.err)
        .collect();
    assert!(
        said.len() > 3 && said.iter().all(|it| it.to_lowercase().contains("too many open files")),
        "{said:#?}"
    );
}

#[test]
fn a_backup_holds_every_service() {
    let site = Site::new(FLEET);
    let nats = Nats::running(NEWEST);
    let engine = member(&site, &nats.url(), "a", "--also shop=service.yaml --also billing=service.yaml");
    for service in ["shop", "billing"] {
        wait_until("it has acted", || {
            engine.post(&format!("/services/{service}/v1/events?wait=true"), r#"{"event":"work"}"#).0 == 200
        });
    }
    assert_has(&site.cuelight("backup -p a copy").ok(), "with the services billing, shop");
    assert_eq!(
        ["shop", "billing"].map(|it| site.records(&format!("runs -p copy/services/{it}")).len()),
        [3, 3]
    );
}
