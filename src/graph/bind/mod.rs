//! Turns the names in an expression into indexes and its constants into typed values, and checks
//! its types. What the template alone decides is worked out here.

mod fields;
mod locals;
mod paths;
mod queries;
mod samples;
mod selections;
mod self_comparison;
mod time;

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::access::{Lookback, Mark};
use super::questions::Question;
use super::{Access, Bound, Graph, NameId, Names};
use crate::tosca::diagnostics::{Problems, Severity, Span};
use crate::tosca::expr::{EvalError, Formula, Function, Kind, Query, Reference, Test};
use crate::tosca::template::{EntityId, NodeId};
use crate::value::{Operator, Shape, Table, Text, TypeId, Value};
use samples::Samples;

/// Where an expression stands.
#[derive(Clone, Default)]
pub struct Context {
    /// What `SELF` means.
    pub this: Option<EntityId>,
    /// The capability of that, in whose value the expression stands.
    pub capability: Option<Text>,
    /// The result serves this one entity, as opposed to any of its type.
    pub is_exact: bool,
    /// The node, and perhaps its capability, that a name in a clause is read from, if not `this`.
    pub watched: Option<(NodeId, Option<Text>)>,
    /// Where a property that the node lacks is looked up.
    pub policy: Option<EntityId>,
    /// The type of `$value`.
    pub subject: Option<TypeId>,
    /// The inputs of the workflow, which come before those of the template.
    pub inputs: Option<Arc<Table<(TypeId, Value)>>>,
    /// What it asks of the past will be kept.
    pub has_past: bool,
    /// A map of what only this place can read, such as `run`. For a check, its shape is enough.
    pub locals: Option<Value>,
}

/// Binds one expression in several contexts. A name is a problem only if it resolves in none.
pub struct Binder<'a> {
    pub(super) graph: &'a Graph,
    names: &'a mut Names,
    pub problems: &'a mut Problems,
    /// Something was reached over a link, so the result is good for that one node only.
    pub follows_links: bool,
    /// Something asked for the current node where there is none.
    lacks_current: bool,
    /// The selection that is being bound compares a value with itself.
    has_self_comparison: bool,
    /// Per word of a path, its problem, or `None` once it has resolved somewhere.
    verdicts: BTreeMap<Site, Option<(Severity, String)>>,
    /// What `$self` means inside a selection.
    candidate: Option<selections::Candidate>,
    /// The period in which attributes are read.
    lookback: Option<Lookback>,
    /// Selections that many entities repeat are bound once, and so worked out once.
    repeated: HashMap<(u32, Option<EntityId>, String), Typed>,
}

/// A path, and how many of its words are left.
type Site = (Span, usize);

#[derive(Clone)]
struct Typed {
    bound: Bound,
    ty: TypeId,
    /// What it may refer to, when it is an entity or a selection.
    samples: Option<Samples>,
}

impl Context {
    /// For an expression of this one entity.
    pub fn of(entity: EntityId) -> Self {
        Self { this: Some(entity), is_exact: true, ..Self::default() }
    }
}

impl Typed {
    fn new(span: Span, kind: Kind<Access>, ty: TypeId) -> Self {
        Self { bound: Bound { span, kind }, ty, samples: None }
    }

    fn unset(span: Span) -> Self {
        Self::new(span, Kind::Unset, TypeId::ANY)
    }

    fn is_unset(&self) -> bool {
        matches!(self.bound.kind, Kind::Unset)
    }
}

impl<'a> Binder<'a> {
    pub fn new(graph: &'a Graph, names: &'a mut Names, problems: &'a mut Problems) -> Self {
        let (verdicts, repeated) = Default::default();
        Self {
            graph,
            names,
            problems,
            follows_links: false,
            lacks_current: false,
            has_self_comparison: false,
            verdicts,
            candidate: None,
            lookback: None,
            repeated,
        }
    }

    pub fn bind(&mut self, formula: &Formula, context: &Context) -> Bound {
        self.typed(formula, context).bound
    }

    /// For a place of type `ty`. Text may yet be read as anything, and anything be written as text.
    pub fn bind_as(&mut self, formula: &Formula, ty: TypeId, context: &Context) -> Bound {
        let typed = self.typed(formula, context);
        let types = &self.graph.service.types;
        let is_loose = |ty: TypeId| types.shape(ty) == Shape::String;
        let is_selection = typed.samples.is_some() && types.referent(ty).is_some();
        if !(formula.is_constant()
            || is_loose(ty)
            || is_loose(typed.ty)
            || is_selection
            || types.are_comparable(ty, typed.ty))
        {
            self.problems.error(
                formula.span,
                format!("this is {}, but {} is needed here", types.noun(typed.ty), types.noun(ty)),
            );
            return Bound::unset(formula.span);
        }
        typed.bound
    }

