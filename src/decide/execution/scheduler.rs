//! Who runs next: runs on one node go in order, and different nodes go side by side.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use foldhash::HashMap;

use super::jobs::{Job, JobKind};
use crate::format::{EngineTime, Process};
use crate::graph::EntityMap;
use crate::tosca::template::NodeId;

/// With this many runs waiting, or this much data of theirs, outside events wait in their source.
const FULL_RUNS: usize = 10_000;
const FULL_BYTES: usize = 64 << 20;
/// The engine's own events cannot be left in a source. They are dropped, with a record, past this many runs.
const MAX_RUNS: usize = 500_000;

/// Runs that a guard or a pause holds back may wait for days, so they hold no source back. Past this
/// many, or this much data of theirs, guarded triggers fire no more.
const MAX_HELD_RUNS: usize = 100_000;
const MAX_HELD_BYTES: usize = 256 << 20;
/// Less than this weighs no more than the run itself, which the limits on runs cover.
const SMALL_DATA: usize = 512;

#[derive(Default)]
pub struct Scheduler {
    /// By the run's `seq`. A tree moves what it holds, and a job is large.
    jobs: BTreeMap<u64, Box<Job>>,
    changed: BTreeSet<u64>,
    /// Nodes whose hold or process must be stored again.
    changed_lanes: BTreeSet<NodeId>,
    running: usize,
    is_stopping: bool,
    lanes: EntityMap<Lane>,
    ready: VecDeque<NodeId>,
    holds: BTreeSet<(EngineTime, NodeId)>,
    queued: Load,
    held_back: Load,
}

#[derive(Default)]
struct Load {
    runs: usize,
    bytes: usize,
    /// How many runs share each event's data, by its address.
    sharers: HashMap<usize, usize>,
}

impl Load {
    fn add(&mut self, data: &str) {
        self.runs += 1;
        if data.len() < SMALL_DATA {
            return;
        }
        let sharers = self.sharers.entry(data.as_ptr().addr()).or_default();
        self.bytes += if *sharers == 0 { data.len() } else { 0 };
        *sharers += 1;
    }

    fn remove(&mut self, data: &str) {
        self.runs -= 1;
        match self.sharers.get_mut(&data.as_ptr().addr()) {
            Some(1) => {
                self.sharers.remove(&data.as_ptr().addr());
                self.bytes -= data.len();
            }
            Some(sharers) => *sharers -= 1,
            None => {}
        }
    }
}

#[derive(Clone, Default)]
struct Lane {
    /// Each run's `seq`, behind whether it has yet to begin. It is sorted, so that a restart keeps the order.
    queue: VecDeque<(bool, u64)>,
    /// It is running a job, or is in the list of ready lanes.
    is_engaged: bool,
    held_until: Option<EngineTime>,
    process: Option<Process>,
    /// The runs that wait for their next attempt, and until when. Their work may be half done, so they keep the node.
    backoffs: Vec<(u64, EngineTime)>,
}

impl Lane {
    fn blocked_until(&self, now: EngineTime) -> Option<EngineTime> {
        self.free_from().max(self.backoffs.iter().map(|it| it.1).max()).filter(|until| *until > now)
    }
    fn free_from(&self) -> Option<EngineTime> {
        self.held_until.max(self.process.map(|it| it.until))
    }
}

impl Scheduler {
    /// For a node that is gone, and has no job left.
    pub fn remove_lane(&mut self, node: NodeId) {
        self.lanes.take(node);
        self.changed_lanes.remove(&node);
    }

    pub fn get(&self, seq: u64) -> Option<&Job> {
        self.jobs.get(&seq).map(Box::as_ref)
    }

    /// For a change that need not be stored. Otherwise take the job out, and put it back.
    pub fn get_mut(&mut self, seq: u64) -> Option<&mut Job> {
        self.jobs.get_mut(&seq).map(Box::as_mut)
    }

