//! Rebuilds the core from what was stored. Everything is matched by name, so the template may
//! have changed in between.

use std::sync::Arc;

use foldhash::HashMap;

use super::chains::Chain;
use super::runs::end_run;
use super::scheduler::{Job, Work};
use super::{Core, Settings, Sighting};
use crate::matcher::{Program, TriggerId};
use crate::record::{
    Cause, Changes, Decision, Entry, NodeRecord, Now, Row, Run, RunSummary, Standing, Status,
};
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
            let (Some(node), label) =
                (graph.node_named(&record.node), format!("{}.{}", record.node, record.name))
            else {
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
            let Some(node) = graph.node_named(&record.node) else {
                core.out.commit.changes.forgotten.push(record.node);
                continue;
            };
            (is_known[node], core.standings[node]) = (true, record.standing);
            core.scheduler.hold(node, record.held_until);
        }
        for node in graph.nodes().filter(|node| !is_known[*node]) {
            core.scheduler.changed_nodes.insert(node);
            if adopts_new {
                core.adopt(node);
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
                            let work = Work::Action {
                                trigger,
                                decision: Box::new(decision),
                                data_key: row.data,
                                data,
                            };
                            self.requeue(Job {
                                run,
                                node,
                                work,
                                step: 0,
                                ticket: None,
                                waits_for: 0,
                                followers: Vec::new(),
                            });
                        }
                        (_, decision) => self.abandon(run, decision),
                    }
                }
                Entry::Notice(_) => {}
            }
        }
    }

    fn requeue(&mut self, job: Job) {
        let (node, seq) = (job.node, job.run.seq);
        self.scheduler.put(job);
        self.scheduler.enqueue(node, seq);
        if self.settings.resumes_backlog {
            self.scheduler.wake(node, self.header.now.engine);
        }
    }

    /// Ends a run that cannot go on. One that was running is never started again.
    fn abandon(&mut self, mut run: Run, decision: Option<Decision>) {
        let (status, reason) = match (run.status, run.lifecycle) {
            (Status::Running, _) => (Status::Interrupted, crate::record::CUT_OFF),
            (_, Some(_)) => (Status::Cancelled, "the engine stopped before its turn"),
            (_, None) => (Status::Cancelled, "the template changed before its turn"),
        };
        end_run(&mut run, status, Some(reason.to_owned()), self.header.now.wall);
        if let Some(decision) = decision {
            let summary = Some(RunSummary { id: run.id.clone(), status });
            self.keep(Entry::Decision(Decision { run: summary, ..decision }), false);
        }
        match (self.program.graph.node_named(&run.node), run.lifecycle) {
            (Some(node), None) => self.raise_run_event(&run, node, None),
            (Some(node), Some(_)) if status == Status::Interrupted => self.mark_failed(node),
            _ => {}
        }
        self.end_handler(&run, Chain { depth: run.depth + 1, ticket: None });
        self.publish_end(run);
    }
}
