//! A new template takes over between two batches, and checkpoints are made there too.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use tokio::time::Instant;
use tracing::{error, info};

use super::{MainLoop, Phase};
use crate::compile::Program;
use crate::decide::{self, Stored};
use crate::format::{Bundle, Command, Input, Progress, Reply, Requester};
use crate::runtime::engine::Client;
use crate::runtime::engine::batch::NO_CLIENT;
use crate::runtime::engine::startup::check_nothing_is_abandoned;
use crate::store::{Store, Urgency};
use crate::tosca::template::artifacts;

/// How long a reload waits for runs that the new template could not finish.
const TIMEOUT: Duration = Duration::from_secs(600);

pub struct Reload {
    pub program: Arc<Program>,
    pub requester: Option<Requester>,
    pub client: Client,
    pub asked: Instant,
}

impl MainLoop {
    pub(super) fn ask_for_reload(
        &mut self,
        program: Arc<Program>,
        requester: Option<Requester>,
        client: Client,
    ) -> Result<()> {
        if let Some(obstacle) =
            self.core.obstacle_to(&program).filter(|_| program.bundle != self.core.template().bundle)
        {
            let line = format!("the old template goes on for now: {obstacle}");
            let _ = client.send(Reply::Progress(Progress { line, ended: 0, runs: 1 }));
        }
        match self.reload.replace(Reload { program, requester, client, asked: Instant::now() }) {
            Some(earlier) => self.conclude(
                &Command::Reload,
                Err(anyhow!("a later reload took its place")),
                earlier.requester,
                earlier.client,
            ),
            None => Ok(()),
        }
    }

    /// Follows a commit. Operations get a secret as its file has it now.
    pub(super) async fn renew_secrets(&mut self) -> Result<()> {
        if self.core.has_deployment() || !self.core.template().has_outdated_secrets() {
            return Ok(());
        }
        let store = &self.committer().await?.store;
        let bundle = self.core.template().bundle.clone();
        let program = Program::for_running(bundle, &self.handle.instance.artifact_caches());
        if let Err(cause) = program.and_then(|it| self.change_template(Arc::new(it), false, store)) {
            error!("a secret has changed, but the old one goes on: {cause:#}");
        }
        Ok(())
    }

    /// Follows a commit.
    pub(super) async fn reload_if_possible(&mut self) -> Result<()> {
        let Some(Reload { program, asked, .. }) = &self.reload else { return Ok(()) };
        let is_new = program.bundle != self.core.template().bundle;
        if is_new && asked.elapsed() < TIMEOUT && self.core.obstacle_to(program).is_some() {
            return Ok(());
        }
        let Some(Reload { program, requester, client, .. }) = self.reload.take() else { return Ok(()) };
        let changed = if is_new {
            let store = &self.committer().await?.store;
            self.change_template(program, true, store)
        } else {
            Ok(())
        };
        self.conclude(&Command::Reload, changed, requester, client)?;
        self.commit().await
    }

    /// Follows a commit. An update changes to its template once it has undeployed what that replaces.
    pub(super) async fn update_if_possible(&mut self) -> Result<()> {
        let Some(bundle) = self.core.awaited_template().filter(|_| self.phase != Phase::Stopping) else {
            return Ok(());
        };
        let program = match self.update.take().filter(|it| it.bundle == **bundle) {
            Some(program) => Ok(program),
            None => Program::for_running(Bundle::clone(bundle), &self.handle.instance.artifact_caches())
                .map(Arc::new),
        };
        let changed = match program {
            Ok(program) if program.bundle == self.core.template().bundle => Ok(()),
            Ok(program) if self.core.obstacle_to(&program).is_some() && self.core.running() > 0 => {
                self.update = Some(program);
                return Ok(());
            }
            program => {
                let store = &self.committer().await?.store;
                program.and_then(|it| self.change_template(it, false, store))
            }
        };
        let refusal = changed.err().map(|cause| format!("{cause:#}"));
        if let Some(cause) = refusal.as_ref().filter(|_| self.settings.is_serving) {
            error!("the update was not finished: {cause}");
        }
        self.batch.take_command(&Command::FinishUpdate { refusal }, NO_CLIENT, &mut self.core)?;
        self.commit().await
    }

    /// Follows a change of template, once no operation can be using them. Those that made a node stay while it does.
    pub(super) fn remove_old_artifacts(&mut self, store: &mut Store) -> Result<()> {
        let is_quiet = self.core.running() == 0
            && !self.core.has_earlier_versions()
            && self.reload.is_none()
            && !self.core.has_deployment();
        if !is_quiet || !std::mem::take(&mut self.may_have_old_artifacts) {
            return Ok(());
        }
        let mut needed = vec![self.core.template().bundle.clone()];
        for version in self.core.creating_versions() {
            needed.extend(store.template(version)?);
        }
        artifacts::keep_caches_of(&needed, &self.handle.instance.artifact_caches())
    }

    /// Follows a commit. Unless it `adopts` new nodes, a deployment comes next.
    pub(super) fn change_template(
        &mut self,
        program: Arc<Program>,
        adopts: bool,
        store: &Store,
    ) -> Result<()> {
        if let Some(obstacle) = self.core.obstacle_to(&program) {
            bail!("the template has changed, and {obstacle}; try again when that has ended");
        }
        let stored = Stored::of(store.state()?);
        check_nothing_is_abandoned(&stored, &program)?;
        // They may have been removed as old ones since it was compiled.
        artifacts::cache_artifacts(&program.bundle, &self.handle.instance.artifact_caches())?;
        self.may_have_old_artifacts |= self.core.template().bundle.artifacts.is_some();
        self.core = self.core.succeeded_by(program, stored.state, adopts);
        let template = self.core.header().template;
        self.batch.log(&Input::Reload { template, adopts });
        self.read_clock();
        if self.settings.is_serving {
            info!(template, "reloaded");
        }
        Ok(())
    }

    pub(super) fn is_checkpoint_due(&self, store: &Store) -> bool {
        let header = self.core.header();
        match store.needs_checkpoint(header.now.engine, header.decisions) {
            Urgency::None => false,
            Urgency::Due => self.core.is_at_rest(),
            Urgency::Overdue => true,
        }
    }

    /// Follows a commit. A failure costs only the means to replay from here.
    pub(super) fn make_checkpoint_if_due(&mut self, store: &mut Store) {
        if !self.is_checkpoint_due(store) {
            return;
        }
        let now = self.core.header().now;
        let runtime_state = self.core.runtime_state();
        match store.make_checkpoint(&runtime_state, now) {
            Ok(()) => {
                self.batch.checkpoint = Some((runtime_state, now));
                self.batch.log(&Input::Checkpoint);
                self.core.apply(decide::Input::Checkpoint);
            }
            Err(cause) => error!("cannot make a checkpoint: {cause:#}"),
        }
    }
}