    pub fn names(&self) -> &Names {
        self.names
    }

    pub fn name_id(&self, name: &str) -> Option<NameId> {
        self.names.id_of(name)
    }

    /// Reports the names that resolved nowhere, and starts afresh.
    pub fn finish(&mut self) {
        self.follows_links = false;
        for ((span, _), verdict) in std::mem::take(&mut self.verdicts) {
            if let Some((severity, message)) = verdict {
                self.problems.report(severity, span, message);
            }
        }
    }

    fn typed(&mut self, formula: &Formula, context: &Context) -> Typed {
        let key =
            (context.subject.is_none() && self.lookback.is_none() && selections::is_repeatable(formula))
                .then(|| (formula.span.file, context.policy, formula.to_string()));
        if let Some(known) = key.as_ref().and_then(|key| self.repeated.get(key)) {
            return Typed { bound: Bound { span: formula.span, ..known.bound.clone() }, ..known.clone() };
        }
        let span = formula.span;
        let condition = |kind| Typed::new(span, kind, TypeId::BOOLEAN);
        let typed = match &formula.kind {
            Kind::Value(value) => Typed::new(span, Kind::Value(value.clone()), TypeId::of_constant(value)),
            Kind::Unset => Typed::unset(span),
            Kind::Event(path) => Typed::new(span, Kind::Event(path.clone()), TypeId::ANY),
            Kind::Call(function, parts) => self.call(*function, parts, span, context),
            Kind::All(parts) => {
                condition(Kind::All(self.narrowed_by(formula, |binder| binder.each(parts, context))))
            }
            Kind::Any(parts) => condition(Kind::Any(self.each(parts, context))),
            Kind::Not(inner) => condition(Kind::Not(Box::new(self.bind(inner, context)))),
            Kind::Test(test) if self.compares_with_itself(test, context) => condition(Kind::Unset),
            Kind::Test(test) => condition(self.test(test, context)),
            Kind::Read(Reference::Named(path), _) => self.named(path, false, span, context),
            Kind::Read(Reference::Query(query), arguments) => self.query(*query, arguments, span, context),
        };
        let typed = self.with_aggregate_type(Typed { bound: shared(typed.bound), ..typed });
        self.repeated.extend(key.filter(|_| !typed.bound.looks_back()).map(|key| (key, typed.clone())));
        typed
    }

    /// Where a selection may stand, so may the bare name of a node or a group.
    fn maybe_entities(&mut self, formula: &Formula, context: &Context) -> Typed {
        match &formula.kind {
            Kind::Read(Reference::Named(path), _) => self.named(path, true, formula.span, context),
            _ => self.typed(formula, context),
        }
    }

    fn each(&mut self, parts: &[Formula], context: &Context) -> Vec<Bound> {
        parts.iter().map(|part| self.bind(part, context)).collect()
    }

    fn call(&mut self, function: Function, parts: &[Formula], span: Span, context: &Context) -> Typed {
        let mut arguments: Vec<Typed> = Vec::with_capacity(parts.len());
        for part in parts {
            let may_go_over_selection = function.aggregates() && parts.len() == 2;
            let argument = match arguments.pop_if(|it| may_go_over_selection && it.samples.is_some()) {
                Some(selection) => self.on_each(selection, part, context),
                None if arguments.is_empty() && (may_go_over_selection || function == Function::Count) => {
                    self.maybe_entities(part, context)
                }
                None => self.typed(part, context),
            };
            arguments.push(argument);
        }
        let mut their_types: Vec<TypeId> = arguments.iter().map(|it| it.ty).collect();
        // The one argument that is left of two has the type of what is read on each member.
        their_types.resize(parts.len(), their_types.first().copied().unwrap_or(TypeId::ANY));
        let ty = function
            .result_type(&their_types, &self.graph.service.types)
            .map_err(|cause| self.problems.error(span, cause));
        let gathers =
            matches!(function, Function::List | Function::Union | Function::Intersection | Function::Concat)
                && ty != Ok(TypeId::STRING);
        let samples = gathers
            .then(|| Samples::joined(self.graph, arguments.iter().map(|it| it.samples.as_ref())))
            .flatten();
        // A list of selections is one selection.
        let is_nested = function == Function::List
            && samples.is_some()
            && arguments.iter().any(|it| it.samples.as_ref().is_some_and(|it| it.is_many));
        let function = if is_nested { Function::Union } else { function };
        let mut bound =
            Bound { span, kind: Kind::Call(function, arguments.into_iter().map(|it| it.bound).collect()) };
        if self.problems.is_over_budget() {
            return Typed::unset(span);
        } else if ty.is_ok() && bound.parts().all(|part| part.as_value().is_some()) {
            match bound.evaluate_alone() {
                Ok(value) => {
                    self.problems.spend(value.notable_size(), span);
                    bound.kind = Kind::Value(value);
                }
                Err(EvalError::Invalid(span, message)) => self.problems.error(span, &*message),
                Err(EvalError::Unset | EvalError::Pending(_)) => {}
            }
        }
        Typed { bound, ty: ty.unwrap_or(TypeId::ANY), samples }
    }

