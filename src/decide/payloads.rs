//! Makes envelopes of a payload, as its source policy says. The payload is what is recorded, so a back-test maps it anew.

use std::borrow::Cow;

use jiff::Timestamp;

use crate::compile::{ENGINE_EVENTS, Mapping, Outside, PayloadSource, Program};
use crate::format::{Envelope, Message, Topic, Update};
use crate::ingest::{self, Visit};
use crate::value::{EventData, ExactJson, Text, Value, brief, covers, parse_timestamp};

const MOST_ITEMS: usize = 10_000;

/// A payload, with all that its mappings and its defaults read.
struct Payload<'a> {
    text: &'a str,
    subject: &'a str,
    headers: &'a str,
    /// The envelope that it came in, or else one with only an id, if that.
    outer: &'a Envelope<'a>,
}

/// As [`ingest::decode`], with the template's source policies.
pub fn decode(program: &Program, message: &Message<'_>, visit: Visit<'_>) -> u64 {
    let headers = message.cloud_headers.as_ref().map_or("", |it| &it.0);
    let map = |source: &PayloadSource, subject: &str, id: Option<Cow<'_, str>>, visit: Visit<'_>| {
        match ingest::payload(message.body) {
            Ok(text) => map(
                program,
                source,
                &Payload { text: &text, subject, headers, outer: &Envelope { id, ..Envelope::default() } },
                visit,
            ),
            Err(cause) => visit(Err(format!("{}: {cause}", source.name))),
        }
    };
    match message.topic {
        Topic::Hook { source, subject } => match program.matcher.source_named(source) {
            Some(source) => map(source, subject, None, visit),
            None => visit(Err(unknown(program, source))),
        },
        Topic::Published { stream, subject } => {
            let listens = |it: &&PayloadSource| {
                *it.stream == *stream && it.subject.as_ref().is_some_and(|it| covers(it, subject))
            };
            for source in program.matcher.sources.iter().filter(listens) {
                let place = message.sequence.filter(|_| !stream.is_empty());
                let id = place.map(|it| format!("{it}@{}", message.stored.as_nanosecond()).into());
                map(source, subject, id.or(message.id.map(Cow::from)), visit);
            }
        }
        _ => {
            return ingest::decode(message, &mut |decoded| match decoded {
                Ok(envelope) if envelope.origin.is_some() => map_envelope(program, &envelope, visit),
                other => visit(other),
            });
        }
    }
    0
}

/// For one that has an `origin`.
pub fn map_envelope(program: &Program, outer: &Envelope<'_>, visit: Visit<'_>) {
    let Some(origin) = &outer.origin else { return };
    match program.matcher.source_named(&origin.source) {
        Some(source) => map(
            program,
            source,
            &Payload { text: &outer.data, subject: &origin.subject, headers: &origin.headers, outer },
            visit,
        ),
        None => visit(Err(unknown(program, &origin.source))),
    }
}

fn unknown(program: &Program, name: &str) -> String {
    super::CommandError::unknown("source", name, program.matcher.sources.iter().map(|it| &it.name))
        .to_string()
}

fn map(program: &Program, source: &PayloadSource, payload: &Payload<'_>, visit: Visit<'_>) {
    let whole = EventData::new(payload.text);
    let headers = EventData::new(payload.headers);
    let local = |path: &[Text]| match (&*path[0], path.get(1)) {
        ("subject", _) if payload.subject.is_empty() => None,
        ("subject", None) => Some(Value::text(payload.subject)),
        ("subject", Some(token)) => payload.subject.split('.').nth(token.parse().ok()?).map(Value::text),
        ("header", name) => headers.at(&[name?.to_lowercase().into()]),
        _ => whole.at(&path[1..]),
    };
    let mut map_item = |data: &EventData<'_>, position: usize| {
        let outside = Outside { data: Some(data), local: &local };
        if source.when.as_ref().is_none_or(|it| it.holds(outside)) {
            let made = envelope_of(program, source, (payload, position), outside, visit);
            if let Err(cause) = made {
                visit(Err(format!("{}: {cause}", source.name)));
            }
        }
    };
    let items = match source.each.as_ref().map(|it| it.value(Outside { data: Some(&whole), local: &local })) {
        None => return map_item(&whole, 0),
        Some(Ok(Value::List(items))) if items.len() <= MOST_ITEMS => Ok(items),
        Some(Ok(Value::List(_))) => Err(format!("`each` is over the limit of {MOST_ITEMS} items")),
        Some(Ok(Value::Null)) => Err("`each` has no value".to_owned()),
        Some(Ok(other)) => Err(format!("`each` is {}, and no list", other.described())),
        Some(Err(cause)) => Err(cause),
    };
    match items {
        Ok(items) => items
            .iter()
            .enumerate()
            .for_each(|(position, item)| map_item(&EventData::new(&json(item)), position)),
        Err(cause) => visit(Err(format!("{}: {cause}", source.name))),
    }
}

