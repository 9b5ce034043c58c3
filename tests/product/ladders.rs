//! policies/ladder, with a real Prometheus and a real Alertmanager, and a service that a reload does not mend.

use crate::cluster::member;
use crate::support::engine::Engine;
use crate::support::nats::{NEWEST, Nats, free_port};
use crate::support::prometheus;
use crate::support::site::{Background, IN_SITE, Site};
use crate::support::{assert_has, columns, wait_until};

struct Rig {
    site: Site,
    /// Alertmanager posts to both.
    ports: [u16; 2],
    _servers: Vec<Background>,
}

/// The service is a folder that a web server shows. It is well while its metrics say so.
fn rig() -> Rig {
    let site = Site::of_example("ladder");
    let [first, second, service, manager, prometheus] = [(); 5].map(|()| free_port());
    site.write("inputs.yaml", "patience: 12 s");
    site.write("www/metrics.txt", "wedged 1\n");
    site.write("reload.sh", format!("{IN_SITE}echo reload >>acts"));
    // It takes a while to come up, which leaves time to stop the engine during the second wait.
    site.write("restart.sh", format!("{IN_SITE}echo restart >>acts"));
    site.write("rules.yml", "groups: [ { name: web, rules: [ { alert: ServiceDown, expr: wedged == 1, annotations: { summary: It is wedged. } } ] } ]");
    prometheus::configure_alerting(&site, manager, &format!("127.0.0.1:{service}"), "node: web-1");
    let receivers = [first, second].map(|port| {
        format!("{{ name: at{port}, webhook_configs: [ url: 'http://127.0.0.1:{port}/v1/alertmanager' ] }}")
    });
    site.write(
        "alertmanager.yml",
        format!(
            "route: {{ receiver: at{first}, group_wait: 0s, group_interval: 1s, repeat_interval: 2s, routes: [ {{ receiver: at{first}, continue: true }}, {{ receiver: at{second} }} ] }}
receivers: [ {} ]",
            receivers.join(", ")
        ),
    );
    let servers = vec![
        site.background(&format!("python3 -m http.server --bind 127.0.0.1 --directory www {service}")),
        prometheus::alertmanager(&site, manager),
        prometheus::prometheus(&site, prometheus),
    ];
    Rig { _servers: servers, site, ports: [first, second] }
}

impl Rig {
    /// `disturb` is called during each of the two waits. The history is read at the instance path `reader`.
    fn climb(&self, reader: &str, mut disturb: impl FnMut()) {
        let site = &self.site;
        let runs = || self.site.records(&format!("runs -p {reader}"));
        for count in [1, 2] {
            wait_until("it verifies", || {
                site.lines("acts").len() == count && runs().iter().any(|it| it["waiting_for"].is_string())
            });
            disturb();
        }
        site.write("www/metrics.txt", "wedged 0\n");
        wait_until("the run has ended", || !runs()[0]["ended"].is_null());
        assert_eq!(columns(&runs(), &["node", "status"]), ["web-1 succeeded"]);
        assert_eq!(site.lines("acts"), ["reload", "restart"]);
        let statuses = columns(runs()[0]["steps"].as_array().unwrap(), &["status"]);
        assert_eq!(
            statuses[1..8],
            ["failed", "succeeded", "failed", "succeeded", "succeeded", "succeeded", "skipped"]
        );
        assert_eq!(runs()[0]["cause"]["annotations"]["summary"], "It is wedged.");
        assert_has(
            &site.cuelight(&format!("why -p {reader} {}", runs()[0]["id"])).ok(),
            "succeeded at rung 2 of 3",
        );
    }

    fn flags(&self, engine: usize) -> String {
        format!("service.yaml -i inputs.yaml --listen 127.0.0.1:{}", self.ports[engine])
    }
}

#[test]
fn the_restart_follows_a_reload_that_did_not_help() {
    let rig = rig();
    let _engine = Engine::serve(&rig.site, &rig.flags(0)).when_ready();
    rig.climb(".cuelight", || {});
}

#[test]
fn each_step_runs_once_although_the_engine_is_killed_during_each_wait() {
    let rig = rig();
    let start = || Some(Engine::serve(&rig.site, &rig.flags(0)).when_ready());
    let mut engine = start();
    rig.climb(".cuelight", || {
        engine.take();
        engine = start();
    });
}

#[test]
fn each_step_runs_once_although_another_engine_takes_over_during_each_wait() {
    let rig = rig();
    let nats = Nats::running(NEWEST);
    let start = |which: usize| Some(member(&rig.site, &nats.url(), ["a", "b"][which], &rig.flags(which)));
    let mut engines = [start(0), start(1)];
    let mut owner = 0;
    rig.climb("a", || {
        engines[owner].take();
        engines[1 - owner].as_mut().unwrap().wait_for_log("owning the service");
        engines[owner] = start(owner);
        owner = 1 - owner;
    });
}
