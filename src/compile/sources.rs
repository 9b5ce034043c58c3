//! Source policies: how a payload of any shape becomes events and attributes.

use super::mapping::Mapping;
use super::settings::Settings;
use crate::value::{Text, check_own_subjects, is_subject_pattern};

pub const SOURCE_TYPE: &str = "cuelight.policies.Source";

pub struct PayloadSource {
    pub name: Text,
    pub subject: Option<Text>,
    /// The user's stream. It is empty for the engine's own.
    pub stream: Text,
    pub signature: Option<Signature>,
    /// The names of the headers that it reads, in lower case. No other is stored.
    pub headers: Vec<Text>,
    pub each: Option<Mapping>,
    pub when: Option<Mapping>,
    pub event: Option<Mapping>,
    pub node: Option<Mapping>,
    pub id: Option<Mapping>,
    pub time: Option<Mapping>,
    pub attributes: Vec<(Text, Mapping)>,
}

pub struct Signature {
    pub header: Text,
    /// Empty where a sensitive input gives it, and has not been read.
    pub secret: Text,
}

impl PayloadSource {
    pub(super) fn compile(mut settings: Settings<'_, '_>) -> Self {
        let settings = &mut settings;
        let locals = [("subject", &[][..]), ("header", &[]), ("payload", &[])];
        let subject = settings.text_at(&["subject"]);
        let stream = settings.text_at(&["stream"]);
        let fault = match (&subject, settings.has("stream")) {
            (Some(subject), true) => {
                (!is_subject_pattern(subject)).then(|| "write a subject such as `site.*.metrics`".to_owned())
            }
            (Some(subject), false) => check_own_subjects(subject).err(),
            (None, has_stream) => (has_stream && !settings.has("subject"))
                .then(|| "`stream` needs the `subject` to read from it".to_owned()),
        };
        if let Some(fault) = fault {
            settings.refuse("subject", fault);
        }
        if settings.has("attributes") && !settings.has("node") {
            settings.refuse("attributes", "`attributes` needs `node`, which says whose they are".to_owned());
        }
        let signature = settings.has("signature").then(|| Signature {
            header: settings.text_at(&["signature", "header"]).unwrap_or_default(),
            secret: settings.text_at(&["signature", "secret"]).unwrap_or_default(),
        });
        let [each, when, event, node, id, time] = ["each", "when", "event", "node", "id", "time"]
            .map(|it| Mapping::compile(settings, &[it], &locals));
        let attributes = Mapping::compile_each(settings, "attributes", &locals);
        let mut headers = Vec::new();
        for mapping in [&each, &when, &event, &node, &id, &time]
            .into_iter()
            .flatten()
            .chain(attributes.iter().map(|it| &it.1))
        {
            mapping.for_each_local(&mut |path| {
                headers.extend(
                    path.get(1).filter(|_| &*path[0] == "header").map(|it| Text::from(it.to_lowercase())),
                )
            });
        }
        Self {
            name: settings.name(),
            subject,
            stream: stream.unwrap_or_default(),
            signature,
            headers,
            each,
            when,
            event,
            node,
            id,
            time,
            attributes,
        }
    }

    /// Those of the pairs that any of the sources reads, as a JSON object.
    pub fn headers_among<'a>(
        sources: &[&Self],
        pairs: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> Option<String> {
        let is_read =
            |name: &str| sources.iter().flat_map(|it| &it.headers).any(|it| it.eq_ignore_ascii_case(name));
        let read: serde_json::Map<_, _> =
            pairs.filter(|it| is_read(it.0)).map(|(name, it)| (name.to_lowercase(), it.into())).collect();
        (!read.is_empty()).then(|| serde_json::Value::from(read).to_string())
    }
}
