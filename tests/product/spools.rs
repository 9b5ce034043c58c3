//! A spool that is shared, stopped, or sent again late.

use std::io::{Read, Write};
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::engine::Engine;
use crate::support::site::{FLEET, Site};
use crate::support::{assert_has, columns, wait_until};

const DOWN: &str = "notify --url 127.0.0.1:1 --spool spool";

#[test]
fn an_event_acts_once_however_late_it_is_sent_again_and_is_then_forgotten() {
    let site = Site::new(FLEET);
    site.run(&format!("{DOWN} -e work --node web-1; cp -r spool unconfirmed")).ok();
    let engine = Engine::ready(&site, "--duplicate-window 1ms");
    site.run("notify --spool spool; rm -r spool; mv unconfirmed spool").ok();
    drop(engine);
    let mut engine = Engine::ready(&site, "--duplicate-window 1ms");
    site.run("notify --spool spool -e work --node web-2; notify --spool spool --set web-1.cpu=1").ok();
    assert_eq!(columns(&site.history("run"), &["node"]), ["web-1", "web-2"]);
    engine.terminate();
    engine.exit_code();
    let database = rusqlite::Connection::open(site.path(".cuelight/cuelight.db")).unwrap();
    assert_eq!(
        database.query_row("SELECT count(*) FROM facts WHERE key LIKE '%spooled%'", [], |row| row.get(0)),
        Ok(0)
    );
}

#[test]
fn callers_that_share_it_send_the_backlog_once_and_fail_only_for_their_own() {
    let site = Site::new(FLEET);
    site.run(&format!(r#"seq -f '{{"attributes":{{"web-1":{{"cpu":%g}}}}}}' 5000 | {DOWN} --follow --timeout 1ms; {DOWN} -e work --node none"#)).ok();
    let engine = Engine::ready(&site, "");
    let call = format!("notify --url {} --spool spool -e work --node", engine.url());
    let calls: Vec<_> = (0..8)
        .map(|_| site.command(&format!("{call} web-2")).stderr(Stdio::null()).spawn().unwrap())
        .collect();
    assert!(calls.into_iter().map(|mut it| it.wait().unwrap()).all(|it| it.success()));
    assert_eq!(
        (columns(&site.history("notice"), &["cause"]).concat(), site.history("run").len()),
        ("unknown_node".to_owned(), 8)
    );
    assert_has(&site.run(&format!("{call} none")).refused(), "unknown node");
}

#[test]
fn sigterm_keeps_every_line_that_was_read() {
    let site = Site::new(FLEET);
    let line = "{\"event\":\"work\"}\n";
    let (mut unread, mut pipe) = std::io::pipe().unwrap();
    let sidecar = site
        .command(&format!("exec {DOWN} --follow"))
        .stdin(unread.try_clone().unwrap())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    pipe.write_all(line.repeat(10_000).as_bytes()).unwrap();
    kill_process(Pid::from_child(&sidecar), Signal::TERM).unwrap();
    let output = sidecar.wait_with_output().unwrap();
    let mut rest = String::new();
    drop(pipe);
    unread.read_to_string(&mut rest).unwrap();
    assert!(output.status.success() && rest.len().is_multiple_of(line.len()));
    assert_has(
        &String::from_utf8_lossy(&output.stderr),
        &format!("keeps {} events", 10_000 - rest.len() / line.len()),
    );
}

#[test]
fn a_full_volume_is_sent_whole_and_then_takes_events_again() {
    let site = Site::new(&FLEET.replace("[ call_operation: Care.work ]", "[]"));
    let engine = Engine::ready(&site, "");
    site.write("data", "x".repeat(20_000));
    site.write(
        "fill.sh",
        format!(
            "mkdir spool; mount -t tmpfs -o size=512k tmpfs spool
        while {DOWN} -e work --node web-1 -n data 2>refusal; do echo >>kept; done
        cat /dev/zero >spool/other 2>/dev/null || true
        notify --url {} --spool spool -e work --node web-2 -n data
        {DOWN} -e work -n data",
            engine.url()
        ),
    );
    assert_has(&site.run("unshare --map-root-user --mount bash -e fill.sh").err, "keeps 1 event,");
    assert_has(&site.read("refusal"), "disk is full");
    wait_until("each has run", || site.history("run").len() == site.lines("kept").len() + 1);
}
