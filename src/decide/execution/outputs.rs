//! What a step writes: its outputs and states, and the `target_changed` that follows from them.

use super::invocation::Invocation;
use super::jobs::{Job, JobKind, Task};
use crate::decide::chains::Chain;
use crate::decide::{Arrival, Core};
use crate::format::{Cause, Executor, Lifecycle, Run, Source};
use crate::graph::{Act, Given, LinkOperation, Write};
use crate::tosca::template::{EntityId, NodeId};
use crate::value::{Table, Value};

impl Core {
    pub(in crate::decide) fn write_outputs(
        &mut self,
        job: &Job,
        outputs: &Table<Value>,
    ) -> Result<(), String> {
        if !job.has_target() {
            return Ok(());
        }
        let frame = job.frame_of_step();
        let subject = job.task().subject;
        let mut writes = Vec::new();
        let program = self.program.clone();
        let own = self.program_of(&frame).clone();
        let graph = &program.graph;
        let label = &job.run.steps[job.step].operation;
        let operation =
            Invocation::of(&own.graph, job.task(), self.in_version(&frame, subject)?)?.map(|it| it.operation);
        let is_reply = operation.and_then(|it| it.implementation.as_ref()).is_some_and(Executor::is_request)
            || job.kind_at(job.step).is_some_and(|it| it.request().is_some());
        for (name, value) in outputs {
            let place = match operation.and_then(|it| it.outputs.get(name)) {
                Some(mapping) => {
                    graph.end_of(subject, mapping.end).map(|holder| (holder, &mapping.attribute))
                }
                // In another service's reply, `state` is that of a ticket or a job.
                None if is_reply && &**name == "state" => None,
                None => Some((subject, name)),
            };
            let kept = self.attributes_of(&frame).kept_output(label, name).cloned();
            for (holder, attribute) in place.into_iter().chain(kept.as_ref().map(|it| (subject, it))) {
                let checked = self.attribute_store.check(
                    graph,
                    holder,
                    attribute,
                    Given::Value(value),
                    Source::Operation,
                    &mut writes,
                );
                checked
                    .map_err(|refusal| format!("it ran, but an output was refused: {}", refusal.reason))?;
            }
        }
        let changes_subject =
            |it: &Write| it.node == subject && self.view().attribute_named(subject, &it.name) != it.value;
        let has_changed = subject == job.node && writes.iter().any(changes_subject);
        self.write_now(&writes, Source::Operation, chain_of(job));
        if has_changed && job.run.lifecycle != Some(Lifecycle::Undeploy) {
            self.tell_sources(job.node, job);
        }
        Ok(())
    }

    /// Keeps the outputs that some step of the run reads as `run:outputs`. The history shows them.
    pub(super) fn keep_outputs(&self, job: &mut Job, outputs: &Table<Value>) -> Result<(), String> {
        const MOST_BYTES: usize = 64 << 10;
        for (name, value) in outputs {
            if !job
                .activities()
                .iter()
                .flat_map(|it| it.outputs_read())
                .any(|(it, _)| it.is_none_or(|it| it == name))
            {
                continue;
            }
            // As JSON it is the same after a restart.
            let json = serde_json::to_string(value).map_err(|it| it.to_string())?;
            if json.len() > MOST_BYTES {
                return Err(format!(
                    "it ran, but its output `{name}` is over the limit of 64 KiB for `run:outputs`"
                ));
            } else if self.masked(&job.frame, &json) != json {
                return Err(format!(
                    "it ran, but its output `{name}` holds a secret, which a run does not keep; read the attribute instead"
                ));
            }
            std::sync::Arc::make_mut(job.run.outputs.get_or_insert_default())
                .insert(name.clone(), Value::from_event_data(&json));
        }
        Ok(())
    }

    /// Queues `target_changed` on each running node that requires this one.
    fn tell_sources(&mut self, target: NodeId, cause: &Job) {
        let program = self.program.clone();
        for link in program.graph.incoming(target) {
            if self.lifecycle_states.state(link.source).is_up()
                && !program.graph.is_removed(link.source)
                && !program.graph.is_removed(target)
                && program.graph.implements(link, LinkOperation::TargetChanged)
            {
                if let Some(limit) =
                    self.causation_depths.limit_met(cause.chain(), program.graph.node_count())
                {
                    let reason = format!("`target_changed` was not run for {}: {limit}", cause.run.node);
                    return self.notice(
                        Cause::ChainStopped,
                        reason,
                        &Arrival::internal(self.header.now.wall, cause.request_id),
                    );
                }
                self.causation_depths.count(cause.chain(), 1);
                let tasks = vec![Task::of_act(
                    link.source,
                    Act::Link(link.relationship, LinkOperation::TargetChanged),
                )];
                let run = Run {
                    depth: cause.run.depth + 1,
                    event: cause.run.event.clone(),
                    ..self.new_run(link.source, &tasks)
                };
                let mut job = Job::new(run, link.source, JobKind::Reaction, tasks);
                job.request_id = cause.request_id;
                job.root = cause.root;
                self.submit(job);
            }
        }
    }

    pub(in crate::decide) fn set_state(
        &mut self,
        entity: EntityId,
        state: &str,
        chain: Option<Chain>,
    ) -> Result<(), String> {
        // Nearly every node of a fleet has this one.
        static STARTED: std::sync::LazyLock<Value> = std::sync::LazyLock::new(|| Value::text("started"));
        let state = if state == "started" { STARTED.clone() } else { Value::text(state) };
        let mut writes = Vec::new();
        self.attribute_store
            .check(&self.program.graph, entity, "state", Given::Value(&state), Source::Operation, &mut writes)
            .map_err(|it| it.reason)?;
        self.write_now(&writes, Source::Operation, chain);
        Ok(())
    }
}

/// A lifecycle raises no events: a policy must not restart a node that is being taken down.
pub fn chain_of(job: &Job) -> Option<Chain> {
    job.run.lifecycle.is_none().then(|| job.chain())
}
