//! The functions that look back in time.

use std::sync::Arc;

use super::{Binder, Context, Typed};
use crate::graph::access::{EventFilter, Lookback, Owner, Place, TemporalOp};
use crate::graph::{Access, Bound};
use crate::tosca::diagnostics::Span;
use crate::tosca::expr::{Formula, Kind, Method, Query, Reference, Test, Window};
use crate::value::{Shape, Text, TypeId, WeeklySpan, parse_duration, spoken_time};

const LONGEST_MS: u128 = 366 * 86_400_000;

impl Binder<'_> {
    pub(super) fn in_time(
        &mut self,
        query: Query,
        arguments: &[Formula],
        span: Span,
        context: &Context,
    ) -> Typed {
        if !context.has_past {
            return self
                .refuse(span, "only a trigger's condition can look back in time, and not within `held_for`");
        }
        let (subject, length) = match (query, arguments) {
            (Query::Windowed(window), [condition]) => return self.in_each_period(condition, window, context),
            (_, [subject, length, ..]) => (subject, self.length(length, context)),
            _ => return Typed::unset(span),
        };
        let Some(length) = length else { return Typed::unset(span) };
        let temporal_op = |temporal_op, ty| {
            Typed::new(span, Kind::Read(Access::TemporalOp(temporal_op, length), Vec::new()), ty)
        };
        let is_exact = |name: &&Text| !name.split('.').any(|part| matches!(part, "*" | ">"));
        match (query, subject.as_text().filter(is_exact).cloned()) {
            (Query::Over(method), _) => {
                self.over(subject, Lookback { period: length, back: 0, method }, context)
            }
            (Query::HeldFor, _) => {
                self.held(subject, context).map_or(Typed::unset(span), |it| temporal_op(it, TypeId::BOOLEAN))
            }
            (Query::EventCount, Some(event)) => {
                let filter = arguments.get(2).map(|it| self.event_filter(it, context));
                temporal_op(TemporalOp::Count { event, filter }, TypeId::INTEGER)
            }
            (_, Some(event)) => temporal_op(TemporalOp::Silence { event }, TypeId::BOOLEAN),
            (_, None) => self.refuse(subject.span, "the name of the event is written out, with no wildcard"),
        }
    }

    /// It is named by what it says and by the policy, whose properties it may read.
    fn event_filter(&mut self, condition: &Formula, context: &Context) -> EventFilter {
        let test = self.at_present(|binder| binder.bind(condition, context));
        if test.holds(&|kind| matches!(kind, Kind::Read(..))) {
            self.refuse(
                condition.span,
                "this condition reads only the counted event's data, as in `event:code >= 500`",
            );
        }
        let policy = context.policy.map_or("", |it| self.graph.name_of(it));
        (format!("{policy}: {condition}").into(), Arc::new(test))
    }

    pub(super) fn during(
        &mut self,
        weekly: &Formula,
        zone: Option<&Formula>,
        span: Span,
        context: &Context,
    ) -> Typed {
        let utc = Formula::word(span, "UTC");
        let [weekly, zone] = [weekly, zone.unwrap_or(&utc)].map(|it| self.typed(it, context));
        if weekly.is_unset() || zone.is_unset() {
            return Typed::unset(span);
        }
        let parsed = match weekly.bound.as_text().zip(zone.bound.as_text()) {
            Some((weekly, zone)) => WeeklySpan::parse(weekly, zone),
            None => Err("the span and the time zone are texts in quotes, or inputs".to_owned()),
        };
        match parsed {
            Ok(parsed) => {
                Typed::new(span, Kind::Read(Access::During(Arc::new(parsed)), Vec::new()), TypeId::BOOLEAN)
            }
            Err(cause) => self.refuse(span, cause),
        }
    }

    /// In milliseconds.
    fn length(&mut self, formula: &Formula, context: &Context) -> Option<i64> {
        let typed = self.typed(formula, context);
        let length =
            typed.bound.as_value().and_then(|it| parse_duration(&it.to_string())).map(|it| it.as_millis());
        let length = length.filter(|it| (1..=LONGEST_MS).contains(it));
        if length.is_none() && !typed.is_unset() {
            self.refuse(
                formula.span,
                "a time such as `5 m` is needed here: above 0, up to 366 d, and the same for every node",
            );
        }
        length.map(|it| it as i64)
    }

    fn in_each_period(&mut self, condition: &Formula, window: Window, context: &Context) -> Typed {
        let Window { period, evaluations, method } = window;
        let bind = |back: u32| {
            self.lookback = Some(Lookback { period, back, method });
            self.bind(condition, context)
        };
        let periods = (0..evaluations).map(bind).collect();
        self.lookback = None;
        Typed::new(condition.span, Kind::All(periods), TypeId::BOOLEAN)
    }

    fn over(&mut self, attribute: &Formula, lookback: Lookback, context: &Context) -> Typed {
        // In YAML a bare name is text.
        let named = attribute.as_text().map(|name| Formula::named(attribute.span, vec![name.clone()]));
        let mut typed = self.at_present(|binder| binder.typed(named.as_ref().unwrap_or(attribute), context));
        let types = &self.graph.service.types;
        let has_amount =
            matches!(types.shape(typed.ty), Shape::Any | Shape::Integer | Shape::Float | Shape::Scalar(_));
        match &mut typed.bound.kind {
            Kind::Unset => typed,
            Kind::Read(Access::Field(place), _)
                if place.is_attribute && (has_amount || lookback.method == Method::Count) =>
            {
                place.lookback = Some(lookback);
                self.with_aggregate_type(typed)
            }
            _ => self.refuse(attribute.span, "one attribute that holds a number or a scalar is needed here"),
        }
    }

    fn held(&mut self, condition: &Formula, context: &Context) -> Option<TemporalOp> {
        let inner = Context { has_past: false, ..context.clone() };
        let test = self.at_present(|binder| binder.bind(condition, &inner));
        let reads_target = test.holds(&|kind| {
            matches!(kind, Kind::Read(Access::This | Access::Field(Place { owner: Owner::This, .. }), _))
        });
        let obstacle = if test.reads_event() {
            "`held_for` cannot read an event's data, which is gone between events"
        } else if test.reads_clock() {
            "`held_for` cannot read the clock; put `now` or `during` beside it"
        } else if self.candidate.is_some() {
            "`held_for` cannot stand inside a selection; put the selection inside it"
        } else if reads_target && context.watched.as_ref().map(|it| it.0) != context.this {
            "`held_for` follows the watched node, so it cannot read the target"
        } else {
            let policy = context.policy.map_or("", |it| self.graph.name_of(it));
            let capability = context.watched.as_ref().and_then(|it| it.1.as_deref()).unwrap_or_default();
            return Some(TemporalOp::Held {
                name: format!("{policy}/{capability}: {condition}").into(),
                test: Arc::new(test),
            });
        };
        self.refuse(condition.span, obstacle);
        None
    }

    /// Binds outside the window of the condition around it.
    fn at_present<T>(&mut self, bind: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.lookback.take();
        let bound = bind(self);
        self.lookback = outer;
        bound
    }

    /// An aggregate need not meet the constraints of the attribute's own type.
    pub(super) fn with_aggregate_type(&self, typed: Typed) -> Typed {
        let Kind::Read(Access::Field(Place { lookback: Some(lookback), .. }), _) = &typed.bound.kind else {
            return typed;
        };
        match (lookback.method, self.graph.service.types.shape(typed.ty)) {
            _ if typed.ty == TypeId::LIST => typed,
            (Method::Count, _) => Typed { ty: TypeId::INTEGER, ..typed },
            (Method::Average | Method::Sum, Shape::Integer | Shape::Float) => {
                Typed { ty: TypeId::FLOAT, ..typed }
            }
            _ => typed,
        }
    }

    /// The test as a reason should name it, when it reads a period of the condition's window.
    pub(super) fn in_period(&self, test: &Test<Reference>, subject: &Bound) -> Option<Test<Reference>> {
        let Lookback { period, back, method } = self.lookback.filter(|_| subject.looks_back())?;
        let mut label = format!("{} of {} over {}", method.name(), test.label, spoken_time(period));
        if back > 0 {
            label += &format!(" until {} ago", spoken_time(period * i64::from(back)));
        }
        let subject = test.subject.clone();
        let operand = test.operand.clone();
        Some(Test { label: label.into(), subject, operand, prepared: None, ..*test })
    }
}
