//! Policies and groups as plain data that can be compared. A change to them redeploys nothing.

use serde_json::{Map, Value as Json, json};

use super::snapshot::Snapshotter;
use crate::compile::Program;
use crate::tosca::template::{Activity, ActivityKind, Selector, Service, Trigger, Workflow};

/// Each section by its name in the differences.
pub fn sections(program: &Program, snapshotter: &mut Snapshotter<'_>) -> [(&'static str, Json); 3] {
    let service = &program.graph.service;
    let mut policies = Map::new();
    for policy in &service.policies {
        let mut snapshot = snapshotter.entity(policy.entity);
        snapshot["targets"] = selectors(service, &policy.targets);
        snapshot["triggers"] = policy
            .triggers
            .iter()
            .map(|it| (it.name.to_string(), trigger(service, it, snapshotter)))
            .collect();
        policies.insert(service.entities[policy.entity].name.to_string(), snapshot);
    }
    let mut groups = Map::new();
    for (name, group) in &service.groups {
        let mut snapshot = snapshotter.entity(group.entity);
        snapshot["members"] = selectors(service, &group.members);
        groups.insert(name.to_string(), snapshot);
    }
    let workflows = service
        .workflows
        .iter()
        .map(|(name, it)| (name.to_string(), workflow(service, it, snapshotter)))
        .collect();
    [("policies", policies.into()), ("groups", groups.into()), ("workflows", workflows)]
}

fn selectors(service: &Service, selectors: &[Selector]) -> Json {
    let names = |selector: &Selector| match selector {
        Selector::Nodes(nodes) => nodes.iter().map(|it| service.entities[it].name.to_string()).collect(),
        Selector::Selection(index) => vec![service.selections[*index].formula.to_string()],
        Selector::Group(index) => vec![service.entities[service.groups[*index].entity].name.to_string()],
        Selector::Class(class) => vec![service.classes[*class].name.to_string()],
    };
    if selectors.is_empty() { Json::Null } else { selectors.iter().flat_map(names).collect() }
}

fn trigger(service: &Service, trigger: &Trigger, snapshotter: &mut Snapshotter<'_>) -> Json {
    let filter = trigger.filter.as_ref().map(|it| {
        let [requirement, capability] = [&it.requirement, &it.capability].map(|part| part.as_ref().map(|it| &it.0));
        json!({ "node": selectors(service, std::slice::from_ref(&it.node)), "requirement": requirement, "capability": capability })
    });
    json!({
        "event": trigger.event,
        "schedule": { "start_time": trigger.schedule.start, "end_time": trigger.schedule.end },
        "target_filter": filter,
        "condition": trigger.condition.as_ref().map(|it| it.to_string()),
        "action": activities(&trigger.action, snapshotter),
    })
}

fn workflow(service: &Service, workflow: &Workflow, snapshotter: &mut Snapshotter<'_>) -> Json {
    let names = |steps: &[usize]| {
        steps.iter().filter_map(|it| Some(json!(workflow.steps.get_index(*it)?.0))).collect::<Json>()
    };
    let steps = workflow.steps.iter().map(|(name, step)| {
        let snapshot = json!({
            "target": selectors(service, step.subjects.nodes.as_slice()),
            "target_relationship": step.subjects.requirement,
            "filter": step.filter.as_ref().map(|it| it.to_string()),
            "activities": activities(&step.activities, snapshotter),
            "on_success": names(&step.on_success),
            "on_failure": names(&step.on_failure),
        });
        (name.to_string(), snapshot)
    });
    let preconditions: Json = workflow.preconditions.iter().map(|it| it.condition.to_string()).collect();
    json!({ "preconditions": preconditions, "steps": steps.collect::<Json>() })
}

fn activities(activities: &[Activity], snapshotter: &mut Snapshotter<'_>) -> Json {
    let snapshot_of = |activity: &Activity| {
        let inputs = activity.kind.inputs().into_iter().flatten();
        let inputs: Map<String, Json> = inputs
            .filter_map(|(name, it)| Some((name.to_string(), json!(it.value.as_ref()?.to_string()))))
            .collect();
        let label =
            activity.settings().map_or(activity.label.to_string(), |it| format!("{}, {it}", activity.label));
        match &activity.kind {
            ActivityKind::Perform(operation) => {
                let primary = operation
                    .implementation
                    .as_ref()
                    .map(|it| super::snapshot::shown(&snapshotter.executor(it)).clone());
                json!({ label: { "primary": primary, "inputs": inputs } })
            }
            _ if inputs.is_empty() => json!(label),
            _ => json!({ label: { "inputs": inputs } }),
        }
    };
    activities.iter().map(snapshot_of).collect()
}
