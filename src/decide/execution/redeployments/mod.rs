//! Scalings and replacements. Each takes some nodes down or brings them up, while the rest of the service goes on.
//! Those that share a node, or whose nodes are each other's peers, go one after the other.

mod scaling;
mod stages;

use std::collections::{BTreeMap, BTreeSet};

use super::endings::StepFailure;
use super::jobs::Job;
use super::workflows::Failure;
use crate::decide::guards::Wait;
use crate::decide::{CommandError, Core, RequestId};
use crate::format::{
    RedeploymentGoal, RedeploymentRecord, RedeploymentStage, StateChange, StateEntry, Status,
};
use crate::tosca::template::{ActivityKind, NodeId};
use crate::value::Text;

#[derive(Default)]
pub struct Redeployments {
    open: BTreeMap<u64, Redeployment>,
    /// Who has each node. A scaling also has its prototypes.
    locks: BTreeMap<NodeId, u64>,
    by_caller: BTreeMap<u64, u64>,
    waiting: BTreeSet<u64>,
    due: BTreeSet<u64>,
    /// `None` for one that is open.
    changed: BTreeMap<u64, Option<RedeploymentRecord>>,
    /// For each scaled template, the number of its next instance, and whether it has had its first ones.
    counters: BTreeMap<Text, (u32, bool)>,
}

struct Redeployment {
    record: RedeploymentRecord,
    /// In order.
    nodes: Vec<NodeId>,
    /// How many runs its stage has left, once that is planned.
    open_runs: Option<usize>,
    request_id: Option<RequestId>,
}

impl Redeployments {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn has_node(&self, node: NodeId) -> bool {
        self.locks.contains_key(&node)
    }

    pub fn has_caller(&self, seq: u64) -> bool {
        self.by_caller.contains_key(&seq)
    }

    /// Why no other run may start on the node.
    pub fn lock_on(&self, node: NodeId) -> Option<&'static str> {
        Some(match self.open.get(self.locks.get(&node)?)?.record.goal {
            RedeploymentGoal::Scale { .. } => "scaling",
            RedeploymentGoal::Replace { .. } => "replacement",
        })
    }

    /// One that has begun goes on to its end, or its nodes would be left half made.
    pub fn withdraw(&mut self, caller: u64) {
        let Some(id) = self.by_caller.remove(&caller) else { return };
        let Some(own) = self.change(id) else { return };
        own.record.callers.retain(|it| *it != caller);
        if own.record.callers.is_empty() && own.record.stage == RedeploymentStage::Waiting {
            own.record.failure = Some("the run that asked for it has ended".to_owned());
            self.due.insert(id);
        }
    }

    /// Those that wait may be free to begin.
    pub fn try_waiting(&mut self) {
        self.due.extend(&self.waiting);
    }

    pub fn take_changes(&mut self, changes: &mut Vec<StateChange>) {
        for (id, ended) in std::mem::take(&mut self.changed) {
            let is_open = ended.is_none();
            let record = ended.or_else(|| Some(self.open.get(&id)?.record.clone()));
            changes.extend(record.map(|it| StateEntry::Redeployment(Box::new(it)).kept_if(is_open)));
        }
    }

    fn change(&mut self, id: u64) -> Option<&mut Redeployment> {
        let own = self.open.get_mut(&id)?;
        self.changed.insert(id, None);
        Some(own)
    }

    fn insert(&mut self, record: RedeploymentRecord, nodes: Vec<NodeId>, request_id: Option<RequestId>) {
        self.by_caller.extend(record.callers.iter().map(|it| (*it, record.id)));
        self.waiting.extend((record.stage == RedeploymentStage::Waiting).then_some(record.id));
        self.due.insert(record.id);
        self.open.insert(record.id, Redeployment { record, nodes, open_runs: None, request_id });
    }
}

impl Core {
    /// For the runs that have come to one `scale` or `delegate: replace`.
    pub(in crate::decide) fn call_redeployment(&mut self, callers: Vec<u64>) {
        let Some(first) = callers.first().and_then(|it| self.scheduler.take(*it)) else { return };
        let goal = self.goal_of(&first);
        let request_id = first.request_id;
        self.scheduler.put_unchanged(first);
        match goal {
            Ok(goal) => self.open_redeployment(goal, callers, request_id),
            Err(why) => self.answer_redeployment(callers, Err(why)),
        }
    }

    fn goal_of(&mut self, job: &Job) -> Result<RedeploymentGoal, String> {
        if job.run.lifecycle.is_some() {
            return Err("a deployment cannot scale or replace its own nodes".to_owned());
        }
        let activity = job.task().shared_activity();
        let Some(ActivityKind::Scale { template, count, is_relative }) =
            activity.as_ref().map(|(all, at)| &all[*at].kind)
        else {
            return Ok(RedeploymentGoal::Replace { node: self.program.graph.name_of(job.node).clone() });
        };
        let value = self.evaluate_in_run(job, count)?;
        let count = value
            .to_string()
            .parse()
            .map_err(|_| format!("the count is {}, and no whole number", value.described()))?;
        Ok(RedeploymentGoal::Scale { template: template.clone(), count, is_relative: *is_relative })
    }

