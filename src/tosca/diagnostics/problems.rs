//! Problems are gathered, never thrown, so that one run reports them all.

use std::collections::BTreeSet;

use super::{Span, did_you_mean};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Error,
    /// It may not mean what it seems to. That is an error, except in a template that is already stored.
    Ambiguous,
    /// Valid TOSCA that the engine cannot honour. It validates, but is not run without it.
    Unsupported,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    pub span: Span,
    pub severity: Severity,
    pub message: String,
}

/// In file order. A fault in a type is reported once, however many nodes inherit it.
#[derive(Clone, Debug, Default)]
pub struct Problems {
    found: BTreeSet<Problem>,
    suggestions: usize,
    /// How many more bytes the template may grow by. A stored one has no limit, so that it always opens.
    budget: Option<isize>,
}

impl Problems {
    /// A suggestion searches every known name, so only this many are made.
    const MOST_SUGGESTIONS: usize = 500;

    /// What aliases, computed values and patterns may take together. Each has a limit of its own too.
    const BUDGET: isize = 512 << 20;

    pub fn with_budget() -> Self {
        Self { budget: Some(Self::BUDGET), ..Self::default() }
    }

    pub fn is_over_budget(&self) -> bool {
        self.budget.is_some_and(isize::is_negative)
    }

    /// Counts memory that the template's text does not show. Make no more of it once the budget is over.
    pub fn spend(&mut self, bytes: usize, span: Span) {
        let was_over = self.is_over_budget();
        self.budget = self.budget.map(|it| it.saturating_sub_unsigned(bytes));
        if self.is_over_budget() && !was_over {
            let limit = Self::BUDGET >> 20;
            self.error(span, format!("with this, the template's aliases, computed values and patterns are over the limit of {limit} MiB in all"));
        }
    }

    pub fn report(&mut self, severity: Severity, span: Span, message: impl Into<String>) {
        self.found.insert(Problem { span, severity, message: message.into() });
    }

    pub fn error(&mut self, span: Span, message: impl Into<String>) {
        self.report(Severity::Error, span, message);
    }

    pub fn ambiguous(&mut self, span: Span, message: impl Into<String>) {
        self.report(Severity::Ambiguous, span, message);
    }

    /// The first problem that refuses a file which is not stored.
    pub fn first_error(&self) -> Option<&Problem> {
        self.found.iter().find(|it| it.severity <= Severity::Ambiguous)
    }

    pub fn unsupported(&mut self, span: Span, message: impl Into<String>) {
        self.report(Severity::Unsupported, span, message);
    }

    pub fn warning(&mut self, span: Span, message: impl Into<String>) {
        self.report(Severity::Warning, span, message);
    }

    /// Reports "unknown `what`", with the nearest of the known names.
    pub fn unknown<S: AsRef<str>>(
        &mut self,
        span: Span,
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = S>,
    ) {
        let hint = self.suggest(name, known);
        self.error(span, format!("unknown {what} `{name}`{hint}"));
    }

    pub fn suggest<S: AsRef<str>>(&mut self, name: &str, known: impl IntoIterator<Item = S>) -> String {
        self.suggestions += 1;
        if self.suggestions > Self::MOST_SUGGESTIONS { String::new() } else { did_you_mean(name, known) }
    }

    /// Takes over problems that make a template unfit to run, but not invalid.
    pub fn take_as_unsupported(&mut self, found: &Self) {
        for Problem { span, severity, message } in found.iter() {
            self.report(
                if *severity == Severity::Error { Severity::Unsupported } else { *severity },
                *span,
                message,
            );
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Problem> {
        self.found.iter()
    }
}
