//! The route that describes the policies, for people.

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Refusal, Shared};
use crate::compile::{Program, Trigger};
use crate::tosca::template::EntityId;
use crate::value::{Table, Text};

const MOST_TARGETS: usize = 50;

#[derive(Serialize, ToSchema)]
pub struct Policy {
    name: Text,
    #[serde(rename = "type")]
    class: Text,
    /// As they are written. Only a guard's are given, since those of other policies may hold addresses.
    #[schema(value_type = Object)]
    limits: Table<String>,
    triggers: Vec<TriggerInWords>,
}

#[derive(Serialize, ToSchema)]
struct TriggerInWords {
    name: Text,
    event: Text,
    condition: Option<String>,
    action: Vec<Step>,
    /// The first 50 that are written. A fleet's name stands for its nodes.
    targets: Vec<Text>,
    target_count: usize,
    /// The policies that govern it.
    guards: Vec<Text>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Activity)]
struct Step {
    label: Text,
    level: u8,
}

/// The policies with their triggers and limits
#[utoipa::path(get, path = "/v1/policies", operation_id = "listPolicies", tag = "read",
    responses((status = 200, description = "In template order", body = Vec<Policy>)))]
pub async fn list(State(api): Shared) -> Result<Json<Vec<Policy>>, Refusal> {
    let program = api.program()?;
    super::records::in_turn(&api, move || Ok(Json(describe(&program)))).await
}

fn describe(program: &Program) -> Vec<Policy> {
    let service = &program.graph.service;
    let bare = |entity: EntityId| Policy {
        name: program.graph.name_of(entity).clone(),
        class: service.class_of(entity).name.clone(),
        limits: Table::default(),
        triggers: Vec::new(),
    };
    let mut policies: indexmap::IndexMap<EntityId, Policy> =
        service.policies.iter().map(|it| (it.entity, bare(it.entity))).collect();
    for guard in &program.matcher.guards {
        let written = service.entities[guard.entity].properties.iter();
        let limits =
            written.map(|(name, it)| (name.clone(), service.secrets.mask(&it.to_string()).to_string()));
        policies.entry(guard.entity).and_modify(|it| it.limits = limits.collect());
    }
    for trigger in &program.matcher.triggers {
        policies.entry(trigger.policy).and_modify(|it| it.triggers.push(in_words(program, trigger)));
    }
    policies.into_values().collect()
}

fn in_words(program: &Program, trigger: &Trigger) -> TriggerInWords {
    let graph = &program.graph;
    let targets = &trigger.target_set.targets.written;
    TriggerInWords {
        name: trigger.name.clone(),
        event: trigger.event.clone(),
        condition: trigger
            .written_condition
            .as_ref()
            .map(|it| graph.service.secrets.mask(&it.to_string()).to_string()),
        action: trigger.action.iter().map(|it| Step { label: it.label.clone(), level: it.level }).collect(),
        targets: targets.iter().take(MOST_TARGETS).map(|it| graph.name_of(*it).clone()).collect(),
        target_count: targets.len(),
        guards: trigger.guards.iter().map(|it| program.matcher.guards[*it].name.clone()).collect(),
    }
}
