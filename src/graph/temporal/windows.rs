//! The windows that triggers look into: of an attribute's values, or of an event's occurrences.

use foldhash::HashMap;

use super::series::{BUCKETS_PER_PERIOD, Series, index_at};
use crate::format::{Bucket, StateChange, StateEntry};
use crate::graph::access::{EventFilter, Lookback};
use crate::graph::{Access, Bound, Graph, NameId, Names};
use crate::tosca::diagnostics::Span;
use crate::tosca::expr::{EvalError, Method, Scope, Truth};
use crate::tosca::template::EntityId;
use crate::value::{EventData, Table, Text, TypeId, Value, spoken_time};

/// An event that names no node is counted once, under `None`.
type Holder = Option<EntityId>;

#[derive(Clone, Default)]
pub struct Windows {
    /// By the name under which each is stored.
    kept: Table<Kept>,
    by_attribute: HashMap<NameId, Vec<usize>>,
    by_event: HashMap<Text, Vec<usize>>,
}

#[derive(Clone, Default)]
struct Kept {
    /// The attribute, and the keys into it.
    path: Vec<Text>,
    /// Only the events that meet this are counted.
    filter: Option<EventFilter>,
    period: i64,
    periods: u32,
    began: Option<i64>,
    series: HashMap<Holder, Series>,
    /// The series that have changed, and the stored buckets that have been dropped, since the last commit.
    changed: Vec<Holder>,
    dropped: Vec<(Holder, i64)>,
}

impl Windows {
    pub fn keep_attribute(&mut self, names: &Names, name: NameId, keys: &[Text], lookback: Lookback) {
        let path = [&[names[name].clone()], keys].concat();
        let added =
            self.keep(format!("attribute {}", path.join(".")), path, lookback.period, lookback.back + 1);
        self.by_attribute.entry(name).or_default().extend(added);
    }

    pub fn keep_event(&mut self, event: &Text, filter: Option<&EventFilter>, period: i64) {
        let condition = filter.map(|(text, _)| format!(" where {text}")).unwrap_or_default();
        let added = self.keep(format!("event {event}{condition}"), Vec::new(), period, 1);
        if let Some(index) = added {
            self.kept[index].filter = filter.cloned();
        }
        self.by_event.entry(event.clone()).or_default().extend(added);
    }

    /// The window's index, if it is new.
    fn keep(&mut self, subject: String, path: Vec<Text>, period: i64, periods: u32) -> Option<usize> {
        let count = self.kept.len();
        let kept = self.kept.entry(format!("{subject} {period}").into()).or_default();
        (kept.path, kept.period, kept.periods) = (path, period, kept.periods.max(periods));
        (self.kept.len() > count).then_some(count)
    }

    pub fn has_attribute(&self, name: NameId) -> bool {
        !self.by_attribute.is_empty() && self.by_attribute.contains_key(&name)
    }

    pub fn has_event(&self, event: &str) -> bool {
        !self.by_event.is_empty() && self.by_event.contains_key(event)
    }

    pub fn begin(&mut self, now: i64, state_entries: &mut Vec<StateChange>) {
        for (window, kept) in self.kept.iter_mut().filter(|(_, it)| it.began.is_none()) {
            kept.began = Some(now);
            state_entries.push(StateEntry::Window { window: window.clone(), began: now }.kept());
        }
    }

    pub fn add_value(&mut self, entity: EntityId, name: NameId, previous: &Value, value: &Value, time: i64) {
        for index in self.by_attribute.get(&name).into_iter().flatten() {
            let kept = &mut self.kept[*index];
            let keys = &kept.path[1..];
            let is_first = !kept.series.contains_key(&Some(entity));
            // A value from before the first write has been in force for as long as anyone has looked.
            if let (true, Some(previous), Some(began)) = (is_first, previous.at(keys), kept.began) {
                let bucket = index_at(began.min(time), kept.period);
                let series = kept.series.entry(Some(entity)).or_default();
                series.bucket(bucket).last = previous.clone();
                kept.changed.extend(series.note_change(bucket).then_some(Some(entity)));
            }
            let value = value.at(keys).unwrap_or(&Value::Null);
            kept.add(Some(entity), value, time);
        }
    }

    /// A value that came after a newer one counts in its own period, and replaces nothing.
    pub fn add_late_value(&mut self, entity: EntityId, name: NameId, value: &Value, time: i64) {
        for index in self.by_attribute.get(&name).into_iter().flatten() {
            let kept = &mut self.kept[*index];
            let bucket = index_at(time, kept.period);
            // Before the first bucket it would pass for the value in force through all of the gap.
            let Some(series) =
                kept.series.get_mut(&Some(entity)).filter(|it| it.first_index() <= Some(bucket))
            else {
                continue;
            };
            let in_force = series.value(bucket, Method::Last);
            series.add(bucket, value.at(&kept.path[1..]).unwrap_or(&Value::Null));
            series.bucket(bucket).last = in_force;
            kept.changed.extend(series.note_change(bucket).then_some(Some(entity)));
        }
    }

    pub fn add_event(&mut self, event: &str, holder: Holder, data: &EventData<'_>, time: i64) {
        for index in self.by_event.get(event).into_iter().flatten() {
            let kept = &mut self.kept[*index];
            if kept
                .filter
                .as_ref()
                .is_none_or(|(_, it)| it.judge(&OnlyData(data), &mut Vec::new()) == Truth::True)
            {
                kept.add(holder, &Value::Bool(true), time);
            }
        }
    }

