//! The commands, flags, routes, metrics and JSON fields that users' programs rely on.
//! `surface.txt` only ever gains lines. `UPDATE_SURFACE=1 scripts/test surface` adds the new ones.

use std::collections::BTreeSet;

use regex::Regex;
use serde_json::Value;

use crate::cluster::member;
use crate::support::engine::client;
use crate::support::nats::{NEWEST, Nats};
use crate::support::peer::Peer;
use crate::support::site::{Site, json_lines};
use crate::support::{ROOT, RUNTIME};

type Surface = BTreeSet<String>;

fn add_command(site: &Site, command: &str, surface: &mut Surface) {
    let help = site.run(&format!("{command} -h")).ok();
    let (head, options) = help.split_once("Options:").unwrap();
    surface.insert(command.to_owned());
    let flags = Regex::new(r"(?m)^ +(?:(-\w), )?(--[\w-]+)|\[env: (\w+)").unwrap();
    for found in flags.captures_iter(options) {
        surface.extend(found.iter().skip(1).flatten().map(|it| format!("{command} {}", it.as_str())));
    }
    let listed = head.split_once("Commands:\n").map_or("", |it| it.1).lines().take_while(|it| !it.is_empty());
    for name in listed.filter_map(|it| it.split_whitespace().next()).filter(|it| *it != "help") {
        add_command(site, &format!("{command} {name}"), surface);
    }
}

/// Each path in the JSON, with the type that is there.
fn add_fields(place: &str, value: &Value, surface: &mut Surface) {
    let kind = match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, it)| add_fields(&format!("{place}.{name}"), it, surface));
            "object"
        }
        Value::Array(items) => {
            items.iter().for_each(|it| add_fields(&format!("{place}[]"), it, surface));
            "list"
        }
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
    };
    surface.insert(format!("{place} {kind}"));
}

fn present_surface() -> Surface {
    let site = Site::new("");
    let nats = Nats::running(NEWEST);
    let mut surface = Surface::new();
    ["cuelight", "notify"].iter().for_each(|program| add_command(&site, program, &mut surface));
    site.run(&format!("cp '{ROOT}/tests/fixtures/service.yaml' .; touch act.sh; cuelight init starter; echo 'a: 1' >faulty.yaml")).ok();
    site.write("events.jsonl", r#"{"event":"replace"}"#);
    site.write("lower.yaml", site.read("service.yaml").replace("cpu > 90", "cpu > 30"));
    let engine = member(&site, &nats.url(), ".cuelight", "service.yaml");
    let _standby = member(&site, &nats.url(), "b", "");
    let mut published = Peer::of(&nats.url()).subscribe("cuelight.default.*.*");
    let status = format!("status --nats {}", nats.url());
    let commands = [
        "notify -e cpu.checked --set web-1.cpu=97 --set web-2.cpu=40 --id one --node web-1 --node web-2",
        "notify -e replace --node web-2",
        "notify -e nobody.listens",
        "pause --node web-2 --reason disks --for 1h",
        "pause --list",
        "history",
        "runs",
        "why restart",
        "attr get web-1",
        "outputs",
        "info",
        "plan starter",
        "diff lower.yaml",
        "validate faulty.yaml",
        "replay service.yaml --events events.jsonl",
        "replay lower.yaml",
        "test starter",
        "doctor starter",
        "nodes",
        "reload",
        "backup copy",
        &status,
    ];
    for command in commands {
        let ran = site.cuelight(&format!("{command} --format json"));
        assert!(
            ran.code < Some(2) && (!ran.out.is_empty() || command.contains("nobody")),
            "{command}: {}",
            ran.err
        );
        let name = command.split(" -").next().unwrap().replace("lower.yaml", "TEMPLATE");
        json_lines(&ran.out)
            .iter()
            .for_each(|it| add_fields(&format!("output of {name}: "), it, &mut surface));
    }
    for _ in 0..6 {
        let (message, body) = published.receive();
        add_fields(&format!("{}: ", message.subject), &body, &mut surface);
    }
    for (path, methods) in engine.get("/openapi.json").1["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys().filter(|it| *it != "parameters") {
            surface.insert(format!("{} {path}", method.to_uppercase()));
        }
    }
    for path in [
        "nodes",
        "history",
        "status",
        "topology",
        "policies",
        "session",
        "feed",
        "why?trigger=restart",
        "nodes/web-1/chart",
        "nodes/none",
    ] {
        add_fields(&format!("GET /v1/{path}: "), &engine.get(&format!("/v1/{path}")).1, &mut surface);
    }
    let report =
        engine.post("/v1/events?dry_run=true", r#"{"event":"cpu.checked","nodes":["web-1","none"]}"#).1;
    add_fields("POST /v1/events: ", &report, &mut surface);
    let metrics = RUNTIME
        .block_on(async { client().get(engine.url() + "/metrics").send().await?.text().await })
        .unwrap();
    surface
        .extend(metrics.lines().filter_map(|it| it.strip_prefix("# TYPE ")).map(|it| format!("metric {it}")));
    surface
}

#[test]
fn nothing_that_was_released_has_gone_and_all_that_is_new_is_listed() {
    let file = format!("{ROOT}/tests/product/surface.txt");
    let present = present_surface();
    let listed: Surface = std::fs::read_to_string(&file).unwrap().lines().map(str::to_owned).collect();
    assert_eq!(listed.difference(&present).collect::<Vec<_>>(), [""; 0], "these would break users' programs");
    if std::env::var_os("UPDATE_SURFACE").is_some() {
        return std::fs::write(file, present.iter().map(|it| format!("{it}\n")).collect::<String>()).unwrap();
    }
    assert_eq!(present.difference(&listed).collect::<Vec<_>>(), [""; 0], "these are new");
}

#[test]
fn both_programs_get_man_pages_and_completions() {
    let site = Site::new("");
    site.cuelight("install-help share").ok();
    for (file, part) in [
        ("man/man1/cuelight-serve.1", r"\-\-cluster"),
        ("man/man1/notify.1", r"\-\-spool"),
        ("zsh/site-functions/_cuelight", "#compdef cuelight"),
        ("fish/vendor_completions.d/notify.fish", "-l spool"),
    ] {
        crate::support::assert_has(&site.read(&format!("share/{file}")), part);
    }
    let complete =
        "source share/bash-completion/completions/cuelight; COMP_WORDS=(cuelight serve --clu) COMP_CWORD=2
        _cuelight cuelight --clu serve; echo $COMPREPLY";
    assert_eq!(site.run(complete).ok(), "--cluster\n");
}
