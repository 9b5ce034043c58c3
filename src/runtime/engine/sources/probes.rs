//! Runs one probe on its targets. Its results are envelopes like any others, so a replay needs no probe.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use foldhash::HashMap;
use jiff::Timestamp;
use rustix::io::Errno;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior, sleep_until, timeout};

use crate::compile::{Probe, ProbeKind, Program};
use crate::decide::Core;
use crate::format::{Mode, Source};
use crate::runtime::engine::{DirectMessage, Handle};
use crate::runtime::web;
use crate::value::{EventData, Text};

/// Targets are taken up, and results handed over, this often.
const TURN: Duration = Duration::from_millis(100);
const MOST_AT_ONCE: usize = 8_192;
const LARGEST_REPLY: usize = 256 << 20;

/// A node, what was found, and when the asking began: a `verify` must not count what was asked before its remedy.
type Finding = (Text, Json, Timestamp);

pub async fn run(handle: Handle, program: Arc<Program>, index: usize) {
    let probe = &program.matcher.probes[index];
    let mut rounds = tokio::time::interval(Duration::from_millis(probe.every.unsigned_abs()));
    rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut running = JoinSet::new();
    loop {
        match &probe.kind {
            ProbeKind::Prometheus { url, query } => {
                rounds.tick().await;
                let trouble = query_once(&handle, probe, url, query).await.err();
                handle.report(&probe.name, trouble.map(|it| format!("{it:#}"))).await;
            }
            _ => spread_once(&handle, probe, rounds.period(), &mut running).await,
        }
    }
}

/// With the probe of this name in the template in force.
async fn with_probe<T: Default + Send + 'static>(
    handle: &Handle,
    name: &Text,
    read: impl FnOnce(&Probe, &mut Core) -> T + Send + 'static,
) -> T {
    let name = name.clone();
    let read = move |core: &mut Core, _: &_| {
        let matcher = core.template().matcher.clone();
        matcher
            .probes
            .iter()
            .find(|it| it.name == name && core.header().is_active)
            .map(|it| read(it, core))
            .unwrap_or_default()
    };
    handle.inspect(read).await
}

fn targets(probe: &Probe, core: &mut Core) -> Vec<Text> {
    let view = core.view();
    probe.targets(&view).map(|it| view.graph.name_of(it).clone()).collect()
}

/// Takes one interval, with an even share of the targets in each turn.
async fn spread_once(handle: &Handle, probe: &Probe, interval: Duration, running: &mut JoinSet<Finding>) {
    let began = Instant::now();
    let turns = (interval.as_millis() / TURN.as_millis()).max(1) as usize;
    let names = with_probe(handle, &probe.name, targets).await;
    let mut trouble = None;
    for turn in 0..turns {
        let share =
            names[(names.len() * turn).div_ceil(turns)..(names.len() * (turn + 1)).div_ceil(turns)].to_vec();
        let address_of = move |probe: &Probe, core: &mut Core| {
            let view = core.view();
            share
                .into_iter()
                .filter_map(|name| Some((probe.address_of(view.graph.node_named(&name)?, &view), name)))
                .collect::<Vec<_>>()
        };
        let has_share = (names.len() * turn).div_ceil(turns) < (names.len() * (turn + 1)).div_ceil(turns);
        let addresses =
            if has_share { with_probe(handle, &probe.name, address_of).await } else { Vec::new() };
        let gap = TURN / addresses.len().max(1) as u32;
        for (place, (address, name)) in (0..).zip(addresses) {
            let address = address.filter(|_| running.len() < MOST_AT_ONCE);
            if running.len() >= MOST_AT_ONCE {
                trouble = Some(format!(
                    "over the limit of {MOST_AT_ONCE} probes at once, so some targets are unknown; shorten `timeout`"
                ));
            }
            let is_http = matches!(probe.kind, ProbeKind::Http);
            let most = Duration::from_millis(probe.timeout.unsigned_abs());
            running.spawn(async move {
                // All at once, they would take the cores from events for some milliseconds.
                tokio::time::sleep(gap * place).await;
                let began = Timestamp::now();
                let verdict = match address {
                    Some(address) => timeout(most, reaches(&address, is_http)).await.unwrap_or(Some(false)),
                    None => None,
                };
                (name, verdict.into(), began)
            });
        }
        sleep_until(began + interval.mul_f64((turn + 1) as f64 / turns as f64)).await;
        let findings: Vec<Finding> = std::iter::from_fn(|| running.try_join_next()).flatten().collect();
        hand_over(handle, probe, findings).await;
    }
    let unusable = matches!(probe.kind, ProbeKind::Http).then(web::client).and_then(Result::err);
    handle.report(&probe.name, trouble.or(unusable.map(|it| format!("{it:#}")))).await;
}

