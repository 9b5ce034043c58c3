//! This engine's copy of a service: its store, and what the API shows of it.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::service_replica::ServiceReplica;
use crate::compile::Program;
use crate::decide::ReadyState;
use crate::format::{EncodedCommit, Header, Mark, Position};
use crate::runtime::engine::Handle;
use crate::store::Store;

pub struct LocalCopy {
    pub store: Store,
    pub mark: Option<Mark>,
    pub header: Header,
    /// Where the last owner has come to in the stream of inputs.
    pub position: Option<Position>,
    /// `None` until the service has a template.
    pub ready_state: Option<ReadyState>,
    front: Handle,
}

impl LocalCopy {
    pub fn open(service_replica: &ServiceReplica) -> Result<Self> {
        let mut store =
            Store::open(&service_replica.owner, service_replica.member.settings.duplicate_window)?;
        store.set_retention(service_replica.member.retention)?;
        let mark = store.mark()?;
        let position = store.any_position()?;
        let front = service_replica.front.clone();
        let mut local_copy =
            Self { store, mark, header: Header::default(), position, ready_state: None, front };
        local_copy.show_all().map(|()| local_copy)
    }

    pub fn restore(&mut self, service_replica: &ServiceReplica, snapshot: &Path) -> Result<()> {
        service_replica.owner.restore_snapshot(snapshot).context("cannot restore the cluster's snapshot")?;
        *self = Self::open(service_replica)?;
        Ok(())
    }

    pub fn program(&self) -> Option<&Arc<Program>> {
        self.ready_state.as_ref().map(|it| &it.template)
    }

    pub fn apply(&mut self, commit: &EncodedCommit, mark: Mark) -> Result<()> {
        let (changes, history) = self.store.follow(commit, mark).context("cannot write to the store")?;
        self.mark = Some(mark);
        self.header = changes.header;
        self.position = changes.position.clone().or(self.position.take());
        self.front.feed.add(&history);
        let Some(ready_state) = self.ready_state.as_mut().filter(|_| changes.template.is_none()) else {
            self.store.absorb(changes, history);
            return self.show_all();
        };
        ready_state.follow(&changes, &history)?;
        self.front.view.update(ready_state.replica.view(), &changes);
        self.store.absorb(changes, history);
        Ok(())
    }

    pub fn catch_up(&mut self) -> Result<()> {
        self.store.catch_up().context("cannot update the store's tables")?;
        self.store.used_bytes().map(|bytes| self.front.metrics.store_bytes.set(bytes))
    }

    fn show_all(&mut self) -> Result<()> {
        // Two states of a large fleet would take much memory.
        self.ready_state = None;
        let mut state = self.store.state()?;
        self.header = state.header;
        let Some(bundle) = state.template.take() else { return Ok(()) };
        let program = match self.front.view.program().filter(|it| it.bundle == bundle) {
            Some(program) => program,
            None => Arc::new(Program::for_running(bundle, &self.front.instance.artifact_caches())?),
        };
        self.front.metrics.template.set(state.header.template as i64);
        let ready_state = self.ready_state.insert(ReadyState::new(program.clone(), state));
        self.front.view.rebuild(&program, ready_state.replica.view());
        Ok(())
    }
}