    fn open_redeployment(
        &mut self,
        goal: RedeploymentGoal,
        callers: Vec<u64>,
        request_id: Option<RequestId>,
    ) {
        let id = self.next_seq();
        let stage = RedeploymentStage::Waiting;
        let summary = Text::default();
        self.reports.hold(request_id);
        self.redeployments.insert(
            RedeploymentRecord { id, goal, stage, nodes: Vec::new(), callers, failure: None, summary },
            Vec::new(),
            request_id,
        );
        self.redeployments.change(id);
    }

    pub(in crate::decide) fn scale_to(
        &mut self,
        template: &Text,
        count: usize,
        request_id: RequestId,
    ) -> Result<(), CommandError> {
        self.check_no_deployment()?;
        let scaled = self.program.graph.scaled_named(template).map_err(CommandError::Invalid)?;
        if !self.header.is_active {
            return Err(CommandError::NotDeployed);
        } else if !(scaled.least..=scaled.most).contains(&count) {
            return Err(CommandError::Invalid(format!(
                "`{template}` has from {} to {} instances",
                scaled.least, scaled.most
            )));
        }
        let goal =
            RedeploymentGoal::Scale { template: template.clone(), count: count as i64, is_relative: false };
        self.open_redeployment(goal, Vec::new(), Some(request_id));
        Ok(())
    }

    /// Its stage is planned anew, from the records of its nodes.
    pub(in crate::decide) fn restore_redeployment(&mut self, record: RedeploymentRecord) {
        let graph = &self.program.graph;
        let mut nodes: Vec<NodeId> = record.nodes.iter().filter_map(|it| graph.keyed(it)).collect();
        nodes.sort_unstable();
        self.lock_for(&record, &nodes);
        self.redeployments.insert(record, nodes, None);
    }

    fn lock_for(&mut self, record: &RedeploymentRecord, nodes: &[NodeId]) {
        let is_scaling = matches!(record.goal, RedeploymentGoal::Scale { .. });
        let prototypes = nodes.iter().filter(|_| is_scaling).map(|it| it.prototype());
        self.redeployments.locks.extend(nodes.iter().copied().chain(prototypes).map(|it| (it, record.id)));
    }

    /// Leaves their nodes as they are. They must have no run left.
    pub(in crate::decide) fn give_up_redeployments(&mut self, reason: &str) {
        for id in self.redeployments.open.keys().copied().collect::<Vec<_>>() {
            if let Some(redeployment) = self.redeployments.change(id) {
                redeployment.record.failure = Some(reason.to_owned());
            }
            self.end_redeployment(id);
        }
    }

    fn end_redeployment(&mut self, id: u64) {
        let Some(Redeployment { record, nodes, request_id, .. }) = self.redeployments.open.remove(&id) else {
            return;
        };
        let Redeployments { locks, by_caller, waiting, changed, .. } = &mut self.redeployments;
        for node in nodes
            .iter()
            .flat_map(|it| [*it, it.prototype()])
            .filter(|it| locks.get(it) == Some(&id))
            .collect::<Vec<_>>()
        {
            locks.remove(&node);
        }
        for caller in &record.callers {
            by_caller.remove(caller);
        }
        waiting.remove(&id);
        changed.insert(id, Some(record.clone()));
        if !nodes.is_empty() {
            self.redeployments.try_waiting();
            self.waiting_runs.try_again(&Wait::Deployment);
        }
        for node in nodes {
            self.added_node_runs.note_due(node);
        }
        match (request_id, &record.failure) {
            (Some(request_id), Some(why)) if record.callers.is_empty() => {
                self.refuse_report(request_id, CommandError::Failed(why.clone()).into())
            }
            _ => self
                .progress(request_id.filter(|_| !record.summary.is_empty()), || record.summary.to_string()),
        }
        self.answer_redeployment(record.callers, record.failure.map_or(Ok(record.summary), Err));
        if let Some(request_id) = request_id {
            self.release_report(request_id);
        }
    }

    fn answer_redeployment(&mut self, callers: Vec<u64>, outcome: Result<Text, String>) {
        for seq in callers {
            if let (Some(job), Ok(summary)) = (self.scheduler.get_mut(seq), &outcome) {
                job.run.steps[job.step].output = summary.clone();
            }
            let failure = |why| Failure { step: StepFailure::new(Status::Failed, why), resumption: None };
            self.handle_answer(seq, outcome.clone().map(drop).map_err(failure));
        }
    }
}
