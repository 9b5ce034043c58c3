//! Takes a request to whoever owns the instance, which may be this very process.

mod feed;
mod http;
mod input;
mod nats;
mod owner;
mod progress;
mod route;
mod signals;
mod spool;

use anyhow::{Result, bail};

pub use feed::{BATCH_BYTES, Feed, Line, fresh_id};
pub use http::HttpRoute;
pub use nats::NatsRoute;
pub use owner::{OwnerRequest, ask};
pub use route::{Failure, Route};
pub use signals::Signals;
pub use spool::{Oldest, Spool, is_full};

use crate::format::{Reply, Report};

/// The report that a last reply holds. `None` when the engine was stopping and took nothing.
fn conclusion(reply: Option<Reply>) -> Result<Option<Report>> {
    match reply {
        Some(Reply::Done(report)) => Ok(Some(report)),
        Some(Reply::Stopping | Reply::Busy) => Ok(None),
        Some(Reply::Refused(reason)) => bail!("{reason}"),
        Some(Reply::Progress(_)) | None => {
            bail!("the engine stopped before it answered; `cuelight history` shows what it did")
        }
    }
}
