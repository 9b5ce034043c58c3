//! A node's recent values, with the thresholds that triggers hold them against.

use std::ops::ControlFlow;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Serialize;

use super::Filter;
use super::replayer::{Replayer, checkpoint_before, for_each_input, inputs_in};
use crate::compile::Program;
use crate::decide::{TraceOptions, payloads};
use crate::format::{Decision, Entry, Envelope, Input, Kind, Message, Outcome};
use crate::graph::{AttributeStore, Given};
use crate::store::Reader;
use crate::tosca::template::NodeId;
use crate::value::{Table, Text, Value, brief};

/// The time is cut into this many slices, of which each gives its least and its greatest value.
const SLICES: i64 = 300;
const MOST_FIRINGS: usize = 500;
/// Under a heavy load the chart is shorter than was asked for, rather than slow.
const MOST_CHECKPOINTS: usize = 3;
const MOST_BYTES_SEARCHED: usize = 48 << 20;

#[derive(Serialize)]
pub struct Chart {
    since: Timestamp,
    until: Timestamp,
    /// By attribute.
    series: Table<Series>,
    firings: Vec<Firing>,
    /// In milliseconds.
    #[serde(skip)]
    slice_width: i64,
}

#[derive(Default, Serialize)]
struct Series {
    /// The time in milliseconds, the amount in its base unit, and the value as text.
    points: Vec<Point>,
    thresholds: Vec<Threshold>,
}

type Point = (i64, f64, String);

#[derive(Serialize)]
struct Threshold {
    trigger: String,
    text: String,
    amount: f64,
}

#[derive(Serialize)]
struct Firing {
    trigger: String,
    time: Timestamp,
    seq: u64,
}

