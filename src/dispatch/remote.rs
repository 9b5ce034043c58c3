//! A script on another host: one call of ssh carries its files there and runs it.

use std::fmt::Write as _;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use super::capture::Capture;
use super::parcel::{OWN, Parcel, base_name};
use super::process::MAX_OUTPUTS_SIZE;
use super::ssh::{self, quoted};
use super::{Dispatcher, launch};
use crate::record::{Host, Status, StepOrder, StepResult};

const RUNNER: &str = include_str!("remote.sh");
const BEGAN: &str = "cuelight: began\n";
const ENDED: &str = "cuelight: ended ";
/// How long the host gets to confirm that it has ended the script.
const FAREWELL: Duration = Duration::from_secs(5);

impl Dispatcher {
    pub(super) async fn run_remote(&self, order: &StepOrder, file: &Path, host: &Host) -> Result<StepResult> {
        let mut parcel = Parcel::of(order, file)?;
        parcel.add("command", command_for(order, file, &parcel)?);
        parcel.add("event", launch::event_file(&order.data));
        parcel.add("outputs", "");
        parcel.add("run", RUNNER);
        let packed = parcel.packed(self.owner.instance.scratch()).await?;
        let mut given_up = std::pin::pin!(self.cut_off(order));
        let mut login = tokio::select! {
            turn = self.ssh.turn_to_log_in(host) => turn,
            result = &mut given_up => return Ok(result),
        };
        if let Err(result) = self.wait_for_lease().await {
            return Ok(result);
        }
        let mut child = self.ssh_to(host, packed.metadata()?.len(), order.timeout)?.spawn().context(
            "cannot run ssh; install the OpenSSH client, as with `apt-get install openssh-client`",
        )?;
        let (mut lifeline, report, output) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (mut reported, mut capture, mut cut_off) = (Vec::new(), Capture::default(), None);
        let is_seen_to_end = {
            let follow = async {
                let keep = |bytes: &[u8]| {
                    // The host has answered, so the next may log in.
                    drop(login.take());
                    reported.extend(
                        &bytes[..bytes.len().min((2 * MAX_OUTPUTS_SIZE).saturating_sub(reported.len()))],
                    )
                };
                tokio::join!(drain(report, keep), drain(output, |bytes| capture.push(bytes)));
            };
            let supervise = async {
                let feed = async {
                    if let Some(lifeline) = &mut lifeline {
                        // When ssh gives up early, its own words say why.
                        let _ = tokio::io::copy(&mut tokio::fs::File::from_std(packed), lifeline).await;
                    }
                    std::future::pending().await
                };
                cut_off = Some(tokio::select! { never = feed => never, result = given_up => result });
                drop(lifeline.take());
                tokio::time::sleep(FAREWELL).await;
            };
            tokio::select! { () = follow => true, () = supervise => false }
        };
        if !is_seen_to_end {
            let _ = child.start_kill();
        }
        let _ = tokio::time::timeout(FAREWELL, child.wait()).await;
        let output = capture.into_text();
        let result = conclude(&String::from_utf8_lossy(&reported), cut_off, &output, host);
        Ok(StepResult { output, ..result })
    }

    fn ssh_to(&self, host: &Host, size: u64, timeout: Duration) -> Result<Command> {
        let mut command = Command::new("ssh");
        command.args(self.ssh.options(Some(host))?).arg("-T");
        command.args(ssh::user(host).iter().flat_map(|user| ["-l", user]));
        command.args(host.login.port.iter().flat_map(|port| ["-p".to_owned(), port.to_string()]));
        command.args(ssh::identity_file(host).iter().flat_map(|file| [Path::new("-i"), file]));
        // The host's own timer is for when this machine falls silent, so it runs a little later.
        let seconds = timeout.as_secs() + 1;
        let script = format!(
            "folder=$(mktemp -d) && cd \"$folder\" && head -c {size} | tar -xmof - && exec sh {OWN}/run {seconds}"
        );
        command.args(["--", &host.address, &format!("sh -c '{script}'")]);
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
fn command_for(order: &StepOrder, file: &Path, parcel: &Parcel) -> Result<String> {
    let (mut script, mut words) = (String::new(), vec!["env".to_owned()]);
    for (name, value) in launch::variables(order, &parcel.inputs(order))? {
        let is_for_shell = !name.starts_with(|it: char| it.is_ascii_digit())
            && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        match value {
            // What stands on a command line can be seen by the host's other users.
            Some(value) if is_for_shell => writeln!(script, "export {name}={}", quoted(&value))?,
            Some(value) => words.push(quoted(&format!("{name}={value}"))),
            None => {}
        }
    }
    words.extend(
        launch::interpreter_of(file)?.iter().chain([&format!("./{}", base_name(file))]).map(|it| quoted(it)),
    );
    let files =
        format!("export CUELIGHT_EVENT_FILE=\"$PWD/{OWN}/event\" CUELIGHT_OUTPUTS=\"$PWD/{OWN}/outputs\"");
    Ok(format!("{files}\n{script}exec {}\n", words.join(" ")))
}

async fn drain(pipe: Option<impl AsyncRead + Unpin>, mut keep: impl FnMut(&[u8])) {
    let (Some(mut pipe), mut buffer) = (pipe, vec![0; 16 << 10]) else { return };
    while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
        keep(&buffer[..length]);
    }
}

fn conclude(report: &str, cut_off: Option<StepResult>, output: &str, host: &Host) -> StepResult {
    let begun = report.split_once(BEGAN).map(|(_, rest)| rest);
    let ended = begun.and_then(|rest| rest.strip_prefix(ENDED)?.split_once('\n'));
    let last_words =
        output.lines().map(str::trim).rfind(|it| !it.is_empty()).unwrap_or("ssh ended without a word");
    let place = format!("`{}` at {}", host.node, host.address);
    match (ended.map(|(status, outputs)| (status.parse::<i32>(), outputs)), cut_off) {
        (Some((Ok(0), outputs)), _) => match launch::outputs_in(outputs, MAX_OUTPUTS_SIZE) {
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
