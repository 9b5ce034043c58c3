//! Guards as the template sets them, and the triggers that each governs.

use std::ops::Range;
use std::sync::Arc;

use super::node_expression::{Moment, NodeExpression};
use super::settings::{Settings, milliseconds, whole};
use super::targets::NodeSet;
use super::{Matcher, TriggerId};
use crate::graph::{Dependencies, View};
use crate::tosca::template::{EntityId, NodeId};
use crate::value::{Text, Value};

pub const GUARD_TYPE: &str = "cuelight.policies.Guard";
const DEFAULT_APPROVAL_TIMEOUT: i64 = 3_600_000;
const DEFAULT_SETTLE: i64 = 60_000;
const MAX_RATE: usize = 1_000_000;

index_vec::define_index_type! {
    pub struct GuardId = u32;
}

/// Times are in milliseconds.
pub struct Guard {
    pub entity: EntityId,
    pub name: Text,
    pub targets: Arc<NodeSet>,
    pub cooldown: Option<i64>,
    pub key: Option<NodeExpression>,
    pub rate_limit: Option<RateLimit>,
    pub group_by: Option<NodeExpression>,
    pub storm: Option<Storm>,
    pub root_cause: Option<RootCause>,
    /// What can change a target's group, or whether it counts towards a storm.
    pub dependencies: Dependencies,
    pub while_open: Option<WhileOpen>,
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
    pub order_by: Option<NodeExpression>,
}

pub struct RateLimit {
    pub count: Share,
    pub per: i64,
    pub key: Option<NodeExpression>,
}

pub struct Storm {
    pub condition: NodeExpression,
    pub over: Share,
    pub settle: i64,
}

pub struct RootCause {
    /// It is asked of any node, since the cause need not be a target.
    pub condition: NodeExpression,
    pub dependencies: Dependencies,
    pub settle: i64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WhileOpen {
    Queue,
    Skip,
}

impl std::fmt::Display for Share {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Count(count) => write!(out, "{count}"),
            Self::Percent(percent) => write!(out, "{percent}%"),
        }
    }
}

impl Share {
    /// A share rounds down, to at least one node.
    pub fn of(self, nodes: impl FnOnce() -> usize) -> usize {
        match self {
            Self::Count(count) => count,
            // The small term keeps 29% of 100 from rounding down to 28.
            Self::Percent(percent) => ((nodes() as f64 * percent / 100.0 + 1e-9) as usize).max(1),
        }
    }
}

impl Guard {
    pub fn limits_slots(&self) -> bool {
        self.max_concurrent.is_some() || self.max_unavailable.is_some()
    }

    pub fn target_count(&self, view: &View<'_>) -> usize {
        if !self.targets.follows_attributes() {
            return self.targets.size(view.graph);
        }
        let nodes = || self.targets.members(view.graph).filter(|node| self.targets.holds_now(*node, view));
        view.size_of_targets(self.entity, |_| nodes().count())
    }

