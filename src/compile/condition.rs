//! A trigger's condition, bound once for each type of node that it reads.

use std::sync::Arc;

use foldhash::HashMap;
use index_vec::Idx;

use super::never_fires::is_never_true;
use super::targets::{NodeSet, TargetSet};
use crate::format::Clause;
use crate::graph::{Access, Binder, Bound, Context, Graph, NameId, Names, TemporalOp, TemporalState, View};
use crate::tosca::expr::{Finding, Formula, Kind, Truth};
use crate::tosca::template::{EntityId, NodeId};
use crate::value::{EqualityKey, Operator, Text, Value};

/// One more than a reason shows, so that it can say there were more.
const MOST_FINDINGS: usize = 9;

pub struct Condition {
    /// Whether the target matters, as opposed to the watched node alone.
    pub reads_target: bool,
    /// Variants go by node instead of by type, because the condition follows links.
    is_per_node: bool,
    variants: HashMap<(usize, usize), Bound>,
}

pub struct Hold<'a> {
    pub name: &'a Text,
    test: &'a Arc<Bound>,
    /// The node whose values are read.
    pub reader: NodeId,
    /// In milliseconds.
    pub span: i64,
}

impl Condition {
    pub(super) fn compile(
        formula: &Formula,
        policy: EntityId,
        target_set: &TargetSet,
        graph: &Graph,
        binder: &mut Binder<'_>,
    ) -> Self {
        let reads_target = formula.may_read_self();
        let mut condition = Self { reads_target, is_per_node: false, variants: HashMap::default() };
        condition.bind(formula, policy, target_set, graph, binder);
        if binder.follows_links {
            condition.is_per_node = true;
            condition.variants.clear();
            condition.bind(formula, policy, target_set, graph, binder);
        }
        binder.finish();
        condition
    }

    fn bind(
        &mut self,
        formula: &Formula,
        policy: EntityId,
        target_set: &TargetSet,
        graph: &Graph,
        binder: &mut Binder<'_>,
    ) {
        fn members(set: &NodeSet, needs_all: bool) -> &[NodeId] {
            if needs_all { &set.written } else { &set.samples }
        }
        let service = &graph.service;
        for watched in members(target_set.watched(), self.is_per_node || target_set.requirement.is_some()) {
            let targets = match target_set.elsewhere {
                Some(_) if self.reads_target => members(&target_set.targets, self.is_per_node),
                _ => std::slice::from_ref(watched),
            };
            for reader in target_set.written_readers(graph, *watched) {
                let offered =
                    |name: &Text| service.capability_called(service.entities[reader].class, name).cloned();
                let capability = match target_set.capability.as_ref().map(offered) {
                    Some(None) => continue,
                    other => other.flatten(),
                };
                for target in targets {
                    let context = Context {
                        this: Some(*target),
                        watched: Some((reader, capability.clone())),
                        policy: Some(policy),
                        has_past: true,
                        ..Context::default()
                    };
                    let key = self.key(graph, *target, reader);
                    self.variants.entry(key).or_insert_with(|| binder.bind(formula, &context));
                }
            }
        }
    }

    fn key(&self, graph: &Graph, target: NodeId, reader: NodeId) -> (usize, usize) {
        let kind = |node: NodeId| {
            if self.is_per_node { node.index() } else { graph.service.entities[node].class.index() }
        };
        (if self.reads_target { kind(target) } else { 0 }, kind(reader))
    }

    /// Whether it holds on any of the watched nodes, for the target `view.this`. `named` are the event's nodes.
    pub fn judge(
        &self,
        target_set: &TargetSet,
        view: View<'_>,
        named: Option<&[NodeId]>,
        findings: &mut Vec<Finding<Access>>,
    ) -> Truth {
        let graph = view.graph;
        let mut verdict = Truth::False;
        findings.clear();
        let own = [view.this];
        let is_elsewhere = target_set.elsewhere.is_some();
        let watched = target_set.watched().narrowed(graph, if is_elsewhere { named } else { Some(&own) });
        for node in watched.filter(|node| !is_elsewhere || target_set.watched().holds_now(*node, &view)) {
            let mut readers = target_set.readers(graph, node).peekable();
            if readers.peek().is_none() {
                verdict.absorb(Truth::Unknown, Truth::True, findings, 0, findings.len());
            }
            for reader in readers {
                let own = findings.len();
                let variant = self.variants.get(&self.key(graph, view.this, reader));
                let truth = variant
                    .map_or(Truth::Unknown, |it| it.judge(&View { watched: reader, ..view }, findings));
                if reader != view.this {
                    for it in &mut findings[own..] {
                        it.node = Some(graph.name_of(reader).clone());
                    }
                }
                verdict.absorb(truth, Truth::True, findings, 0, own);
                findings.truncate(MOST_FINDINGS);
                if verdict == Truth::True {
                    return verdict;
                }
            }
        }
        verdict
    }

