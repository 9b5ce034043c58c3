//! `cuelight why`.

use anyhow::{Context, Result};
use clap::{ArgGroup, Args};
use jiff::Timestamp;

use super::Succeeded;
use super::output::{Printer, course, heading};
use super::run_text::{hold_lines, step_line};
use super::shared::{Common, past_time};
use crate::analysis::replay::{Filter, Question, WhyAnswer, why, with_nodes_for};
use crate::compile::Program;
use crate::format::{Clause, Run};
use crate::value::Text;

#[derive(Args)]
#[command(group(ArgGroup::new("subject").required(true).multiple(true)))]
pub struct Why {
    /// A trigger, a node, an event's name or id, or a run's id
    #[arg(group = "subject", value_name = "NAME")]
    names: Vec<String>,
    /// This trigger, as TRIGGER or POLICY/TRIGGER
    #[arg(short, long, group = "subject")]
    trigger: Option<String>,
    /// This node
    #[arg(long, group = "subject")]
    node: Option<String>,
    /// The event with this name or id
    #[arg(short, long, group = "subject")]
    event: Option<String>,
    /// The last time before this, as a timestamp or a time ago such as 8h
    #[arg(long, value_parser = past_time, value_name = "TIME")]
    at: Option<Timestamp>,
}

impl Why {
    pub fn run(self, common: &Common, out: &mut Printer) -> Result<Succeeded> {
        let reader = common.reader()?;
        let program =
            Program::from_bundle(reader.template_state()?.template.context("nothing has been deployed")?)?;
        let names: Vec<&str> =
            self.names.iter().chain(&self.node).chain(&self.event).map(String::as_str).collect();
        let program = with_nodes_for(&reader, program.into(), &names)?;
        let [trigger, node, event] = [self.trigger, self.node, self.event].map(|it| it.map(Text::from));
        let mut question = Question { trigger, node, event, at: self.at, record: None };
        // A node that was removed keeps its history.
        let was_node = |name: &str| {
            let filter = Filter { node: Some(name.to_owned()), ..Filter::default() };
            program.graph.is_dynamic()
                && !program.matcher.hears(name)
                && filter.newest(&reader, 1).is_ok_and(|it| !it.is_empty())
        };
        for name in self.names {
            match reader.run(&name)? {
                Some(run) => question.record = Some(run.seq),
                None if question.trigger.is_none() && !program.matcher.called(&name).is_empty() => {
                    question.trigger = Some(name.into())
                }
                None if question.node.is_none()
                    && (program.graph.node_named(&name).is_some() || was_node(&name)) =>
                {
                    question.node = Some(name.into())
                }
                None => anyhow::ensure!(
                    question.event.replace(name.into()).is_none(),
                    "two of these names are no trigger or node"
                ),
            }
        }
        let answer = why(&reader, &program, &question)?;
        out.value(&answer, || text_of(&answer)).map(|()| true)
    }
}

fn text_of(answer: &WhyAnswer) -> String {
    let mut lines = answer.remarks.clone();
    lines.extend(answer.notices.iter().map(|it| format!("{}: {}", it.cause, it.reason)));
    lines.dedup_by(|later, earlier| {
        later.strip_prefix("no_trigger: ").is_some_and(|it| earlier.starts_with(it))
    });
    for explanation in &answer.explanations {
        let decision = &explanation.decision;
        lines.extend((!lines.is_empty()).then(String::new));
        lines.push(format!(
            "{:.0}  {}  on {}  (template {})",
            decision.tally.time,
            heading(decision),
            decision.node,
            decision.template
        ));
        lines.push(format!("  {}: {}", decision.outcome, decision.reason));
        if let Some(condition) = &explanation.condition {
            add_tree(condition, "    ", "    ", &mut lines);
        }
        lines.extend(
            (!explanation.guards.is_empty()).then(|| format!("  guards: {}", explanation.guards.join(", "))),
        );
        let is_own = |run: &&Run| decision.run.as_ref().is_some_and(|it| it.id == run.id);
        if let Some(run) = answer.runs.iter().find(is_own) {
            lines.push(format!("  run {} {}", run.id, course(run)));
            // The way through a plain list of operations needs no telling.
            let steps = run
                .steps
                .iter()
                .filter(|_| run.started.is_some() && run.steps.iter().any(|it| it.is_internal));
            lines.extend(hold_lines(run).chain(steps.map(step_line)).map(|it| format!("    {it}")));
        }
    }
    lines.join("\n")
}

fn add_tree(clause: &Clause, own: &str, inner: &str, lines: &mut Vec<String>) {
    let value = clause.value.as_ref().map(|it| format!("  ({it})")).unwrap_or_default();
    lines.push(format!("{own}{}: {}{value}", clause.verdict, clause.text));
    for (index, part) in clause.parts.iter().enumerate() {
        let (branch, stem) =
            if index + 1 == clause.parts.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        add_tree(part, &format!("{inner}{branch}"), &format!("{inner}{stem}"), lines);
    }
}
