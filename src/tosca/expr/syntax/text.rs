//! Expressions written as text, by the grammar in `grammar/expression.pest`.

use pest::Parser;
use pest::error::{Error, ErrorVariant, InputLocation};
use pest::iterators::{Pair, Pairs};

use super::Syntax;
use super::positions::{Positions, Within};
use crate::tosca::diagnostics::Span;
use crate::tosca::expr::signatures::{LONGEST_PATH, Parameter, Signature};
use crate::tosca::expr::{Formula, Function, Interpolation, Kind, Piece, Query};
use crate::tosca::yaml::Node;
use crate::value::{Arithmetic, Operator, Value, brief};

#[derive(pest_derive::Parser)]
#[grammar = "../grammar/expression.pest"]
struct Grammar;

const MAX_LENGTH: usize = 64 << 10;
/// The parser recurses on each bracket, and everything after it on each level of the tree.
const MAX_BRACKETS: usize = 32;
const MAX_DEPTH: usize = 64;
/// These need neither a `$` nor brackets, as no attribute is likely to have their names.
const BARE_FUNCTIONS: [&str; 4] =
    ["outgoing_relationships", "incoming_relationships", "all_handlers_succeeded", "any_handler_failed"];

/// Whether the text is a number, a scalar, a date or a keyword such as `true`.
pub fn is_literal(text: &str) -> bool {
    is_whole(Rule::literal, text)
}

fn is_whole(rule: Rule, text: &str) -> bool {
    Grammar::parse(rule, text).is_ok_and(|pairs| pairs.as_str() == text)
}

impl Syntax<'_> {
    pub fn text(&mut self, node: &Node) -> Formula {
        let Some(text) = node.text() else {
            self.problems.error(node.span, format!("expected an expression as text, found {}", node.noun()));
            return Formula::unset(node.span);
        };
        let positions = Positions::of(node, self.dialect.source);
        self.parse(text, Within { positions: &positions, offset: 0 }, node.span)
    }

    /// Text with `{{ }}` in it. A function in the place of the text stands for its value.
    pub fn interpolation(&mut self, node: &Node) -> Interpolation {
        let Some(text) = node.text() else {
            if !super::is_call(node) {
                let hint =
                    if node.pairs().is_some() { "; text that begins with `{{` needs quotes" } else { "" };
                self.problems.error(node.span, format!("expected text, found {}{hint}", node.noun()));
                return Interpolation::default();
            }
            return Interpolation(vec![Piece::Value(self.value(node))]);
        };
        let positions = Positions::of(node, self.dialect.source);
        let mut pieces = Vec::new();
        let mut at = 0;
        while let Some(opening) = text[at..].find("{{").map(|it| at + it) {
            pieces.extend((opening > at).then(|| Piece::Literal(text[at..opening].into())));
            let offset = opening + 2;
            let Some(length) = length_of_expression(&text[offset..]) else {
                self.problems.error(positions.span(opening, offset), "this `{{` is never closed");
                return Interpolation::default();
            };
            let within = Within { positions: &positions, offset };
            pieces.push(Piece::Value(self.parse(&text[offset..offset + length], within, node.span)));
            at = offset + length + 2;
        }
        pieces.extend((at < text.len()).then(|| Piece::Literal(text[at..].into())));
        Interpolation(pieces)
    }

    fn parse(&mut self, text: &str, positions: Within<'_>, whole: Span) -> Formula {
        let parsed = check_brackets(text)
            .and_then(|()| Grammar::parse(Rule::expression, text).map_err(|it| cause(&it, text)));
        match parsed.map(|mut pairs| pairs.next()) {
            Ok(pair) => Reader { syntax: self, positions }.optional(pair, whole),
            Err((at, message)) => {
                self.problems.error(positions.span(at, at), message);
                Formula::unset(whole)
            }
        }
    }
}

/// Up to the first `}}` that stands in no string and closes no map.
fn length_of_expression(text: &str) -> Option<usize> {
    let mut quote = None;
    let mut maps = 0_usize;
    for (at, character) in text.char_indices() {
        match (quote, character) {
            (Some(open), _) => quote = Some(open).filter(|it| *it != character),
            (None, '\'' | '"' | '`') => quote = Some(character),
            (None, '{') => maps += 1,
            (None, '}') if maps == 0 && text[at..].starts_with("}}") => return Some(at),
            (None, '}') => maps = maps.saturating_sub(1),
            _ => {}
        }
    }
    None
}

