//! Why a trigger did or did not act.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use foldhash::HashSet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Filter;
use super::arrivals::{Arrived, last_arrival, names, names_stranger};
use super::replayer::{Replayer, checkpoint_before, for_each_input};
use crate::compile::{Program, Query, Trigger};
use crate::decide::TraceOptions;
use crate::format::{Decision, Entry, Envelope, Explanation, Input, Kind, Notice, Outcome, Run, Tally};
use crate::store::{Checkpoint, Reader};
use crate::tosca::diagnostics::did_you_mean;
use crate::value::covers;
use crate::value::{Text, brief};

const MOST_EXPLAINED: usize = 20;
const NOT_REPEATED: &str = "where a condition is not shown, the inputs that it saw are no longer kept, or an earlier release judged them otherwise";

#[derive(Default, Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Question {
    pub trigger: Option<Text>,
    pub node: Option<Text>,
    /// A name or an id.
    pub event: Option<Text>,
    /// The last time before this.
    pub at: Option<Timestamp>,
    /// The `seq` of a decision, or of its run.
    pub record: Option<u64>,
}

#[derive(Default, Serialize)]
pub struct WhyAnswer {
    pub explanations: Vec<Explanation>,
    /// What became of the firings among those.
    pub runs: Vec<Run>,
    pub notices: Vec<Notice>,
    pub remarks: Vec<String>,
}

/// The template with the added nodes that a question with these names needs. A name that is neither a node nor
/// a trigger may be misspelt, and needs them all to find the nearest.
pub fn with_nodes_for(reader: &Reader, template: Arc<Program>, names: &[&str]) -> Result<Arc<Program>> {
    let program = reader.with_nodes_named(template.clone(), names)?;
    let is_known = |name: &&str| {
        program.graph.node_named(name).is_some()
            || !program.matcher.called(name).is_empty()
            || program.matcher.hears(name)
            || Run::seq_in(name).is_some()
    };
    if names.iter().all(is_known) { Ok(program) } else { reader.with_added_nodes(template) }
}

/// `program` is the template in force, as [`with_nodes_for`] gives it.
pub fn why(reader: &Reader, program: &Program, question: &Question) -> Result<WhyAnswer> {
    let trace_options = TraceOptions {
        trigger: question.trigger.clone(),
        node: question.node.clone(),
        wants_conditions: true,
        ..TraceOptions::default()
    };
    let decisions = latest_decisions(reader, question)?;
    let triggers = triggers_of(program, question, !decisions.is_empty())?;
    // An event after the last decision was a duplicate or reached no target, which is then the answer.
    let decided = decisions.iter().map(|it| it.tally.time).max().filter(|_| question.event.is_none());
    let is_stranger = question.event.as_ref().is_some_and(|it| program.graph.node_named(it).is_none());
    let is_meant = |envelope: &Envelope<'_>, name: &str| match &question.event {
        Some(wanted) => {
            [Some(name), envelope.id.as_deref(), envelope.alert.as_ref().map(|it| &*it.identity)]
                .contains(&Some(wanted))
                || (is_stranger && names_stranger(envelope, wanted))
        }
        None => {
            triggers.iter().any(|it| covers(&it.event, name))
                && (decided.is_none() || names(envelope, question))
        }
    };
    let searches = question.record.is_none() && (question.event.is_some() || question.trigger.is_some());
    let arrived = if searches { last_arrival(reader, program, question, decided, is_meant)? } else { None };
    let mut answer = match arrived {
        Some(arrived) => {
            let whole = TraceOptions { wants_unreached: true, ..trace_options.clone() };
            let replayed = explain_arrival(reader, program, &arrived, whole)?;
            // The history says what happened, so a replay that cannot repeat it does not count.
            let recent: Vec<Decision> =
                decisions.into_iter().filter(|it| it.tally.time >= arrived.time).collect();
            let is_repeated = |record| replayed.explanations.iter().any(|it| agrees(record, &it.decision));
            let recorded = match recent.iter().all(is_repeated) {
                true => None,
                false => Some(explain_decisions(reader, recent, question.at, &trace_options)?),
            };
            recorded.filter(|it| it.remarks.iter().any(|it| it == NOT_REPEATED)).unwrap_or(replayed)
        }
        None => explain_decisions(reader, decisions, question.at, &trace_options)?,
    };
    if answer.explanations.is_empty() && answer.notices.is_empty() && answer.remarks.is_empty() {
        answer.remarks = silence(reader, program, question, &triggers)?;
    }
    let ids = answer.explanations.iter().filter_map(|it| Run::seq_in(&it.decision.run.as_ref()?.id));
    answer.runs = reader
        .entries(ids)?
        .into_iter()
        .filter_map(|it| if let Entry::Run(run) = it { Some(run) } else { None })
        .collect();
    for summary in answer.explanations.iter_mut().filter_map(|it| it.decision.run.as_mut()) {
        summary.status =
            answer.runs.iter().find(|run| run.id == summary.id).map_or(summary.status, |run| run.status);
    }
    Ok(answer)
}

