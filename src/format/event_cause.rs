//! The data of the event that began a run, which the run keeps for people to read.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::value::{Secrets, Text, Value, brief};

/// Each run of the event has a copy in the history.
const MAX_SIZE: usize = 8 << 10;
const MOST_BRACKETS: usize = 64;

/// JSON. It is kept as text, which a waiting run shares with its event.
#[derive(Clone, Debug)]
pub struct EventCause(Text);

impl EventCause {
    /// Of larger data, only an alert's labels and annotations are kept, shortened.
    pub fn of(data: &Text, is_alert: bool, secrets: &Secrets) -> Option<Self> {
        if data.is_empty() || (data.len() > MAX_SIZE && !is_alert) {
            return None;
        }
        // The history's reader takes only so deep a record.
        let is_shallow = data.bytes().filter(|it| matches!(it, b'[' | b'{')).count() <= MOST_BRACKETS;
        let is_json = || {
            serde_transcode::transcode(
                &mut serde_json::Deserializer::from_str(data),
                &mut serde_json::Serializer::new(std::io::sink()),
            )
            .is_ok()
        };
        if data.len() <= MAX_SIZE
            && is_shallow
            && secrets.is_empty()
            && data.starts_with('{')
            && data.ends_with('}')
            && is_json()
        {
            return Some(Self(data.clone()));
        }
        let value = Some(Value::from_event_data(data))
            .filter(Value::is_within_limits)
            .unwrap_or_else(|| Value::Text(data.clone()));
        let value = secrets.masked(&value);
        let value = if data.len() > MAX_SIZE { shortened(&value) } else { value };
        serde_json::to_string(&value).ok().map(|it| Self(it.into()))
    }

    pub fn value(&self) -> Value {
        Value::from_event_data(&self.0)
    }
}

fn shortened(alert: &Value) -> Value {
    const MOST_ENTRIES: usize = 32;
    let section = |name: &str| {
        let Some(Value::Map(entries)) = alert.at(&[name.into()]) else { return None };
        let entry = |(key, value): (&Text, &Value)| (Text::from(brief(key)), Value::text(&value.brief()));
        Some((Text::from(name), entries.iter().take(MOST_ENTRIES).map(entry).collect()))
    };
    ["labels", "annotations"].into_iter().filter_map(section).collect()
}

impl Serialize for EventCause {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        serde_transcode::transcode(&mut serde_json::Deserializer::from_str(&self.0), out)
    }
}

impl<'de> Deserialize<'de> for EventCause {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Ok(Self(serde_json::Value::deserialize(input)?.to_string().into()))
    }
}
