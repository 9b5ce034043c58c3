//! Finds the nodes that meet a requirement.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use crate::graph::choices::ChoiceRule;
use crate::graph::{AttributeStore, Binder, Context, Graph, Pairing, View};
use crate::tosca::expr::{EvalError, Formula};
use crate::tosca::template::{
    Candidates, ClassId, MAX_NODES, NodeId, NodeRange, Requirement, WantedCapability,
};
use crate::value::{Arithmetic, Text, Value};

pub struct Met {
    pub target: NodeId,
    pub capability: Option<Text>,
    pub(in crate::graph) pairing: Pairing,
}

pub struct Search<'a> {
    graph: &'a Graph,
    pub binder: Binder<'a>,
    pub allocated: HashMap<(NodeId, Text), Value>,
    /// How the last requirement's targets are chosen at run time, unless those are just the oldest.
    pub(in crate::graph) rule: Option<ChoiceRule>,
    unwritten: AttributeStore,
    /// Requirements that ask for the same are searched for once. Each list comes with how many
    /// at its start have no capacity left.
    known: HashMap<Key, (Rc<[NodeId]>, usize)>,
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    nodes: NodeRange,
    classes: [Option<ClassId>; 3],
    capability: Option<WantedCapability>,
    /// The filters and the allocation, as text.
    rest: String,
}

impl<'a> Search<'a> {
    pub fn new(graph: &'a Graph, binder: Binder<'a>) -> Self {
        Self {
            graph,
            binder,
            allocated: graph.allocated.clone(),
            rule: None,
            unwritten: AttributeStore::default(),
            known: HashMap::default(),
        }
    }

    pub fn meet(&mut self, source: NodeId, requirement: &Requirement) -> Vec<Met> {
        let mut met = match &requirement.candidates {
            Candidates::Found => {
                self.rule = Some(ChoiceRule::Found);
                self.possible(source, requirement, self.graph.written_nodes().collect())
            }
            Candidates::Named(nodes) => {
                match nodes.only().filter(|it| requirement.count == 1 || self.graph.service.is_prototype(*it))
                {
                    Some(target) => vec![self.named(source, requirement, target)],
                    None => self.first_fitting(source, requirement, *nodes),
                }
            }
            Candidates::Any => self.first_fitting(source, requirement, self.graph.service.written_nodes()),
            Candidates::Selection(_) => self.selected(source, requirement),
        };
        self.binder.finish();
        self.check_prototypes(source, requirement, &met);
        for it in &mut met {
            it.pairing = self.pairing(source, requirement, it);
        }
        let is_open = met.iter().any(|it| it.pairing == Pairing::Chosen);
        let name = &requirement.name;
        let is_counted = requirement.count != usize::MAX;
        let most = self.graph.service.class_of(source).requirements.get(name).and_then(|rule| rule.at_most);
        if let Some(most) = most.filter(|most| !is_counted && !is_open && met.len() > *most) {
            let message =
                format!("`{name}` may occur at most {most} times, but {} nodes are selected", met.len());
            self.binder.problems.error(requirement.span, message);
        } else if !requirement.is_optional
            && !is_open
            && met.len() < if is_counted { requirement.count } else { 1 }
        {
            let few = if met.is_empty() { "no node meets" } else { "too few nodes meet" };
            self.binder.problems.warning(requirement.span, format!("{few} the requirement `{name}`"));
        }
        met
    }

    fn pairing(&self, source: NodeId, requirement: &Requirement, met: &Met) -> Pairing {
        let service = &self.graph.service;
        let takes_some = requirement.has_count
            || matches!(requirement.candidates, Candidates::Any)
            || service.is_hosting(&requirement.name, requirement.relationship);
        match met.pairing {
            Pairing::All if service.are_scaled_together(source, met.target) => Pairing::SameInstance,
            Pairing::All if takes_some && service.scaled_with(met.target).is_some() => Pairing::Chosen,
            other => other,
        }
    }

