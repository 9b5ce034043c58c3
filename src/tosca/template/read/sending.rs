//! The activities `http`, `request` and `message`.

use std::sync::Arc;

use super::Reader;
use super::shapes::Named;
use crate::format::{Severity, variant_named};
use crate::tosca::expr::{Interpolation, Piece, is_call};
use crate::tosca::template::{Activity, ActivityKind, ChannelPost, JsonTemplate, Request};
use crate::tosca::yaml::Node;
use crate::value::{Table, Text, brief, is_subject_token};

const USUAL_TIMEOUT_MS: i64 = 30_000;

impl Reader<'_> {
    pub(super) fn request(&mut self, entry: Named<'_>) -> Option<Activity> {
        let body = entry.body;
        let is_http = &**entry.name == "http";
        let own: &[&str] = if is_http { &["url", "method"] } else { &["subject"] };
        self.check_keys(body, &[own, &["headers", "json", "body", "expect", "outputs", "timeout"]].concat());
        if let (Some(_), Some(text)) = (body.get("json"), body.get("body")) {
            self.problems.error(text.span, "give `json` or `body`, not both");
        }
        let written = self.require(entry, own[0])?;
        let address = self.syntax(written).interpolation(written);
        let method = is_http.then(|| self.method(body));
        let label = match &method {
            Some(method) => format!("http {method} {}", self.host_of(&address, written)),
            None => {
                if let Err(cause) = check_subject(&address) {
                    self.problems.error(written.span, cause);
                }
                format!("request {}", brief(&address.to_string()))
            }
        };
        let outputs = self.entries(body.get("outputs"));
        let request = Request {
            method,
            address,
            headers: self.headers(body.get("headers")),
            body: body.get("body").map(|it| self.syntax(it).interpolation(it)),
            json: body.get("json").map(|it| self.json_template(it)),
            expect: body.get("expect").map(|it| self.syntax(it).clause(it)),
            outputs: outputs.into_iter().map(|it| (it.name.clone(), self.expression(it.body))).collect(),
            timeout: body
                .get("timeout")
                .map_or(Some(USUAL_TIMEOUT_MS), |it| self.milliseconds(it, "timeout", 1))?,
        };
        Some(Activity::new(label.trim_end(), written.span, ActivityKind::Request(Arc::new(request))))
    }

    fn method(&mut self, request: &Node) -> Text {
        let Some(written) = request.get("method") else {
            return if request.get("json").or(request.get("body")).is_some() { "POST" } else { "GET" }.into();
        };
        let method = self.text(written).map_or("GET".to_owned(), |it| it.trim().to_ascii_uppercase());
        if method.is_empty() || !method.chars().all(|it| it.is_ascii_uppercase() || it == '-') {
            self.problems.error(written.span, "a method is one word, such as `PUT`");
        }
        method.into()
    }

    /// If it is written out. The rest of an address may hold a secret, so the history does not show it.
    fn host_of(&mut self, address: &Interpolation, written: &Node) -> String {
        let Some(Piece::Literal(start)) = address.0.first() else { return String::new() };
        let Some(("http" | "https", rest)) = start.split_once("://") else {
            self.problems.error(written.span, "`url` begins with http:// or https://");
            return String::new();
        };
        let is_whole = address.0.len() == 1 || rest.contains(['/', '?', '#']);
        let url = url::Url::parse(start).ok().filter(|_| is_whole);
        url.and_then(|it| it.host_str().map(str::to_owned)).unwrap_or_default()
    }

    fn headers(&mut self, written: Option<&Node>) -> Table<Interpolation> {
        let mut headers = Table::default();
        for Named { name, span, body } in self.entries(written) {
            if !name.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it)) {
                self.problems.error(span, "a header's name has only letters, digits, `-`, `_` and `.`");
            }
            headers.insert(name.clone(), self.syntax(body).interpolation(body));
        }
        headers
    }

    fn json_template(&mut self, node: &Node) -> JsonTemplate {
        match (node.text(), node.items(), node.pairs()) {
            (Some(text), ..) if text.contains("{{") => {
                let text = self.syntax(node).interpolation(node);
                if let [Piece::Value(only)] = &text.0[..] {
                    JsonTemplate::Value(only.clone())
                } else {
                    JsonTemplate::Text(text)
                }
            }
            (_, Some(items), _) => {
                JsonTemplate::List(items.iter().map(|it| self.json_template(it)).collect())
            }
            (.., Some([(key, _)])) if key.pairs().is_some() => {
                self.problems.error(node.span, "text that begins with `{{` needs quotes");
                JsonTemplate::List(Vec::new())
            }
            (.., Some(_)) if !is_call(node) => JsonTemplate::Map(
                self.entries(Some(node))
                    .into_iter()
                    .map(|it| (it.name.clone(), self.json_template(it.body)))
                    .collect(),
            ),
            _ => JsonTemplate::Value(self.syntax(node).value(node)),
        }
    }

    pub(super) fn message(&mut self, entry: Named<'_>) -> Option<Activity> {
        let body = entry.body;
        self.check_keys(body, &["to", "text", "severity", "json"]);
        let to = self.require(entry, "to")?;
        let text =
            if body.get("json").is_some() { body.get("text") } else { Some(self.require(entry, "text")?) };
        if let Some((severity, word)) =
            body.get("severity").and_then(|it| Some((it, it.text()?))).filter(|it| !it.1.contains("{{"))
            && let Err(cause) = variant_named::<Severity>(word)
        {
            self.problems.error(severity.span, cause);
        }
        let post = ChannelPost {
            to: self.text(to)?.clone(),
            text: text.map(|it| self.syntax(it).interpolation(it)),
            severity: body.get("severity").map(|it| self.syntax(it).interpolation(it)),
            json: body.get("json").map(|it| self.json_template(it)),
        };
        Some(Activity::new(format!("message {}", post.to), to.span, ActivityKind::Message(Arc::new(post))))
    }
}

/// Of one to publish on, with `{{ }}` in it.
pub fn check_subject(subject: &Interpolation) -> Result<(), &'static str> {
    let example = subject.render(|_| Ok::<_, &str>("x".to_owned()))?;
    example
        .split('.')
        .all(is_subject_token)
        .then_some(())
        .ok_or("write a subject such as `site.{{ site }}.restart`, with no wildcard or space")
}
