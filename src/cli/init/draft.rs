//! A first template for a user's own hosts and alerts, with its test.

use indexmap::IndexSet;
use serde_json::json;

pub enum Hosts {
    Inventory(String),
    Prometheus(String),
    FromAlerts,
}

const ALERTMANAGER: &str = "\
# Merge this into alertmanager.yml. Put the route first: `continue` passes each alert on to the routes after it.
route:
  routes:
    - receiver: cuelight
      continue: true
      group_wait: 5s
      group_interval: 30s
    # Your own routes go here. Keep this one last, so that your default receiver still gets the rest.
    - {}
receivers:
  - name: cuelight
    webhook_configs:
      - url: http://127.0.0.1:8620/v1/alertmanager
";

pub fn files(hosts: &Hosts, alerts: &IndexSet<String>) -> [(&'static str, String); 3] {
    [
        ("service.yaml", template(hosts, alerts)),
        ("service.test.yaml", tests(alerts)),
        ("alertmanager.example.yml", ALERTMANAGER.to_owned()),
    ]
}

/// A JSON string is a YAML string too, whatever it holds.
fn quoted(text: &str) -> String {
    json!(text).to_string()
}

fn template(hosts: &Hosts, alerts: &IndexSet<String>) -> String {
    let source = match hosts {
        Hosts::Inventory(path) => format!("{{ ansible: {} }}", quoted(path)),
        Hosts::Prometheus(url) => format!("{{ prometheus: {} }}", quoted(url)),
        Hosts::FromAlerts => "{ from_events: \"[A-Za-z0-9._-]+\" }   # To run anything on them, use `ansible` or `prometheus` instead.".to_owned(),
    };
    let mut text = format!(
        "tosca_definitions_version: tosca_simple_yaml_1_3

topology_template:
  node_templates:
    hosts: {{ type: Compute }}

  policies:
    - fleet:
        type: cuelight.policies.Discovery
        targets: [ hosts ]
        properties: {source}

    # For all remedies together: one host at a time, a tenth of them in an hour, and a full stop after a failure.
    - careful:
        type: cuelight.policies.Guard
        properties: {{ cooldown: 30 m, max_unavailable: 1, rate_limit: {{ count: 10%, per: 1 h }} }}

    # In shadow mode a policy records what it would do, and runs nothing. To go live, give it an
    # action such as `[ run: playbooks/mend.yml ]`, and change its mode to `enforce`.
"
    );
    for alert in alerts {
        text += &format!(
            "    - {}:
        type: cuelight.policies.Guard
        targets: [ hosts ]
        properties: {{ mode: shadow }}
        triggers:
          mend: {{ event: {}, action: [] }}
",
            quoted(&format!("on-{alert}")),
            quoted(alert)
        );
    }
    text
}

fn tests(alerts: &IndexSet<String>) -> String {
    let mut text = "# When a policy goes live, expect the outcome `fired` in its test.\ntests:\n".to_owned();
    for alert in alerts {
        text += &format!(
            "  - name: {}
    steps:
      - add_nodes: {{ host-1: {{ template: hosts, private_address: 192.0.2.1 }} }}
        alert: {{ name: {}, labels: {{ instance: \"host-1:9100\" }} }}
        expect: [ {{ node: host-1, outcome: shadow }} ]
",
            quoted(&format!("{alert} reaches its host")),
            quoted(alert)
        );
    }
    text
}
