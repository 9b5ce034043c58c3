//! The relationships that are chosen at run time: by a selection, by the name that a found item gives, or as so
//! many instances of a scaled template. The template has a prototype of each that could ever be chosen.

use std::collections::BTreeSet;
use std::ops::Range;

use foldhash::HashMap;

use super::{Affected, Bound, Dependencies, Graph, NameId, View};
use crate::tosca::template::{EntityId, NodeId};
use crate::value::Text;

/// One requirement of one node or prototype.
#[derive(Clone)]
pub struct Choice {
    pub source: NodeId,
    pub(super) order: usize,
    pub(super) requirement: Text,
    pub(super) rule: ChoiceRule,
    /// The most targets. Those that it has keep their place.
    pub(super) most: usize,
    /// It follows attributes, and holds only between nodes that are up.
    pub follows: bool,
    /// The prototype of the relationship to each node or prototype that may be a target.
    pub(super) candidates: HashMap<NodeId, EntityId>,
}

#[derive(Clone)]
pub(super) enum ChoiceRule {
    Oldest,
    Found,
    Selection(Box<Bound>, Box<Dependencies>),
}

/// What must change for the relationships to be as they are wanted.
#[derive(Default)]
pub struct Relinking {
    /// Sources, each with a new target.
    pub wanted: BTreeSet<(NodeId, NodeId)>,
    pub unwanted: BTreeSet<EntityId>,
}

impl Choice {
    pub fn affected_by(&self, name: NameId) -> Affected {
        match &self.rule {
            _ if name == NameId::LINKS || (name != NameId::PRESENCE && !self.follows) => Affected::None,
            ChoiceRule::Selection(_, dependencies) => dependencies.affected_by(name),
            _ if name == NameId::PRESENCE => Affected::ThatNode,
            _ => Affected::None,
        }
    }

    pub fn concerns(&self, node: NodeId) -> bool {
        self.source == node.prototype() || self.candidates.contains_key(&node.prototype())
    }
}

impl Graph {
    pub(super) fn choices_of(&self, source: NodeId) -> Range<usize> {
        let start = self.choices.partition_point(|it| it.source < source.prototype());
        start..self.choices.partition_point(|it| it.source <= source.prototype())
    }
}

impl View<'_> {
    /// After a change of one node, or of any. No relationship is wanted from or to a node that is not `is_ready`.
    pub fn relinking(
        &self,
        choice: &Choice,
        changed: Option<NodeId>,
        is_ready: &dyn Fn(NodeId) -> bool,
    ) -> Relinking {
        let graph = self.graph;
        let mut relinking = Relinking::default();
        let Some(node) = changed else {
            graph
                .instances(choice.source)
                .for_each(|it| self.relink_source(choice, it, is_ready, &mut relinking));
            return relinking;
        };
        if node.prototype() == choice.source && !graph.is_removed(node) {
            self.relink_source(choice, node, is_ready, &mut relinking);
        }
        if !choice.candidates.contains_key(&node.prototype()) {
            return relinking;
        }
        let sources: Vec<NodeId> = match choice.rule {
            ChoiceRule::Found => graph
                .sources_naming(graph.name_of(node))
                .filter(|it| it.prototype() == choice.source)
                .collect(),
            _ => graph.instances(choice.source).collect(),
        };
        for source in sources.into_iter().filter(|it| *it != node && !graph.is_removed(*it)) {
            match &choice.rule {
                ChoiceRule::Selection(..) if graph.is_removed(node) && choice.most == usize::MAX => {}
                ChoiceRule::Selection(selection, _) if choice.most == usize::MAX => {
                    let is_selected =
                        || self.on(source).selects(selection, &graph.reference(node)).unwrap_or(false);
                    let is_wanted = is_ready(source) && is_ready(node) && is_selected();
                    match (is_wanted, graph.chosen_link(choice, source, node).filter(|it| !it.is_leaving)) {
                        (true, None) => _ = relinking.wanted.insert((source, node)),
                        (false, Some(link)) => _ = relinking.unwanted.insert(link.relationship),
                        _ => {}
                    }
                }
                _ => self.relink_source(choice, source, is_ready, &mut relinking),
            }
        }
        relinking
    }

    fn relink_source(
        &self,
        choice: &Choice,
        source: NodeId,
        is_ready: &dyn Fn(NodeId) -> bool,
        relinking: &mut Relinking,
    ) {
        let graph = self.graph;
        let may_be = |it: &NodeId| {
            *it != source
                && choice.candidates.contains_key(&it.prototype())
                && !graph.is_removed(*it)
                && is_ready(*it)
        };
        let mut fitting: BTreeSet<NodeId> = match &choice.rule {
            _ if !is_ready(source) => BTreeSet::new(),
            ChoiceRule::Oldest => choice.candidates.keys().flat_map(|it| graph.instances(*it)).collect(),
            ChoiceRule::Found => {
                let named = graph
                    .addition_of(source)
                    .and_then(|it| it.ties.as_ref())
                    .into_iter()
                    .flat_map(|it| &it.targets);
                named
                    .filter(|it| it.0 == choice.requirement)
                    .filter_map(|it| graph.node_named(&it.1))
                    .collect()
            }
            ChoiceRule::Selection(selection, _) => match selection.evaluate(&self.on(source)) {
                Ok(selected) => selected.entities().map(|it| it.id).collect(),
                Err(_) => BTreeSet::new(),
            },
        };
        fitting.retain(may_be);
        let mut room = choice.most;
        // A relationship to a node that is leaving goes with that.
        for link in graph
            .links(source)
            .filter(|it| it.is_chosen() && it.order == choice.order && !graph.is_removed(it.target))
        {
            if fitting.remove(&link.target) && room > 0 {
                room -= 1;
            } else {
                relinking.unwanted.insert(link.relationship);
            }
        }
        relinking.wanted.extend(fitting.into_iter().take(room).map(|target| (source, target)));
    }
}
