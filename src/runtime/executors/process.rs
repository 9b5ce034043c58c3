//! An operation as a local process.

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::Signal;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::task::spawn_blocking;

use super::capture::Capture;
use super::group::Group;
use super::outputs::{outputs_in, read_outputs};
use super::staging::{StagingDir, base_name};
use super::{Dispatcher, environment, launch};
use crate::format::{Status, StepOrder, StepResult};
use crate::tosca::template::artifacts::in_cache;

/// How long a process has to clean up between SIGTERM and SIGKILL.
const TERMINATION_GRACE: Duration = Duration::from_secs(1);

impl Dispatcher {
    pub(super) async fn run_process(&self, order: &StepOrder, file: &Path) -> Result<StepResult> {
        let files = self.folder_for_step()?;
        let event_file = files.path().join("event");
        let outputs_file = files.path().join("outputs");
        std::fs::write(&event_file, launch::event_file(&order.data))?;
        std::fs::write(&outputs_file, "")?;
        // In a cluster no engine uses the template's own folder, so that a lack shows before a takeover.
        let mut folder = order.location.folder.clone();
        if let Some(artifact_cache) = &order.location.artifact_cache {
            folder = in_cache(artifact_cache, &folder);
            std::fs::create_dir_all(&folder)?;
        } else if let Some(own) = file.parent().filter(|_| !folder.is_dir()) {
            folder = own.to_owned();
        }
        // With dependencies it finds them beside itself, as it would on another host.
        let mut file = file.to_owned();
        if !order.dependencies.is_empty() {
            folder = files.path().join("files");
            std::fs::create_dir(&folder)?;
            let staging_dir = StagingDir::of(order, &file)?;
            let place = folder.clone();
            spawn_blocking(move || staging_dir.unpack_in(&place)).await??;
            file = folder.join(&*base_name(&file));
        }
        let mut words = launch::interpreter_of(&file)?.into_iter().map(PathBuf::from).chain([file]);
        let mut command = Command::from(environment::command(words.next().unwrap_or_default()));
        for (name, value) in launch::variables(order, &order.inputs)? {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
            .args(words)
            .env("CUELIGHT_EVENT_FILE", &event_file)
            .env("CUELIGHT_OUTPUTS", &outputs_file)
            .current_dir(folder);
        let missing = format!("cannot run {}", command.as_std().get_program().display());
        let mut result = self.run_command(order, command, &missing).await?;
        if result.status == Status::Succeeded {
            let text = read_outputs(&outputs_file).context("cannot read CUELIGHT_OUTPUTS");
            match text.and_then(|text| outputs_in(&text)) {
                Ok(outputs) => result.outputs = outputs,
                Err(error) => (result.status, result.reason) = (Status::Failed, Some(format!("{error:#}"))),
            }
        }
        Ok(result)
    }

    /// Runs it in a process group of its own. `missing` is what to say when it cannot be started.
    pub(super) async fn run_command(
        &self,
        order: &StepOrder,
        mut command: Command,
        missing: &str,
    ) -> Result<StepResult> {
        let group = self.idle_groups.take_or_start(&self.owner.lock).context("cannot start /bin/sh")?;
        let (reader, writer) = std::io::pipe()?;
        command
            .env("CUELIGHT_INSTANCE_PATH", self.owner.instance.folder())
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .process_group(group.id());
        if let Err(result) = self.wait_for_lease().await {
            return Ok(result);
        }
        let mut output =
            Output { pipe: pipe::Receiver::from_owned_fd(reader.into())?, capture: Capture::default() };
        let mut child = command.spawn().with_context(|| missing.to_owned())?;
        // It holds the pipe's writing end.
        drop(command);

        let lost =
            |error| StepResult::ended(Status::Interrupted, format!("cannot follow the process: {error}"));
        let result = tokio::select! {
            result = self.supervise(order, &mut child, group) => result.unwrap_or_else(lost),
            never = output.follow() => match never {},
        };
        Ok(StepResult { output: output.finish(), ..result })
    }

    async fn supervise(&self, order: &StepOrder, child: &mut Child, group: Group) -> Result<StepResult> {
        let process_id = child.id().unwrap_or_default();
        let result = tokio::select! {
            status = child.wait() => {
                let status = status?;
                if status.success() {
                    self.idle_groups.put_back(group, process_id);
                } else {
                    group.release();
                }
                let result = match (status.code(), status.signal()) {
                    (Some(0), _) => StepResult::succeeded(),
                    (Some(code), _) => StepResult::ended(Status::Failed, format!("exit status {code}")),
                    (None, signal) => StepResult::ended(Status::Failed, format!("ended by signal {}", signal.unwrap_or(0))),
                };
                StepResult { exit_code: status.code(), ..result }
            }
            result = self.cut_off(order) => {
                group.signal(Signal::TERM);
                let _ = tokio::time::timeout(TERMINATION_GRACE, child.wait()).await;
                group.signal(Signal::KILL);
                // It may have left the group.
                let _ = child.kill().await;
                result
            }
        };

        Ok(result)
    }
}

struct Output {
    pipe: pipe::Receiver,
    capture: Capture,
}

impl Output {
    async fn follow(&mut self) -> std::convert::Infallible {
        let mut buffer = vec![0; 16 << 10];
        while let Ok(length @ 1..) = self.pipe.read(&mut buffer).await {
            self.capture.push(&buffer[..length]);
        }
        std::future::pending().await
    }

    /// Takes what is in the pipe, without waiting for a service that the operation left running.
    fn finish(mut self) -> String {
        const LARGEST_PIPE: u64 = 1 << 20;
        if let Ok(pipe) = self.pipe.into_nonblocking_fd() {
            let mut rest = Vec::new();
            let pipe = std::fs::File::from(pipe);
            let read = std::io::Read::read_to_end(&mut std::io::Read::take(&pipe, LARGEST_PIPE), &mut rest);
            self.capture.push(&rest);
            // With no reader, that service would die of SIGPIPE at its next line of output.
            if !read.is_ok_and(|length| (length as u64) < LARGEST_PIPE)
                && rustix::io::ioctl_fionbio(&pipe, false).is_ok()
            {
                let _ = Command::from(environment::command("cat"))
                    .stdin(pipe)
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .process_group(0)
                    .spawn();
            }
        }
        self.capture.into_text()
    }
}
