//! Decides which template an owner runs, and restores the core for it.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};

use super::clock::Clock;
use crate::decide::{Core, Settings};
use crate::matcher::Program;
use crate::store::{Instance, Store};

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
    store: &Store,
    instance: &Instance,
    given: Option<Arc<Program>>,
    intent: Intent,
    settings: Settings,
) -> Result<(Core, Clock)> {
    let mut stored = store.load()?;
    let header = &mut stored.state.header;
    if header.instance == 0 {
        header.instance = fastrand::u64(1..1 << 36);
    }
    let (clock, is_active) = (Clock::resume(*header), header.is_active);
    let program = match (given, &stored.state.template) {
        (Some(program), _) => program,
        (None, None) => return Err(no_instance(instance)),
        (None, Some(_)) if intent == Intent::Serve && !is_active => {
            bail!("the service is undeployed; give its template to adopt it, or --deploy")
        }
        (None, Some(bundle)) => Arc::new(Program::from_bundle(bundle.clone())?),
    };
    let abandoned: Vec<&str> = stored.abandoned_by(&program).take(10).collect();
    ensure!(
        abandoned.is_empty() || intent != Intent::Deploy,
        "this template lacks nodes that are deployed ({}); use `update`, or undeploy first",
        abandoned.join(", ")
    );
    let mut core = Core::restore(program, settings, stored, clock.now(), intent == Intent::Serve);
    if intent == Intent::Serve && !is_active {
        core.adopt_all();
    }
    Ok((core, clock))
}
