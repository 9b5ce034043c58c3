//! A run from its queueing to its end.

use super::Core;
use super::chains::Chain;
use super::scheduler::{Job, Work};
use super::triggering::Occasion;
use crate::matcher::ENGINE_EVENTS;
use crate::record::{Decision, Entry, NodeRecord, Outcome, Row, Run, RunSummary, Status, Step};
use crate::template::NodeId;
use crate::value::{Text, Value};

/// An event's data, which is kept once for all the runs that the event starts.
pub struct Firing {
    key: Option<u64>,
    data: Text,
    handling: Option<u64>,
}

impl Core {
    /// Whether outside events may be taken. When not, they wait in their source.
    pub fn has_room(&self) -> bool {
        self.scheduler.has_room() || !self.settings.resumes_backlog
    }

    pub fn running(&self) -> usize {
        self.scheduler.running
    }

    pub fn has_open_runs(&self) -> bool {
        !self.scheduler.jobs.is_empty()
    }

    /// Nothing runs, and no client waits.
    pub fn is_idle(&self) -> bool {
        self.scheduler.running == 0 && self.reports.is_empty()
    }

    /// Runs in progress go on to their end. Queued ones stay for the next owner.
    pub fn start_no_more_runs(&mut self) {
        self.scheduler.is_stopping = true;
    }

    pub(super) fn fire(&mut self, occasion: &mut Occasion<'_>, node: NodeId, reason: String, data: &str) {
        self.end_streak((occasion.trigger, node));
        let program = self.program.clone();
        let (service, trigger) = (&program.graph.service, &program.matcher.triggers[occasion.trigger]);
        let mut decision = Decision {
            event: occasion.event.clone(),
            policy: service.name_of(trigger.policy).clone(),
            trigger: trigger.name.clone(),
            node: service.name_of(node).clone(),
            outcome: Outcome::Fired,
            reason,
            run: None,
            event_id: occasion.event_id.clone(),
            tally: self.new_tally(),
        };
        let mut run = Run {
            event: Some(decision.event.clone()),
            policy: Some(decision.policy.clone()),
            trigger: Some(decision.trigger.clone()),
            depth: occasion.chain.depth,
            ..self.new_run(node, trigger.action.iter().map(|activity| activity.label.clone()))
        };
        decision.run = (!self.is_dry).then(|| RunSummary { id: run.id.clone(), status: run.status });
        if let Some(report) = self.reports.get(occasion.chain.ticket) {
            report.decisions.push(decision.clone());
        }
        if self.is_dry {
            return;
        }
        self.out.news.push(Entry::Decision(decision.clone()));
        let handling = occasion.firing.is_none().then(|| self.begin_handling(occasion, run.seq)).flatten();
        let firing = occasion.firing.get_or_insert_with(|| {
            let (key, data) = ((!data.is_empty()).then_some(run.seq), Text::from(data));
            self.out.commit.changes.event_data.extend(key.map(|key| (key, data.clone())));
            Firing { key, data, handling }
        });
        run.handling = firing.handling;
        self.count_handler(&run);
        let work = Work::Action {
            trigger: occasion.trigger,
            decision: Box::new(decision),
            data_key: firing.key,
            data: firing.data.clone(),
        };
        let (seq, ticket) = (run.seq, occasion.chain.ticket);
        self.reports.hold(ticket);
        self.scheduler.put(Job { run, node, work, step: 0, ticket, waits_for: 0, followers: Vec::new() });
        self.admit(seq);
    }

    pub(super) fn new_run(&mut self, node: NodeId, steps: impl Iterator<Item = Text>) -> Run {
        let (seq, time) = (self.next_seq(), self.header.now.wall);
        // Unique without randomness, so that the same inputs give the same ids.
        let unique = u128::from(self.header.instance) << 44 | u128::from(seq);
        let step =
            |operation| Step { operation, status: Status::Queued, exit_code: None, output: Text::default() };
        Run {
            id: ulid::Ulid::from_parts(time.as_millisecond().unsigned_abs(), unique).to_string().into(),
            status: Status::Queued,
            node: self.program.graph.service.name_of(node).clone(),
            event: None,
            policy: None,
            trigger: None,
            lifecycle: None,
            reason: None,
            steps: steps.map(step).collect(),
            seq,
            time,
            started: None,
            ended: None,
            depth: 0,
            handling: None,
        }
    }

    /// Puts a job that waits for no other into its node's queue.
    pub(super) fn admit(&mut self, seq: u64) {
        let Some(&Job { node, ticket, .. }) = self.scheduler.jobs.get(&seq) else { return };
        let now = self.header.now.engine;
        self.scheduler.enqueue(node, seq);
        self.scheduler.wake(node, now);
        if let Some(left) =
            self.scheduler.held_until(node).map(|until| (until - now) / 1000).filter(|left| *left > 0)
        {
            let name = self.program.graph.service.name_of(node).clone();
            self.progress(ticket, || {
                format!("{name}: waiting up to {left} s for an earlier request that may still be running")
            });
        }
    }

