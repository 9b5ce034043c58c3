//! How many instances a scaled template gets, and which of them go.

use super::stages::Beginning;
use crate::decide::Core;
use crate::decide::fleets::Wiring;
use crate::format::{Actor, Addition, RedeploymentStage, StateEntry};
use crate::tosca::template::{MAX_RELATIONSHIPS, NodeId, Scaled};
use crate::value::sort_by_value;
use crate::value::{Text, Value};

pub(super) fn scaler() -> Actor {
    Actor { by: "scaling".into(), reason: None }
}

impl Core {
    /// `None` when it must wait.
    pub(super) fn begin_scaling(
        &mut self,
        template: &Text,
        count: i64,
        is_relative: bool,
    ) -> Result<Option<Beginning>, String> {
        let graph = &self.program.graph;
        let locks = &self.redeployments.locks;
        let scaled = graph.scaled_named(template)?.clone();
        let links = scaled.parts.iter().flat_map(|it| graph.prototype_links(*it));
        let concerned = links.flat_map(|it| [it.source, it.target]).chain(scaled.parts.iter().copied());
        if concerned.into_iter().any(|it| locks.range(it..=it.instance(u32::MAX)).next().is_some()) {
            return Ok(None);
        }
        let now = graph.instance_count(scaled.prototype);
        let asked =
            usize::try_from(if is_relative { count.saturating_add(now as i64) } else { count }).unwrap_or(0);
        // A bound that a new template has moved never turns a step around.
        let wanted = asked.clamp(scaled.least.min(now.max(asked)), scaled.most.max(now.min(asked)));
        let wanted = if is_relative { wanted } else { asked.clamp(scaled.least, scaled.most) };
        let bound = if wanted == asked { "" } else { ", which is its bound" };
        if wanted > now && !scaled.parts.iter().all(|it| graph.has_room_for(*it, wanted - now)) {
            return Err(format!("over the limit of {MAX_RELATIONSHIPS} relationships"));
        }
        let (stage, nodes, verb) = match wanted.checked_sub(now) {
            Some(more) => (RedeploymentStage::BringingUp, self.make_instances(&scaled, more, false), "added"),
            None => {
                (RedeploymentStage::TakingDown, self.choose_for_removal(&scaled, now - wanted), "removed")
            }
        };
        match stage {
            RedeploymentStage::TakingDown => self.let_instances_go(&nodes, Some(&scaler())),
            _ => self.update_links(Wiring::Run),
        }
        let summary = match nodes.is_empty() {
            true => format!("{template} stays at {now}{bound}"),
            false => format!("{template} went from {now} to {wanted}{bound}: {verb} {}", self.listed(&nodes)),
        };
        Ok(Some(Beginning { stage, nodes, summary }))
    }

    /// Gives each scaled template its first instances. A deployment also brings it up to its `min_instances`.
    pub(in crate::decide) fn populate(&mut self, is_adopted: bool) {
        for scaled in self.program.graph.service.scaled.clone() {
            let graph = &self.program.graph;
            let is_populated =
                self.redeployments.counters.get(graph.name_of(scaled.prototype)).is_some_and(|it| it.1);
            let indexes: Vec<u32> =
                graph.instances(scaled.prototype).filter_map(|it| graph.addition_of(it)?.index).collect();
            // A new template may have the instances host more.
            for index in &indexes {
                drop(self.make_instance(&scaled, *index, is_adopted));
            }
            let wanted = if !is_populated {
                scaled.default
            } else if is_adopted {
                0
            } else {
                scaled.least
            };
            self.make_instances(&scaled, wanted.saturating_sub(indexes.len()), is_adopted);
        }
    }

    /// Follows the undeployment of the whole service.
    pub(in crate::decide) fn depopulate(&mut self) {
        for (template, (next, _)) in self.redeployments.counters.clone() {
            self.set_counter(template, next, false);
        }
    }

