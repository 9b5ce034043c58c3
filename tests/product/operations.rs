//! Operations as processes and as NATS requests.

use serde_json::json;

use crate::support::engine::Engine;
use crate::support::nats::{NEWEST, Nats};
use crate::support::peer::Peer;
use crate::support::site::{FLEET, Site};
use crate::support::{assert_has, columns, is_alive, wait_until};

/// The fleet, with another definition of `work` and another call of it.
fn fleet(operation: &str, call: &str) -> Site {
    Site::adopted(&FLEET.replace("work: work.sh", &format!("work: {operation}")).replace("Care.work", call))
}

#[test]
fn a_process_gets_its_inputs_as_text_and_writes_outputs() {
    let inputs = "{ zone: { get_property: [ SELF, zone ] }, words: { $event: [ words ] }, list: [ 1, a ] }";
    let site = fleet(
        "{ implementation: work.sh, outputs: { remark: [ SELF, note ] } }",
        &format!("{{ operation: Care.work, inputs: {inputs} }}"),
    );
    site.write(
        "work.sh",
        r#"printf '%s\n' "$zone" "$words" "$list" "$CUELIGHT_EVENT $CUELIGHT_ATTEMPT" "$CUELIGHT_RUN_ID" >seen
cat "$CUELIGHT_EVENT_FILE" >>seen
printf 'cpu=12\nremark=a=b\n' >"$CUELIGHT_OUTPUTS""#,
    );
    let data = r#"{"words":"$(touch hacked); `touch hacked`"}"#;
    site.write("data.json", data);
    let run = site.records("notify -e work --node web-2 -n data.json")[0]["run"]["id"].clone();
    let words = "$(touch hacked); `touch hacked`";
    assert_eq!(site.lines("seen"), ["eu", words, r#"[1,"a"]"#, "work 1", run.as_str().unwrap(), data]);
    assert!(!site.path("hacked").exists());
    assert_eq!(columns(&site.records("attr get web-2"), &["cpu", "note"]), ["12 a=b"]);
}

#[test]
fn a_failed_activity_stops_the_rest_of_its_action() {
    let site = fleet("work.sh", "Care.work, call_operation: Care.restart, set_state: stopped");
    site.write("work.sh", "echo out; echo err >&2; exit 7");
    assert_has(&site.cuelight("notify -e work --node web-1").refused(), "exit status 7");
    let steps = site.history("run")[0]["steps"].as_array().unwrap().clone();
    assert_eq!(columns(&steps, &["status", "exit_code"]), ["failed 7", "cancelled null", "cancelled null"]);
    assert_eq!(steps[0]["output"], "out\nerr\n");
    assert_eq!([site.read("acts"), site.attribute("web-1 state")], ["", "started"]);
}

#[test]
fn a_timeout_ends_the_whole_process_group() {
    let site = fleet("{ implementation: { primary: work.sh, timeout: 2 } }", "Care.work");
    site.write("work.sh", "trap '' TERM; sleep 100 & echo $! >>pids; echo $$ >>pids; wait");
    site.cuelight("notify -e work --node web-1").refused();
    assert_eq!(site.history("run")[0]["status"], "timed_out");
    assert_eq!(site.lines("pids").len(), 2);
    wait_until("both are dead", || !site.lines("pids").iter().any(|pid| is_alive(pid)));
}

#[test]
fn of_a_flood_of_output_the_two_ends_are_kept() {
    let site = Site::adopted(FLEET);
    site.write("work.sh", "echo first; yes | head -c 5000000; echo last");
    site.cuelight("notify -e work --node web-1").ok();
    let output = site.history("run")[0]["steps"][0]["output"].as_str().unwrap().to_owned();
    assert!(output.starts_with("first\n") && output.ends_with("last\n") && output.len() < 66_000);
    assert_has(&output, "bytes left out");
}

#[test]
fn runs_share_the_workers_and_keep_their_order_on_a_node() {
    let site = Site::adopted(FLEET);
    site.write(
        "work.sh",
        "echo $CUELIGHT_NODE $(cat $CUELIGHT_EVENT_FILE) >>begun; until [ -e go ]; do sleep 0.02; done",
    );
    let engine = Engine::ready(&site, "--workers 2");
    engine.post(
        "/v1/events",
        r#"{"event":"work","data":1} {"event":"work","data":2} {"event":"work","data":3}"#,
    );
    wait_until("two have begun", || site.lines("begun").len() >= 2);
    let runs = columns(&site.history("run"), &["node", "status"]);
    assert_eq!(
        runs.iter().filter(|run| run.ends_with("running")).collect::<Vec<_>>(),
        ["web-1 running", "web-2 running"]
    );
    site.write("go", "");
    wait_until("all have begun", || site.lines("begun").len() == 9);
    let on_one: Vec<String> =
        site.lines("begun").into_iter().filter(|line| line.starts_with("web-3")).collect();
    assert_eq!(on_one, ["web-3 1", "web-3 2", "web-3 3"]);
}

#[test]
fn a_nats_operation_is_a_request_whose_reply_holds_the_outputs() {
    let operation = "{ implementation: 'nats:ops.work', inputs: { size: 3 } }";
    let site = fleet(operation, "Care.work");
    let nats = Nats::running(NEWEST);
    let engine = Engine::ready(&site, &format!("--nats {}", nats.url()));
    let peer = Peer::of(&nats.url());
    let mut runs = peer.subscribe("cuelight.default.run.*");
    let work = || engine.post("/v1/events", r#"{"event":"work","nodes":["web-1"]}"#);
    work();
    assert_has(&runs.receive().1.to_string(), "no responder");

    // The stream acknowledges each request first, and that is no reply.
    peer.create_stream("audit", &["ops.>"]);
    let mut requests = peer.subscribe("ops.work");
    for (reply, status) in [(r#"{"cpu":5}"#, "succeeded"), (r#"{"error":"busy","cpu":6}"#, "failed")] {
        work();
        let (request, body) = requests.receive();
        peer.reply(&request, reply);
        let run = runs.receive().1;
        let expected = json!({"run_id": run["id"], "node": "web-1", "operation": "Care.work", "event": "work", "inputs": {"size": 3}});
        assert_eq!((body, &run["status"]), (expected, &json!(status)));
        assert_eq!(site.attribute("web-1 cpu"), "5");
    }
}

#[test]
fn a_named_pipe_in_place_of_the_outputs_fails_the_step() {
    let site = Site::new(FLEET);
    site.write("work.sh", r#"rm "$CUELIGHT_OUTPUTS"; mkfifo "$CUELIGHT_OUTPUTS""#);
    site.cuelight("deploy service.yaml --adopt").ok();
    assert_has(&site.cuelight("notify -e work --node web-1").refused(), "no longer a regular file");
}
