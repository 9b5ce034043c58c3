//! Puts together what `http`, `request`, `message` and `approve` send. Each value is escaped for its place.

use std::sync::Arc;
use std::time::Duration;

use super::internal_steps::UNKNOWN;
use super::jobs::Job;
use crate::compile::Medium;
use crate::decide::Core;
use crate::format::fingerprint_of;
use crate::format::{
    Cause, ChannelMessage, Executor, Judge, OutgoingRequest, Purpose, Severity, StepOrder, variant_named,
};
use crate::graph::{Context, Detached};
use crate::tosca::expr::{Formula, Interpolation, Piece};
use crate::tosca::template::{ChannelPost, JsonTemplate, RESPONSE, Request};
use crate::value::escaping::{UrlText, in_header, in_json, in_subject, in_url};
use crate::value::{EventData, ExactJson, MASK, Table, Text, Value, brief};

const LARGEST_BODY: usize = 1 << 20;
const LARGEST_MESSAGE: usize = 256 << 10;

/// What a value that is missing means.
#[derive(Clone, Copy, PartialEq)]
enum Missing {
    Fails,
    IsUnknown,
}

impl Core {
    pub(super) fn order_for_request(&mut self, job: &Job, request: &Request) -> Result<StepOrder, String> {
        let address = match request.method {
            Some(_) => self.render_url(job, &request.address)?,
            None => self.render_subject(job, &request.address)?,
        };
        let mut headers = Vec::new();
        for (name, text) in &request.headers {
            headers
                .push((name.clone(), self.render(job, text, Missing::Fails, in_header)?.trim().to_owned()));
        }
        let header = |name: &str| {
            headers.iter().find(|it| it.0.eq_ignore_ascii_case(name)).map(|it| it.1.to_lowercase())
        };
        let content_type = header("Content-Type");
        let has_key = header("Idempotency-Key").is_some();
        let body = match (&request.json, &request.body, content_type.as_deref().unwrap_or_default()) {
            (Some(json), ..) => to_json(&self.render_json(job, json, Missing::Fails)?)?,
            (_, Some(text), kind) if kind.contains("urlencoded") => {
                self.render(job, text, Missing::Fails, in_url)?
            }
            (_, Some(text), kind) if kind.contains("json") || (kind.is_empty() && looks_like_json(text)) => {
                self.render(job, text, Missing::Fails, in_json)?
            }
            (_, Some(text), _) => self.render(job, text, Missing::Fails, str::to_owned)?,
            _ => String::new(),
        };
        if body.len() > LARGEST_BODY {
            return Err(format!("the body is over the limit of {} MiB", LARGEST_BODY >> 20));
        }
        headers.extend(
            (request.json.is_some() && content_type.is_none())
                .then(|| ("Content-Type".into(), "application/json".to_owned())),
        );
        // It is the same in every attempt.
        headers.extend((!has_key).then(|| {
            (
                "Idempotency-Key".into(),
                format!("{}-{}", job.run.id, job.task().position().unwrap_or_default()),
            )
        }));
        let outgoing = OutgoingRequest {
            method: request.method.clone(),
            address,
            headers,
            body,
            judge: self.judge_of(job, request)?,
        };
        let order = self.bare_order(job, &job.frame, Executor::Request(Arc::new(outgoing)));
        Ok(StepOrder { timeout: Duration::from_millis(request.timeout.unsigned_abs()), ..order })
    }