/// `None` where the fault lies with this machine, or with the address.
async fn reaches(address: &str, is_http: bool) -> Option<bool> {
    let outcome = if is_http {
        let client = web::client().ok()?;
        let response = web::send(client, client.get(web::url(address).ok()?).build().ok()?).await;
        response.map(|it| it.status().is_success()).map_err(anyhow::Error::from)
    } else {
        tokio::net::TcpStream::connect(address).await.map(|_| true).map_err(anyhow::Error::from)
    };
    let is_own = |it: &std::io::Error| {
        it.kind() == std::io::ErrorKind::InvalidInput
            || matches!(
                Errno::from_io_error(it),
                Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM | Errno::NOBUFS | Errno::ADDRNOTAVAIL)
            )
    };
    match outcome {
        Err(cause) if cause.chain().filter_map(|it| it.downcast_ref()).any(is_own) => None,
        outcome => Some(outcome.unwrap_or(false)),
    }
}

async fn hand_over(handle: &Handle, probe: &Probe, findings: Vec<Finding>) {
    const MOST_IN_ONE: usize = 2_000;
    for findings in findings.chunks(MOST_IN_ONE) {
        let line = |(node, value, time): &Finding| {
            json!({ "attributes": { &**node: { &*probe.attribute: value } }, "time": time }).to_string()
                + "\n"
        };
        let message = DirectMessage::new(Source::Http, findings.iter().map(line).collect::<String>().into());
        // Where the engine has no room for a whole interval, the next results take their place.
        let most = Duration::from_millis(probe.every.unsigned_abs());
        handle
            .offer(DirectMessage { by: Some(probe.name.clone()), ..message }, Mode::Store, most)
            .await
            .conclusion()
            .await;
    }
}

#[derive(Deserialize)]
struct Answer {
    data: Samples,
}

#[derive(Deserialize)]
#[serde(tag = "resultType", content = "result", rename_all = "lowercase")]
enum Samples {
    Vector(Vec<Series>),
    Scalar((f64, String)),
}

#[derive(Deserialize)]
struct Series {
    metric: BTreeMap<String, String>,
    value: (f64, String),
}

/// Every target that it has no one value for becomes unknown, also when the query fails.
async fn query_once(handle: &Handle, probe: &Probe, url: &str, query: &str) -> Result<()> {
    let began = Timestamp::now();
    let (series, failure) =
        ask(probe, url, query).await.map_or_else(|cause| (Vec::new(), Some(cause)), |it| (it, None));
    let label = handle.frontage.get().map_or("node".into(), |it| it.node_label.clone());
    let place = move |probe: &Probe, core: &mut Core| {
        let mut values: HashMap<Option<Text>, Vec<Json>> = HashMap::default();
        for Series { metric, value } in series {
            let data = json!({ "labels": metric }).to_string();
            let number = number(&value.1);
            let own =
                [&*label, "instance"].into_iter().find_map(|it| metric.get(it).filter(|it| !it.is_empty()));
            let Some((_, nodes)) = core.nodes_of_alert(own.map(String::as_str), &EventData::new(&data))
            else {
                values.entry(None).or_default().push(number);
                continue;
            };
            for node in nodes.unwrap_or_default() {
                values.entry(Some(core.view().graph.name_of(node).clone())).or_default().push(number.clone());
            }
        }
        let values_of =
            |name: &Text| values.get(&Some(name.clone())).or(values.get(&None)).cloned().unwrap_or_default();
        targets(probe, core).into_iter().map(|name| (values_of(&name), name)).collect::<Vec<_>>()
    };
    let placed = with_probe(handle, &probe.name, place).await;
    let ambiguous = placed.iter().find(|it| it.0.len() > 1).map(|it| it.1.clone());
    let finding = |(values, name): (Vec<Json>, Text)| {
        (name, <[Json; 1]>::try_from(values).map(|[only]| only).unwrap_or_default(), began)
    };
    hand_over(handle, probe, placed.into_iter().map(finding).collect()).await;
    match (failure, ambiguous) {
        (Some(cause), _) => Err(cause),
        (_, Some(node)) => {
            bail!("the query gives several series for {node}; aggregate them, as with `max by (instance)`")
        }
        _ => Ok(()),
    }
}

/// How many series the query gives.
pub async fn try_query(probe: &Probe, url: &str, query: &str) -> Result<usize> {
    ask(probe, url, query).await.map(|it| it.len())
}

async fn ask(probe: &Probe, url: &str, query: &str) -> Result<Vec<Series>> {
    let mut url = web::url_under(url, "api/v1/query")?;
    url.query_pairs_mut().append_pair("query", query);
    let text = web::get(url, Duration::from_millis(probe.timeout.unsigned_abs()), LARGEST_REPLY).await?;
    Ok(
        match serde_json::from_str::<Answer>(&text)
            .ok()
            .context("the reply holds no instant vector and no scalar")?
            .data
        {
            Samples::Vector(series) => series,
            Samples::Scalar(value) => vec![Series { metric: BTreeMap::new(), value }],
        },
    )
}

/// `NaN` and the infinities are no values.
fn number(text: &str) -> Json {
    text.parse::<i64>().map(Json::from).or_else(|_| text.parse::<f64>().map(Json::from)).unwrap_or_default()
}
