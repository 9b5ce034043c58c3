//! Prometheus's targets: in its `file_sd` and `http_sd` formats, and as a server has them.

use std::hash::BuildHasher;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::task::block_in_place;
use xxhash_rust::xxh3::Xxh3DefaultBuilder;

use super::{Listing, TIMEOUT, check_item_count};
use crate::compile::{Fleet, Item};
use crate::graph::host_in;
use crate::runtime::web;
use crate::text::read_text;
use crate::tosca::diagnostics::Problems;
use crate::tosca::yaml;
use crate::value::{DenseMap, Table, Text, Value};

const LARGEST_LIST: usize = 512 << 20;
/// It is read as one tree, which takes many times its size.
const LARGEST_YAML: usize = 16 << 20;
const NO_LIST: &str = "it is not a list of groups, each with `targets` and `labels`";
/// For so long after its start, Prometheus may not have read its own sources yet.
const STARTING: SignedDuration = SignedDuration::from_secs(30);

/// Gathers the targets of each node.
struct Targets<'a> {
    fleet: &'a Fleet,
    listing: Listing,
    /// By the node's name and the host. A label on which two differ is null.
    nodes: DenseMap<(Text, Text), (Text, Value)>,
}

fn item(target: &Text, host: &Text, labels: Value) -> Item {
    let fields =
        [("target", Value::Text(target.clone())), ("host", Value::Text(host.clone())), ("labels", labels)];
    Item {
        address: Some(host.clone()),
        ..Item::new(host.clone(), fields.into_iter().map(|(key, it)| (Text::from(key), it)).collect())
    }
}

fn entries(map: &Value) -> impl Iterator<Item = (&Text, &Value)> {
    if let Value::Map(entries) = map { Some(entries.iter()) } else { None }.into_iter().flatten()
}

/// `None` unless it is a map of single values.
fn labels_as_text(labels: &Value) -> Option<Value> {
    let Value::Map(entries) = labels else { return None };
    let as_text = |(key, value): (&Text, &Value)| match value {
        Value::List(_) | Value::Map(_) => None,
        Value::Text(_) => Some((key.clone(), value.clone())),
        _ => Some((key.clone(), Value::text(&value.to_string()))),
    };
    entries.iter().filter(|(_, value)| !value.is_null()).map(as_text).collect()
}

impl<'a> Targets<'a> {
    fn new(fleet: &'a Fleet) -> Self {
        Self { fleet, listing: Listing::default(), nodes: Default::default() }
    }

    fn add(&mut self, target: Text, labels: &Value) {
        let host = Text::from(host_in(&target));
        let name = match self
            .fleet
            .is_mapping_names()
            .then(|| self.fleet.name_of(&item(&target, &host, labels.clone())))
        {
            None => host.clone(),
            Some(Ok(Some(name))) => name,
            Some(Ok(None)) => return,
            Some(Err(reason)) => {
                self.listing.skip(target, None, reason);
                return;
            }
        };
        let merge = |(_, known): &mut (Text, Value)| {
            let mut merged: Table<Value> =
                entries(known).map(|(key, it)| (key.clone(), it.clone())).collect();
            for (key, value) in entries(labels) {
                merged
                    .entry(key.clone())
                    .and_modify(|it| {
                        if it != value {
                            *it = Value::Null
                        }
                    })
                    .or_insert_with(|| value.clone());
            }
            *known = Value::Map(merged.into());
        };
        self.nodes.entry((name, host)).and_modify(merge).or_insert_with(|| (target, labels.clone()));
    }

    fn check_count(&self) -> Result<()> {
        check_item_count(self.fleet, self.nodes.len() + self.listing.item_count())
    }

    /// A group at a time, since all at once would take many times the text's size.
    fn add_json(&mut self, text: &str, place: &str) -> Result<()> {
        let groups: Vec<&RawValue> = match serde_json::from_str(text) {
            Err(cause) if cause.is_data() => bail!(NO_LIST),
            parsed => parsed?,
        };
        let mut numbered = groups.into_iter().zip(1..);
        numbered
            .try_for_each(|(group, number)| self.add_group(&Value::from_json(group.get())?, number, place))
    }

    fn add_yaml(&mut self, text: &str, place: &str) -> Result<()> {
        ensure!(
            text.len() <= LARGEST_YAML,
            "it is over the limit of {} MiB for YAML; write it as JSON",
            LARGEST_YAML >> 20
        );
        let mut problems = Problems::default();
        let root = yaml::parse(text, 0, &mut problems);
        if let Some(problem) = problems.first_error() {
            bail!("line {}: {}", problem.span.line_in(text), problem.message);
        }
        let groups = root.as_ref().and_then(|it| it.items()).context(NO_LIST)?;
        groups
            .iter()
            .zip(1..)
            .try_for_each(|(group, number)| self.add_group(&group.to_value(), number, place))
    }

    /// `place` names the list, for a group that cannot be read.
    fn add_group(&mut self, group: &Value, number: usize, place: &str) -> Result<()> {
        let mut skip_group = |reason: &str| {
            self.listing.skip(format!("group {number} of {place}").into(), None, reason.to_owned())
        };
        let Some(Value::List(targets)) = group.at(&["targets".into()]) else {
            skip_group("it has no list of `targets`");
            return self.check_count();
        };
        if targets.iter().any(|it| it.as_text().is_none()) {
            skip_group("a target of it is not text");
        }
        let labels =
            group.at(&["labels".into()]).map_or(Some(Value::Map(Default::default())), labels_as_text);
        for target in targets.iter().filter_map(Value::as_text).map(str::trim) {
            match &labels {
                Some(labels) => self.add(target.into(), labels),
                None => {
                    let host = Text::from(host_in(target));
                    self.listing.skip(
                        host.clone(),
                        Some(host),
                        "its `labels` are not names with texts".to_owned(),
                    );
                }
            }
            self.check_count()?;
        }
        self.check_count()
    }

