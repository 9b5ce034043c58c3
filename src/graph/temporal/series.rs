//! One node's values in one window. Its size depends on the window, not on how fast values come.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::format::Bucket;
use crate::tosca::expr::Method;
use crate::value::Value;

pub const BUCKETS_PER_PERIOD: i64 = 60;

#[derive(Clone, Default)]
pub struct Series {
    /// Those that were written, in order. The first may lie before the window, as the value in force.
    buckets: VecDeque<Bucket>,
    /// The first index that differs from what is stored, and the last that is stored.
    changed_from: Option<i64>,
    stored_until: Option<i64>,
}

/// The bucket that ends at this time, or next after it.
pub fn index_at(time: i64, period: i64) -> i64 {
    -(-time * BUCKETS_PER_PERIOD).div_euclid(period)
}

impl Series {
    pub fn first_index(&self) -> Option<i64> {
        self.buckets.front().map(|it| it.index)
    }

    pub fn indexes(&self) -> impl Iterator<Item = i64> {
        self.buckets.iter().map(|it| it.index)
    }

    pub fn get(&self, index: i64) -> Option<&Bucket> {
        self.buckets.binary_search_by_key(&index, |it| it.index).ok().map(|at| &self.buckets[at])
    }

    /// Whether this is the first change since [`Self::take_changes`].
    pub fn note_change(&mut self, index: i64) -> bool {
        self.changed_from.replace(self.changed_from.map_or(index, |it| it.min(index))).is_none()
    }

    pub fn take_changes(&mut self) -> impl Iterator<Item = &Bucket> {
        let from = self.changed_from.take().unwrap_or(i64::MAX);
        self.stored_until = self.buckets.back().map(|it| it.index);
        self.buckets.range(self.buckets.partition_point(|it| it.index < from)..)
    }

    pub fn may_be_stored(&self, index: i64) -> bool {
        Some(index) <= self.stored_until
    }

    pub fn restore(&mut self, bucket: Bucket) {
        let index = bucket.index;
        self.stored_until = self.stored_until.max(Some(index));
        *self.bucket(index) = bucket;
    }

    pub fn bucket(&mut self, index: i64) -> &mut Bucket {
        let place = match self.buckets.back() {
            Some(last) if last.index >= index => self.buckets.binary_search_by_key(&index, |it| it.index),
            _ => Err(self.buckets.len()),
        };
        let at = place.unwrap_or_else(|at| {
            self.buckets.insert(at, Bucket::empty(index));
            at
        });
        &mut self.buckets[at]
    }

    pub fn add(&mut self, index: i64, value: &Value) {
        let bucket = self.bucket(index);
        bucket.count = bucket.count.saturating_add(u32::from(!value.is_null()));
        bucket.last = value.clone();
        if let Some(amount) = value.amount() {
            bucket.numbers = bucket.numbers.saturating_add(1);
            bucket.sum = (bucket.sum + amount).clamp(f64::MIN, f64::MAX);
            (bucket.min, bucket.max) = (bucket.min.min(amount), bucket.max.max(amount));
        }
    }

    /// Drops the oldest bucket, and gives its index, if these many periods need it no longer.
    pub fn trim(&mut self, periods: u32) -> Option<i64> {
        // One more period serves events that come late.
        let start = self.buckets.back()?.index - i64::from(periods + 1) * BUCKETS_PER_PERIOD;
        (self.buckets.get(1)?.index <= start).then(|| self.buckets.pop_front())?.map(|it| it.index)
    }

    fn period_ending(&self, end: i64) -> impl Iterator<Item = &Bucket> {
        let after = |index: i64| self.buckets.partition_point(|it| it.index <= index);
        self.buckets.range(after(end - BUCKETS_PER_PERIOD)..after(end))
    }

    pub fn count(&self, end: i64) -> i64 {
        self.period_ending(end).map(|it| i64::from(it.count)).sum()
    }

    /// The value of the period that ends with this bucket. What is no number has only a last value.
    pub fn value(&self, end: i64, method: Method) -> Value {
        let in_force = self.buckets.partition_point(|it| it.index <= end).checked_sub(1);
        let last = in_force.map_or(Value::Null, |at| self.buckets[at].last.clone());
        let buckets = || self.period_ending(end);
        let numbers: f64 = buckets().map(|it| f64::from(it.numbers)).sum();
        let amount = match method {
            Method::Count => return Value::Int(self.count(end)),
            Method::Last => return last,
            _ if numbers == 0.0 => return last,
            Method::Average => buckets().map(|it| it.sum).sum::<f64>() / numbers,
            Method::Sum => buckets().map(|it| it.sum).sum(),
            Method::Min => buckets().map(|it| it.min).fold(f64::MAX, f64::min),
            Method::Max => buckets().map(|it| it.max).fold(f64::MIN, f64::max),
        };
        match last.by_spelling() {
            Value::Scalar(like) => {
                like.with_base(amount).map_or(Value::Null, |it| Value::Scalar(Arc::new(it)))
            }
            Value::Int(_) if amount.fract() == 0.0 && amount.abs() < 1e15 => Value::Int(amount as i64),
            // Twelve digits drop the noise of the sum.
            Value::Int(_) | Value::BigInt(_) | Value::Float(_) => {
                Value::Float(format!("{amount:.11e}").parse().unwrap_or(amount))
            }
            _ => last,
        }
    }
}