    pub(super) fn start_next_run(&mut self) -> bool {
        let Some(mut job) = self.scheduler.next(self.settings.workers) else { return false };
        job.run.status = Status::Running;
        job.run.started = Some(self.header.now.wall);
        self.proceed(job);
        true
    }

    /// Ends a run that has a worker.
    pub(super) fn finish(&mut self, job: Job, status: Status, reason: Option<String>) {
        self.senders.leave(&job.run, self.header.now.engine);
        self.scheduler.vacate(job.node, self.header.now.engine);
        self.close(job, status, reason);
    }

    /// Ends a run, and cancels whatever needed it to succeed.
    pub(super) fn close(&mut self, job: Job, status: Status, reason: Option<String>) {
        let blocked = format!("not run, because {} did not succeed", job.run.node);
        let mut followers = self.record_end(job, status, reason);
        while let Some(seq) = followers.pop() {
            if status != Status::Succeeded {
                let follower = self.scheduler.take(seq);
                followers.extend(
                    follower
                        .map(|it| self.record_end(it, Status::Cancelled, Some(blocked.clone())))
                        .unwrap_or_default(),
                );
            } else if let Some(follower) = self.scheduler.jobs.get_mut(&seq) {
                follower.waits_for -= 1;
                if follower.waits_for == 0 {
                    self.admit(seq);
                }
            }
        }
    }

    /// Returns the run's followers, last first.
    fn record_end(&mut self, job: Job, status: Status, reason: Option<String>) -> Vec<u64> {
        let Job { mut run, node, work, ticket, mut followers, .. } = job;
        end_run(&mut run, status, reason, self.header.now.wall);
        if let Work::Action { mut decision, .. } = work {
            decision.run = Some(RunSummary { id: run.id.clone(), status });
            self.keep(Entry::Decision(*decision), false);
            self.raise_run_event(&run, node, ticket);
            self.end_handler(&run, Chain { depth: run.depth + 1, ticket });
        }
        if let Some(report) = self.reports.get(ticket) {
            report.runs.push(run.clone());
        }
        self.publish_end(run);
        ticket.into_iter().for_each(|ticket| self.release_report(ticket));
        followers.reverse();
        followers
    }

    pub(super) fn publish_end(&mut self, run: Run) {
        self.out.news.push(Entry::Run(run.clone()));
        self.keep(Entry::Run(run), false);
    }

    pub(super) fn raise_run_event(&mut self, run: &Run, node: NodeId, ticket: Option<super::Ticket>) {
        let matcher = &self.program.matcher;
        let name = matcher.hears_engine.then(|| format!("{ENGINE_EVENTS}run.{}", run.status));
        let Some(name) = name.filter(|name| matcher.hears(name)) else { return };
        let data = [
            ("run_id", Some(run.id.clone())),
            ("event", run.event.clone()),
            ("policy", run.policy.clone()),
            ("trigger", run.trigger.clone()),
            ("reason", run.reason.as_deref().map(Text::from)),
        ];
        let data = data
            .into_iter()
            .map(|(key, text)| (Text::from(key), text.map_or(Value::Null, Value::Text)))
            .collect();
        self.raise(name, Some(node), data, self.header.now.wall, Chain { depth: run.depth + 1, ticket });
    }

    pub(super) fn flush_runs(&mut self) {
        let changes = &mut self.out.commit.changes;
        for job in
            std::mem::take(&mut self.scheduler.changed).iter().filter_map(|seq| self.scheduler.jobs.get(seq))
        {
            let mut data = None;
            if let Work::Action { decision, data_key, .. } = &job.work {
                let run = Some(RunSummary { id: job.run.id.clone(), status: job.run.status });
                changes.history.push(Row {
                    entry: Entry::Decision(Decision { run, ..*decision.clone() }),
                    is_open: true,
                    data,
                });
                data = *data_key;
            }
            changes.history.push(Row { entry: Entry::Run(job.run.clone()), is_open: true, data });
        }
        for node in std::mem::take(&mut self.scheduler.changed_nodes) {
            let name = self.program.graph.service.name_of(node).clone();
            changes.nodes.push(NodeRecord {
                node: name,
                standing: self.standings[node],
                held_until: self.scheduler.held_until(node),
            });
        }
    }
}

/// The step in progress shares the run's end, and those after it are cancelled.
pub fn end_run(run: &mut Run, status: Status, reason: Option<String>, now: jiff::Timestamp) {
    (run.status, run.reason, run.ended) = (status, reason, Some(now));
    for step in run.steps.iter_mut().filter(|step| step.status.is_open()) {
        step.status = if step.status == Status::Running { status } else { Status::Cancelled };
    }
}
