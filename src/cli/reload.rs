//! `cuelight reload`, and the reloads that `serve` makes by itself.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use clap::Args;
use jiff::Timestamp;
use tokio::signal::unix::Signal;
use tracing::error;

use super::Succeeded;
use super::output::Printer;
use super::reading::TemplateChoice;
use super::shared::{Common, Running, request_for, requester};
use crate::format::{AuditRecord, Command, Reply, Request, Requester};
use crate::runtime::engine::Handle;

const POLL: Duration = Duration::from_millis(250);

#[derive(Args)]
pub struct Reload {
    #[command(flatten)]
    template: TemplateChoice,
    #[command(flatten)]
    running: Running,
}

impl Reload {
    pub async fn run(self, common: &Common, out: &mut Printer) -> Result<Succeeded> {
        let version = || anyhow::Ok(common.reader()?.header()?.template);
        let before = version()?;
        let template = Some(self.template.compile_afresh(&common.instance()?)?.bundle.clone());
        self.running.ask(common, request_for(Command::Reload, template), None).await?;
        let (template, summary) =
            version().map(|it| (it, if it == before { "unchanged, as" } else { "now" }))?;
        out.value(&serde_json::json!({ "template": template }), || {
            format!("the template is {summary} version {template}")
        })
        .map(|()| true)
    }
}

/// Reloads on each hang-up, and if it `watches`, when the template's files have changed and come to rest.
pub async fn keep_current(
    choice: TemplateChoice,
    engine: Handle,
    mut hangups: Signal,
    watches: bool,
) -> Infallible {
    let choice = Arc::new(choice);
    let stamps = || if watches { stamps_of(&choice, &engine) } else { Vec::new() };
    let mut tried = stamps();
    let mut last = stamps();
    loop {
        let is_asked = tokio::select! {
            _ = hangups.recv() => true,
            () = tokio::time::sleep(POLL), if watches => false,
        };
        let is_at_rest = std::mem::replace(&mut last, stamps()) == last;
        if is_asked || (is_at_rest && last != tried) {
            tried.clone_from(&last);
            if let Err(cause) =
                reload(choice.clone(), &engine, requester(if is_asked { "SIGHUP" } else { "--watch" })).await
            {
                error!("not reloaded, so the old template goes on: {cause:#}");
            }
        }
    }
}

async fn reload(choice: Arc<TemplateChoice>, engine: &Handle, requester: Requester) -> Result<()> {
    let instance = engine.instance.clone();
    let bundle = match tokio::task::spawn_blocking(move || choice.compile(&instance)).await? {
        Ok(program) => program.bundle.clone(),
        Err(cause) => {
            let record = AuditRecord {
                refusal: Some(format!("{cause:#}")),
                ..AuditRecord::of(Timestamp::now(), requester, &Command::Reload)
            };
            engine
                .request(Request::of_engine(Command::NoteRefusals {
                    counts: Vec::new(),
                    audit: vec![record],
                }))
                .await;
            return Err(cause);
        }
    };
    let request =
        Request::Command { command: Command::Reload, template: Some(bundle), requester: Some(requester) };
    match engine.request(request).await.last().await {
        Some(Reply::Refused(reason)) => bail!("{reason}"),
        Some(Reply::Busy) => bail!("the service has no owner"),
        _ => Ok(()),
    }
}

/// The YAML beside the main file counts too, as a faulty new import is not among the files in force.
fn stamps_of(choice: &TemplateChoice, engine: &Handle) -> Vec<(PathBuf, Option<(SystemTime, u64)>)> {
    let Some(program) = engine.view.program() else { return Vec::new() };
    let beside = Path::new(&program.bundle.root)
        .parent()
        .and_then(|it| it.read_dir().ok())
        .into_iter()
        .flatten()
        .flatten()
        .map(|it| it.path());
    let beside = beside.filter(|it| it.extension().is_some_and(|it| it == "yaml" || it == "yml"));
    let mut paths: Vec<PathBuf> =
        program.bundle.files.keys().map(PathBuf::from).chain(choice.paths().cloned()).chain(beside).collect();
    paths.sort();
    let stamp = |path: &PathBuf| {
        path.metadata().ok().filter(|it| it.is_file()).and_then(|it| Some((it.modified().ok()?, it.len())))
    };
    paths.into_iter().map(|path| (stamp(&path), path)).map(|(stamp, path)| (path, stamp)).collect()
}
