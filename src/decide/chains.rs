//! How deep and how wide a chain of triggers that raise each other has grown.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::RequestId;
use crate::format::{EngineTime, Run};
use crate::value::Text;

/// The most triggers in a row that may each raise the next.
const MAX_DEPTH: u32 = 8;
/// The most runs and recorded inactions that may follow from the runs and writes of one event,
/// unless so many for each node are more.
const MAX_BREADTH: usize = 50_000;
const BREADTH_FOR_EACH_NODE: usize = 4;
/// Past this many chains, the narrower half is forgotten.
const MOST_CHAINS: usize = 65_536;
/// An operation's event may arrive just after its run ends. A service that the run started
/// inherits the run's id too, and what it sends later than this begins a chain of its own.
const LINGER_MS: i64 = 2_000;

/// What led to an event.
#[derive(Clone, Copy)]
pub struct Chain {
    pub depth: u32,
    /// The same for all that follows from one outside event.
    pub root: u64,
    pub request_id: Option<RequestId>,
    /// It began with an event of the engine's that is about no node, so its notices raise no further event.
    pub is_quiet: bool,
}

#[derive(Default)]
pub struct CausationDepths {
    /// The chains that events from the operations of these runs belong to.
    senders: HashMap<Text, Chain>,
    ended: VecDeque<(EngineTime, Text)>,
    breadths: HashMap<u64, usize>,
    last_root: u64,
}

impl CausationDepths {
    pub fn enter(&mut self, run: &Run, chain: Chain) {
        self.senders.insert(run.id.clone(), chain);
    }

    pub fn leave(&mut self, run: &Run, now: EngineTime) {
        if self.senders.contains_key(&run.id) {
            self.ended.push_back((now + LINGER_MS, run.id.clone()));
        }
    }

    pub fn expire(&mut self, now: EngineTime) {
        while let Some((_, id)) = self.ended.front().filter(|(until, _)| *until <= now) {
            self.senders.remove(id);
            self.ended.pop_front();
        }
    }

    /// The chain of an event that this run's operation has sent, or else a new one.
    pub fn chain_after(&mut self, run: Option<&str>, request_id: Option<RequestId>) -> Chain {
        self.last_root += 1;
        let new = Chain { depth: 0, root: self.last_root, request_id, is_quiet: false };
        run.and_then(|id| self.senders.get(id)).map_or(new, |chain| Chain { request_id, ..*chain })
    }

    pub fn is_quiet(&self, run: &str) -> bool {
        self.senders.get(run).is_some_and(|it| it.is_quiet)
    }

    pub fn count(&mut self, chain: Chain, work: usize) {
        if work == 0 {
            return;
        }
        if self.breadths.len() >= MOST_CHAINS {
            let mut widest: Vec<(u64, usize)> = self.breadths.drain().collect();
            widest.sort_unstable_by_key(|(root, breadth)| std::cmp::Reverse((*breadth, *root)));
            self.breadths.extend(widest.into_iter().take(MOST_CHAINS / 2));
        }
        *self.breadths.entry(chain.root).or_default() += work;
    }

    /// Why the chain may not go on, in a service of so many nodes.
    pub fn limit_met(&self, chain: Chain, nodes: usize) -> Option<String> {
        let most = MAX_BREADTH.max(BREADTH_FOR_EACH_NODE * nodes);
        if chain.depth >= MAX_DEPTH {
            return Some(format!("triggers raised each other up to the depth limit of {MAX_DEPTH}"));
        }
        self.breadths.get(&chain.root).filter(|breadth| **breadth >= most)?;
        Some(format!("triggers raised each other up to the limit of {most} runs that follow from one event"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn breadth_is_counted_for_each_outside_event_and_grows_with_the_service() {
        let mut chains = CausationDepths::default();
        let wide = chains.chain_after(None, None);
        let other = chains.chain_after(None, None);
        chains.count(wide, MAX_BREADTH - 1);
        assert!(chains.limit_met(wide, 10).is_none());
        for _ in 0..2 * MOST_CHAINS {
            let narrow = chains.chain_after(None, None);
            chains.count(narrow, 1);
        }
        chains.count(Chain { depth: 3, ..wide }, 1);
        assert!(chains.limit_met(wide, 10).is_some());
        assert!(chains.limit_met(other, 10).is_none() && chains.limit_met(wide, 100_000).is_none());
    }
}
