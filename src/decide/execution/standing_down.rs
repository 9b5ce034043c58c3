//! What `storm` and `root_cause` do to a run. It waits while the cause may lie elsewhere, then settles, and only
//! then counts as a firing.

use super::jobs::Job;
use super::restoration::fires_on_approval;
use crate::compile::GuardId;
use crate::decide::Core;
use crate::decide::guards::{Due, Wait};
use crate::format::{Hold, Status};
use crate::value::{Text, Value, spoken_time};

const MOST_HOLDS: usize = 8;

impl Core {
    /// Tells waiting runs and guards of the attributes, alerts and nodes that have changed.
    pub(in crate::decide) fn follow_changes(&mut self) {
        if self.attribute_store.change_log.is_empty() {
            return;
        }
        let changes = self.attribute_store.change_log.take();
        self.show_earlier_versions(&changes);
        self.step_waits.note_changes(&changes);
        self.note_changes_for_links(&changes);
        if !self.guards.follows_changes() {
            return;
        }
        let consequences = self
            .guards
            .follow(&changes, &crate::graph::View::new(&self.program.graph, &self.attribute_store));
        let waiting = &self.waiting_runs;
        let mut runs: Vec<u64> = match consequences.concerns_all {
            true => waiting.standing_down(None).collect(),
            false => consequences.nodes.iter().flat_map(|it| waiting.standing_down(Some(*it))).collect(),
        };
        runs.extend(consequences.recovered.iter().flat_map(|it| waiting.waiting_for(it)));
        runs.sort_unstable();
        runs.dedup();
        for seq in runs {
            self.waiting_runs.note(Due::Review(seq));
        }
        let wanted = consequences
            .resized
            .into_iter()
            .filter(|it| self.waiting_runs.waiting_for(&Wait::Slot(it.clone())).next().is_some());
        let wanted: Vec<_> = wanted.collect();
        self.waiting_runs.note_freed(wanted);
    }

    /// The longest `settle` among the guards, with its guard.
    pub(in crate::decide) fn settle_under(&self, guards: &[GuardId]) -> Option<(i64, GuardId)> {
        guards.iter().filter_map(|it| Some((self.program.matcher.guards[*it].settle()?, *it))).max()
    }

    /// Precedes any question about obstacles under these guards.
    pub(in crate::decide) fn examine_for(&mut self, guards: &[GuardId]) {
        self.follow_changes();
        if self.settle_under(guards).is_some() {
            self.guards.examine_all(&crate::graph::View::new(&self.program.graph, &self.attribute_store));
        }
    }

    /// Whether it is a trigger's run that is about to start, or any run that is about to climb to a later rung.
    pub(super) fn is_before_remedy(&self, job: &Job) -> bool {
        match job.run.status {
            Status::Queued => job.trigger().is_some(),
            _ => job.is_before_later_rung() && !self.has_alert_resolved(job),
        }
    }

    /// That of the trigger's run which it is, or which alone has called its workflow.
    pub(super) fn alert_of<'a>(&'a self, job: &'a Job) -> Option<&'a str> {
        let callers = std::iter::successors(Some(job), |it| {
            self.scheduler.get(self.workflows.only_caller(it.run.parent.as_ref()?.workflow)?)
        });
        callers.last().and_then(|it| it.run.alert.as_deref())
    }

    pub(super) fn has_alert_resolved(&self, job: &Job) -> bool {
        self.alert_of(job).is_some_and(|it| self.is_alert_over(it))
    }

    fn obstacle(&self, job: &Job) -> Option<(Wait, String)> {
        let named = job.run.stand_down.as_ref().and_then(|it| it.upstream.as_ref());
        self.guards.obstacle(job.guards_at_gate(), job.node, named, &self.view())
    }

    /// Its obstacle, or else its settling.
    pub(super) fn stand_down(&self, job: &Job) -> Option<(Wait, String)> {
        let (settle, guard) =
            self.settle_under(job.guards_at_gate()).filter(|_| self.is_before_remedy(job))?;
        self.obstacle(job).or_else(|| {
            let until = job.run.stand_down.as_ref()?.until.filter(|it| *it > self.header.now.engine)?;
            let guard = &self.program.matcher.guards[guard].name;
            Some((
                Wait::Settling(until),
                format!("{guard}: waits {} to see whether the cause lies elsewhere", spoken_time(settle)),
            ))
        })
    }

