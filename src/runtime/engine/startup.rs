//! Decides which template an owner runs, and restores the core for it.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};

use super::batch::BatchBuilder;
use super::clock::Clock;
use crate::compile::Program;
use crate::decide::{Core, Settings, Stored};
use crate::format::{Input, RULES, RuntimeState, Startup};
use crate::runtime::replication::Writer;
use crate::store::{Instance, Store, Urgency};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// A command on what is stored.
    Command,
    /// A deployment follows, so new nodes are left for it.
    Deploy,
    /// New nodes are adopted, and removed ones forgotten.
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
    let stored = store.load()?;
    let header = stored.state.header;
    let program = match (given, &stored.state.template) {
        (Some(program), _) => program,
        (None, None) => return Err(no_instance(instance)),
        (None, Some(_)) if intent == Intent::Serve && !header.is_active => {
            bail!("the service is undeployed; give its template to adopt it, or --deploy")
        }
        (None, Some(bundle)) => Arc::new(Program::for_running(bundle.clone(), &instance.artifact_caches())?),
    };
    if intent == Intent::Deploy {
        check_nothing_is_abandoned(&stored, &program)?;
    }
    let clock = log.map_or_else(
        || Clock::resume(header),
        |it| Clock::starting_at(it.engine_time().max(header.now.engine)),
    );
    let mut batch = BatchBuilder::default();
    if header.rules != RULES || store.needs_checkpoint(clock.now().engine) != Urgency::None {
        let (runtime_state, now) = batch.checkpoint.insert((RuntimeState::default(), clock.now()));
        store.make_checkpoint(runtime_state, *now)?;
    }
    let instance = if header.instance == 0 { fastrand::u64(1..1 << 36) } else { header.instance };
    let epoch = log.map(|it| (it.head.epoch, it.head.engine));
    let startup =
        Startup { settings, now: clock.now(), instance, template: 0, adopts: intent == Intent::Serve, epoch };
    let core = Core::open(program, stored, &startup);
    let template = core.header().template;
    batch.log(&Input::Startup(Startup { template, ..startup }));
    Ok(Opened { core, clock, settings, batch })
}

pub fn check_nothing_is_abandoned(stored: &Stored, program: &Program) -> Result<()> {
    let abandoned: Vec<&str> = stored.abandoned_by(program).take(10).collect();
    ensure!(
        abandoned.is_empty(),
        "this template lacks nodes that are deployed ({}); use `update`, or undeploy first",
        abandoned.join(", ")
    );
    Ok(())
}