/// Keeps the parser within its stack, and names the bracket or quote that is left open.
fn check_brackets(text: &str) -> Result<(), (usize, String)> {
    if text.len() > MAX_LENGTH {
        return Err((0, format!("over the limit of {} KiB for an expression", MAX_LENGTH >> 10)));
    }
    let mut open: Vec<(usize, char)> = Vec::new();
    for (at, character) in text.char_indices() {
        match (open.last().map(|it| it.1), character) {
            (Some(quote @ ('\'' | '"' | '`')), _) if character != quote => {}
            (Some('\'' | '"' | '`'), _) | (Some('('), ')') | (Some('['), ']') | (Some('{'), '}') => {
                _ = open.pop()
            }
            (_, '(' | '[' | '{') if open.len() == MAX_BRACKETS => {
                return Err((at, format!("over the limit of {MAX_BRACKETS} nested brackets")));
            }
            (_, '(' | '[' | '{' | '\'' | '"' | '`') => open.push((at, character)),
            (_, ')' | ']' | '}') => return Err((at, format!("this `{character}` closes nothing"))),
            _ => {}
        }
    }
    open.last().map_or(Ok(()), |(at, mark)| Err((*at, format!("this `{mark}` is never closed"))))
}

fn cause(error: &Error<Rule>, text: &str) -> (usize, String) {
    let (InputLocation::Pos(at) | InputLocation::Span((at, _))) = error.location;
    let expects = |rule| matches!(&error.variant, ErrorVariant::ParsingError { positives, .. } if positives.contains(&rule));
    let wanted = match () {
        () if expects(Rule::comparator) || expects(Rule::multiplicative) || expects(Rule::and_word) => {
            "an operator"
        }
        () if expects(Rule::bare_type) => "the name of a type",
        () if expects(Rule::key) => "a name",
        () => "a value",
    };
    let found = text.get(at..).and_then(|rest| rest.split_whitespace().next());
    let found = found.map_or_else(|| "the end".to_owned(), |word| format!("`{}`", brief(word)));
    (at, format!("this expression cannot be read: expected {wanted}, found {found}"))
}

/// The text between a pair of quotes or backticks, if there are any.
fn unquoted(written: &str) -> String {
    match written.get(..1).filter(|first| "'\"`".contains(first)) {
        Some(quote) => written[1..written.len() - 1].replace(&quote.repeat(2), quote),
        None => written.to_owned(),
    }
}

fn depth(formula: &Formula) -> usize {
    1 + formula.parts().map(depth).max().unwrap_or(0)
}

struct Reader<'a, 'b> {
    syntax: &'a mut Syntax<'b>,
    positions: Within<'a>,
}

impl Reader<'_, '_> {
    fn span(&self, pair: &Pair<'_, Rule>) -> Span {
        let start = pair.as_span().start();
        self.positions.span(start, start + pair.as_str().trim_end().len())
    }

    fn optional(&mut self, pair: Option<Pair<'_, Rule>>, span: Span) -> Formula {
        pair.map_or_else(|| Formula::unset(span), |pair| self.read(pair))
    }

    fn refuse(&mut self, span: Span, message: String) -> Formula {
        self.syntax.problems.error(span, message);
        Formula::unset(span)
    }

    fn too_deep(&mut self, span: Span) -> Formula {
        self.refuse(span, format!("over the limit of {MAX_DEPTH} nested operations"))
    }

    fn read(&mut self, mut pair: Pair<'_, Rule>) -> Formula {
        use Rule::*;
        // Most levels of the grammar only pass one part on.
        while matches!(
            pair.as_rule(),
            any | all | negation | comparison | sum | product | signed | path | group
        ) {
            let mut inner = pair.clone().into_inner();
            let (Some(only), None) = (inner.next(), inner.next()) else { break };
            pair = only;
        }
        let span = self.span(&pair);
        let rule = pair.as_rule();
        let written = pair.as_str();
        let mut inner = pair.into_inner();
        let formula = match rule {
            any | all => {
                let parts =
                    inner.filter(|it| !matches!(it.as_rule(), or_word | and_word)).map(|it| self.read(it));
                Formula::connected(span, if rule == any { Kind::Any } else { Kind::All }, parts.collect())
            }
            negation if inner.len() > MAX_DEPTH => self.too_deep(span),
            negation => {
                let operand = self.optional(inner.next_back(), span);
                inner.fold(operand, |operand, _| operand.negated(span))
            }
            comparison => self.comparison(inner, span),
            sum | product => self.chain(inner, span),
            signed => {
                let parts = vec![
                    Formula::value(span, Value::Plain("0".into())),
                    self.optional(inner.next_back(), span),
                ];
                Formula { span, kind: Kind::Call(Function::Arithmetic(Arithmetic::Subtract), parts) }
            }
            path => self.path(inner, span),
            this => {
                Formula::query(span, Query::This, Vec::new()).continued(span, Query::Follow, self.each(inner))
            }
            event => Formula { span, kind: Kind::Event(vec![unquoted(inner.as_str()).into()]) },
            name if written == "SELF" => Formula::query(span, Query::Holder, Vec::new()),
            name if BARE_FUNCTIONS.contains(&written) => self.call(written, None, span),
            name => Formula::named(span, vec![unquoted(written).into()]),
            call => self.call(inner.next().map_or("", |it| it.as_str()), inner.next(), span),
            list => Formula { span, kind: Kind::Call(Function::List, self.each(inner)) },
            map => Formula { span, kind: Kind::Call(Function::Map, self.each(inner)) },
            literal if written == "null" => Formula::value(span, Value::Null),
            literal => Formula::value(span, Value::Plain(written.into())),
            _ => Formula::word(span, &unquoted(written)),
        };
        if depth(&formula) > MAX_DEPTH { self.too_deep(span) } else { formula }
    }

