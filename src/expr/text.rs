//! Conditions written as text, by the grammar in `grammar/expression.pest`.

use pest::Parser;
use pest::error::{ErrorVariant, InputLocation};
use pest::iterators::Pair;

use super::{Formula, Function, Kind, Reference};
use crate::source::{Problems, Span};
use crate::value::{Operator, Text, Value};
use crate::yaml::{self, Node};

#[derive(pest_derive::Parser)]
#[grammar = "../grammar/expression.pest"]
struct Grammar;

/// The parser recurses on each of these marks, so their number bounds its stack.
const MAX_OPENERS: usize = 100;

pub fn parse(node: &Node, problems: &mut Problems) -> Formula {
    let text = node.text().map_or("", |text| text);
    let mut reader = Reader { node, problems };
    let unset = Formula { span: node.span, kind: Kind::Unset };
    if text.matches(['(', '[', '!']).count() > MAX_OPENERS {
        let message = format!("over the limit of {MAX_OPENERS} brackets and negations in one text condition");
        problems.error(node.span, message);
        return unset;
    }
    match Grammar::parse(Rule::condition, text) {
        Ok(mut pairs) => pairs.next().map_or(unset, |pair| reader.read(pair)),
        Err(error) => {
            let (InputLocation::Pos(at) | InputLocation::Span((at, _))) = error.location;
            let wants_operator = matches!(&error.variant,
                ErrorVariant::ParsingError { positives, .. } if positives.contains(&Rule::operator));
            let wanted = if wants_operator { "an operator" } else { "a value, `&`, `|` or a bracket" };
            let span = reader.span(at, at);
            problems.error(span, format!("this condition cannot be read: expected {wanted}"));
            unset
        }
    }
}

struct Reader<'a> {
    node: &'a Node,
    problems: &'a mut Problems,
}

impl Reader<'_> {
    /// A place inside the string, or the whole string when escapes or folding have moved it.
    fn span(&self, start: usize, end: usize) -> Span {
        let whole = self.node.span;
        let quote = u32::from(matches!(self.node.kind, yaml::Kind::Quoted(_)));
        let length = self.node.text().map_or(0, |text| text.len()) as u32;
        if whole.start + length + 2 * quote != whole.end {
            return whole;
        }
        Span { start: whole.start + quote + start as u32, end: whole.start + quote + end as u32, ..whole }
    }

    fn read(&mut self, pair: Pair<'_, Rule>) -> Formula {
        let span = self.span(pair.as_span().start(), pair.as_span().end());
        let (rule, written) = (pair.as_rule(), pair.as_str());
        let mut inner = pair.into_inner();
        let keys = || inner.clone().map(|key| Text::from(key.as_str())).collect();
        let kind = match rule {
            Rule::any | Rule::all if inner.len() == 1 => {
                inner.next().map_or(Kind::Unset, |only| self.read(only).kind)
            }
            Rule::any => Kind::Any(inner.map(|part| self.read(part)).collect()),
            Rule::all => Kind::All(inner.map(|part| self.read(part)).collect()),
            Rule::list => Kind::Call(Function::List, inner.map(|item| self.read(item)).collect()),
            Rule::negation => inner.next().map_or(Kind::Unset, |it| Kind::Not(Box::new(self.read(it)))),
            Rule::comparison => match (inner.next(), inner.next(), inner.next()) {
                (Some(subject), Some(operator), Some(operand)) => {
                    self.comparison(subject, &operator, operand)
                }
                (Some(subject), ..) => {
                    let truth = Formula::value(span, Value::Bool(true));
                    Formula::test(self.read(subject), Operator::Equal, truth).kind
                }
                _ => Kind::Unset,
            },
            Rule::string => Kind::Value(Value::text(inner.as_str())),
            Rule::event => Kind::Event(keys()),
            Rule::name if written == "UNBOUNDED" => Kind::Value(Value::text(written)),
            Rule::own | Rule::name => Kind::Read(Reference::Named(keys())),
            _ => Kind::Value(Value::Plain(written.into())),
        };
        Formula { span, kind }
    }

    fn comparison(
        &mut self,
        subject: Pair<'_, Rule>,
        sign: &Pair<'_, Rule>,
        operand: Pair<'_, Rule>,
    ) -> Kind<Reference> {
        let operator = match sign.as_str() {
            "=" | "==" | "!=" => Some(Operator::Equal),
            ">" => Some(Operator::GreaterThan),
            ">=" => Some(Operator::GreaterOrEqual),
            "<" => Some(Operator::LessThan),
            "<=" => Some(Operator::LessOrEqual),
            "in" => Some(Operator::ValidValues),
            word => Operator::named(word),
        };
        let Some(operator) = operator else {
            let span = self.span(sign.as_span().start(), sign.as_span().end());
            self.problems.unknown(span, "operator", sign.as_str(), Operator::names());
            return Kind::Unset;
        };
        let test = Formula::test(self.read(subject), operator, self.read(operand));
        if sign.as_str() == "!=" { Kind::Not(Box::new(test)) } else { test.kind }
    }
}