    /// Those among the nodes and prototypes that could be chosen at run time.
    fn possible(&mut self, source: NodeId, requirement: &Requirement, mut nodes: Vec<NodeId>) -> Vec<Met> {
        let is_prototype = self.graph.service.is_prototype(source);
        nodes.retain(|it| {
            (*it != source || is_prototype) && self.fits(source, requirement, &self.met(requirement, *it))
        });
        let passing = self.filtered(source, requirement, nodes).0;
        passing.into_iter().map(|it| Met { pairing: Pairing::Chosen, ..self.met(requirement, it) }).collect()
    }

    /// The candidates of a selection whose result may change, and whether it has no others.
    fn changing(&mut self, source: NodeId, requirement: &Requirement, formula: &Formula) -> (Vec<Met>, bool) {
        let graph = self.graph;
        let service = &self.graph.service;
        if !graph.is_dynamic() {
            return (Vec::new(), false);
        }
        let is_prototype = service.is_prototype(source);
        let follows = service.node(source).is_some_and(|it| it.follows);
        let selection =
            self.binder.bind_nodes(formula, &Context { is_exact: !is_prototype, ..Context::of(source) });
        if !graph.is_live(&selection) {
            return (Vec::new(), false);
        }
        let widest = graph
            .widened(&selection)
            .evaluate(&View::new(graph, &self.unwritten).on(source))
            .unwrap_or(Value::Null);
        let may_change = |it: &NodeId| follows || is_prototype || service.is_prototype(*it);
        let mut nodes: Vec<NodeId> = widest.entities().map(|it| it.id).filter(may_change).collect();
        nodes.sort_unstable();
        nodes.dedup();
        self.rule = Some(ChoiceRule::Selection(Box::new(selection), Default::default()));
        (self.possible(source, requirement, nodes), follows || is_prototype)
    }

    /// A prototype stands for any number of nodes, so what needs a fixed number cannot involve one.
    fn check_prototypes(&mut self, source: NodeId, requirement: &Requirement, met: &[Met]) {
        let graph = self.graph;
        let name = &requirement.name;
        let target = met.iter().map(|it| it.target).find(|it| graph.service.is_prototype(*it));
        let Some(prototype) = target.or(graph.service.is_prototype(source).then_some(source)) else { return };
        let usual_count =
            if matches!(requirement.candidates, Candidates::Selection(_)) { usize::MAX } else { 1 };
        let rule = graph.service.class_of(source).requirements.get(name);
        let is_found = |target: NodeId| {
            graph.service.is_found(target) && !matches!(requirement.candidates, Candidates::Found)
        };
        let obstacle = match target.filter(|it| is_found(*it)) {
            _ if !requirement.allocation.is_empty() => "has an allocation",
            Some(_) if graph.service.is_hosting(name, requirement.relationship) => "takes one host",
            Some(_) if requirement.count != usual_count => "has a count",
            Some(_) if rule.and_then(|it| it.at_most).is_some_and(|most| most < MAX_NODES) => {
                "may occur only so often"
            }
            _ => return,
        };
        let message = format!(
            "`{}` stands for nodes that come and go, but `{name}` {obstacle}",
            graph.name_of(prototype)
        );
        self.binder.problems.error(requirement.span, message);
    }

    fn met(&self, requirement: &Requirement, target: NodeId) -> Met {
        Met {
            target,
            capability: self.graph.offered(requirement.capability.as_ref(), target).cloned(),
            pairing: Pairing::All,
        }
    }

