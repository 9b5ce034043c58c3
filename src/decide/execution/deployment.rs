//! Deployment and undeployment: the plan's chains become runs that wait for each other.

use super::jobs::{Job, JobKind, Task};
use crate::decide::{Core, RequestId};
use crate::format::{Lifecycle, LifecycleState, Run, Status};
use crate::graph::{Link, LinkOperation, Plan, Scope};
use crate::tosca::template::{NodeId, Phase};
use crate::value::Text;

const MOST_NAMED: usize = 10;

/// The one deployment or undeployment in progress.
pub struct ActiveDeployment {
    lifecycle: Lifecycle,
    /// Its runs, or its workflow, that have not ended.
    parts: usize,
    has_failed: bool,
    /// The nodes that it is about. Their attributes stay until its end, since teardown reads them.
    nodes: Vec<NodeId>,
}

impl Core {
    pub(in crate::decide) fn deploy(&mut self, resume: bool, request_id: RequestId) -> Result<(), String> {
        self.check_no_lifecycle()?;
        let program = self.program.clone();
        let failed: Vec<NodeId> =
            program.graph.nodes().filter(|node| self.lifecycle_states.has_failed[*node]).collect();
        if !resume && !failed.is_empty() {
            let names: Vec<&str> =
                failed.iter().take(MOST_NAMED).map(|it| &**program.graph.service.name_of(*it)).collect();
            return Err(format!(
                "a step failed or was cut off on {}; `deploy --resume` runs it again and goes on, and `deploy --clean-state` starts afresh",
                names.join(", ")
            ));
        }
        let nodes: Vec<NodeId> = program.graph.nodes().collect();
        self.begin_lifecycle(Lifecycle::Deploy, &nodes, nodes.clone(), true, request_id)?;
        failed.into_iter().for_each(|node| self.clear_failure(node));
        self.header.is_active = true;
        Ok(())
    }

    pub(in crate::decide) fn undeploy(
        &mut self,
        destroy_adopted: bool,
        only: Option<&[Text]>,
        request_id: RequestId,
    ) -> Result<(), String> {
        self.check_no_lifecycle()?;
        let graph = &self.program.graph;
        let mut named: Vec<NodeId> = only.map_or_else(
            || graph.nodes().collect(),
            |names| names.iter().filter_map(|it| graph.node_named(it)).collect(),
        );
        named.sort_unstable();
        named.dedup();
        let is_taken_down =
            |node: &NodeId| destroy_adopted || self.lifecycle_states.nodes[*node] != LifecycleState::Adopted;
        let nodes: Vec<NodeId> = named.iter().copied().filter(is_taken_down).collect();
        let forgotten = if only.is_some() { nodes.clone() } else { named };
        let is_in_the_way =
            |job: &&Job| job.run.status == Status::Queued && forgotten.binary_search(&job.node).is_ok();
        let waiting: Vec<u64> = self
            .scheduler
            .jobs
            .values()
            .map(Box::as_ref)
            .filter(is_in_the_way)
            .map(|it| it.run.seq)
            .collect();
        let workflows = self.workflows.ids();
        self.begin_lifecycle(Lifecycle::Undeploy, &nodes, forgotten, only.is_none(), request_id)?;
        if only.is_none() {
            self.header.is_active = false;
            self.workflows.halt(&workflows);
        }
        for seq in waiting {
            if let Some(job) = self.scheduler.take(seq) {
                self.close(job, Status::Cancelled, Some("the node is being undeployed".to_owned()));
            }
        }
        Ok(())
    }

    pub(in crate::decide) fn forget_all(&mut self) -> Result<(), String> {
        if self.scheduler.running > 0 || self.active_deployment.is_some() {
            return Err("runs are in progress; try again when they have ended".to_owned());
        }
        while let Some(job) =
            self.scheduler.jobs.keys().next().copied().and_then(|seq| self.scheduler.take(seq))
        {
            self.close(job, Status::Cancelled, Some("the state was cleaned".to_owned()));
        }
        self.header.is_active = false;
        self.program.graph.nodes().for_each(|node| self.forget(node));
        Ok(())
    }

    pub(in crate::decide) fn check_no_lifecycle(&self) -> Result<(), String> {
        self.active_deployment
            .as_ref()
            .map_or(Ok(()), |it| Err(format!("another {} is in progress", it.lifecycle)))
    }

