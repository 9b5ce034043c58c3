//! A file of tests, and the reading of its YAML.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;

use super::pattern::Pattern;
use super::step::{ScriptedResult, Step};
use crate::compile::Program;
use crate::format::{Addition, NewNode};
use crate::text::read_text;
use crate::tosca::diagnostics::{Problems, Span, did_you_mean};
use crate::tosca::yaml::{self, Kind, Node};
use crate::value::{Text, Value, parse_duration, parse_timestamp};

const MAX_SIZE: usize = 64 << 20;
/// 2030-01-01, a Tuesday.
const USUAL_START: i64 = 1_893_456_000;
const LONGEST_MS: u128 = 3_650 * 86_400_000;

pub type ParseError = (Span, String);

pub struct TestFile {
    pub path: PathBuf,
    text: String,
    root: Node,
}

pub enum Inputs {
    None,
    File(PathBuf),
    Json(String),
}

pub struct Test {
    pub name: Text,
    pub start: Timestamp,
    /// Every firing must be expected.
    pub is_strict: bool,
    pub forbidden: Vec<Pattern>,
    pub steps: Vec<Step>,
}

impl TestFile {
    pub fn open(path: &Path) -> Result<Self> {
        let text = read_text(path, MAX_SIZE).with_context(|| format!("cannot read {}", path.display()))?;
        let mut problems = Problems::default();
        let root =
            yaml::parse(&text, 0, &mut problems).unwrap_or(Node { span: Span::default(), kind: Kind::Null });
        if let Some(inputs) = root.get("inputs") {
            yaml::check_inputs(&text, inputs, &mut problems);
        }
        let file = Self { path: path.to_owned(), text, root };
        let first = problems.first_error().map(|it| (it.span, it.message.clone()));
        first
            .map_or_else(|| check_keys(&file.root, &["template", "inputs", "tests"]), Err)
            .map_err(|it| file.error(it))?;
        Ok(file)
    }

    pub fn template(&self) -> PathBuf {
        self.path
            .with_file_name(self.root.get("template").and_then(Node::text).map_or("service.yaml", |it| it))
    }

    pub fn inputs(&self) -> Inputs {
        match self.root.get("inputs").map(|it| (it, it.text())) {
            Some((_, Some(name))) => Inputs::File(self.path.with_file_name(&**name)),
            Some((values, None)) => Inputs::Json(json(values)),
            None => Inputs::None,
        }
    }

    pub fn tests(&self, program: &Program) -> Result<Vec<Test>> {
        let tests = list(&self.root, "tests", |it| test(it, program)).map_err(|it| self.error(it))?;
        if tests.is_empty() {
            Err(self.error((self.root.span, "there are no `tests`".to_owned())))
        } else {
            Ok(tests)
        }
    }

    /// As `file:line:column`.
    pub fn place(&self, span: Span) -> String {
        let before = self.text.get(..span.start as usize).unwrap_or_default();
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count();
        format!("{}:{}:{}", self.path.display(), before.matches('\n').count() + 1, column + 1)
    }

    fn error(&self, (span, message): ParseError) -> anyhow::Error {
        anyhow!("{}: {message}", self.place(span))
    }
}

/// With every node that the test ever adds, so that a slip in a name is still found.
fn with_added_nodes<'a>(test: &Node, program: &'a Program) -> Result<Cow<'a, Program>, ParseError> {
    let mut program = Cow::Borrowed(program);
    for written in test.all_at("steps").iter().filter_map(|step| step.get("add_nodes")) {
        for NewNode { name, template, .. } in super::step::new_nodes(written)? {
            let graph = &program.graph;
            let unknown =
                || (written.span, format!("no discovery policy targets a node template `{template}`"));
            let prototype = graph.prototype_named(&template).ok_or_else(unknown)?;
            if !graph.is_name_taken(&name) {
                program.to_mut().graph.add_node(
                    prototype,
                    name,
                    Addition { template, ..Addition::default() },
                );
            }
        }
    }
    Ok(program)
}

