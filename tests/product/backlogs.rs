//! One input that leads to much work.

use crate::support::engine::Engine;
use crate::support::site::{FLEET, Site};
use crate::support::{assert_has, columns, wait_until};

const WIDE: &str = "tosca_definitions_version: tosca_2_0
policy_types: { Care: {} }
interface_types: { Care: { operations: { work: {} } } }
node_types:
  Server:
    attributes: { seen: { type: integer } }
    interfaces: { Care: { type: Care, operations: { work: work.sh } } }
service_template:
  node_templates:
    web: { type: Server, count: 1000 }
    pager: { type: Server }
  policies:
    - care: { type: Care, targets: [ web ], triggers: { work: { event: work, action: [ call_operation: Care.work ] } } }
    - page: { type: Care, targets: [ pager ], triggers: { page: { event: page, condition: seen = 1, action: [] } } }
";

#[test]
fn the_rest_of_a_message_waits_for_room_also_through_a_crash() {
    let site = Site::new(WIDE);
    site.write("work.sh", "exec sleep 60");
    let engine = Engine::ready(&site, "-w 1");
    let page = r#"{"event":"page","id":"last","attributes":{"pager":{"seen":1}}}"#;
    let (code, report) = engine.post("/v1/events", &format!("{}{page}", "{\"event\":\"work\"}\n".repeat(11)));
    assert_eq!((code, &report["accepted"]), (202, &12.into()));
    assert_has(&site.cuelight("why last").ok(), "waits for room");
    drop(engine);
    let _engine = Engine::ready(&site, "-w 1");
    // The paused runs leave the queue.
    site.run("cuelight pause --policy care; cuelight runs cancel $(cuelight runs list --status running | cut -d ' ' -f 4)").ok();
    wait_until("the page", || !site.records("history --trigger page").is_empty());
    assert_eq!(columns(&site.records("history --trigger page --kind decision"), &["outcome"]), ["fired"]);
    assert_has(&site.cuelight("why last").ok(), "fired");
}

#[test]
fn a_loop_through_attr_set_is_stopped() {
    let site = Site::new(&FLEET.replace("event: work", "event: cuelight.attribute.cpu"));
    site.write("work.sh", "echo >>acts; cuelight attr set web-1 cpu $(wc -l <acts)");
    let _engine = Engine::ready(&site, "");
    site.cuelight("attr set web-1 cpu 0").ok();
    wait_until("the notice", || !site.history("notice").is_empty());
    assert_eq!(
        (columns(&site.history("notice"), &["cause"]).concat(), site.lines("acts").len()),
        ("chain_stopped".into(), 8)
    );
}

#[test]
fn unset_attributes_leave_room_for_new_ones_and_are_not_kept() {
    let site = Site::new(FLEET);
    let engine = Engine::ready(&site, "");
    let write =
        |number| format!("{{\"attributes\":{{\"web-1\":{{\"a{number}\":1,\"a{}\":null}}}}}}\n", number - 1);
    let (_, report) = engine.post("/v1/events", &(1..400).map(write).collect::<String>());
    assert_eq!(report["accepted"], 399);
    drop(engine);
    let engine = Engine::ready(&site, "");
    let attributes = &engine.get("/v1/nodes/web-1").1["attributes"];
    assert!(attributes["a399"] == 1 && attributes.as_object().unwrap().len() < 200, "{attributes}");
}
