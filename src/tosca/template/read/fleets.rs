//! What discovery policies, scaling policies and the `scalable` capability make of their node templates.

use std::sync::Arc;

use index_vec::Idx;

use super::Reader;
use super::shapes::Named;
use crate::format::Login;
use crate::tosca::diagnostics::Span;
use crate::tosca::expr::Formula;
use crate::tosca::template::{
    Candidates, EntityId, Field, Files, LABELS, MAX_NODES, MISSING, NodeId, NodeRange, PRIVATE_ADDRESS,
    Requirement, Scaled,
};
use crate::tosca::yaml::{Kind, Node};
use crate::value::{Text, TypeId, Value};

impl Reader<'_> {
    pub(super) fn discovery(&mut self, policy: Named<'_>, entity: EntityId) {
        let Some(node) = self.only_target(policy, "discovery") else { return };
        self.make_prototype(node);
        self.declare_found_attributes(node, policy.span);
        self.service.has_names_from_events |= self.setting_formula(entity, "from_events").is_some();
        if self.setting_formula(entity, "ansible").is_some() {
            let paths = self.setting(entity, "ansible").unwrap_or(Value::Null);
            self.reach_through_inventories(node, &paths, policy.span);
        }
        if let Some(Value::Map(requirements)) = self.setting(entity, "requirements") {
            let span = self.setting_formula(entity, "requirements").map_or(policy.span, |it| it.span);
            requirements.keys().for_each(|name| self.let_items_name_targets(node, name, span));
        }
    }

    pub(super) fn scaling(&mut self, policy: Named<'_>, entity: EntityId) {
        let Some(node) = self.only_target(policy, "scaling") else { return };
        let [least, most, default] = self.instance_counts(entity, "");
        let least = least.unwrap_or(1);
        // In a validation, an input may have no value.
        let most = most.unwrap_or(MAX_NODES);
        if least > most || default.is_some_and(|it| it > most || it < least) {
            let message =
                "`default_instances` lies from `min_instances`, which is 1 unless given, to `max_instances`";
            self.problems.error(policy.span, message);
        }
        self.make_scaled(node, [least, most, default.unwrap_or(least)], Some(entity));
    }

    /// Follows the policies, which come before a capability.
    pub(super) fn finish_scaling(&mut self) {
        for node in self.service.written_nodes().iter() {
            let service = &self.service;
            let is_scalable = |class: &_| service.derives_from_named(*class, "tosca.capabilities.Scalable");
            let capability = service.class_of(node).capabilities.iter().find(|it| is_scalable(it.1));
            let Some((name, _)) = capability.filter(|_| self.is_plain(node)) else { continue };
            if let [least, Some(most @ 2..), default] = self.instance_counts(node, &format!("{name}.")) {
                let least = least.unwrap_or(1).min(most).min(MAX_NODES);
                let most = most.min(MAX_NODES);
                self.make_scaled(node, [least, most, default.unwrap_or(least).clamp(least, most)], None);
            }
        }
        if !self.service.scaled.is_empty() {
            self.copy_what_is_hosted();
        }
    }

    fn copy_what_is_hosted(&mut self) {
        for node in self.service.written_nodes().iter() {
            let Some(host) = self.outermost_scaled_host(node) else { continue };
            if let Some(at) = self.service.scaled.iter().position(|it| it.prototype == node) {
                self.refuse_own_count(at, host);
            } else if self.is_plain(node) {
                self.make_prototype(node);
            } else {
                continue;
            }
            let scaled = self.service.scaled.iter_mut().filter(|it| it.prototype == host);
            scaled.for_each(|it| it.parts.push(node));
        }
        for it in &mut self.service.scaled {
            it.parts.sort_unstable();
        }
        self.service.scaled.sort_unstable_by_key(|it| it.prototype);
    }

    /// What a scaled node hosts has as many instances as that.
    fn refuse_own_count(&mut self, at: usize, host: NodeId) {
        let Scaled { prototype, policy, .. } = self.service.scaled.remove(at);
        let name = self.service.name_of(prototype);
        let host = self.service.name_of(host);
        let message =
            format!("`{name}` is copied with `{host}`, which hosts it, so it has no count of its own");
        let span =
            self.service.nodes[prototype.index()].requirements.first().map(|it| it.span).unwrap_or_default();
        if policy.is_some() {
            self.problems.error(span, message)
        } else {
            self.problems.warning(span, message)
        }
    }

    fn outermost_scaled_host(&self, node: NodeId) -> Option<NodeId> {
        const MOST_HOSTS: usize = 64;
        let service = &self.service;
        let host_of = |node: &NodeId| {
            let mut requirements = service.node(*node)?.requirements.iter();
            match requirements.find(|it| service.is_hosting(&it.name, it.relationship))?.candidates {
                Candidates::Named(nodes) => nodes.only(),
                _ => None,
            }
        };
        let hosts =
            std::iter::successors(host_of(&node), host_of).take(MOST_HOSTS).take_while(|it| *it != node);
        hosts.filter(|host| service.scaled.iter().any(|it| it.prototype == *host)).last()
    }

    fn only_target(&mut self, policy: Named<'_>, kind: &str) -> Option<NodeId> {
        let [target] = policy.body.all_at("targets") else {
            self.problems.error(policy.span, format!("a {kind} policy targets exactly one node template"));
            return None;
        };
        let node = target.text().and_then(|name| self.service.nodes_named(name)?.only());
        let message = match node {
            Some(node) if self.is_plain(node) => return Some(node),
            Some(node) if self.service.is_prototype(node) => {
                format!("another discovery policy or scaling policy targets `{}`", self.service.name_of(node))
            }
            _ => format!("a {kind} policy targets a node template that has no `count`"),
        };
        self.problems.error(target.span, message);
        None
    }

    /// It is the one node of its template.
    fn is_plain(&self, node: NodeId) -> bool {
        !self.service.is_prototype(node)
            && self.service.node(node).is_some_and(|it| it.template == *self.service.name_of(node))
    }

    fn make_prototype(&mut self, node: NodeId) {
        let service = &mut self.service;
        service.counted.insert(service.name_of(node).clone(), NodeRange::of(node));
        service.prototypes.insert(service.prototypes.partition_point(|it| *it < node), node);
    }

    fn make_scaled(
        &mut self,
        prototype: NodeId,
        [least, most, default]: [usize; 3],
        policy: Option<EntityId>,
    ) {
        self.make_prototype(prototype);
        self.service.scaled.push(Scaled { prototype, parts: vec![prototype], least, most, default, policy });
    }

    fn instance_counts(&mut self, entity: EntityId, prefix: &str) -> [Option<usize>; 3] {
        ["min_instances", "max_instances", "default_instances"]
            .map(|name| self.setting(entity, &format!("{prefix}{name}"))?.to_string().parse().ok())
    }

    /// Unless it is only the default of a normative type.
    fn setting_formula(&self, entity: EntityId, name: &str) -> Option<Arc<Formula>> {
        let formula = self.service.entities[entity].property(self.service.class_of(entity), name)?;
        (formula.span.file != Files::BUILT_IN).then(|| formula.clone())
    }

    fn setting(&mut self, entity: EntityId, name: &str) -> Option<Value> {
        let formula = self.setting_formula(entity, name)?;
        // A capability may say what it likes for other tools.
        let earlier = self.service.node(entity).is_some().then(|| std::mem::take(self.problems));
        let value = self.early(&formula, Default::default());
        if let Some(earlier) = earlier {
            *self.problems = earlier;
        }
        value
    }

    /// Other nodes of its type do not have them, so it gets a type of its own, under the same name.
    fn declare_found_attributes(&mut self, node: NodeId, span: Span) {
        let mut class = self.service.class_of(node).clone();
        let is_there = Some(Arc::new(Formula::value(span, Value::Bool(false))));
        let fields = [
            (LABELS, TypeId::ANY, None),
            (MISSING, TypeId::BOOLEAN, is_there),
            (PRIVATE_ADDRESS, TypeId::STRING, None),
        ];
        for (name, ty, default) in fields.into_iter().filter(|it| !class.properties.contains_key(it.0)) {
            let field = Field {
                ty,
                required: false,
                is_fixed: false,
                relationship: None,
                default,
                hides_setting: false,
            };
            class.attributes.entry(name.into()).or_insert(field);
        }
        class.lineage.insert(0, self.service.classes.next_idx());
        self.service.entities[node].class = self.service.classes.push(class);
    }

    fn reach_through_inventories(&mut self, node: NodeId, paths: &Value, span: Span) {
        self.inventory_fleets.push(node);
        let own = self.service.nodes[node.index()].login.clone().unwrap_or_default();
        let mut inventories = own.inventories.clone();
        inventories.extend(
            paths.as_slice().iter().filter_map(Value::as_text).map(|it| self.files.find(span.file, it)),
        );
        let login = Login {
            user: own.user.clone(),
            port: own.port,
            identity_file: own.identity_file.clone(),
            inventories,
        };
        self.service.nodes[node.index()].login = Some(Arc::new(login));
    }

    /// An assignment that names no node gives those relationships their type and their operations.
    fn let_items_name_targets(&mut self, node: NodeId, name: &Text, span: Span) {
        let class = self.service.class_of(node);
        let Some(rule) = class.requirements.get(name).cloned() else {
            let hint = self.problems.suggest(name, class.requirements.keys());
            return self
                .problems
                .error(span, format!("`{}` declares no requirement `{name}`{hint}", class.name));
        };
        let is_open = |it: &Requirement| it.name == *name && matches!(it.candidates, Candidates::Any);
        let assigned = self.service.nodes[node.index()].requirements.iter().position(is_open);
        let open = match assigned {
            Some(at) => self.service.nodes[node.index()].requirements.remove(at),
            None => self.requirement(Named { name, span, body: &Node { span, kind: Kind::Null } }, &rule),
        };
        let found = Requirement { candidates: Candidates::Found, is_optional: true, ..open };
        self.service.nodes[node.index()].requirements.push(found);
    }
}
