//! An expression on a reply that has yet to come. All else that it reads is read at once, so that it can be
//! evaluated away from the graph.

use foldhash::HashMap;

use super::{Access, Bound, View};
use crate::tosca::diagnostics::Span;
use crate::tosca::expr::{EvalError, Kind, Scope, Truth, explain};
use crate::tosca::template::RESPONSE;
use crate::value::{EventData, Text, Value};

pub struct Detached {
    /// In a box, so that its parts keep their addresses.
    bound: Box<Bound>,
    /// What each read has given, by its address.
    known: HashMap<usize, Result<Value, EvalError>>,
    data: Text,
}

struct WithReply<'a> {
    detached: &'a Detached,
    data: EventData<'a>,
    response: &'a Value,
}

fn is_of_reply(kind: &Kind<Access>) -> bool {
    matches!(kind, Kind::Read(Access::Local(path), _) if &*path[0] == RESPONSE)
}

impl Detached {
    pub fn new(bound: Bound, view: &View<'_>, data: Text) -> Self {
        let bound = Box::new(bound);
        let mut known = HashMap::default();
        let mut open = vec![&*bound];
        while let Some(part) = open.pop() {
            match &part.kind {
                Kind::Read(access, _) if !part.holds(&is_of_reply) => {
                    _ = known.insert(std::ptr::from_ref(access).addr(), part.evaluate(view))
                }
                _ => open.extend(part.parts()),
            }
        }
        Self { bound, known, data }
    }

    /// It fails with the clauses that did not hold.
    pub fn check(&self, response: &Value) -> Result<(), String> {
        let mut findings = Vec::new();
        let truth = self.bound.judge(&self.with(response), &mut findings);
        if truth == Truth::True { Ok(()) } else { Err(explain(&findings)) }
    }

    pub fn value(&self, response: &Value) -> Result<Value, String> {
        self.bound.evaluate(&self.with(response)).map_err(|gap| match gap {
            EvalError::Unset => "has no value".to_owned(),
            EvalError::Invalid(_, cause) | EvalError::Pending(cause) => format!("has no value: {cause}"),
        })
    }

    fn with<'a>(&'a self, response: &'a Value) -> WithReply<'a> {
        WithReply { detached: self, data: EventData::new(&self.data), response }
    }
}

impl Scope<Access> for WithReply<'_> {
    fn read(&self, access: &Access, _: &[Bound], span: Span) -> Result<Value, EvalError> {
        match (self.detached.known.get(&std::ptr::from_ref(access).addr()), access) {
            (Some(known), _) => known.clone(),
            (None, Access::Local(path)) => self.response.at(&path[1..]).cloned().ok_or(EvalError::Unset),
            _ => Err(EvalError::Invalid(span, "a reply cannot choose the nodes to read".into())),
        }
    }

    fn event(&self, path: &[Text]) -> Option<Value> {
        self.data.at(path)
    }
}
