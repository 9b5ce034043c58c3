//! Deployment and undeployment: the plan's chains become runs that wait for each other.

use foldhash::HashSet;

use super::jobs::{Job, JobKind, Task};
use crate::decide::guards::Wait;
use crate::decide::{CommandError, Core, RequestId};
use crate::format::{DeploymentRecord, DeploymentStage, Lifecycle, LifecycleState, Run, StateEntry, Status};
use crate::graph::{Link, LinkOperation, Plan, Scope};
use crate::tosca::template::{NodeId, Phase};
use crate::value::Text;

const MOST_NAMED: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PlanFor {
    Service,
    /// Its teardown also takes back a wiring that may have been cut off.
    Redeployment,
}

/// The one deployment, undeployment or update in progress.
pub struct ActiveDeployment {
    pub(super) record: DeploymentRecord,
    /// Its runs, or its workflow, that have not ended.
    parts: usize,
    has_failed: bool,
    /// The nodes that it is about. Their attributes stay until its end, since teardown reads them.
    nodes: Vec<NodeId>,
    /// The nodes on which no other run may start.
    locked: HashSet<NodeId>,

    pub(super) request_id: Option<RequestId>,
}

impl DeploymentRecord {
    pub(in crate::decide) fn of_service(stage: DeploymentStage) -> Self {
        Self {
            stage,
            destroy_adopted: false,
            resume: false,
            outdated: None,
            template: None,
            workflow_targets: Default::default(),
        }
    }

    fn name(&self) -> &'static str {
        match self.stage {
            _ if self.outdated.is_some() => "update",
            DeploymentStage::Deploying => "deploy",
            _ => "undeploy",
        }
    }
}

impl Core {
    pub(in crate::decide) fn deploy(
        &mut self,
        resume: bool,
        request_id: RequestId,
    ) -> Result<(), CommandError> {
        if self.join_deployment(request_id) {
            return Ok(());
        }
        self.check_no_lifecycle()?;
        let record = DeploymentRecord { resume, ..DeploymentRecord::of_service(DeploymentStage::Deploying) };
        self.begin_deploying(record, Some(request_id))
    }

    pub(super) fn begin_deploying(
        &mut self,
        record: DeploymentRecord,
        request_id: Option<RequestId>,
    ) -> Result<(), CommandError> {
        self.populate(false);
        self.review_links(false);
        self.update_links(crate::decide::fleets::Wiring::Assume);
        let program = self.program.clone();
        let failed: Vec<NodeId> =
            program.graph.nodes().filter(|node| self.lifecycle_states.has_failed(*node)).collect();
        if !record.resume && !failed.is_empty() {
            let names: Vec<&str> =
                failed.iter().take(MOST_NAMED).map(|it| &**program.graph.name_of(*it)).collect();
            return Err(CommandError::FailedNodes(names.join(", ")));
        }
        let nodes: Vec<NodeId> = program.graph.nodes().collect();
        self.begin_lifecycle(record, &nodes, nodes.clone(), request_id)?;
        for node in failed {
            self.clear_failure(node);
        }
        self.header.is_active = true;
        Ok(())
    }

    /// `caused_by` is the run whose operation asks for it.
    pub(in crate::decide) fn undeploy(
        &mut self,
        record: DeploymentRecord,
        caused_by: Option<&str>,
        request_id: Option<RequestId>,
    ) -> Result<(), CommandError> {
        self.check_no_lifecycle()?;
        let is_whole = record.outdated.is_none();
        let named = record
            .outdated
            .as_ref()
            .map_or_else(|| self.program.graph.nodes().collect(), |it| self.nodes_named(it));
        let nodes: Vec<NodeId> =
            named.iter().copied().filter(|it| self.is_taken_down(*it, &record)).collect();
        if let Some(run) = caused_by.and_then(|id| self.open_run(id)).filter(|it| it.is_outside())
            && self.program.graph.node_named(&run.node).is_some_and(|it| nodes.binary_search(&it).is_ok())
        {
            return Err(CommandError::WouldWaitForItself { command: record.name(), node: run.node.clone() });
        }
        let forgotten = if is_whole { named } else { nodes.clone() };
        let is_in_the_way = |job: &&Job| {
            job.run.status == Status::Queued && job.has_target() && forgotten.binary_search(&job.node).is_ok()
        };
        let waiting: Vec<u64> = self.scheduler.jobs().filter(is_in_the_way).map(|it| it.run.seq).collect();
        let workflows = self.workflows.ids();
        self.begin_lifecycle(record, &nodes, forgotten, request_id)?;
        if is_whole {
            self.header.is_active = false;
            for id in workflows {
                self.workflows.halt(id, "the service is being undeployed");
            }
        }
        self.cancel_queued(&waiting, "the node is being undeployed");
        Ok(())
    }

