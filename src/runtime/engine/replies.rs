//! What a client hears back from the loop.

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, timeout_at};

use super::delivery::Claim;
use crate::format::Reply;

pub type Client = UnboundedSender<Reply>;

/// The replies to a request, which end with one that is not progress.
pub struct Replies {
    replies: UnboundedReceiver<Reply>,
    /// When a message that the engine has not taken is withdrawn.
    offer: Option<(Claim, Instant)>,
}

impl Replies {
    /// `None` when the engine ended, and may have taken the request. It is safe to give up on.
    pub async fn recv(&mut self) -> Option<Reply> {
        if let Some((claim, deadline)) = &self.offer {
            match timeout_at(*deadline, self.replies.recv()).await {
                Ok(Some(reply)) => return Some(reply),
                _ if claim.win() => return Some(Reply::Busy),
                _ => self.offer = None,
            }
        }
        self.replies.recv().await
    }

    /// Progress is passed over.
    pub async fn conclusion(mut self) -> Option<Reply> {
        loop {
            match self.recv().await {
                Some(Reply::Progress(_)) => {}
                last => return last,
            }
        }
    }

    /// Progress goes to the log.
    pub async fn last(mut self) -> Option<Reply> {
        loop {
            match self.recv().await {
                Some(Reply::Progress(progress)) => tracing::info!("{}", progress.line),
                last => return last,
            }
        }
    }

    pub fn of(reply: Reply) -> Self {
        let (client, replies) = Self::open();
        let _ = client.send(reply);
        replies
    }

    /// Unless the engine has taken the message by then, it never will.
    pub(super) fn until(self, claim: Claim, deadline: Instant) -> Self {
        Self { offer: Some((claim, deadline)), ..self }
    }

    pub(super) fn open() -> (Client, Self) {
        let (client, replies) = unbounded_channel();
        (client, Self { replies, offer: None })
    }
}
