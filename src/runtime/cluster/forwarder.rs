//! Takes each request of this process's clients to the service's owner, here or elsewhere.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep, timeout};

use super::service_replica::Shared;
use crate::compile::Program;
use crate::format::{Bundle, Command, Mode, Reply, Request, Requester};
use crate::runtime::engine::{
    Client, Control, Delivery, DirectMessage, Handle, Lanes, OFFER_TIMEOUT, Replies,
};
use crate::runtime::replication::{Callers, Cluster, Conversation, Lease};

/// A request waits this much longer than a takeover should take.
const TIMEOUT: Duration = Duration::from_secs(4);

pub struct RequestForwarder {
    pub cluster: Cluster,
    pub service: String,
    pub shared: Arc<Shared>,
}

/// The encoding is positional.
#[derive(Clone, Serialize, Deserialize)]
enum ForwardedRequest {
    /// A [`Request`], as JSON.
    Request(String),
    DirectMessage(DirectMessage, Mode),
}

#[derive(Serialize, Deserialize)]
struct ForwardedReply {
    reply: Reply,
    /// The owner's last commit.
    sequence: u64,
}

impl RequestForwarder {
    pub async fn serve(self, mut lanes: Lanes) {
        let forwarder = Arc::new(self);
        loop {
            let forwarder = forwarder.clone();
            tokio::select! {
                Some(control) = lanes.control.recv() => drop(tokio::spawn(forwarder.take_control(control))),
                Some((delivery, room)) = lanes.events.recv() => drop(tokio::spawn(forwarder.take_delivery(delivery, room))),
                else => return,
            }
        }
    }

    async fn take_control(self: Arc<Self>, control: Control) {
        // Only this machine has the files that a new template names.
        let (request, client) = match control {
            Control::Reload(program, requester, client) => {
                let bundle = blocking(move || program?.portable_bundle()).await;
                (
                    bundle.map(|it| Request::Command {
                        command: Command::Reload,
                        template: Some(it),
                        requester,
                    }),
                    client,
                )
            }
            Control::Command(command, template, requester, client) => {
                (blocking(move || with_artifacts(*command, template, requester)).await, client)
            }
            _ => return,
        };
        match request.and_then(|it| Ok(serde_json::to_string(&it)?)) {
            Ok(request) => self.run(ForwardedRequest::Request(request), &client, None).await,
            Err(cause) => drop(client.send(Reply::conflict(cause))),
        }
    }

    async fn take_delivery(self: Arc<Self>, delivery: Delivery, room: OwnedSemaphorePermit) {
        if let Delivery::Direct { direct_message, mode, client, .. } = delivery
            && direct_message.claim.win()
        {
            self.run(ForwardedRequest::DirectMessage(direct_message, mode), &client, Some(room)).await;
        }
    }

    /// It is sent again only when it is known not to have been taken.
    async fn run(
        &self,
        forwarded_request: ForwardedRequest,
        client: &Client,
        mut room: Option<OwnedSemaphorePermit>,
    ) {
        let end = Instant::now() + self.cluster.lease + TIMEOUT;
        let last = loop {
            let here = self.shared.engine.borrow().clone().filter(|(_, lease)| lease.is_held());
            let last = match here {
                Some((engine, _)) => {
                    let replies = attend(&engine, forwarded_request.clone()).await;
                    room.take();
                    pass_progress(replies, client).await
                }
                None => self.ask_elsewhere(&forwarded_request, client, &mut room).await,
            };
            match last {
                Some(Reply::Stopping) if Instant::now() < end && !client.is_closed() => {
                    sleep(Duration::from_millis(50)).await
                }
                Some(Reply::Stopping) => break Some(Reply::Busy),
                last => break last,
            }
        };
        if let Some(reply) = last {
            drop(client.send(reply));
        }
    }

    async fn ask_elsewhere(
        &self,
        forwarded_request: &ForwardedRequest,
        client: &Client,
        room: &mut Option<OwnedSemaphorePermit>,
    ) -> Option<Reply> {
        let Some(mut line) = Conversation::call(&self.cluster, &self.service).await else {
            return Some(Reply::Stopping);
        };
        line.send(&postcard::to_stdvec(forwarded_request).ok()?).await.ok()?;
        room.take();
        loop {
            let ForwardedReply { reply, sequence } = serde_json::from_slice(&line.receive().await?).ok()?;
            match reply {
                progress @ Reply::Progress(_) => drop(client.send(progress)),
                done @ Reply::Done(_) => {
                    // So that the client finds its change in what it reads here next.
                    let mut copied = self.shared.sequence.subscribe();
                    let _ = timeout(self.cluster.lease, copied.wait_for(|it| *it >= sequence)).await;
                    return Some(done);
                }
                last => return Some(last),
            }
        }
    }
}

/// The owner's side, until its engine has ended.
pub async fn answer_calls(cluster: Cluster, service: String, engine: Handle, lease: Lease) -> Result<()> {
    let mut calls = Callers::listen(&cluster, &service).await?;
    loop {
        let caller = tokio::select! {
            Some(caller) = calls.next() => caller,
            () = engine.closed() => return Ok(()),
        };
        if lease.is_held() {
            let line = Conversation::greet(&cluster, caller).await?;
            let engine = engine.clone();
            tokio::spawn(answer(line, engine, cluster.lease / 4));
        }
    }
}

async fn answer(mut line: Conversation, engine: Handle, pulse: Duration) -> Option<()> {
    let forwarded_request = postcard::from_bytes(&line.receive().await?).ok()?;
    let mut attended = std::pin::pin!(attend(&engine, forwarded_request));
    let mut replies = loop {
        match timeout(pulse, &mut attended).await {
            Ok(replies) => break replies,
            Err(_) => line.pulse().await.ok()?,
        }
    };
    loop {
        let Ok(reply) = timeout(pulse, replies.recv()).await else {
            line.pulse().await.ok()?;
            continue;
        };
        let reply = reply?;
        let sequence = engine.commits().borrow().0;
        let is_last = !matches!(reply, Reply::Progress(_));
        line.send(&serde_json::to_vec(&ForwardedReply { reply, sequence }).ok()?).await.ok()?;
        if is_last {
            return Some(());
        }
    }
}

async fn attend(engine: &Handle, forwarded_request: ForwardedRequest) -> Replies {
    match forwarded_request {
        ForwardedRequest::DirectMessage(..) if !engine.is_open_for_events() => Replies::of(Reply::Stopping),
        ForwardedRequest::DirectMessage(direct_message, mode) => {
            engine.offer(direct_message, mode, OFFER_TIMEOUT).await
        }
        ForwardedRequest::Request(json) => match serde_json::from_str(&json) {
            Ok(request) => engine.request(request).await,
            Err(cause) => {
                Replies::of(Reply::conflict(format!("the owner does not know this request: {cause}")))
            }
        },
    }
}

async fn pass_progress(mut replies: Replies, client: &Client) -> Option<Reply> {
    loop {
        match replies.recv().await {
            Some(progress @ Reply::Progress(_)) => drop(client.send(progress)),
            last => return last,
        }
    }
}

async fn blocking<T: Send + 'static>(job: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(job).await?
}

fn with_artifacts(
    mut command: Command,
    template: Option<Bundle>,
    requester: Option<Requester>,
) -> Result<Request> {
    let port = |bundle| Program::from_bundle(bundle)?.portable_bundle();
    if let Command::Update { template, .. } = &mut command {
        *template = port(Bundle::clone(template))?.into();
    }
    Ok(Request::Command { command, template: template.map(port).transpose()?, requester })
}
