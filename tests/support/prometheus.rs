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