fn test(node: &Node, program: &Program) -> Result<Test, ParseError> {
    let program = &*with_added_nodes(node, program)?;
    check_keys(node, &["name", "start", "strict", "given", "results", "forbid", "steps"])?;
    let start =
        parsed(node, "start", |it| parse_timestamp(it).ok_or("write a time such as 2030-01-31T12:00:00Z"))?;
    let start = start.or(Timestamp::from_second(USUAL_START).ok()).unwrap_or_default();
    let mut time = 0;
    let results = list(node, "results", |it| ScriptedResult::read(it, program))?;
    let mut steps = vec![Step::opening(node, results)?];
    for step in list(node, "steps", Ok)? {
        steps.push(Step::read(step, &mut time, start, program)?);
    }
    let test = Test {
        name: text(node, "name")?.ok_or((node.span, "a test needs a `name`".to_owned()))?.clone(),
        start,
        is_strict: parsed(node, "strict", |it| it.to_lowercase().parse::<bool>())?.unwrap_or(false),
        forbidden: list(node, "forbid", |it| Pattern::read(it, program))?,
        steps,
    };
    let asserts = test.is_strict || !test.forbidden.is_empty() || test.steps.iter().any(Step::asserts);
    if asserts {
        Ok(test)
    } else {
        Err((node.span, "this test expects and forbids nothing, so it cannot fail".to_owned()))
    }
}

pub fn check_keys(node: &Node, known: &[&str]) -> Result<(), ParseError> {
    let pairs = node.pairs().ok_or_else(|| (node.span, format!("expected a map, found {}", node.noun())))?;
    let mut keys = pairs.iter().map(|(key, _)| (key.span, key.text().map_or("", |it| it)));
    match keys.find(|(_, name)| !known.contains(name)) {
        Some((span, name)) => Err((span, format!("unknown key `{name}`{}", did_you_mean(name, known)))),
        None => Ok(()),
    }
}

pub fn text<'a>(owner: &'a Node, key: &str) -> Result<Option<&'a Text>, ParseError> {
    let node = owner.get(key).filter(|it| !it.is_null());
    node.map(|it| it.text().ok_or_else(|| (it.span, format!("`{key}` is text, not {}", it.noun()))))
        .transpose()
}

pub fn parsed<T, E: ToString>(
    owner: &Node,
    key: &str,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> Result<Option<T>, ParseError> {
    let span = owner.get(key).map_or(owner.span, |it| it.span);
    text(owner, key)?
        .map(|it| parse(it).map_err(|cause| (span, format!("`{key}`: {}", cause.to_string()))))
        .transpose()
}

pub fn milliseconds(owner: &Node, key: &str) -> Result<Option<i64>, ParseError> {
    let parse = |text: &str| {
        parse_duration(text).map(|it| (it.as_micros() + 500) / 1_000).filter(|it| *it <= LONGEST_MS)
    };
    parsed(owner, key, |it| parse(it).map(|it| it as i64).ok_or("write a time such as 30s, 5m or 2h"))
}

pub fn node_name(owner: &Node, key: &str, program: &Program) -> Result<Option<Text>, ParseError> {
    let graph = &program.graph;
    let unknown = |name: &str| format!("unknown node `{name}`{}", did_you_mean(name, graph.node_names()));
    let is_scaled = |name: &str| {
        let prototype = name
            .rsplit_once('_')
            .filter(|it| it.1.parse::<u32>().is_ok())
            .and_then(|it| graph.prototype_named(it.0));
        prototype.is_some_and(|it| !graph.service.is_found(it))
    };
    let may_come = |name: &str| {
        is_scaled(name)
            || program.matcher.fleets.iter().filter_map(|it| it.pattern()).any(|it| it.is_match(name))
    };
    parsed(owner, key, |name| {
        (graph.node_named(name).is_some() || may_come(name)).then(|| name.into()).ok_or_else(|| unknown(name))
    })
}

/// One item needs no list around it.
pub fn list<'a, T>(
    owner: &'a Node,
    key: &str,
    read: impl FnMut(&'a Node) -> Result<T, ParseError>,
) -> Result<Vec<T>, ParseError> {
    owner.all_at(key).iter().map(read).collect()
}

/// A number keeps its spelling, as `1.10` may be a version.
pub fn json(node: &Node) -> String {
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    match &node.kind {
        Kind::Null => "null".to_owned(),
        Kind::Plain(text) if text.parse::<serde_json::Number>().is_ok() => text.to_string(),
        Kind::Plain(text) if matches!(Value::Plain(text.clone()).settled(), Value::Bool(_)) => {
            text.to_lowercase()
        }
        Kind::Plain(text) | Kind::Quoted(text) => quoted(text),
        Kind::List(items) => format!("[{}]", items.iter().map(json).collect::<Vec<_>>().join(",")),
        Kind::Map(pairs) => {
            let entries = pairs
                .iter()
                .map(|(key, value)| format!("{}:{}", quoted(key.text().map_or("", |it| it)), json(value)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(","))
        }
    }
}