fn envelope_of(
    program: &Program,
    source: &PayloadSource,
    (payload, position): (&Payload<'_>, usize),
    outside: Outside<'_>,
    visit: Visit<'_>,
) -> Result<(), String> {
    let event = match &source.event {
        Some(event) => Some(event.name(outside)?),
        None => source.attributes.is_empty().then(|| source.name.clone()),
    };
    if event.as_ref().is_some_and(|it| it.starts_with(ENGINE_EVENTS)) {
        return Err(format!("only the engine's own events begin with `{ENGINE_EVENTS}`"));
    }
    let nodes = source.node.as_ref().map(|it| nodes_of(program, it, outside)).transpose()?;
    let mut values = Vec::with_capacity(source.attributes.len());
    for (name, mapping) in &source.attributes {
        values.extend(Some(mapping.value(outside)?).filter(|it| !it.is_null()).map(|it| (name, json(&it))));
    }
    let own_id = source.id.as_ref().map(|it| it.value(outside)).transpose()?.filter(|it| !it.is_null());
    let id = own_id.map(|it| format!("{}/{it}", source.name));
    let update = |node| Update {
        node: Cow::Borrowed(node),
        values: values.iter().map(|(name, json)| (Cow::from(&***name), json.as_str())).collect(),
    };
    let names = || nodes.iter().flatten().map(|it| &**it);
    let envelope = Envelope {
        event: event.as_deref().map(Cow::from),
        nodes: nodes.as_ref().map(|_| names().map(Cow::from).collect()),
        data: outside.data.map_or("", |it| it.text).into(),
        attributes: names().filter(|_| !values.is_empty()).map(update).collect(),
        id: id
            .or_else(|| Some(format!("{}/{}#{position}", source.name, payload.outer.id.as_ref()?)))
            .map(Cow::from),
        time: source
            .time
            .as_ref()
            .map(|it| time_of(it.value(outside)?))
            .transpose()?
            .flatten()
            .or(payload.outer.time),
        caused_by: payload.outer.caused_by.as_deref().map(Cow::from),
        spool: payload.outer.spool,
        is_mapped: true,
        ..Envelope::default()
    };
    visit(Ok(ingest::checked(envelope)?));
    Ok(())
}

/// In an envelope, a node template's name stands for all its nodes. A device must not be able to say that.
fn nodes_of(program: &Program, mapping: &Mapping, outside: Outside<'_>) -> Result<Vec<Text>, String> {
    let names = mapping.names(outside)?;
    match names.iter().find(|it| program.graph.service.counted.contains_key(*it)) {
        _ if names.is_empty() => Err("`node` has no value, so the payload reaches nothing".to_owned()),
        Some(template) => {
            Err(format!("`node` is `{}`, which is a node template and no node", brief(template)))
        }
        None => Ok(names),
    }
}

/// A number counts seconds since 1970, or milliseconds, microseconds or nanoseconds if it is too large for that.
fn time_of(value: Value) -> Result<Option<Timestamp>, String> {
    const LATEST_SECOND: f64 = 1e11;
    let text = value.to_string();
    let seconds = text.parse::<f64>().ok().and_then(|it| {
        [1.0, 1e3, 1e6, 1e9].map(|unit| it / unit).into_iter().find(|it| it.abs() < LATEST_SECOND)
    });
    match seconds.map_or_else(
        || parse_timestamp(&text),
        |it| Timestamp::from_microsecond((it * 1e6).round() as i64).ok(),
    ) {
        None if !value.is_null() => Err(format!(
            "`time` is {}; it is read as 2030-01-31T12:00:00Z, or as a count since 1970",
            value.described()
        )),
        time => Ok(time),
    }
}

fn json(value: &Value) -> String {
    serde_json::to_string(&ExactJson(value)).unwrap_or_default()
}

/// What a dry run shows of it.
pub fn shown(envelope: &Envelope<'_>) -> Value {
    let values = |update: &Update<'_>| {
        update.values.iter().map(|(name, it)| (Text::from(&**name), Value::from_event_data(it))).collect()
    };
    let fields = [
        ("event", envelope.event.as_deref().map(Value::text)),
        (
            "nodes",
            envelope
                .nodes
                .as_ref()
                .map(|names| Value::List(names.iter().map(|it| Value::text(it)).collect())),
        ),
        (
            "attributes",
            envelope
                .attributes
                .first()
                .map(|_| envelope.attributes.iter().map(|it| (Text::from(&*it.node), values(it))).collect()),
        ),
        ("id", envelope.id.as_deref().map(Value::text)),
        ("time", envelope.time.map(Value::Timestamp)),
    ];
    fields.into_iter().filter_map(|(key, it)| Some((Text::from(key), it?))).collect()
}