    /// The template's word stands, and what speaks against it is reported.
    fn named(&mut self, source: NodeId, requirement: &Requirement, target: NodeId) -> Met {
        let service = &self.graph.service;
        let met = self.met(requirement, target);
        let span = requirement.span;
        let name = self.graph.name_of(target);
        match (&requirement.capability, &met.capability) {
            _ if service.is_faulty(target) => {}
            (Some(WantedCapability::Named(wanted)), None) => {
                let hint = self.binder.problems.suggest(wanted, service.class_of(target).capabilities.keys());
                self.binder.problems.error(span, format!("`{name}` has no capability `{wanted}`{hint}"));
            }
            (Some(WantedCapability::OfClass(wanted)), None) => {
                let wanted = &service.classes[*wanted].name;
                self.binder.problems.warning(span, format!("`{name}` has no capability of type {wanted}"));
            }
            _ if !self.are_valid_partners(source, requirement, &met) => {
                self.binder.problems.error(
                    span,
                    format!("the `valid_…_types` of this relationship or its capability rule out `{name}`"),
                );
            }
            _ if self.filtered(source, requirement, vec![target]).0.is_empty() => {
                self.binder.problems.warning(span, format!("`{name}` does not meet the `node_filter`"));
            }
            _ if requirement
                .allocation
                .iter()
                .any(|(taken, _)| self.capacity_name(taken, &met).is_none()) =>
            {
                self.binder
                    .problems
                    .unsupported(span, format!("`{name}` lacks a property that this allocation takes from"));
            }
            _ if !self.allocate(requirement, &met) => {
                self.binder.problems.error(span, format!("`{name}` has too little left for this allocation"));
            }
            _ => {}
        }
        met
    }

    fn first_fitting(&mut self, source: NodeId, requirement: &Requirement, nodes: NodeRange) -> Vec<Met> {
        let [source_class, relationship] =
            [source, requirement.relationship].map(|it| Some(self.graph.service.entities[it].class));
        let filters: Vec<_> = requirement.filters.iter().map(|it| (it.span.file, it.to_string())).collect();
        let capability = requirement.capability.clone();
        let rest = format!("{filters:?} {:?}", requirement.allocation);
        let key =
            Key { nodes, classes: [source_class, relationship, requirement.node_class], capability, rest };
        let ((fitting, mut full), is_for_all) =
            self.known.get(&key).cloned().map(|it| (it, true)).unwrap_or_else(|| {
                let fitting = nodes
                    .iter()
                    .filter(|node| {
                        !self.graph.service.is_found(*node)
                            && self.fits(source, requirement, &self.met(requirement, *node))
                    })
                    .collect();
                let (fitting, reads_source) = self.filtered(source, requirement, fitting);
                ((fitting.into(), 0), !reads_source)
            });
        let mut met = Vec::new();
        for (at, target) in fitting.iter().enumerate().skip(full).filter(|(_, node)| **node != source) {
            let candidate = self.met(requirement, *target);
            if met.len() == requirement.count {
                self.warn_of_choice(requirement, &met);
                break;
            } else if self.allocate(requirement, &candidate) {
                met.push(candidate);
            } else if at == full {
                full += 1;
            }
        }
        if is_for_all {
            self.known.insert(key, (fitting, full));
        }
        met
    }

    fn warn_of_choice(&mut self, requirement: &Requirement, met: &[Met]) {
        if let ([first], true) = (met, requirement.allocation.is_empty()) {
            let name = &requirement.name;
            let first = self.graph.name_of(first.target);
            self.binder.problems.warning(
                requirement.span,
                format!("several nodes meet `{name}`; the first, `{first}`, is taken"),
            );
        }
    }

    fn selected(&mut self, source: NodeId, requirement: &Requirement) -> Vec<Met> {
        let Candidates::Selection(formula) = &requirement.candidates else { return Vec::new() };
        let (changing, has_no_others) = self.changing(source, requirement, formula);
        if has_no_others {
            return changing;
        }
        let bound = self.binder.bind_targets(formula, &Context::of(source));
        let view = View::new(self.graph, &self.unwritten).on(source);
        let selection = match bound.evaluate(&view) {
            Ok(selection) => selection,
            Err(EvalError::Unset | EvalError::Pending(_)) => Value::Null,
            Err(EvalError::Invalid(span, message)) => {
                self.binder.problems.error(span, &*message);
                Value::Null
            }
        };
        let met = selection.entities().filter(|it| it.id != source).map(|entity| {
            match self.graph.part_name(entity) {
                Some(capability) => {
                    Met { target: entity.id, capability: Some(capability.into()), pairing: Pairing::All }
                }
                None => self.met(requirement, entity.id),
            }
        });
        let (mut met, unfit): (Vec<Met>, Vec<Met>) = met.partition(|it| self.fits(source, requirement, it));
        if let Some(first) = unfit.first().map(|it| self.graph.name_of(it.target)) {
            let message = format!(
                "`{first}` is selected, but lacks the type or capability that `{}` needs, and is left out",
                requirement.name
            );
            self.binder.problems.warning(requirement.span, message);
        }
        let passing: HashSet<NodeId> = self
            .filtered(source, requirement, met.iter().map(|it| it.target).collect())
            .0
            .into_iter()
            .collect();
        met.retain(|it| passing.contains(&it.target));
        met.into_iter()
            .filter(|it| self.allocate(requirement, it))
            .take(requirement.count)
            .chain(changing)
            .collect()
    }