/// Decides the recorded inputs again, and so finds every write.
pub fn chart(
    reader: &Reader,
    program: &Program,
    name: &str,
    since: Timestamp,
    until: Timestamp,
) -> Result<Chart> {
    let node = node_named(program, name)?;
    let earliest = reader.checkpoints()?.into_iter().nth_back(MOST_CHECKPOINTS - 1);
    let from =
        Some(checkpoint_before(reader, Some(since))?).max(earliest).context("no inputs are recorded")?;
    let mut chart = Chart::new(since.max(from.time), until);
    let mut replayer = Replayer::new(reader, from, None)?;
    let trace_options =
        TraceOptions { node: Some(name.into()), wants_values: true, ..TraceOptions::default() };
    for_each_input(reader, from, None, |_, input| {
        replayer.prepare(input)?.trace(Some(trace_options.clone()));
        let observed = replayer.play(input, &mut |_, _, _| {})?.observed;
        for (attribute, time, value) in observed.values.into_iter().filter(|it| it.1 >= since) {
            chart.add_value(attribute, time, &value);
        }
        for decision in observed.explanations.iter().map(|it| &it.decision) {
            if decision.outcome == Outcome::Fired && replayer.time >= since {
                chart.add_firing(decision, replayer.time);
            }
        }
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(chart.complete(program, node))
}

/// Costs the same in a fleet of any size, as it only searches the latest messages for attribute updates.
pub fn chart_of_updates(
    reader: &Reader,
    program: &Program,
    name: &str,
    since: Timestamp,
    until: Timestamp,
) -> Result<Chart> {
    let node = node_named(program, name)?;
    let types = AttributeStore::new(program.names.clone());
    let mut values = Vec::new();
    let mut take = |envelope: &Envelope<'_>, message: &Message<'_>| {
        let time = envelope.time.map_or(message.stored, |it| it.min(message.stored));
        let mut writes = Vec::new();
        for (attribute, json) in
            envelope.attributes.iter().filter(|it| it.node == name).flat_map(|it| &it.values)
        {
            // What the engine refused is left out.
            let _ =
                types.check(&program.graph, node, attribute, Given::Json(json), message.source, &mut writes);
        }
        values.extend(writes.into_iter().map(|it| (time, it)));
    };
    let mut searched_bytes = 0;
    let mut searched_since = until;
    reader.inputs(0, true, |_, piece| {
        for input in inputs_in(piece) {
            match input? {
                Input::Time(now) => searched_since = searched_since.min(now.wall),
                Input::Message(message) => {
                    payloads::decode(program, &message, &mut |it| {
                        it.iter().for_each(|envelope| take(envelope, &message))
                    });
                }
                _ => {}
            }
        }
        searched_bytes += piece.len();
        let is_enough = searched_bytes >= MOST_BYTES_SEARCHED || searched_since < since;
        Ok(if is_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;

    let mut chart = Chart::new(since.max(searched_since), until);
    values.sort_by_key(|(time, _)| *time);
    for (time, write) in values.into_iter().filter(|(time, _)| *time >= since) {
        chart.add_value(write.name, time, &program.graph.service.secrets.masked(&write.value));
    }
    let firings = Filter {
        kind: Some(Kind::Decision),
        node: Some(name.to_owned()),
        outcome: Some(Outcome::Fired),
        since: Some(chart.since),
        ..Filter::default()
    };
    for entry in firings.newest(reader, MOST_FIRINGS)? {
        if let Entry::Decision(decision) = entry {
            chart.add_firing(&decision, decision.tally.time);
        }
    }
    Ok(chart.complete(program, node))
}

fn node_named(program: &Program, name: &str) -> Result<NodeId> {
    program.graph.node_named(name).with_context(|| format!("unknown node `{}`", brief(name)))
}

impl Chart {
    fn new(since: Timestamp, until: Timestamp) -> Self {
        let slice_width = ((until.as_millisecond() - since.as_millisecond()) / SLICES).max(1);
        Self { since, until, series: Table::default(), firings: Vec::new(), slice_width }
    }

    fn add_value(&mut self, attribute: Text, time: Timestamp, value: &Value) {
        self.since = self.since.min(time);
        if let Some(amount) = value.amount() {
            let points = &mut self.series.entry(attribute).or_default().points;
            add(points, (time.as_millisecond(), amount, value.brief()), self.slice_width);
        }
    }

    fn add_firing(&mut self, decision: &Decision, time: Timestamp) {
        if self.firings.len() == MOST_FIRINGS {
            self.firings.remove(0);
        }
        let trigger = format!("{}/{}", decision.policy, decision.trigger);
        self.firings.push(Firing { trigger, time, seq: decision.tally.seq });
    }

    fn complete(mut self, program: &Program, node: NodeId) -> Self {
        self.series.values_mut().for_each(|it| it.points.sort_by_key(|point| point.0));
        add_thresholds(&mut self.series, program, node);
        self
    }
}

fn add(points: &mut Vec<Point>, point: Point, width: i64) {
    match &mut points[..] {
        [.., first, second] if [first.0, second.0].iter().all(|time| time / width == point.0 / width) => {
            let (least, greatest) = if first.1 <= second.1 { (first, second) } else { (second, first) };
            if point.1 < least.1 {
                *least = point;
            } else if point.1 > greatest.1 {
                *greatest = point;
            }
        }
        _ => points.push(point),
    }
}

fn add_thresholds(series: &mut Table<Series>, program: &Program, node: NodeId) {
    let graph = &program.graph;
    for trigger in program.matcher.triggers.iter().filter(|it| it.target_set.watched().contains(node)) {
        for (name, operator, value) in
            trigger.condition.iter().flat_map(|it| it.thresholds(&trigger.target_set, graph, node))
        {
            let (attribute, value): (&Text, _) = (&program.names[name], graph.service.secrets.masked(&value));
            if let Some((series, amount)) = series.get_mut(attribute).zip(value.amount()) {
                let trigger = format!("{}/{}", graph.name_of(trigger.policy), trigger.name);
                series.thresholds.push(Threshold {
                    trigger,
                    text: format!("{} {}", operator.symbol(), value.brief()),
                    amount,
                });
            }
        }
    }
}
