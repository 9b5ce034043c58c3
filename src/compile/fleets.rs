//! Discovery policies: where the instances of a node template are listed, and how an item becomes a node.

use std::path::PathBuf;
use std::sync::Arc;

use regex::Regex;

use super::mapping::{Mapping, Outside};
use super::settings::{Settings, whole};
use crate::format::{NewNode, Ties};
use crate::tosca::template::{LABELS, NodeId, PRIVATE_ADDRESS, Selector};
use crate::value::{EventData, Table, Text, Value, is_subject_pattern, parse_duration};

const SOURCES: [&str; 7] = ["file", "url", "prometheus", "ansible", "kubernetes", "nats_kv", "from_events"];
const USUAL_REFRESH_MS: i64 = 30_000;
const USUAL_ABSENCE_MS: i64 = 300_000;
const USUAL_SILENCE_MS: i64 = 3_600_000;

pub struct Fleet {
    pub policy: Text,
    pub prototype: NodeId,
    template: Text,
    pub max_nodes: usize,
    /// With none, it is kept by hand.
    pub source: Option<FleetSource>,
    /// In milliseconds.
    pub refresh: i64,
    pub remove_after: Option<i64>,
    name: Option<Mapping>,
    when: Option<Mapping>,
    attributes: Vec<(Text, Mapping)>,
    requirements: Vec<(Text, Mapping)>,
    alert_node: Option<Mapping>,
}

#[derive(strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum FleetSource {
    #[strum(serialize = "file")]
    Files(Vec<PathBuf>),
    Url(Text),
    Prometheus(Text),
    Ansible {
        inventories: Vec<PathBuf>,
        variables: Vec<Text>,
    },
    Kubernetes {
        kind: Text,
        namespace: Option<Text>,
        selector: Option<Text>,
    },
    #[strum(serialize = "nats_kv")]
    Bucket {
        bucket: Text,
        keys: Text,
    },
    #[strum(serialize = "from_events")]
    Events(Regex),
}

/// One thing that a source lists.
pub struct Item {
    /// What the source calls it, which names the node unless `name` does.
    pub key: Text,
    /// What expressions read as `item:`.
    pub value: Value,
    pub labels: Value,
    pub address: Option<Text>,
    pub ties: Ties,
}

impl Item {
    pub fn new(key: Text, value: Value) -> Self {
        Self { key, value, labels: Value::Null, address: None, ties: Ties::default() }
    }

    fn read<T>(&self, evaluate: impl FnOnce(Outside<'_>) -> T) -> T {
        let local = |path: &[Text]| match &*path[0] {
            "key" => Some(Value::Text(self.key.clone())),
            _ => self.value.at(&path[1..]).cloned(),
        };
        evaluate(Outside { data: None, local: &local })
    }
}

impl Fleet {
    pub(super) fn compile(mut settings: Settings<'_, '_>) -> Option<Self> {
        let [Selector::Nodes(nodes)] = settings.policy.targets[..] else { return None };
        let prototype = nodes.only()?;
        let settings = &mut settings;
        let kind = settings.one_of(&SOURCES);
        let needing_source =
            ["name", "when", "attributes", "refresh", "remove_after"].into_iter().filter(|_| kind.is_none());
        for name in needing_source.chain((kind != Some("ansible")).then_some("variables")) {
            if settings.has(name) {
                let needed = if name == "variables" {
                    "`ansible`".to_owned()
                } else {
                    format!("one of {}", SOURCES.join(", "))
                };
                settings.refuse(name, format!("`{name}` has a meaning only beside {needed}"));
            }
        }
        if kind == Some("from_events") && settings.has("name") {
            settings
                .refuse("name", "with `from_events`, a node has the name that its event gives".to_owned());
        }
        let keys: &[&str] = match kind {
            Some("file" | "url" | "prometheus") => &["target", "host", "labels"],
            Some("ansible") => &["name", "groups", "vars"],
            Some("from_events") => &["name", "data"],
            _ => &[],
        };
        let locals = [("item", keys), ("key", &[])];
        Some(Self {
            policy: settings.name(),
            prototype,
            template: settings.graph.name_of(prototype).clone(),
            max_nodes: settings.get("max_nodes").and_then(whole)?,
            source: kind.and_then(|it| FleetSource::compile(it, prototype, settings)),
            refresh: settings.time("refresh").unwrap_or(USUAL_REFRESH_MS),
            remove_after: remove_after(
                settings,
                if kind == Some("from_events") { USUAL_SILENCE_MS } else { USUAL_ABSENCE_MS },
            ),
            name: Mapping::compile(settings, &["name"], &locals),
            when: Mapping::compile(settings, &["when"], &locals),
            attributes: Mapping::compile_each(settings, "attributes", &locals),
            requirements: Mapping::compile_each(settings, "requirements", &locals),
            alert_node: Mapping::compile(settings, &["alert_node"], &[]),
        })
    }

    /// Whether a task outside the core asks its source.
    pub fn is_listed(&self) -> bool {
        self.source.is_some() && self.pattern().is_none()
    }

    /// That of the names which events may make nodes of.
    pub fn pattern(&self) -> Option<&Regex> {
        if let Some(FleetSource::Events(pattern)) = &self.source { Some(pattern) } else { None }
    }

