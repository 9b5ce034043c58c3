//! The tasks that bring news from other services: those of discovery policies, of source policies and of probes.
//! They run on the owner alone, on threads of their own, and begin afresh with each version of the template.

mod discovery;
mod probes;
mod streams;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;
use tracing::Instrument;

use super::Surroundings;
use crate::compile::Program;
use crate::decide::STACK_BYTES;
pub use discovery::survey as survey_fleet;
pub use probes::try_query;

/// It can be dropped in a task.
#[derive(Default)]
struct Threads(Option<Runtime>);

impl Threads {
    /// They are started when there is work for them.
    fn spawn(
        &mut self,
        tasks: &mut JoinSet<()>,
        task: impl Future<Output = ()> + Send + 'static,
    ) -> Result<()> {
        let runtime = match self.0.take() {
            Some(runtime) => runtime,
            None => Builder::new_multi_thread()
                .worker_threads(1)
                .thread_name("sources")
                .thread_stack_size(STACK_BYTES)
                .enable_all()
                .build()?,
        };
        tasks.spawn_on(task.in_current_span(), self.0.insert(runtime).handle());
        Ok(())
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

/// Returns only when it cannot start its threads.
pub async fn keep_running(surroundings: &Surroundings) -> anyhow::Error {
    let mut programs = surroundings.handle.view.programs();
    let mut threads = Threads::default();
    let positions = streams::Positions::default();
    loop {
        let program = programs.borrow_and_update().clone();
        let mut tasks = JoinSet::new();
        if let Some(Err(cause)) =
            program.map(|it| start(surroundings, &it, &positions, (&mut threads, &mut tasks)))
        {
            return cause;
        }
        if programs.changed().await.is_err() {
            return std::future::pending().await;
        }
        tasks.shutdown().await;
    }
}

fn start(
    surroundings: &Surroundings,
    program: &Arc<Program>,
    positions: &streams::Positions,
    (threads, tasks): (&mut Threads, &mut JoinSet<()>),
) -> Result<()> {
    let matcher = &program.matcher;
    let handle = &surroundings.handle;
    for (index, _) in matcher.fleets.iter().enumerate().filter(|it| it.1.is_listed()) {
        threads.spawn(tasks, discovery::run(surroundings.clone(), program.clone(), index))?;
    }
    for index in 0..matcher.probes.len() {
        threads.spawn(tasks, probes::run(handle.clone(), program.clone(), index))?;
    }
    for stream in matcher
        .sources
        .iter()
        .filter(|it| it.subject.is_some())
        .map(|it| it.stream.clone())
        .collect::<BTreeSet<_>>()
    {
        // On the thread of the connection, so that no message passes between two.
        tasks.spawn(
            streams::run(
                surroundings.clone(),
                program.clone(),
                stream,
                positions.clone(),
                handle.health.cut_off(),
            )
            .in_current_span(),
        );
    }
    Ok(())
}
