//! The values that the template gives to properties and attributes. Those that depend on no
//! attribute are worked out once; the rest are evaluated each time that they are read.

use std::sync::Arc;

use foldhash::HashMap;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use super::{Binder, Bound, Context, Graph, NameId, Names, Owner, Place};
use crate::expr::{Formula, Kind, Scope};
use crate::source::Problems;
use crate::template::EntityId;
use crate::value::{Text, TypeId, Value};

/// The most values that reading one may in turn read, and the longest chain of them.
const MAX_LIVE_READS: usize = 10_000;
const MAX_LIVE_DEPTH: usize = 16;

pub struct Preset {
    name: NameId,
    is_attribute: bool,
    value: Setting,
}

pub enum Setting {
    Constant(Value),
    Live(Box<(Bound, TypeId)>),
}

/// A value that waits for others.
struct Pending {
    entity: EntityId,
    name: NameId,
    is_attribute: bool,
    ty: TypeId,
    bound: Bound,
}

impl Graph {
    pub(super) fn setting(&self, entity: EntityId, name: NameId, is_attribute: bool) -> Option<&Setting> {
        let presets = self.presets.get(entity)?;
        presets.iter().find(|it| it.name == name && it.is_attribute == is_attribute).map(|it| &it.value)
    }

    pub(super) fn constant(&self, entity: EntityId, property: NameId) -> Option<&Value> {
        match self.setting(entity, property, false)? {
            Setting::Constant(value) => Some(value),
            Setting::Live(_) => None,
        }
    }

    /// The nodes with an attribute whose preset follows other attributes.
    pub fn nodes_with_derived_attributes(&self) -> Vec<EntityId> {
        let is_derived = |it: &Preset| it.is_attribute && matches!(it.value, Setting::Live(_));
        self.nodes().filter(|node| self.presets[*node].iter().any(is_derived)).collect()
    }

    pub(super) fn preset(&mut self, names: &mut Names, problems: &mut Problems) {
        let mut pending = DiGraph::<Pending, ()>::new();
        let mut all = Vec::with_capacity(self.service.entities.len());
        for entity in 0..self.service.entities.len() {
            let mut presets = Vec::new();
            for (name, is_attribute, ty, formula) in self.formulas(entity) {
                let name = names.insert_full(name.clone()).0;
                if let Some(value) = formula.as_value() {
                    presets.push(Preset { name, is_attribute, value: Setting::Constant(value.clone()) });
                    continue;
                }
                let mut binder = Binder::new(self, names, problems);
                let bound = binder.bind(&formula, &Context { this: Some(entity), ..Context::default() });
                binder.finish();
                pending.add_node(Pending { entity, name, is_attribute, ty, bound });
            }
            all.push(presets);
        }
        self.presets = all;
        self.settle(pending, names, problems);
    }

    fn formulas(&self, id: EntityId) -> Vec<(Text, bool, TypeId, Arc<Formula>)> {
        let (entity, class) = (&self.service.entities[id], self.service.class_of(id));
        let mut formulas = Vec::new();
        for (is_attribute, fields, assigned) in
            [(false, &class.properties, &entity.properties), (true, &class.attributes, &entity.attributes)]
        {
            for (name, field) in fields {
                let identity =
                    |text: String| Some(Arc::new(Formula::value(Default::default(), Value::text(&text))));
                let formula = match &**name {
                    "tosca_name" if is_attribute => identity(entity.name.to_string()),
                    "tosca_id" if is_attribute => identity(format!("{}_0", entity.name)),
                    _ => assigned
                        .iter()
                        .find(|it| it.0 == *name)
                        .map(|it| &it.1)
                        .or(field.default.as_ref())
                        .cloned(),
                };
                formulas.extend(formula.map(|formula| (name.clone(), is_attribute, field.ty, formula)));
            }
        }
        formulas
    }

