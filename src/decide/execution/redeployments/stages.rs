//! The way of a scaling or a replacement through its stages.

use crate::decide::Core;
use crate::decide::execution::deployment::PlanFor;
use crate::format::RedeploymentStage::{BringingUp, TakingDown, Waiting};
use crate::format::{Lifecycle, RedeploymentGoal, RedeploymentStage, Run, Status};
use crate::graph::Link;
use crate::tosca::template::NodeId;
use crate::value::Text;

/// What one that is free to begin does first.
pub(super) struct Beginning {
    pub stage: RedeploymentStage,
    pub nodes: Vec<NodeId>,
    pub summary: String,
}

impl Core {
    /// False when there was nothing to do.
    pub(in crate::decide) fn advance_redeployments(&mut self) -> bool {
        let may_act = (self.may_act || self.settings.is_serving) && self.active_deployment.is_none();
        let Some(id) = may_act.then(|| self.redeployments.due.pop_first()).flatten() else { return false };
        let Some(own) = self.redeployments.open.get(&id) else { return true };
        let has_failed = own.record.failure.is_some();
        let is_scaling = matches!(own.record.goal, RedeploymentGoal::Scale { .. });
        match (own.record.stage, own.open_runs) {
            (_, Some(1..)) => {}
            (Waiting, _) if !has_failed => self.try_to_begin(id),
            (BringingUp, _) if has_failed && is_scaling => {
                self.let_instances_go(&own.nodes.clone(), None);
                self.enter_stage(id, TakingDown);
            }
            (TakingDown, None) if is_scaling => self.plan_stage(id),
            _ if has_failed => self.end_redeployment(id),
            (_, None) => self.plan_stage(id),
            (TakingDown, _) if !is_scaling => self.enter_stage(id, BringingUp),
            (BringingUp, _) => self.finish_bringing_up(id, is_scaling),
            _ => self.end_redeployment(id),
        }
        true
    }

    fn try_to_begin(&mut self, id: u64) {
        let Some(goal) = self.redeployments.open.get(&id).map(|it| it.record.goal.clone()) else { return };
        let beginning = match goal {
            _ if !self.header.is_active => Err("the service is not deployed".to_owned()),
            RedeploymentGoal::Scale { template, count, is_relative } => {
                self.begin_scaling(&template, count, is_relative)
            }
            RedeploymentGoal::Replace { node } => self.begin_replacing(id, &node),
        };
        let Some(beginning) = beginning.transpose() else { return };
        let graph = &self.program.graph;
        let Some(own) = self.redeployments.change(id) else { return };
        match beginning {
            Ok(Beginning { stage, mut nodes, summary }) => {
                nodes.sort_unstable();
                own.record.nodes = nodes.iter().map(|it| graph.name_of(*it).clone()).collect();
                own.record.summary = summary.into();
                own.nodes.clone_from(&nodes);
                let record = own.record.clone();
                self.lock_for(&record, &nodes);
                self.redeployments.waiting.remove(&id);
                self.enter_stage(id, stage);
            }
            Err(why) => {
                own.record.failure = Some(why);
                self.end_redeployment(id);
            }
        }
    }

    /// `None` when it must wait, or has joined the replacement of its host.
    fn begin_replacing(&mut self, id: u64, name: &Text) -> Result<Option<Beginning>, String> {
        let graph = &self.program.graph;
        let mut nodes = vec![graph.node_named(name).ok_or(super::super::wiring::NODE_REMOVED)?];
        if self.redeployments.lock_on(nodes[0]) == Some("replacement") {
            self.join_replacement(id, self.redeployments.locks[&nodes[0]]);
            return Ok(None);
        }
        let mut at = 0;
        while let Some(host) = nodes.get(at).copied() {
            let hosted = graph
                .incoming(host)
                .map(|it| it.source)
                .filter(|it| !graph.is_removed(*it) && graph.hosts(*it).next() == Some(host));
            let hosted: std::collections::BTreeSet<NodeId> = hosted.filter(|it| *it != nodes[0]).collect();
            nodes.extend(hosted);
            at += 1;
        }
        let links = nodes.iter().flat_map(|it| graph.links(*it).chain(graph.incoming(*it)));
        let mut concerned = links.flat_map(|it: &Link| [it.source, it.target]).chain(nodes.iter().copied());
        if concerned.any(|it| self.redeployments.has_node(it) || self.redeployments.has_node(it.prototype()))
        {
            return Ok(None);
        }
        Ok(Some(Beginning { stage: TakingDown, summary: format!("replaced {}", self.listed(&nodes)), nodes }))
    }

