//! Decides which template an owner runs, and restores the core for it.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};

use super::clock::Clock;
use crate::decide::{Core, Settings, Stored};
use crate::matcher::Program;
use crate::record::{Opening, Wakefulness};
use crate::store::{Instance, Store, Urgency};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// A command on what is stored.
    Command,
    /// A deployment follows, so new nodes are left for it.
    Deploy,
    /// New nodes are adopted, and removed ones forgotten.
    Serve,
    ServeAndDeploy,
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
) -> Result<(Core, Clock, Opening)> {
    let stored = store.load()?;
    let header = stored.state.header;
    let program = match (given, &stored.state.template) {
        (Some(program), _) => program,
        (None, None) => return Err(no_instance(instance)),
        (None, Some(_)) if intent == Intent::Serve && !header.is_active => {
            bail!("the service is undeployed; give its template to adopt it, or --deploy")
        }
        (None, Some(bundle)) => Arc::new(Program::from_bundle(bundle.clone())?),
    };
    if intent == Intent::Deploy {
        check_nothing_is_abandoned(&stored, &program)?;
    }
    let clock = Clock::resume(header);
    if store.needs_checkpoint(clock.now().engine) != Urgency::None {
        store.make_checkpoint(&Wakefulness::default(), clock.now())?;
    }
    let instance = if header.instance == 0 { fastrand::u64(1..1 << 36) } else { header.instance };
    let opening =
        Opening { settings, now: clock.now(), instance, template: 0, adopts: intent == Intent::Serve };
    let core = Core::open(program, stored, &opening);
    let template = core.header().template;
    Ok((core, clock, Opening { template, ..opening }))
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