    pub(in crate::decide) fn forget_all(&mut self) -> Result<(), CommandError> {
        if self.scheduler.running() > 0 || self.active_deployment.is_some() {
            return Err(CommandError::RunsInProgress);
        }
        const REASON: &str = "the state was cleaned";
        for id in self.workflows.ids() {
            self.workflows.halt(id, REASON);
        }
        for seq in self.scheduler.jobs().map(|it| it.run.seq).collect::<Vec<_>>() {
            self.cancel_run(seq, REASON);
        }
        self.give_up_redeployments(REASON);
        self.depopulate();
        self.header.is_active = false;
        for node in self.program.graph.nodes().collect::<Vec<_>>() {
            self.forget_or_remove(node, true);
        }
        self.store_deployment();
        Ok(())
    }

    pub(in crate::decide) fn check_no_lifecycle(&self) -> Result<(), CommandError> {
        if self.redeployments.is_empty() {
            self.check_no_deployment()
        } else {
            Err(CommandError::DeploymentInProgress("scaling or replacement"))
        }
    }

    pub(in crate::decide) fn check_no_deployment(&self) -> Result<(), CommandError> {
        self.active_deployment
            .as_ref()
            .map_or(Ok(()), |it| Err(CommandError::DeploymentInProgress(it.record.name())))
    }

    /// Why no run but the deployment's own may start on the node.
    pub(super) fn lock_on(&self, node: NodeId) -> Option<String> {
        let deployment = self.active_deployment.as_ref().filter(|it| it.locked.contains(&node));
        let name = deployment.map(|it| it.record.name()).or_else(|| self.redeployments.lock_on(node))?;
        Some(format!("waits until the {name} of its node has ended"))
    }

    pub(super) fn note_workflow_target(&mut self, node: NodeId, is_acted_on: bool) {
        if let Some(deployment) = &mut self.active_deployment {
            *deployment.record.workflow_targets.entry(self.program.graph.key_of(node)).or_default() |=
                is_acted_on;
        }
    }

    /// A node that was found cannot be deployed again, so it goes. A scaled one outlasts an update.
    fn forget_or_remove(&mut self, node: NodeId, is_whole: bool) {
        let goes = node.is_added() && (is_whole || self.program.graph.service.is_found(node));
        if goes { self.begin_leaving(node) } else { self.forget(node) }
    }

    fn is_taken_down(&self, node: NodeId, record: &DeploymentRecord) -> bool {
        record.destroy_adopted || self.lifecycle_states.state(node) != LifecycleState::Adopted
    }

    fn nodes_named(&self, names: &[Text]) -> Vec<NodeId> {
        let mut nodes: Vec<NodeId> =
            names.iter().filter_map(|it| self.program.graph.nodes_named(it)).flatten().collect();
        nodes.sort_unstable();
        nodes.dedup();
        nodes
    }

    /// It has one part, which stands for its beginning.
    pub(super) fn activate(
        &mut self,
        record: DeploymentRecord,
        nodes: Vec<NodeId>,
        request_id: Option<RequestId>,
    ) {
        let is_replaced = |node: &NodeId| self.is_taken_down(*node, &record);
        let locked = match (&record.outdated, record.stage) {
            (Some(outdated), _) => self.nodes_named(outdated).into_iter().filter(is_replaced).collect(),
            (None, DeploymentStage::Deploying) => HashSet::default(),
            (None, _) => nodes.iter().copied().collect(),
        };

        self.active_deployment =
            Some(ActiveDeployment { record, parts: 1, has_failed: false, nodes, locked, request_id });
    }

