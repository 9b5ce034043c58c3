//! Delivers the stored messages. Each channel has a task of its own while any wait for it, which takes them in order.
//! A message leaves the store only after its channel has taken it, so a crash in between posts it again.

mod posts;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use reqwest::StatusCode;
use serde_json::Value as Json;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::Surroundings;
use crate::compile::Medium;
use crate::format::{ChannelMessage, Command};
use crate::runtime::nats::{Publication, ResultSender, Subjects};
use crate::runtime::web;
use crate::value::Text;

const MOST_AT_ONCE: usize = 1_000;
const TIMEOUT: Duration = Duration::from_secs(10);
/// Slack takes about one message a second for a channel.
const CHAT_PAUSE: Duration = Duration::from_millis(1_050);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(600);

enum Attempt {
    /// So many of the first messages were taken.
    Taken(usize),
    /// So many never will be.
    Refused(usize, String),
    /// The service has asked for a pause, perhaps of this length.
    Throttled(Option<Duration>),
}

/// Ends with the engine. A command that owns the instance begins only when it has posted something itself.
pub async fn deliver(surroundings: Surroundings, is_serving: bool) {
    let handle = &surroundings.handle;
    let mut postings = surroundings.handle.postings.subscribe();
    let mut couriers = JoinSet::new();
    let mut busy = BTreeSet::new();
    let work = async {
        let _ = postings.wait_for(|count| is_serving || *count > 0).await;
        loop {
            for channel in
                handle.inspect(|core, _| core.awaited_channels().cloned().collect::<Vec<_>>()).await
            {
                if busy.insert(channel.clone()) {
                    couriers.spawn(empty_queue(surroundings.clone(), channel));
                }
            }
            tokio::select! {
                _ = postings.changed() => {}
                Some(Ok(channel)) = couriers.join_next() => {
                    busy.remove(&channel);
                }
            }
        }
    };
    tokio::select! {
        () = work => {}
        () = handle.closed() => {}
    }
}

async fn empty_queue(surroundings: Surroundings, channel: Text) -> Text {
    let handle = &surroundings.handle;
    let mut pause = FIRST_PAUSE;
    let mut sender = None;
    loop {
        if let Some(lease) = &surroundings.lease {
            lease.held().await;
        }
        let name = channel.clone();
        let waiting = handle.inspect(move |core, _| {
            let messages: Vec<_> = core.messages_for(&name).take(MOST_AT_ONCE).cloned().collect();
            Some((core.template().matcher.channel_named(&name)?.medium.clone(), messages))
                .filter(|it| !it.1.is_empty())
        });
        let Some((medium, messages)) = waiting.await else { return channel };
        let attempt = timeout(TIMEOUT, attempt(&surroundings, &medium, &messages, &mut sender)).await;
        let attempt =
            attempt.unwrap_or_else(|_| Err(anyhow::anyhow!("no reply within {} s", TIMEOUT.as_secs())));
        let (count, refusal) = match attempt {
            Ok(Attempt::Taken(count)) => (count, None),
            Ok(Attempt::Refused(count, why)) => (count, Some(why.into())),
            Ok(Attempt::Throttled(Some(asked))) => {
                sleep(asked.clamp(FIRST_PAUSE, LONGEST_ASKED_PAUSE)).await;
                continue;
            }
            other => {
                sender = None;
                let trouble = match other {
                    Err(cause) => format!("{cause:#}"),
                    Ok(_) => "it takes no more messages for now".to_owned(),
                };
                handle.report(&channel, Some(trouble)).await;
                sleep(pause).await;
                pause = LONGEST_PAUSE.min(2 * pause);
                continue;
            }
        };
        let numbers = messages[..count].iter().map(|it| it.number).collect();
        if !handle.carry_out(Command::SettleMessages { channel: channel.clone(), numbers, refusal }).await {
            return std::future::pending().await;
        }
        handle.report(&channel, None).await;
        pause = FIRST_PAUSE;
        sleep(if medium.is_chat() { CHAT_PAUSE } else { Duration::ZERO }).await;
    }
}

async fn attempt(
    surroundings: &Surroundings,
    medium: &Medium,
    messages: &[Arc<ChannelMessage>],
    sender: &mut Option<ResultSender>,
) -> Result<Attempt> {
    let console = surroundings.handle.frontage.get().map(|it| it.console.as_str());
    let (url, (count, body)) = match medium {
        Medium::Slack(url) => (url, posts::for_slack(messages, console)),
        Medium::Teams(url) => (url, posts::for_teams(messages, console)),
        Medium::PagerDuty { url, routing_key } => {
            (url, (1, posts::for_pagerduty(&messages[0], routing_key, console)))
        }
        Medium::Nats(_) => return publish(surroundings, messages, sender).await,
    };
    post(url, &body, count).await
}

async fn post(url: &str, body: &Json, count: usize) -> Result<Attempt> {
    let response = web::client()?.post(web::url(url)?).json(body).send().await.map_err(web::cause)?;
    Ok(match response.status() {
        status if status.is_success() => Attempt::Taken(count),
        StatusCode::TOO_MANY_REQUESTS => Attempt::Throttled(web::retry_after(&response)),
        status @ (StatusCode::BAD_REQUEST
        | StatusCode::PAYLOAD_TOO_LARGE
        | StatusCode::UNPROCESSABLE_ENTITY) => Attempt::Refused(count, format!("HTTP {status}")),
        // That may be a wrong address, which a reload mends.
        status => bail!("HTTP {status}"),
    })
}

async fn publish(
    surroundings: &Surroundings,
    messages: &[Arc<ChannelMessage>],
    sender: &mut Option<ResultSender>,
) -> Result<Attempt> {
    let bus = surroundings.bus.as_ref().context("a channel on NATS needs --nats")?;
    let (subjects, stream) = match &surroundings.service {
        Some((subjects, stream)) => (subjects.clone(), stream.name.clone()),
        None => (Subjects::new("default").map_err(anyhow::Error::msg)?, "cuelight-default".to_owned()),
    };
    let sender = sender.get_or_insert_with(|| ResultSender::new(bus.clone(), subjects, stream));
    sender.begin().await;
    let console = surroundings.handle.frontage.get().map(|it| it.console.as_str());
    let mut count = 0;
    for message in messages {
        let subject = message.subject.clone().unwrap_or_default();
        let id = format!("{}.message.{}", message.run, message.number);
        match sender.send(Publication::on(subject, id, posts::for_nats(message, console))).await? {
            true => count += 1,
            false if count == 0 => {
                return Ok(Attempt::Refused(1, "it is larger than NATS takes there".to_owned()));
            }
            false => break,
        }
    }
    sender.confirm().await.map(|()| Attempt::Taken(count))
}
