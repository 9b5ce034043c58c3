//! The web console, in a real browser.

use serde_json::json;

use crate::browser::{Browser, ENTER, TAB};
use crate::support::engine::Engine;
use crate::support::site::{Site, guarded};
use crate::support::wait_until;

const MARKUP: &str = "<img src=x onerror=alert(1)>";

#[test]
fn an_event_appears_is_explained_and_is_approved_by_keyboard() {
    let template = guarded("approval: true")
        .replace("web-1:", &format!("'{MARKUP}':"))
        .replace("[ cpu: [ greater_than: 90 ] ]", "\"cpu > 90 & event:who != 'nobody'\"");
    let site = Site::new(&template);
    site.write("log.sh", "cat $CUELIGHT_EVENT_FILE | tee -a acts");
    let engine = Engine::ready(&site, "");
    let browser = Browser::start();
    let has_no_markup =
        || assert_eq!(browser.evaluate("document.querySelector('main img, main b')"), json!(null));
    browser.open(&engine.url());
    browser.wait_for("main svg", "<img src=x");
    browser.click("nav a[href='#decisions']");
    browser.wait_for("#feed", "Nothing yet");
    browser.evaluate("window.isSamePage = true");

    let event = json!({ "event": "cpu.high", "nodes": [MARKUP], "attributes": { MARKUP: { "cpu": 97 } }, "data": { "who": "<b>bold</b>" } });
    assert_eq!(engine.post("/v1/events", &event.to_string()).0, 202);
    browser.wait_for("#feed", &format!("{MARKUP}awaiting approval"));
    browser.click("#feed button");
    browser.wait_for("#explanation", "cpu > 90 saw: 97");
    browser.wait_for("#explanation .tree", "<b>bold</b>");
    has_no_markup();

    browser.click("nav a[href='#runs']");
    browser.wait_for("#approvals", MARKUP);
    assert_eq!(site.read("acts"), "");
    wait_until("the focus comes to the button", || {
        browser.press(TAB);
        browser.evaluate("document.activeElement.textContent") == "Approve"
    });
    browser.press(ENTER);
    browser.wait_for("#runs", "succeeded");
    assert_eq!(site.read("acts"), r#"{"who":"<b>bold</b>"}"#);
    browser.click("#runs button");
    browser.wait_for("#output pre", "<b>bold</b>");
    has_no_markup();
    browser.click("#output a[href^='#node']");
    browser.wait_for(".plot", "> 90");
    has_no_markup();
    assert_eq!((browser.evaluate("window.isSamePage"), browser.errors()), (json!(true), json!([])));
}

#[test]
fn a_token_shows_only_what_its_role_may_do() {
    let site = Site::new(&guarded("approval: true"));
    site.write("tokens", "board:read:token-of-the-board\non-call:admin:token-of-the-on-call\n");
    let engine = Engine::ready(&site, "--tokens tokens");
    let browser = Browser::start();
    site.cuelight("notify -e work --node web-1").ok();
    browser.open(&format!("{}/#runs", engine.url()));
    browser.fill("input[type=password]", &format!("token-of-nobody{ENTER}"));
    browser.wait_for("main", "Refused");
    browser.fill("input[type=password]", &format!("token-of-the-board{ENTER}"));
    browser.wait_for("#approvals", "web-1");
    assert_eq!(browser.evaluate("document.querySelector('button.primary, main form')"), json!(null));
    browser.click("#account button");
    browser.fill("input[type=password]", &format!("token-of-the-on-call{ENTER}"));
    browser.click("main form.row button");
    browser.wait_for("#restraints", "on-call paused everything");
    browser.click("#restraints button");
    browser.wait_for("#restraints", "Nothing is paused");
    browser.click("#approvals button.primary");
    browser.wait_for("#runs", "succeeded");
    assert_eq!(site.history("run")[0]["interventions"][0]["by"], "on-call");
}

/// A balancer, servers, and their database.
fn shop(servers: usize) -> String {
    let server = |it| format!("    web-{it}: {{ type: Server, requirements: [ dependency: orders-db ] }}\n");
    format!(
        "
node_types:
  Balancer: {{ derived_from: tosca.nodes.Root }}
  Store:
    derived_from: tosca.nodes.Root
    attributes: {{ free: {{ type: scalar-unit.size }} }}
    interfaces: {{ Care: {{ operations: {{ grow: log.sh }} }} }}
  Server:
    derived_from: tosca.nodes.Root
    attributes: {{ cpu: {{ type: integer }}, draining: {{ type: boolean, default: false }} }}
    interfaces: {{ Care: {{ operations: {{ restart: work.sh }} }} }}
topology_template:
  policies:
    - heal:
        type: cuelight.policies.Guard
        targets: [ Server ]
        properties: {{ cooldown: 2 s, max_unavailable: 2 }}
        triggers:
          restart: {{ event: cpu.checked, condition: 'cpu > 90 & !draining', action: [ call_operation: Care.restart ] }}
    - space:
        type: cuelight.policies.Guard
        targets: [ Store ]
        properties: {{ approval: true }}
        triggers:
          grow: {{ event: disk.checked, condition: 'free < 10 GB', action: [ call_operation: Care.grow ] }}
  node_templates:
    balancer: {{ type: Balancer, requirements: [ dependency: web-1, dependency: web-2, dependency: web-3 ] }}
    orders-db: {{ type: Store }}
{}",
        (1..=servers).map(server).collect::<String>()
    )
}

#[test]
fn each_page_shows_five_nodes_and_five_thousand() {
    for nodes in [5, 5_000] {
        let site = Site::new(&shop(nodes - 2));
        site.write("work.sh", "echo \"restarting $CUELIGHT_NODE\"; test $CUELIGHT_NODE != web-3");
        let engine = Engine::ready(&site, "");
        let browser = Browser::start();
        let sample = |node: &str, cpu: u32| {
            let event =
                json!({ "event": "cpu.checked", "nodes": [node], "attributes": { node: { "cpu": cpu } } });
            engine.post("/v1/events", &event.to_string());
        };
        engine.post("/v1/events", r#"{"event":"cpu.checked"}"#);
        for cpu in [41, 44, 52, 49, 63, 78, 86, 96, 93, 38, 35, 42, 47, 45, 58, 71, 69, 84, 97, 40, 36, 43] {
            sample("web-1", cpu);
            std::thread::sleep(std::time::Duration::from_millis(250));
        }
        sample("web-3", 99);
        site.cuelight("notify -e disk.checked --set orders-db.free='4 GB'").ok();
        let visit = |page: &str, selector: &str, part: &str| {
            browser.open(&format!("{}/#{page}", engine.url()));
            browser.wait_for(selector, part);
        };
        let photograph = |page: &str| {
            assert_eq!(
                browser.evaluate("document.documentElement.scrollWidth <= innerWidth"),
                true,
                "{page}"
            );
            let colours = ["dark", "light"].map(|scheme| {
                browser.prefer(scheme);
                browser.photograph(&format!("{page}-{nodes}-{scheme}"));
                browser.evaluate("getComputedStyle(document.body).color")
            });
            assert_ne!(colours[0], colours[1]);
        };
        visit("topology", "main", "1 unavailable");
        browser.wait_for("main svg", if nodes == 5 { "web-2" } else { "4,998 nodes" });
        photograph("topology");
        browser.fill("input[type=search]", &format!("web-{}", nodes - 2));
        browser.wait_for("main svg", &format!("web-{}", nodes - 2));
        visit("decisions", "#feed", "space/grow");
        browser.click("#feed button");
        browser.wait_for("#explanation", "saw: 4 GB");
        photograph("decisions");
        browser.fill("input[type=search]", &format!("web-3{ENTER}"));
        wait_until("the feed is filtered", || !browser.text("#feed").contains("web-1"));
        visit("node?name=web-1", ".plot", "restart fired at");
        browser.click(".plot .mark");
        browser.wait_for("#explanation", "saw: 9");
        photograph("node");
        visit("runs", "#runs", "failed");
        browser.click("#runs button[aria-label='Output heal/restart on web-3']");
        browser.wait_for("#output", "restarting web-3");
        photograph("runs");
        let history = site.records("history");
        visit("try", "h1", "Try");
        browser.fill("textarea", "web-2.cpu=95");
        browser.fill("input", &format!("cpu.checked{ENTER}"));
        browser.wait_for("#result", "saw: 95");
        photograph("try");
        assert_eq!((site.records("history"), browser.errors()), (history, json!([])));
    }
}

#[test]
fn a_policy_is_shown_in_words_and_its_question_is_answered_on_a_phone_by_keyboard() {
    let site = Site::of_example("ladder");
    site.write("inputs.yaml", "patience: 1 s");
    for script in ["reload.sh", "restart.sh", "reboot.sh"] {
        site.write(script, "sleep 0.4; bash log.sh; echo done");
    }
    let trial = "    - trial: { type: cuelight.policies.Guard, properties: { mode: shadow }, triggers: { note: { event: ServiceDown, condition: \"event:labels.node != 'db'\", action: [ run: log.sh ] } } }\n";
    site.replace("  policies:\n", &format!("  policies:\n{trial}"));
    let engine = Engine::ready(&site, "-i inputs.yaml");
    let browser = Browser::start();
    let mut down = crate::support::alerts::alert("ServiceDown", "node", "web-1");
    down["annotations"] = json!({ "summary": format!("It answers 502. {MARKUP}") });
    engine.post("/v1/alertmanager", &crate::support::alerts::group(&[down]));
    wait_until("it asks", || site.records("runs --awaiting").len() == 1);
    let run = site.records("runs --awaiting").remove(0);
    let pages = [
        ("policies", "policies".to_owned(), "#policies", "shadow"),
        ("shadow", "policies?name=trial".to_owned(), "#firings", "would have done1 time on 1 node"),
        ("policy", format!("policies?name={}", run["policy"].as_str().unwrap()), "#guards", "Reboot web-1?"),
        ("approvals", "runs".to_owned(), "#approvals", "Reboot web-1?"),
        ("run", format!("runs?id={}", run["id"].as_str().unwrap()), "#run", "summary: It answers 502. <img"),
    ];
    for (width, height) in [(1280, 940), (360, 900)] {
        browser.set_screen(width, height);
        for (name, address, selector, part) in &pages {
            browser.open(&format!("{}/#{address}", engine.url()));
            browser.wait_for(selector, part);
            browser.photograph(&format!("{name}-{width}"));
            let fits = "[document.documentElement, ...document.querySelectorAll('.card')].every((it) => it.scrollWidth <= it.clientWidth)";
            assert_eq!(browser.evaluate(fits), true, "{name} at {width}");
        }
    }
    wait_until("the focus comes to the button", || {
        browser.press(TAB);
        browser.evaluate("document.activeElement.textContent") == "Approve"
    });
    browser.press(ENTER);
    wait_until("it reboots", || site.read("acts").contains("reboot"));
    assert_eq!(
        (browser.evaluate("document.querySelector('main img')"), browser.errors()),
        (json!(null), json!([]))
    );
}

#[test]
fn a_fleet_too_large_to_fetch_is_counted_and_searched() {
    let site = Site::new(&shop(6_000));
    let engine = Engine::ready(&site, "");
    let browser = Browser::start();
    browser.open(&engine.url());
    browser.wait_for("#counts", "6,000");
    browser.fill("input[type=search]", "web-5999");
    browser.wait_for("main svg", "web-5999");
    browser.photograph("topology-6000");
}
