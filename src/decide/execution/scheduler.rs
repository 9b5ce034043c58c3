//! Who runs next: runs on one node go in order, and different nodes go side by side.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::jobs::{Job, JobKind};
use crate::format::Process;
use crate::tosca::template::{EntityId, NodeId};

/// With this many runs waiting, or this much data of theirs, outside events wait in their source.
const FULL_RUNS: usize = 10_000;
const FULL_BYTES: usize = 64 << 20;
/// Events that cannot be left in a source are dropped, with a record, past this many runs.
const MAX_RUNS: usize = 500_000;

/// Runs that a guard or a pause holds back may wait for days, so they hold no source back. Past this
/// many, or this much data of theirs, guarded triggers fire no more.
const MAX_HELD_RUNS: usize = 100_000;
const MAX_HELD_BYTES: usize = 256 << 20;

pub struct Scheduler {
    /// By the run's `seq`. A tree moves what it holds, and a job is large.
    pub jobs: BTreeMap<u64, Box<Job>>,
    pub changed: BTreeSet<u64>,
    /// Nodes and relationships whose record must be stored again.
    pub changed_records: BTreeSet<EntityId>,
    pub running: usize,
    pub is_stopping: bool,
    lanes: Vec<Lane>,
    ready: VecDeque<NodeId>,
    holds: BTreeSet<(i64, NodeId)>,
    queued: Load,
    held_back: Load,
}

#[derive(Default)]
struct Load {
    runs: usize,
    bytes: usize,
}

#[derive(Clone, Default)]
struct Lane {
    queue: VecDeque<u64>,
    /// It is running a job, or is in the list of ready lanes.
    is_engaged: bool,
    held_until: Option<i64>,
    process: Option<Process>,
}

impl Lane {
    fn free_from(&self) -> Option<i64> {
        self.held_until.max(self.process.map(|it| it.until))
    }
}

impl Scheduler {
    pub fn new(nodes: usize) -> Self {
        Self {
            jobs: BTreeMap::new(),
            changed: BTreeSet::new(),
            changed_records: BTreeSet::new(),
            running: 0,
            is_stopping: false,
            lanes: vec![Lane::default(); nodes],
            ready: VecDeque::new(),
            holds: BTreeSet::new(),
            queued: Load::default(),
            held_back: Load::default(),
        }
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
                "over the limit of {MAX_HELD_RUNS} runs, or {} MiB of their data, that guards hold back",
                MAX_HELD_BYTES >> 20
            )
        })
    }

    fn load_of(&mut self, job: &Job) -> Option<&mut Load> {
        let load = if job.waits.is_some() { &mut self.held_back } else { &mut self.queued };
        (!matches!(job.kind, JobKind::Lifecycle)).then_some(load)
    }

    pub fn put(&mut self, job: Box<Job>) {
        if let Some(load) = self.load_of(&job) {
            load.runs += 1;
            load.bytes += job.frame.data.len();
        }
        self.changed.insert(job.run.seq);
        self.jobs.insert(job.run.seq, job);
    }

    /// Takes a job out to work on it. Put it back unless it ends.
    pub fn take(&mut self, seq: u64) -> Option<Box<Job>> {
        let job = self.jobs.remove(&seq)?;
        if let Some(load) = self.load_of(&job) {
            load.runs -= 1;
            load.bytes -= job.frame.data.len();
        }
        Some(job)
    }

    /// A job that has begun goes on before the node's later ones.
    pub fn enqueue(&mut self, node: NodeId, seq: u64, has_begun: bool) {
        let queue = &mut self.lanes[node].queue;
        let at =
            if has_begun { queue.iter().take_while(|earlier| **earlier < seq).count() } else { queue.len() };
        queue.insert(at, seq);
    }

    pub fn dequeue(&mut self, node: NodeId, seq: u64) {
        self.lanes[node].queue.retain(|it| *it != seq);
    }

    /// Lets the node's next run start, now or when its hold ends.
    pub fn wake(&mut self, node: NodeId, now: i64) {
        let lane = &mut self.lanes[node];
        if lane.is_engaged || lane.queue.is_empty() {
            return;
        }
        if let Some(until) = lane.free_from().filter(|until| *until > now) {
            self.holds.insert((until, node));
        } else {
            lane.is_engaged = true;
            self.ready.push_back(node);
        }
    }

    /// The next job to start, if a worker is free. Its lane stays engaged until [`Self::vacate`].
    pub fn next(&mut self, workers: usize) -> Option<Box<Job>> {
        while self.running < workers && !self.is_stopping {
            let node = self.ready.pop_front()?;
            // A cancelled job leaves its number in the queue.
            while let Some(seq) = self.lanes[node].queue.pop_front() {
                if let Some(job) = self.take(seq) {
                    self.running += 1;
                    return Some(job);
                }
            }
            self.lanes[node].is_engaged = false;
        }
        None
    }

    pub fn has_ready_lanes(&self) -> bool {
        !self.ready.is_empty()
    }

    /// For a job that is running already.
    pub fn occupy(&mut self, node: NodeId) {
        self.running += 1;
        self.lanes[node].is_engaged = true;
    }

    /// How many runs are queued, and how many more a guard or a pause holds back.
    pub fn waiting(&self) -> [usize; 2] {
        [self.jobs.len().saturating_sub(self.running + self.held_back.runs), self.held_back.runs]
    }

    pub fn vacate(&mut self, node: NodeId, now: i64) {
        self.running -= 1;
        self.lanes[node].is_engaged = false;
        self.wake(node, now);
    }

    /// When neither a hold nor a process keeps the node any longer.
    pub fn free_from(&self, node: NodeId) -> Option<i64> {
        self.lanes[node].free_from()
    }

    pub fn held_until(&self, node: NodeId) -> Option<i64> {
        self.lanes[node].held_until
    }

    pub fn process(&self, node: NodeId) -> Option<Process> {
        self.lanes[node].process
    }

    pub fn set_process(&mut self, node: NodeId, process: Option<Process>) {
        if std::mem::replace(&mut self.lanes[node].process, process) != process {
            self.changed_records.insert(node);
        }
    }

    pub fn hold(&mut self, node: NodeId, until: Option<i64>) {
        if std::mem::replace(&mut self.lanes[node].held_until, until) != until {
            self.changed_records.insert(node);
        }
    }

    pub fn next_release(&self) -> Option<i64> {
        self.holds.first().map(|(until, _)| *until)
    }

    pub fn release_holds(&mut self, now: i64) {
        while let Some(&(until, node)) = self.holds.first().filter(|(until, _)| *until <= now) {
            self.holds.remove(&(until, node));
            self.wake(node, now);
        }
    }
}
