//! Messages, against stand-ins that keep the documented limits of Slack, Teams and PagerDuty.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::Response;
use serde_json::json;

use crate::support::alerts::{alert, group, resolved};
use crate::support::engine::Engine;
use crate::support::receiver::{Received, Receiver, reply};
use crate::support::site::Site;
use crate::support::{assert_has, columns, wait_until};

pub const HOSTILE: &str = "\"a\"\r\n../b.*.> @channel <!here> {{ 1 + 1 }} [x](y) &z=#";

fn telling(channel: &str, action: &str) -> Site {
    Site::new(&format!(
        "
topology_template:
  node_templates: {{ web: {{ type: tosca.nodes.Root }} }}
  policies:
    - ops: {{ type: cuelight.policies.Channel, properties: {{ {channel} }} }}
    - care: {{ type: tosca.policies.Root, triggers: {{ mend: {{ event: Down, action: [ {action} ] }} }} }}
"
    ))
}

const TELL: &str = "message: { to: ops, text: 'said {{ event:labels.text }}' }";

fn raise(engine: &Engine, text: &str) {
    let envelope = json!({ "event": "Down", "data": { "labels": { "text": text } } });
    assert_eq!(engine.post("/v1/events?wait=true", &envelope.to_string()).0, 200);
}

/// One message a second, of up to 40,000 characters.
fn slack(request: &Received, earlier: &[Received]) -> Option<Response> {
    if earlier.iter().any(|it| it.is_taken && request.time - it.time < Duration::from_secs(1)) {
        return reply((StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]));
    }
    reply(if request.json()["text"].as_str().is_some_and(|it| it.len() <= 40_000) {
        StatusCode::OK
    } else {
        StatusCode::BAD_REQUEST
    })
}

fn teams(request: &Received, _: &[Received]) -> Option<Response> {
    let is_card = request.json()["attachments"][0]["content"]["type"] == "AdaptiveCard";
    reply(if is_card && request.body.len() <= 28_000 {
        StatusCode::ACCEPTED
    } else {
        StatusCode::BAD_REQUEST
    })
}

fn pagerduty(request: &Received, _: &[Received]) -> Option<Response> {
    let event = request.json();
    let fits =
        |text: &serde_json::Value, most| text.as_str().is_some_and(|it| (1..=most).contains(&it.len()));
    let is_whole = event["event_action"] == "resolve"
        || (fits(&event["payload"]["summary"], 1_024) && fits(&event["payload"]["source"], 255));
    reply(if is_whole && fits(&event["dedup_key"], 255) && fits(&event["routing_key"], 32) {
        StatusCode::ACCEPTED
    } else {
        StatusCode::BAD_REQUEST
    })
}

