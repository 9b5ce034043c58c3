//! What the fuzzer runs. It is part of the library because it needs private items.
#![allow(clippy::unwrap_used, clippy::panic, reason = "the fuzzer looks for panics")]

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;

use crate::analysis::diagram::Diagram;
use crate::analysis::simulation::Simulation;
use crate::compile::{Program, Purpose};
use crate::format::Envelope;
use crate::graph::{AttributeStore, TextExpression};
use crate::tosca::diagnostics::{Problems, Span};
use crate::tosca::expr::{Dialect, Syntax};
use crate::tosca::template::Origin;
use crate::tosca::yaml;
use crate::value::EventData;

const DATA: &str = r#"{"n": 0, "labels": {"zone": "eu"}, "list": [1, "2 GB", null], "node": "orders"}"#;

static SHOP: LazyLock<Program> =
    LazyLock::new(|| compile(include_str!("../../policies/shop/service.yaml")).unwrap());

/// As a stored template, so that no import is read or fetched.
fn compile(text: &str) -> Option<Program> {
    let (program, findings) = Program::compile(Origin::Text(text.to_owned()), Purpose::Validate).unwrap();
    findings.list.iter().for_each(|finding| drop(findings.render(finding)));
    program
}

/// Reads a template, and decides an event for each of its first triggers.
pub fn template(text: &str) {
    let Some(program) = compile(text).map(Arc::new) else { return };
    drop(Diagram::of(&program).mermaid());
    let mut simulation = Simulation::new(program.clone(), Timestamp::UNIX_EPOCH);
    for trigger in program.matcher.triggers.iter().take(8) {
        let event = Some((*trigger.event).into());
        simulation.feed(&Envelope { event, data: DATA.into(), ..Envelope::default() }, &mut drop);
    }
}

/// Evaluates an expression, and checks that what it prints as is read back the same.
pub fn expression(text: &str) {
    let Ok(expression) = TextExpression::parse(text) else { return };
    let (graph, data) = (&SHOP.graph, EventData::new(DATA));
    let mut live = AttributeStore::new(SHOP.names.clone());
    for node in [None, Some(0), Some(3), Some(5)].map(|it| it.and_then(|it| graph.nodes().nth(it))) {
        drop(expression.answer(graph, &mut live, node, &data));
    }
    drop(expression.select(graph, &mut live, None, &data));
    let printed = reprinted(text).unwrap();
    match reprinted(&printed) {
        Ok(again) => assert_eq!(again, printed),
        // Printing may add brackets.
        Err(problem) => assert!(problem.contains("over the limit"), "{printed}: {problem}"),
    }
}

fn reprinted(text: &str) -> Result<String, String> {
    let (node, mut problems) =
        (yaml::Node { span: Span::default(), kind: yaml::Kind::Plain(text.into()) }, Problems::default());
    let formula = Syntax { dialect: Dialect::default(), problems: &mut problems }.text(&node);
    problems.iter().next().map_or_else(|| Ok(formula.to_string()), |problem| Err(problem.message.clone()))
}