    fn judge_of(&mut self, job: &Job, request: &Request) -> Result<Box<Judge>, String> {
        let frame = job.frame_of_step();
        let subject = self.subject_of(job)?;
        let mut locals = frame.locals.as_deref().cloned().unwrap_or_default();
        locals.insert(RESPONSE.into(), Value::Map(Arc::default()));
        let context = Context { locals: Some(Value::Map(Arc::new(locals))), ..frame.context(subject) };
        let program = self.program_of(&frame).clone();
        let data = EventData::new(&frame.data);
        let store = self.attributes_now(&frame);
        let mut detach = |formula: &Formula| {
            let bound = store.bind(&program.graph, formula, &context);
            Detached::new(bound, &store.view_in(&program.graph, &context, &data), frame.data.clone())
        };
        let expect = request.expect.as_ref().map(&mut detach);
        let outputs: Vec<(Text, Detached)> =
            request.outputs.iter().map(|(name, it)| (name.clone(), detach(it))).collect();
        Ok(Box::new(move |response: &Value| {
            let status = response.at(&["status".into()]).filter(|it| !matches!(it, Value::Int(200..300)));
            match (&expect, status.map(|it| format!("HTTP {it}"))) {
                (Some(expect), status) => expect.check(response).map_err(|why| {
                    format!("{}: {why}", status.as_deref().unwrap_or("the reply is not as expected"))
                })?,
                (None, Some(status)) => return Err(status),
                (None, None) => {}
            }
            let output = |(name, it): &(Text, Detached)| {
                Ok((
                    name.clone(),
                    it.value(response)
                        .map_err(|why| format!("it was answered, but the output `{name}` {why}"))?,
                ))
            };
            outputs.iter().map(output).collect::<Result<Table<Value>, String>>()
        }))
    }

    fn value_to_send(&mut self, job: &Job, formula: &Formula, missing: Missing) -> Result<Value, String> {
        match self.evaluate_in_run(job, formula) {
            Ok(value) if missing == Missing::IsUnknown && !value.is_null() => {
                Ok(self.secrets_of(&job.frame).masked(&value))
            }
            _ if missing == Missing::IsUnknown => Ok(Value::text(UNKNOWN)),
            Ok(value) if !value.is_null() => Ok(value),
            other => Err(format!(
                "`{}` has no value{}, so nothing was sent",
                brief(&formula.as_written()),
                other.err().map(|it| format!(": {it}")).unwrap_or_default()
            )),
        }
    }

    fn render(
        &mut self,
        job: &Job,
        text: &Interpolation,
        missing: Missing,
        escape: fn(&str) -> String,
    ) -> Result<String, String> {
        text.render(|formula| Ok(escape(&self.value_to_send(job, formula, missing)?.to_string())))
    }

    fn render_subject(&mut self, job: &Job, subject: &Interpolation) -> Result<String, String> {
        const LONGEST: usize = 1_024;
        let lacks_secrets = self.program_of(&job.frame).lacks_secrets();
        let subject = subject.render(|formula| {
            match self.value_to_send(job, formula, Missing::Fails)?.to_string() {
                hidden if lacks_secrets && hidden == MASK => Ok(hidden),
                // An input may be a whole subject.
                own if subject.0.len() == 1
                    && self.program.graph.is_from_template(formula, job.frame.inputs.is_some()) =>
                {
                    Ok(own.split('.').map(in_subject).collect::<Result<Vec<_>, _>>()?.join("."))
                }
                value => in_subject(&value),
            }
        })?;
        if subject.len() > LONGEST {
            Err(format!("the subject is over the limit of {LONGEST} bytes"))
        } else {
            Ok(subject)
        }
    }

    fn render_url(&mut self, job: &Job, address: &Interpolation) -> Result<String, String> {
        let frame = job.frame_of_step();
        let mut url = UrlText::default();
        let context = frame.context(self.subject_of(job)?);
        let program = self.program_of(&frame).clone();
        for piece in &address.0 {
            match piece {
                Piece::Literal(text) => url.0.push_str(text),
                Piece::Value(formula) => {
                    let store = self.attributes_of(&frame);
                    let bound = store.bind(&program.graph, formula, &context);
                    let provenance = program.graph.provenance_in(formula, &bound, &context, &store.names);
                    url.push_value(
                        &self.value_to_send(job, formula, Missing::Fails)?.to_string(),
                        provenance,
                    )?;
                }
            }
        }
        Ok(url.0)
    }

