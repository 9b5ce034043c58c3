//! A script on another host: one call of ssh carries its files there and runs it.

use std::fmt::Write as _;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::sync::Notify;
use tokio::task::spawn_blocking;

use super::capture::Capture;
use super::outputs::{MAX_OUTPUTS_SIZE, outputs_in};
use super::ssh::Route;
use super::staging::{OWN, StagingDir, base_name};
use super::{Dispatcher, environment, launch};
use crate::format::{Host, Status, StepOrder, StepResult};
use crate::text::text_of;

const RUNNER: &str = include_str!("remote.sh");
const READY: &str = "cuelight: ready\n";
const ENDED: &str = "cuelight: ended ";
/// How long the host gets to confirm that it has ended the script.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

impl Dispatcher {
    pub(super) async fn run_remote(
        &self,
        order: &StepOrder,
        file: &Path,
        host: &Host,
        route: &Route,
    ) -> Result<StepResult> {
        let mut staging_dir = StagingDir::of(order, file)?;
        staging_dir.add("command", command_for(order, file, &staging_dir)?);
        staging_dir.add("event", launch::event_file(&order.data));
        staging_dir.add("outputs", "");
        staging_dir.add("run", RUNNER);
        let scratch = self.owner.instance.scratch();
        let packed = spawn_blocking(move || staging_dir.packed(&scratch)).await??;
        let mut given_up = std::pin::pin!(self.cut_off(order));
        let mut login = tokio::select! {
            turn = self.ssh.turn_to_log_in(host) => turn,
            result = &mut given_up => return Ok(result),
        };
        if let Err(result) = self.wait_for_lease().await {
            return Ok(result);
        }
        let mut child = self.ssh_to(host, route, packed.metadata()?.len(), order.timeout)?.spawn().context(
            "cannot run ssh; install the OpenSSH client, as with `apt-get install openssh-client`",
        )?;
        let mut lifeline = child.stdin.take();
        let report = child.stdout.take();
        let output = child.stderr.take();
        let mut reported = Vec::new();
        let mut capture = Capture::default();
        let mut cut_off = None;
        let host_is_ready = Notify::new();
        let mut may_have_begun = false;
        let is_seen_to_end = {
            let follow = async {
                let keep = |bytes: &[u8]| {
                    // The host has answered, so the next may log in.
                    drop(login.take());
                    reported.extend(
                        &bytes[..bytes.len().min((2 * MAX_OUTPUTS_SIZE).saturating_sub(reported.len()))],
                    );
                    if after(&reported, READY).is_some() {
                        host_is_ready.notify_one();
                    }
                };
                tokio::join!(drain(report, keep), drain(output, |bytes| capture.push(bytes)));
            };
            let supervise = async {
                let feed = async {
                    if let Some(lifeline) = &mut lifeline {
                        // When ssh gives up early, its own words say why.
                        let _ = tokio::io::copy(&mut tokio::fs::File::from_std(packed), lifeline).await;
                        host_is_ready.notified().await;
                        may_have_begun = true;
                        let _ = lifeline.write_all(b"\n").await;
                    }
                    std::future::pending().await
                };
                cut_off = Some(tokio::select! { never = feed => never, result = given_up => result });
                drop(lifeline.take());
                tokio::time::sleep(CLOSE_TIMEOUT).await;
            };
            tokio::select! { () = follow => true, () = supervise => false }
        };
        if !is_seen_to_end {
            let _ = child.start_kill();
        }
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, child.wait()).await;
        let output = capture.into_text();
        let report = after(&reported, READY).filter(|_| may_have_begun);
        let result = conclude(report, cut_off, &output, &format!("`{}` at {}", host.node, route.address));
        Ok(StepResult { output, ..result })
    }

    fn ssh_to(&self, host: &Host, route: &Route, size: u64, timeout: Duration) -> Result<Command> {
        let mut command = Command::from(environment::command(&route.program));
        command
            .args(["-T", "-o", "BatchMode=yes"])
            .args(self.ssh.options(Some(host))?)
            .args(&route.arguments);
        if let Some(folder) = &route.folder {
            command.current_dir(folder);
        }
        // The host's own timer is for when this machine falls silent, so it runs a little later.
        let seconds = timeout.as_secs() + 1;
        let script = format!(
            "folder=$(mktemp -d) && cd \"$folder\" && head -c {size} | tar -xmof - && exec sh {OWN}/run {seconds}"
        );
        command.args(["--", &route.address, &format!("sh -c '{script}'")]);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0)
            .kill_on_drop(true);
        Ok(command)
    }
}

