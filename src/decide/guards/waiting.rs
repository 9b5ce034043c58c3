//! The runs that are held back, by what they wait for. Each goes by its `seq`, so the oldest is first.

use std::collections::{BTreeSet, VecDeque};

use super::Pool;
use crate::compile::GuardId;
use crate::format::EngineTime;
use crate::tosca::template::NodeId;

/// Those that end by themselves have the engine time of that.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    Approval(EngineTime),
    Cooldown(EngineTime),
    Settling(EngineTime),
    Pause,
    Deployment,
    /// That of its node, which is missing.
    Return,
    Upstream(GuardId, NodeId),
    Storm(GuardId),
    /// The run of its trigger that came before it on the node.
    EarlierRun,
    /// One of its own steps, such as a `verify`. It is not at the gate.
    Step,
    Slot(Pool),
}

#[derive(Default)]
pub struct WaitingRuns {
    all: BTreeSet<(Wait, u64)>,
    wanting_slots: BTreeSet<(GuardId, NodeId, u64)>,
    /// Those that a `storm` or a `root_cause` holds, or that settle.
    standing_down: BTreeSet<(NodeId, u64)>,
    due: VecDeque<Due>,
}

/// A reason to look at waiting runs again.
pub enum Due {
    Freed(Pool),
    Halted(Pool),
    Run(u64),
    /// An obstacle may have come or gone.
    Review(u64),
    /// A restored run has steps to take that need no worker.
    GoOn(u64),
}

impl Wait {
    pub fn is_obstacle(&self) -> bool {
        matches!(self, Self::Upstream(..) | Self::Storm(_))
    }

    pub fn stands_down(&self) -> bool {
        self.is_obstacle() || matches!(self, Self::Settling(_))
    }

    fn end(&self) -> Option<EngineTime> {
        match self {
            Self::Approval(until) | Self::Cooldown(until) | Self::Settling(until) => {
                Some(*until).filter(|it| it.0 < i64::MAX)
            }
            _ => None,
        }
    }
}

impl WaitingRuns {
    pub fn insert(&mut self, wait: &Wait, node: NodeId, seq: u64) {
        self.all.insert((wait.clone(), seq));
        if let Wait::Slot(pool) = wait {
            self.wanting_slots.insert((pool.guard, node, seq));
        } else if wait.stands_down() {
            self.standing_down.insert((node, seq));
        }
    }

    pub fn remove(&mut self, wait: &Wait, node: NodeId, seq: u64) {
        self.all.remove(&(wait.clone(), seq));
        if let Wait::Slot(pool) = wait {
            self.wanting_slots.remove(&(pool.guard, node, seq));
        } else if wait.stands_down() {
            self.standing_down.remove(&(node, seq));
        }
    }

    pub fn waiting_for(&self, wait: &Wait) -> impl Iterator<Item = u64> + use<'_> {
        self.all.range((wait.clone(), 0)..=(wait.clone(), u64::MAX)).map(|it| it.1)
    }

    pub fn first_on(&self, guard: GuardId, node: NodeId) -> Option<u64> {
        self.wanting_slots.range((guard, node, 0)..=(guard, node, u64::MAX)).next().map(|it| it.2)
    }

    /// The guard's pools in which a run waits for a slot.
    pub fn wanted_pools(&self, guard: GuardId) -> BTreeSet<Pool> {
        let waits = self.all.range((Wait::Slot(Pool { guard, group: None }), 0)..);
        let pools = waits.filter_map(|(wait, _)| if let Wait::Slot(pool) = wait { Some(pool) } else { None });
        pools.take_while(|it| it.guard == guard).cloned().collect()
    }

    /// Those that stand down on this node, or on any.
    pub fn standing_down(&self, node: Option<NodeId>) -> impl Iterator<Item = u64> {
        let (first, last) = node.map_or((NodeId::FIRST, NodeId::LAST), |it| (it, it));
        self.standing_down.range((first, 0)..=(last, u64::MAX)).map(|it| it.1)
    }

    pub fn deadline(&self) -> Option<EngineTime> {
        self.next_to_end().map(|it| it.0)
    }

    /// Takes out one run whose wait has run out.
    pub fn expire_next(&mut self, now: EngineTime) -> Option<(Wait, u64)> {
        let entry = self.next_to_end().filter(|(until, _)| *until <= now)?.1.clone();
        self.all.take(&entry)
    }

    pub fn note(&mut self, due: Due) {
        self.due.push_back(due);
    }

    pub fn note_freed(&mut self, pools: impl IntoIterator<Item = Pool>) {
        self.due.extend(pools.into_iter().map(Due::Freed));
    }

    pub fn try_again(&mut self, wait: &Wait) {
        let runs: Vec<u64> = self.waiting_for(wait).collect();
        self.due.extend(runs.into_iter().map(Due::Run));
    }

    pub fn next_due(&mut self) -> Option<Due> {
        self.due.pop_front()
    }

    fn next_to_end(&self) -> Option<(EngineTime, &(Wait, u64))> {
        self.all.first()?;
        let firsts = [Wait::Approval, Wait::Cooldown, Wait::Settling]
            .into_iter()
            .filter_map(|kind| self.all.range((kind(EngineTime::MIN), 0)..).next());
        firsts.filter_map(|entry| Some((entry.0.end()?, entry))).min()
    }
}
