//! A request on an instance path: through its owner's socket, or else by becoming the owner.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use super::progress::Display;
use super::{Signals, conclusion};
use crate::compile::Program;
use crate::decide::Settings;
use crate::format::{Reply, Report, Request};
use crate::runtime::engine::{Engine, GREETING, Intent, Options, no_instance};
use crate::runtime::nats::{Access, Bus, ConnectMode};
use crate::store::{Instance, Ownership};

/// An owner that is starting or stopping has the lock, but takes no requests.
const TIMEOUT: Duration = Duration::from_secs(60);

/// A command would be slow if it read more of the store than this. `serve` reads it all.
const MOST_INSPECTED: u64 = 16 << 20;

pub struct OwnerRequest<'a> {
    pub instance: &'a Instance,
    pub request: Request,
    /// The rest matters only when this process becomes the owner.
    pub program: Option<Arc<Program>>,
    pub workers: usize,
    pub nats: Option<Access>,
}

/// Progress goes to standard error.
pub async fn ask(owner_request: OwnerRequest<'_>) -> Result<Report> {
    let instance = owner_request.instance;
    let started = Instant::now();
    if owner_request.program.is_none() && !instance.exists() {
        return Err(no_instance(instance));
    }
    loop {
        if let Some(owner) = instance.try_own()? {
            return ask_here(owner, owner_request).await;
        }
        if let Some(report) = ask_owner(instance, &owner_request.request).await? {
            return Ok(report);
        }
        ensure!(
            started.elapsed() < TIMEOUT,
            "another process owns {} and takes no requests",
            instance.folder().display()
        );
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

async fn ask_owner(instance: &Instance, request: &Request) -> Result<Option<Report>> {
    let Ok(stream) = instance.with_socket(|path| std::os::unix::net::UnixStream::connect(path)) else {
        return Ok(None);
    };
    stream.set_nonblocking(true)?;
    let (reader, mut writer) = UnixStream::from_std(stream)?.into_split();
    let mut lines = BufReader::new(reader).lines();
    let Ok(Ok(Some(greeting))) = tokio::time::timeout(TIMEOUT, lines.next_line()).await else {
        return Ok(None);
    };
    ensure!(greeting == GREETING, "the instance is owned by another version of Cuelight");
    if writer.write_all((serde_json::to_string(request)? + "\n").as_bytes()).await.is_err() {
        return Ok(None);
    }
    let mut display = Display::default();
    loop {
        match lines
            .next_line()
            .await
            .unwrap_or_default()
            .map(|line| serde_json::from_str(&line))
            .transpose()?
        {
            Some(Reply::Progress(progress)) => display.show(progress),
            last => return conclusion(last),
        }
    }
}

async fn ask_here(owner: Ownership, owner_request: OwnerRequest<'_>) -> Result<Report> {
    owner.instance.inspect(MOST_INSPECTED)?;
    let bus = match owner_request.nats {
        Some(access) => Some(Bus::connect(&access, ConnectMode::FailFast).await?),
        None => None,
    };
    let mut signals = Signals::listen()?;
    let settings = Settings { workers: owner_request.workers, is_serving: false, ..Settings::default() };
    let intent = if owner_request.program.is_some() { Intent::Deploy } else { Intent::Command };
    let engine = Engine::start(
        owner,
        Options {
            settings,
            intent,
            program: owner_request.program,
            retention: None,
            bus,
            service: None,
            leadership: None,
            requester: None,
        },
    )?;
    let mut replies = engine.handle.request(owner_request.request).await;
    engine.stop_when_idle();
    let follow = async {
        let mut display = Display::default();
        loop {
            match replies.recv().await {
                Some(Reply::Progress(progress)) => display.show(progress),
                last => return last,
            }
        }
    };
    let (last, ended) = tokio::join!(follow, engine.finish(signals.next()));
    ended?;
    conclusion(last)?.context("stopped before anything was done")
}
