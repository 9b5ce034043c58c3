//! Takes a request to whoever owns the instance, which may be this very process.

mod http;
mod nats;
mod owner;
mod progress;
mod signals;

use anyhow::{Result, bail};

pub use http::send_over_http;
pub use nats::send_over_nats;
pub use owner::{Asking, ask};
pub use signals::Signals;

use crate::record::{Reply, Report};

/// The report that a last reply holds. `None` when the engine was stopping and took nothing.
fn conclusion(reply: Option<Reply>) -> Result<Option<Report>> {
    match reply {
        Some(Reply::Done(report)) => Ok(Some(report)),
        Some(Reply::Stopping) => Ok(None),
        Some(Reply::Refused(reason)) => bail!("{reason}"),
        Some(Reply::Progress(_)) | None => {
            bail!("the engine stopped before it answered; `cuelight history` shows what it did")
        }
    }
}
