//! Commands, each with its audit record in the same commit.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::MainLoop;
use crate::compile::Program;
use crate::decide::Stored;
use crate::format::{AuditRecord, Bundle, Command, Reply, Requester};
use crate::runtime::engine::Client;
use crate::runtime::engine::recipients::Recipient;
use crate::runtime::engine::startup::check_no_brake_is_lost;
use crate::store::Store;

impl MainLoop {
    pub(super) async fn take_command(
        &mut self,
        mut command: Command,
        template: Option<Bundle>,
        requester: Option<Requester>,
        client: Client,
    ) -> Result<()> {
        let template = template.filter(|bundle| *bundle != self.core.template().bundle);
        let reads_store = match &command {
            Command::Intervene { run, .. } => self.core.open_run(run).is_none(),
            other => template.is_some() || matches!(other, Command::Update { .. }),
        };
        let prepared = if reads_store {
            self.commit().await?;
            let store = &mut self.committer().await?.store;
            self.prepare(&mut command, template, store)
        } else {
            Ok(())
        };
        if let Command::NoteRefusals { audit, .. } = &mut command {
            self.batch.audit.append(audit);
        }
        self.conclude(&command, prepared, requester, client)
    }

    /// Does what the core cannot. A failure refuses the command.
    fn prepare(&mut self, command: &mut Command, template: Option<Bundle>, store: &mut Store) -> Result<()> {
        let artifact_caches = self.handle.instance.artifact_caches();
        if let Some(bundle) = template {
            self.change_template(Arc::new(Program::for_running(bundle, &artifact_caches)?), false, store)?;
        }
        match command {
            // Nothing is taken down for a template that cannot run here.
            Command::Update { template, .. } => {
                let program = Program::for_running(Bundle::clone(template), &artifact_caches)?;
                check_no_brake_is_lost(&Stored::of(store.state()?), &program)?;
                self.update = Some(program.into());
            }
            Command::Intervene { run, ended, .. } if self.core.open_run(run).is_none() => {
                *ended = store.ended_run(run).context("cannot read the run")?.map(Box::new);
            }

            _ => {}
        }
        Ok(())
    }

    /// Hands the command to the core, unless it has been refused already.
    pub(super) fn conclude(
        &mut self,
        command: &Command,
        prepared: Result<()>,
        requester: Option<Requester>,
        client: Client,
    ) -> Result<()> {
        let request_id = self.recipients.request_id_for(Recipient::Client(client));
        let refusal = match prepared {
            Ok(()) => {
                self.batch.take_command(command, request_id, &mut self.core)?;
                self.core.refusal_of(request_id).map(str::to_owned)
            }
            Err(cause) => {
                self.batch.replies.push((request_id, Reply::conflict(&cause)));
                Some(format!("{cause:#}"))
            }
        };
        self.batch.audit.extend(
            requester
                .map(|it| AuditRecord { refusal, ..AuditRecord::of(self.clock.now().wall, it, command) }),
        );
        Ok(())
    }
}