    pub(in crate::decide) fn restore_counter(&mut self, template: &Text, next: u32, is_populated: bool) {
        let known = self.redeployments.counters.entry(template.clone()).or_default();
        // Its instances are gone if the template is scaled no longer.
        *known =
            (next.max(known.0), is_populated && self.program.graph.service.scaled_named(template).is_some());
        if known.1 != is_populated {
            self.set_counter(template.clone(), next, false);
        }
    }

    fn set_counter(&mut self, template: Text, next: u32, is_populated: bool) {
        if self.redeployments.counters.insert(template.clone(), (next, is_populated))
            != Some((next, is_populated))
        {
            self.note(StateEntry::Scaled { template, next, is_populated }.kept());
        }
    }

    fn make_instances(&mut self, scaled: &Scaled, count: usize, is_adopted: bool) -> Vec<NodeId> {
        let template = self.program.graph.name_of(scaled.prototype).clone();
        let mut next = self.redeployments.counters.get(&template).map_or(0, |it| it.0);
        let mut nodes = Vec::new();
        for _ in 0..count {
            let graph = &self.program.graph;
            let is_free = |index: &u32| {
                scaled.parts.iter().all(|it| !graph.is_name_taken(&format!("{}_{index}", graph.name_of(*it))))
            };
            let Some(index) = (next..u32::MAX).find(is_free) else { break };
            nodes.extend(self.make_instance(scaled, index, is_adopted));
            next = index + 1;
        }
        self.set_counter(template, next, true);
        nodes
    }

    /// Makes the parts that it lacks.
    fn make_instance(&mut self, scaled: &Scaled, index: u32, is_adopted: bool) -> Vec<NodeId> {
        let mut make = |part: &NodeId| {
            let template = self.program.graph.name_of(*part).clone();
            let name =
                Some(format!("{template}_{index}")).filter(|it| !self.program.graph.is_name_taken(it))?;
            let addition = Addition { template, index: Some(index), ..Addition::default() };
            Some(self.make_node(*part, name.into(), addition, Vec::new(), is_adopted))
        };
        scaled.parts.iter().filter_map(&mut make).collect()
    }

    /// With all their parts.
    fn choose_for_removal(&self, scaled: &Scaled, count: usize) -> Vec<NodeId> {
        let graph = &self.program.graph;
        let view = self.view();
        let parts_of = |node: NodeId| {
            let index = graph.addition_of(node).and_then(|it| it.index);
            scaled.parts.iter().filter_map(move |part| graph.scaled_part(*part, index?))
        };
        let is_broken = |node: NodeId| {
            !self.lifecycle_states.state(node).is_up()
                || view.attribute_named(node, "state").as_text() == Some("error")
                || self.attribute_store.temporal.alerts.on_node(graph.name_of(node)).next().is_some()
        };
        let mut instances: Vec<NodeId> = graph.instances(scaled.prototype).collect();
        instances.sort_by_cached_key(|it| (!parts_of(*it).any(is_broken), std::cmp::Reverse(*it)));
        let order = self.program.matcher.removal_orders.get(&scaled.prototype);
        let key = |node: &NodeId| {
            order.and_then(|it| it.value(*node, &view)).map_or(Value::Null, |it| it.by_spelling())
        };
        let mut ranked: Vec<(usize, Value)> = instances.iter().map(key).enumerate().collect();
        sort_by_value(&mut ranked);
        ranked.into_iter().take(count).flat_map(|(at, _)| parts_of(instances[at])).collect()
    }

    /// From now on no event reaches them, so no remedy brings them back. Those that never came up go unannounced.
    pub(super) fn let_instances_go(&mut self, nodes: &[NodeId], actor: Option<&Actor>) {
        if let Some(actor) = actor {
            self.announce_nodes("removed", nodes, actor, None);
        }
        for node in nodes {
            self.begin_leaving(*node);
        }
        for node in nodes {
            self.cancel_queued(&self.queued_runs_of(*node), super::super::wiring::NODE_REMOVED);
            self.end_waits_on(*node);
        }
    }
}