    pub fn jobs_after(&self, seq: u64) -> impl Iterator<Item = &Job> {
        self.jobs.range(seq + 1..).map(|(_, job)| &**job)
    }

    /// Oldest first.
    pub fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.jobs.values().map(Box::as_ref)
    }

    pub fn take_changed_jobs(&mut self) -> impl Iterator<Item = &Job> {
        std::mem::take(&mut self.changed).into_iter().filter_map(|seq| self.get(seq))
    }

    pub fn take_changed_lanes(&mut self) -> BTreeSet<NodeId> {
        std::mem::take(&mut self.changed_lanes)
    }

    pub fn running(&self) -> usize {
        self.running
    }

    pub fn is_stopping(&self) -> bool {
        self.is_stopping
    }

    /// While it is stopping, runs in progress go on to their end, and queued ones stay.
    pub fn set_stopping(&mut self, is_stopping: bool) {
        self.is_stopping = is_stopping;
    }

    pub fn has_room(&self) -> bool {
        self.queued.runs < FULL_RUNS && self.queued.bytes < FULL_BYTES
    }

    pub fn overload(&self) -> Option<usize> {
        (self.queued.runs >= MAX_RUNS).then_some(MAX_RUNS)
    }

    pub fn too_many_held_back(&self) -> Option<String> {
        (self.held_back.runs >= MAX_HELD_RUNS || self.held_back.bytes >= MAX_HELD_BYTES).then(|| {
            format!(
                "over the limit of {MAX_HELD_RUNS} runs, or {} MiB of their data, that guards hold back or that wait at a step",
                MAX_HELD_BYTES >> 20
            )
        })
    }

    fn load_of(&mut self, job: &Job) -> Option<&mut Load> {
        let load = if job.waits.is_some() { &mut self.held_back } else { &mut self.queued };
        (!matches!(job.kind, JobKind::Lifecycle)).then_some(load)
    }

    pub fn put(&mut self, job: Box<Job>) {
        self.changed.insert(job.run.seq);
        self.put_unchanged(job);
    }

    /// For a job whose run need not be stored again.
    pub fn put_unchanged(&mut self, job: Box<Job>) {
        if let Some(load) = self.load_of(&job) {
            load.add(&job.frame.data);
        }
        self.jobs.insert(job.run.seq, job);
    }

    /// Takes a job out to work on it. Put it back unless it ends.
    pub fn take(&mut self, seq: u64) -> Option<Box<Job>> {
        let job = self.jobs.remove(&seq)?;
        if let Some(load) = self.load_of(&job) {
            load.remove(&job.frame.data);
        }
        Some(job)
    }

    /// Jobs that have begun go first, and among equals the oldest.
    pub fn enqueue(&mut self, seq: u64) {
        let Some(job) = self.jobs.get_mut(&seq) else { return };
        job.is_parked = false;
        let Lane { queue, backoffs, .. } = &mut self.lanes[job.node];
        let has_begun = job.run.started.is_some();
        backoffs.extend(job.run.retry_at.map(|until| (seq, until)));
        let entry = (!has_begun, seq);
        queue.insert(queue.partition_point(|it| *it < entry), entry);
    }

    /// Takes a job that has ended out of its node's queue, with any backoff that it was waiting out.
    pub fn dequeue(&mut self, job: &Job, now: EngineTime) {
        let queue = &mut self.lanes[job.node].queue;
        if let Ok(at) = queue.binary_search(&(job.run.started.is_none(), job.run.seq)) {
            queue.remove(at);
        }
        if job.run.retry_at.is_some() {
            self.lanes[job.node].backoffs.retain(|(seq, _)| *seq != job.run.seq);
            self.wake(job.node, now);
        }
    }

    /// Lets the node's next run start, now or when its hold ends.
    pub fn wake(&mut self, node: NodeId, now: EngineTime) {
        let Some(lane) = self.lanes.get_mut(node).filter(|it| !it.is_engaged && !it.queue.is_empty()) else {
            return;
        };
        if let Some(until) = lane.blocked_until(now) {
            self.holds.insert((until, node));
        } else {
            lane.is_engaged = true;
            self.ready.push_back(node);
        }
    }

    /// The next job to start, if a worker is free. Its lane stays engaged until [`Self::vacate`].
    pub fn next(&mut self, workers: usize, now: EngineTime) -> Option<Box<Job>> {
        while self.running < workers && !self.is_stopping {
            let node = self.ready.pop_front()?;
            if self.lanes.get_mut(node).is_none() {
                continue;
            }
            if let Some(until) = self.lanes[node].blocked_until(now) {
                self.holds.insert((until, node));
                self.lanes[node].is_engaged = false;
                continue;
            }
            self.lanes[node].backoffs.clear();
            if let Some(mut job) = self.lanes[node].queue.pop_front().and_then(|(_, seq)| self.take(seq)) {
                self.occupy(&mut job);
                return Some(job);
            }
            self.lanes[node].is_engaged = false;
        }
        None
    }

    pub fn has_ready_lanes(&self) -> bool {
        !self.ready.is_empty()
    }

    /// Gives the job a worker and its node.
    pub fn occupy(&mut self, job: &mut Job) {
        self.running += 1;
        job.has_worker = true;
        job.run.retry_at = None;
        self.lanes[job.node].is_engaged = true;
    }

    /// How many runs are queued, and how many more a guard or a pause holds back.
    pub fn waiting(&self) -> [usize; 2] {
        [self.jobs.len().saturating_sub(self.running + self.held_back.runs), self.held_back.runs]
    }

    /// Takes its worker and its node from the job, if it has them.
    pub fn vacate(&mut self, job: &mut Job, now: EngineTime) {
        if std::mem::take(&mut job.has_worker) {
            self.running -= 1;
            self.lanes[job.node].is_engaged = false;
            self.wake(job.node, now);
            // Most nodes of a fleet have no run, so an empty queue keeps no room.
            let queue = &mut self.lanes[job.node].queue;
            if queue.is_empty() {
                queue.shrink_to_fit();
            }
        }
    }

    /// The same for a job that goes on before the node's later ones.
    pub fn requeue(&mut self, mut job: Box<Job>, now: EngineTime) {
        let seq = job.run.seq;
        let node = job.node;
        if std::mem::take(&mut job.has_worker) {
            self.running -= 1;
            self.lanes[node].is_engaged = false;
        }
        self.put(job);
        self.enqueue(seq);
        self.wake(node, now);
    }

    /// When neither a hold nor a process keeps the node any longer.
    pub fn free_from(&self, node: NodeId) -> Option<EngineTime> {
        self.lanes[node].free_from()
    }

    pub fn held_until(&self, node: NodeId) -> Option<EngineTime> {
        self.lanes[node].held_until
    }

    pub fn process(&self, node: NodeId) -> Option<Process> {
        self.lanes[node].process
    }

    pub fn set_process(&mut self, node: NodeId, process: Option<Process>) {
        if self.lanes[node].process != process {
            self.lanes[node].process = process;
            self.changed_lanes.insert(node);
        }
    }

    pub fn hold(&mut self, node: NodeId, until: Option<EngineTime>) {
        if self.lanes[node].held_until != until {
            self.lanes[node].held_until = until;
            self.changed_lanes.insert(node);
        }
    }

    pub fn next_release(&self) -> Option<EngineTime> {
        self.holds.first().map(|(until, _)| *until)
    }

    pub fn release_holds(&mut self, now: EngineTime) {
        while let Some(&(until, node)) = self.holds.first().filter(|(until, _)| *until <= now) {
            self.holds.remove(&(until, node));
            // Nodes wake in the order of their last holds, as they do after a restart.
            match self.lanes.get_mut(node).and_then(|lane| lane.blocked_until(until)) {
                Some(later) => _ = self.holds.insert((later, node)),
                None => self.wake(node, now),
            }
        }
    }
}
