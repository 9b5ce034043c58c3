//! Groups of alerts, for the cases that a real Alertmanager would take too long to make.

use serde_json::{Value, json};

pub fn alert(name: &str, label: &str, value: &str) -> Value {
    json!({
        "status": "firing",
        "labels": { "alertname": name, label: value },
        "startsAt": "2020-01-01T00:00:00.5Z",
        "endsAt": "0001-01-01T00:00:00Z",
    })
}

pub fn resolved(mut alert: Value) -> Value {
    alert["status"] = "resolved".into();
    alert
}

pub fn group(alerts: &[Value]) -> String {
    json!({ "version": "4", "truncatedAlerts": 0, "alerts": alerts }).to_string()
}
