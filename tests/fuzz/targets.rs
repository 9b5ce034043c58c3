//! What the fuzzer runs. It is part of the library because it needs private items.
#![allow(clippy::unwrap_used, clippy::panic, reason = "the fuzzer looks for panics")]

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;

use crate::analysis::diagram::Diagram;
use crate::analysis::policy_test::TestFile;
use crate::analysis::simulation::Simulation;
use crate::cli::alerts_in_rules;
use crate::compile::{Program, Purpose};
use crate::decide::payloads;
use crate::format::{Envelope, Message, Source, Topic};
use crate::graph::{AttributeStore, TextExpression};
use crate::runtime::engine::survey_fleet;
use crate::tosca::diagnostics::{Problems, Span};
use crate::tosca::expr::{Dialect, Syntax};
use crate::tosca::template::Origin;
use crate::tosca::yaml;
use crate::value::EventData;

const DATA: &str = r#"{"n": 0, "labels": {"zone": "eu"}, "list": [1, "2 GB", null], "node": "orders"}"#;

static SHOP: LazyLock<Program> =
    LazyLock::new(|| compile(include_str!("../../policies/shop/service.yaml")).unwrap());

/// It has a source that maps payloads, and fleets whose items come from events and from files in [`FOLDER`].
static OPEN_ENDED: LazyLock<Arc<Program>> = LazyLock::new(|| {
    let text = include_str!("open_ended.yaml").replace("FOLDER", &FOLDER.path().display().to_string());
    Arc::new(compile(&text).unwrap())
});
static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
static RUNTIME: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Builder::new_multi_thread().worker_threads(1).build().unwrap());

/// Decides the bytes as each kind of message that comes from outside.
pub fn message(body: &[u8]) {
    let mut simulation = Simulation::new(OPEN_ENDED.clone(), Timestamp::UNIX_EPOCH);
    let hook = Topic::Hook { source: "checks", subject: "site.eu.check" };
    for topic in
        [Topic::Envelopes, Topic::Event("check"), Topic::Attributes("web"), Topic::Alerts("node"), hook]
    {
        let message = Message { topic, ..Message::envelopes(Source::Http, body, Timestamp::UNIX_EPOCH) };
        payloads::decode(&OPEN_ENDED, &message, &mut |decoded| {
            if let Ok(envelope) = decoded {
                simulation.feed(&envelope, &mut drop);
            }
        });
    }
}

/// Reads the bytes as Prometheus's targets and rules, and as a file of policy tests.
pub fn file(bytes: &[u8]) {
    let files = ["targets.json", "targets.yml"].map(|name| FOLDER.path().join(name));
    files.iter().for_each(|file| std::fs::write(file, bytes).unwrap());
    for fleet in OPEN_ENDED.matcher.fleets.iter().filter(|it| it.is_listed()) {
        drop(RUNTIME.block_on(survey_fleet(&OPEN_ENDED, fleet, None)));
    }
    drop(alerts_in_rules(&files[1..]));
    drop(TestFile::open(&files[1]).and_then(|it| it.tests(&OPEN_ENDED)));
}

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
    let graph = &SHOP.graph;
    let data = EventData::new(DATA);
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
    let node = yaml::Node { span: Span::default(), kind: yaml::Kind::Plain(text.into()) };
    let mut problems = Problems::default();
    let formula = Syntax { dialect: Dialect::default(), problems: &mut problems }.text(&node);
    problems.iter().next().map_or_else(|| Ok(formula.to_string()), |problem| Err(problem.message.clone()))
}
