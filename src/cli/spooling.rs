//! `notify --spool`: every event goes onto disk first, and from there to the engine.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::sync::Notify;

use super::Succeeded;
use super::client::{BATCH_BYTES, Failure, Feed, Line, Route, Signals, Spool};
use super::output::{remark, remark_on_notice};
use super::shared::counted;
use crate::format::Mode;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub struct Spooler<'a> {
    spool: RefCell<Spool>,
    folder: &'a Path,
    added: Notify,
    /// When the input ended.
    ended: Cell<Option<Instant>>,
    is_sound: Cell<bool>,
}

/// Reports the lines that are no envelopes.
pub fn envelopes_among<'a>(lines: &'a [Line], is_sound: &mut bool) -> Vec<&'a str> {
    for cause in lines.iter().filter_map(|it| it.envelope.as_ref().err()) {
        *is_sound = false;
        remark(format_args!("error: {cause}"));
    }
    lines.iter().filter_map(|it| it.envelope.as_deref().ok()).collect()
}

impl<'a> Spooler<'a> {
    pub fn new(spool: Spool, folder: &'a Path) -> Self {
        Self {
            spool: spool.into(),
            folder,
            added: Notify::new(),
            ended: Cell::default(),
            is_sound: true.into(),
        }
    }

    /// After the end of a feed it keeps trying for `limit`. With no feed it tries once.
    pub async fn run(self, feed: Option<Feed>, route: &mut Route, limit: Duration) -> Result<Succeeded> {
        let (max_wait, mut signals) = (feed.as_ref().map(|_| limit), Signals::listen()?);
        let outcome = tokio::select! {
            biased;
            Err(error) = self.fill(feed) => Err(error),
            () = signals.next() => Ok(()),
            outcome = self.drain(route, limit, max_wait) => outcome,
        };
        let left = self.spool.borrow().count()?;
        if left > 0 {
            remark(format_args!(
                "note: {} keeps {}, for the next `notify --spool`",
                self.folder.display(),
                counted(left, "event")
            ));
        }
        outcome.map(|()| self.is_sound.get())
    }

    async fn fill(&self, mut feed: Option<Feed>) -> Result<()> {
        while let Some(lines) = match &mut feed {
            Some(feed) => Some(feed.next().await).filter(|it| !it.is_empty()),
            None => None,
        } {
            let mut is_sound = self.is_sound.get();
            let added = self.spool.borrow_mut().add(envelopes_among(&lines, &mut is_sound));
            added.with_context(|| format!("line {} and those after it are not kept", lines[0].number))?;
            self.is_sound.set(is_sound);
            self.added.notify_one();
            tokio::task::yield_now().await;
        }
        self.ended.set(Some(Instant::now()));
        self.added.notify_one();
        Ok(())
    }

    async fn drain(&self, route: &mut Route, limit: Duration, max_wait: Option<Duration>) -> Result<()> {
        let (mut batch_bytes, mut pause, mut last_success) = (BATCH_BYTES, FIRST_PAUSE, Instant::now());
        loop {
            let oldest = self.spool.borrow().oldest(batch_bytes)?;
            let Some(oldest) = oldest else {
                if self.ended.get().is_some() {
                    return Ok(());
                }
                self.added.notified().await;
                continue;
            };
            match route.send(oldest.envelopes.clone(), Mode::Store, limit).await {
                Ok(report) => {
                    self.spool.borrow().remove(&oldest)?;
                    for notice in report.notices.iter().filter(|it| it.cause.is_fault()) {
                        self.is_sound.set(false);
                        remark_on_notice(notice, true);
                    }
                    (pause, last_success) = (FIRST_PAUSE, Instant::now());
                }
                Err(Failure::TooLarge(_)) if oldest.count > 1 => batch_bytes = oldest.envelopes.len() / 2,
                Err(Failure::TooLarge(cause)) => {
                    self.is_sound.set(false);
                    remark(format_args!(
                        "error: {cause:#}; the event is now in {}",
                        self.spool.borrow().set_aside(&oldest)?.display()
                    ));
                }
                Err(Failure::Lasting(cause)) if self.ended.get().is_some() => return Err(cause),
                // While there is input, giving up would break the pipe of the application.
                Err(Failure::Passing(cause) | Failure::Lasting(cause)) => {
                    if pause == FIRST_PAUSE {
                        remark(format_args!("warning: {cause:#}; events are kept in the spool"));
                    }
                    let is_spent =
                        |end: Instant| max_wait.is_none_or(|it| end.max(last_success).elapsed() >= it);
                    if self.ended.get().is_some_and(is_spent) {
                        return Ok(());
                    }
                    tokio::time::sleep(pause).await;
                    pause = (pause * 2).min(LONGEST_PAUSE);
                }
            }
        }
    }
}