    fn fits(&self, source: NodeId, requirement: &Requirement, met: &Met) -> bool {
        let service = &self.graph.service;
        requirement.node_class.is_none_or(|class| service.derives(service.entities[met.target].class, class))
            && (requirement.capability.is_none() || met.capability.is_some())
            && self.are_valid_partners(source, requirement, met)
    }

    fn are_valid_partners(&self, source: NodeId, requirement: &Requirement, met: &Met) -> bool {
        let service = &self.graph.service;
        let [source, relationship, target] =
            [source, requirement.relationship, met.target].map(|it| service.entities[it].class);
        let capability =
            met.capability.as_ref().and_then(|name| service.classes[target].capabilities.get(name)).copied();
        capability.into_iter().chain([relationship]).map(|class| &service.classes[class].valid).all(|valid| {
            service.derives_from_any(source, &valid.sources)
                && service.derives_from_any(target, &valid.targets)
                && service.derives_from_any(relationship, &valid.relationships)
                && capability.is_none_or(|it| service.derives_from_any(it, &valid.capabilities))
        })
    }

    /// The nodes that meet the filters, and whether those read the source.
    fn filtered(
        &mut self,
        source: NodeId,
        requirement: &Requirement,
        mut nodes: Vec<NodeId>,
    ) -> (Vec<NodeId>, bool) {
        let mut reads_source = false;
        for filter in &requirement.filters {
            let earlier = requirement.has_untyped_filters.then(|| std::mem::take(self.binder.problems));
            let (bound, is_own) =
                self.binder.bind_filter(filter, &nodes, source, requirement.capability.clone());
            if let Some(earlier) = earlier {
                let found = std::mem::replace(self.binder.problems, earlier);
                self.binder.problems.take_as_unsupported(&found);
            }
            let view = View::new(self.graph, &self.unwritten).on(source);
            nodes.retain(|node| {
                view.spend(0, bound.span)
                    .and_then(|()| view.holds_on(&bound, &self.graph.reference(*node)))
                    .unwrap_or(false)
            });
            reads_source |= is_own;
        }
        (nodes, reads_source)
    }

    /// The capability's property of that name, or else the node's.
    fn capacity_name(&self, name: &Text, met: &Met) -> Option<Text> {
        let in_capability =
            met.capability.iter().map(|capability| Text::from(format!("{capability}.{name}")));
        in_capability
            .chain([name.clone()])
            .find(|it| self.graph.service.class_of(met.target).properties.contains_key(it))
    }

    /// Takes what the requirement asks for, unless the target has too little of any of it.
    fn allocate(&mut self, requirement: &Requirement, met: &Met) -> bool {
        let view = View::new(self.graph, &self.unwritten);
        let total_with = |(name, amount): &(Text, Value)| {
            let name = self.capacity_name(name, met)?;
            let capacity = view.attribute(met.target, self.binder.name_id(&name)?);
            let key = (met.target, name);
            let nothing = Arithmetic::Multiply.apply(&capacity, &Value::Int(0)).ok()?;
            let total = Arithmetic::Add.apply(self.allocated.get(&key).unwrap_or(&nothing), amount).ok()?;
            total.order(&capacity)?.is_le().then_some((key, total))
        };
        let totals: Option<Vec<_>> = requirement.allocation.iter().map(total_with).collect();
        totals.map(|totals| self.allocated.extend(totals)).is_some()
    }
}
