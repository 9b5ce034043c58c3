//! Takes one test through its timeline.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use serde::Serialize;

use super::Coverage;
use super::file::{Test, TestFile};
use super::pattern::{Pattern, Started};
use super::step::{Act, Assignment, ScriptedResult, Step};
use crate::analysis::simulation::VirtualClock;
use crate::compile::Program;
use crate::decide::{Input, TraceOptions};
use crate::format::*;
use crate::tosca::diagnostics::Span;
use crate::value::{Text, Value, spoken_time};

/// Timers, results and retries between two steps.
const MOST_MOMENTS: usize = 1_000_000;
const MOST_SHOWN: usize = 8;

#[derive(Serialize)]
pub struct Verdict {
    pub file: String,
    pub test: Text,
    pub failures: Vec<Failure>,
}

#[derive(Serialize)]
pub struct Failure {
    pub place: String,
    /// Since the test's start.
    pub at: String,
    pub expected: String,
    pub actual: Vec<String>,
}

struct TestRunner<'a> {
    clock: VirtualClock,
    file: &'a TestFile,
    start: Timestamp,
    answers: Vec<&'a ScriptedResult>,

    ended: HashMap<Text, Run>,
    firings: crate::value::Table<Decision>,
    /// Since the step before.
    decisions: Vec<Decision>,
    notices: Vec<Notice>,
    operations: Vec<Started>,
    coverage: &'a mut Coverage,
    failures: Vec<Failure>,
}

pub fn run(file: &TestFile, test: &Test, program: Arc<Program>, coverage: &mut Coverage) -> Verdict {
    let mut clock = VirtualClock::new(program, test.start);
    clock.core.trace(Some(TraceOptions { wants_conditions: true, ..TraceOptions::default() }));
    let (answers, ended, firings, decisions, notices, operations, failures) = Default::default();
    let mut runner = TestRunner {
        clock,
        file,
        start: test.start,
        answers,
        ended,
        firings,
        decisions,
        notices,
        operations,
        coverage,
        failures,
    };
    for step in &test.steps {
        runner.answers.extend(&step.results);
        for repeat in 0..step.times {
            if !runner.advance_to(step.at + repeat * step.every) {
                runner.fail(
                    step.span,
                    format!("at most {MOST_MOMENTS} ticks and results between two steps"),
                    Vec::new(),
                );
                break;
            }
            for act in &step.acts {
                runner.act(act, step);
            }
        }
        runner.check(step, test);
    }
    Verdict { file: file.path.display().to_string(), test: test.name.clone(), failures: runner.failures }
}

