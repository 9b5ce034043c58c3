//! Selections, inside which `$self` is each candidate in turn.

use super::samples::Samples;
use super::{Binder, Context, Typed};
use crate::graph::questions::Step;
use crate::graph::{Access, Bound};
use crate::tosca::diagnostics::Span;
use crate::tosca::expr::{Formula, Kind, Query, Reference};
use crate::tosca::template::{NodeId, Selection, WantedCapability};
use crate::value::{EntityKind, TypeId};

#[derive(Clone)]
pub struct Candidate {
    pub samples: Samples,
    /// In a node filter, `SELF` is also the relationship that would lead to the candidate.
    pub relationship: Option<WouldBe>,
}

#[derive(Clone)]
pub struct WouldBe {
    pub source: NodeId,
    pub capability: Option<WantedCapability>,
    pub is_source_read: bool,
}

impl Binder<'_> {
    /// Nodes, from whatever stands for them: groups, names, or a condition that they meet.
    pub fn bind_nodes(&mut self, formula: &Formula, context: &Context) -> Bound {
        let targets = self.targets(formula, context);
        let is_capability = targets.samples.as_ref().is_some_and(|it| it.kind == EntityKind::Capability);
        if is_capability {
            self.take(targets, Step::Container, None, formula.span).bound
        } else {
            targets.bound
        }
    }

    pub(in crate::graph) fn bind_members(&mut self, selection: &Selection) -> Bound {
        self.bind_nodes(
            &selection.formula,
            &Context { policy: Some(selection.owner), ..Context::of(selection.owner) },
        )
    }

    /// Nodes or their capabilities.
    pub(in crate::graph) fn bind_targets(&mut self, formula: &Formula, context: &Context) -> Bound {
        self.targets(formula, context).bound
    }

    /// A condition that needs a current node, where there is none, selects those that meet it.
    pub(in crate::graph) fn bind_query(&mut self, formula: &Formula, context: &Context) -> Bound {
        let formula = if formula.is_condition() { &formula.clone().into_condition() } else { formula };
        let bound = self.bind(formula, context);
        if !(self.lacks_current && formula.is_condition()) {
            return bound;
        }
        self.verdicts.clear();
        self.bind_nodes(formula, context)
    }

    /// A condition on a candidate among `nodes`, and whether it reads the source.
    pub(in crate::graph) fn bind_filter(
        &mut self,
        filter: &Formula,
        nodes: &[NodeId],
        source: NodeId,
        capability: Option<WantedCapability>,
    ) -> (Bound, bool) {
        self.candidate = Some(Candidate {
            samples: Samples::of_nodes(self.graph, nodes.iter().copied(), false),
            relationship: Some(WouldBe { source, capability, is_source_read: false }),
        });
        let bound = self.bind(filter, &Context::default());
        self.has_self_comparison = false;
        (bound, self.candidate.take().and_then(|it| it.relationship).is_some_and(|it| it.is_source_read))
    }

    fn targets(&mut self, formula: &Formula, context: &Context) -> Typed {
        let span = formula.span;
        let is_flag = matches!(&formula.kind, Kind::Read(Reference::Named(path), _)
            if context.this.is_none() && !self.names_entities(&path[0], span));
        if formula.is_condition() || is_flag {
            return self
                .typed(&Formula::query(span, Query::Nodes, vec![formula.clone().into_condition()]), context);
        }
        let typed = self.maybe_entities(formula, context);
        match typed.samples.as_ref().map(|it| it.kind) {
            Some(EntityKind::Node | EntityKind::Capability) => typed,
            Some(EntityKind::Group) => self.members(typed, span),
            _ => self.entities(formula, EntityKind::Node, context),
        }
    }

    pub(super) fn members(&mut self, groups: Typed, span: Span) -> Typed {
        if groups.is_unset() {
            return groups;
        }
        let graph = self.graph;
        let asked = graph.groups_asked(&groups.bound);
        let samples = if asked.iter().all(|group| graph.groups[*group].selections.is_empty()) {
            Samples::of_nodes(
                graph,
                asked
                    .iter()
                    .map(|it| &graph.groups[*it])
                    .flat_map(|it| it.named.iter().chain(&it.listing).copied()),
                true,
            )
        } else {
            Samples::every(graph, EntityKind::Node, None, true)
        };
        samples.typed(span, Kind::Read(Access::Members, vec![groups.bound]))
    }

    pub(super) fn filtered(
        &mut self,
        source: Typed,
        condition: Option<&Formula>,
        context: &Context,
    ) -> Typed {
        let (Some(condition), Some(samples)) = (condition, &source.samples) else { return source };
        let span = source.bound.span;
        let narrowed = self.narrow(samples, condition);
        let test = self.for_candidate(samples, |binder| binder.bind(condition, context));
        // A stored template is not refused, and an empty selection would be a wrong answer too.
        if std::mem::take(&mut self.has_self_comparison) {
            return narrowed.typed(span, Kind::Unset);
        }
        narrowed.typed(span, Kind::Read(Access::Filter, vec![source.bound, test]))
    }

    /// The result has the type of one value, not of the list.
    pub(super) fn on_each(&mut self, selection: Typed, value: &Formula, context: &Context) -> Typed {
        let Some(samples) = &selection.samples else { return selection };
        let read = self.for_candidate(samples, |binder| {
            if binder.mixes_up_self(&[value]) {
                Typed::unset(value.span)
            } else {
                binder.typed(value, context)
            }
        });
        self.has_self_comparison = false;
        let ty = if read.samples.is_some() { TypeId::of_entity(samples.kind) } else { read.ty };
        Typed::new(value.span, Kind::Read(Access::Each, vec![selection.bound, read.bound]), ty)
    }

    fn for_candidate<T>(&mut self, samples: &Samples, bind: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.candidate.replace(Candidate { samples: samples.one(), relationship: None });
        let result = bind(self);
        self.candidate = outer;
        result
    }

    /// Beside `. is_a Database`, names are checked against databases only.
    pub(super) fn narrowed_by<T>(&mut self, condition: &Formula, bind: impl FnOnce(&mut Self) -> T) -> T {
        let Some(wide) = self.candidate.as_ref().map(|it| it.samples.clone()) else { return bind(self) };
        let narrow = self.narrow(&wide, condition);
        if let Some(candidate) = &mut self.candidate {
            candidate.samples = narrow.clone();
        }
        let result = bind(self);
        if let Some(candidate) = &mut self.candidate {
            candidate.samples = wide.clone();
        }
        result
    }

    fn narrow(&self, samples: &Samples, condition: &Formula) -> Samples {
        let names = condition.conjuncts().into_iter().filter_map(Formula::demanded_type);
        let classes: Vec<_> = names.filter_map(|name| self.find_class(name, samples.kind)).collect();
        let list = samples.list.iter().filter(|it| classes.iter().all(|class| self.graph.is_a(it, *class)));
        Samples { list: list.cloned().collect(), ..samples.clone() }
    }
}

/// A selection, or a function of one, that means the same wherever it stands.
pub fn is_repeatable(formula: &Formula) -> bool {
    let is_selection = |it: &Formula| match it.as_query() {
        Some((Query::Nodes | Query::Groups | Query::NodesOfType, _)) => true,
        Some((Query::GroupMembers, [group])) => group.is_constant(),
        _ => false,
    };
    let is_over_selection = match &formula.kind {
        Kind::Call(function, parts) if parts.first().is_some_and(is_selection) => {
            (function.aggregates() && parts.len() == 2)
                || parts.iter().all(|it| is_selection(it) || it.is_constant())
        }
        _ => is_selection(formula),
    };
    is_over_selection && !formula.reads_trigger_target()
}