    fn each(&mut self, pairs: Pairs<'_, Rule>) -> Vec<Formula> {
        pairs.map(|pair| self.read(pair)).collect()
    }

    fn comparison(&mut self, mut parts: Pairs<'_, Rule>, span: Span) -> Formula {
        let subject = self.optional(parts.next(), span);
        let sign = parts.next();
        let operand = self.optional(parts.next(), span);
        let sign_span = sign.as_ref().map_or(span, |it| self.span(it));
        let sign = sign.map_or("", |it| it.as_str());
        let is_negated = sign == "!=" || sign.starts_with("not ");
        let operator = match sign {
            "is_a" => return Formula::query(span, Query::IsA, vec![subject, operand]),
            "=" | "==" | "!=" => Some(Operator::Equal),
            ">" => Some(Operator::GreaterThan),
            ">=" => Some(Operator::GreaterOrEqual),
            "<" => Some(Operator::LessThan),
            "<=" => Some(Operator::LessOrEqual),
            _ if sign == "in" || is_negated => Some(Operator::ValidValues),
            word => Operator::named(word),
        };
        let Some(operator) = operator else {
            self.syntax.problems.unknown(
                sign_span,
                "operator",
                sign,
                Operator::names().chain(["in", "is_a", "and", "or"]),
            );
            return Formula::unset(span);
        };
        let test = Formula::test(subject, operator, operand);
        if is_negated { test.negated(span) } else { test }
    }

    /// From left to right. A run of `+`, or of `*`, is one call.
    fn chain(&mut self, mut parts: Pairs<'_, Rule>, span: Span) -> Formula {
        use Arithmetic::*;
        let mut result = self.optional(parts.next(), span);
        let mut previous = None;
        let mut levels = 0;
        while let (Some(sign), operand) = (parts.next(), parts.next()) {
            let operand = self.optional(operand, span);
            let operation = [Add, Subtract, Multiply, Divide]
                .into_iter()
                .find(|it| sign.as_str().starts_with(it.symbol()))
                .unwrap_or(Remainder);
            match (&mut result.kind, previous.replace(operation) == Some(operation), operation) {
                (Kind::Call(_, operands), true, Add | Multiply) => operands.push(operand),
                _ if levels == MAX_DEPTH => return self.too_deep(span),
                _ => {
                    levels += 1;
                    result = Formula {
                        span,
                        kind: Kind::Call(Function::Arithmetic(operation), vec![result, operand]),
                    };
                }
            }
        }
        result
    }

    fn path(&mut self, mut parts: Pairs<'_, Rule>, span: Span) -> Formula {
        let start = self.optional(parts.next(), span);
        let (colons, words): (Vec<_>, Vec<_>) = parts.partition(|it| it.as_rule() == Rule::colon);
        if words.len() > LONGEST_PATH {
            return self.refuse(span, format!("over the limit of {LONGEST_PATH} keys in a path"));
        }
        let words = words.into_iter().map(|word| self.read(word)).collect();
        start.continued(span, if colons.is_empty() { Query::Follow } else { Query::Attribute }, words)
    }

    fn call(&mut self, name: &str, arguments: Option<Pair<'_, Rule>>, span: Span) -> Formula {
        let written: Vec<_> = arguments.into_iter().flat_map(Pair::into_inner).collect();
        let Some(signature): Option<Signature> = self.syntax.signature(name, span, written.len()) else {
            return Formula::unset(span);
        };
        let read = |(position, argument): (usize, Pair<'_, Rule>)| {
            let word = argument.as_str().trim_end();
            if signature.parameter(position) == Parameter::Word
                && !word.starts_with("event:")
                && is_whole(Rule::bare_type, word)
            {
                Formula::word(self.span(&argument), word)
            } else {
                self.read(argument)
            }
        };
        let arguments = written.into_iter().enumerate().map(read).collect();
        signature.call(span, arguments, self.syntax.problems)
    }
}