    /// One that a command runs by itself ends with that command.
    pub(super) fn store_deployment(&mut self) {
        let record =
            self.active_deployment.as_ref().filter(|_| self.settings.is_serving).map(|it| it.record.clone());
        let is_kept = record.is_some();
        self.note(
            StateEntry::Deployment(
                record.unwrap_or(DeploymentRecord::of_service(DeploymentStage::Deploying)),
            )
            .kept_if(is_kept),
        );
    }

    /// A workflow with the lifecycle's name replaces the plan of the whole service.
    pub(super) fn begin_lifecycle(
        &mut self,
        record: DeploymentRecord,
        acting: &[NodeId],
        nodes: Vec<NodeId>,
        request_id: Option<RequestId>,
    ) -> Result<(), CommandError> {
        let lifecycle =
            if record.stage == DeploymentStage::Deploying { Lifecycle::Deploy } else { Lifecycle::Undeploy };
        let has_work = acting.iter().any(|node| !self.lifecycle_states.phases(*node, lifecycle).is_empty());
        let parts = if has_work && self.has_lifecycle_workflow(&record) {
            self.run_lifecycle_workflow(lifecycle.into(), lifecycle, request_id).map(|()| 1)?
        } else {
            let plan = self.plan(lifecycle, acting);
            self.check_plan(&plan, lifecycle)?;
            self.queue_plan(lifecycle, plan, (None, request_id))
        };
        self.activate(record, nodes, request_id);
        if let Some(active_deployment) = &mut self.active_deployment {
            active_deployment.parts += parts;
        }
        self.store_deployment();
        self.end_lifecycle_part(true);
        Ok(())
    }

    pub(super) fn has_lifecycle_workflow(&self, record: &DeploymentRecord) -> bool {
        let workflows = &self.program.graph.service.workflows;
        match record.stage {
            DeploymentStage::Deploying => workflows.contains_key("deploy"),
            _ => record.outdated.is_none() && workflows.contains_key("undeploy"),
        }
    }

    /// What could be deployed but never undeployed is refused too.
    fn check_plan(&self, plan: &Plan, lifecycle: Lifecycle) -> Result<(), CommandError> {
        let graph = &self.program.graph;
        let later = || {
            (lifecycle == Lifecycle::Deploy && !plan.chains.is_empty()).then(|| graph.teardown_deadlock())?
        };
        graph
            .deadlock_in(plan, lifecycle)
            .or_else(later)
            .map_or(Ok(()), |it| Err(CommandError::Deadlock(it.to_string())))
    }

    /// `nodes` are in order.
    pub(in crate::decide) fn plan(&self, lifecycle: Lifecycle, nodes: &[NodeId]) -> Plan {
        self.plan_for(PlanFor::Service, lifecycle, nodes)
    }

