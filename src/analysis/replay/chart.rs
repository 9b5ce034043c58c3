//! A node's recent values, with the thresholds that triggers hold them against.

use std::ops::ControlFlow;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Serialize;

use super::replayer::{Replayer, checkpoint_before, for_each_input};
use crate::compile::Program;
use crate::decide::TraceOptions;
use crate::format::Outcome;
use crate::store::Reader;
use crate::value::{Table, Text, brief};

/// The time is cut into this many slices, of which each gives its least and its greatest value.
const SLICES: i64 = 300;
const MOST_FIRINGS: usize = 500;
/// Under a heavy load the chart is shorter than was asked for, rather than slow.
const MOST_CHECKPOINTS: usize = 3;

#[derive(Serialize)]
pub struct Chart {
    since: Timestamp,
    until: Timestamp,
    /// By attribute.
    series: Table<Series>,
    firings: Vec<Firing>,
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

pub fn chart(
    reader: &Reader,
    program: &Program,
    name: &str,
    since: Timestamp,
    until: Timestamp,
) -> Result<Chart> {
    let node = program.graph.node_named(name).with_context(|| format!("unknown node `{}`", brief(name)))?;
    let earliest = reader.checkpoints()?.into_iter().nth_back(MOST_CHECKPOINTS - 1);
    let from =
        Some(checkpoint_before(reader, Some(since))?).max(earliest).context("no inputs are recorded")?;
    let mut chart =
        Chart { since: since.max(from.time), until, series: Table::default(), firings: Vec::new() };
    let (mut replayer, width) = (
        Replayer::new(reader, from, None)?,
        ((until.as_millisecond() - chart.since.as_millisecond()) / SLICES).max(1),
    );
    let trace_options =
        TraceOptions { node: Some(name.into()), wants_values: true, ..TraceOptions::default() };
    for_each_input(reader, from, None, |_, input| {
        replayer.prepare(input)?.trace(Some(trace_options.clone()));
        let observed = replayer.play(input, &mut |_, _, _| {})?.observed;
        for (attribute, time, value) in observed.values.into_iter().filter(|it| it.1 >= since) {
            chart.since = chart.since.min(time);
            if let Some(amount) = value.amount() {
                add(
                    &mut chart.series.entry(attribute).or_default().points,
                    (time.as_millisecond(), amount, value.brief()),
                    width,
                );
            }
        }
        let fired = observed
            .explanations
            .into_iter()
            .map(|it| it.decision)
            .filter(|it| it.outcome == Outcome::Fired && replayer.time >= since);
        chart.firings.extend(fired.map(|it| Firing {
            trigger: format!("{}/{}", it.policy, it.trigger),
            time: replayer.time,
            seq: it.tally.seq,
        }));
        chart.firings.drain(..chart.firings.len().saturating_sub(MOST_FIRINGS));
        Ok(ControlFlow::Continue(()))
    })?;
    chart.series.values_mut().for_each(|it| it.points.sort_by_key(|point| point.0));
    add_thresholds(&mut chart.series, program, node);
    Ok(chart)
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

fn add_thresholds(series: &mut Table<Series>, program: &Program, node: crate::tosca::template::NodeId) {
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