    /// `current` is what the attribute holds now, which serves when it was never written.
    pub fn value(
        &self,
        entity: EntityId,
        (name, keys): (NameId, &[Text]),
        lookback: Lookback,
        now: i64,
        current: Option<Value>,
    ) -> Result<Value, EvalError> {
        let Lookback { period, back, method } = lookback;
        let mut windows = self.by_attribute.get(&name).into_iter().flatten().map(|it| &self.kept[*it]);
        let kept = windows.find(|it| it.period == period && it.path[1..] == *keys).ok_or(EvalError::Unset)?;
        let mut unwritten = Series::default();
        let series = match kept.series.get(&Some(entity)) {
            Some(series) => series,
            None => {
                unwritten.bucket(index_at(kept.began.unwrap_or(now), period)).last =
                    current.ok_or(EvalError::Unset)?;
                &unwritten
            }
        };
        let latest = index_at(now, period);
        let periods = i64::from(back);
        let first = series.first_index().unwrap_or(latest);
        let end = latest - periods * BUCKETS_PER_PERIOD;
        if first > end - BUCKETS_PER_PERIOD {
            let known = spoken_time((latest - first).max(0) * period / BUCKETS_PER_PERIOD);
            return Err(EvalError::Pending(
                format!("only {known} of {} is known", spoken_time((periods + 1) * period)).into(),
            ));
        }
        Some(series.value(end, method)).filter(|it| !it.is_null()).ok_or(EvalError::Unset)
    }

    pub fn count(
        &self,
        (event, filter): (&str, Option<&EventFilter>),
        node: EntityId,
        period: i64,
        now: i64,
    ) -> i64 {
        let windows = self.by_event.get(event).into_iter().flatten().map(|it| &self.kept[*it]);
        let series = windows
            .filter(|it| it.period == period && it.filter.as_ref().map(|it| &it.0) == filter.map(|it| &it.0))
            .flat_map(|it| [Some(node), None].map(|of| it.series.get(&of)));
        series.flatten().map(|it| it.count(index_at(now, period))).sum()
    }

    pub fn forget(&mut self, entity: EntityId) {
        for kept in self.kept.values_mut() {
            let series = kept.series.remove(&Some(entity)).unwrap_or_default();
            kept.dropped.extend(series.indexes().map(|it| (Some(entity), it)));
        }
    }

    /// `None` when the template has no place for the entry any more.
    pub fn restore(&mut self, graph: &Graph, state_entry: &StateEntry) -> Option<()> {
        match state_entry {
            StateEntry::Window { window, began } => self.kept.get_mut(window)?.began = Some(*began),
            StateEntry::Bucket { window, node, bucket } => {
                let kept = self.kept.get_mut(window)?;
                let holder = match node {
                    Some(node) => Some(graph.keyed(node)?),
                    None => None,
                };
                let declared = holder.zip(kept.path.first()).and_then(|(entity, name)| {
                    let whole = graph.service.class_of(entity).attributes.get(name)?.ty;
                    kept.path[1..].iter().try_fold(whole, |ty, key| graph.service.types.part(ty, key))
                });
                let last = graph.fitter().convert(&bucket.last, declared.unwrap_or(TypeId::ANY));
                let bucket = Bucket { last: last.unwrap_or(Value::Null), ..bucket.clone() };
                kept.series.entry(holder).or_default().restore(bucket);
            }
            _ => return None,
        }
        Some(())
    }

    pub fn take_changes(&mut self, graph: &Graph, state_entries: &mut Vec<StateChange>) {
        for (window, kept) in &mut self.kept {
            let state_entry = |holder: Holder, bucket: Bucket| StateEntry::Bucket {
                window: window.clone(),
                node: holder.map(|it| graph.key_of(it)),
                bucket,
            };
            for (holder, index) in std::mem::take(&mut kept.dropped) {
                // One that is there again has changed, and is written below.
                if kept.series.get(&holder).is_none_or(|it| it.get(index).is_none()) {
                    state_entries.push(state_entry(holder, Bucket::empty(index)).kept_if(false));
                }
            }
            for holder in std::mem::take(&mut kept.changed) {
                let buckets = kept.series.get_mut(&holder).into_iter().flat_map(Series::take_changes);
                state_entries.extend(buckets.map(|it| state_entry(holder, it.clone()).kept()));
            }
        }
    }
}

struct OnlyData<'a>(&'a EventData<'a>);

impl Scope<Access> for OnlyData<'_> {
    fn read(&self, _: &Access, _: &[Bound], _: Span) -> Result<Value, EvalError> {
        Err(EvalError::Unset)
    }

    fn event(&self, path: &[Text]) -> Option<Value> {
        self.0.at(path)
    }
}

impl Kept {
    fn add(&mut self, holder: Holder, value: &Value, time: i64) {
        let series = self.series.entry(holder).or_default();
        let index = index_at(time, self.period);
        series.add(index, value);
        self.changed.extend(series.note_change(index).then_some(holder));
        while let Some(dropped) = series.trim(self.periods) {
            self.dropped.extend(series.may_be_stored(dropped).then_some((holder, dropped)));
        }
    }
}
