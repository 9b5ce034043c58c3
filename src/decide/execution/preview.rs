//! A deployment with one worker whose steps are noted instead of run.

use std::sync::Arc;

use foldhash::HashMap;
use serde::Serialize;

use super::invocation::{Invocation, placement};
use super::jobs::{Job, StepId};
use crate::compile::Program;
use crate::decide::{Core, Input, Settings};
use crate::format::{Command, Header, Reply, Status};
use crate::value::Text;

#[derive(Serialize)]
pub struct PlannedStep {
    pub entity: Text,
    pub operation: Text,
    pub host: Text,
    /// Why it runs on that host.
    pub why: String,
    /// The steps of other nodes that it waits for.
    pub after: Vec<String>,
    pub is_implemented: bool,
}

#[derive(Default)]
pub struct Preview {
    steps: Vec<PlannedStep>,
    after: HashMap<StepId, Vec<String>>,
}

impl Core {
    /// The steps of a deployment from nothing, or of the undeployment that follows it.
    pub fn preview(program: Arc<Program>, is_teardown: bool) -> Result<Vec<PlannedStep>, String> {
        let mut core = Self::new(program, Settings { workers: 1, ..Settings::default() }, Header::default());
        let teardown =
            is_teardown.then_some(Command::Undeploy { destroy_adopted: false, only: None, caused_by: None });
        for command in [Command::Deploy { adopt: false, resume: false }].into_iter().chain(teardown) {
            core.preview = Some(Preview::default());
            core.apply(Input::Command(&command, 0));
            for (_, reply) in core.take().replies {
                match reply {
                    Reply::Refused(refused) => return Err(refused.reason),
                    Reply::Done(report) => {
                        let failed = report.runs.iter().find(|run| run.status == Status::Failed);
                        failed.map_or(Ok(()), |run| {
                            Err(format!("{}: {}", run.node, run.reason.as_deref().unwrap_or_default()))
                        })?;
                    }
                    _ => {}
                }
            }
        }
        Ok(core.preview.unwrap_or_default().steps)
    }

    pub(in crate::decide) fn note_step(
        &mut self,
        job: &Job,
        invocation: Option<&Invocation<'_>>,
    ) -> Result<(), String> {
        let (graph, Some(preview)) = (&self.program.graph, &mut self.preview) else { return Ok(()) };
        let placement = placement(graph, job, job.task().subject, invocation.map(|it| it.operation))?;
        let entity = graph.label(job.task().subject).clone();
        let operation = job.run.steps[job.step].operation.clone();
        for follower in &job.task().followers {
            preview.after.entry(*follower).or_default().push(format!("{entity} {operation}"));
        }
        let mut after = preview.after.remove(&(job.run.seq, job.step)).unwrap_or_default();
        after.dedup();
        preview.steps.push(PlannedStep {
            entity,
            operation,
            host: placement.host.map_or("ORCHESTRATOR".into(), |node| graph.name_of(node).clone()),
            why: placement.why,
            after,
            is_implemented: invocation.is_some_and(|it| it.operation.implementation.is_some()),
        });
        Ok(())
    }
}
