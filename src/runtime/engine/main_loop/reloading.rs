//! A new template takes over between two batches, and checkpoints are made there too.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::time::Instant;
use tracing::{error, info};

use super::MainLoop;
use crate::compile::Program;
use crate::decide::Stored;
use crate::format::{Command, Input, Progress, Reply};
use crate::runtime::engine::Client;
use crate::runtime::engine::effects::Recipient;
use crate::runtime::engine::startup::check_nothing_is_abandoned;
use crate::store::Urgency;

/// How long a reload waits for runs that the new template could not finish.
const TIMEOUT: Duration = Duration::from_secs(600);

pub struct Reload {
    pub program: Arc<Program>,
    pub client: Client,
    pub asked: Instant,
}

impl MainLoop {
    pub(super) fn ask_for_reload(&mut self, program: Arc<Program>, client: Client) {
        if let Some(obstacle) =
            self.core.obstacle_to(&program).filter(|_| program.bundle != self.core.program().bundle)
        {
            let line = format!("the old template goes on for now: {obstacle}");
            let _ = client.send(Reply::Progress(Progress { line, ended: 0, runs: 1 }));
        }
        if let Some(earlier) = self.reload.replace(Reload { program, client, asked: Instant::now() }) {
            let _ = earlier.client.send(Reply::Refused("a later reload took its place".to_owned()));
        }
    }

    /// Follows a commit.
    pub(super) async fn reload_if_possible(&mut self) -> Result<()> {
        let Some(Reload { program, asked, .. }) = &self.reload else { return Ok(()) };
        let is_new = program.bundle != self.core.program().bundle;
        if is_new && asked.elapsed() < TIMEOUT && self.core.obstacle_to(program).is_some() {
            return Ok(());
        }
        let Some(Reload { program, client, .. }) = self.reload.take() else { return Ok(()) };
        if let Some(Err(cause)) = is_new.then(|| self.change_template(program, true)) {
            let _ = client.send(Reply::Refused(format!("{cause:#}")));
            return Ok(());
        }
        let request_id = self.effects.request_id_for(Recipient::Client(client));
        self.take_logged_command(&Command::Reload, request_id)?;
        self.commit().await
    }

    /// Follows a commit. Unless it `adopts` new nodes, a deployment comes next.
    pub(super) fn change_template(&mut self, program: Arc<Program>, adopts: bool) -> Result<()> {
        if let Some(obstacle) = self.core.obstacle_to(&program) {
            bail!("the template has changed, and {obstacle}; try again when that has ended");
        }
        let stored = Stored { state: self.store.state()?, seen_ids: Vec::new() };
        if !adopts {
            check_nothing_is_abandoned(&stored, &program)?;
        }
        self.core = self.core.succeeded_by(program, stored.state, adopts);
        let template = self.core.header().template;
        self.batch.log(&Input::Reload { template, adopts });
        self.read_clock();
        if self.settings.is_serving {
            info!(template, "reloaded");
        }
        Ok(())
    }

    /// Follows a commit. A failure costs only the means to replay from here.
    pub(super) fn make_checkpoint_if_due(&mut self) {
        let now = self.core.header().now;
        let is_due = match self.store.needs_checkpoint(now.engine) {
            Urgency::None => false,
            Urgency::Due => self.core.is_at_rest(),
            Urgency::Overdue => true,
        };
        if !is_due {
            return;
        }
        let runtime_state = self.core.runtime_state();
        match self.store.make_checkpoint(&runtime_state, now) {
            Ok(()) => {
                self.batch.checkpoint = Some((runtime_state, now));
                self.batch.log(&Input::Checkpoint);
                self.core.handle_checkpoint();
            }
            Err(cause) => error!("cannot make a checkpoint: {cause:#}"),
        }
    }
}
