//! An operation as a local process.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::Signal;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use super::capture::Capture;
use super::group::Group;
use super::{Dispatcher, launch};
use crate::record::{Status, StepOrder, StepResult};
use crate::source::read_text;
use crate::value::{Table, Value};

/// How long a process has to clean up between SIGTERM and SIGKILL.
const TERMINATION_GRACE: Duration = Duration::from_secs(1);
const MAX_OUTPUTS_SIZE: usize = 1 << 20;

impl Dispatcher {
    pub(super) async fn run_process(
        &self,
        order: &StepOrder,
        file: &Path,
        folder: &Path,
    ) -> Result<StepResult> {
        let instance = &self.owner.instance;
        let files =
            tempfile::tempdir_in(instance.scratch()).context("cannot create the operation's files")?;
        let (event_file, outputs_file) = (files.path().join("event"), files.path().join("outputs"));
        std::fs::write(&event_file, launch::event_file(&order.data))?;
        std::fs::write(&outputs_file, "")?;

        let group = Group::new(&self.owner.lock).context("cannot start /bin/sh")?;
        let (reader, writer) = std::io::pipe()?;
        let mut command = launch::command_for(file)?;
        launch::pass_inputs(&mut command, order)?;
        command
            .env("CUELIGHT_NODE", &*order.node)
            .env("CUELIGHT_OPERATION", &*order.operation)
            .env("CUELIGHT_EVENT", order.event.as_deref().unwrap_or_default())
            .env("CUELIGHT_EVENT_FILE", &event_file)
            .env("CUELIGHT_RUN_ID", &*order.run_id)
            .env("CUELIGHT_ATTEMPT", "1")
            .env("CUELIGHT_OUTPUTS", &outputs_file)
            .env("CUELIGHT_INSTANCE_PATH", instance.folder())
            .current_dir(folder)
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .process_group(group.id());
        let mut child = command
            .spawn()
            .with_context(|| format!("cannot run {}", command.as_std().get_program().display()))?;
        // It holds the pipe's writing end.
        drop(command);

        let mut output =
            Output { pipe: pipe::Receiver::from_owned_fd(reader.into())?, capture: Capture::default() };
        let mut result = tokio::select! {
            result = self.supervise(order, &mut child, group) => result?,
            never = output.follow() => match never {},
        };
        result.output = output.finish();
        if result.status == Status::Succeeded {
            match read_outputs(&outputs_file) {
                Ok(outputs) => result.outputs = outputs,
                Err(error) => (result.status, result.reason) = (Status::Failed, Some(format!("{error:#}"))),
            }
        }
        Ok(result)
    }

    async fn supervise(&self, order: &StepOrder, child: &mut Child, group: Group) -> Result<StepResult> {
        let result = tokio::select! {
            status = child.wait() => {
                let status = status?;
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
        group.release().await;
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
            let (mut rest, pipe) = (Vec::new(), std::fs::File::from(pipe));
            let read = std::io::Read::read_to_end(&mut std::io::Read::take(&pipe, LARGEST_PIPE), &mut rest);
            self.capture.push(&rest);
            // With no reader, that service would die of SIGPIPE at its next line of output.
            if !read.is_ok_and(|length| (length as u64) < LARGEST_PIPE)
                && rustix::io::ioctl_fionbio(&pipe, false).is_ok()
            {
                let _ = Command::new("cat")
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

fn read_outputs(file: &Path) -> Result<Table<Value>> {
    let text = read_text(file, MAX_OUTPUTS_SIZE).context("cannot read CUELIGHT_OUTPUTS")?;
    let output = |(index, line): (usize, &str)| {
        let (name, value) = line
            .split_once('=')
            .with_context(|| format!("line {} of CUELIGHT_OUTPUTS is not name=value", index + 1))?;
        Ok((name.trim().into(), Value::Plain(value.into())))
    };
    text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty()).map(output).collect()
}