    fn into_listing(mut self) -> Listing {
        let is_kept = |(key, it): &(&Text, &Value)| !it.is_null() && !key.starts_with("__");
        for ((name, host), (target, labels)) in self.nodes {
            let own = if entries(&labels).all(|it| is_kept(&it)) {
                labels.clone()
            } else {
                entries(&labels).filter(is_kept).map(|(key, it)| (key.clone(), it.clone())).collect()
            };
            let key = if name == host { host.clone() } else { format!("{target} as {name}").into() };
            self.listing.insert_as(
                self.fleet,
                key,
                name,
                &Item { labels: own, ..item(&target, &host, labels) },
            );
        }
        self.listing
    }
}

/// `None` when the hash of their names and texts is `known_text`.
pub fn of_files(fleet: &Fleet, patterns: &[PathBuf], known_text: Option<u64>) -> Result<Option<Listing>> {
    let mut texts = Vec::new();
    for pattern in patterns {
        for file in files_matching(pattern).with_context(|| format!("cannot read {}", pattern.display()))? {
            let text =
                read_text(&file, LARGEST_LIST).with_context(|| format!("cannot read {}", file.display()))?;
            texts.push((file, text));
        }
    }
    let text_hash = Some(Xxh3DefaultBuilder::new().hash_one(&texts));
    if text_hash == known_text {
        return Ok(None);
    }
    let mut targets = Targets::new(fleet);
    targets.listing.text_hash = text_hash;
    for (file, text) in texts {
        let place = file.display().to_string();
        // A file that is being written again is empty for a moment, so only `[]` lists nothing.
        ensure!(!text.trim().is_empty(), "{place}: it is empty; write `[]` for no targets");
        let is_json = file.extension().is_some_and(|it| it.eq_ignore_ascii_case("json"));
        let added = if is_json { targets.add_json(&text, &place) } else { targets.add_yaml(&text, &place) };
        added.context(place)?;
    }
    Ok(Some(targets.into_listing()))
}

fn files_matching(pattern: &Path) -> Result<Vec<PathBuf>> {
    let name = pattern.file_name().and_then(|it| it.to_str()).and_then(|it| it.split_once('*'));
    let (Some((start, end)), Some(folder)) = (name, pattern.parent()) else {
        return Ok(vec![pattern.to_owned()]);
    };
    let fits = |it: &PathBuf| {
        it.file_name().and_then(|it| it.to_str()?.strip_prefix(start)).is_some_and(|it| it.ends_with(end))
    };
    let mut files: Vec<PathBuf> = folder.read_dir()?.map(|it| Ok(it?.path())).collect::<Result<_>>()?;
    files.retain(fits);
    files.sort_unstable();
    ensure!(!files.is_empty(), "no file has such a name");
    Ok(files)
}

/// `None` when the hash of the reply is `known_text`.
pub async fn of_url(fleet: &Fleet, url: &str, known_text: Option<u64>) -> Result<Option<Listing>> {
    let text = web::get(web::url(url)?, TIMEOUT, LARGEST_LIST).await?;
    block_in_place(|| {
        let text_hash = Some(Xxh3DefaultBuilder::new().hash_one(&text));
        if text_hash == known_text {
            return Ok(None);
        }
        let mut targets = Targets::new(fleet);
        targets.listing.text_hash = text_hash;
        targets.add_json(&text, "the reply").context("cannot read the reply")?;
        Ok(Some(targets.into_listing()))
    })
}

#[derive(Deserialize)]
struct Answer<T> {
    data: T,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Active {
    active_targets: Vec<Scraped>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Scraped {
    labels: Value,
    scrape_url: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Runtime {
    start_time: Timestamp,
}

pub async fn of_prometheus(fleet: &Fleet, address: &str) -> Result<Listing> {
    let mut url = web::url_under(address, "api/v1/targets")?;
    url.query_pairs_mut().append_pair("state", "active");
    let text = web::get(url, TIMEOUT, LARGEST_LIST).await?;
    let active = block_in_place(|| serde_json::from_str::<Answer<Active>>(&text))
        .ok()
        .context("the reply is not Prometheus's list of targets")?
        .data
        .active_targets;
    if active.is_empty() {
        let about =
            web::get(web::url_under(address, "api/v1/status/runtimeinfo")?, TIMEOUT, LARGEST_LIST).await?;
        let started = serde_json::from_str::<Answer<Runtime>>(&about).ok().map(|it| it.data.start_time);
        ensure!(
            started.is_none_or(|it| Timestamp::now().duration_since(it) > STARTING),
            "Prometheus has just started, and lists no targets yet"
        );
    }
    block_in_place(|| {
        let mut targets = Targets::new(fleet);
        for Scraped { labels, scrape_url } in &active {
            let Ok(url) = url::Url::parse(scrape_url) else { continue };
            // An exporter that probes others is told which.
            let probed = url.query_pairs().find(|it| it.0 == "target").map(|it| it.1);
            targets.add(
                probed.as_deref().unwrap_or(&url[url::Position::BeforeHost..url::Position::AfterPort]).into(),
                labels,
            );
            targets.check_count()?;
        }
        Ok(targets.into_listing())
    })
}
