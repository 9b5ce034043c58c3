//! The `notify` program.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;

use super::Succeeded;
use super::client::{BATCH_BYTES, Feed, HttpRoute, NatsRoute, Route, Signals, fresh_id};
use super::credentials::secret;
use super::notify::Notify;
use super::output::Printer;
use super::shared::{Common, duration};
use super::spooling::{Spooler, envelopes_among};
use crate::format::Mode;
use crate::runtime::nats::Subjects;

/// Sends events to Cuelight: over NATS, over HTTP, or else to the instance path.
#[derive(Parser)]
#[command(name = "notify", version, mut_arg("event", |it| it.required_unless_present_any(["follow", "spool"])))]
pub struct Sidecar {
    #[command(flatten)]
    event: Notify,
    /// Send the envelopes on standard input, one to a line, until it ends
    #[arg(long, conflicts_with_all = ["event", "notification", "node", "select", "set", "id"])]
    follow: bool,
    /// Keep events in this folder until the engine has them; alone, it sends what is there
    #[arg(long, conflicts_with_all = ["wait", "dry_run"], value_name = "DIR")]
    spool: Option<PathBuf>,
    /// The engine's HTTP address [env: CUELIGHT_URL]
    #[arg(long)]
    url: Option<String>,
    /// A file with the token for that [env: CUELIGHT_TOKEN, with the token itself]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The service whose subjects the event goes to
    #[arg(long, env = "CUELIGHT_SERVICE", default_value = "default", value_parser = Subjects::new, value_name = "NAME")]
    service: Subjects,
    /// Also wait for the decisions and runs, and print them
    #[arg(long)]
    wait: bool,
    /// Give up on NATS or HTTP after this long [default: 15m with --wait, else 30s]
    #[arg(long, value_parser = duration, value_name = "TIME")]
    timeout: Option<Duration>,
    #[command(flatten)]
    pub common: Common,
}

impl Sidecar {
    pub async fn run(&self, out: &mut Printer) -> Result<Succeeded> {
        let mut route = self.route()?;
        let mode = self.event.mode(self.wait);
        let limit = self.timeout.unwrap_or(Duration::from_secs(if mode == Mode::Wait { 900 } else { 30 }));
        if let Some(folder) = &self.spool {
            let event = self.event.is_given().then(|| self.event.envelope(Some(&fresh_id()))).transpose()?;
            let spooler = Spooler::open(folder, limit)?;
            return match self.follow {
                true => spooler.follow(Feed::of_standard_input(), &mut route).await,
                false => spooler.send(event.as_deref(), &mut route).await,
            };
        } else if !self.follow {
            let report = route.send(self.event.envelope(None)?, mode, limit).await?;
            return self.event.conclude(&report, mode, out);
        }
        let mut feed = Feed::of_standard_input();
        let mut signals = Signals::listen()?;
        let mut is_sound = true;
        loop {
            let lines = tokio::select! {
                biased;
                () = signals.next() => {
                    feed.stopper()();
                    continue;
                }
                lines = feed.next() => lines,
            };
            let Some(first) = lines.first().map(|it| it.number) else { return Ok(is_sound) };
            let envelopes = envelopes_among(&lines, &mut is_sound);
            // Only the last can be large, and it must not take the others over a limit.
            let (small, large) = envelopes.split_at(
                envelopes.len() - usize::from(envelopes.last().is_some_and(|it| it.len() > BATCH_BYTES)),
            );
            for part in [small, large].into_iter().filter(|it| !it.is_empty()) {
                let report = route.send(part.join("\n"), mode, limit).await;
                let report =
                    report.with_context(|| format!("line {first} and those after it are not confirmed"))?;
                is_sound &= self.event.conclude(&report, mode, out)?;
            }
        }
    }

    /// A flag wins over a variable, and of the two variables the one for NATS wins.
    fn route(&self) -> Result<Route> {
        let from_environment = std::env::var("CUELIGHT_URL").ok().filter(|url| !url.is_empty());
        Ok(match (&self.url, self.event.running.nats.access()?, &from_environment) {
            (Some(url), ..) | (None, None, Some(url)) => {
                Route::Http(HttpRoute::new(url, secret(self.token_file.as_deref(), "CUELIGHT_TOKEN")?)?)
            }
            (None, Some(access), _) => Route::Nats(NatsRoute::new(access, self.service.clone()).into()),
            (None, None, None) => {
                Route::Instance { instance: self.common.instance()?, workers: self.event.running.workers() }
            }
        })
    }
}
