//! Deployment and undeployment, as one run a node, ordered by the nodes' requirements.

use super::scheduler::{Job, Work};
use super::{Core, Ticket};
use crate::record::{Lifecycle, Run, Standing, Status};
use crate::template::NodeId;

/// One operation of the Standard interface, with the node's state during and after it.
pub struct Phase {
    pub operation: &'static str,
    during: &'static str,
    after: &'static str,
    reaches: Standing,
}

const CREATE: Phase =
    Phase { operation: "create", during: "creating", after: "created", reaches: Standing::Created };
const CONFIGURE: Phase = Phase {
    operation: "configure",
    during: "configuring",
    after: "configured",
    reaches: Standing::Configured,
};
const START: Phase =
    Phase { operation: "start", during: "starting", after: "started", reaches: Standing::Started };
const STOP: Phase =
    Phase { operation: "stop", during: "stopping", after: "configured", reaches: Standing::Stopped };
const DELETE: Phase =
    Phase { operation: "delete", during: "deleting", after: "initial", reaches: Standing::Absent };

/// What is left to do. A second attempt so skips what the first one finished.
fn phases(lifecycle: Lifecycle, standing: Standing) -> Vec<&'static Phase> {
    use Standing::*;
    match (lifecycle, standing) {
        (Lifecycle::Deploy, Absent | Creating) => vec![&CREATE, &CONFIGURE, &START],
        (Lifecycle::Deploy, Created) => vec![&CONFIGURE, &START],
        (Lifecycle::Deploy, Configured | Stopped) => vec![&START],
        (Lifecycle::Undeploy, Started | Adopted) => vec![&STOP, &DELETE],
        (Lifecycle::Undeploy, Creating | Created | Configured | Stopped) => vec![&DELETE],
        (Lifecycle::Deploy, Started | Adopted) | (Lifecycle::Undeploy, Absent) => Vec::new(),
    }
}

impl Core {
    pub(super) fn deploy(&mut self, adopt: bool, ticket: Ticket) -> Result<(), String> {
        let plan =
            self.plan(|standing| if adopt { Vec::new() } else { phases(Lifecycle::Deploy, standing) })?;
        self.header.is_active = true;
        if adopt {
            self.adopt_all();
        }
        self.queue_lifecycle(Lifecycle::Deploy, plan, ticket);
        Ok(())
    }

    pub(super) fn undeploy(&mut self, destroy_adopted: bool, ticket: Ticket) -> Result<(), String> {
        let plan = self.plan(|standing| match standing {
            Standing::Adopted if !destroy_adopted => Vec::new(),
            _ => phases(Lifecycle::Undeploy, standing),
        })?;
        self.header.is_active = false;
        let waiting: Vec<u64> = self
            .scheduler
            .jobs
            .values()
            .filter(|it| it.run.status == Status::Queued)
            .map(|it| it.run.seq)
            .collect();
        for seq in waiting {
            if let Some(job) = self.scheduler.take(seq) {
                self.close(job, Status::Cancelled, Some("the service is being undeployed".to_owned()));
            }
        }
        (0..plan.len()).filter(|node| plan[*node].is_empty()).for_each(|node| self.forget(node));
        self.queue_lifecycle(Lifecycle::Undeploy, plan, ticket);
        Ok(())
    }

    /// Takes every node that is not running yet as started, and runs nothing.
    pub fn adopt_all(&mut self) {
        self.header.is_active = true;
        for node in self.program.graph.nodes() {
            if !matches!(self.standings[node], Standing::Started | Standing::Adopted) {
                self.adopt(node);
            }
        }
    }

    pub(super) fn adopt(&mut self, node: NodeId) {
        self.stand(node, Standing::Adopted, START.after);
    }

    fn plan(
        &self,
        phases_from: impl Fn(Standing) -> Vec<&'static Phase>,
    ) -> Result<Vec<Vec<&'static Phase>>, String> {
        if self.scheduler.has_lifecycle() {
            return Err("another deployment or undeployment is in progress".to_owned());
        }
        let plan: Vec<_> = self.standings.iter().copied().map(phases_from).collect();
        self.program.graph.check_order(&|node| !plan[node].is_empty()).map_err(|(_, message)| message)?;
        Ok(plan)
    }

    fn queue_lifecycle(&mut self, lifecycle: Lifecycle, plan: Vec<Vec<&'static Phase>>, ticket: Ticket) {
        let mut jobs: Vec<Option<Job>> = Vec::with_capacity(plan.len());
        for (node, phases) in plan.into_iter().enumerate() {
            jobs.push((!phases.is_empty()).then(|| {
                let labels = phases.iter().map(|phase| format!("Standard.{}", phase.operation).into());
                let run = Run { lifecycle: Some(lifecycle), ..self.new_run(node, labels) };
                Job {
                    run,
                    node,
                    work: Work::Phases(phases),
                    step: 0,
                    ticket: Some(ticket),
                    waits_for: 0,
                    followers: Vec::new(),
                }
            }));
        }
        let graph = &self.program.graph;
        for (source, link) in
            graph.nodes().flat_map(|node| graph.links(node).iter().map(move |link| (node, link)))
        {
            let pair =
                if lifecycle == Lifecycle::Deploy { [link.target, source] } else { [source, link.target] };
            if let Ok([Some(first), Some(second)]) = jobs.get_disjoint_mut(pair) {
                first.followers.push(second.run.seq);
                second.waits_for += 1;
            }
        }
        for job in jobs.into_iter().flatten() {
            let (seq, is_free) = (job.run.seq, job.waits_for == 0);
            self.reports.hold(job.ticket);
            self.scheduler.put(job);
            if is_free {
                self.admit(seq);
            }
        }
    }

    pub(super) fn enter_phase(&mut self, node: NodeId, phase: &Phase) {
        // A create that fails halfway may leave something for delete to remove.
        let standing =
            if self.standings[node] == Standing::Absent { Standing::Creating } else { self.standings[node] };
        self.stand(node, standing, phase.during);
    }

    pub(super) fn leave_phase(&mut self, node: NodeId, phase: &Phase) {
        if phase.reaches == Standing::Absent {
            self.forget(node)
        } else {
            self.stand(node, phase.reaches, phase.after)
        }
    }

    pub(super) fn mark_failed(&mut self, node: NodeId) {
        self.stand(node, self.standings[node], "error");
    }

    fn stand(&mut self, node: NodeId, standing: Standing, state: &str) {
        self.standings[node] = standing;
        self.scheduler.changed_nodes.insert(node);
        // A type that constrains `state` to words of its own keeps the one that it has.
        let _ = self.set_state(node, state, None);
    }

    fn forget(&mut self, node: NodeId) {
        self.standings[node] = Standing::Absent;
        self.scheduler.changed_nodes.insert(node);
        self.live.forget(node);
        self.out.commit.changes.forgotten.push(self.program.graph.service.name_of(node).clone());
    }
}
