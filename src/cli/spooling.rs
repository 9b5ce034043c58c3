//! `notify --spool`: every event goes onto disk first, and from there to the engine.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use tokio::sync::Notify;
use tokio::time::sleep;

use super::Succeeded;
use super::client::{BATCH_BYTES, Failure, Feed, Line, Oldest, Route, Signals, Spool, is_full};
use super::output::{remark, remark_on_notice};
use super::shared::counted;
use crate::format::{Cause, Mode, Report};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// How often it looks for its turn to send, or for room in a full spool.
const POLL: Duration = Duration::from_millis(10);

pub struct Spooler<'a> {
    spool: RefCell<Spool>,
    folder: &'a Path,
    /// For one sending.
    limit: Duration,
    /// The numbers of this call's events that may not be sent yet. Only their faults fail it.
    own: RefCell<VecDeque<RangeInclusive<i64>>>,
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
    pub fn open(folder: &'a Path, limit: Duration) -> Result<Self> {
        let (own, added, ended) = Default::default();
        Ok(Self {
            spool: Spool::open(folder)?.into(),
            folder,
            limit,
            own,
            added,
            ended,
            is_sound: true.into(),
        })
    }

    /// Adds the event, and tries once to send all up to it. With no event, it sends all that is there.
    pub async fn send(self, event: Option<&str>, route: &mut Route) -> Result<Succeeded> {
        let mut signals = Signals::listen()?;
        self.ended.set(Some(Instant::now()));
        match event.map(|it| (it, self.add(&[it]))) {
            None => self.own.borrow_mut().push_back(0..=i64::MAX),
            // Sending what is there makes room.
            Some((event, Err(cause))) if is_full(&cause) => {
                tokio::select! {
                    _ = self.drain(route, i64::MAX, None) => {}
                    () = signals.next() => {}
                }
                self.add(&[event])?;
            }
            Some((_, added)) => added?,
        }
        let last = self.own.borrow().back().map_or(i64::MAX, |it| *it.end());
        let outcome = tokio::select! {
            biased;
            () = signals.next() => Ok(()),
            outcome = self.drain(route, last, None) => outcome,
        };
        self.conclude(outcome)
    }

    /// After the end of the feed it keeps trying for its limit. After a signal it only keeps what it has read.
    pub async fn follow(self, feed: Feed, route: &mut Route) -> Result<Succeeded> {
        let mut signals = Signals::listen()?;
        let stop = feed.stopper();
        let is_stopping = Cell::new(false);
        let mut fill = std::pin::pin!(self.fill(feed, &is_stopping));
        let outcome = tokio::select! {
            biased;
            Err(error) = &mut fill => Err(error),
            () = signals.next() => {
                is_stopping.set(true);
                stop();
                if self.ended.get().is_none() { fill.await } else { Ok(()) }
            }
            outcome = self.drain(route, i64::MAX, Some(self.limit)) => outcome,
        };
        self.conclude(outcome)
    }

    fn conclude(&self, outcome: Result<()>) -> Result<Succeeded> {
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

    fn add(&self, envelopes: &[&str]) -> Result<()> {
        let numbers = self.spool.borrow_mut().add(envelopes)?;
        let mut own = self.own.borrow_mut();
        match own.back_mut() {
            _ if envelopes.is_empty() => {}
            Some(last) if last.end() + 1 == *numbers.start() => *last = *last.start()..=*numbers.end(),
            _ => own.push_back(numbers),
        }
        self.added.notify_one();
        Ok(())
    }

    async fn fill(&self, mut feed: Feed, is_stopping: &Cell<bool>) -> Result<()> {
        while let lines @ [first, ..] = feed.next().await.as_slice() {
            let mut is_sound = self.is_sound.get();
            let mut has_warned = false;
            let envelopes = envelopes_among(lines, &mut is_sound);
            self.is_sound.set(is_sound);
            let mut rest = envelopes.as_slice();
            let mut count = rest.len();
            while !rest.is_empty() {
                match self.add(&rest[..count.min(rest.len())]) {
                    Ok(()) => rest = &rest[count.min(rest.len())..],
                    Err(cause) if is_full(&cause) && count > 1 => count /= 2,
                    // The application waits meanwhile, which loses nothing.
                    Err(cause) if is_full(&cause) && !is_stopping.get() => {
                        if !std::mem::replace(&mut has_warned, true) {
                            remark(format_args!("warning: {cause:#}; no more is read until there is room"));
                        }
                        sleep(20 * POLL).await;
                    }
                    Err(cause) => {
                        return Err(cause)
                            .with_context(|| format!("from line {} on, not all are kept", first.number));
                    }
                }
            }
            tokio::task::yield_now().await;
        }
        self.ended.set(Some(Instant::now()));
        self.added.notify_one();
        Ok(())
    }

    /// Sends those up to the number `last`. Once the input has ended, it gives up after `patience` with no success.
    async fn drain(&self, route: &mut Route, last: i64, patience: Option<Duration>) -> Result<()> {
        let mut batch_bytes = BATCH_BYTES;
        let mut pause = FIRST_PAUSE;
        let mut last_success = Instant::now();
        loop {
            match self.send_oldest(route, last, &mut batch_bytes).await? {
                None if self.ended.get().is_some() => return Ok(()),
                None => self.added.notified().await,
                Some(Ok(())) => (pause, last_success) = (FIRST_PAUSE, Instant::now()),
                Some(Err(Failure::Lasting(cause))) if self.ended.get().is_some() => return Err(cause),
                // While there is input, giving up would break the pipe of the application.
                Some(Err(cause)) => {
                    if pause == FIRST_PAUSE {
                        remark(format_args!("warning: {cause}; events are kept in the spool"));
                    }
                    let is_spent =
                        |end: Instant| patience.is_none_or(|it| end.max(last_success).elapsed() >= it);
                    if self.ended.get().is_some_and(is_spent) {
                        return Ok(());
                    }
                    sleep(pause).await;
                    pause = (pause * 2).min(LONGEST_PAUSE);
                }
            }
        }
    }

    /// `None` when there is nothing to send.
    async fn send_oldest(
        &self,
        route: &mut Route,
        last: i64,
        batch_bytes: &mut usize,
    ) -> Result<Option<Result<(), Failure>>> {
        let asked = Instant::now();
        let (_turn, first) = loop {
            let turn = self.spool.borrow().take_turn()?;
            let Some(first) = self.spool.borrow().first()?.filter(|it| *it <= last) else { return Ok(None) };
            match turn {
                Some(turn) => break (turn, first),
                None if asked.elapsed() < self.limit => sleep(POLL).await,
                None => {
                    return Ok(Some(Err(Failure::Passing(anyhow!(
                        "another call is still sending from this spool"
                    )))));
                }
            }
        };
        let (numbers, is_own) = self.of_one_caller(first);
        let oldest = self.spool.borrow().oldest(numbers, *batch_bytes)?;
        match route.send(oldest.envelopes.clone(), Mode::Store, self.limit).await {
            Ok(report) => self.take_report(&report, &oldest, is_own)?,
            Err(Failure::TooLarge(_)) if oldest.count > 1 => *batch_bytes = oldest.envelopes.len() / 2,
            Err(Failure::TooLarge(cause)) => self.set_aside(&oldest, &format!("{cause:#}"), is_own)?,
            Err(cause) => return Ok(Some(Err(cause))),
        }
        Ok(Some(Ok(())))
    }

    /// The numbers from `first` on that are all this call's or all others', since a report does not say whose a fault is.
    fn of_one_caller(&self, first: i64) -> (RangeInclusive<i64>, bool) {
        let mut own = self.own.borrow_mut();
        own.retain(|it| *it.end() >= first);
        match own.front() {
            Some(own) if own.contains(&first) => (first..=*own.end(), true),
            next => (first..=next.map_or(i64::MAX, |it| it.start() - 1), false),
        }
    }

    fn take_report(&self, report: &Report, sent: &Oldest, is_own: bool) -> Result<()> {
        // Each was sound when it was added, so the engine may be of an earlier release.
        if let Some(notice) =
            report.notices.first().filter(|it| report.accepted == 0 && it.cause == Cause::Malformed)
        {
            return self.set_aside(sent, &notice.reason, is_own);
        }
        for notice in report.notices.iter().filter(|it| it.cause.is_fault()) {
            self.is_sound.set(self.is_sound.get() && !is_own);
            remark_on_notice(notice, is_own);
        }
        self.spool.borrow_mut().remove(sent)
    }

    fn set_aside(&self, refused: &Oldest, cause: &str, is_own: bool) -> Result<()> {
        let file = self.spool.borrow_mut().set_aside(refused)?;
        self.is_sound.set(self.is_sound.get() && !is_own);
        remark(format_args!(
            "{}: {cause}; the event is now in {}",
            if is_own { "error" } else { "note" },
            file.display()
        ));
        Ok(())
    }
}
