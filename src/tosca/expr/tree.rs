//! A condition as a tree, with the verdict of every clause. Nothing is cut short here.

use super::{Expr, Finding, Kind, Scope};
use crate::format::{Clause, Verdict};

impl<R> Expr<R> {
    pub fn tree(&self, scope: &impl Scope<R>) -> Clause {
        let place = (self.span.file, self.span.start);
        let (text, verdict, value, parts) = match &self.kind {
            Kind::All(parts) | Kind::Any(parts) if parts.len() == 1 => return parts[0].tree(scope),
            Kind::All(parts) => {
                return Clause::joining(true, parts.iter().map(|it| it.tree(scope)).collect());
            }
            Kind::Any(parts) => {
                return Clause::joining(false, parts.iter().map(|it| it.tree(scope)).collect());
            }
            Kind::Not(inner) => {
                let inner = inner.tree(scope);
                let verdict = match inner.verdict {
                    Verdict::True => Verdict::False,
                    Verdict::False => Verdict::True,
                    open => open,
                };
                ("not".to_owned(), verdict, None, vec![inner])
            }
            Kind::Test(test) => {
                let (text, verdict, value) = Finding::of(test, scope).describe();
                (text, verdict, Some(value), Vec::new())
            }
            _ => ("a value that is not given".to_owned(), Verdict::Unknown, None, Vec::new()),
        };
        Clause { text, verdict, value, parts, place }
    }
}

impl Clause {
    pub fn joining(needs_all: bool, parts: Vec<Self>) -> Self {
        let (text, decisive, otherwise) = if needs_all {
            ("all of", Verdict::False, Verdict::True)
        } else {
            ("any of", Verdict::True, Verdict::False)
        };
        let mut ranks = [decisive, Verdict::Pending, Verdict::Unknown].into_iter();
        let verdict =
            ranks.find(|verdict| parts.iter().any(|it| it.verdict == *verdict)).unwrap_or(otherwise);
        Self { text: text.to_owned(), verdict, value: None, parts, place: Default::default() }
    }
}
