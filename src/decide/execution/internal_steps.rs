//! The steps that the engine takes itself.

use super::jobs::{Frame, Job};
use super::outputs::chain_of;
use super::steps::Begun;
use crate::decide::Core;
use crate::format::{Purpose, Source, StepWait};
use crate::graph::{Freshness, Given, View};
use crate::tosca::expr::{Formula, Interpolation, Truth, explain};
use crate::tosca::template::{ActivityKind, EntityId, Parameter};
use crate::value::{EventData, MASK, Table, Text, TypeId, Value};

pub const UNKNOWN: &str = "(unknown)";

impl Core {
    pub(super) fn begin_internal_step(
        &mut self,
        job: &mut Job,
        kind: &ActivityKind,
    ) -> Result<Begun, String> {
        self.follow_changes();
        let now = self.header.now;
        let until = |length: i64| {
            Some(Box::new(StepWait { until: now.engine + length, after_seq: 0, true_since: None }))
        };
        match kind {
            ActivityKind::Set(values) => return self.set_values(job, values).map(|()| Begun::Done),
            ActivityKind::Wait(length) => job.run.wait = until(*length),
            ActivityKind::Verify { within, .. } => self.begin_verifying(job, *within),
            ActivityKind::Message(post) => return self.post(job, post, Purpose::Tell).map(|()| Begun::Done),
            ActivityKind::Approve { within, to, text } => {
                self.ask_for_approval(job, *within, to.as_ref(), text.as_ref())?;
                job.run.wait = until(*within);
            }
            ActivityKind::If(condition) if !job.has_begun_list() => {
                let (truth, seen) = self.judge_in_run(job, condition, None)?;
                match truth {
                    Truth::Unknown => return Err(format!("the condition is unknown: {seen}")),
                    Truth::False => job.skip_list(now.wall),
                    Truth::True => {}
                }
                job.run.steps[job.step].output = seen.into();
            }
            _ => {}
        }
        Ok(if kind.waits() { Begun::Waiting } else { Begun::List })
    }

    /// The step's subject as its version of the template knows it, unless it has none.
    pub(super) fn subject_of(&self, job: &Job) -> Result<Option<EntityId>, String> {
        job.has_target().then(|| self.in_version(&job.frame, job.task().subject)).transpose()
    }

    /// The verdict on the step's subject, and what it rests on.
    pub(super) fn judge_in_run(
        &mut self,
        job: &Job,
        condition: &Formula,
        freshness: Option<&Freshness>,
    ) -> Result<(Truth, String), String> {
        let trigger = job.trigger().filter(|_| job.frame.version.is_none());
        let staleness = trigger.and_then(|it| self.staleness(&self.program.matcher.triggers[it], job.node));
        let frame = job.frame_of_step();
        let subject = self.subject_of(job)?;
        let context = frame.context(subject);
        let data = EventData::new(&frame.data);
        let program = self.program_of(&frame).clone();
        let store = self.attributes_now(&frame);
        let bound = store.bind(&program.graph, condition, &context);
        let mut findings = Vec::new();
        let truth = bound.judge(
            &View { staleness, freshness, ..store.view_in(&program.graph, &context, &data) },
            &mut findings,
        );
        Ok((truth, self.masked(&frame, &explain(&findings))))
    }

    /// Null when it has no value.
    pub(super) fn evaluate_in_run(&mut self, job: &Job, formula: &Formula) -> Result<Value, String> {
        let frame = job.frame_of_step();
        let subject = self.subject_of(job)?;
        let context = frame.context(subject);
        let data = EventData::new(&frame.data);
        let program = self.program_of(&frame).clone();
        // A replay or a test runs nothing, and must go on as the engine would.
        if program.lacks_secrets() && program.graph.service.unstored.is_read_by(formula) {
            return Ok(Value::text(MASK));
        }
        self.attributes_now(&frame).work_out(&program.graph, formula, TypeId::ANY, &context, &data)
    }

    /// For people to read. A value that is missing reads `(unknown)`.
    pub(super) fn render_text(
        &mut self,
        job: &Job,
        text: &Interpolation,
        escape: fn(&str) -> String,
    ) -> Result<Text, String> {
        const MOST_CHARACTERS: usize = 4_000;
        let rendered = text.render(|formula| {
            let value = self.evaluate_in_run(job, formula).ok().filter(|it| !it.is_null());
            Ok::<_, String>(
                value.map_or(UNKNOWN.to_owned(), |it| escape(&self.masked(&job.frame, &it.to_string()))),
            )
        })?;
        let mut whole = self.masked(&job.frame, &rendered);
        if let Some((end, _)) = whole.char_indices().nth(MOST_CHARACTERS) {
            whole.replace_range(end.., "…");
        }
        Ok(whole.into())
    }

    pub(super) fn masked(&self, frame: &Frame, text: &str) -> String {
        self.secrets_of(frame).mask(text).into_owned()
    }

    pub(super) fn secrets_of<'a>(&'a self, frame: &'a Frame) -> &'a std::sync::Arc<crate::value::Secrets> {
        frame.secrets.as_ref().unwrap_or(&self.program_of(frame).graph.service.secrets)
    }

    /// All or none. They are checked as an event's are, so that its data cannot steer where operations go.
    fn set_values(&mut self, job: &Job, values: &Table<Parameter>) -> Result<(), String> {
        let values = self.evaluate_inputs(values, &job.frame_of_step(), self.subject_of(job)?)?;
        let subject = job.task().subject;
        let mut writes = Vec::new();
        for (name, value) in &values {
            let checked = self.attribute_store.check(
                &self.program.graph,
                subject,
                name,
                Given::Value(value),
                Source::Http,
                &mut writes,
            );
            checked.map_err(|it| it.reason)?;
        }
        self.write_now(&writes, Source::Operation, chain_of(job));
        Ok(())
    }
}
