//! policies/self-healing, with a real Prometheus and a real Alertmanager.

use std::process::Stdio;

use crate::support::engine::{Engine, answer, client};
use crate::support::nats::{free_port, tool};
use crate::support::site::{Background, Site};
use crate::support::{ROOT, columns, is_alive, wait_until};

/// The example's servers would outlive the engine.
struct Deployment<'a>(&'a Site);

impl Drop for Deployment<'_> {
    fn drop(&mut self) {
        self.0.run("touch go; cuelight undeploy");
    }
}

#[test]
fn a_dead_target_is_restarted_once_also_when_the_engine_was_down() {
    let site = Site::new("");
    let [api, first, second, manager, prometheus] = [(); 5].map(|()| free_port());
    let _deployment = Deployment(&site);
    site.run(&format!(
        "cp -r '{ROOT}'/policies/self-healing/* .; ln -s '{ROOT}/.tools/alertmanager-share' .; cd monitoring
        sed -i 's/engine:8620/127.0.0.1:{api}/; s/engine:8701/127.0.0.1:{first}/; s/engine:8702/127.0.0.1:{second}/
            s/alertmanager:9093/127.0.0.1:{manager}/; s/: [0-9]*s$/: 1s/; s|/tokens/alertmanager|../token|' *.yml"
    ))
    .ok();
    // With no cooldown, only the alert's identity keeps a repeat from firing. The restart waits for some.
    site.write(
        "service.yaml",
        site.read("service.yaml").replace("cooldown: 1 m", "").replace("stop: stop.sh", "stop: wait.sh"),
    );
    site.write("wait.sh", "echo $CUELIGHT_NODE >>acts; until [ -e go ]; do sleep 0.05; done; sh stop.sh");
    site.write("inputs.yaml", format!("{{ first_port: {first}, second_port: {second} }}"));
    site.write("token", "for-alertmanager-only");
    site.write("tokens", "monitor:ingest:for-alertmanager-only");
    let flags = format!("--deploy -i inputs.yaml --tokens tokens --listen 127.0.0.1:{api}");
    let engine = Engine::ready(&site, &flags);
    let start = |name: &str, port: u16, flags: &str| {
        let line = format!(
            "exec '{}' --config.file=monitoring/{name}.yml --web.listen-address=127.0.0.1:{port} {flags}",
            tool(name).display()
        );
        Background(site.command(&line).stderr(Stdio::null()).spawn().unwrap())
    };
    let _servers = [
        start("alertmanager", manager, "--storage.path=silences --cluster.listen-address="),
        start("prometheus", prometheus, "--storage.tsdb.path=series"),
    ];
    let kill = |node: &str| site.run(&format!("kill -9 $(cuelight attr get {node} pid)")).ok();
    let decisions = || columns(&site.history("decision"), &["event", "node", "outcome", "by"]);

    kill("web-1");
    wait_until("the group has been repeated", || {
        site.history("notice").iter().any(|it| it["cause"] == "duplicate" && it["count"].as_u64() >= Some(2))
    });
    site.write("go", "");
    wait_until("the alert is resolved", || decisions().len() > 1);
    assert_eq!(decisions(), ["TargetDown web-1 fired monitor", "TargetDown.resolved web-1 fired monitor"]);

    drop(engine);
    kill("web-2");
    wait_until("Alertmanager has the alert", || {
        answer(client().get(format!("http://127.0.0.1:{manager}/api/v2/alerts")))
            .1
            .to_string()
            .contains("web-2")
    });
    std::thread::sleep(std::time::Duration::from_secs(3));
    let _engine = Engine::ready(&site, &flags);
    wait_until("that alert is resolved", || decisions().len() > 3);
    assert_eq!(
        decisions()[2..],
        ["TargetDown web-2 fired monitor", "TargetDown.resolved web-2 fired monitor"]
    );
    assert_eq!(site.lines("acts"), ["web-1", "web-2"]);
    assert!(["web-1 pid", "web-2 pid"].iter().all(|it| is_alive(&site.attribute(it))));
}