    /// Otherwise every item makes a node, under its key.
    pub fn is_mapping_names(&self) -> bool {
        self.name.is_some() || self.when.is_some()
    }

    /// `None` for one that `when` leaves out.
    pub fn name_of(&self, item: &Item) -> Result<Option<Text>, String> {
        item.read(|outside| match &self.name {
            _ if self.when.as_ref().is_some_and(|it| !it.holds(outside)) => Ok(None),
            Some(name) => name.name(outside).map(Some),
            None => Ok(Some(item.key.clone())),
        })
    }

    pub fn node_of(&self, name: Text, item: &Item) -> Result<NewNode, String> {
        let mut attributes = Table::with_capacity_and_hasher(2 + self.attributes.len(), Default::default());
        let mut ties = item.ties.clone();
        attributes.insert(LABELS.into(), item.labels.clone());
        attributes.insert(PRIVATE_ADDRESS.into(), item.address.clone().map_or(Value::Null, Value::Text));
        for (attribute, mapping) in &self.attributes {
            // As JSON it is the same in a replay.
            let json =
                serde_json::to_string(&item.read(|it| mapping.value(it))?).map_err(|it| it.to_string())?;
            attributes.insert(attribute.clone(), Value::from_event_data(&json));
        }
        for (requirement, mapping) in &self.requirements {
            let names = item.read(|it| mapping.names(it))?.into_iter().filter(|it| !it.is_empty());
            ties.targets.extend(names.map(|it| (requirement.clone(), it)));
        }
        let all = serde_json::to_vec(&(&attributes, &ties)).map_err(|it| it.to_string())?;
        let digest = xxhash_rust::xxh3::xxh3_64(&all).max(1);
        let ties = (ties != Ties::default()).then(|| Arc::new(ties));
        Ok(NewNode { name, template: self.template.clone(), attributes, digest, ties })
    }

    /// Why this machine could not ask its source, as far as its files show.
    pub fn lacking_file(&self) -> Option<String> {
        let is_there = |file: &&PathBuf| {
            if file.to_string_lossy().contains('*') { file.parent() } else { Some(file.as_path()) }
                .is_some_and(|it| it.exists())
        };
        let lacking = self.source.as_ref()?.files().iter().find(|it| !is_there(it))?;
        Some(format!("{} needs {}, which this engine lacks", self.policy, lacking.display()))
    }

    pub fn node_of_alert(&self, data: &EventData<'_>) -> Option<Text> {
        self.alert_node.as_ref()?.name(Outside { data: Some(data), local: &|_| None }).ok()
    }
}

impl FleetSource {
    fn compile(kind: &str, prototype: NodeId, settings: &mut Settings<'_, '_>) -> Option<Self> {
        let service = &settings.graph.service;
        Some(match kind {
            "file" => Self::Files(
                settings.texts(kind).iter().map(|it| service.location.folder.join(&**it)).collect(),
            ),
            "url" => Self::Url(settings.address(&[kind])),
            "prometheus" => Self::Prometheus(settings.address(&[kind])),
            "ansible" => Self::Ansible {
                inventories: service.node(prototype)?.login.as_ref()?.inventories.clone(),
                variables: settings.texts("variables"),
            },
            "kubernetes" => Self::Kubernetes {
                kind: settings.text_at(&[kind, "kind"])?,
                namespace: settings.text_at(&[kind, "namespace"]),
                selector: settings.text_at(&[kind, "selector"]),
            },
            "nats_kv" => {
                let bucket = settings.text_at(&[kind, "bucket"])?;
                let keys = settings.text_at(&[kind, "keys"]).unwrap_or(">".into());
                if bucket.is_empty()
                    || !bucket.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it))
                {
                    settings.refuse(kind, "a bucket's name has only letters, digits, `-` and `_`".to_owned());
                } else if !is_subject_pattern(&keys) {
                    settings.refuse(kind, "`keys` is a pattern such as `gateways.>`".to_owned());
                }
                Self::Bucket { bucket, keys }
            }
            _ => {
                let pattern = settings.text(kind)?;
                let whole = Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
                let cause = |it: regex::Error| {
                    it.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned()
                };
                Self::Events(
                    whole
                        .map_err(|it| {
                            settings.refuse(kind, format!("this is no regular expression: {}", cause(it)))
                        })
                        .ok()?,
                )
            }
        })
    }

    /// Those that it reads on the engine's machine. The last part of one may have a `*`.
    fn files(&self) -> &[PathBuf] {
        match self {
            Self::Files(files) | Self::Ansible { inventories: files, .. } => files,
            _ => &[],
        }
    }
}

fn remove_after(settings: &mut Settings<'_, '_>, usual: i64) -> Option<i64> {
    const LONGEST_MS: u128 = 3_650 * 86_400_000;
    let Some(written) = settings.text_at(&["remove_after"]) else { return Some(usual) };
    let time = parse_duration(&written).map(|it| it.as_millis().min(LONGEST_MS) as i64);
    if time.is_none() && !written.trim().eq_ignore_ascii_case("never") {
        settings.refuse("remove_after", "`remove_after` is a time, such as `5 m`, or `never`".to_owned());
    }
    time
}
