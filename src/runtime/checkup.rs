//! What `cuelight doctor` looks at. It changes nothing, runs no operation and posts to no channel.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use tokio::task::block_in_place;

use super::engine::{survey_fleet, try_query};
use super::executors::{check_logins, check_operations};
use super::nats::{Access, Bus, ConnectMode, StreamChoice, Subjects};
use super::web;
use crate::compile::{Medium, ProbeKind, Program};
use crate::format::NewNode;

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Ok,
    Warning,
    /// It would stop a remedy.
    Problem,
}

#[derive(Serialize)]
pub struct Finding {
    pub verdict: Verdict,
    pub check: String,
    pub detail: String,
    pub advice: Option<&'static str>,
}

/// Where the engine would take its events from.
pub struct Feed {
    pub access: Access,
    pub subjects: Subjects,
    pub stream: StreamChoice,
    pub is_clustered: bool,
}

#[derive(Default)]
struct Checkup(Vec<Finding>);

/// It needs a runtime with several threads.
pub async fn check_up(program: &Program, folder: &Path, feed: Option<Feed>) -> Vec<Finding> {
    let mut checkup = Checkup::default();
    checkup.disk(folder);
    let bus = match &feed {
        Some(feed) => checkup.nats(program, feed).await,
        None => None,
    };
    if feed.is_none() && program.matcher.sources.iter().any(|it| it.subject.is_some()) {
        checkup.note(
            "NATS",
            Err("a source has a `subject`, and no server is given".to_owned()),
            Verdict::Problem,
            "Give --nats, or set CUELIGHT_NATS.",
        );
    }
    let found = checkup.fleets(program, bus.as_ref()).await;
    checkup.probes(program).await;
    block_in_place(|| checkup.executors(program, &found));
    checkup.channels(program, bus.is_some()).await;
    checkup.0
}

fn in_words<T>(outcome: Result<T>) -> Result<T, String> {
    outcome.map_err(|cause| format!("{cause:#}"))
}

impl Checkup {
    /// `verdict` and `advice` are for a failure.
    fn note(&mut self, check: &str, outcome: Result<String, String>, verdict: Verdict, advice: &'static str) {
        self.0.push(match outcome {
            Ok(detail) => Finding { verdict: Verdict::Ok, check: check.to_owned(), detail, advice: None },
            Err(detail) => Finding { verdict, check: check.to_owned(), detail, advice: Some(advice) },
        });
    }

    fn disk(&mut self, folder: &Path) {
        let existing = folder.ancestors().find(|it| it.exists()).unwrap_or(Path::new("."));
        let about = rustix::fs::access(existing, rustix::fs::Access::WRITE_OK)
            .and_then(|()| rustix::fs::statvfs(existing));
        let megabytes = match about {
            Ok(it) => it.f_bavail.saturating_mul(it.f_frsize) / 1_000_000,
            Err(cause) => {
                let detail = format!("cannot write to {}: {cause}", existing.display());
                return self.note(
                    "disk",
                    Err(detail),
                    Verdict::Problem,
                    "Run as the engine's user, or choose another --instance-path.",
                );
            }
        };
        let detail = format!("{megabytes} MB are free in {}", existing.display());
        let verdict = if megabytes < 10 { Verdict::Problem } else { Verdict::Warning };
        self.note(
            "disk",
            if megabytes < 1_000 { Err(detail) } else { Ok(detail) },
            verdict,
            "Free some space, and bound the history with --keep-size.",
        );
    }