    pub(super) fn plan_for(&self, purpose: PlanFor, lifecycle: Lifecycle, nodes: &[NodeId]) -> Plan {
        let graph = &self.program.graph;
        let lifecycle_states = &self.lifecycle_states;
        let will_be_up = |node: NodeId| {
            (lifecycle_states.state(node).is_up() && !graph.is_removed(node))
                || nodes.binary_search(&node).is_ok()
        };
        let is_in_deployment =
            self.active_deployment.as_ref().is_some_and(|it| it.record.stage == DeploymentStage::Deploying);
        let is_due = |link: &Link, operation: LinkOperation| {
            let is_adopted = lifecycle_states.are_both(link, |it| it == LifecycleState::Adopted);
            !lifecycle_states.has_done(link, operation)
                && match operation {
                    LinkOperation::Remove(side) => {
                        let add = LinkOperation::Add(side);
                        let needs_no_adding =
                            is_adopted || purpose == PlanFor::Redeployment || !graph.implements(link, add);
                        lifecycle_states.has_done(link, add)
                            || (needs_no_adding && lifecycle_states.are_both(link, LifecycleState::is_up))
                    }
                    // A workflow deploys the nodes one by one, and the other end may still be to come.
                    LinkOperation::PreConfigure(side) | LinkOperation::PostConfigure(side)
                        if is_in_deployment && nodes.binary_search(&link.end(side)).is_ok() =>
                    {
                        !is_adopted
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
    pub(super) fn queue_plan(
        &mut self,
        lifecycle: Lifecycle,
        plan: Plan,
        (redeployment, request_id): (Option<u64>, Option<RequestId>),
    ) -> usize {
        let mut jobs = Vec::with_capacity(plan.chains.len());
        for chain in &plan.chains {
            let tasks: Vec<Task> = chain.acts.iter().map(|act| Task::of_act(chain.node, *act)).collect();
            let run = Run { lifecycle: Some(lifecycle), redeployment, ..self.new_run(chain.node, &tasks) };
            let mut job = Job::new(run, chain.node, JobKind::Lifecycle, tasks);
            job.request_id = request_id;
            jobs.push(job);
        }
        for wait in &plan.waits {
            let (first, step) = wait.first;
            let (then, follower) = wait.then;
            let seq = jobs[then].run.seq;
            jobs[first].tasks[step].followers.push((seq, follower));
            jobs[then].tasks[follower].waits_for += 1;
        }
        for job in jobs {
            self.submit(job);
        }
        plan.chains.len()
    }

    pub(in crate::decide) fn end_lifecycle_part(&mut self, has_succeeded: bool) {
        let Some(active_deployment) = &mut self.active_deployment else { return };
        (active_deployment.parts, active_deployment.has_failed) =
            (active_deployment.parts - 1, active_deployment.has_failed || !has_succeeded);
        let Some(ended) = self.active_deployment.take_if(|it| it.parts == 0) else { return };
        let ActiveDeployment { record, has_failed, nodes, locked, request_id, .. } = ended;
        if !has_failed && record.stage != DeploymentStage::Deploying && record.outdated.is_none() {
            self.depopulate();
        }
        for node in nodes.into_iter().filter(|_| !has_failed) {
            if record.stage != DeploymentStage::Deploying {
                self.forget_or_remove(node, record.outdated.is_none());
            } else if self.lifecycle_states.state(node).is_up() {
                // An update has found it to be what the new template says.
                if record.outdated.is_some() {
                    self.note_deployed_version(node);
                }
            } else if record.workflow_targets.get(self.program.graph.name_of(node)) != Some(&false) {
                // A workflow may have brought it up in a way of its own.
                self.set_lifecycle_state(node, LifecycleState::Started, "started");
            }
        }
        if record.template.is_some() {
            if has_failed {
                if let Some(request_id) = request_id {
                    self.release_report(request_id);
                }
            } else {
                self.activate(
                    DeploymentRecord { stage: DeploymentStage::ChangingTemplate, ..record },
                    Vec::new(),
                    request_id,
                );
                return self.store_deployment();
            }
        }
        self.unlock(&locked);
    }

    /// Ends the update whose template could not be changed to, or whose nodes could not be deployed.
    pub(super) fn give_up_update(&mut self, update: &ActiveDeployment) {
        self.unlock(&update.locked);
    }

    /// What waited for a node goes on only if that is up.
    fn unlock(&mut self, locked: &HashSet<NodeId>) {
        self.store_deployment();
        let is_gone =
            |job: &Job| locked.contains(&job.node) && !self.lifecycle_states.state(job.node).is_up();
        let gone: Vec<u64> = self
            .scheduler
            .jobs()
            .filter(|it| it.waits.is_some() && is_gone(it))
            .map(|it| it.run.seq)
            .collect();
        for seq in gone {
            self.cancel_run(seq, "the node is not deployed");
        }
        self.waiting_runs.try_again(&Wait::Deployment);
        self.redeployments.try_waiting();
    }
}
