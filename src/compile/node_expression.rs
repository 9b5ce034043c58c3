//! An expression in a property of one of Cuelight's policies, which is evaluated on many nodes.

use foldhash::HashMap;
use index_vec::Idx;

use super::settings::Settings;
use crate::graph::{Bound, Context, Dependencies, Graph, View};
use crate::tosca::expr::{Formula, Truth};
use crate::tosca::template::NodeId;
use crate::value::Value;
use crate::value::escaping::Provenance;

pub struct NodeExpression {
    pub text: String,
    /// Variants go by node instead of by type, because it follows links.
    is_per_node: bool,
    variants: HashMap<usize, Bound>,
}

/// When an expression is evaluated, which decides what it can read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    /// For an event, whose data and time it can read.
    Event,
    /// Whenever what it reads changes.
    Change,
}

impl NodeExpression {
    /// `path` is the property, and perhaps the key in it. `nodes` are written nodes and prototypes.
    pub(super) fn compile(
        settings: &mut Settings<'_, '_>,
        path: &[&str],
        nodes: &[NodeId],
        (moment, is_condition): (Moment, bool),
    ) -> Option<Self> {
        let formula = settings.expression(path)?;
        let text = settings.at(path)?.to_string();
        Some(Self::of(
            if is_condition { formula.into_condition() } else { formula },
            text,
            settings,
            (path, nodes, moment),
        ))
    }

    pub(super) fn of(
        formula: Formula,
        text: String,
        settings: &mut Settings<'_, '_>,
        (path, nodes, moment): (&[&str], &[NodeId], Moment),
    ) -> Self {
        let mut expression = Self { text, is_per_node: false, variants: HashMap::default() };
        let name = path.join(".");
        settings.reporting_at(path, |settings| {
            expression.bind(&formula, &settings.graph.one_of_each_type(nodes.iter().copied()), settings);
            if settings.binder.follows_links {
                expression.is_per_node = true;
                expression.variants = HashMap::default();
                expression.bind(&formula, nodes, settings);
            }
        });
        if moment == Moment::Change
            && expression.variants.values().any(|it| it.reads_event() || it.reads_clock())
        {
            settings.refuse_at(
                path,
                format!("`{name}` is about a node, so it cannot read an event or the clock"),
            );
        }
        expression
    }

    fn bind(&mut self, formula: &Formula, nodes: &[NodeId], settings: &mut Settings<'_, '_>) {
        for node in nodes {
            let policy = Some(settings.policy.entity);
            let context =
                Context { this: Some(*node), watched: Some((*node, None)), policy, ..Context::default() };
            self.variants.insert(self.key(settings.graph, *node), settings.binder.bind(formula, &context));
        }
    }

    fn key(&self, graph: &Graph, node: NodeId) -> usize {
        if self.is_per_node { node.index() } else { graph.service.entities[node].class.index() }
    }

    /// `None` when it has no value.
    pub fn value(&self, node: NodeId, view: &View<'_>) -> Option<Value> {
        self.variants
            .get(&self.key(view.graph, node))?
            .evaluate(&View { data: view.data, ..view.on(node) })
            .ok()
    }

    /// Unknown counts as not true.
    pub fn holds(&self, node: NodeId, view: &View<'_>) -> bool {
        let variant = self.variants.get(&self.key(view.graph, node));
        variant.is_some_and(|it| it.judge(&view.on(node), &mut Vec::new()) == Truth::True)
    }

    pub(super) fn provenance(&self, graph: &Graph, names: &crate::graph::Names) -> Provenance {
        self.variants.values().map(|it| graph.provenance(it, names)).max().unwrap_or(Provenance::Outside)
    }

    pub(super) fn add_dependencies(&self, graph: &Graph, dependencies: &mut Dependencies) {
        let derived = graph.derived_names();
        self.variants.values().for_each(|it| dependencies.add(it, &derived));
    }
}