    /// Settling begins anew when an obstacle has gone.
    pub(super) fn note_obstacle(&self, job: &mut Job) {
        let Some((settle, _)) =
            self.settle_under(job.guards_at_gate()).filter(|_| self.is_before_remedy(job))
        else {
            return;
        };
        match (self.obstacle(job), &mut job.run.stand_down) {
            (Some((wait, _)), stand_down) => {
                let stand_down = stand_down.get_or_insert_default();
                let upstream = if let Wait::Upstream(_, node) = wait {
                    Some(self.program.graph.name_of(node).clone())
                } else {
                    None
                };
                stand_down.until = None;
                stand_down.upstream = upstream;
            }
            (None, Some(stand_down)) => {
                stand_down.upstream = None;
                stand_down.until.get_or_insert(self.header.now.engine + settle);
            }
            (None, None) => {}
        }
    }

    /// Sends a run through the gate again, if it no longer waits for the right thing.
    pub(super) fn review(&mut self, seq: u64) {
        let Some(guards) = self.scheduler.get(seq).map(|it| it.guards_at_gate().to_vec()) else { return };
        self.examine_for(&guards);
        let is_outdated = |job: &Job| {
            job.waits.as_ref().is_some_and(Wait::stands_down)
                && self
                    .stand_down(job)
                    .is_none_or(|(wait, reason)| Some(wait) != job.waits || Some(reason) != job.run.reason)
        };
        if self.scheduler.get(seq).is_some_and(is_outdated) {
            self.try_again(seq);
        }
    }

    /// The run fires now, as far as guards count. It is given back unless that has ended it.
    pub(super) fn release_run(&mut self, mut job: Box<Job>) -> Option<Box<Job>> {
        job.run.stand_down = None;
        let has_waited = std::mem::replace(&mut job.turn, self.turn) != self.turn;
        let outdated = has_waited.then(|| self.recheck(&job)).flatten();
        if let Some(reason) =
            outdated.or_else(|| self.guards.objection(job.governed(), self.header.now.engine, &self.view()))
        {
            self.close(job, Status::Cancelled, Some(reason));
            return None;
        }
        let timeout = job.guards.iter().filter_map(|it| self.program.matcher.guards[*it].approval).min();
        match timeout.filter(|_| fires_on_approval(&job)) {
            Some(timeout) => {
                job.run.approval = Some(self.approval_within(timeout));
                self.announce_approval("requested", &job);
            }
            None => {
                self.count_firing(&job);
                self.mark_as_fired(&mut job);
            }
        }
        Some(job)
    }

    /// Keeps what has held the run, for `why`, and says so once for each new reason.
    pub(super) fn note_hold(&mut self, job: &mut Job, wait: &Wait, reason: &str) {
        const HELD: &str = "cuelight.guard.held";
        let matcher = &self.program.matcher;
        let matters = wait.is_obstacle()
            || (matches!(wait, Wait::Slot(_)) && matcher.hears_engine && matcher.hears(HELD));
        if !matters || job.run.holds.last().is_some_and(|it| *it.reason == *reason) {
            return;
        } else if job.run.holds.len() == MOST_HOLDS {
            job.run.holds.remove(0);
        }
        job.run.holds.reserve_exact(1);
        job.run.holds.push(Hold { time: self.header.now.wall, reason: reason.into() });
        if job.run.event.as_deref() == Some(HELD) {
            return;
        }
        let (guard, upstream, property): (GuardId, Option<Text>, _) = match wait {
            Wait::Upstream(guard, node) => {
                (*guard, Some(self.program.graph.name_of(*node).clone()), "root_cause")
            }
            Wait::Storm(guard) => (*guard, None, "storm"),
            Wait::Slot(pool) if reason.contains("waits under max_unavailable") => {
                (pool.guard, None, "max_unavailable")
            }
            Wait::Slot(pool) => (pool.guard, None, "max_concurrent"),
            _ => return,
        };
        let guard = Value::Text(matcher.guards[guard].name.clone());
        let upstream = upstream.map_or(Value::Null, Value::Text);
        let more = || {
            vec![
                ("reason", Value::text(reason)),
                ("guard", guard),
                ("property", Value::text(property)),
                ("upstream", upstream),
            ]
        };
        self.raise_about_run("guard.held", job, more);
    }
}
