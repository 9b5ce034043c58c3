//! The dashboard and the alerting rules in `deploy`, on a real Prometheus.

use serde_json::Value;

use crate::support::engine::{Engine, answer, client};
use crate::support::nats::{NEWEST, Nats, free_port, tool};
use crate::support::prometheus::prometheus;
use crate::support::site::{FLEET, Site};
use crate::support::{ROOT, wait_until};

#[test]
fn each_query_of_the_dashboard_has_data_and_the_rules_fire_for_a_source_that_fails() {
    let site = Site::new(&format!(
        "{}    - fleet: {{ type: cuelight.policies.Discovery, targets: [ found ], properties: {{ file: none.json }} }}
    - ops: {{ type: cuelight.policies.Channel, properties: {{ slack: 'http://127.0.0.1:9' }} }}\n",
        FLEET.replace("  node_templates:\n", "  node_templates:\n    found: { type: Server }\n")
    ));
    site.run(&format!("'{}' check rules '{ROOT}/deploy/alerts.yml'", tool("promtool").display())).ok();
    let nats = Nats::running(NEWEST);
    let port = free_port();
    let engine = Engine::ready(&site, &format!("--nats {}", nats.url()));
    site.write(
        "prometheus.yml",
        format!(
            "global: {{ scrape_interval: 500ms, evaluation_interval: 500ms }}
rule_files: [ '{ROOT}/deploy/alerts.yml' ]
scrape_configs: [ {{ job_name: cuelight, static_configs: [ targets: [ '{}' ] ] }} ]",
            engine.url().replace("http://", "")
        ),
    );
    let _server = prometheus(&site, port);
    wait_until("it listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    let has_data = |query: &str| {
        engine.post("/v1/events?wait=true", r#"{"event":"work","nodes":["web-1"]}"#);
        let url = reqwest::Url::parse_with_params(
            &format!("http://127.0.0.1:{port}/api/v1/query"),
            [("query", query)],
        )
        .unwrap();
        answer(client().get(url)).1["data"]["result"][0]["value"][1].as_str().is_some_and(|it| it != "NaN")
    };
    let read = |name: &str| std::fs::read_to_string(format!("{ROOT}/deploy/{name}")).unwrap();
    let dashboard: Value = serde_json::from_str(&read("dashboard.json")).unwrap();
    let queries: Vec<&Value> = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|it| it["targets"].as_array().unwrap())
        .collect();
    assert!(queries.len() >= 10);
    for query in queries.iter().map(|it| it["expr"].as_str().unwrap()) {
        wait_until(query, || has_data(query));
    }
    for metric in regex::Regex::new(r"cuelight_\w+(\{[^}]*\})?").unwrap().find_iter(&read("alerts.yml")) {
        wait_until(metric.as_str(), || has_data(metric.as_str()));
    }
    wait_until("the rule notices", || has_data("ALERTS{alertname='CuelightConnectionDown', policy='fleet'}"));
    assert!(!has_data("ALERTS{alertname!='CuelightConnectionDown'}"));
}
