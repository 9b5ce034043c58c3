//! The last look at a trigger's run before it starts.

use super::jobs::Job;
use crate::decide::Core;
use crate::format::{Status, Verb};
use crate::graph::View;
use crate::tosca::expr::{Truth, explain};
use crate::tosca::template::NodeId;
use crate::value::EventData;

impl Core {
    /// Takes a job that has a worker, and gives it back if it may start.
    pub(in crate::decide) fn clear_to_start(&mut self, job: Box<Job>) -> Option<Box<Job>> {
        let job = self.unless_held(job)?;
        // A retry may have work half done, which it must finish whatever the condition says.
        let has_waited = job.turn != self.turn && job.run.started.is_none();
        let is_rechecked = job.guards.iter().any(|it| self.program.matcher.guards[*it].recheck)
            || job.run.interventions.iter().any(|it| it.action == Verb::Approve)
            || self.settle_under(&job.guards).is_some()
            || (job.guards.is_empty()
                && job.trigger().is_some_and(|it| self.program.matcher.triggers[it].is_serial));
        match (has_waited && is_rechecked).then(|| self.recheck(&job)).flatten() {
            Some(reason) => self.close(job, Status::Cancelled, Some(reason)),
            None => return Some(job),
        }
        None
    }

    /// Gives the job back, unless it must return to the gate.
    pub(super) fn unless_held(&mut self, mut job: Box<Job>) -> Option<Box<Job>> {
        self.examine_for(job.guards_at_gate());
        if self.holds_on(&job).next().is_none() {
            return Some(job);
        }
        self.scheduler.vacate(&mut job, self.header.now.engine);
        self.pass_gate(job);
        None
    }

    /// Why its trigger would not fire now.
    pub(super) fn recheck(&mut self, job: &Job) -> Option<String> {
        let program = self.program.clone();
        let now = self.header.now;
        let trigger = &program.matcher.triggers[job.trigger()?];
        self.attribute_store.begin_event(now.wall, now.engine);
        if !trigger.target_set.targets.holds_now(job.node, &self.view()) {
            return Some("recheck: the node is no longer a target".to_owned());
        }
        let named =
            job.run.watched.as_ref().map(|names| names.iter().filter_map(|it| program.graph.node_named(it)));
        let (named, data): (Option<Vec<NodeId>>, _) =
            (named.map(Iterator::collect), EventData::new(&job.frame.data));
        let view = View {
            this: job.node,
            data: Some(&data),
            staleness: self.staleness(trigger, job.node),
            ..self.view()
        };
        let mut findings = Vec::new();
        let truth =
            trigger.condition.as_ref()?.judge(&trigger.target_set, view, named.as_deref(), &mut findings);
        (truth != Truth::True)
            .then(|| format!("recheck: the condition no longer holds: {}", explain(&findings)))
    }
}
