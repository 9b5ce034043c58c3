//! What a workflow's steps act on, and the checks of workflows that need the graph.

use std::sync::Arc;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

use super::{Binder, Context, Graph, Names, View};
use crate::tosca::diagnostics::Problems;
use crate::tosca::template::{Activity, ActivityKind, EntityId, Subjects, Workflow};
use crate::value::Value;

impl View<'_> {
    /// The nodes or relationships, as they are now.
    pub fn subjects(&self, subjects: &Subjects) -> Vec<EntityId> {
        let graph = self.graph;
        let nodes = graph.select(subjects.nodes.as_slice()).into_iter().flat_map(|it| graph.instances(it));
        let nodes = nodes.filter(|node| subjects.nodes.iter().any(|it| self.picks(it, *node)));
        let Some(requirement) = &subjects.requirement else { return nodes.collect() };
        let links = nodes.flat_map(|node| graph.links(node)).filter(|link| link.requirement == *requirement);
        links.map(|link| link.relationship).collect()
    }
}

impl Graph {
    /// All that they can ever be, with prototypes for what is added later.
    pub fn written_subjects(&self, subjects: &Subjects) -> Vec<EntityId> {
        let nodes = self.select(subjects.nodes.as_slice());
        let Some(requirement) = &subjects.requirement else { return nodes };
        let links = nodes
            .iter()
            .flat_map(|node| self.written_links(*node))
            .filter(|link| link.requirement == *requirement);
        links.map(|link| link.relationship).collect()
    }

    /// The standard says too little of workflows to call these faults invalid, but they cannot run.
    pub(super) fn check_workflows(&self, names: &mut Names, problems: &mut Problems) {
        let workflows = &self.service.workflows;
        let mut found = Problems::default();
        let mut calls = Vec::new();
        for (index, workflow) in workflows.values().enumerate() {
            self.check_workflow(workflow, &mut Binder::new(self, names, &mut found));
            for activity in workflow.steps.values().flat_map(|step| step.activities.iter()) {
                let called =
                    activity.kind.workflow_call().and_then(|it| workflows.get_index_of(&it.workflow));
                calls.extend(called.map(|called| (index, called, activity)));
            }
            let next = workflow.steps.values().enumerate().flat_map(|(at, step)| {
                step.on_success.iter().chain(&step.on_failure).map(move |next| (at, *next))
            });
            for (name, step) in in_circles(next).into_iter().filter_map(|at| workflow.steps.get_index(at)) {
                found
                    .error(step.span, format!("the step `{name}` follows itself, but a step runs only once"));
            }
        }
        let recursive = in_circles(calls.iter().map(|(from, to, _)| (*from, *to)));
        for (.., activity) in
            calls.iter().filter(|(from, to, _)| recursive.contains(from) && recursive.contains(to))
        {
            found.error(activity.span, "this workflow leads back to itself, so it would never end");
        }
        problems.take_as_unsupported(&found);
    }

    fn check_workflow(&self, workflow: &Workflow, binder: &mut Binder<'_>) {
        let inputs =
            Arc::new(workflow.inputs.iter().map(|(name, it)| (name.clone(), (it.ty, Value::Null))).collect());
        let contexts = |subjects: Option<&Subjects>| -> Vec<Context> {
            let samples = match subjects.filter(|it| it.nodes.is_some()) {
                Some(subjects) => self
                    .one_of_each_type(self.written_subjects(subjects).into_iter())
                    .into_iter()
                    .map(Some)
                    .collect(),
                None => vec![None],
            };
            samples
                .into_iter()
                .map(|this| Context { this, inputs: Some(Arc::clone(&inputs)), ..Context::default() })
                .collect()
        };
        for precondition in &workflow.preconditions {
            for it in &contexts(precondition.subjects.as_ref()) {
                drop(binder.bind(&precondition.condition, it));
            }
        }
        for step in workflow.steps.values() {
            let contexts = contexts(Some(&step.subjects));
            if let Some(requirement) = step.subjects.requirement.as_ref().filter(|_| contexts.is_empty()) {
                binder.problems.error(step.span, format!("the target has no relationship `{requirement}`"));
            }
            for context in &contexts {
                if let Some(filter) = &step.filter {
                    drop(binder.bind(filter, context));
                }
            }
            self.check_activities(
                &step.activities,
                &contexts,
                &self.written_subjects(&step.subjects),
                binder,
            );
        }
        binder.finish();
    }

    /// Whether a run of these activities can wait at a step, of its own or of a workflow that it calls.
    pub fn may_wait(&self, activities: &[Activity]) -> bool {
        let mut open = vec![activities];
        let mut seen = foldhash::HashSet::default();
        while let Some(activities) = open.pop() {
            if activities.iter().any(|it| {
                it.kind.waits() || it.kind.redeploys() || matches!(it.kind, ActivityKind::Rung { .. })
            }) {
                return true;
            }
            let called = activities
                .iter()
                .filter_map(|it| it.kind.workflow_call())
                .filter(|it| seen.insert(&it.workflow));
            let workflows = called.filter_map(|it| self.service.workflows.get(&it.workflow));
            open.extend(workflows.flat_map(|it| it.steps.values()).map(|it| &*it.activities));
        }
        false
    }

    pub(super) fn check_workflow_call(&self, activity: &Activity, problems: &mut Problems) {
        let (Some(call), workflows) = (activity.kind.workflow_call(), &self.service.workflows) else {
            return;
        };
        let Some(workflow) = workflows.get(&call.workflow) else {
            let built_in = ["deploy", "undeploy", "replace"]
                .into_iter()
                .filter(|_| matches!(activity.kind, ActivityKind::Delegate(_)));
            return problems.unknown(
                activity.span,
                "workflow",
                &call.workflow,
                workflows.keys().map(|it| &**it).chain(built_in),
            );
        };
        for name in call.inputs.keys().filter(|name| !workflow.inputs.contains_key(*name)) {
            problems.unknown(activity.span, "input", name, workflow.inputs.keys());
        }
        for (name, input) in &workflow.inputs {
            if input.required
                && input.value.is_none()
                && !call.inputs.contains_key(name)
                && !self.service.inputs.contains_key(name)
            {
                problems.warning(activity.span, format!("the workflow needs the input `{name}`"));
            }
        }
    }
}

/// The points that can be reached again from themselves.
fn in_circles(edges: impl Iterator<Item = (usize, usize)>) -> Vec<usize> {
    let graph = DiGraph::<(), (), usize>::from_edges(edges);
    let groups =
        kosaraju_scc(&graph).into_iter().filter(|it| it.len() > 1 || graph.contains_edge(it[0], it[0]));
    groups.flatten().map(|it| it.index()).collect()
}