    async fn nats(&mut self, program: &Program, feed: &Feed) -> Option<Bus> {
        let connected = in_words(Bus::connect(&feed.access, ConnectMode::FailFast).await);
        let about = connected.as_ref().map_err(Clone::clone).and_then(|bus| {
            let (least, [major, minor, patch]) =
                if feed.is_clustered { ("2.11", [2, 11, 0]) } else { ("2.9.10", [2, 9, 10]) };
            let version = bus.client.server_info().version;
            match bus.client.is_server_compatible(major, minor, patch) {
                true => Ok(format!("nats-server {version}")),
                false => Err(format!("nats-server {version} is older than {least}")),
            }
        });
        self.note(
            "NATS",
            about,
            Verdict::Problem,
            "Check the server, its version, --nats and the credentials.",
        );
        let bus = connected.ok()?;
        if bus.client.max_payload() < 1 << 20 {
            let detail = format!("the server takes messages of only {} bytes", bus.client.max_payload());
            self.note(
                "NATS",
                Err(detail),
                Verdict::Warning,
                "Raise its max_payload to 1 MiB, if your events can be that large.",
            );
        }
        let advice = "Enable JetStream for the account with room for a stream, or name a stream of yours with --stream.";
        self.note(
            "stream",
            feed.stream.look_at(&bus, &feed.subjects).await.map_err(|it| it.to_string()),
            Verdict::Problem,
            advice,
        );
        for source in program.matcher.sources.iter().filter(|it| !it.stream.is_empty()) {
            let stream = StreamChoice::new(&feed.subjects, Some(source.stream.to_string()), false);
            let outcome =
                stream.look_at(&bus, &feed.subjects.of_sources(source.subject.as_deref().into_iter())).await;
            self.note(
                &source.name,
                outcome.map_err(|it| it.to_string()),
                Verdict::Problem,
                "Name a stream with `limits` retention that holds the subject.",
            );
        }
        Some(bus)
    }

    async fn fleets(&mut self, program: &Program, bus: Option<&Bus>) -> Vec<NewNode> {
        let mut found = Vec::new();
        for fleet in program.matcher.fleets.iter().filter(|it| it.is_listed()) {
            let (nodes, skipped) = match survey_fleet(program, fleet, bus).await {
                Ok(listed) => listed,
                Err(cause) => {
                    self.note(
                        &fleet.policy,
                        Err(cause),
                        Verdict::Problem,
                        "Check that this machine and user can read the source.",
                    );
                    continue;
                }
            };
            let count = if nodes.is_empty() {
                Err("its source lists no node".to_owned())
            } else {
                Ok(format!("{} found", nodes.len()))
            };
            self.note(
                &fleet.policy,
                count,
                Verdict::Warning,
                "Check the source, and any `when` or selector.",
            );
            for reason in skipped.into_iter().take(20) {
                self.note(
                    &fleet.policy,
                    Err(format!("it skips {reason}")),
                    Verdict::Warning,
                    "Mend the item, or leave it out with `when`.",
                );
            }
            found.extend(nodes);
        }
        found
    }

    async fn probes(&mut self, program: &Program) {
        for probe in &program.matcher.probes {
            if let ProbeKind::Prometheus { url, query } = &probe.kind {
                let outcome = in_words(try_query(probe, url, query).await)
                    .map(|it| format!("the query gives {it} series"));
                self.note(
                    &probe.name,
                    outcome,
                    Verdict::Problem,
                    "Try the query in Prometheus, and check its address.",
                );
            }
        }
    }

    fn executors(&mut self, program: &Program, found: &[NewNode]) {
        let obstacles = check_operations(program);
        let is_clear = obstacles.is_empty().then(|| Ok("every script and playbook could start".to_owned()));
        for outcome in obstacles.into_iter().map(Err).chain(is_clear) {
            self.note(
                "operations",
                outcome,
                Verdict::Problem,
                "Add the file, or install the program that it needs.",
            );
        }
        for (host, outcome) in check_logins(program, found) {
            let advice = "Give this user a key that the host accepts, and put the host into known_hosts.";
            self.note(
                &format!("login to {host}"),
                in_words(outcome).map(|()| "it works".to_owned()),
                Verdict::Problem,
                advice,
            );
        }
    }

    /// A broken channel never stops a remedy.
    async fn channels(&mut self, program: &Program, has_nats: bool) {
        for channel in &program.matcher.channels {
            let outcome = match &channel.medium {
                Medium::Slack(url) | Medium::Teams(url) | Medium::PagerDuty { url, .. } => {
                    in_words(reach_server(url).await)
                }
                Medium::Nats(_) if has_nats => Ok("NATS is there".to_owned()),
                Medium::Nats(_) => Err("it needs NATS".to_owned()),
            };
            self.note(
                &channel.name,
                outcome,
                Verdict::Warning,
                "Check its address, and any proxy or CUELIGHT_CA_FILE. Its messages wait meanwhile.",
            );
        }
    }
}

/// Asks only for the server's front page, so that the secret part of the address is not sent.
async fn reach_server(address: &str) -> Result<String> {
    let front = web::url(&web::url(address)?.origin().ascii_serialization())?;
    web::client()?.head(front).timeout(TIMEOUT).send().await.map_err(web::cause)?;
    Ok("its server answers; nothing was posted".to_owned())
}