    fn test(&mut self, test: &Test<Reference>, context: &Context) -> Kind<Access> {
        let subject = self.typed(&test.subject, context);
        let types = &self.graph.service.types;
        let is_one = subject.samples.as_ref().is_some_and(|it| !it.is_many);
        let mut operand = if is_one {
            self.maybe_entities(&test.operand, context)
        } else {
            self.typed(&test.operand, context)
        };
        if let (Shape::String, Kind::Read(Reference::Named(_), _), Some(Some((_, message)))) =
            (types.shape(subject.ty), &test.operand.kind, self.verdicts.get_mut(&(test.operand.span, 1)))
        {
            *message =
                format!("`{0}` is a name that nothing here declares; for text, write '{0}'", test.operand);
        }
        if test.operator == Operator::ValidValues && is_one && operand.samples.is_some() {
            // A known list is searched by halves.
            if let Kind::Value(Value::List(entities)) = &mut operand.bound.kind {
                Arc::make_mut(entities).sort_by_key(|it| it.as_entity().map(|it| (it.id, it.name.clone())));
            }
            let (span, statement) =
                (test.operand.span, Formula { span: test.operand.span, kind: Kind::Unset });
            let label = crate::value::brief(&format!("{} in {}", test.label, test.operand)).into();
            let test = Test {
                label,
                is_statement: true,
                subject: statement.clone(),
                operator: Operator::Equal,
                operand: statement,
                prepared: None,
            };
            let among = Bound { span, kind: Kind::Read(Access::Among, vec![subject.bound, operand.bound]) };
            return test.typed(
                (among, TypeId::BOOLEAN),
                (Bound::value(span, Value::Bool(true)), TypeId::BOOLEAN),
                types,
                self.problems,
            );
        }
        let in_period = self.in_period(test, &subject.bound);
        in_period.as_ref().unwrap_or(test).typed(
            (subject.bound, subject.ty),
            (operand.bound, operand.ty),
            types,
            self.problems,
        )
    }

    fn miss(&mut self, site: Site, severity: Severity, words: impl FnOnce(&mut Problems) -> String) -> Typed {
        self.verdicts.entry(site).or_insert_with(|| Some((severity, words(self.problems))));
        Typed::unset(site.0)
    }

    fn resolved(&mut self, site: Site) {
        self.verdicts.insert(site, None);
    }

    fn refuse(&mut self, span: Span, message: impl Into<String>) -> Typed {
        self.problems.error(span, message);
        Typed::unset(span)
    }

    fn unknown<S: AsRef<str>>(
        &mut self,
        site: Site,
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = S>,
    ) -> Typed {
        self.miss(site, Severity::Error, |problems| {
            format!("unknown {what} `{name}`{}", problems.suggest(name, known))
        })
    }

    fn without_current(&mut self, span: Span, what: &str) -> Typed {
        self.lacks_current = true;
        self.miss((span, 0), Severity::Error, |_| {
            format!("`{what}` means nothing here, where there is no current node")
        })
    }

    /// Whether the expression asks for the results of an event's runs.
    pub fn asks_for_handlers(formula: &Formula) -> bool {
        formula.holds(&|kind| {
            matches!(
                kind,
                Kind::Read(Reference::Query(Query::AllHandlersSucceeded | Query::AnyHandlerFailed), _)
            )
        })
    }
}

/// Marks what visits many entities and is the same on every node.
fn shared(bound: Bound) -> Bound {
    const LONG_LIST: usize = 32;
    let is_shared = |part: &Bound| matches!(part.kind, Kind::Read(Access::Shared(_), _));
    let is_loop =
        |part: &Bound| matches!(part.kind, Kind::Read(Access::Filter | Access::Each | Access::Members, _));
    let is_long = |part: &Bound| {
        matches!(
            part.kind,
            Kind::Read(Access::Ask(Question::Nodes | Question::Instances(_) | Question::OfClass(_)), _)
        ) || part.parts().nth(LONG_LIST).is_some()
    };
    let is_costly =
        is_loop(&bound) || bound.parts().any(|part| is_shared(part) || is_loop(part) || is_long(part));
    if !matches!(bound.kind, Kind::Read(..) | Kind::Call(..))
        || is_shared(&bound)
        || !is_costly
        || !bound.is_closed()
    {
        return bound;
    }
    let mark = Arc::new(Mark { reads_event: bound.reads_event() || bound.looks_back() });
    Bound { span: bound.span, kind: Kind::Read(Access::Shared(mark), vec![bound]) }
}
