//! Works out values and selections, each after those that it reads, with no recursion.

use foldhash::HashMap;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use super::access::Owner;
use super::initial_values::{Setting, Slot};
use super::{Access, AttributeStore, Binder, Bound, Graph, NameId, Names, View};
use crate::tosca::diagnostics::{Problems, Span};
use crate::tosca::expr::{EvalError, Kind};
use crate::tosca::template::ClassId;
use crate::value::{TypeId, Value};

/// The most values that reading one may in turn read, and the longest chain of them.
const MAX_LIVE_READS: usize = 10_000;
const MAX_LIVE_DEPTH: usize = 16;

enum Item {
    Value(Slot, TypeId, Bound),
    Selection(usize, Bound),
    /// Stands for one field on every entity of a type, as a selection reads it.
    Column,
}

/// What reading something that follows attributes takes.
#[derive(Clone, Copy)]
struct Cost {
    reads: usize,
    depth: usize,
}

impl Item {
    fn bound(&self) -> Option<&Bound> {
        match self {
            Self::Value(_, _, bound) | Self::Selection(_, bound) => Some(bound),
            Self::Column => None,
        }
    }
}

impl Graph {
    pub(super) fn settle(
        &mut self,
        values: Vec<(Slot, TypeId, Bound)>,
        names: &mut Names,
        problems: &mut Problems,
    ) {
        let mut items = DiGraph::<Item, ()>::new();
        let mut binder = Binder::new(self, names, problems);
        for (index, selection) in self.service.selections.iter().enumerate() {
            items.add_node(Item::Selection(index, binder.bind_members(selection)));
            binder.finish();
        }
        for (slot, ty, bound) in values {
            items.add_node(Item::Value(slot, ty, bound));
        }
        self.add_dependencies(&mut items);
        let (mut costs, unwritten): (Vec<Option<Cost>>, _) =
            (vec![None; items.node_count()], AttributeStore::default());
        for group in kosaraju_scc(&items) {
            let at = group[0];
            if group.len() > 1 || items.contains_edge(at, at) {
                self.report_cycle(group.iter().map(|it| &items[*it]), names, problems);
                continue;
            }
            let below = items.neighbors(at).filter_map(|read| costs[read.index()]);
            let Some(bound) = items[at].bound() else {
                costs[at.index()] = below.max_by_key(|it| (it.depth, it.reads));
                continue;
            };
            let cost = below.fold(Cost { reads: 1, depth: 1 }, |sum, it| Cost {
                reads: sum.reads + it.reads,
                depth: sum.depth.max(it.depth + 1),
            });
            let is_live = cost.depth > 1
                || bound.reads_alerts()
                || self.follows_fleet(bound)
                || bound.holds(&|it| matches!(it, Kind::Read(Access::Field(place), _) if place.is_attribute));
            if cost.reads > MAX_LIVE_READS || cost.depth > MAX_LIVE_DEPTH {
                let message = format!(
                    "this follows attributes past the limit of {MAX_LIVE_READS} values, {MAX_LIVE_DEPTH} deep"
                );
                problems.error(bound.span, message);
                continue;
            } else if bound.reads_event() {
                problems.error(bound.span, "`$event` has a value only in a trigger or an operation's inputs");
            } else if bound.reads_clock() {
                problems.error(
                    bound.span,
                    "`now` and `during` have a value only in a trigger or an operation's inputs",
                );
            } else if bound.reads_alerts() && matches!(items[at], Item::Value(..)) {
                problems.error(
                    bound.span,
                    "a property or an attribute cannot follow alerts; ask `alert_active` where it is needed",
                );
            }
            costs[at.index()] = is_live.then_some(cost);
            let view = View::new(self, &unwritten);
            match &items[at] {
                Item::Value(slot, ty, bound) if is_live => {
                    self.set(*slot, Setting::Derived(Box::new((bound.clone(), *ty))))
                }
                Item::Value(..) if problems.is_over_budget() => {}
                Item::Value(slot, ty, bound) => {
                    let value = self.fitted(bound.evaluate(&view.on(slot.entity)), *ty, bound.span, problems);
                    problems.spend(value.notable_size(), bound.span);
                    self.set(*slot, Setting::Constant(value));
                }
                Item::Selection(index, bound) => {
                    self.selections[*index] = view.settle_selection(*index, bound, is_live, problems)
                }
                Item::Column => {}
            }
        }
    }

