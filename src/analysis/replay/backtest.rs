//! What another template would have done with the recorded inputs.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::Result;
use foldhash::HashMap;
use jiff::Timestamp;
use serde::Serialize;

use super::replayer::{Replayer, checkpoint_before, for_each_input};
use crate::compile::Program;
use crate::decide::{Batch, Core, TraceOptions};
use crate::format::{Command, Decision, Entry, Input, Outcome, Run, Step, StepResult};
use crate::store::Reader;
use crate::value::Text;

/// The size from which a message takes much longer to decide than a thread takes to start.
const WORTH_A_THREAD: usize = 32 << 10;

#[derive(Clone, Copy)]
pub struct Span {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

/// Of one trigger on one node.
#[derive(Serialize)]
pub struct Difference {
    pub policy: Text,
    pub trigger: Text,
    /// `fired` or `awaiting_approval`.
    pub outcome: Outcome,
    pub node: Text,
    /// On how many inputs only the new template acted, and on how many only the recorded one.
    pub more: u64,
    pub fewer: u64,
    pub first_time: Timestamp,
    /// The steps of a changed action of which the record says nothing, and how often each came up.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub unrecorded: BTreeMap<Text, u64>,
}

/// What the variant made of one input.
#[derive(Default)]
struct Outcomes {
    batches: Vec<Batch>,
    /// Each step of which the record says nothing, with its run's trigger and node.
    unrecorded: Vec<(Act, Text)>,
}

type Act = (Text, Text, Outcome, Text);

/// The recorded run of events, and beside it that of another template. Where both start the same operation
/// on a node, both get its recorded result. Any other operation succeeds at once.
struct Pair<'a> {
    recorded: Replayer<'a>,
    variant: Replayer<'a>,
    /// By node: the recorded run and its operation, with the variant's run that shares it.
    running: HashMap<Text, Running>,
}

/// Passes each decision to `visit`: those of the recorded templates, or else those of `variant`.
pub fn recorded_decisions(
    reader: &Reader,
    variant: Option<Arc<Program>>,
    span: Span,
    mut visit: impl FnMut(Vec<Decision>) -> Result<()>,
) -> Result<()> {
    let decisions = |batch: Batch| batch.observed.explanations.into_iter().map(|it| it.decision);
    if let Some(variant) = variant {
        return compare(reader, variant, span, Some(&TraceOptions::default()), |_, _, outcomes| {
            visit(outcomes.batches.into_iter().flat_map(decisions).collect())
        })
        .map(drop);
    }
    let from = checkpoint_before(reader, span.since)?;
    let mut replayer = Replayer::new(reader, from, None)?;
    for_each_input(reader, from, span.until, |_, input| {
        replayer.prepare(input)?.trace(Some(TraceOptions::default()));
        let batch = replayer.play(input, &mut |_, _, _| {})?;
        if span.since.is_none_or(|since| replayer.time >= since) {
            visit(decisions(batch).collect())?;
        }
        Ok(ControlFlow::Continue(()))
    })
}

/// The differences, with how often the recorded templates acted and the time at which the replay began.
pub fn backtest(
    reader: &Reader,
    variant: Arc<Program>,
    span: Span,
) -> Result<(Vec<Difference>, usize, Timestamp)> {
    let mut differences = BTreeMap::<Act, Difference>::new();
    let mut acts = 0;
    let start = compare(reader, variant, span, None, |time, recorded, Outcomes { batches, unrecorded }| {
        let same = |(policy, trigger, outcome, node): Act| Difference {
            policy,
            trigger,
            outcome,
            node,
            more: 0,
            fewer: 0,
            first_time: time,
            unrecorded: BTreeMap::new(),
        };
        for (act, step) in unrecorded {
            *differences
                .entry(act.clone())
                .or_insert_with(|| same(act))
                .unrecorded
                .entry(step)
                .or_default() += 1;
        }
        let mut balance: BTreeMap<Act, i64> = BTreeMap::new();
        acts += acts_in(&recorded).count();
        acts_in(&recorded).for_each(|act| *balance.entry(act).or_default() -= 1);
        batches.iter().flat_map(acts_in).for_each(|act| *balance.entry(act).or_default() += 1);
        for (act, balance) in balance.into_iter().filter(|it| it.1 != 0) {
            let entry = differences.entry(act.clone()).or_insert_with(|| same(act));
            *if balance > 0 { &mut entry.more } else { &mut entry.fewer } += balance.unsigned_abs();
        }
        Ok(())
    })?;
    Ok((differences.into_values().collect(), acts, start))
}

fn acts_in(batch: &Batch) -> impl Iterator<Item = Act> {
    batch.publications.iter().filter_map(|entry| match entry {
        Entry::Decision(it) if it.run.is_some() => {
            Some((it.policy.clone(), it.trigger.clone(), it.outcome, it.node.clone()))
        }
        _ => None,
    })
}