    /// What [`Self::judge`] sees. Of many watched nodes, it shows the first few and those that decide.
    pub fn tree(&self, target_set: &TargetSet, view: View<'_>, named: Option<&[NodeId]>) -> Clause {
        let graph = view.graph;
        let own = [view.this];
        let is_elsewhere = target_set.elsewhere.is_some();
        let watched = target_set.watched().narrowed(graph, if is_elsewhere { named } else { Some(&own) });
        let readers = watched
            .filter(|node| !is_elsewhere || target_set.watched().holds_now(*node, &view))
            .flat_map(|it| target_set.readers(graph, it));
        let mut parts: Vec<Clause> = Vec::new();
        for reader in readers {
            let Some(variant) = self.variants.get(&self.key(graph, view.this, reader)) else { continue };
            let tree = variant.tree(&View { watched: reader, ..view });
            if reader == view.this && !is_elsewhere {
                return tree;
            } else if parts.len() < MOST_FINDINGS || parts.iter().all(|it| it.verdict != tree.verdict) {
                parts.push(Clause {
                    text: format!("on {}", graph.name_of(reader)),
                    ..Clause::joining(true, vec![tree])
                });
            }
        }
        Clause::joining(false, parts)
    }

    /// The attributes of this watched node that it compares with a constant.
    pub fn thresholds(
        &self,
        target_set: &TargetSet,
        graph: &Graph,
        node: NodeId,
    ) -> Vec<(NameId, Operator, Value)> {
        let target =
            *target_set.targets.written.first().filter(|_| target_set.elsewhere.is_some()).unwrap_or(&node);
        let mut found = Vec::new();
        if let Some(it) = self.variants.get(&self.key(graph, target, node)) {
            gather_thresholds(it, &mut found);
        }
        found.dedup();
        found
    }

    /// Has `past` keep what the condition looks back on.
    pub(super) fn prepare(
        &self,
        temporal: &mut TemporalState,
        target_set: &TargetSet,
        graph: &Graph,
        names: &Names,
    ) {
        self.variants.values().for_each(|it| temporal.serve(it, names));
        if !self.temporal_ops().any(|(it, _)| matches!(it, TemporalOp::Held { .. })) {
            return;
        }
        let derived = graph.derived_names();
        for watched in &target_set.watched().written {
            for hold in
                self.holds_of(target_set, graph, *watched, target_set.written_readers(graph, *watched))
            {
                temporal.holds.keep(hold.name, hold.reader, hold.test, &derived);
            }
        }
    }

    /// Each `held_for` that it asks for a watched node.
    pub fn holds_on(&self, target_set: &TargetSet, graph: &Graph, watched: NodeId) -> Vec<Hold<'_>> {
        self.holds_of(target_set, graph, watched, target_set.readers(graph, watched))
    }

    fn holds_of(
        &self,
        target_set: &TargetSet,
        graph: &Graph,
        watched: NodeId,
        readers: impl Iterator<Item = NodeId>,
    ) -> Vec<Hold<'_>> {
        let target = *target_set
            .targets
            .written
            .first()
            .filter(|_| target_set.elsewhere.is_some())
            .unwrap_or(&watched);
        let mut holds = Vec::new();
        for reader in readers {
            for (temporal_op, span) in
                self.variants.get(&self.key(graph, target, reader)).into_iter().flat_map(temporal_ops_in)
            {
                if let TemporalOp::Held { name, test } = temporal_op {
                    holds.push(Hold { name, test, reader, span });
                }
            }
        }
        holds
    }

    /// Whether it is false or unknown whatever the values and the event are.
    pub(super) fn is_never_true(&self) -> bool {
        !self.variants.is_empty() && self.variants.values().all(is_never_true)
    }

    /// Its questions about the past, each with how far back it looks.
    pub(super) fn temporal_ops(&self) -> impl Iterator<Item = (&TemporalOp, i64)> {
        self.variants.values().flat_map(temporal_ops_in)
    }

    /// The values that the event's data must have, wherever the condition is tested.
    pub(super) fn required_data(&self) -> Vec<(&[Text], EqualityKey)> {
        let mut variants = self.variants.values().map(|variant| {
            let mut required = Vec::new();
            gather_equalities(variant, &mut required);
            required
        });
        let first = variants.next().unwrap_or_default();
        variants.fold(first, |common, other| common.into_iter().filter(|it| other.contains(it)).collect())
    }
}

fn gather_thresholds(condition: &Bound, found: &mut Vec<(NameId, Operator, Value)>) {
    condition.walk(&mut |part| match &part.kind {
        Kind::Read(Access::TemporalOp(TemporalOp::Held { test, .. }, _), _) => gather_thresholds(test, found),
        Kind::Test(test) if test.operator.compares() => {
            if let (Kind::Read(Access::Field(place), _), Some(constraint)) =
                (&test.subject.kind, &test.prepared)
            {
                found.extend(place.own_level().map(|name| (name, test.operator, constraint.operand.clone())));
            }
        }
        _ => {}
    });
}

fn temporal_ops_in(condition: &Bound) -> Vec<(&TemporalOp, i64)> {
    let mut found = Vec::new();
    condition.walk(&mut |part| {
        if let Kind::Read(Access::TemporalOp(temporal_op, span), _) = &part.kind {
            found.push((temporal_op, *span));
        }
    });
    found
}

fn gather_equalities<'a>(condition: &'a Bound, required: &mut Vec<(&'a [Text], EqualityKey)>) {
    match &condition.kind {
        Kind::All(parts) => parts.iter().for_each(|part| gather_equalities(part, required)),
        Kind::Test(test) if test.operator == Operator::Equal => {
            if let (Kind::Event(path), Some(constraint)) = (&test.subject.kind, &test.prepared) {
                required.extend(constraint.operand.equality_key().map(|key| (path.as_slice(), key)));
            }
        }
        _ => {}
    }
}
