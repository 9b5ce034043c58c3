//! Prometheus's targets: in its `file_sd` and `http_sd` formats, and as a server has them.

use std::hash::BuildHasher;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use tokio::task::block_in_place;
use xxhash_rust::xxh3::Xxh3DefaultBuilder;

use super::{Listing, TIMEOUT};
use crate::compile::{Fleet, Item};
use crate::graph::host_in;
use crate::runtime::web;
use crate::text::read_text;
use crate::tosca::diagnostics::Problems;
use crate::tosca::yaml;
use crate::value::{DenseMap, Table, Text, Value};

const LARGEST_LIST: usize = 512 << 20;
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

    /// `place` names the list, for a group that cannot be read.
    fn add_groups(&mut self, groups: &Value, place: &str) -> Result<()> {
        let Value::List(groups) = groups else {
            bail!("{place} is not a list of groups, each with `targets` and `labels`")
        };
        for (number, group) in groups.iter().enumerate() {
            let labels = group.at(&["labels".into()]);
            let targets = group.at(&["targets".into()]);
            let is_sound = |it: &Value| !matches!(it, Value::List(_) | Value::Map(_));
            let mut skip = |reason: &str| {
                self.listing.skip(format!("group {} of {place}", number + 1).into(), None, reason.to_owned())
            };
            let Some(Value::List(targets)) = targets else {
                skip("it has no list of `targets`");
                continue;
            };
            if labels.is_some_and(|it| !matches!(it, Value::Map(all) if all.values().all(is_sound))) {
                targets.iter().filter_map(Value::as_text).map(|it| Text::from(host_in(it))).for_each(
                    |host| {
                        self.listing.skip(
                            host.clone(),
                            Some(host),
                            "its `labels` are not names with texts".to_owned(),
                        );
                    },
                );
                continue;
            } else if targets.iter().any(|it| it.as_text().is_none()) {
                skip("a target of it is not text");
            }
            let as_text = |(key, it): (&Text, &Value)| {
                (key.clone(), if let Value::Text(_) = it { it.clone() } else { Value::text(&it.to_string()) })
            };
            let labels: Value =
                labels.into_iter().flat_map(entries).filter(|it| !it.1.is_null()).map(as_text).collect();
            targets.iter().filter_map(Value::as_text).for_each(|it| self.add(it.trim().into(), &labels));
        }
        Ok(())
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
        targets.add_groups(&parse(&text, &file).with_context(|| place.clone())?, &place)?;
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

/// A file that is being written again is empty for a moment, so only `[]` lists nothing.
fn parse(text: &str, file: &Path) -> Result<Value> {
    ensure!(!text.trim().is_empty(), "it is empty; write `[]` for no targets");
    if file.extension().is_some_and(|it| it.eq_ignore_ascii_case("json")) {
        return Ok(Value::from_json(text)?);
    }
    let mut problems = Problems::default();
    let root = yaml::parse(text, 0, &mut problems);
    if let Some(problem) = problems.first_error() {
        bail!("line {}: {}", problem.span.line_in(text), problem.message);
    }
    Ok(root.map_or(Value::Null, |it| it.to_value()))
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
        targets.add_groups(&Value::from_json(&text).context("the reply is not JSON")?, "the reply")?;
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
    Ok(block_in_place(|| {
        let mut targets = Targets::new(fleet);
        for Scraped { labels, scrape_url } in &active {
            let Ok(url) = url::Url::parse(scrape_url) else { continue };
            // An exporter that probes others is told which.
            let probed = url.query_pairs().find(|it| it.0 == "target").map(|it| it.1);
            targets.add(
                probed.as_deref().unwrap_or(&url[url::Position::BeforeHost..url::Position::AfterPort]).into(),
                labels,
            );
        }
        targets.into_listing()
    }))
}
