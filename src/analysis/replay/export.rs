//! A span of the recorded inputs as the steps of a test, with the firings that followed as what it expects.

use std::ops::ControlFlow;

use anyhow::{Result, ensure};
use foldhash::HashMap;
use jiff::Timestamp;
use serde_json::{Map, Value as Json, json};

use strum::VariantArray;

use super::Span;
use super::replayer::{Replayer, checkpoint_before, for_each_input};
use crate::decide::{Batch, Core, KnownNode};
use crate::format::{Cause, Command, Entry, Envelope, Input, NewNode, Status, StepResult};
use crate::store::Reader;
use crate::value::{Text, Value};

const MOST_STEPS: usize = 100_000;

#[derive(Default)]
struct Timeline {
    start: Option<(Timestamp, i64)>,
    given: Map<String, Json>,
    steps: Vec<Json>,
    /// By run: the step in which its operation began, when that was, and its node and operation.
    running: HashMap<u64, (usize, i64, Text, Text)>,
}

/// One test. It does not begin with what guards and windows remembered at its start.
pub fn export(reader: &Reader, span: Span) -> Result<Json> {
    let from = checkpoint_before(reader, span.since)?;
    let mut replayer = Replayer::new(reader, from, None)?;
    let mut timeline = Timeline::default();
    for_each_input(reader, from, span.until, |_, input| {
        let time = if let Input::Time(now) = input { now.wall } else { replayer.time };
        let core = replayer.prepare(input)?;
        if span.since.is_some_and(|since| time < since) || !core.header().is_active {
            return replayer.play(input, &mut |_, _, _| {}).map(|_| ControlFlow::Continue(()));
        }
        let now = if let Input::Time(now) = input { *now } else { core.header().now };
        let engine = now.engine.0;
        if timeline.start.is_none() {
            timeline.start = Some((now.wall, engine));
            let added = added_nodes(core);
            let given = written_values(core);
            if added.is_empty() {
                timeline.given = given;
            } else {
                timeline.add(json!({ "add_nodes": added, "given": given }), engine);
            }
        }
        timeline.note_input(input, core, engine)?;
        let batch = replayer.play(input, &mut |core, _, envelope| {
            // What the envelope before has led to belongs to its own step.
            timeline.note_effects(&core.take_effects(), engine, false);
            if let Some(envelope) = envelope {
                timeline.add(step_of(envelope, input, now.wall), engine);
            }
        })?;
        timeline.note_effects(&batch, engine, matches!(input, Input::Time(_) | Input::Result(_)));
        ensure!(
            timeline.steps.len() <= MOST_STEPS,
            "over the limit of {MOST_STEPS} steps; give a shorter span"
        );
        Ok(ControlFlow::Continue(()))
    })?;
    let Some((start, _)) = timeline.start.filter(|_| !timeline.steps.is_empty()) else {
        anyhow::bail!("nothing was recorded in that span")
    };
    Ok(
        json!({ "name": format!("as recorded from {start:.0}"), "start": start, "strict": true, "given": timeline.given, "steps": timeline.steps }),
    )
}

fn added_nodes(core: &Core) -> Map<String, Json> {
    let graph = core.view().graph;
    let added = |node| {
        let addition = graph.addition_of(node).filter(|it| it.index.is_none())?;
        let name = graph.name_of(node).clone();
        let template = addition.template.clone();
        let ties = addition.ties.clone();
        Some(node_to_add(NewNode { name, template, ties, ..NewNode::default() }))
    };
    graph.nodes().filter_map(added).collect()
}

fn node_to_add(node: NewNode) -> (String, Json) {
    let mut body = json!(node.attributes);
    body["template"] = json!(node.template);
    if let Some(ties) = node.ties {
        body["groups"] = json!(ties.groups);
        for (requirement, name) in &ties.targets {
            push(&mut body["requirements"][&**requirement], json!(name));
        }
    }
    (node.name.to_string(), body)
}

fn written_values(core: &Core) -> Map<String, Json> {
    let view = core.view();
    let of_node = |node: crate::tosca::template::NodeId| {
        let names = view
            .attribute_store
            .written_names(node)
            .map(|name| (name.clone(), view.attribute_named(node, name)));
        let values: Map<_, _> = names
            .filter(|(name, value)| !(&**name == "state" && value.as_text() == Some("started")))
            .map(|(name, it)| (name.to_string(), json!(it)))
            .collect();
        (!values.is_empty()).then(|| (view.graph.key_of(node).to_string(), values.into()))
    };
    view.graph.nodes().filter_map(of_node).collect()
}

