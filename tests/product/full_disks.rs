//! policies/inventory, with a real Prometheus, a real Alertmanager and real Ansible.

use crate::support::engine::Engine;
use crate::support::nats::free_port;
use crate::support::prometheus::{alertmanager, configure_alerting, prometheus};
use crate::support::receiver::{Receiver, reply};
use crate::support::site::Site;
use crate::support::{assert_has, wait_until};

/// The first message after the disk of web-1 has filled with this file.
fn message_after(file: &str, patience: &str) -> String {
    let site = Site::of_example("inventory");
    let slack = Receiver::taking_all();
    site.replace("15 m", patience);
    site.run(&format!(
        "sed -i \"s|/tmp/cuelight-example|$PWD|\" inventory; mkdir web-1; touch -d 2020-01-01 web-1/{file}"
    ))
    .ok();
    let disk = site.path("web-1");
    let exporter =
        Receiver::answering(move |_, _| reply(format!("used {}\n", disk.read_dir().unwrap().count())));
    let address = format!("CUELIGHT_INPUT_CHAT={}/T0/hush", slack.url);
    let engine =
        Engine::run(&site, &format!("{address} exec cuelight serve service.yaml --listen 127.0.0.1:0"))
            .when_ready();
    let manager = free_port();
    let scraped = exporter.url.replace("http://", "");
    site.write("rules.yml", "groups: [ { name: disks, rules: [ { alert: DiskFull, expr: used > 0, annotations: { summary: The disk is full } } ] } ]");
    configure_alerting(&site, manager, &scraped, "instance: 'web-1:9100'");
    site.write(
        "alertmanager.yml",
        format!(
            "route: {{ receiver: cuelight, group_wait: 0s, group_interval: 1s }}
receivers: [ {{ name: cuelight, webhook_configs: [ url: '{}/v1/alertmanager' ] }} ]",
            engine.url()
        ),
    );
    let _servers = (alertmanager(&site, manager), prometheus(&site, free_port()));
    wait_until("the team is told", || !slack.all().is_empty());
    assert_eq!(slack.all()[0].uri, "/T0/hush");
    assert!(!engine.log().contains("hush"));
    site.run("! grep -r hush .cuelight").ok();
    slack.all()[0].json()["text"].as_str().unwrap().to_owned()
}

#[test]
fn the_playbook_frees_the_disk_and_the_team_is_told() {
    assert_eq!(message_after("old.gz", "15 m"), "Freed space on web-1");
}

#[test]
fn the_team_is_told_when_the_playbook_does_not_help() {
    let message = message_after("core.dump", "3 s");
    assert_has(&message, "The disk is full: ");
    assert_has(&message, "alert_active");
}
