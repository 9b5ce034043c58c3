//! Guards as the template sets them, and the triggers that each governs.

use std::ops::Range;
use std::sync::Arc;

use super::settings::{Settings, milliseconds, whole};
use super::targets::NodeSet;
use super::{Matcher, TriggerId};
use crate::graph::{Binder, Context, TextExpression, View};
use crate::tosca::diagnostics::{Problems, Span};
use crate::tosca::expr::Formula;
use crate::tosca::template::EntityId;
use crate::value::{Text, Value};

pub const GUARD_TYPE: &str = "cuelight.policies.Guard";
const DEFAULT_APPROVAL_TIMEOUT: i64 = 3_600_000;

index_vec::define_index_type! {
    pub struct GuardId = u32;
}

/// Times are in milliseconds.
pub struct Guard {
    pub entity: EntityId,
    pub name: Text,
    pub targets: Arc<NodeSet>,
    pub cooldown: Option<i64>,
    pub rate_limit: Option<(usize, i64)>,
    pub max_concurrent: Option<Share>,
    pub max_unavailable: Option<Share>,
    pub max_failures: Option<u64>,
    pub pick: Option<Pick>,
    pub fan_out: bool,
    pub max_event_age: Option<i64>,
    pub stale_after: Option<i64>,
    pub recheck: bool,
    /// How long an approval is waited for, if one is needed.
    pub approval: Option<i64>,
    pub retries: Option<usize>,
    pub retry_backoff: Option<i64>,
    pub retries_interrupted: Option<bool>,
    pub is_shadow: bool,
}

#[derive(Clone, Copy)]
pub enum Share {
    Count(usize),
    Percent(f64),
}

pub struct Pick {
    pub count: usize,
    pub order_by: Option<Formula>,
}

impl Guard {
    pub fn limits_slots(&self) -> bool {
        self.max_concurrent.is_some() || self.max_unavailable.is_some()
    }

    /// A share is of the nodes that are its targets now.
    pub fn slots(&self, share: Share, view: &View<'_>) -> usize {
        let nodes = || self.targets.members(view.graph).filter(|node| self.targets.holds_now(*node, view));
        match share {
            Share::Count(count) => count,
            Share::Percent(percent) => {
                let all = if self.targets.follows_attributes() {
                    view.size_of_targets(self.entity, |_| nodes().count())
                } else {
                    self.targets.size(view.graph)
                };
                // The small term keeps 29% of 100 from rounding down to 28.
                ((all as f64 * percent / 100.0 + 1e-9) as usize).max(1)
            }
        }
    }
}

impl Matcher {
    /// `own` are the positions of the triggers of the guard's own policy.
    pub(super) fn add_guard(
        &mut self,
        mut settings: Settings<'_, '_>,
        mut targets: Arc<NodeSet>,
        own: Range<usize>,
    ) {
        let (graph, policy) = (settings.graph, settings.policy);
        let governed = self.governed(&mut settings, &targets, own);
        // With no targets of its own, its shares are of the nodes that its triggers can act on.
        if policy.targets.is_empty() {
            targets = NodeSet::union(graph, governed.iter().map(|it| &self.triggers[*it].target_set.targets));
        }
        governed.iter().for_each(|it| self.triggers[*it].guards.push(self.guards.next_idx()));
        let is_shadow = settings.text("mode") == Some("shadow");
        let full_name = |id: &TriggerId| {
            format!("{}/{}", graph.name_of(self.triggers[*id].policy), self.triggers[*id].name)
        };
        if governed.is_empty() {
            settings.binder.problems.warning(policy.span, "this guard governs no trigger");
        } else if is_shadow {
            let names: Vec<String> = governed.iter().map(full_name).collect();
            let message = format!("in shadow mode, these triggers run nothing: {}", names.join(", "));
            settings.binder.problems.warning(settings.span("mode"), message);
        }
        let (needs_approval, timeout) =
            (settings.flag("approval") == Some(true), settings.time("approval_timeout"));
        if timeout.is_some() && settings.place("approval").is_none() {
            settings.refuse(
                "approval_timeout",
                "this waits for nobody unless `approval: true` stands beside it".to_owned(),
            );
        }
        let rate = |limit: &Value| Some((whole(part(limit, "count")?)?, milliseconds(part(limit, "per")?)?));
        self.guards.push(Guard {
            entity: policy.entity,
            name: graph.name_of(policy.entity).clone(),
            cooldown: settings.time("cooldown"),
            rate_limit: settings.get("rate_limit").and_then(rate),
            max_concurrent: share(&mut settings, "max_concurrent"),
            max_unavailable: share(&mut settings, "max_unavailable"),
            max_failures: settings.get("max_failures").and_then(whole).map(|it| it as u64),
            pick: pick(&mut settings, &targets),
            fan_out: settings.flag("fan_out") == Some(true),
            max_event_age: settings.time("max_event_age"),
            stale_after: settings.time("stale_after"),
            recheck: settings.flag("recheck") != Some(false),
            approval: needs_approval.then(|| timeout.unwrap_or(DEFAULT_APPROVAL_TIMEOUT)),
            retries: settings.get("retries").and_then(whole),
            retry_backoff: settings.time("retry_backoff"),
            retries_interrupted: settings.text("on_interrupt").map(|it| it == "retry"),
            is_shadow,
            targets,
        });
    }

