//! `cuelight query`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use jiff::Timestamp;

use super::Succeeded;
use super::notify::data_in;
use super::output::{Printer, remark};
use super::reading::{Reading, compile};
use super::shared::Common;
use crate::analysis::simulation::Simulation;
use crate::graph::{QueryError, TextExpression};
use crate::tosca::diagnostics::did_you_mean;
use crate::value::{EventData, Value};

#[derive(Args)]
pub struct Query {
    /// A text expression, such as "nodes(. is_a Database & free < 10 GB)"
    #[arg(allow_hyphen_values = true)]
    expression: String,
    /// Evaluate it on this template, as just adopted, instead of on the instance
    #[arg(long, value_name = "FILE")]
    template: Option<PathBuf>,
    /// The node that `.` and bare names mean
    #[arg(long, value_name = "NODE")]
    node: Option<String>,
    /// The data for `event:`, as JSON or text; `-` is standard input
    #[arg(short, long, value_name = "FILE")]
    notification: Option<PathBuf>,
    #[command(flatten)]
    reading: Reading,
}

impl Query {
    pub fn run(self, common: &Common, out: &mut Printer) -> Result<Succeeded> {
        let show = |severity: &str, fault: &QueryError| {
            let line: String =
                self.expression.chars().map(|it| if it.is_control() { ' ' } else { it }).collect();
            remark(format_args!("{severity}: {fault}\n  {line}\n  {}^", " ".repeat(fault.column - 1)));
        };
        let Ok(expression) = TextExpression::parse(&self.expression).inspect_err(|it| show("error", it))
        else {
            return Ok(false);
        };
        let crate::decide::GraphReplica { program, mut attribute_store, .. } = match &self.template {
            Some(template) => {
                let program = compile(self.reading.origin(template)?)?;
                Simulation::new(program, Timestamp::now()).into_replica()
            }
            None => common.committed()?,
        };
        attribute_store.begin_event(Timestamp::now(), Default::default());
        let graph = &program.graph;
        let unknown = |name: &str| format!("unknown node `{name}`{}", did_you_mean(name, graph.node_names()));
        let node = self
            .node
            .as_deref()
            .map(|name| graph.node_named(name).with_context(|| unknown(name)))
            .transpose()?;
        let data = self.notification.as_deref().map(data_in).transpose()?;
        let data = EventData::new(data.as_ref().map_or("", |it| it.get()));
        let Ok(answer) =
            expression.answer(graph, &mut attribute_store, node, &data).inspect_err(|it| show("error", it))
        else {
            return Ok(false);
        };
        for it in &answer.warnings {
            show("warning", it);
        }
        out.bare_value(&answer.value)?;
        out.finish()?;
        match (answer.reason, answer.value) {
            (Some(reason), _) => remark(format_args!("note: {reason}")),
            (None, Value::Null) => remark("note: it has no value"),
            _ => {}
        }
        Ok(true)
    }
}
