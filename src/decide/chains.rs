//! How deep an event lies in a chain of triggers that raise each other.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::RequestId;
use crate::format::Run;
use crate::value::Text;

/// The most triggers in a row that may each raise the next.
pub const MAX_DEPTH: u32 = 8;
/// An operation's event may arrive just after its run ends. A service that the run started
/// inherits the run's id too, and what it sends later than this begins a chain of its own.
const LINGER_MS: i64 = 2_000;

/// What led to an event.
#[derive(Clone, Copy)]
pub struct Chain {
    pub depth: u32,
    pub request_id: Option<RequestId>,
}

/// The depths of the runs whose operations may be sending events from outside.
#[derive(Default)]
pub struct CausationDepths {
    depths: HashMap<Text, u32>,
    ended: VecDeque<(i64, Text)>,
}

impl CausationDepths {
    pub fn enter(&mut self, run: &Run) {
        self.depths.insert(run.id.clone(), run.depth);
    }

    pub fn leave(&mut self, run: &Run, now: i64) {
        self.ended.push_back((now + LINGER_MS, run.id.clone()));
    }

    pub fn expire(&mut self, now: i64) {
        while let Some((_, id)) = self.ended.front().filter(|(until, _)| *until <= now) {
            self.depths.remove(id);
            self.ended.pop_front();
        }
    }

    pub fn depth_after(&self, run: Option<&str>) -> u32 {
        run.and_then(|id| self.depths.get(id)).map_or(0, |depth| depth + 1)
    }
}
