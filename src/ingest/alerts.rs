//! The webhook of Alertmanager, which Grafana's shares. Unknown fields pass, as versions add them.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::envelope::cause_of;
use super::{Visit, check_size, checked};
use crate::format::{Alert, Envelope};
use crate::text::text_of;
use crate::value::{brief, parse_timestamp};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a JSON object with `alerts`")]
struct Group<'a> {
    #[serde(borrow)]
    alerts: Vec<&'a RawValue>,
    truncated_alerts: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an alert, which is a JSON object")]
struct Written {
    status: String,
    labels: BTreeMap<String, String>,
    starts_at: Option<String>,
    fingerprint: Option<String>,
}

/// Returns how many alerts the sender says that it left out.
pub fn for_each_alert(body: &[u8], node_label: &str, visit: Visit<'_>) -> u64 {
    let text = text_of(body);
    let group = text.as_deref().map_err(ToString::to_string).and_then(|text| {
        serde_json::from_str::<Group<'_>>(text)
            .map_err(|error| format!("{} of line {}", cause_of(&error), error.line()))
    });
    let group = match group {
        Ok(group) => group,
        Err(cause) => {
            visit(Err(format!("no group of alerts: {cause}")));
            return 0;
        }
    };
    for (index, written) in group.alerts.into_iter().enumerate() {
        visit(
            alert(written.get(), node_label)
                .map_err(|cause| format!("alert {} of its group: {cause}", index + 1)),
        );
    }
    group.truncated_alerts.unwrap_or(0)
}

fn alert<'a>(json: &'a str, node_label: &str) -> Result<Envelope<'a>, String> {
    check_size(json.as_bytes())?;
    let Written { status, labels, starts_at, fingerprint } =
        serde_json::from_str(json).map_err(|error| cause_of(&error))?;
    let label = |name: &str| labels.get(name).map(|it| it.trim()).filter(|it| !it.is_empty());
    let name = label("alertname").ok_or("it has no label `alertname`")?;
    let is_resolved = match status.to_ascii_lowercase().as_str() {
        "firing" => false,
        "resolved" => true,
        _ => return Err(format!("`status` is \"{}\", not firing or resolved", brief(&status))),
    };
    // Peers of one Alertmanager cluster may write the same instant in different zones.
    let start =
        starts_at.as_deref().and_then(parse_timestamp).ok_or("`startsAt` is missing, or is no time")?;
    let of_labels = || xxhash_rust::xxh3::xxh3_64(serde_json::json!(labels).to_string().as_bytes());
    let fingerprint = fingerprint
        .filter(|it| (1..=64).contains(&it.len()))
        .unwrap_or_else(|| format!("{:016x}", of_labels()));
    let place = label(node_label).or_else(|| label("instance")).map(str::to_owned);
    checked(Envelope {
        event: Some(format!("{name}{}", if is_resolved { ".resolved" } else { "" }).into()),
        data: json.into(),
        alert: Some(Box::new(Alert {
            identity: format!("{fingerprint}@{start}"),
            is_resolved,
            began: start,
            place,
        })),
        ..Envelope::default()
    })
}
