use jiff::Timestamp;

use super::decode;
use crate::format::{MAX_EVENT_SIZE, Message, Source, Topic, Word};

/// Each envelope as `event nodes id data`, or the reason why it is malformed.
fn decoded(message: &Message<'_>) -> Vec<String> {
    let mut lines = Vec::new();
    decode(message, &mut |envelope| {
        lines.push(envelope.map_or_else(
            |reason| reason,
            |it| {
                let nodes = it.nodes.map(|nodes| nodes.join("+"));
                let parts = [it.event.as_deref(), nodes.as_deref(), it.id.as_deref(), Some(&*it.data)];
                parts.into_iter().flatten().collect::<Vec<_>>().join(" ").trim().to_owned()
            },
        ));
    });
    lines
}

fn envelopes(body: &[u8]) -> Message<'_> {
    Message::envelopes(Source::Http, body, Timestamp::UNIX_EPOCH)
}

#[test]
fn envelopes_are_read_however_they_are_laid_out() {
    for body in [
        "{\"event\":\"a\"}\n{\"event\":\"b\"}",
        "\u{feff}{\"event\":\"a\"}\r\n\r\n{\"event\":\"b\"}\r\n",
        "{\n  \"event\": \"a\"\n}\n{\n  \"event\": \"b\"\n}\n",
        "{\"event\":\"a\"} {\"event\":\"\\u0062\"}",
    ] {
        assert_eq!(decoded(&envelopes(body.as_bytes())), ["a", "b"], "{body}");
    }
}

#[test]
fn a_malformed_line_is_named_and_hides_no_other() {
    let lines = decoded(&envelopes(b"{\"event\":\"a\"}\n{\"event\":\n\xff\n{\"event\":\"b\",\"id\":7}"));
    assert_eq!([&lines[0], &lines[3]], ["a", "b 7"]);
    assert!(lines[1].starts_with("line 2: invalid JSON"), "{lines:?}");
    assert!(lines[2].starts_with("line 3: it is not UTF-8"), "{lines:?}");
}

#[test]
fn each_fault_has_its_reason() {
    let deep = format!(r#"{{"event":"a","data":{}{}}}"#, "[".repeat(200), "]".repeat(200));
    let large = format!(r#"{{"event":"a","data":"{}"}}"#, "x".repeat(MAX_EVENT_SIZE));
    for (body, reason) in [
        ("", "empty"),
        ("[1]", "is a JSON object"),
        ("{}", "needs `event` or `attributes`"),
        (r#"{"event":"a","node":"web"}"#, "unknown field `node`"),
        (r#"{"event":"a","time":"noon"}"#, "`time` is \"noon\""),
        (r#"{"event":""}"#, "`event` must have"),
        (&deep, "127 levels"),
        (&large, "limit of 1 MiB"),
    ] {
        let lines = decoded(&envelopes(body.as_bytes()));
        assert!(lines.len() == 1 && lines[0].contains(reason), "{reason}: {lines:?}");
    }
}

#[test]
fn headers_speak_for_envelopes_that_do_not() {
    let body = b"{\"event\":\"a\"}\n{\"event\":\"b\"}\n{\"event\":\"c\",\"nodes\":[\"z\"],\"id\":\"own\"}";
    let message = Message { nodes: Some(Word("x, y".into())), id: Some("m"), ..envelopes(body) };
    assert_eq!(decoded(&message), ["a x+y m", "b x+y m#1", "c z own"]);
    let event = Message { topic: Topic::Event("ping"), body: b"plain text", ..message };
    assert_eq!(decoded(&event), ["ping x+y m plain text"]);
}
