//! This engine's copy of a service: its store, and what the API shows of it.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::service_replica::Seat;
use crate::compile::Program;
use crate::format::{AttributeRecord, Header, Mark, Position, Sealed};
use crate::graph::{Live, View};
use crate::runtime::engine::Handle;
use crate::store::Store;

pub struct Replica {
    pub store: Store,
    pub mark: Option<Mark>,
    pub header: Header,
    /// Where the last owner has come to in the stream of inputs.
    pub position: Option<Position>,
    shown: Option<(Arc<Program>, Live)>,
    front: Handle,
}

impl Replica {
    pub fn open(seat: &Seat) -> Result<Self> {
        let mut store = Store::open(&seat.owner, seat.member.settings.duplicate_window)?;
        store.set_retention(seat.member.retention)?;
        let (mark, position, front) = (store.mark()?, store.any_position()?, seat.front.clone());
        let mut replica = Self { store, mark, header: Header::default(), position, shown: None, front };
        replica.show_all().map(|()| replica)
    }

    pub fn restore(&mut self, seat: &Seat, snapshot: &Path) -> Result<()> {
        seat.owner.restore_snapshot(snapshot).context("cannot restore the cluster's snapshot")?;
        *self = Self::open(seat)?;
        Ok(())
    }

    pub fn program(&self) -> Option<&Arc<Program>> {
        self.shown.as_ref().map(|it| &it.0)
    }

    pub fn apply(&mut self, commit: &Sealed, mark: Mark) -> Result<()> {
        let (changes, history) = self.store.follow(commit, mark).context("cannot write to the store")?;
        (self.mark, self.header) = (Some(mark), changes.header);
        self.position = changes.position.clone().or(self.position.take());
        self.front.feed.add(&history);
        let Some((program, live)) = self.shown.as_mut().filter(|_| changes.template.is_none()) else {
            self.store.absorb(changes, history);
            return self.show_all();
        };
        changes.forgotten.iter().filter_map(|it| program.graph.keyed(it)).for_each(|it| _ = live.forget(it));
        restore(program, live, changes.attributes.iter().cloned());
        self.front.view.update(View::new(&program.graph, live), &changes);
        self.store.absorb(changes, history);
        Ok(())
    }

    pub fn catch_up(&mut self) -> Result<()> {
        self.store.catch_up().context("cannot update the store's tables")?;
        self.store.used_bytes().map(|bytes| self.front.metrics.store_bytes.set(bytes))
    }

    fn show_all(&mut self) -> Result<()> {
        let state = self.store.state()?;
        self.header = state.header;
        let Some(bundle) = state.template else { return Ok(()) };
        let program = match self.front.view.program().filter(|it| it.bundle == bundle) {
            Some(program) => program,
            None => Arc::new(Program::for_running(bundle, &self.front.instance.shelves())?),
        };
        let mut live = Live::new(&program.graph, program.names.clone());
        restore(&program, &mut live, state.attributes);
        self.front.view.rebuild(&program, View::new(&program.graph, &live));
        self.front.metrics.template.set(state.header.template as i64);
        self.shown = Some((program, live));
        Ok(())
    }
}

/// The owner records a value that no longer fits, and treats it as unset too.
fn restore(program: &Program, live: &mut Live, records: impl IntoIterator<Item = AttributeRecord>) {
    for record in records {
        let _ = program.graph.keyed(&record.node).map(|node| live.restore(&program.graph, node, record));
    }
}
