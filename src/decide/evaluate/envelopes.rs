//! Takes an envelope: its id, its attributes (all or none), and then its event.

use jiff::Timestamp;

use super::seen::SeenIds;
use super::triggers::Event;
use crate::compile::ATTRIBUTE_EVENTS;
use crate::decide::chains::Chain;
use crate::decide::{CommandError, Core, RequestId};
use crate::format::{Cause, Envelope, Outcome, Source};
use crate::graph::{Addresses, Given, QueryError, Refusal, TextExpression, View, Write, Written};

use crate::tosca::template::{NodeId, OutputMapping};
use crate::value::{EventData, Text, Value, brief};

/// How and when an input came.
pub struct Arrival {
    pub source: Option<Source>,
    pub stored: Timestamp,
    pub sequence: Option<u64>,
    pub request_id: Option<RequestId>,
    /// The name of the sender's token.
    pub by: Option<Text>,
}

impl Arrival {
    pub(in crate::decide) fn internal(now: Timestamp, request_id: Option<RequestId>) -> Self {
        Self { source: None, stored: now, sequence: None, request_id, by: None }
    }

    pub(in crate::decide) fn of_policy(policy: &Text, now: Timestamp) -> Self {
        Self { by: Some(policy.clone()), ..Self::internal(now, None) }
    }
}

impl Core {
    pub(in crate::decide) fn handle_envelope(&mut self, envelope: &Envelope<'_>, arrival: &Arrival) {
        let firings = self.firings();
        let hash = envelope.id.as_deref().map(SeenIds::hash);
        self.is_retaking = self.is_retaken(envelope, arrival);
        self.is_quiet = envelope.caused_by.as_ref().is_some_and(|it| self.causation_depths.is_quiet(it));
        match self.take_envelope(envelope, hash, arrival) {
            Ok(is_accepted) => {
                if let Some(report) = self.reports.get(arrival.request_id) {
                    report.accepted += u64::from(is_accepted);
                }
            }
            Err(Refusal { cause, reason }) => self.notice(cause, reason, arrival),
        }
        self.is_quiet = false;
        self.settle();
        self.is_retaking = false;
        if let Some(hash) = hash.filter(|_| self.firings() > firings) {
            self.remember_as_fired(hash);
            if let Some(spool) = envelope.spool {
                self.out.commit.changes.state_entries.push(self.spooled.add(spool, hash));
            }
        }
    }

    /// In the batch so far.
    fn firings(&self) -> u64 {
        self.out.outcomes[Outcome::Fired as usize] + self.out.outcomes[Outcome::AwaitingApproval as usize]
    }

    /// False when all that it did was to name unknown nodes.
    fn take_envelope(
        &mut self,
        envelope: &Envelope<'_>,
        hash: Option<u128>,
        arrival: &Arrival,
    ) -> Result<bool, Refusal> {
        if !self.header.is_active {
            return Err(Refusal {
                cause: Cause::NotDeployed,
                reason: "the service is not deployed".to_owned(),
            });
        }
        if let Some(place) = envelope.spool {
            self.spooled.forget_confirmed(place, &mut self.out.commit.changes.state_entries);
        }
        let is_known = |hash: u128| {
            self.seen.contains(hash) || envelope.spool.is_some_and(|it| self.spooled.contains(it, hash))
        };
        if let Some((hash, id)) = hash.filter(|it| is_known(*it)).zip(envelope.id.as_deref()) {
            self.remember(hash);
            if self.seen.has_fired(hash) {
                self.remember_as_fired(hash);
            }
            self.notice(Cause::Duplicate, format!("the id `{}` was seen before", brief(id)), arrival);
            return Ok(true);
        }
        let source = arrival.source.unwrap_or(Source::Notify);
        let time =
            envelope.time.map_or(arrival.stored, |it| it.min(arrival.stored)).min(self.header.now.wall);
        let data = EventData::new(&envelope.data);
        if let (Some(alert), Some(name)) = (&envelope.alert, &envelope.event) {
            let Ok(nodes) = self.place_alert(alert, envelope, arrival) else { return Ok(true) };
            let chain = self.causation_depths.chain_after(None, self.reports.following(arrival.request_id));
            let event =
                Event { id: Some(&alert.identity), ..Event::new(name, nodes.as_deref(), &data, time, chain) };
            self.decide_alert(alert, event, arrival);
            // A refusal would only make the monitoring system send the whole group again.
            return Ok(true);
        }
        if self.has_nodes_from_events() {
            let written = envelope
                .attributes
                .iter()
                .map(|it| &it.node)
                .filter(|it| envelope.nodes.as_deref() != Some(std::slice::from_ref(it)));
            envelope.nodes.iter().flatten().chain(written).for_each(|name| self.hear_of(name, &data));
        }
        let mut nodes = envelope.nodes.as_ref().map(|names| self.resolve(names, arrival));
        let selection = envelope
            .select
            .as_deref()
            .map(|text| self.selection(text))
            .transpose()
            .map_err(faulty_selection)?;
        let mut writes = self.check_updates(envelope, source)?;
        if selection.is_none() {
            self.check_notification(envelope, nodes.as_deref(), &data, source, &mut writes)?;
        }
        let names_only_strangers = envelope.nodes.as_ref().is_some_and(|names| !names.is_empty())
            && nodes.as_ref().is_some_and(Vec::is_empty);
        let is_accepted = !(names_only_strangers && writes.is_empty());
        if let Some(hash) = hash.filter(|_| is_accepted) {
            self.remember(hash);
        }
        let request_id = self.reports.following(arrival.request_id);
        let chain = self.causation_depths.chain_after(envelope.caused_by.as_deref(), request_id);
        let written = Written { time, is_dated: envelope.time.is_some(), ..self.written_now(source) };
        self.write_all(&writes, written, chain, arrival);
        // A selection sees the envelope's attributes, and then says whom a notification is about.
        if let Some(selection) = selection {
            self.out.nodes_searched += self.program.graph.node_count() as u64;
            self.attribute_store.begin_event(time, self.header.now.engine);
            nodes = Some(
                selection
                    .select(&self.program.graph, &mut self.attribute_store, nodes.as_deref(), &data)
                    .map_err(faulty_selection)?,
            );
            writes.clear();
            self.check_notification(envelope, nodes.as_deref(), &data, source, &mut writes)?;
            self.write_all(&writes, written, chain, arrival);
        }
        if let Some(name) = envelope.event.as_deref() {
            let id = envelope.id.as_deref();
            let or_trigger = envelope.or_trigger;
            let event = Event { id, or_trigger, ..Event::new(name, nodes.as_deref(), &data, time, chain) };
            let before = self.work;
            self.decide(&event, arrival);
            self.causation_depths.count(chain, if chain.depth > 0 { self.work - before } else { 0 });
        }
        Ok(is_accepted)
    }