    /// How long a run waits after it fired and after its obstacle went, if the guard looks for causes elsewhere.
    pub fn settle(&self) -> Option<i64> {
        self.storm.as_ref().map(|it| it.settle).max(self.root_cause.as_ref().map(|it| it.settle))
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
        let graph = settings.graph;
        let policy = settings.policy;
        let governed = self.governed(&mut settings, &targets, own);
        // With no targets of its own, its shares are of the nodes that its triggers can act on.
        if policy.targets.is_empty() {
            targets = NodeSet::union(graph, governed.iter().map(|it| &self.triggers[*it].target_set.targets));
        }
        for it in &governed {
            self.triggers[*it].guards.push(self.guards.next_idx());
        }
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
        let needs_approval = settings.flag("approval") == Some(true);
        let timeout = settings.time("approval_timeout");
        if timeout.is_some() && settings.place("approval").is_none() {
            settings.refuse(
                "approval_timeout",
                "this waits for nobody unless `approval: true` stands beside it".to_owned(),
            );
        }
        let nodes = &targets.written;
        let key = NodeExpression::compile(&mut settings, &["key"], nodes, (Moment::Event, false));
        if key.is_some() && settings.place("cooldown").is_none() {
            settings.refuse(
                "key",
                "this keeps cooldowns apart, so it needs `cooldown`; a rate limit has its own `key`"
                    .to_owned(),
            );
        }
        let group_by = NodeExpression::compile(&mut settings, &["group_by"], nodes, (Moment::Change, false));
        let storm = storm(&mut settings, nodes);
        let mut dependencies = Dependencies::default();
        for expression in group_by.iter().chain(storm.as_ref().map(|it| &it.condition)) {
            expression.add_dependencies(graph, &mut dependencies);
            targets.add_dependencies(graph, &mut dependencies);
        }
        let while_open = settings
            .text("while_open")
            .map(|it| if it == "skip" { WhileOpen::Skip } else { WhileOpen::Queue });
        for it in &governed {
            self.triggers[*it].is_serial |= while_open.is_some();
        }
        self.guards.push(Guard {
            key,
            group_by,
            storm,
            dependencies,
            while_open,
            root_cause: root_cause(&mut settings),
            entity: policy.entity,
            name: graph.name_of(policy.entity).clone(),
            cooldown: settings.time("cooldown"),
            rate_limit: rate_limit(&mut settings, nodes),
            max_concurrent: share(&mut settings, &["max_concurrent"]),
            max_unavailable: share(&mut settings, &["max_unavailable"]),
            max_failures: settings.get("max_failures").and_then(whole).map(|it| it as u64),
            pick: pick(&mut settings, nodes),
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
        let names = settings.get("triggers");
        let mut governed = Vec::from_iter(own.map(TriggerId::new));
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

fn share(settings: &mut Settings<'_, '_>, path: &[&str]) -> Option<Share> {
    let text = settings.at(path)?.to_string();
    let share = match text.trim().strip_suffix('%') {
        Some(percent) => {
            percent.trim().parse().ok().filter(|it| *it > 0.0 && *it <= 100.0).map(Share::Percent)
        }
        None => text.trim().parse().ok().filter(|it| *it > 0).map(Share::Count),
    };
    if share.is_none() {
        settings.refuse_at(
            path,
            format!("`{}` is a count from 1, or a share above 0 such as 25%", path.join(".")),
        );
    }
    share
}

fn pick(settings: &mut Settings<'_, '_>, nodes: &[NodeId]) -> Option<Pick> {
    settings.get("pick")?;
    let order_by = NodeExpression::compile(settings, &["pick", "order_by"], nodes, (Moment::Event, false));
    Some(Pick { count: settings.at(&["pick", "count"]).and_then(whole).unwrap_or(1), order_by })
}

fn rate_limit(settings: &mut Settings<'_, '_>, nodes: &[NodeId]) -> Option<RateLimit> {
    let count = share(settings, &["rate_limit", "count"])?;
    if matches!(count, Share::Count(count) if count > MAX_RATE) {
        settings.refuse("rate_limit", format!("over the limit of {MAX_RATE} for `rate_limit.count`"));
    }
    let key = NodeExpression::compile(settings, &["rate_limit", "key"], nodes, (Moment::Event, false));
    Some(RateLimit { count, key, per: settings.at(&["rate_limit", "per"]).and_then(milliseconds)? })
}

fn storm(settings: &mut Settings<'_, '_>, nodes: &[NodeId]) -> Option<Storm> {
    let condition = NodeExpression::compile(settings, &["storm", "condition"], nodes, (Moment::Change, true));
    let over = share(settings, &["storm", "over"]);
    Some(Storm { condition: condition?, over: over?, settle: settle(settings, "storm") })
}

fn root_cause(settings: &mut Settings<'_, '_>) -> Option<RootCause> {
    settings.get("root_cause")?;
    let graph = settings.graph;
    let mut dependencies = Dependencies::default();
    let nodes: Vec<NodeId> = graph.written_nodes().collect();
    let condition =
        NodeExpression::compile(settings, &["root_cause", "condition"], &nodes, (Moment::Change, true))?;
    condition.add_dependencies(graph, &mut dependencies);
    Some(RootCause { condition, dependencies, settle: settle(settings, "root_cause") })
}

fn settle(settings: &mut Settings<'_, '_>, property: &str) -> i64 {
    settings.at(&[property, "settle"]).and_then(milliseconds).unwrap_or(DEFAULT_SETTLE)
}