    fn add_dependencies(&self, items: &mut DiGraph<Item, ()>) {
        let slot_of =
            |at: NodeIndex| if let Item::Value(slot, ..) = &items[at] { Some((*slot, at)) } else { None };
        let slots: HashMap<Slot, NodeIndex> = items.node_indices().filter_map(slot_of).collect();
        let mut columns: HashMap<(ClassId, NameId, bool), NodeIndex> = HashMap::default();
        for at in items.node_indices() {
            let mut read = Vec::new();
            let mut read_columns = Vec::new();
            let own = if let Item::Value(slot, ..) = &items[at] { Some(slot.entity) } else { None };
            if let Some(bound) = items[at].bound() {
                bound.walk(&mut |part| match &part.kind {
                    // Selections are the first items.
                    Kind::Read(Access::Members, groups) => {
                        read.extend(
                            self.groups_asked(&groups[0])
                                .into_iter()
                                .flat_map(|it| &self.groups[it].selections)
                                .map(|it| NodeIndex::new(*it)),
                        );
                    }
                    Kind::Read(Access::Field(place), _) => {
                        for is_attribute in
                            [false, true].into_iter().take(1 + usize::from(place.is_attribute))
                        {
                            let on = |entity| slots.get(&Slot { entity, name: place.name, is_attribute });
                            read.extend(place.fallback.and_then(on));
                            match &place.owner {
                                Owner::Entity(entity) => read.extend(on(*entity)),
                                Owner::Given(choices) => read_columns
                                    .extend(choices.iter().map(|it| (it.class, it.name, is_attribute))),
                                // Only a prototype's values are not bound to their own entity.
                                Owner::This | Owner::Watched => read.extend(own.and_then(on)),
                            }
                        }
                    }
                    _ => {}
                });
            }
            read.extend(
                read_columns
                    .into_iter()
                    .map(|key| *columns.entry(key).or_insert_with(|| items.add_node(Item::Column))),
            );
            for other in read {
                items.add_edge(at, other, ());
            }
        }
        for at in items.node_indices() {
            let Item::Value(slot, ..) = items[at] else { continue };
            if let Some(column) =
                columns.get(&(self.service.entities[slot.entity].class, slot.name, slot.is_attribute))
            {
                items.add_edge(*column, at, ());
            }
        }
    }

    fn report_cycle<'a>(
        &self,
        cycle: impl Iterator<Item = &'a Item> + Clone,
        names: &Names,
        problems: &mut Problems,
    ) {
        let service = &self.service;
        let label = |item: &Item| match item {
            Item::Value(slot, ..) => Some(format!("{}.{}", self.name_of(slot.entity), names[slot.name])),
            Item::Selection(index, _) => Some(self.name_of(service.selections[*index].owner).to_string()),
            Item::Column => None,
        };
        let labels = cycle.clone().filter_map(label).take(10).collect::<Vec<_>>().join(", ");
        let has_selection = cycle.clone().any(|item| matches!(item, Item::Selection(..)));
        let fault = if has_selection {
            "these selections define each other"
        } else {
            "these values depend on themselves"
        };
        problems.error(
            cycle.filter_map(Item::bound).map(|it| it.span).min().unwrap_or_default(),
            format!("{fault}: {labels}"),
        );
    }

    /// Null when it has no value, or a fault.
    pub(super) fn fitted(
        &self,
        value: Result<Value, EvalError>,
        ty: TypeId,
        span: Span,
        problems: &mut Problems,
    ) -> Value {
        let fitted = match value {
            Err(EvalError::Unset | EvalError::Pending(_)) => Ok(Value::Null),
            Err(EvalError::Invalid(span, message)) => Err((span, message.to_string())),
            Ok(value) if !value.is_within_limits() => {
                Err((span, "this value is over the limit of size or nesting".to_owned()))
            }
            // A part is missing, as an input may be during validation, so the whole cannot be checked.
            Ok(value) if value.holds_null() => Ok(self.fitter().convert(&value, ty).unwrap_or(value)),
            Ok(value) => self.fitter().fit_or_say(&value, ty).map_err(|message| (span, message)),
        };
        fitted.unwrap_or_else(|(span, message)| {
            problems.error(span, message);
            Value::Null
        })
    }
}
