//! Decides which template an owner runs, and restores the core for it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use foldhash::HashSet;
use jiff::Timestamp;

use super::batch::{BatchBuilder, NO_CLIENT};
use super::clock::Clock;
use crate::compile::Program;
use crate::decide::{Core, Settings, Stored};
use crate::format::{Bundle, Command, Input, RULES, RuntimeState, Startup};
use crate::runtime::replication::Writer;
use crate::store::{Instance, Store, Urgency};
use crate::value::Text;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// A command on what is stored.
    Command,
    /// A deployment follows, so new nodes are left for it.
    Deploy,
    /// New nodes are adopted, and removed ones that were adopted are forgotten.
    Serve,
    /// No node is adopted: a deployment follows, or another engine was serving them.
    ServeAsStored,
}

pub struct Opened {
    pub core: Core,
    pub clock: Clock,
    pub settings: Settings,
    /// What the first commit begins with.
    pub batch: BatchBuilder,
}

pub fn no_instance(instance: &Instance) -> anyhow::Error {
    let folder = instance.folder().display();
    anyhow!("there is no instance in {folder}; deploy or serve a template first, or give --instance-path")
}

pub fn open(
    store: &mut Store,
    mut stored: Stored,
    instance: &Instance,
    given: Option<Arc<Program>>,
    intent: Intent,
    settings: Settings,
    log: Option<&Writer>,
) -> Result<Opened> {
    ensure!(
        log.is_some() || store.mark()?.is_none(),
        "the instance in {} belongs to a cluster, and no engine is running on it; start `serve --cluster` there",
        instance.folder().display()
    );

    let header = stored.state.header;
    let given = match given.as_ref().map(|program| check_nothing_is_abandoned(&stored, program)) {
        Some(Err(cause)) if intent == Intent::Deploy => return Err(cause),
        Some(Err(cause)) => {
            tracing::error!("the stored template goes on: {cause:#}");
            None
        }
        _ => given,
    };
    let program = match (given, &stored.state.template) {
        (Some(program), _) if program.lacks_secrets() => {
            Arc::new(Program::for_running(program.bundle.clone(), &instance.artifact_caches())?)
        }
        (Some(program), _) => program,
        (None, None) => return Err(no_instance(instance)),
        (None, Some(_)) if intent == Intent::Serve && !header.is_active && !stored.has_deployment() => {
            bail!("the service is undeployed; give its template to adopt it, or --deploy")
        }
        (None, Some(bundle)) => {
            Arc::new(Program::for_running(in_own_archive(bundle, instance)?, &instance.artifact_caches())?)
        }
    };
    stored.compile_versions(&program, |version| {
        let compiled = store.template(version).transpose()?.and_then(|bundle| {
            Program::for_running(in_own_archive(&bundle, instance)?, &instance.artifact_caches())
        });
        compiled
            .map_err(|cause| tracing::error!("cannot compile version {version} of the template: {cause:#}"))
            .ok()
            .map(Arc::new)
    });
    let clock = log.map_or_else(
        || Clock::resume(header),
        |it| Clock::starting_at(it.engine_time().max(header.now.engine)),
    );
    let mut batch = BatchBuilder::default();
    let is_due = match store.needs_checkpoint(clock.now().engine, header.decisions) {
        Urgency::None => false,
        // The events that have waited for a takeover go first.
        Urgency::Due => log.is_none(),
        Urgency::Overdue => true,
    };
    if header.rules != RULES || is_due {
        let (runtime_state, now) = batch.checkpoint.insert((RuntimeState::default(), clock.now()));
        store.make_checkpoint(runtime_state, *now)?;
    }
    let instance = if header.instance == 0 { fastrand::u64(1..1 << 36) } else { header.instance };
    let epoch = log.map(|it| (it.head.epoch, it.head.engine));
    let startup =
        Startup { settings, now: clock.now(), instance, template: 0, adopts: intent == Intent::Serve, epoch };
    let mut core = Core::open(program, stored, &startup);
    let template = core.header().template;
    batch.log(&Input::Startup(Startup { template, ..startup }));
    let has_been_served =
        |time: &Timestamp| header.restoration.is_some_and(|it| it.backed_up == *time && it.served.is_some());
    if let Some(backed_up) = store.backed_up()?.filter(|it| !has_been_served(it)) {
        batch.take_command(&Command::Restore { backed_up }, NO_CLIENT, &mut core)?;
    }
    if settings.is_serving && settings.alert_timeout != header.alert_timeout {
        batch.take_command(
            &Command::SetAlertTimeout { timeout: settings.alert_timeout },
            NO_CLIENT,
            &mut core,
        )?;
    }
    Ok(Opened { core, clock, settings, batch })
}

/// A template that came in an archive runs from this instance's copy of that, also when the instance is a backup.
fn in_own_archive(bundle: &Bundle, instance: &Instance) -> Result<Bundle> {
    let archive =
        Path::new(&bundle.root).ancestors().find(|it| it.parent().is_some_and(|it| it.ends_with("archives")));
    let own = archive.and_then(Path::file_name).map(|name| instance.archives().join(name));
    let Some((old, new)) =
        archive.zip(own).filter(|(old, new)| old != new && new.is_dir() && bundle.artifacts.is_none())
    else {
        return Ok(bundle.clone());
    };
    let moved = |path: &String| {
        Path::new(path).strip_prefix(old).map_or(path.clone(), |rest| {
            new.components().chain(rest.components()).collect::<PathBuf>().display().to_string()
        })
    };
    Ok(Bundle {
        root: moved(&bundle.root),
        files: bundle.files.iter().map(|(path, text)| (moved(path), text.clone())).collect(),
        located: bundle.located.iter().map(|(name, path)| (name.clone(), moved(path))).collect(),
        content_root: bundle.content_root.as_ref().map(moved),
        scripts: bundle.scripts.iter().map(|(path, hash)| (moved(path), *hash)).collect(),
        ..bundle.clone()
    })
}

pub fn check_nothing_is_abandoned(stored: &Stored, program: &Program) -> Result<()> {
    let abandoned: Vec<&str> = stored.abandoned_by(program).take(10).collect();
    ensure!(
        abandoned.is_empty(),
        "this template lacks nodes that are deployed ({}); use `update`, or undeploy first",
        abandoned.join(", ")
    );
    check_no_brake_is_lost(stored, program)
}

/// A policy that only goes takes its triggers along. Beside a new one it may have been renamed, and would act again.
pub fn check_no_brake_is_lost(stored: &Stored, program: &Program) -> Result<()> {
    let in_force = stored.state.template.as_ref().filter(|_| stored.state.header.is_active);
    let Some((in_force, (policy, brake))) = in_force.zip(stored.brake_lost_by(program)) else {
        return Ok(());
    };
    let names = |program: &Program| -> Vec<Text> {
        program.graph.service.policies.iter().map(|it| program.graph.name_of(it.entity).clone()).collect()
    };
    let old: HashSet<Text> = names(&Program::from_bundle(in_force.clone())?).into_iter().collect();
    match names(program).into_iter().find(|it| old.contains(policy) && !old.contains(it)) {
        Some(new) => bail!(
            "the policy `{policy}` {brake}, and this template has `{new}` instead; keep the name, \
            remove it in a change that adds no policy, or first give `cuelight resume --policy {policy}`"
        ),
        None => Ok(()),
    }
}