/// A shell script that sets the operation's variables and starts it.
fn command_for(order: &StepOrder, file: &Path, staging_dir: &StagingDir) -> Result<String> {
    let mut script = String::new();
    let mut words = vec!["env".to_owned()];
    for (name, value) in launch::variables(order, &staging_dir.inputs(order))? {
        let is_for_shell = !name.starts_with(|it: char| it.is_ascii_digit())
            && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        match value {
            // What stands on a command line can be seen by the host's other users.
            Some(value) if is_for_shell => writeln!(script, "export {name}={}", shlex::try_quote(&value)?)?,
            Some(value) => words.push(format!("{name}={value}")),
            None => {}
        }
    }
    words.extend(launch::interpreter_of(file)?.into_iter().chain([format!("./{}", base_name(file))]));
    let files =
        format!("export CUELIGHT_EVENT_FILE=\"$PWD/{OWN}/event\" CUELIGHT_OUTPUTS=\"$PWD/{OWN}/outputs\"");
    Ok(format!("{files}\n{script}exec {}\n", shlex::try_join(words.iter().map(String::as_str))?))
}

async fn drain(pipe: Option<impl AsyncRead + Unpin>, mut keep: impl FnMut(&[u8])) {
    let (Some(mut pipe), mut buffer) = (pipe, vec![0; 16 << 10]) else { return };
    while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
        keep(&buffer[..length]);
    }
}

fn after<'a>(bytes: &'a [u8], mark: &str) -> Option<&'a [u8]> {
    bytes.windows(mark.len()).position(|it| it == mark.as_bytes()).map(|at| &bytes[at + mark.len()..])
}

/// `begun` is what the host has reported since it was told to begin.
fn conclude(begun: Option<&[u8]>, cut_off: Option<StepResult>, output: &str, place: &str) -> StepResult {
    let ended = begun.and_then(|rest| {
        let rest = rest.strip_prefix(ENDED.as_bytes())?;
        Some((String::from_utf8_lossy(rest.split(|byte| *byte == b'\n').next()?), after(rest, "\n")?))
    });
    let read = |outputs: &[u8]| outputs_in(&text_of(outputs).context("cannot read CUELIGHT_OUTPUTS")?);
    let last_words =
        output.lines().map(str::trim).rfind(|it| !it.is_empty()).unwrap_or("ssh ended without a word");

    match (ended.map(|(status, outputs)| (status.parse::<i32>(), outputs)), cut_off) {
        (Some((Ok(0), outputs)), _) => match read(outputs) {
            Ok(outputs) => StepResult { outputs, exit_code: Some(0), ..StepResult::succeeded() },
            Err(error) => StepResult::ended(Status::Failed, format!("{error:#}")),
        },
        (Some((Ok(code), _)), _) => StepResult {
            exit_code: Some(code),
            ..StepResult::ended(Status::Failed, format!("exit status {code}"))
        },
        // As a shell reports SIGTERM. It tells the core that nothing runs there any more.
        (Some(_), Some(cut_off)) => StepResult { exit_code: Some(143), ..cut_off },
        (Some(_), None) => StepResult::ended(Status::TimedOut, format!("timed out on {place}")),
        (None, Some(cut_off)) => cut_off,
        (None, None) if begun.is_some() => StepResult::ended(
            Status::Interrupted,
            format!("the connection to {place} was lost: {last_words}"),
        ),
        (None, None) => StepResult::ended(Status::Failed, format!("cannot run on {place}: {last_words}")),
    }
}