    /// Works the values out, each after those that it reads, with no recursion.
    fn settle(&mut self, mut pending: DiGraph<Pending, ()>, names: &Names, problems: &mut Problems) {
        let key = |it: &Pending| (it.entity, it.name, it.is_attribute);
        let index: HashMap<_, NodeIndex> = pending.node_indices().map(|at| (key(&pending[at]), at)).collect();
        for at in pending.node_indices() {
            let entity = pending[at].entity;
            let keys = pending[at].bound.reads().into_iter().flat_map(|place| {
                [place.is_attribute, false]
                    .map(|is_attribute| (owner_of(place, entity), place.name, is_attribute))
                    .into_iter()
                    .skip(usize::from(!place.is_attribute))
            });
            for read in keys.filter_map(|key| index.get(&key).copied()).collect::<Vec<_>>() {
                pending.add_edge(at, read, ());
            }
        }
        let mut costs = vec![(0, 0); pending.node_count()];
        for group in kosaraju_scc(&pending) {
            let (at, item) = (group[0], &pending[group[0]]);
            if group.len() > 1 || pending.contains_edge(at, at) {
                let label = |at: &NodeIndex| {
                    format!("{}.{}", self.service.name_of(pending[*at].entity), names[pending[*at].name])
                };
                let cycle: Vec<String> = group.iter().take(10).map(label).collect();
                problems.error(
                    item.bound.span,
                    format!("these values depend on themselves: {}", cycle.join(", ")),
                );
                continue;
            }
            let fixed = Fixed { graph: self, this: item.entity };
            let value = if item.bound.reads().into_iter().all(|place| fixed.covers(place)) {
                Setting::Constant(fixed.work_out(item, problems))
            } else {
                let below = pending.neighbors(at).map(|read| costs[read.index()]);
                let (reads, depth) =
                    below.fold((1, 1), |(reads, depth), it| (reads + it.0, depth.max(it.1 + 1)));
                if reads > MAX_LIVE_READS || depth > MAX_LIVE_DEPTH {
                    let message = format!(
                        "this value follows attributes past the limit of {MAX_LIVE_READS} values, {MAX_LIVE_DEPTH} deep"
                    );
                    problems.error(item.bound.span, message);
                    continue;
                }
                costs[at.index()] = (reads, depth);
                Setting::Live(Box::new((item.bound.clone(), item.ty)))
            };
            self.presets[item.entity].push(Preset {
                name: item.name,
                is_attribute: item.is_attribute,
                value,
            });
        }
    }
}

fn owner_of(place: &Place, this: EntityId) -> EntityId {
    if let Owner::Entity(entity) = place.owner { entity } else { this }
}

/// Sees only the properties that are constant.
struct Fixed<'a> {
    graph: &'a Graph,
    this: EntityId,
}

impl Fixed<'_> {
    fn covers(&self, place: &Place) -> bool {
        let setting = self.graph.setting(owner_of(place, self.this), place.name, false);
        !place.is_attribute && !matches!(setting, Some(Setting::Live(_)))
    }

    fn work_out(&self, item: &Pending, problems: &mut Problems) -> Value {
        let span = item.bound.span;
        let fitted = match item.bound.evaluate(self) {
            Err(crate::expr::Gap::Unset) => Ok(Value::Null),
            Err(crate::expr::Gap::Invalid(span, message)) => Err((span, message)),
            Ok(value) if !value.is_within_limits() => {
                Err((span, "this value is over the limit of size or nesting".to_owned()))
            }
            // A part is missing, as an input may be during validation, so the whole cannot be checked.
            Ok(value) if value.holds_null() => {
                Ok(self.graph.service.types.convert(&value, item.ty).unwrap_or(value))
            }
            Ok(value) => {
                self.graph.service.types.fit_or_say(&value, item.ty).map_err(|message| (span, message))
            }
        };
        let mut reads_event = false;
        item.bound.walk(&mut |part| reads_event |= matches!(part.kind, Kind::Event(_)));
        if reads_event {
            problems.error(span, "`$event` has a value only in a trigger or an operation's inputs");
        }
        fitted.unwrap_or_else(|(span, message)| {
            problems.error(span, message);
            Value::Null
        })
    }
}

impl Scope<Place> for Fixed<'_> {
    fn read(&self, place: &Place) -> Option<Value> {
        self.graph.constant(owner_of(place, self.this), place.name)?.at(&place.path).cloned()
    }
}
