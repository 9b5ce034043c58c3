//! All that a source lists, and what of that the core does not know yet.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::compile::{Fleet, Item};
use crate::decide::{FleetSummary, KnownNode};
use crate::format::{Command, NewNode};
use crate::runtime::engine::Handle;
use crate::value::{Table, Text, brief};

/// So many nodes go into one command, so that events are decided in between.
const MOST_IN_ONE: usize = 5_000;
const MOST_NOTICES: usize = 100;
const SPARE_ITEMS: usize = 100_000;

#[derive(Default)]
pub struct Listing {
    /// By what the source calls each.
    items: Table<Result<Arc<NewNode>, Box<Skipped>>>,
    /// Of the text that it was read from, if the same text always gives the same listing.
    pub text_hash: Option<u64>,
}

struct Skipped {
    /// A node of this name is left as it is.
    name: Option<Text>,
    reason: String,
}

/// Gives up on a list that is far too long, before it takes all the memory. Its nodes are counted exactly only
/// when it is whole, since several items may be one node, and a faulty one is none.
pub fn check_item_count(fleet: &Fleet, count: usize) -> anyhow::Result<()> {
    let most = fleet.max_nodes.saturating_add(SPARE_ITEMS);
    anyhow::ensure!(
        count <= most,
        "its source lists more than {most} items, which is over its `max_nodes` of {}, so nothing is changed",
        fleet.max_nodes
    );
    Ok(())
}

impl Listing {
    pub fn item_count(&self) -> usize {
        self.items.len()
    }

    /// True when that has changed anything.
    pub fn insert(&mut self, fleet: &Fleet, item: &Item) -> bool {
        match fleet.name_of(item) {
            Ok(Some(name)) => self.insert_as(fleet, item.key.clone(), name, item),
            Ok(None) => self.remove(&item.key),
            Err(reason) => self.skip(item.key.clone(), None, reason),
        }
    }

    pub fn insert_as(&mut self, fleet: &Fleet, key: Text, name: Text, item: &Item) -> bool {
        match fleet.node_of(name.clone(), item) {
            Ok(node) => {
                let digest = node.digest;
                !matches!(self.items.insert(key, Ok(Arc::new(node))), Some(Ok(earlier)) if earlier.digest == digest && earlier.name == name)
            }
            Err(reason) => self.skip(key, Some(name), reason),
        }
    }

    pub fn skip(&mut self, key: Text, name: Option<Text>, reason: String) -> bool {
        // What it was called when it could be read.
        let name = name.or_else(|| {
            self.items.get(&key)?.as_ref().map_or_else(|it| it.name.clone(), |it| Some(it.name.clone()))
        });
        self.items.insert(key, Err(Box::new(Skipped { name, reason })));
        true
    }

    pub fn summary(&self) -> FleetSummary {
        FleetSummary::of(self.items.values().flatten().map(|it| (&it.name, it.digest)))
    }

    pub fn remove(&mut self, key: &str) -> bool {
        self.items.swap_remove(key).is_some()
    }
}

#[derive(Default)]
pub struct Reconciler {
    /// Each is told once while it lasts.
    told: HashSet<String>,
    /// A hash of the last news. The core has refused what comes again unchanged.
    last: Option<u64>,
}

pub struct News {
    found: Vec<Arc<NewNode>>,
    omitted: Vec<Text>,
    skipped: HashSet<String>,
    hash: u64,
    awaits_name: bool,
}

impl News {
    pub fn found_count(&self) -> usize {
        self.found.len()
    }

    pub fn into_found(self) -> (Vec<NewNode>, Vec<String>) {
        let mut skipped: Vec<String> = self.skipped.into_iter().collect();
        skipped.sort_unstable();
        (self.found.into_iter().map(Arc::unwrap_or_clone).collect(), skipped)
    }
}

impl Reconciler {
    pub fn compare(
        &self,
        fleet: &Fleet,
        listing: &Listing,
        mut known: HashMap<Text, KnownNode>,
    ) -> Result<News, String> {
        let mut skipped = HashSet::default();
        let count = known.len();
        let mut by_name: Table<(&Text, Option<&Arc<NewNode>>)> =
            Table::with_capacity_and_hasher(listing.items.len(), Default::default());
        for (key, entry) in &listing.items {
            skipped.extend(entry.as_ref().err().map(|it| format!("`{}`: {}", brief(key), it.reason)));
            let Some(name) = entry.as_ref().map_or_else(|it| it.name.as_ref(), |it| Some(&it.name)) else {
                continue;
            };
            if let Some((other, _)) = by_name.insert(name.clone(), (key, entry.as_ref().ok())) {
                by_name[name].1 = None;
                skipped.insert(format!(
                    "`{}` and `{}`: `name` calls them both `{}`",
                    brief(other),
                    brief(key),
                    brief(name)
                ));
            }
        }
        if by_name.len() > fleet.max_nodes {
            return Err(format!(
                "its source lists {} nodes, which is over its `max_nodes` of {}, so nothing is changed",
                by_name.len(),
                fleet.max_nodes
            ));
        }
        let mut found = Vec::new();
        let mut awaits_name = false;
        for (name, (_, node)) in &by_name {
            match (known.remove(name), node) {
                (Some(KnownNode::Leaving), _) => awaits_name = true,
                (own, Some(node)) if own != Some(KnownNode::Listed(node.digest)) => {
                    found.push(Arc::clone(node))
                }
                _ => {}
            }
        }
        known.retain(|_, it| matches!(it, KnownNode::Listed(_) | KnownNode::Overdue));
        let mut omitted: Vec<(Text, bool)> =
            known.into_iter().map(|(name, it)| (name, it == KnownNode::Overdue)).collect();
        omitted.sort_unstable();
        let digests: Vec<_> = found.iter().map(|it| (&it.name, it.digest)).collect();
        let hash = foldhash::quality::FixedState::default().hash_one((count, digests, &omitted));
        Ok(News { found, omitted: omitted.into_iter().map(|it| it.0).collect(), skipped, hash, awaits_name })
    }

    /// False when it should compare again in a moment.
    pub async fn hand_over(&mut self, handle: &Handle, fleet: &Fleet, news: News) -> bool {
        let News { mut found, mut omitted, skipped, hash, awaits_name } = news;
        if self.last.take() == Some(hash) {
            (found, omitted) = Default::default();
        }
        let mut untold: Vec<String> = skipped.difference(&self.told).cloned().collect();
        untold.sort_unstable();
        if let Some(more @ 1..) = untold.len().checked_sub(MOST_NOTICES) {
            untold.truncate(MOST_NOTICES);
            untold.push(format!("{more} more items"));
        }
        // A node whose name another object takes may need a while to go.
        let may_replace = found.iter().any(|it| it.ties.as_ref().is_some_and(|it| it.identity.is_some()));
        let mut found = found.into_iter();
        let mut omitted = omitted.into_iter();
        while found.len() + omitted.len() + untold.len() > 0 {
            let omitted: Vec<Text> = omitted.by_ref().take(MOST_IN_ONE).collect();
            let found = found.by_ref().take(MOST_IN_ONE - omitted.len()).map(Arc::unwrap_or_clone).collect();
            if !handle
                .carry_out(Command::UpdateFleet {
                    policy: fleet.policy.clone(),
                    found,
                    omitted,
                    skipped: std::mem::take(&mut untold),
                })
                .await
            {
                return false;
            }
        }
        self.told = skipped;
        self.last = Some(hash);
        !awaits_name && !may_replace
    }
}