#[test]
fn a_channel_that_throttles_hangs_and_is_down_across_a_kill_delays_no_remedy_and_loses_no_message() {
    let phase = Arc::new(AtomicU8::new(0));
    let own = phase.clone();
    let chat = Receiver::answering(move |request, earlier| match own.load(Relaxed) {
        0 => reply((StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")])),
        1 => None,
        2 => reply(StatusCode::SERVICE_UNAVAILABLE),
        _ => slack(request, earlier),
    });
    let site = telling(&format!("slack: '{}/hush'", chat.url), &format!("{TELL}, run: log.sh"));
    let mut engine = Engine::ready(&site, "");
    for now in 0..3 {
        phase.store(now, Relaxed);
        if now == 2 {
            drop(engine);
            engine = Engine::ready(&site, "");
        }
        let asked = chat.all().len();
        (0..10).for_each(|it| raise(&engine, &format!("{now}.{it}")));
        assert_eq!(site.lines("acts").len(), 10 * (usize::from(now) + 1));
        wait_until("it has tried", || chat.all().len() > asked);
    }
    site.wait_for_history("503");
    phase.store(3, Relaxed);
    wait_until("they arrive", || !chat.taken().is_empty());
    let digest = chat.taken()[0].json()["text"].as_str().unwrap().to_owned();
    assert!(digest.starts_with("30 messages:\n• said 0.0\n") && digest.contains("and 20 more"), "{digest}");
    raise(&engine, "last");
    wait_until("the next arrives alone", || chat.taken().last().unwrap().json()["text"] == "said last");
    assert_eq!(chat.taken().len(), 2);
    assert!(
        !(site.cuelight("history --format json").ok() + &engine.log() + &site.cuelight("status").out)
            .contains("hush")
    );
}

#[test]
fn event_text_stays_text_and_within_the_limits_of_each_service() {
    let [chat, cards, pager] = [slack, teams, pagerduty].map(Receiver::answering);
    let channels = [
        format!("slack: '{}'", chat.url),
        format!("teams: '{}'", cards.url),
        format!("pagerduty: {{ routing_key: k, url: '{}' }}", pager.url),
    ];
    for (channel, receiver) in channels.iter().zip([&chat, &cards, &pager]) {
        let site = telling(channel, TELL);
        let engine = Engine::ready(&site, "");
        raise(&engine, HOSTILE);
        raise(&engine, &"é<\u{1}".repeat(30_000));
        wait_until(channel, || receiver.taken().len() == 2);
    }
    let text = chat.taken()[0].json()["text"].as_str().unwrap().to_owned();
    assert!(
        text.contains("&lt;!here&gt; {{ 1 + 1 }}") && !text.contains("@channel") && !text.contains('<'),
        "{text}"
    );
    let run = &cards.taken()[0].json()["attachments"][0]["content"]["body"][0]["inlines"][0];
    assert_eq!(run["type"], "TextRun");
    assert_has(run["text"].as_str().unwrap(), "[x](y)");
    assert_eq!(pager.taken()[0].json()["payload"]["custom_details"]["text"], format!("said {HOSTILE}"));
}

#[test]
fn an_incident_ends_with_its_alert_and_a_page_that_comes_too_late_is_dropped() {
    let is_down = Arc::new(AtomicU8::new(0));
    let own = is_down.clone();
    let pager = Receiver::answering(move |request, earlier| match own.load(Relaxed) {
        0 => pagerduty(request, earlier),
        _ => reply(StatusCode::SERVICE_UNAVAILABLE),
    });
    let site = telling(&format!("pagerduty: {{ routing_key: k, url: '{}' }}", pager.url), TELL);
    let engine = Engine::ready(&site, "");
    let post = |alert| engine.post("/v1/alertmanager?wait=true", &group(&[alert]));
    let [first, second, third] = ["1", "2", "3"].map(|it| alert("Down", "text", it));
    post(first.clone());
    wait_until("it pages", || pager.taken().len() == 1);
    is_down.store(1, Relaxed);
    for alert in [resolved(first), second.clone(), resolved(second), third] {
        post(alert);
    }
    is_down.store(0, Relaxed);
    wait_until("it pages again", || pager.taken().iter().any(|it| it.body.contains("said 3")));
    let events: Vec<_> = pager.taken().iter().map(Received::json).collect();
    assert_eq!(columns(&events[..2], &["event_action"]), ["trigger", "resolve"]);
    assert_eq!(events[0]["dedup_key"], events[1]["dedup_key"]);
    assert!(pager.taken().iter().all(|it| !it.body.contains("said 2")));
}

#[test]
fn a_question_links_to_its_page() {
    let chat = Receiver::answering(slack);
    let site = telling(&format!("slack: '{}'", chat.url), "approve: { to: ops, text: 'Reboot?' }");
    let engine = Engine::ready(&site, "--public-url https://ops.example");
    raise(&engine, "");
    wait_until("it asks", || chat.taken().len() == 1);
    let id = columns(&site.records("runs"), &["id"]).remove(0);
    assert_has(&chat.taken()[0].body, &format!("<https://ops.example/#runs?id={id}|"));
}