    /// A workflow with the lifecycle's name replaces the plan of the whole service.
    fn begin_lifecycle(
        &mut self,
        lifecycle: Lifecycle,
        acting: &[NodeId],
        nodes: Vec<NodeId>,
        is_whole: bool,
        request_id: RequestId,
    ) -> Result<(), String> {
        let name = lifecycle.to_string();
        let has_work = acting.iter().any(|node| !self.lifecycle_states.phases(*node, lifecycle).is_empty());
        let parts = if is_whole && has_work && self.program.graph.service.workflows.contains_key(&*name) {
            self.run_lifecycle_workflow(&name, lifecycle, request_id).map(|()| 1)?
        } else {
            let plan = self.plan(lifecycle, acting);
            self.check_plan(&plan, lifecycle)?;
            self.queue_plan(lifecycle, plan, request_id)
        };
        self.active_deployment =
            Some(ActiveDeployment { lifecycle, parts: parts + 1, has_failed: false, nodes });
        self.end_lifecycle_part(true);
        Ok(())
    }

    /// What could be deployed but never undeployed is refused too.
    fn check_plan(&self, plan: &Plan, lifecycle: Lifecycle) -> Result<(), String> {
        let graph = &self.program.graph;
        let later = || {
            (lifecycle == Lifecycle::Deploy && !plan.chains.is_empty()).then(|| graph.teardown_deadlock())?
        };
        graph.deadlock_in(plan, lifecycle).or_else(later).map_or(Ok(()), |it| Err(it.to_string()))
    }

    /// `nodes` are in order.
    pub(in crate::decide) fn plan(&self, lifecycle: Lifecycle, nodes: &[NodeId]) -> Plan {
        let (graph, lifecycle_states) = (&self.program.graph, &self.lifecycle_states);
        let will_be_up =
            |node: NodeId| lifecycle_states.nodes[node].is_up() || nodes.binary_search(&node).is_ok();
        let is_due = |link: &Link, operation: LinkOperation| {
            let is_adopted = lifecycle_states.are_both(link, |it| it == LifecycleState::Adopted);
            !lifecycle_states.has_done(link, operation)
                && match operation {
                    LinkOperation::Remove(side) => {
                        let add = LinkOperation::Add(side);
                        let needs_no_adding = is_adopted || !graph.implements(link, add);
                        lifecycle_states.has_done(link, add)
                            || (needs_no_adding && lifecycle_states.are_both(link, LifecycleState::is_up))
                    }
                    _ => !is_adopted && will_be_up(link.source) && will_be_up(link.target),
                }
        };
        let with_phases = nodes.iter().map(|node| (*node, lifecycle_states.phases(*node, lifecycle)));
        let takes_part =
            |(_, phases): &(NodeId, &[Phase])| lifecycle == Lifecycle::Deploy || !phases.is_empty();
        graph.plan(&Scope { lifecycle, nodes: with_phases.filter(takes_part).collect(), is_due: &is_due })
    }

    /// Returns how many runs it made.
    fn queue_plan(&mut self, lifecycle: Lifecycle, plan: Plan, request_id: RequestId) -> usize {
        let mut jobs = Vec::with_capacity(plan.chains.len());
        for chain in &plan.chains {
            let tasks: Vec<Task> = chain.acts.iter().map(|act| Task::of_act(chain.node, *act)).collect();
            let run = Run { lifecycle: Some(lifecycle), ..self.new_run(chain.node, &tasks) };
            let mut job = Job::new(run, chain.node, JobKind::Lifecycle, tasks);
            job.request_id = Some(request_id);
            jobs.push(job);
        }
        for wait in &plan.waits {
            let ((first, step), (then, follower)) = (wait.first, wait.then);
            let seq = jobs[then].run.seq;
            jobs[first].tasks[step].followers.push((seq, follower));
            jobs[then].tasks[follower].waits_for += 1;
        }
        jobs.into_iter().for_each(|job| self.submit(job));
        plan.chains.len()
    }

    pub(in crate::decide) fn end_lifecycle_part(&mut self, has_succeeded: bool) {
        let Some(active_deployment) = &mut self.active_deployment else { return };
        (active_deployment.parts, active_deployment.has_failed) =
            (active_deployment.parts - 1, active_deployment.has_failed || !has_succeeded);
        let Some(ended) = self.active_deployment.take_if(|it| it.parts == 0).filter(|it| !it.has_failed)
        else {
            return;
        };
        for node in ended.nodes {
            match ended.lifecycle {
                Lifecycle::Undeploy => self.forget(node),
                // A workflow may have brought it up in a way of its own.
                Lifecycle::Deploy if !self.lifecycle_states.nodes[node].is_up() => {
                    self.set_lifecycle_state(node, LifecycleState::Started, "started")
                }
                Lifecycle::Deploy => {}
            }
        }
    }
}