    fn render_json(&mut self, job: &Job, json: &JsonTemplate, missing: Missing) -> Result<Value, String> {
        Ok(match json {
            JsonTemplate::Value(formula) => {
                formula.as_value().cloned().map_or_else(|| self.value_to_send(job, formula, missing), Ok)?
            }
            JsonTemplate::Text(text) => Value::text(&self.render(job, text, missing, str::to_owned)?),
            JsonTemplate::List(items) => Value::List(
                items.iter().map(|it| self.render_json(job, it, missing)).collect::<Result<_, _>>()?,
            ),
            JsonTemplate::Map(entries) => entries
                .iter()
                .map(|(key, it)| Ok((key.clone(), self.render_json(job, it, missing)?)))
                .collect::<Result<_, String>>()?,
        })
    }

    /// Only a subject that cannot be made fails the step. The history shows the text as it is, before it is escaped.
    pub(super) fn post(&mut self, job: &mut Job, post: &ChannelPost, purpose: Purpose) -> Result<(), String> {
        let matcher = self.program.matcher.clone();
        let Some(channel) = matcher.channel_named(&post.to) else {
            self.handle_notice(
                Cause::Undelivered,
                format!("{}: the template no longer has such a channel", post.to),
            );
            return Ok(());
        };
        let alert = self.alert_of(job).map(|it| {
            (Text::from(fingerprint_of(it)), self.is_alert_over(it) || it.ends_with(crate::format::RESOLVED))
        });
        let text = |core: &mut Self, escape| {
            post.text.as_ref().map(|it| core.render_text(job, it, escape)).transpose()
        };
        let plain = text(self, str::to_owned)?;
        let escaped = text(self, channel.medium.escape())?;
        let severity =
            post.severity.as_ref().map(|it| self.render_text(job, it, str::to_owned)).transpose()?;
        let mut message = ChannelMessage {
            channel: channel.name.clone(),
            medium: <&str>::from(&channel.medium).into(),
            purpose,
            text: escaped.unwrap_or_default(),
            severity: severity.and_then(|it| variant_named::<Severity>(&it).ok()),
            node: job.run.node.clone(),
            run: job.run.id.clone(),
            incident: self.incident_of(alert.as_ref().map_or(&job.run.id, |it| &it.0)),
            ..ChannelMessage::default()
        };
        match (&channel.medium, alert) {
            (Medium::Nats(subject), _) => {
                message.subject = Some(self.render_subject(job, subject)?.into());
                message.json = post
                    .json
                    .as_ref()
                    .map(|it| to_json(&self.render_json(job, it, Missing::IsUnknown)?))
                    .transpose()?
                    .map(Text::from);
            }
            (Medium::PagerDuty { .. }, Some((_, true))) => {
                job.run.steps[job.step].output = "nobody was paged, since the alert has resolved".into();
                return Ok(());
            }
            (Medium::PagerDuty { .. }, Some((fingerprint, false))) => {
                self.open_incident(fingerprint, channel.name.clone())
            }
            _ => {}
        }
        if purpose == Purpose::Tell {
            job.run.steps[job.step].output = plain.or_else(|| message.subject.clone()).unwrap_or_default();
        }
        match message.json.as_ref().is_some_and(|it| it.len() > LARGEST_MESSAGE) {
            true => self.handle_notice(
                Cause::Undelivered,
                format!(
                    "{}: the message of the run {} is over the limit of {} KiB",
                    post.to,
                    job.run.id,
                    LARGEST_MESSAGE >> 10
                ),
            ),
            false => self.queue_message(message),
        }
        Ok(())
    }
}

fn to_json(value: &Value) -> Result<String, String> {
    serde_json::to_string(&ExactJson(value)).map_err(|it| it.to_string())
}

fn looks_like_json(text: &Interpolation) -> bool {
    matches!(text.0.first(), Some(Piece::Literal(start)) if start.trim_start().starts_with(['{', '[']) && start.contains('"'))
}
