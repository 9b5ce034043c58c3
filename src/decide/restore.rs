//! Rebuilds the core from what was stored. Everything is matched by name, so the template may
//! have changed in between.

use std::sync::Arc;

use foldhash::HashMap;

use super::chains::Chain;
use super::jobs::{Frame, Job, Task, Work};
use super::outputs::reaction_tasks;
use super::runs::end_run;
use super::{Core, Settings, Sighting};
use crate::matcher::{Program, TriggerId};
use crate::record::{
    Cause, Changes, Decision, Entry, NodeRecord, Now, Row, Run, RunSummary, Standing, Status,
};
use crate::topology::LinkOperation;
use crate::value::Text;

/// The stored state, with only the open part of history.
#[derive(Default)]
pub struct Stored {
    pub state: Changes,
    pub sightings: Vec<Sighting>,
}

impl Stored {
    /// The nodes that Cuelight created and that `program` no longer has.
    pub fn abandoned_by<'a>(&'a self, program: &'a Program) -> impl Iterator<Item = &'a str> {
        let is_created =
            |record: &&NodeRecord| !matches!(record.standing, Standing::Absent | Standing::Adopted);
        let names = self.state.nodes.iter().filter(is_created).map(|record| &*record.node);
        names.filter(|name| program.graph.node_named(name).is_none())
    }
}

impl Core {
    /// With `adopts_new`, nodes that the stored template did not have are taken as started.
    pub fn restore(
        program: Arc<Program>,
        settings: Settings,
        stored: Stored,
        now: Now,
        adopts_new: bool,
    ) -> Self {
        let Stored { state, sightings } = stored;
        let mut core = Self::new(program.clone(), settings, state.header);
        let graph = &program.graph;
        core.header.now = now;
        if state.template.as_ref() != Some(&program.bundle) {
            core.out.commit.changes.template = Some(program.bundle.clone());
        }
        sightings.into_iter().for_each(|sighting| core.seen.add(sighting));
        for record in state.attributes {
            let (Some(node), label) = (graph.keyed(&record.node), format!("{}.{}", record.node, record.name))
            else {
                core.out.commit.changes.forgotten.push(record.node);
                continue;
            };
            if let Err(why) = core.live.restore(graph, node, record) {
                core.handle_notice(
                    Cause::InvalidValue,
                    format!("{label}: the stored value no longer fits: {why}"),
                );
            }
        }
        let mut is_known = vec![false; graph.nodes().len()];
        for record in state.nodes {
            let Some(node) = graph.keyed(&record.node) else {
                core.out.commit.changes.forgotten.push(record.node);
                continue;
            };
            if !graph.nodes().contains(&node) {
                core.standings.done.insert(node, record.done);
                continue;
            }
            (is_known[node], core.standings.nodes[node], core.standings.has_failed[node]) =
                (true, record.standing, record.has_failed);
            core.scheduler.hold(node, record.held_until);
        }
        for node in graph.nodes().filter(|node| !is_known[*node]) {
            core.scheduler.changed_records.insert(node);
            if adopts_new {
                core.stand(node, Standing::Adopted, "started");
            }
        }
        core.handlings.restore(state.handlings);
        core.restore_history(state.history, &state.event_data.into_iter().collect());
        core
    }

    fn restore_history(&mut self, rows: Vec<Row>, event_data: &HashMap<u64, Text>) {
        let program = self.program.clone();
        let (graph, triggers) = (&program.graph, program.matcher.triggers.iter().enumerate());
        let ids: HashMap<(&str, &str), TriggerId> =
            triggers.map(|(id, it)| ((&**graph.service.name_of(it.policy), &*it.name), id)).collect();
        let key =
            |it: &Decision| ids.get(&(&*it.policy, &*it.trigger)).copied().zip(graph.node_named(&it.node));
        // A firing stands just before its run.
        let mut firing = None;
        for row in rows {
            match row.entry {
                Entry::Decision(decision) if decision.run.is_some() => firing = Some(decision),
                Entry::Decision(decision) => match key(&decision) {
                    Some(key) => self.ledger.restore(key, decision),
                    None => self.keep(Entry::Decision(decision), false),
                },
                Entry::Run(run) => {
                    let decision = firing.take();
                    let key = decision.as_ref().and_then(key).filter(|(id, node)| {
                        let trigger = &program.matcher.triggers[*id];
                        let is_same = trigger
                            .action
                            .iter()
                            .map(|it| &it.label)
                            .eq(run.steps.iter().map(|it| &it.operation));
                        is_same && trigger.reach.targets.contains(*node) && trigger.lacking(*node).is_none()
                    });
                    match (key, decision) {
                        (Some((trigger, node)), Some(decision)) if run.status == Status::Queued => {
                            let data =
                                row.data.and_then(|key| event_data.get(&key)).cloned().unwrap_or_default();
                            let (trigger, work) = (
                                &program.matcher.triggers[trigger],
                                Work::Action { decision: Box::new(decision), data_key: row.data },
                            );
                            let frame = Frame { data, policy: Some(trigger.policy), ..Frame::default() };
                            self.requeue(Job {
                                frame,
                                ..Job::new(run, node, work, Task::of_activities(node, &trigger.action))
                            });
                        }
                        (_, None) => self.restore_other(run),
                        (_, decision) => self.abandon(run, decision),
                    }
                }
                Entry::Notice(_) => {}
            }
        }
    }

    /// Of the runs that no trigger started, only `target_changed` has nobody to start it again.
    fn restore_other(&mut self, run: Run) {
        let graph = &self.program.graph;
        let is_reaction = run.status == Status::Queued && run.lifecycle.is_none() && run.workflow.is_none();
        let link =
            run.steps.first().and_then(|step| graph.link_of(graph.keyed(step.relationship.as_ref()?)?));
        match link.filter(|link| is_reaction && graph.implements(link, LinkOperation::TargetChanged)) {
            Some(link) => self.requeue(Job::new(
                run,
                link.source,
                Work::Reaction,
                reaction_tasks(link.source, link.relationship),
            )),
            None => self.abandon(run, None),
        }
    }

    fn requeue(&mut self, job: Job) {
        let (node, seq) = (job.node, job.run.seq);
        self.join_cohort(&job.run);
        self.scheduler.put(job);
        self.scheduler.enqueue(node, seq, false);
        if self.settings.resumes_backlog {
            self.scheduler.wake(node, self.header.now.engine);
        }
    }

    /// Ends a run that cannot go on. One that was running is never started again.
    fn abandon(&mut self, mut run: Run, decision: Option<Decision>) {
        let (status, reason) = match (run.status, run.lifecycle.is_some() || run.workflow.is_some()) {
            (Status::Running, _) => (Status::Interrupted, crate::record::CUT_OFF),
            (_, true) => (Status::Cancelled, "the engine stopped before its turn"),
            (_, false) => (Status::Cancelled, "the template changed before its turn"),
        };
        let was_in_a_step = run.steps.iter().any(|step| step.status == Status::Running);
        end_run(&mut run, status, Some(reason.to_owned()), self.header.now.wall);
        if let Some(decision) = decision {
            let summary = Some(RunSummary { id: run.id.clone(), status });
            self.keep(Entry::Decision(Decision { run: summary, ..decision }), false);
        }
        match (self.program.graph.node_named(&run.node), run.lifecycle) {
            (Some(node), None) if run.trigger.is_some() => self.raise_run_event(&run, node, None),
            (Some(node), Some(_)) if was_in_a_step => self.mark_failed(node),
            _ => {}
        }
        self.end_handler(&run, Chain { depth: run.depth + 1, ticket: None });
        self.publish_end(run);
    }
}
