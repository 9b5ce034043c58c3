//! The `notify` program.

use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::Parser;

use super::Succeeded;
use super::notify::Notify;
use super::output::Printer;
use super::shared::{Common, duration};
use crate::bus::Subjects;
use crate::client::{send_over_http, send_over_nats};
use crate::record::{Mode, Request};

/// Sends one event to Cuelight: over NATS, over HTTP, or else to the instance path.
#[derive(Parser)]
#[command(name = "notify", version)]
pub struct Sidecar {
    #[command(flatten)]
    event: Notify,
    /// The engine's HTTP address [env: CUELIGHT_URL]
    #[arg(long)]
    url: Option<String>,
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
        let (envelopes, mode) = (self.event.envelope()?, self.event.mode(self.wait));
        let limit = self.timeout.unwrap_or(Duration::from_secs(if mode == Mode::Wait { 900 } else { 30 }));
        let late = |_| {
            anyhow!(
                "no answer within {} s; the event may be stored, and may still be acted on",
                limit.as_secs_f64()
            )
        };
        let from_environment = std::env::var("CUELIGHT_URL").ok().filter(|url| !url.is_empty());
        // A flag wins over a variable, and of the two variables the one for NATS wins.
        let report = match (&self.url, self.event.running.nats(), &from_environment) {
            (Some(url), ..) | (None, None, Some(url)) => {
                tokio::time::timeout(limit, send_over_http(url, envelopes, mode)).await.map_err(late)??
            }
            (None, Some(url), _) => {
                tokio::time::timeout(limit, send_over_nats(url, &self.service, envelopes, mode))
                    .await
                    .map_err(late)??
            }
            (None, None, None) => {
                self.event.running.ask(&self.common, Request::Notify { envelopes, mode }, None).await?
            }
        };
        self.event.conclude(&report, mode, out)
    }
}
