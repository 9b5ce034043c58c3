//! A real Prometheus and a real Alertmanager, which read `NAME.yml` in the site.

use super::ROOT;
use super::nats::tool;
use super::site::{Background, Site};

fn start(site: &Site, name: &str, port: u16, flags: &str) -> Background {
    let program = tool(name);
    site.background(&format!(
        "'{}' --config.file={name}.yml --web.listen-address=127.0.0.1:{port} {flags}",
        program.display()
    ))
}

pub fn prometheus(site: &Site, port: u16) -> Background {
    start(site, "prometheus", port, "--storage.tsdb.path=series")
}

pub fn alertmanager(site: &Site, port: u16) -> Background {
    site.run(&format!("ln -sf '{ROOT}/.tools/alertmanager-share' .")).ok();
    start(site, "alertmanager", port, "--storage.path=silences --cluster.listen-address=")
}

/// Scrapes one target that gets this label, and sends the alerts of `rules.yml` to the Alertmanager on that port.
pub fn configure_alerting(site: &Site, manager: u16, target: &str, label: &str) {
    site.write(
        "prometheus.yml",
        format!(
            "global: {{ scrape_interval: 500ms, evaluation_interval: 500ms }}
rule_files: [ rules.yml ]
alerting: {{ alertmanagers: [ static_configs: [ targets: [ '127.0.0.1:{manager}' ] ] ] }}
scrape_configs: [ {{ job_name: web, metrics_path: /metrics.txt, static_configs: [ {{ targets: [ '{target}' ], labels: {{ {label} }} }} ] }} ]"
        ),
    );
}