    fn selection<'a>(&mut self, text: &'a str) -> Result<TextExpression<'a>, QueryError> {
        let expression = TextExpression::parse(text)?;
        expression.check(&self.program.graph, &mut self.attribute_store).map(|()| expression)
    }

    fn write_all(&mut self, writes: &[Write], written: Written, chain: Chain, arrival: &Arrival) {
        for write in writes {
            if !self.write(write, written, Some(chain)) {
                let node = self.program.graph.name_of(write.node);
                let reason =
                    format!("{node}.{} keeps a newer value than the one that came", brief(&write.name));
                self.notice(Cause::Stale, reason, arrival);
            }
        }
        self.test_holds(written.time);
    }

    pub(in crate::decide) fn test_holds(&mut self, time: Timestamp) {
        if self.has_begun {
            self.attribute_store.test_holds(&self.program.graph, time.as_millisecond());
            self.schedule_spans();
        }
    }

    /// The nodes that an alert's label means.
    pub(in crate::decide) fn locate(&mut self, place: &str) -> Result<Vec<NodeId>, Refusal> {
        let graph = &self.program.graph;
        let by_address = || {
            self.addresses
                .get_or_insert_with(|| View::new(graph, &self.attribute_store).tracking_reads(Addresses::of))
                .0
                .find(graph, place)
        };
        graph.node_named(place).map(|node| Ok(vec![node])).unwrap_or_else(by_address)
    }

    fn remember(&mut self, hash: u128) {
        self.seen.add((hash, self.header.now.engine));
        self.out.commit.ids.push(hash);
    }

    fn remember_as_fired(&mut self, hash: u128) {
        self.seen.add_fired((hash, self.header.now.engine));
        self.out.commit.fired_ids.push(hash);
    }

    /// The known nodes among the names, in order. The others are recorded.
    fn resolve(&mut self, names: &[std::borrow::Cow<'_, str>], arrival: &Arrival) -> Vec<NodeId> {
        const MOST_RECORDED: usize = 16;
        if let [name] = names
            && let Some(nodes) = self.program.graph.nodes_named(name)
        {
            return nodes;
        }
        // A template with a count may be named many times over.
        let mut asked = foldhash::HashSet::default();
        let mut found = Vec::with_capacity(names.len());
        let mut unknown = 0;
        for name in names.iter().filter(|it| asked.insert(*it)) {
            match self.program.graph.nodes_named(name) {
                Some(nodes) => found.extend(nodes),
                None if unknown == MOST_RECORDED => {}
                None => {
                    unknown += 1;
                    let suggests = arrival.source != Some(Source::Nats)
                        && !std::mem::replace(&mut self.has_suggested, true);
                    self.notice(Cause::UnknownNode, self.unknown_node(name, suggests).to_string(), arrival);
                }
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    /// The search for a near name costs too much for a flood, so it is made only for a client, and once in a message.
    pub(in crate::decide) fn unknown_node(&self, name: &str, suggests: bool) -> CommandError {
        CommandError::unknown(
            "node",
            name,
            self.program.graph.node_names().take(if suggests { 10_000 } else { 0 }),
        )
    }

    fn check_updates(&self, envelope: &Envelope<'_>, source: Source) -> Result<Vec<Write>, Refusal> {
        let graph = &self.program.graph;
        let mut writes = Vec::new();
        for update in &envelope.attributes {
            let unknown = || Refusal {
                cause: Cause::UnknownNode,
                reason: self.unknown_node(&update.node, source == Source::Notify).to_string(),
            };
            let node = graph.node_named(&update.node).ok_or_else(unknown)?;
            for (name, json) in &update.values {
                self.attribute_store.check(graph, node, name, Given::Json(json), source, &mut writes)?;
            }
        }
        Ok(writes)
    }

    fn check_notification(
        &self,
        envelope: &Envelope<'_>,
        nodes: Option<&[NodeId]>,
        data: &EventData<'_>,
        source: Source,
        writes: &mut Vec<Write>,
    ) -> Result<(), Refusal> {
        let Some(notified) =
            envelope.event.as_deref().and_then(|name| self.program.matcher.notifications.get(name))
        else {
            return Ok(());
        };
        let find = |node: &NodeId| {
            Some((*node, &notified[notified.binary_search_by_key(&node.prototype(), |it| it.0).ok()?].1))
        };
        let all = || {
            notified
                .iter()
                .flat_map(|(written, it)| self.program.graph.instances(*written).map(move |node| (node, it)))
                .collect()
        };
        let reached: Vec<_> = nodes.map_or_else(all, |nodes| nodes.iter().filter_map(find).collect());
        for (node, notification) in reached {
            for (key, OutputMapping { attribute, .. }) in &notification.outputs {
                if let Some(value) = data.at(std::slice::from_ref(key)) {
                    self.attribute_store.check(
                        &self.program.graph,
                        node,
                        attribute,
                        Given::Value(&value),
                        source,
                        writes,
                    )?;
                }
            }
        }
        Ok(())
    }

    pub(in crate::decide) fn set_attribute(
        &mut self,
        node: &str,
        name: &str,
        text: &str,
        caused_by: Option<&str>,
    ) -> Result<(), CommandError> {
        let graph = &self.program.graph;
        let node = graph.node_named(node).ok_or_else(|| self.unknown_node(node, true))?;
        let value = if text == "null" { Value::Null } else { Value::Plain(text.into()) };
        let mut writes = Vec::new();
        self.attribute_store
            .check(graph, node, name, Given::Value(&value), Source::Operator, &mut writes)
            .map_err(|it| CommandError::Invalid(it.reason))?;
        let chain = self.causation_depths.chain_after(caused_by, None);
        self.write_now(&writes, Source::Operator, Some(chain));
        Ok(())
    }

    /// Applies writes of the engine's own, which are never too old.
    pub(in crate::decide) fn write_now(&mut self, writes: &[Write], source: Source, chain: Option<Chain>) {
        let now = self.header.now.wall;
        for write in writes {
            self.write(write, self.written_now(source), chain);
        }
        self.test_holds(now);
        // Only these writes can change an address.
        let mut written =
            writes.iter().filter_map(|it| Some((it.node, self.attribute_store.names.id_of(&it.name)?)));
        self.addresses.take_if(|(_, reads)| written.any(|(node, name)| reads.may_include(node, name)));
    }

    fn written_now(&self, source: Source) -> Written {
        let now = self.header.now.wall;
        let seq = if self.step_waits.is_any_verifying() { self.header.last_seq } else { 0 };
        Written { time: now, source, is_dated: false, now, seq }
    }

    /// Applies one write, unless it is too old. With a `chain`, a changed value raises its event.
    fn write(&mut self, write: &Write, written: Written, chain: Option<Chain>) -> bool {
        let matcher = &self.program.matcher;
        let time = written.time;
        let event = chain
            .filter(|_| matcher.hears_engine && self.program.graph.is_node(write.node))
            .map(|chain| (chain, format!("{ATTRIBUTE_EVENTS}{}", write.name)));
        let event = event.filter(|(_, name)| matcher.hears(name));
        let previous = event.as_ref().map(|_| self.view().attribute_named(write.node, &write.name));
        if !self.attribute_store.apply(&self.program.graph, write, written) {
            return false;
        }
        self.observe_write(write, time);
        if let (Some((chain, name)), Some(previous)) = (event, previous.filter(|it| *it != write.value)) {
            let data = [
                ("attribute", Value::Text(write.name.clone())),
                ("value", write.value.clone()),
                ("previous", previous),
            ];
            self.raise(
                name,
                Some(write.node),
                data.into_iter().map(|(key, it)| (Text::from(key), it)).collect(),
                time,
                chain,
            );
        }
        true
    }
}

fn faulty_selection(fault: QueryError) -> Refusal {
    Refusal { cause: Cause::Malformed, reason: format!("`select`, {fault}") }
}
