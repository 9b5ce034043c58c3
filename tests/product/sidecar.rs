//! `notify --follow` and `--spool`.

use std::io::Write;
use std::process::Stdio;

use crate::support::engine::Engine;
use crate::support::nats::{NEWEST, Nats, free_port};
use crate::support::site::{Background, FLEET, Site};
use crate::support::{assert_has, wait_until};

const EVENTS: usize = 10_000;

/// Each event leaves a decision whose reason has its number.
fn counting() -> Site {
    Site::new(&format!("{FLEET}          count: {{ event: count, condition: 'event:n >= 0', action: [] }}\n"))
}

fn numbers(site: &Site) -> Vec<usize> {
    site.history("decision")
        .iter()
        .map(|it| it["reason"].as_str().unwrap().split(' ').nth(2).unwrap().parse().unwrap())
        .collect()
}

fn line(number: usize) -> String {
    format!("{{\"event\":\"count\",\"nodes\":[\"web-1\"],\"data\":{{\"n\":{number}}}}}\n")
}

/// `interrupt` is called three times while events flow, and `restore` when more have come meanwhile.
fn pipe<S>(
    site: &Site,
    route: &str,
    servers: &mut S,
    interrupt: impl Fn(&mut S, usize),
    restore: impl Fn(&mut S),
) {
    let mut command =
        site.command(&format!("exec notify {route} --follow --spool spool --timeout 60s 2>said"));
    let mut sidecar = Background(command.stdin(Stdio::piped()).spawn().unwrap());
    let mut input = sidecar.0.stdin.take().unwrap();
    for number in 0..EVENTS {
        input.write_all(line(number).as_bytes()).unwrap();
        match (number / 3_000, number % 3_000) {
            (round, 2_000) => interrupt(servers, round),
            (round, 2_900) => {
                wait_until("the sidecar has noticed", || {
                    site.read("said").matches("kept in the spool").count() > round
                });
                restore(servers);
                wait_until("it has caught up", || site.history("run").len() > number);
            }
            _ => {}
        }
    }
    drop(input);
    assert!(sidecar.0.wait().unwrap().success(), "{}", site.read("said"));
    wait_until("all are decided", || site.history("run").len() >= EVENTS);
    assert!(numbers(site).into_iter().eq(0..EVENTS));
}

#[test]
fn ten_thousand_events_arrive_once_and_in_order_while_the_engine_comes_and_goes() {
    let site = counting();
    let address = format!("127.0.0.1:{}", free_port());
    let start = || Some(Engine::ready(&site, &format!("--listen {address}")));
    let stop = |engine: &mut Option<Engine>, round: usize| {
        if let Some(mut engine) = engine.take().filter(|_| round == 1) {
            engine.terminate();
            engine.exit_code();
        }
    };
    pipe(&site, &format!("--url {address}"), &mut start(), stop, |engine| *engine = start());
}

#[test]
fn so_they_do_while_nats_comes_and_goes() {
    let site = counting();
    let mut nats = Nats::running(NEWEST);
    let route = format!("--nats {}", nats.url());
    let _engine = Engine::ready(&site, &route);
    pipe(&site, &route, &mut nats, |nats, _| nats.kill(), Nats::start);
}

#[test]
fn a_spool_keeps_single_events_for_a_later_call_and_without_one_the_call_fails() {
    let site = counting();
    let address = format!("127.0.0.1:{}", free_port());
    site.write("lines", line(0));
    assert_has(
        &site.run(&format!("notify --url {address} --follow <lines")).refused(),
        "line 1 and those after it are not confirmed: cannot reach",
    );
    for number in 0..2 {
        let ran = site.run(&format!("printf '{{\\n\"n\": {number}}}' | notify --url {address} --spool spool -e count --node web-1 -n -"));
        assert_has(&ran.err, &format!("spool keeps {} event", number + 1));
        ran.ok();
    }
    // A sidecar that is killed before it has noted the answer sends the same again.
    site.run("cp -r spool copy").ok();
    let _engine = Engine::ready(&site, &format!("--listen {address}"));
    assert_eq!(
        site.run(&format!("notify --url {address} --spool spool; notify --url {address} --spool copy")).err,
        ""
    );
    assert_eq!(numbers(&site), [0, 1]);
}

#[test]
fn a_bad_line_is_named_and_the_others_go_on() {
    let site = counting();
    let engine = Engine::ready(&site, "");
    site.write(
        "lines",
        format!(
            "\u{feff}{}\r\nnonsense\n{}\n{}",
            line(0).replace('\n', "\r\n"),
            "x".repeat(3 << 20),
            line(1).trim()
        ),
    );
    for flags in ["", "--spool spool"] {
        let said = site.run(&format!("notify --url {} --follow {flags} <lines", engine.url())).refused();
        assert!(
            said.contains("line 3: invalid JSON") && said.contains("line 4: ") && said.lines().count() == 2,
            "{said}"
        );
    }
    assert_eq!(numbers(&site), [0, 1, 0, 1]);
}
