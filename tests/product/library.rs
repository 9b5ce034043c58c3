//! The public API, as another crate uses it.

use std::time::{Duration, SystemTime};

use cuelight::{Decider, Records, Template};

use crate::support::assert_has;
use crate::support::site::{FLEET, HEAD, Site, guarded};

fn outcomes(records: Records) -> Vec<String> {
    records.decisions.iter().map(|it| format!("{} {} {}", it.node, it.outcome, it.count)).collect()
}

#[test]
fn it_decides_with_guards_on_the_callers_clock() {
    let site = Site::new(&guarded("cooldown: 1 h"));
    let start = SystemTime::UNIX_EPOCH;
    let mut decider = Decider::new(&Template::read(&site.path("service.yaml"), None).unwrap(), start);
    let event = br#"{"event":"cpu.high","nodes":["web-1"],"attributes":{"web-1":{"cpu":97}}}"#;
    (0..3).for_each(|_| decider.feed(event).unwrap());
    assert_eq!(outcomes(decider.take()), ["web-1 fired 1", "web-1 guarded 2"]);
    assert!(decider.take().decisions.is_empty());
    decider.advance_to(start + Duration::from_secs(3_601));
    decider.feed(event).unwrap();
    let fired = decider.take().decisions.pop().unwrap();
    assert_eq!(
        (fired.outcome, &*fired.reason, fired.time),
        ("fired", "cpu = 97 (> 90)", start + Duration::from_secs(3_601))
    );
    assert!(site.lines("acts").is_empty());
}

#[test]
fn faults_name_their_place_and_hide_no_other_input() {
    let site = Site::new(&guarded(""));
    let text = site.read("service.yaml");
    assert_has(
        &Template::parse(&text.replace("Care.work", "Care.wrok")).unwrap_err().to_string(),
        "service.yaml:32:",
    );
    let mut decider = Decider::new(&Template::parse(&text).unwrap(), SystemTime::now());
    let fault =
        decider.feed(b"{\"node\":1}\r\n{\"event\":\"work\",\"nodes\":[\"web-2\",\"none\"]}").unwrap_err();
    assert_has(&fault.to_string(), "line 1: unknown field `node`");
    let records = decider.take();
    assert_eq!(records.notices[0].cause, "unknown_node");
    assert_eq!(outcomes(records), ["web-2 fired 1"]);
}

#[test]
fn a_template_from_text_is_checked_as_one_from_a_file_is() {
    let parse = |old, new| {
        let text = format!("{}{}", HEAD, FLEET.replace(old, new));
        Template::parse(&text).unwrap_err().to_string()
    };
    assert!(parse("[ cpu: [ greater_than: 90 ] ]", "! note").contains("for a tag"));
    assert!(parse("default: eu", "default: eu, constraints: [ equal: us ]").contains("not allowed"));
}