/// The record knows of an approval that came later.
fn agrees(record: &Decision, replayed: &Decision) -> bool {
    (&record.policy, &record.trigger, &record.node) == (&replayed.policy, &replayed.trigger, &replayed.node)
        && (record.outcome == replayed.outcome || replayed.outcome == Outcome::AwaitingApproval)
}

/// Another release numbers its records otherwise. Only where one moment has several firings does the number tell them apart.
fn is_same_moment(record: &Decision, replayed: &Decision) -> bool {
    record.event == replayed.event
        && (record.run.is_none()
            || record.tally.seq == replayed.tally.seq
            || (record.event_id == replayed.event_id && record.reason == replayed.reason))
}

fn triggers_of<'a>(
    program: &'a Program,
    question: &Question,
    has_decisions: bool,
) -> Result<Vec<&'a Trigger>> {
    let graph = &program.graph;
    let matcher = &program.matcher;
    // A node that was removed keeps its history.
    if let Some(name) = question.node.as_ref().filter(|it| graph.node_named(it).is_none() && !has_decisions) {
        bail!("unknown node `{}`{}", brief(name), did_you_mean(name, graph.node_names().take(10_000)));
    }
    let Some(name) = &question.trigger else { return Ok(matcher.triggers.iter().collect()) };
    let known = matcher.triggers.iter().map(|it| &it.name);
    ensure!(
        !matcher.called(name).is_empty(),
        "unknown trigger `{}`{}",
        brief(name),
        did_you_mean(name, known)
    );
    Ok(matcher.called(name).iter().map(|id| &matcher.triggers[*id]).collect())
}

/// The last one of each trigger and node.
fn latest_decisions(reader: &Reader, question: &Question) -> Result<Vec<Decision>> {
    let decision = |entry: Entry| if let Entry::Decision(it) = entry { Some(it) } else { None };
    if let Some(seq) = question.record {
        let mut entries = reader.entries([seq].into_iter())?;
        if matches!(entries.first(), Some(Entry::Run(run)) if run.trigger.is_some()) {
            entries = reader.entries([seq - 1].into_iter())?;
        }
        let found: Vec<Decision> = entries.into_iter().filter_map(decision).collect();
        ensure!(!found.is_empty(), "that record is no decision, or is no longer kept");
        return Ok(found);
    }
    let [node, trigger, event] =
        [&question.node, &question.trigger, &question.event].map(|it| it.as_deref().map(str::to_owned));
    let filter =
        Filter { kind: Some(Kind::Decision), node, trigger, event, until: question.at, ..Filter::default() };
    let mut found = Vec::new();
    let mut keys = HashSet::default();
    let most = if question.node.is_some() && question.trigger.is_some() { 1 } else { MOST_EXPLAINED };
    reader.history_before(u64::MAX, &filter.narrowing(), |entry| {
        let fresh = Some(entry).filter(|it| filter.admits(it)).and_then(decision);
        found
            .extend(fresh.filter(|it| keys.insert((it.policy.clone(), it.trigger.clone(), it.node.clone()))));
        found.len() < most
    })?;
    found.reverse();
    Ok(found)
}

fn explain_arrival(
    reader: &Reader,
    program: &Program,
    arrived: &Arrived,
    trace_options: TraceOptions,
) -> Result<WhyAnswer> {
    let from = reader
        .checkpoints()?
        .into_iter()
        .rfind(|it| it.last_input < arrived.place.0)
        .map_or_else(|| checkpoint_before(reader, None), Ok)?;
    let mut replayer = Replayer::new(reader, from, None)?;
    let mut answer = WhyAnswer::default();
    for_each_input(reader, from, None, |place, input| {
        replayer.prepare(input)?;
        let batch = replayer.play(input, &mut |core, index, _| {
            core.trace((place == arrived.place && index == arrived.index).then(|| trace_options.clone()))
        })?;
        replayer.prepare(&Input::Continue)?.trace(None);
        answer.explanations.extend(batch.observed.explanations);
        answer.notices.extend(batch.observed.notices);
        // It may have had to wait for room.
        let is_decided =
            !replayer.has_deferred() || !answer.explanations.is_empty() || !answer.notices.is_empty();
        Ok(if place >= arrived.place && is_decided {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        })
    })?;
    if answer.explanations.is_empty() && answer.notices.is_empty() && replayer.has_deferred() {
        answer.remarks.push("it waits for room in the queue of runs".to_owned());
    }
    let rank = |it: &Explanation| (it.decision.run.is_none(), it.decision.outcome == Outcome::NotReached);
    answer.remarks.push(format!("`{}` arrived at {:.0}", brief(&arrived.name), arrived.time));
    answer.remarks.extend(unheard(program, &arrived.name));
    if answer.explanations.len() > MOST_EXPLAINED {
        answer.remarks.push(format!(
            "this is {MOST_EXPLAINED} of {} decisions; ask for one node or trigger",
            answer.explanations.len()
        ));
        answer.explanations.sort_by_key(rank);
        answer.explanations.truncate(MOST_EXPLAINED);
    }
    Ok(answer)
}

