//! Paths through the graph. What a word means depends on where the path has come to.

use super::samples::Samples;
use super::{Binder, Context, Site, Typed};
use crate::graph::locate::Found;
use crate::graph::questions::{Question, Step};
use crate::graph::{Access, Bound, TextExpression};
use crate::tosca::diagnostics::{Severity, Span};
use crate::tosca::expr::{Formula, Function, Kind, Query};
use crate::tosca::template::{EntityId, NodeId};
use crate::value::{EntityKind, Text, TypeId, Value};

const STEPS: [&str; 8] =
    ["CAPABILITY", "RELATIONSHIP", "SOURCE", "TARGET", "CONTAINER", "INTERFACE", "HOST", "ALL"];

/// Where a path has come to, and how many words that took.
pub type Taken = (Typed, usize);

fn is_all(word: &Formula) -> bool {
    word.as_text().is_some_and(|text| &**text == "ALL")
}

fn is_index(word: &Formula) -> bool {
    is_all(word) || word.as_text().is_none_or(|text| text.parse::<usize>().is_ok())
}

/// As opposed to the name of a part.
pub fn is_step(word: &Formula) -> bool {
    is_index(word) || word.as_text().is_some_and(|text| STEPS.contains(&&**text))
}

impl Binder<'_> {
    /// `$self`, or else `SELF`, which inside a capability is its node.
    pub(super) fn current(&mut self, may_be_capability: bool, span: Span, context: &Context) -> Typed {
        if let Some(candidate) = &self.candidate {
            return candidate.samples.clone().typed(span, Kind::Read(Access::Candidate, Vec::new()));
        }
        let Some(this) = context.this else { return self.without_current(span, "SELF") };
        let entity = self.relative(this, Access::This, span, context);
        match context.capability.clone().filter(|_| may_be_capability) {
            Some(name) => self.take(entity, Step::Capability(name), None, span),
            None => entity,
        }
    }

    pub(super) fn trigger_target(&mut self, span: Span, context: &Context) -> Typed {
        match context.this.filter(|it| self.graph.is_node(*it)) {
            Some(node) => self.relative(node, Access::This, span, context),
            None => {
                self.refuse(span, "`trigger_target()` means nothing here, where no node is being decided")
            }
        }
    }

    pub(super) fn current_node(&mut self, span: Span, context: &Context) -> Typed {
        let current = self.current(false, span, context);
        match current.samples.as_ref().map(|it| it.kind) {
            None | Some(EntityKind::Node) => current,
            Some(EntityKind::Capability) => self.take(current, Step::Container, None, span),
            Some(kind) => self.refuse(span, format!("a {} has no relationships", kind.noun())),
        }
    }

    fn relative(&self, entity: EntityId, access: Access, span: Span, context: &Context) -> Typed {
        let known = Typed::entity(self.graph, span, entity);
        if context.is_exact {
            known
        } else {
            Typed { bound: Bound { span, kind: Kind::Read(access, Vec::new()) }, ..known }
        }
    }

    /// A bare name. It means a node or a group only where the current node has nothing by that
    /// name, and a path goes on from it or an entity is expected.
    pub(super) fn named(
        &mut self,
        path: &[Text],
        wants_entity: bool,
        span: Span,
        context: &Context,
    ) -> Typed {
        let graph = self.graph;
        let first = &path[0];
        let (start, capability) = match (&self.candidate, &context.watched, context.this) {
            (None, Some((node, capability)), _) => {
                (Some(self.relative(*node, Access::Watched, span, context)), capability.as_ref())
            }
            (None, None, None) => (None, None),
            _ => (Some(self.current(true, span, context)), None),
        };
        let samples = start.as_ref().and_then(|it| it.samples.as_ref());
        let is_free = samples.is_none_or(|samples| {
            let is_on_node =
                !matches!(samples.kind, EntityKind::Group | EntityKind::Policy) || self.candidate.is_some();
            (wants_entity || path.len() > 1 || !is_on_node)
                && !self.declares_field(samples, first)
                && !self.declares_part(samples, first)
        });
        let words = |keys: &mut dyn Iterator<Item = &Text>| {
            keys.map(|key| Formula::word(span, key)).collect::<Vec<_>>()
        };
        if is_free
            && !self.names_entities(first, span)
            && let Some(local) = self.local(path, span, context)
        {
            return local;
        }
        if is_free && self.names_entities(first, span) {
            let mut words = words(&mut path[1..].iter());
            // The name of a template or a group alone is all of its nodes.
            if words.is_empty() && graph.service.counted.contains_key(first) {
                words.push(Formula::word(span, "ALL"));
            }
            let found = self.path(
                &Formula::query(span, Query::FromNode, vec![Formula::word(span, first)]),
                &words,
                Query::Follow,
                span,
                context,
            );
            let is_group = words.is_empty() && graph.service.groups.contains_key(first);
            return if is_group { self.members(found, span) } else { found };
        }
        match start {
            Some(start) => self.follow(
                start,
                &words(&mut capability.into_iter().chain(path)),
                Query::Attribute,
                span,
                context,
            ),
            None => self.without_current(span, first),
        }
    }

    /// What a template means must not change with the names of the nodes that are added later.
    pub(super) fn names_entities(&self, name: &str, span: Span) -> bool {
        let service = &self.graph.service;
        service.nodes_named(name).is_some()
            || service.groups.contains_key(name)
            || (span.file == TextExpression::FILE && self.graph.node_named(name).is_some())
    }

    /// Whether the requirement leads to other nodes as those come and go.
    fn is_changing_link(&mut self, at: &Typed, requirement: &str) -> bool {
        let links = self.owner_of(at).map_or(&[][..], |(node, _)| self.graph.written_links(node.prototype()));
        let is_changing = links.iter().any(|it| {
            *it.requirement == *requirement && (it.is_chosen() || self.graph.service.is_prototype(it.target))
        });
        self.follows_links |= is_changing;
        is_changing
    }

    pub(super) fn path(
        &mut self,
        start: &Formula,
        words: &[Formula],
        reading: Query,
        span: Span,
        context: &Context,
    ) -> Typed {
        let (start, words) = match (start.as_query(), words) {
            (Some((Query::FromNode, [name])), [index, rest @ ..])
                if is_index(index) && name.as_text().is_some() =>
            {
                (self.node(name, Some(index), context), rest)
            }
            (Some((Query::FromNode, [name])), _) => {
                (self.node(&Formula { span, ..name.clone() }, None, context), words)
            }
            _ => (self.typed(start, context), words),
        };
        self.follow(start, words, reading, span, context)
    }

    pub(super) fn follow(
        &mut self,
        mut at: Typed,
        mut words: &[Formula],
        reading: Query,
        span: Span,
        context: &Context,
    ) -> Typed {
        let mut needs_field = reading == Query::Property;
        while !words.is_empty() {
            let Some(samples) = at.samples.clone() else { return self.index(at, words, span, context) };
            let site = (span, words.len());
            let (next, used) = match self.step(&at, &samples, words, reading, site, context) {
                Some(taken) => taken,
                None => {
                    needs_field = false;
                    self.field(at, &samples, words, reading, site, context)
                }
            };
            at = next;
            words = &words[used..];
        }
        if needs_field && at.samples.is_some() {
            return self.refuse(span, "this path ends at an entity; add the name of a property");
        }
        Typed { bound: Bound { span, ..at.bound }, ..at }
    }

    /// A part of a value.
    pub(super) fn index(&mut self, whole: Typed, keys: &[Formula], span: Span, context: &Context) -> Typed {
        let types = &self.graph.service.types;
        let ty = keys.iter().fold(whole.ty, |ty, key| match key.as_text() {
            Some(key) => self.part(ty, key, span),
            None => types.part(ty, "0").unwrap_or(TypeId::ANY),
        });
        if keys.is_empty() || whole.is_unset() {
            return Typed { ty, ..whole };
        }
        let parts = std::iter::once(whole.bound).chain(self.each(keys, context)).collect();
        let bound = Bound { span, kind: Kind::Call(Function::Index, parts) };
        let kind = if bound.is_constant() {
            bound.evaluate_alone().map_or(Kind::Unset, Kind::Value)
        } else {
            bound.kind
        };
        Typed::new(span, kind, ty)
    }

    /// `None` when the word is no step, and so the name of a field.
    fn step(
        &mut self,
        at: &Typed,
        samples: &Samples,
        words: &[Formula],
        reading: Query,
        site: Site,
        context: &Context,
    ) -> Option<Taken> {
        use EntityKind::*;
        let span = site.0;
        let from = at.clone();
        if samples.is_many && is_index(&words[0]) {
            return Some((self.pick(from, samples, &words[0], span, context), 1));
        }
        let word = words[0].as_text()?;
        let name = words.get(1).and_then(Formula::as_text);
        if self.declares_field(samples, word)
            && (words.len() == 1 || !self.declares_capability(samples, word))
        {
            return None;
        } else if let Some(taken) = self.filter_step(at, samples, words, span) {
            return Some(taken);
        }
        Some(match (&**word, samples.kind) {
            ("CAPABILITY" | "INTERFACE" | "HOST", Capability) => {
                (self.take(from, Step::Container, None, span), 0)
            }
            ("CAPABILITY", Node) | ("INTERFACE", Node | Relationship) => match name {
                Some(name) => (self.part_step(from, samples, word, name, site), 2),
                None => (self.refuse(span, format!("a name must follow `{word}`")), words.len()),
            },
            ("CAPABILITY", Relationship) => (self.take(from, Step::TargetCapability, None, span), 1),
            ("RELATIONSHIP", Node) => self.outgoing(from, samples, words, site, context),
            ("RELATIONSHIP", Capability) => {
                let written = words.get(1).filter(|it| is_index(it));
                let index = self.bound_index(written, span, context);
                (self.take(from, Step::Incoming, index, span), 1 + usize::from(written.is_some()))
            }
            ("SOURCE" | "CONTAINER", Relationship) => (self.take(from, Step::Source, None, span), 1),
            ("TARGET", Relationship) => (self.take(from, Step::Target, None, span), 1),
            ("CONTAINER", Capability | Interface) => (self.take(from, Step::Container, None, span), 1),
            ("HOST", Node) => (self.host(from, &words[1..], reading, span), 1),
            ("SOURCE" | "TARGET", _) => {
                (self.refuse(span, format!("`{word}` has a meaning only in a relationship")), words.len())
            }
            (_, kind) if STEPS.contains(&&**word) => {
                (self.refuse(span, format!("`{word}` leads nowhere from a {}", kind.noun())), words.len())
            }
            // TOSCA 1.x names a capability or requirement without a keyword.
            (_, Node)
                if reading == Query::Follow
                    || (words.len() > 1
                        && (self.owner_of(at).is_none() || self.is_changing_link(at, word))) =>
            {
                if self.declares_capability(samples, word) {
                    (self.take(from, Step::Capability(word.clone()), None, span), 1)
                } else if self.declares_part(samples, word) {
                    let (relationship, used) =
                        self.outgoing(from, samples, &[&words[..1], words].concat(), site, context);
                    (self.take(relationship, Step::Target, None, span), used - 1)
                } else {
                    return None;
                }
            }
            _ => return None,
        })
    }

    pub(super) fn take(&mut self, from: Typed, step: Step, index: Option<Bound>, span: Span) -> Typed {
        let Some(samples) = &from.samples else { return from };
        let is_many =
            samples.is_many || (index.is_none() && matches!(step, Step::Outgoing(_) | Step::Incoming));
        let reached = samples.after(self.graph, &step, is_many);
        self.ask_for_entities(
            Question::Step(step),
            std::iter::once(from.bound).chain(index).collect(),
            reached,
            span,
        )
    }

    /// `None` for `ALL`. With no index written, it is the first.
    pub(super) fn bound_index(
        &mut self,
        written: Option<&Formula>,
        span: Span,
        context: &Context,
    ) -> Option<Bound> {
        match written {
            Some(word) if is_all(word) => None,
            Some(index) => Some(self.bind(index, context)),
            None => Some(Bound::value(span, Value::Int(0))),
        }
    }

    fn pick(
        &mut self,
        selection: Typed,
        samples: &Samples,
        index: &Formula,
        span: Span,
        context: &Context,
    ) -> Typed {
        if is_all(index) {
            return selection;
        }
        match self.index(selection, std::slice::from_ref(index), span, context).bound.kind {
            Kind::Value(value) => Typed::known(self.graph, span, samples.kind, value),
            kind => samples.one().typed(span, kind),
        }
    }

    fn part_step(&mut self, from: Typed, samples: &Samples, keyword: &str, name: &Text, site: Site) -> Typed {
        let graph = self.graph;
        let is_capability = keyword == "CAPABILITY";
        let step = if is_capability { Step::Capability(name.clone()) } else { Step::Interface(name.clone()) };
        if self.is_checkable(samples)
            && samples.list.iter().all(|it| graph.take_step(&step, it).next().is_none())
        {
            let known = samples.list.iter().flat_map(|it| match is_capability {
                true => graph.service.class_of(it.id).capabilities.keys().collect::<Vec<_>>(),
                false => graph.interfaces(it.id).keys().collect(),
            });
            return self.unknown(site, &keyword.to_lowercase(), name, known);
        }
        self.resolved(site);
        self.take(from, step, None, site.0)
    }

    /// `RELATIONSHIP`, perhaps the name of a requirement, and perhaps an index.
    fn outgoing(
        &mut self,
        from: Typed,
        samples: &Samples,
        words: &[Formula],
        site: Site,
        context: &Context,
    ) -> Taken {
        let graph = self.graph;
        let name = words.get(1).filter(|it| !is_index(it)).and_then(Formula::as_text);
        let written = words.get(1 + usize::from(name.is_some())).filter(|it| is_index(it));
        let used = 1 + usize::from(name.is_some()) + usize::from(written.is_some());
        if let Some(name) = name.filter(|name| {
            self.is_checkable(samples)
                && !samples.list.iter().any(|it| graph.declares_relationship(it.id, name))
        }) {
            let known = samples.list.iter().flat_map(|it| graph.service.class_of(it.id).requirements.keys());
            return (self.unknown(site, "requirement", name, known), used);
        }
        self.resolved(site);
        let index = self.bound_index(written, site.0, context);
        (self.take(from, Step::Outgoing(name.cloned()), index, site.0), used)
    }

    /// For a field of one node, the nearest host that has it.
    fn host(&mut self, from: Typed, rest: &[Formula], reading: Query, span: Span) -> Typed {
        let graph = self.graph;
        let path = rest.iter().map_while(|it| it.as_text().cloned()).collect::<Vec<_>>();
        let Some((node, _)) = self.owner_of(&from).filter(|_| reading != Query::Follow) else {
            return self.take(from, Step::Host, None, span);
        };
        self.follows_links = true;
        let declares = |host: &NodeId| {
            matches!(graph.locate(*host, &path, reading == Query::Attribute, &mut false), Found::Field(_))
        };
        let host = graph.hosts(node).find(declares).or_else(|| graph.hosts(node).next());
        let may_change = |it: NodeId| {
            let mut links = graph.written_links(it.prototype()).iter();
            let link = links.find(|it| graph.service.is_hosting(&it.requirement, it.relationship));
            link.is_some_and(|it| it.is_chosen() || graph.service.is_prototype(it.target))
        };
        let below: Vec<NodeId> =
            std::iter::once(node).chain(graph.hosts(node).take_while(|it| Some(*it) != host)).collect();
        if below.iter().any(|it| may_change(*it)) {
            return below.iter().fold(from, |at, _| self.take(at, Step::Host, None, span));
        }
        host.map_or(Typed::unset(span), |it| Typed::entity(graph, span, it))
    }

    /// A first step from `SELF` in a node filter, taken as from the relationship.
    fn filter_step(&mut self, at: &Typed, samples: &Samples, words: &[Formula], span: Span) -> Option<Taken> {
        let names_capability =
            words.len() > 2 && words[1].as_text().is_some_and(|name| self.declares_capability(samples, name));
        let is_first = matches!(at.bound.kind, Kind::Read(Access::Candidate, _));
        let relationship = self.candidate.as_mut()?.relationship.as_mut().filter(|_| is_first)?;
        let next = match &**words[0].as_text()? {
            "TARGET" => at.clone(),
            "SOURCE" => {
                relationship.is_source_read = true;
                Typed::entity(self.graph, span, relationship.source)
            }
            "CAPABILITY" if !names_capability => {
                let step = Step::Offered(relationship.capability.clone());
                self.take(at.clone(), step, None, span)
            }
            _ => return None,
        };
        Some((next, 1))
    }

    pub(super) fn no_values(&mut self, site: Site, kind: EntityKind) -> Typed {
        self.miss(site, Severity::Error, |_| {
            format!("expected a step or the name of a value of this {}", kind.noun())
        })
    }
}