    fn governed(
        &self,
        settings: &mut Settings<'_, '_>,
        targets: &NodeSet,
        own: Range<usize>,
    ) -> Vec<TriggerId> {
        let (names, mut governed) = (settings.get("triggers"), Vec::from_iter(own.map(TriggerId::new)));
        for name in names.map_or(&[][..], Value::as_slice).iter().filter_map(Value::as_text) {
            match self.by_name.get(name) {
                Some(named) => governed.extend(named),
                None => settings.binder.problems.unknown(
                    settings.span("triggers"),
                    "trigger",
                    name,
                    self.by_name.keys(),
                ),
            }
        }
        if governed.is_empty() && names.is_none_or(|it| it.as_slice().is_empty()) {
            governed.extend(self.triggers.indices());
        }
        governed.sort_unstable();
        governed.dedup();
        governed.retain(|it| {
            self.triggers[*it].target_set.targets.written.iter().any(|node| targets.contains(*node))
        });
        governed
    }
}

fn part<'a>(whole: &'a Value, key: &str) -> Option<&'a Value> {
    whole.at(&[key.into()])
}

fn share(settings: &mut Settings<'_, '_>, name: &str) -> Option<Share> {
    let text = settings.get(name)?.to_string();
    let share = match text.trim().strip_suffix('%') {
        Some(percent) => {
            percent.trim().parse().ok().filter(|it| *it > 0.0 && *it <= 100.0).map(Share::Percent)
        }
        None => text.trim().parse().ok().filter(|it| *it > 0).map(Share::Count),
    };
    if share.is_none() {
        settings.refuse(name, format!("`{name}` is a count from 1, or a share above 0 such as 25%"));
    }
    share
}

fn pick(settings: &mut Settings<'_, '_>, targets: &NodeSet) -> Option<Pick> {
    let (written, span) = (settings.get("pick")?, settings.span("pick"));
    let parsed = part(written, "order_by").and_then(Value::as_text).map(TextExpression::parse).transpose();
    let parsed = parsed.map_err(|fault| settings.refuse("pick", format!("`order_by`, {fault}"))).ok()?;
    let order_by = parsed.map(TextExpression::into_formula);
    if let Some(formula) = &order_by {
        check_order(formula, span, targets, settings);
    }
    Some(Pick { count: part(written, "count").and_then(whole).unwrap_or(1), order_by })
}

/// The expression has no place in a file, so its problems are reported at `span`.
fn check_order(formula: &Formula, span: Span, targets: &NodeSet, settings: &mut Settings<'_, '_>) {
    let (mut names, mut problems) = (settings.binder.names().clone(), Problems::default());
    let mut binder = Binder::new(settings.graph, &mut names, &mut problems);
    for node in &targets.samples {
        binder.bind(formula, &Context { policy: Some(settings.policy.entity), ..Context::of(*node) });
    }
    binder.finish();
    for problem in problems.iter() {
        settings.binder.problems.report(problem.severity, span, format!("`order_by`: {}", problem.message));
    }
}
