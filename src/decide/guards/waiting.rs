//! The runs that are held back, by what they wait for. Each goes by its `seq`, so the oldest is first.

use std::collections::{BTreeSet, VecDeque};

use crate::compile::GuardId;
use crate::format::EngineTime;
use crate::tosca::template::NodeId;

/// The two that end by themselves have the engine time of that.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    Approval(EngineTime),
    Cooldown(EngineTime),
    Pause,
    Deployment,
    Slot(GuardId),
}

#[derive(Default)]
pub struct WaitingRuns {
    all: BTreeSet<(Wait, u64)>,
    wanting_slots: BTreeSet<(GuardId, NodeId, u64)>,
    due: VecDeque<Due>,
}

/// A reason to look at waiting runs again.
pub enum Due {
    Freed(GuardId),
    Halted(GuardId),
    Run(u64),
}

impl WaitingRuns {
    pub fn insert(&mut self, wait: Wait, node: NodeId, seq: u64) {
        self.all.insert((wait, seq));
        if let Wait::Slot(guard) = wait {
            self.wanting_slots.insert((guard, node, seq));
        }
    }

    pub fn remove(&mut self, wait: Wait, node: NodeId, seq: u64) {
        self.all.remove(&(wait, seq));
        if let Wait::Slot(guard) = wait {
            self.wanting_slots.remove(&(guard, node, seq));
        }
    }

    pub fn waiting_for(&self, wait: Wait) -> impl Iterator<Item = u64> {
        self.all.range((wait, 0)..=(wait, u64::MAX)).map(|it| it.1)
    }

    pub fn first_on(&self, guard: GuardId, node: NodeId) -> Option<u64> {
        self.wanting_slots.range((guard, node, 0)..=(guard, node, u64::MAX)).next().map(|it| it.2)
    }

    pub fn deadline(&self) -> Option<EngineTime> {
        self.next_to_end().map(|it| it.0)
    }

    /// Takes out one run whose approval or cooldown has run out.
    pub fn expire_next(&mut self, now: EngineTime) -> Option<(Wait, u64)> {
        let (_, entry) = self.next_to_end().filter(|(until, _)| *until <= now)?;
        self.all.take(&entry)
    }

    pub fn note(&mut self, due: Due) {
        self.due.push_back(due);
    }

    pub fn try_again(&mut self, wait: Wait) {
        let runs: Vec<u64> = self.waiting_for(wait).collect();
        self.due.extend(runs.into_iter().map(Due::Run));
    }

    pub fn next_due(&mut self) -> Option<Due> {
        self.due.pop_front()
    }

    fn next_to_end(&self) -> Option<(EngineTime, (Wait, u64))> {
        let firsts = [self.all.first()?]
            .into_iter()
            .chain(self.all.range((Wait::Cooldown(EngineTime::MIN), 0)..).next());
        let with_end = |entry: &(Wait, u64)| match entry.0 {
            Wait::Approval(until) | Wait::Cooldown(until) if until.0 < i64::MAX => Some((until, *entry)),
            _ => None,
        };
        firsts.filter_map(with_end).min()
    }
}
