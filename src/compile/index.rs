//! The triggers of one event name, indexed by the data that they require or the nodes they watch.

use foldhash::{HashMap, HashSet};

use super::{Query, TriggerId, Triggers};
use crate::tosca::template::NodeId;
use crate::value::{EqualityKey, Text};

/// Up to this many triggers are all evaluated, so that each gives its reason.
const FEW_TRIGGERS: usize = 8;
/// A trigger that watches more nodes than this is not listed under each of them.
const FEW_NODES: usize = 64;

pub struct Index {
    all: Vec<TriggerId>,
    parts: Option<Box<Parts>>,
}

/// Each trigger is in exactly one of these.
#[derive(Default)]
struct Parts {
    by_data: HashMap<Vec<Text>, HashMap<EqualityKey, Group>>,
    rest: Group,
}

#[derive(Default)]
struct Group {
    all: Vec<TriggerId>,
    by_node: HashMap<NodeId, Vec<TriggerId>>,
    wide: Vec<TriggerId>,
}

impl Index {
    pub fn new(all: Vec<TriggerId>, triggers: &Triggers) -> Self {
        if all.len() <= FEW_TRIGGERS {
            return Self { all, parts: None };
        }
        let required = |id: &TriggerId| {
            triggers[*id].condition.as_ref().map(|it| it.required_data()).unwrap_or_default()
        };
        let mut variety: HashMap<&[Text], HashSet<EqualityKey>> = HashMap::default();
        for (path, key) in all.iter().flat_map(required) {
            variety.entry(path).or_default().insert(key);
        }
        let mut parts = Parts::default();
        for id in &all {
            // The path with the most different values tells triggers apart best.
            let group = match required(id).into_iter().max_by_key(|(path, _)| variety[path].len()) {
                Some((path, key)) => parts.by_data.entry(path.to_vec()).or_default().entry(key).or_default(),
                None => &mut parts.rest,
            };
            group.add(*id, &triggers[*id].target_set.watched().written);
        }
        Self { all, parts: Some(Box::new(parts)) }
    }

    pub fn find(&self, query: Query<'_>, found: &mut Vec<TriggerId>) {
        let (Some(parts), Some(data)) = (&self.parts, query.data) else { return found.extend(&self.all) };
        parts.rest.find(query.nodes, found);
        for (path, groups) in &parts.by_data {
            if let Some(group) = data.at(path).and_then(|it| groups.get(&it.equality_key()?)) {
                group.find(query.nodes, found);
            }
        }
    }
}

impl Group {
    fn add(&mut self, id: TriggerId, watched: &[NodeId]) {
        self.all.push(id);
        if watched.len() > FEW_NODES {
            self.wide.push(id);
        } else {
            for node in watched {
                self.by_node.entry(*node).or_default().push(id);
            }
        }
    }

    fn find(&self, nodes: Option<&[NodeId]>, found: &mut Vec<TriggerId>) {
        let Some(nodes) = nodes else { return found.extend(&self.all) };
        found.extend(&self.wide);
        found.extend(nodes.iter().filter_map(|node| self.by_node.get(&node.prototype())).flatten());
    }
}
