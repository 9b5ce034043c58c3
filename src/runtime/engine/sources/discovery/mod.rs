//! Keeps a fleet as its source lists it. One half asks or watches the source, and the other hands the core what differs.

mod ansible;
mod bucket;
mod kubernetes;
mod listing;
mod targets;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use crate::compile::{Fleet, FleetSource, Program};
use crate::decide::FleetSummary;
use crate::format::NewNode;
use crate::runtime::engine::{Handle, Surroundings};
use crate::runtime::nats::Bus;
use listing::{Listing, Reconciler, check_item_count};

/// The least time between two refreshes that alerts prompt, and before a second look at what could not be handed over.
const SHORT_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);
const LARGE_LISTING: usize = 50_000;
const TIMEOUT: Duration = Duration::from_secs(60);

/// What the source has said last. It is `None` before its first reply, and once a reply that will not change is handed over.
type Latest = watch::Sender<Option<Result<Listing, String>>>;

pub async fn run(surroundings: Surroundings, program: Arc<Program>, index: usize) {
    let fleet = &program.matcher.fleets[index];
    let latest = Latest::default();
    let Some(source) = &fleet.source else { return };
    let is_watched = matches!(source, FleetSource::Kubernetes { .. } | FleetSource::Bucket { .. });
    tokio::select! {
        never = keep_asking(&surroundings, &program, fleet, source, &latest) => match never {},
        never = keep_handing_over(&surroundings.handle, fleet, &latest, is_watched) => match never {},
    }
}

/// Asks once. Returns the nodes, and why items were skipped.
pub async fn survey(
    program: &Program,
    fleet: &Fleet,
    bus: Option<&Bus>,
) -> Result<(Vec<NewNode>, Vec<String>), String> {
    let Some(source) = &fleet.source else { return Ok(Default::default()) };
    let latest = Latest::default();
    let mut watched = latest.subscribe();
    let reply = tokio::select! {
        reply = ask(program, fleet, source, bus, &latest, None) => reply.map_err(|cause| format!("{cause:#}")).transpose(),
        _ = watched.changed() => latest.send_replace(None),
    };
    let listing = reply.transpose()?.unwrap_or_default();
    Ok(Reconciler::default().compare(fleet, &listing, Default::default())?.into_found())
}

/// A watch writes to `latest`, and ends only when it fails. Returns `None` for a text whose hash is `known_text`.
async fn ask(
    program: &Program,
    fleet: &Fleet,
    source: &FleetSource,
    bus: Option<&Bus>,
    latest: &Latest,
    known_text: Option<u64>,
) -> Result<Option<Listing>> {
    match source {
        FleetSource::Files(files) => {
            tokio::task::block_in_place(|| targets::of_files(fleet, files, known_text))
        }
        FleetSource::Url(url) => targets::of_url(fleet, url, known_text).await,
        FleetSource::Prometheus(url) => targets::of_prometheus(fleet, url).await.map(Some),
        FleetSource::Ansible { inventories, variables } => {
            ansible::list(program, fleet, inventories, variables).await.map(Some)
        }
        FleetSource::Kubernetes { kind, namespace, selector } => {
            match kubernetes::watch(fleet, (kind, namespace.as_deref(), selector.as_deref()), latest).await? {}
        }
        FleetSource::Bucket { bucket, keys } => {
            match bucket::watch(fleet, bus, (bucket, keys), latest).await? {}
        }
        FleetSource::Events(_) => std::future::pending().await,
    }
}

async fn keep_asking(
    surroundings: &Surroundings,
    program: &Program,
    fleet: &Fleet,
    source: &FleetSource,
    latest: &Latest,
) -> Infallible {
    let mut prompts = surroundings.handle.refreshes.subscribe();
    let refresh = Duration::from_millis(fleet.refresh.unsigned_abs());
    let mut last_text = None;
    loop {
        prompts.mark_unchanged();
        let known_text = text_in_force(&surroundings.handle, fleet, last_text).await;
        let reply = ask(program, fleet, source, surroundings.bus.as_ref(), latest, known_text).await;
        let now = Instant::now();
        let pause = if reply.is_ok() { refresh } else { refresh.min(LONGEST_PAUSE_AFTER_FAILURE) };
        if let Some(reply) = reply.map_err(|cause| format!("{cause:#}")).transpose() {
            last_text = reply.as_ref().ok().and_then(|listing| Some((listing.text_hash?, listing.summary())));
            latest.send_replace(Some(reply));
        }
        let prompted = async {
            let _ = prompts.changed().await;
            sleep_until(now + SHORT_PAUSE).await;
        };
        let _ = tokio::time::timeout_at(now + pause, prompted).await;
    }
}

/// The hash of the last text, if the core has just the nodes that it listed. Reading that again would find nothing new.
async fn text_in_force(
    handle: &Handle,
    fleet: &Fleet,
    last_text: Option<(u64, FleetSummary)>,
) -> Option<u64> {
    let (hash, listed) = last_text?;
    let policy = fleet.policy.clone();
    let known = handle.inspect_now(move |core, _, now| core.fleet_summary(&policy, now.engine)).await;
    (known == Some(listed)).then_some(hash)
}

async fn keep_handing_over(handle: &Handle, fleet: &Fleet, latest: &Latest, is_watched: bool) -> Infallible {
    let mut replies = latest.subscribe();
    let mut reconciler = Reconciler::default();
    let mut is_settled = true;
    // A file may have been read already.
    replies.mark_changed();
    loop {
        tokio::select! {
            _ = replies.changed() => {}
            () = sleep(SHORT_PAUSE), if !is_settled => {}
        }
        let began = Instant::now();
        let policy = fleet.policy.clone();
        let Some(known) = handle.inspect_now(move |core, _, now| core.known_nodes(&policy, now.engine)).await
        else {
            is_settled = false;
            continue;
        };
        let news = match &*replies.borrow_and_update() {
            Some(Ok(listing)) => tokio::task::block_in_place(|| reconciler.compare(fleet, listing, known)),
            Some(Err(cause)) => Err(cause.clone()),
            None => {
                is_settled = true;
                continue;
            }
        };
        let spent = began.elapsed();
        // A large listing would take its memory while the fleet grows. If more is needed of it, the next refresh has it.
        let is_large = news.as_ref().is_ok_and(|it| it.found_count() > LARGE_LISTING);
        if is_large && !is_watched {
            forget_unless_changed(latest, &replies);
        }
        handle.report(&fleet.policy, news.as_ref().err().cloned()).await;
        is_settled = match news {
            Ok(news) => reconciler.hand_over(handle, fleet, news).await,
            Err(_) => true,
        };
        if is_settled && !is_watched {
            forget_unless_changed(latest, &replies);
        }
        // A watch may change all the time, and each comparison costs the whole fleet.
        sleep(if is_watched { (10 * spent).max(Duration::from_millis(50)) } else { Duration::ZERO }).await;
    }
}

fn forget_unless_changed(latest: &Latest, replies: &watch::Receiver<Option<Result<Listing, String>>>) {
    if replies.has_changed().is_ok_and(|it| !it) {
        latest.send_if_modified(|it| {
            *it = None;
            false
        });
    }
}

/// Makes the next comparison see a change of what a watch has listed.
fn change(latest: &Latest, change: impl FnOnce(&mut Listing) -> bool) {
    latest.send_if_modified(|it| it.as_mut().and_then(|it| it.as_mut().ok()).is_some_and(change));
}