    fn join_replacement(&mut self, id: u64, other: u64) {
        let callers = self
            .redeployments
            .change(id)
            .map(|it| std::mem::take(&mut it.record.callers))
            .unwrap_or_default();
        self.redeployments.by_caller.extend(callers.iter().map(|it| (*it, other)));
        if let Some(redeployment) = self.redeployments.change(other) {
            redeployment.record.callers.extend(&callers);
        }
        self.end_redeployment(id);
    }

    fn enter_stage(&mut self, id: u64, stage: RedeploymentStage) {
        if let Some(redeployment) = self.redeployments.change(id) {
            redeployment.record.stage = stage;
        }
        self.plan_stage(id);
    }

    fn plan_stage(&mut self, id: u64) {
        let Some(own) = self.redeployments.open.get(&id) else { return };
        let lifecycle = if own.record.stage == BringingUp { Lifecycle::Deploy } else { Lifecycle::Undeploy };
        let plan = self.plan_for(PlanFor::Redeployment, lifecycle, &own.nodes);
        let request_id = own.request_id;
        let deadlock = self.program.graph.deadlock_in(&plan, lifecycle).map(|it| it.to_string());
        let runs = if deadlock.is_none() { plan.chains.len() } else { 0 };
        self.redeployments.open.entry(id).and_modify(|it| it.open_runs = Some(runs));
        self.redeployments.due.insert(id);
        match deadlock {
            Some(why) => self.fail_redeployment(id, why),
            None => _ = self.queue_plan(lifecycle, plan, (Some(id), request_id)),
        }
    }

    fn finish_bringing_up(&mut self, id: u64, is_scaling: bool) {
        let nodes = self.redeployments.open.get(&id).map(|it| it.nodes.clone()).unwrap_or_default();
        // A peer that came meanwhile could not be wired to them then.
        self.wire_what_is_left(&nodes);
        if is_scaling {
            self.announce_nodes("added", &nodes, &super::scaling::scaler(), None);
        }
        self.end_redeployment(id);
    }

    fn fail_redeployment(&mut self, id: u64, why: String) {
        if let Some(redeployment) = self.redeployments.change(id) {
            redeployment.record.failure.get_or_insert(why.clone());
        }
    }

    pub(in crate::decide) fn end_redeployment_run(&mut self, id: u64, run: &Run) {
        if run.status != Status::Succeeded {
            self.fail_redeployment(
                id,
                format!("{}: {}", run.node, run.reason.as_deref().unwrap_or_default()),
            );
        }
        let left = self.redeployments.open.get_mut(&id).and_then(|it| it.open_runs.as_mut());
        if let Some(left) = left {
            *left = left.saturating_sub(1);
        }
        self.redeployments.due.insert(id);
    }

    /// A teardown goes on past a step that fails. That is expected of a replacement, and must be told of a scale-in.
    pub(in crate::decide) fn note_failed_teardown(&mut self, id: u64, run: &Run, reason: &str) {
        if self
            .redeployments
            .open
            .get(&id)
            .is_some_and(|it| matches!(it.record.goal, RedeploymentGoal::Scale { .. }))
        {
            self.fail_redeployment(
                id,
                format!(
                    "the instances are removed, but something may be left of them: {}: {reason}",
                    run.node
                ),
            );
        }
    }

    /// For a stored run whose step was running when its engine died. That is not run again.
    pub(in crate::decide) fn cut_off_redeployment_run(&mut self, id: u64, run: &Run) {
        let graph = &self.program.graph;
        let Some((step, node)) =
            run.steps.iter().find(|it| it.status == Status::Interrupted).zip(graph.keyed(&run.node))
        else {
            return;
        };
        let reason = format!("{}: {}", step.operation, crate::format::CUT_OFF);
        if run.lifecycle == Some(Lifecycle::Undeploy) {
            if let Some(act) = graph.act_named(&step.operation, step.relationship.as_deref()) {
                self.leave_act(node, act);
            }
            return self.note_failed_teardown(id, run, &reason);
        } else if self.redeployments.has_node(node) {
            self.mark_failed(node);
        }
        self.fail_redeployment(id, format!("{}: {reason}", run.node));
    }

    pub(super) fn listed(&self, nodes: &[NodeId]) -> String {
        const MOST_NAMED: usize = 10;
        let names: Vec<&str> =
            nodes.iter().take(MOST_NAMED).map(|it| &**self.program.graph.name_of(*it)).collect();
        names.join(", ") + if nodes.len() > MOST_NAMED { " and more" } else { "" }
    }
}
