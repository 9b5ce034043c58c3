//! `cuelight notify`, and the flags that the sidecar shares with it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::Succeeded;
use super::output::{
    Format, Printer, heading, remark, remark_on_failures, remark_on_notice, remark_on_output,
};
use super::shared::{Common, Running};
use crate::format::{Cause, MAX_EVENT_SIZE, Mode, Report, Request};
use crate::graph::TextExpression;
use crate::text::{read_text, text_from};
use crate::value::Table;

#[derive(Args)]
pub struct Notify {
    /// The name of an event, or of a trigger
    #[arg(
        short,
        long,
        short_alias = 't',
        alias = "trigger",
        required_unless_present_any = ["set", "source"],
        value_name = "NAME"
    )]
    event: Option<String>,
    /// The event's data, as JSON or text; `-` is standard input
    #[arg(short, long, value_name = "FILE")]
    notification: Option<PathBuf>,
    /// Reach only this node; may be repeated
    #[arg(long, value_name = "NODE")]
    node: Vec<String>,
    /// Reach only the nodes that this expression selects, such as "cpu > 90"
    #[arg(long, value_name = "EXPRESSION", requires = "event")]
    select: Option<String>,
    /// Write an attribute first; may be repeated
    #[arg(long, value_name = "NODE.ATTR=VALUE", value_parser = assignment)]
    set: Vec<(String, String, String)>,
    /// Have this source policy map the data to events
    #[arg(long, value_name = "NAME", conflicts_with_all = ["event", "node", "set"])]
    source: Option<String>,
    /// The subject that the source is to read
    #[arg(long, requires = "source")]
    subject: Option<String>,
    /// A header that the source is to read; may be repeated
    #[arg(long, requires = "source", value_name = "NAME=VALUE", value_parser = header)]
    header: Vec<(String, String)>,
    /// An id that makes sending the event again harmless
    #[arg(long)]
    id: Option<String>,
    /// Print the decisions, and store and run nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    pub running: Running,
}

#[derive(Serialize)]
struct Envelope<'a> {
    event: Option<&'a str>,
    nodes: Option<&'a [String]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    select: Option<&'a str>,
    data: Option<Box<RawValue>>,
    attributes: Table<Table<&'a str>>,
    id: Option<&'a str>,
    time: Timestamp,
    caused_by: Option<String>,
    or_trigger: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    subject: Option<&'a str>,
    #[serde(skip_serializing_if = "Table::is_empty")]
    headers: Table<&'a str>,
}

impl Notify {
    pub async fn run(self, common: &Common, out: &mut Printer) -> Result<Succeeded> {
        let mode = self.mode(true);
        let report =
            self.running.ask(common, Request::Notify { envelopes: self.envelope(None)?, mode }, None).await?;
        if common.verbose {
            remark_on_output(&report.runs);
        }
        self.conclude(&report, mode, out)
    }

    pub fn mode(&self, waits: bool) -> Mode {
        match (self.dry_run, waits) {
            (true, _) => Mode::DryRun,
            (false, true) => Mode::Wait,
            (false, false) => Mode::Store,
        }
    }

    pub fn is_given(&self) -> bool {
        self.event.is_some() || self.source.is_some() || !self.set.is_empty()
    }

    /// `id` serves when the user gave none.
    pub fn envelope(&self, id: Option<&str>) -> Result<String> {
        // Over NATS nobody would tell the sender of a slip in it.
        if let Some(Err(fault)) = self.select.as_deref().map(TextExpression::parse) {
            anyhow::bail!("--select, {fault}");
        }
        let mut attributes: Table<Table<&str>> = Table::default();
        for (node, name, value) in &self.set {
            attributes.entry(node.as_str().into()).or_default().insert(name.as_str().into(), value);
        }
        let envelope = serde_json::to_string(&Envelope {
            event: self.event.as_deref(),
            nodes: Some(self.node.as_slice()).filter(|nodes| !nodes.is_empty()),
            select: self.select.as_deref(),
            data: self.notification.as_deref().map(data_in).transpose()?,
            attributes,
            id: self.id.as_deref().or(id),
            time: Timestamp::now(),
            caused_by: std::env::var("CUELIGHT_RUN_ID").ok(),
            or_trigger: true,
            source: self.source.as_deref(),
            subject: self.subject.as_deref(),
            headers: self.header.iter().map(|(name, value)| (name.as_str().into(), value.as_str())).collect(),
        })?;
        anyhow::ensure!(
            envelope.len() <= MAX_EVENT_SIZE,
            "the event is over the limit of {} MiB",
            MAX_EVENT_SIZE >> 20
        );
        Ok(envelope)
    }

    pub fn conclude(&self, report: &Report, mode: Mode, out: &mut Printer) -> Result<Succeeded> {
        for it in &report.mapped {
            remark(format_args!("maps to {it}"));
        }
        if self.source.is_some()
            && mode == Mode::DryRun
            && report.mapped.is_empty()
            && report.notices.is_empty()
        {
            remark("maps to nothing");
        }
        out.decisions(&report.decisions, &report.runs, heading)?;
        out.finish()?;
        // A sender that does not wait is only promised that the event is stored.
        let is_error = |cause: Cause| cause.is_fault() || (cause == Cause::NoTrigger && mode != Mode::Store);
        for notice in &report.notices {
            remark_on_notice(notice, is_error(notice.cause));
        }
        if let Some(left_out) = &report.left_out {
            remark(format_args!("note: the report leaves out {left_out} records, which the history has"));
        }
        let is_silent = report.decisions.is_empty() && report.notices.is_empty();
        if is_silent && mode != Mode::Store && self.event.is_some() && out.format == Format::Text {
            remark("note: the event reached no node that its triggers watch");
        }
        Ok(remark_on_failures(&report.runs) && !report.notices.iter().any(|notice| is_error(notice.cause)))
    }
}

pub fn data_in(file: &Path) -> Result<Box<RawValue>> {
    let text = if file == Path::new("-") {
        text_from(std::io::stdin(), MAX_EVENT_SIZE)
    } else {
        read_text(file, MAX_EVENT_SIZE)
    };
    let text = text.with_context(|| format!("cannot read {}", file.display()))?;
    let fault = match serde_json::from_str(&text) {
        Ok(json) => return Ok(json),
        Err(fault) => format!("{} is not JSON: {fault}", file.display()),
    };
    // As text it would leave every condition on its members unknown.
    if file.extension().is_some_and(|it| it.eq_ignore_ascii_case("json")) && !text.trim().is_empty() {
        anyhow::bail!("{fault}; mend it, or name it otherwise to send it as text");
    } else if text.trim_start().starts_with('{') {
        remark(format_args!("warning: {fault}; it is sent as text"));
    }
    Ok(to_raw_value(&text)?)
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.trim().to_owned(), value.to_owned()))
        .ok_or("write it as NAME=VALUE")
}

fn assignment(text: &str) -> Result<(String, String, String), &'static str> {
    let parts = text.split_once('=').and_then(|(place, value)| Some((place.rsplit_once('.')?, value)));
    let ((node, name), value) = parts.ok_or("write it as NODE.ATTR=VALUE")?;
    Ok((node.to_owned(), name.to_owned(), value.to_owned()))
}