fn step_of(envelope: &Envelope<'_>, input: &Input<'_>, now: Timestamp) -> Json {
    let data = json!(Value::from_event_data(&envelope.data));
    let stored = if let Input::Message(message) = input { message.stored } else { now };
    let age = now.as_millisecond() - envelope.time.map_or(stored, |it| it.min(stored)).as_millisecond();
    // Only an age that could matter is worth a line.
    let age = (age >= 1_000).then(|| format!("{age} ms"));
    if let Some(alert) = &envelope.alert {
        let mut data = data;
        // The engine may have had another label for the node.
        if let Some(place) = &alert.place {
            data["labels"]["node"] = json!(place);
        }
        return json!({ "alert": data, "age": age });
    }
    let values = |values: &[(_, &str)]| {
        values
            .iter()
            .map(|(name, it): &(std::borrow::Cow<'_, str>, _)| {
                (name.to_string(), json!(Value::from_event_data(it)))
            })
            .collect::<Json>()
    };
    let set: Map<_, _> =
        envelope.attributes.iter().map(|it| (it.node.to_string(), values(&it.values))).collect();
    let set = Some(set).filter(|it| !it.is_empty());
    json!({ "set": set, "event": envelope.event, "nodes": envelope.nodes, "select": envelope.select, "data": data, "id": envelope.id, "age": age })
}

impl Timeline {
    fn add(&mut self, fields: Json, now: i64) {
        let at = ("at".to_owned(), format!("{} ms", now - self.start.map_or(now, |it| it.1)).into());
        let fields = fields
            .as_object()
            .into_iter()
            .flatten()
            .filter(|it| !it.1.is_null())
            .map(|(key, it)| (key.clone(), it.clone()));
        self.steps.push([at].into_iter().chain(fields).collect());
    }

    fn note_input(&mut self, input: &Input<'_>, core: &Core, now: i64) -> Result<()> {
        match input {
            Input::Result(json) => {
                let (run, result): (u64, StepResult) = serde_json::from_str(json)?;
                self.note_result(run, &result, now);
            }
            Input::Startup(_) => {
                for run in self.running.keys().copied().collect::<Vec<_>>() {
                    self.note_result(run, &StepResult::ended(Status::Interrupted, ""), now);
                }
            }
            Input::Command(json) => match serde_json::from_str(json)? {
                Command::SetAttribute { node, name, value, .. } => {
                    self.add(json!({ "given": { node: { name: Value::from_event_data(&value) } } }), now)
                }
                Command::Pause { scope, until, .. } => {
                    let length = until.map(|it| {
                        format!("{} ms", it.as_millisecond() - core.header().now.wall.as_millisecond())
                    });
                    self.add(
                        json!({ "pause": { "node": scope.node, "policy": scope.policy, "for": length } }),
                        now,
                    );
                }
                Command::AddNodes { nodes, .. } => self
                    .add(json!({ "add_nodes": nodes.into_iter().map(node_to_add).collect::<Json>() }), now),
                Command::UpdateFleet { policy, found, omitted, .. } => {
                    let known = core.known_nodes(&policy, core.header().now.engine).unwrap_or_default();
                    let removed: Vec<&Text> =
                        omitted.iter().filter(|it| known.get(*it) == Some(&KnownNode::Overdue)).collect();
                    let added: Json = found.into_iter().map(node_to_add).collect();
                    self.add(json!({ "remove_nodes": removed, "add_nodes": added }), now);
                }
                Command::RemoveNodes { names, .. } => self.add(json!({ "remove_nodes": names }), now),
                Command::Resume { scope, .. } => self.add(json!({ "resume": scope }), now),
                Command::Intervene { action, run, .. } => {
                    if let Some(it) = core.open_run(&run) {
                        self.add(json!({ action.to_string(): it.node }), now);
                    }
                }
                _ => {}
            },
            _ => {}
        }
        Ok(())
    }

    fn note_result(&mut self, run: u64, result: &StepResult, now: i64) {
        let Some((step, began, node, operation)) = self.running.remove(&run) else { return };
        let mut entry = json!({ "node": node, "operation": operation, "status": result.status, "takes": format!("{} ms", now - began) });
        if !result.outputs.is_empty() {
            entry["outputs"] = json!(result.outputs);
        }
        push(&mut self.steps[step]["results"], entry);
    }

    /// What follows from no step of its own gets an empty one.
    fn note_effects(&mut self, batch: &Batch, now: i64, needs_step: bool) {
        let acts = batch.publications.iter().filter_map(|entry| match entry {
            Entry::Decision(it) if it.run.is_some() => Some(json!({ "trigger": format!("{}/{}", it.policy, it.trigger), "node": it.node, "outcome": it.outcome })),
            _ => None,
        });
        let causes = Cause::VARIANTS
            .iter()
            .zip(batch.causes)
            .filter(|(cause, count)| *count > 0 && (cause.is_fault() || **cause == Cause::NoTrigger));
        // A message that was no envelope has no step.
        let notices = causes
            .filter(|it| !matches!(it.0, Cause::Malformed | Cause::Truncated))
            .map(|it| json!({ "notice": it.0 }));
        let acts: Vec<Json> = acts.chain(notices).collect();
        if acts.is_empty() && batch.steps.is_empty() {
            return;
        } else if needs_step || self.steps.is_empty() {
            self.add(Json::Null, now);
        }
        let last = self.steps.len() - 1;
        for act in acts {
            push(&mut self.steps[last]["expect"], act);
        }
        self.running.extend(
            batch.steps.iter().map(|it| (it.run, (last, now, it.node.clone(), it.operation.clone()))),
        );
    }
}

fn push(list: &mut Json, item: Json) {
    match list {
        Json::Array(items) => items.push(item),
        other => *other = json!([item]),
    }
}