impl TestRunner<'_> {
    fn wall(&self, time: i64) -> Timestamp {
        Timestamp::from_millisecond(self.start.as_millisecond() + time).unwrap_or(Timestamp::MAX)
    }

    /// Milliseconds since the test's start.
    fn now(&self) -> i64 {
        self.clock.now().engine.0
    }

    fn advance_to(&mut self, time: i64) -> bool {
        let time = time.max(self.now());
        let end = Now { wall: self.wall(time), engine: EngineTime(time) };
        (0..MOST_MOMENTS).any(|_| {
            self.clock.set(self.clock.next_moment(end).unwrap_or(end), None);
            self.collect();
            self.now() >= time
        })
    }

    /// Returns the refusal of a command, if there was one.
    fn collect(&mut self) -> Option<String> {
        let mut refusal = None;
        loop {
            let batch = self.clock.core.take();
            for (_, reply) in batch.replies {
                if let Reply::Refused(refused) = reply {
                    refusal = Some(refused.reason);
                }
            }
            for explanation in batch.observed.explanations {
                self.coverage.note(&explanation);
                let decision = explanation.decision;
                self.firings.extend(decision.run.as_ref().map(|run| (run.id.clone(), decision.clone())));
                self.decisions.push(decision);
            }
            self.notices.extend(batch.observed.notices);
            self.ended.extend(
                batch.publications.into_iter().filter_map(|it| {
                    if let Entry::Run(run) = it { Some((run.id.clone(), run)) } else { None }
                }),
            );
            self.operations.extend(batch.messages.iter().map(|it| Started::of_message(it)));
            for order in &batch.steps {
                self.answer(order);
            }
            for run in batch.cancels {
                self.clock.end_step(run, 0, StepResult::ended(Status::Interrupted, "cancelled"));
            }
            if !self.clock.deliver_result() {
                return refusal;
            }
        }
    }

    /// The last answer that fits decides. With none, the operation succeeds at once.
    fn answer(&mut self, order: &StepOrder) {
        let started = Started::of(order);
        let fits = |it: &&&ScriptedResult| {
            it.node.as_ref().is_none_or(|it| *it == order.node)
                && it.operation.as_ref().is_none_or(|it| started.is_called(it))
        };
        let timeout = order.timeout.as_millis() as i64;
        let answer = self.answers.iter().rfind(fits);
        let (takes, result) = match answer {
            None => (0, StepResult::succeeded()),
            Some(answer) if answer.takes > timeout && answer.status == Status::Succeeded => {
                (timeout, StepResult::ended(Status::TimedOut, "timed out"))
            }
            Some(ScriptedResult { response: Some(response), takes, .. }) if order.executor.is_request() => {
                (*takes, reply_to(order, response))
            }
            Some(answer) => (
                answer.takes,
                StepResult {
                    outputs: answer.outputs.clone(),
                    ..StepResult::ended(answer.status, "as the test says")
                },
            ),
        };
        self.operations.push(started);
        // The exit code tells the core that nothing is left running.
        self.clock.end_step(
            order.run,
            takes,
            StepResult { exit_code: Some(i32::from(result.status != Status::Succeeded)), ..result },
        );
    }

    fn act(&mut self, act: &Act, step: &Step) {
        let actor = Actor { by: "the test".into(), reason: None };
        let stored = self.wall(self.now()).checked_sub(step.age).unwrap_or(Timestamp::MIN);
        let mut send = |topic, body: &str| {
            let message = Message { topic, ..Message::envelopes(Source::Notify, body.as_bytes(), stored) };
            self.clock.core.apply(Input::Message(&message, None));
            self.clock.core.decide_all_deferred();
        };
        let command = match act {
            Act::Envelope(json) => {
                send(Topic::Envelopes, json);
                None
            }
            Act::Alerts(json) => {
                send(Topic::Alerts("node"), json);
                None
            }
            Act::Give(Assignment { node, name, value, .. }) => Some(Command::SetAttribute {
                node: node.to_string(),
                name: name.to_string(),
                value: value.clone(),
                caused_by: None,
            }),
            Act::Pause(scope, length) => Some(Command::Pause {
                scope: scope.clone(),
                until: length.map(|it| self.wall(self.now() + it)),
                actor,
            }),
            Act::AddNodes(nodes) => Some(Command::AddNodes { nodes: nodes.clone(), actor }),
            Act::RemoveNodes(names) => Some(Command::RemoveNodes { names: names.clone(), actor }),
            Act::Resume(scope) => Some(Command::Resume { scope: scope.clone(), actor }),
            Act::Intervene(action, node) => {
                let Some((run, ended)) = self.run_for(*action, node) else {
                    return self.fail(step.span, format!("a run on {node} to {action}"), Vec::new());
                };
                Some(Command::Intervene { action: *action, run, actor, waits: false, ended })
            }
        };
        if let Some(command) = &command {
            self.clock.core.apply(Input::Command(command, 0));
        }
        if let Some(reason) = self.collect() {
            self.fail(step.span, "that the engine does this".to_owned(), vec![reason]);
        }
    }

    fn run_for(&self, action: Verb, node: &Text) -> Option<(Text, Option<Box<EndedRun>>)> {
        if action != Verb::Retry {
            let mut open = self
                .clock
                .core
                .open_runs()
                .filter(|it| it.node == *node && (action == Verb::Cancel || it.approval.is_some()));
            return open.next().map(|it| (it.id.clone(), None));
        }
        let run = self
            .ended
            .values()
            .filter(|it| it.node == *node && it.trigger.is_some())
            .max_by_key(|it| it.seq)?
            .clone();
        Some((
            run.id.clone(),
            Some(Box::new(EndedRun { decision: self.firings.get(&run.id).cloned(), run, data: None })),
        ))
    }

    fn check(&mut self, step: &Step, test: &Test) {
        let decisions = std::mem::take(&mut self.decisions);
        let notices = std::mem::take(&mut self.notices);
        let operations = std::mem::take(&mut self.operations);
        let run_of = |decision: &Decision| {
            decision.run.as_ref().and_then(|it| self.clock.core.open_run(&it.id).or(self.ended.get(&it.id)))
        };
        let line = |decision: &Decision| line(decision, run_of(decision));
        let matches = |pattern: &Pattern, decision: &Decision| pattern.matches(decision, run_of(decision));
        let said = |notice: &Notice| format!("the notice {}: {}", notice.cause, notice.reason);
        let started = |it: &Started| {
            format!("the operation {} on {} {}", it.operation, it.node, it.sent).trim_end().to_owned()
        };
        let found = |pattern: &Pattern| -> Vec<String> {
            let notices = notices.iter().filter(|it| Some(it.cause) == pattern.notice).map(said);
            let operations = operations.iter().filter(|it| pattern.matches_operation(it)).map(started);
            decisions
                .iter()
                .filter(|it| matches(pattern, it))
                .map(line)
                .chain(notices)
                .chain(operations)
                .collect()
        };
        let mut failures = Vec::new();
        for pattern in &step.expected {
            let is_about_earlier = pattern.is_about_run()
                && pattern.count != Some(0)
                && !decisions.iter().any(|it| it.run.is_some() && pattern.is_about(it));
            let earlier = || self.firings.values().filter(|it| is_about_earlier && pattern.is_about(it));
            let count = found(pattern).len() + earlier().filter(|it| matches(pattern, it)).count();
            if pattern.count.map_or(count == 0, |wanted| wanted != count) {
                let near = earlier().chain(decisions.iter().filter(|it| pattern.is_about(it))).map(line);
                let operations = operations.iter().filter(|_| pattern.is_about_operations()).map(started);
                failures.push((
                    pattern.span,
                    pattern.to_string(),
                    near.chain(operations).chain(notices.iter().map(said)).collect(),
                ));
            }
        }
        let forbidden = step.forbidden.iter().chain(&test.forbidden);
        failures.extend(
            forbidden.map(|it| (it.span, format!("never {it}"), found(it))).filter(|it| !it.2.is_empty()),
        );
        let is_surprise = |it: &&Decision| {
            test.is_strict && it.run.is_some() && !step.expected.iter().any(|pattern| matches(pattern, it))
        };
        // A slip in an event would otherwise pass every `forbid`.
        let is_slip = |it: &&Notice| {
            (it.cause.is_fault() || (it.cause == Cause::NoTrigger && !it.reason.ends_with(".resolved`")))
                && !step.expected.iter().any(|pattern| pattern.notice == Some(it.cause))
        };
        let surprises: Vec<String> = decisions
            .iter()
            .filter(is_surprise)
            .map(line)
            .chain(notices.iter().filter(is_slip).map(said))
            .collect();
        failures.extend(
            (!surprises.is_empty()).then(|| (step.span, "only what the step expects".to_owned(), surprises)),
        );
        for (span, expected, actual) in failures {
            self.fail(span, expected, actual);
        }
        for attribute in &step.attributes {
            self.check_attribute(attribute);
        }
    }

    fn check_attribute(&mut self, Assignment { span, node, name, value }: &Assignment) {
        let view = self.clock.core.view();
        let actual = view.graph.node_named(node).map(|it| view.attribute_named(it, name));
        let is_same = |actual: &Value| {
            actual.to_string() == *value
                || [Value::Plain(value.as_str().into()).by_spelling(), Value::from_event_data(value)]
                    .iter()
                    .any(|it| actual.equals(it))
        };
        if !actual.as_ref().is_some_and(is_same) {
            let actual = actual.map_or("there is no such node".to_owned(), |it| {
                view.graph.service.secrets.masked(&it).brief()
            });
            self.fail(*span, format!("{node}.{name} = {value}"), vec![actual]);
        }
    }

    fn fail(&mut self, span: Span, expected: String, mut actual: Vec<String>) {
        if actual.len() > MOST_SHOWN {
            let more = format!("and {} before these", actual.len() - MOST_SHOWN);
            actual.drain(..actual.len() - MOST_SHOWN);
            actual.push(more);
        }
        self.failures.push(Failure {
            place: self.file.place(span),
            at: spoken_time(self.now()),
            expected,
            actual,
        });
    }
}

fn reply_to(order: &StepOrder, response: &Value) -> StepResult {
    let Executor::Request(request) = &order.executor else { return StepResult::succeeded() };
    let [status, headers, body] =
        RESPONSE_PARTS.map(|it| response.at(&[it.into()]).cloned().unwrap_or(Value::Null));
    request.result_of(
        request.method.as_ref().map(|_| status.to_string().parse().unwrap_or(200)),
        headers,
        body,
    )
}

fn line(decision: &Decision, run: Option<&Run>) -> String {
    let detail = run
        .and_then(|it| it.waiting_for.as_deref().or(it.reason.as_deref()))
        .map(|it| format!(" ({it})"))
        .unwrap_or_default();
    let run = run.map(|it| format!("; run {}{detail}", it.status)).unwrap_or_default();
    format!(
        "{}/{} on {}: {}: {}{run}",
        decision.policy, decision.trigger, decision.node, decision.outcome, decision.reason
    )
}

impl std::fmt::Display for Failure {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let actual =
            if self.actual.is_empty() { "nothing".to_owned() } else { self.actual.join("\n            ") };
        write!(out, "{}, at {}\n  expected  {}\n  actual    {actual}", self.place, self.at, self.expected)
    }
}