/// Calls `visit` at each moment of the span, with what the record and the variant made of it.
fn compare(
    reader: &Reader,
    variant: Arc<Program>,
    span: Span,
    trace_options: Option<&TraceOptions>,
    mut visit: impl FnMut(Timestamp, Batch, Outcomes) -> Result<()>,
) -> Result<Timestamp> {
    let from = checkpoint_before(reader, span.since)?;
    let mut recorded = Replayer::new(reader, from, None)?;
    let mut variant = Replayer::new(reader, from, Some(variant))?;
    recorded.waits_for_room = false;
    variant.waits_for_room = false;
    let mut pair = Pair { recorded, variant, running: HashMap::default() };
    let mut is_first = true;
    for_each_input(reader, from, span.until, |_, input| {
        let (recorded, outcomes) = pair.play(input, trace_options, std::mem::take(&mut is_first))?;
        if span.since.is_none_or(|since| pair.recorded.time >= since) {
            visit(pair.recorded.time, recorded, outcomes)?;
        }
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(span.since.map_or(from.time, |since| since.max(from.time)))
}

/// The operation that a recorded run has in progress on a node.
struct Running {
    operation: Text,
    /// The variant's run that waits for the same result.
    twin: Option<u64>,
}

impl Pair<'_> {
    fn play(
        &mut self,
        input: &Input<'_>,
        trace_options: Option<&TraceOptions>,
        is_first: bool,
    ) -> Result<(Batch, Outcomes)> {
        let recorded = self.recorded.prepare(input)?;
        let variant = self.variant.prepare(input)?;
        variant.trace(trace_options.cloned());
        if is_first || matches!(input, Input::Startup(_)) {
            // At a checkpoint both have the same runs in progress, and after a restart neither has any.
            let running = recorded.open_runs().filter(|it| it.is_outside());
            self.running = running
                .map(|it| (it.node.clone(), Running { operation: Text::default(), twin: Some(it.seq) }))
                .collect();
        }
        let json;
        // `None` for a result or an order that concerns no run of the variant.
        let twin = match input {
            Input::Result(own) => {
                json = result_for_variant(own, recorded, &mut self.running)?;
                &json.as_deref().map(Input::Result)
            }
            Input::Command(own) => {
                json = command_for_variant(own, recorded, variant)?;
                &json.as_deref().map(Input::Command)
            }
            other => &Some(other.clone()),
        };
        let play = |replayer: &mut Replayer<'_>, input: &Input<'_>| replayer.play(input, &mut |_, _, _| {});
        let (batch, mut batches) = match input {
            Input::Message(message) if message.body.len() >= WORTH_A_THREAD => self
                .recorded
                .play_beside(&mut self.variant, message)
                .map(|(own, other)| (own, vec![other]))?,
            _ => (
                play(&mut self.recorded, input)?,
                twin.iter().map(|it| play(&mut self.variant, it)).collect::<Result<_>>()?,
            ),
        };
        self.running.extend(
            batch
                .steps
                .iter()
                .map(|it| (it.node.clone(), Running { operation: it.operation.clone(), twin: None })),
        );
        let mut next = 0;
        let mut unrecorded = Vec::new();
        while let Some(steps) = batches.get_mut(next).map(|it| std::mem::take(&mut it.steps)) {
            for step in steps {
                match self.running.get_mut(&step.node) {
                    Some(Running { operation, twin: twin @ None }) if *operation == step.operation => {
                        *twin = Some(step.run)
                    }
                    _ => {
                        let run = self.variant.core().and_then(|it| it.run_numbered(step.run));
                        unrecorded.extend(
                            run.and_then(|it| self.changed_act(it)).map(|it| (it, step.operation.clone())),
                        );
                        let json = serde_json::to_string(&(step.run, StepResult::succeeded()))?;
                        batches.push(play(&mut self.variant, &Input::Result(&json))?);
                    }
                }
            }
            next += 1;
        }
        // Nobody was asked, so nobody has answered.
        for run in batches.iter().flat_map(|it| &it.publications).filter_map(Entry::as_run) {
            let is_unanswered = |(at, step): &(usize, &Step)| {
                step.is_internal
                    && &*step.operation == "approve"
                    && step.started.is_some()
                    && !run.interventions.iter().any(|it| it.step == Some(*at))
            };
            let steps = run.steps.iter().enumerate().filter(is_unanswered);
            unrecorded
                .extend(steps.filter_map(|(_, step)| Some((self.changed_act(run)?, step.operation.clone()))));
        }
        Ok((batch, Outcomes { batches, unrecorded }))
    }

    /// That of the variant's run, if the recorded template has its trigger with another action.
    fn changed_act(&self, run: &Run) -> Option<Act> {
        let policy = run.policy.clone()?;
        let trigger = run.trigger.clone()?;
        let action_in = |replayer: &Replayer<'_>| {
            let program = replayer.core()?.template();
            let action = &program.matcher.triggers
                [program.matcher.find_trigger(&program.graph, &policy, &trigger)?]
            .action;
            Some(action.iter().map(|it| (it.label.clone(), it.settings())).collect::<Vec<_>>())
        };
        (action_in(&self.recorded)? != action_in(&self.variant)?)
            .then(|| (policy, trigger, Outcome::Fired, run.node.clone()))
    }
}

fn result_for_variant(
    json: &str,
    recorded: &Core,
    running: &mut HashMap<Text, Running>,
) -> Result<Option<String>> {
    let (run, result): (u64, StepResult) = serde_json::from_str(json)?;
    let shared = recorded.run_numbered(run).and_then(|it| running.remove(&it.node)).and_then(|it| it.twin);
    Ok(shared.map(|run| serde_json::to_string(&(run, result))).transpose()?)
}

/// What a person did to a run is done to the variant's run of the same moment, if it has one.
fn command_for_variant(json: &str, recorded: &Core, variant: &Core) -> Result<Option<String>> {
    let mut command: Command = serde_json::from_str(json)?;
    if let Command::Intervene { run, .. } = &mut command {
        let key = |it: &Run| (it.time, it.node.clone(), it.policy.clone(), it.trigger.clone());
        let wanted = recorded.open_run(run).map(key);
        let Some(twin) = variant.open_runs().find(|it| Some(key(it)) == wanted) else { return Ok(None) };
        *run = twin.id.clone();
    }
    Ok(Some(serde_json::to_string(&command)?))
}
