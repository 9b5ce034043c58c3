//! Problems as people and programs read them: with file, line, column and path.

use std::collections::BTreeMap;
use std::sync::Arc;

use codespan_reporting::diagnostic::{Diagnostic, Label};
use codespan_reporting::files::{Files as _, SimpleFiles};
use codespan_reporting::term;
use serde::Serialize;

use super::{Files, Service};
use crate::tosca::diagnostics::{Problems, Severity, Span};
use crate::tosca::yaml;
use crate::value::{Secrets, Text};

/// A longer line, as in a generated file, is not quoted.
const LONGEST_QUOTED_LINE: usize = 400;

pub struct Findings {
    pub list: Vec<Finding>,
    sources: SimpleFiles<String, Text>,
    secrets: Arc<Secrets>,
    /// A file of inputs with a secret, which a slip in it may have kept from being found.
    unquoted: Option<u32>,
}

#[derive(Serialize)]
pub struct Finding {
    pub severity: &'static str,
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub path: String,
    pub message: String,
    #[serde(skip)]
    pub is_ambiguous: bool,
    #[serde(skip)]
    span: Span,
}

impl Findings {
    /// Problems as grave as `fails_from` are errors, and the rest are warnings.
    pub fn new(files: &Files, service: &Service, problems: &Problems, fails_from: Severity) -> Self {
        let mut sources = SimpleFiles::new();
        let mut by_file: BTreeMap<u32, Vec<Span>> = BTreeMap::new();
        for problem in problems.iter() {
            by_file.entry(problem.span.file).or_default().push(problem.span);
        }
        let mut paths = BTreeMap::new();
        for file in 0..files.list.len() as u32 {
            let spans = by_file.remove(&file);
            let text = if spans.is_some() { files.text(file).clone() } else { Text::default() };
            if let Some(spans) = spans
                && let Some(root) = yaml::parse(&text, file, &mut Problems::default())
            {
                paths.extend(yaml::paths_of(&root, spans));
            }
            sources.add(files.shown(file), text);
        }
        let list = problems.iter().map(|problem| {
            let span = problem.span;
            let file = problem.span.file as usize;
            let line = sources.line_index(file, span.start as usize).unwrap_or(0);
            let start = sources.line_range(file, line).map_or(0, |range| range.start);
            let before = files.text(span.file).get(start..span.start as usize);
            let is_ambiguous = problem.severity == Severity::Ambiguous;
            let is_error = problem.severity <= fails_from && !(is_ambiguous && files.is_stored);
            Finding {
                is_ambiguous,
                severity: if is_error { "error" } else { "warning" },
                file: sources.name(file).unwrap_or_default(),
                line: line + 1,
                column: before.map_or(0, |before| before.chars().count()) + 1,
                path: paths.get(&span).cloned().unwrap_or_default(),
                message: service.secrets.mask(&problem.message).into_owned(),
                span,
            }
        });
        let unquoted = files.inputs.filter(|_| service.inputs.values().any(|it| it.is_sensitive));
        Self { list: list.collect(), sources, secrets: service.secrets.clone(), unquoted }
    }

    pub fn render_errors(&self) -> String {
        self.list.iter().filter(|it| it.is_error()).map(|it| self.render(it)).collect()
    }

    pub fn errors(&self) -> usize {
        self.list.iter().filter(|finding| finding.is_error()).count()
    }

    /// The finding with its line of the file, and a mark under the place.
    pub fn render(&self, finding: &Finding) -> String {
        let file = finding.span.file as usize;
        let start = finding.span.start as usize;
        let line = self.sources.line_range(file, finding.line - 1).unwrap_or(start..start);
        let mut diagnostic = if finding.is_error() { Diagnostic::error() } else { Diagnostic::warning() };
        diagnostic.message.clone_from(&finding.message);
        let has_secret = |text: &Text| text.get(line.clone()).is_some_and(|it| self.secrets.mask(it) != it);
        let is_private = self.unquoted == Some(finding.span.file)
            || self.sources.get(file).is_ok_and(|it| has_secret(it.source()));
        if line.len() > LONGEST_QUOTED_LINE || is_private {
            diagnostic.notes.push(format!("{}:{}:{}", finding.file, finding.line, finding.column));
        } else {
            let end = (finding.span.end as usize).min(line.end.saturating_sub(1)).max(start);
            diagnostic.labels.push(Label::primary(file, start..end));
        }
        if !finding.path.is_empty() {
            diagnostic.notes.push(format!("at {}", finding.path));
        }
        term::emit_into_string(&term::Config::default(), &self.sources, &diagnostic)
            .unwrap_or_else(|_| format!("{}: {}\n", finding.severity, finding.message))
    }
}

impl Finding {
    pub fn is_error(&self) -> bool {
        self.severity == "error"
    }
}
