//! Checks a trigger's action against its targets.

use std::sync::Arc;

use foldhash::HashMap;

use super::targets::NodeSet;
use crate::graph::{Binder, Context, Graph};
use crate::tosca::diagnostics::Problems;
use crate::tosca::template::{Activity, ActivityKind, Call, EntityId, Interface, NodeId, Operation, Service};
use crate::value::Text;

/// The targets that lack an operation, worked out once for each set of targets.
#[derive(Default)]
pub struct Gaps(HashMap<(*const NodeSet, Text), Coverage>);

#[derive(Clone)]
struct Coverage {
    lacking: Arc<[NodeId]>,
    is_implemented: bool,
}

/// The operation that a call means on a node, with its interface.
pub fn operation_for<'a>(
    service: &'a Service,
    node: NodeId,
    call: &Call,
) -> Option<(&'a Interface, &'a Operation)> {
    let interface = service.interface_for(node, call)?;
    Some((interface, interface.operations.get(&call.operation)?))
}

impl Gaps {
    pub fn check(
        &mut self,
        action: &[Activity],
        policy: EntityId,
        targets: &Arc<NodeSet>,
        graph: &Graph,
        binder: &mut Binder<'_>,
    ) -> Vec<(Text, Arc<[NodeId]>)> {
        let mut gaps = Vec::new();
        for activity in action {
            let ActivityKind::Call(call) = &activity.kind else { continue };
            let key = (Arc::as_ptr(targets), activity.label.clone());
            let coverage = self.0.entry(key).or_insert_with(|| Coverage::of(&graph.service, call, targets));
            coverage.report(activity, targets, &graph.service, binder.problems);
            if !coverage.lacking.is_empty() {
                gaps.push((activity.label.clone(), coverage.lacking.clone()));
            }
        }
        let context =
            |node: &NodeId| Context { this: Some(*node), policy: Some(policy), ..Context::default() };
        let contexts: Vec<Context> = targets.samples.iter().map(context).collect();
        graph.check_activities(action, &contexts, &targets.written, binder);
        binder.finish();
        gaps
    }
}

impl Coverage {
    /// Where some targets implement the operation, one that only declares it lacks it: a run
    /// there would report a success with nothing done.
    fn of(service: &Service, call: &Call, targets: &NodeSet) -> Self {
        let implements =
            |node: NodeId| operation_for(service, node, call).map(|(_, it)| it.implementation.is_some());
        let is_implemented = targets.written.iter().any(|node| implements(*node) == Some(true));
        let lacking =
            targets.written.iter().copied().filter(|node| implements(*node) != Some(is_implemented));
        Self { lacking: lacking.collect(), is_implemented }
    }

    fn report(&self, activity: &Activity, targets: &NodeSet, service: &Service, problems: &mut Problems) {
        let label = &activity.label;
        if self.is_implemented
            || targets.written.is_empty()
            || targets.written.iter().any(|it| service.is_faulty(*it))
        {
            return;
        }
        if self.lacking.len() < targets.written.len() {
            return problems.warning(
                activity.span,
                format!("no target implements `{label}`, so calling it does nothing"),
            );
        }
        let interfaces = targets.samples.iter().flat_map(|node| service.entities[*node].interfaces.iter());
        let known = interfaces
            .flat_map(|(name, it)| it.operations.keys().map(move |operation| format!("{name}.{operation}")));
        let hint = problems.suggest(label, known);
        problems.error(activity.span, format!("no target has the operation `{label}`{hint}"));
    }
}
