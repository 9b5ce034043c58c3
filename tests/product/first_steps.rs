//! `cuelight init`, from what a new user has.

use crate::support::engine::Engine;
use crate::support::nats::free_port;
use crate::support::prometheus::{alertmanager, configure_alerting, prometheus};
use crate::support::receiver::{Receiver, reply};
use crate::support::site::Site;
use crate::support::{assert_has, columns, wait_until};

const RULES: &str = "groups:
  - name: disks
    rules:
      - { record: 'job:used:sum', expr: sum(used) }
      - { alert: DiskFull, expr: used > 0 }
      - { alert: DiskFull, expr: used > 9, labels: { severity: page } }
      - { alert: 'No', expr: used < 0 }
";

fn newcomer() -> Site {
    let site = Site::new("");
    site.run("rm service.yaml").ok();
    site.write("hosts.ini", "[web]\nweb-1 ansible_connection=local\nweb-2 ansible_connection=local\n");
    site.write("rules.yml", RULES);
    site
}

#[test]
fn an_inventory_and_rules_lead_to_a_shadow_decision_and_two_edits_to_a_remedy() {
    let site = newcomer();
    assert_has(
        &site.run("cuelight init --ansible hosts.ini --rules rules.yml; cuelight test; cuelight doctor").ok(),
        "2 tests, 0 failed",
    );
    let engine = Engine::ready(&site, "");

    let manager = free_port();
    let exporter = Receiver::answering(|_, _| reply("used 1\n"));
    let team = Receiver::taking_all();
    let merged = site
        .read("alertmanager.example.yml")
        .replace("http://127.0.0.1:8620", &engine.url())
        .replace("route:\n", "route:\n  receiver: team\n  group_wait: 0s\n  repeat_interval: 1s\n")
        .replace("5s", "0s")
        .replace("30s", "1s");
    site.write(
        "alertmanager.yml",
        format!("{merged}  - {{ name: team, webhook_configs: [ url: '{}' ] }}\n", team.url),
    );
    configure_alerting(&site, manager, &exporter.url.replace("http://", ""), "instance: 'web-1:9100'");
    let port = free_port();
    let _servers = (alertmanager(&site, manager), prometheus(&site, port));
    wait_until("it decides", || !site.history("decision").is_empty());
    assert_eq!(columns(&site.history("decision"), &["event", "node", "outcome"])[0], "DiskFull web-1 shadow");
    wait_until("the team still gets its alert", || !team.all().is_empty());
    assert_has(&site.run(&format!("cuelight init other --prometheus http://127.0.0.1:{port}; cuelight test other; cuelight doctor -p none other")).ok(), "fleet: 1 found");

    site.replace("mode: shadow", "mode: enforce");
    site.replace("action: []", "action: [ run: log.sh ]");
    site.cuelight("reload").ok();
    wait_until("it acts", || site.lines("acts") == ["web-1 run log.sh"]);
}

#[test]
fn nothing_is_overwritten_and_a_faulty_line_is_named() {
    let site = newcomer();
    site.write("bad.ini", "[web]\nweb-1\n[web:vars]\nnonsense\n");
    assert_has(&site.cuelight("init --ansible bad.ini").refused(), "bad.ini:4");
    for (rules, place) in [
        (RULES.replace("record:", "recrd:"), "bad.yml:4"),
        (RULES.replace("used > 0 }", "used > 0 ]"), "bad.yml:5"),
        ("alert: A".to_owned(), "bad.yml:1"),
    ] {
        site.write("bad.yml", rules);
        assert_has(&site.cuelight("init --rules bad.yml").refused(), place);
    }
    site.write("service.test.yaml", "mine");
    assert_has(&site.cuelight("init --rules rules.yml").refused(), "is there already");
    assert_eq!(
        (site.path("service.yaml").exists(), site.read("service.test.yaml").as_str()),
        (false, "mine")
    );
}

#[test]
fn rules_as_people_save_them_give_the_same_template() {
    let site = newcomer();
    site.write("windows.yml", format!("\u{feff}---\r\n\r\n{}", RULES.replace('\n', "\r\n")));
    site.write("operator.yml", format!("kind: PrometheusRule\nspec:\n  {}", RULES.replace('\n', "\n  ")));
    site.write("odd.yml", format!("{RULES}      - {{ alert: '> \"a\"', expr: up }}\n"));
    site.run("for name in rules windows operator odd; do cuelight init $name --rules $name.yml; cmp rules/service.yaml $name/service.yaml; done; cuelight test rules").ok();
}