fn explain_decisions(
    reader: &Reader,
    decisions: Vec<Decision>,
    at: Option<Timestamp>,
    trace_options: &TraceOptions,
) -> Result<WhyAnswer> {
    let mut answer = WhyAnswer::default();
    answer.explanations.extend(decisions.into_iter().map(|decision| Explanation {
        decision,
        guards: Vec::new(),
        condition: None,
    }));
    // A record that stands for many decisions has the time of the last, which may be too late.
    let mut wanted: BTreeMap<Checkpoint, Vec<(Timestamp, Timestamp, &mut Explanation)>> = BTreeMap::new();
    for explanation in &mut answer.explanations {
        let tally = explanation.decision.tally;
        let (start, end) =
            at.filter(|at| *at < tally.time).map_or((tally.time, tally.time), |at| (tally.first_time, at));
        wanted.entry(checkpoint_before(reader, Some(end))?).or_default().push((start, end, explanation));
    }
    let mut found = HashSet::default();
    let count = wanted.values().map(Vec::len).sum::<usize>();
    for (from, mut wanted) in wanted {
        // Their inputs are no longer kept, and a fleet's checkpoint takes long to load.
        if wanted.iter().all(|(_, end, _)| *end < from.time) {
            continue;
        }
        let mut replayer = Replayer::new(reader, from, None)?;
        let nodes: HashSet<&Text> = wanted.iter().map(|it| &it.2.decision.node).collect();
        let trace_options = TraceOptions {
            node: nodes.iter().next().filter(|_| nodes.len() == 1).copied().cloned(),
            ..trace_options.clone()
        };
        for_each_input(reader, from, wanted.iter().map(|it| it.1).max(), |_, input| {
            let time = if let Input::Time(now) = input { now.wall } else { replayer.time };
            let is_wanted = wanted.iter().any(|(start, end, _)| (*start..=*end).contains(&time));
            replayer.prepare(input)?.trace(is_wanted.then(|| trace_options.clone()));
            for seen in replayer.play(input, &mut |_, _, _| {})?.observed.explanations {
                let own = wanted.iter_mut().find(|(start, end, it)| {
                    (*start..=*end).contains(&time)
                        && is_same_moment(&it.decision, &seen.decision)
                        && agrees(&it.decision, &seen.decision)
                });
                if let Some((.., Explanation { decision, guards, condition })) = own
                    && (found.insert(decision.tally.seq) || seen.condition.is_some())
                {
                    // The record wins, except that it has only the last of the decisions that it stands for.
                    if decision.tally.count > 1 {
                        let tally = Tally { seq: decision.tally.seq, ..seen.decision.tally };
                        *decision = Decision { outcome: decision.outcome, tally, ..seen.decision };
                    }
                    *guards = seen.guards;
                    *condition = seen.condition;
                }
            }
            Ok(ControlFlow::Continue(()))
        })?;
    }
    if found.len() < count {
        answer.remarks.push(NOT_REPEATED.to_owned());
    }
    if count == MOST_EXPLAINED {
        answer.remarks.push(format!(
            "these are the latest {MOST_EXPLAINED}; ask for one node or trigger to see others"
        ));
    }
    Ok(answer)
}

fn unheard(program: &Program, name: &str) -> Option<String> {
    let matcher = &program.matcher;
    let is_heard = matcher.find(Query { name, nodes: None, data: None }, &mut Vec::new())
        || !matcher.called(name).is_empty();
    (!is_heard).then(|| {
        format!(
            "no trigger listens for `{}`{}",
            brief(name),
            did_you_mean(name, matcher.triggers.iter().map(|it| &it.event))
        )
    })
}

/// What can be said when nothing was decided, and nothing came.
fn silence(
    reader: &Reader,
    program: &Program,
    question: &Question,
    triggers: &[&Trigger],
) -> Result<Vec<String>> {
    let graph = &program.graph;
    let start = checkpoint_before(reader, None)?.time;
    if let Some(event) = &question.event {
        let absent = format!("no event with the name or id `{}` has arrived since {start:.0}", brief(event));
        let stranger = format!(
            "no node or trigger is named `{}`{}",
            brief(event),
            did_you_mean(event, graph.node_names())
        );
        let is_stranger = unheard(program, event).is_some() && graph.node_named(event).is_none();
        return Ok([absent]
            .into_iter()
            .chain(is_stranger.then_some(stranger))
            .chain(unheard(program, event))
            .collect());
    }
    let node = question.node.as_ref().and_then(|it| graph.node_named(it));
    let remark = |trigger: &&Trigger| {
        let name = format!("{}/{}", graph.name_of(trigger.policy), trigger.name);
        match node.filter(|it| !trigger.target_set.targets.contains(*it)) {
            Some(node) => question
                .trigger
                .as_ref()
                .map(|_| format!("{} is not a target of {name}", graph.name_of(node))),
            None => Some(format!(
                "{name} listens for `{}`, and none has reached it since {start:.0}",
                trigger.event
            )),
        }
    };
    let remarks: Vec<String> = triggers.iter().filter_map(remark).take(MOST_EXPLAINED).collect();
    Ok(if remarks.is_empty() { vec!["no trigger has that as a target".to_owned()] } else { remarks })
}
