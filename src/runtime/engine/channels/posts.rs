//! The bodies that each service takes. A message's text has been escaped for its service already.

use std::sync::Arc;

use serde_json::{Value as Json, json};

use crate::format::{ChannelMessage, Purpose, Severity};
use crate::value::escaping::in_slack;

/// With more than so many waiting, a chat gets them as one digest, which shows the first few.
const MOST_APART: usize = 3;
const MOST_SHOWN: usize = 10;
const LONGEST_SHOWN: usize = 300;
const LONGEST_SUMMARY: usize = 1_024;

/// The text of the next post to a chat, and how many of the messages it stands for.
fn next_text(messages: &[Arc<ChannelMessage>]) -> (usize, String) {
    let count = messages.iter().take_while(|it| it.purpose == Purpose::Tell).count();
    let line = |it: &ChannelMessage| {
        it.severity.map_or(it.text.to_string(), |severity| format!("{severity}: {}", it.text))
    };
    if count <= MOST_APART {
        return (1, line(&messages[0]));
    }
    let mut text = format!("{count} messages:");
    messages
        .iter()
        .take(count.min(MOST_SHOWN))
        .for_each(|it| text += &format!("\n• {}", shortened(&line(it), LONGEST_SHOWN)));
    if count > MOST_SHOWN {
        text += &format!("\nand {} more, which the history has", count - MOST_SHOWN);
    }
    (count, text)
}

/// To at most so many bytes.
fn shortened(text: &str, most: usize) -> String {
    match text.char_indices().map(|it| it.0).take_while(|it| it + '…'.len_utf8() <= most).last() {
        Some(end) if text.len() > most => format!("{}…", &text[..end]),
        _ => text.to_owned(),
    }
}

fn link(message: &ChannelMessage, console: Option<&str>) -> Option<String> {
    console.map(|it| format!("{it}#runs?id={}", message.run))
}

/// How to answer a question with no console at hand.
fn command(message: &ChannelMessage) -> String {
    format!("cuelight runs approve {}", message.run)
}

pub fn for_slack(messages: &[Arc<ChannelMessage>], console: Option<&str>) -> (usize, Json) {
    let (count, mut text) = next_text(messages);
    let first = &messages[0];
    if first.purpose == Purpose::Ask {
        let answer = link(first, console)
            .map_or_else(|| format!("`{}`", command(first)), |it| format!("<{it}|Approve or reject>"));
        text += &format!("\n{}: {answer}", in_slack(&first.node));
    }
    (count, json!({ "text": text }))
}

pub fn for_teams(messages: &[Arc<ChannelMessage>], console: Option<&str>) -> (usize, Json) {
    let (count, mut text) = next_text(messages);
    let first = &messages[0];
    let link = link(first, console).filter(|_| first.purpose == Purpose::Ask);
    if first.purpose == Purpose::Ask {
        text += &format!("\n{}: {}", crate::value::escaping::in_teams(&first.node), command(first));
    }
    // A card has 28 KB, and a control character takes six bytes of those.
    let run =
        json!({ "type": "TextRun", "text": text.replace(|it: char| it.is_control() && it != '\n', " ") });
    let actions: Vec<Json> = link
        .map(|url| json!({ "type": "Action.OpenUrl", "title": "Approve or reject", "url": url }))
        .into_iter()
        .collect();
    let card = json!({ "type": "AdaptiveCard", "version": "1.2", "body": [{ "type": "RichTextBlock", "inlines": [run] }], "actions": actions });
    (
        count,
        json!({ "type": "message", "attachments": [{ "contentType": "application/vnd.microsoft.card.adaptive", "content": card }] }),
    )
}

pub fn for_pagerduty(message: &ChannelMessage, routing_key: &str, console: Option<&str>) -> Json {
    if message.purpose == Purpose::Resolve {
        return json!({ "routing_key": routing_key, "event_action": "resolve", "dedup_key": message.incident });
    }
    let summary = shortened(
        if message.text.trim().is_empty() { &message.node } else { &message.text },
        LONGEST_SUMMARY,
    );
    let links: Vec<Json> = link(message, console)
        .map(|it| json!({ "href": it, "text": "The run in Cuelight" }))
        .into_iter()
        .collect();
    json!({
        "routing_key": routing_key,
        "event_action": "trigger",
        "dedup_key": message.incident,
        "payload": {
            "summary": summary,
            "source": message.node,
            "severity": message.severity.unwrap_or(Severity::Error),
            "timestamp": message.time,
            "custom_details": { "run": message.run, "text": message.text },
        },
        "links": links,
    })
}

pub fn for_nats(message: &ChannelMessage, console: Option<&str>) -> String {
    let ChannelMessage { text, severity, node, run, time, .. } = message;
    let usual = || {
        json!({ "text": text, "severity": severity, "node": node, "run_id": run, "time": time, "link": link(message, console) }).to_string()
    };
    message.json.as_deref().map_or_else(usual, str::to_owned)
}
