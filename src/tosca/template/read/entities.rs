//! The values that a template assigns to a node, relationship, group or policy.

use std::sync::Arc;

use super::Reader;
use super::catalog::Kind;
use super::shapes::Named;
use crate::tosca::diagnostics::{Severity, Span, nearest};
use crate::tosca::expr::Formula;
use crate::tosca::template::{ClassId, Entity, EntityId};
use crate::tosca::yaml::Node;
use crate::value::{EntityKind, Shape, Text};

impl Reader<'_> {
    pub(super) fn add_entity(&mut self, entity: Entity) -> EntityId {
        self.service.entities.push(entity)
    }

    /// The class that a template's `type` names. `None` has been reported.
    pub(super) fn class_of(&mut self, template: Named<'_>, kind: Kind) -> Option<ClassId> {
        let name = self.require(template, "type")?;
        self.class_named(name, kind)
    }

    pub(super) fn blank_entity(&self, name: &Text, class: ClassId) -> Entity {
        let interfaces = self.service.classes[class].interfaces.clone();
        Entity { name: name.clone(), class, properties: Vec::new(), attributes: Vec::new(), interfaces }
    }

    /// Reads `properties` and `attributes`. A capability's are named with a `prefix`.
    pub(super) fn assign(&mut self, entity: &mut Entity, body: &Node, prefix: &str) {
        for (section, noun) in [("properties", "property"), ("attributes", "attribute")] {
            for entry in self.entries(body.get(section)) {
                let class = &self.service.classes[entity.class];
                let (fields, values) = match section {
                    "properties" => (&class.properties, &mut entity.properties),
                    _ => (&class.attributes, &mut entity.attributes),
                };
                let name = format!("{prefix}{}", entry.name);
                let Some((name, field)) = fields.get_key_value(name.as_str()) else {
                    let known = || fields.keys().filter_map(|it| it.strip_prefix(prefix));
                    self.problems.unknown(entry.span, noun, entry.name, known());
                    // The misspelt name should not also count as a missing one.
                    let meant = nearest(entry.name, known()).map(|it| Text::from(format!("{prefix}{it}")));
                    let unset = Arc::new(Formula { span: entry.span, kind: crate::tosca::expr::Kind::Unset });
                    values.extend(meant.map(|meant| (meant, unset)));
                    continue;
                };
                let name = name.clone();
                let ty = field.ty;
                if field.is_fixed {
                    self.problems
                        .error(entry.span, format!("`{name}` has a fixed value, which cannot be assigned"));
                    continue;
                }
                let is_map = matches!(self.service.types.shape(ty), Shape::Map(..) | Shape::Record(_));
                let long_form = entry
                    .body
                    .get("value")
                    .filter(|_| !is_map || entry.body.get("description").is_some() && noun == "attribute");
                if !is_map
                    && matches!(entry.body.pairs(), Some([_]))
                    && entry.body.get("description").is_some()
                {
                    continue;
                }
                let written = long_form.unwrap_or(entry.body);
                let is_alone = written.items().is_none()
                    && &*self.service.types.get(ty).name == "cuelight.datatypes.Texts";
                let listed = is_alone.then(|| Node {
                    span: written.span,
                    kind: crate::tosca::yaml::Kind::List([written.clone()].into()),
                });
                let value = self.assigned(listed.as_ref().unwrap_or(written), ty);
                values.retain(|(own, _)| *own != name);
                values.push((name, value));
            }
        }
    }

    /// Reports each required property that has no value.
    pub(super) fn check_required(&mut self, entity: &Entity, span: Span, severity: Severity) {
        let class = &self.service.classes[entity.class];
        let is_modern = self.is_modern(span);
        for (name, field) in &class.properties {
            let is_null = |value: &Arc<Formula>| value.as_value().is_some_and(|it| it.is_null());
            let is_missing = match (self.service.types.shape(field.ty), entity.property(class, name)) {
                (Shape::Null, value) => is_modern && value.is_none(),
                (_, value) => value.is_none_or(is_null),
            };
            if field.required && is_missing {
                // Tools for TOSCA 1.x let a capability's properties go unset, so many templates do.
                // Tacker's groups leave out the `description` that ETSI requires, and that nothing reads.
                let is_habit =
                    name.contains('.') || (&**name == "description" && class.kind == Some(EntityKind::Group));
                let severity = if is_habit && !is_modern { Severity::Warning } else { severity };
                self.problems.report(
                    severity,
                    span,
                    format!("`{}` needs the property `{name}`", entity.name),
                );
            }
        }
    }

    /// An entity whose values all stand in one place. With an unknown type, they are not checked.
    pub(super) fn simple_entity(&mut self, template: Named<'_>, kind: Kind) -> EntityId {
        let class = self.class_of(template, kind);
        let mut entity =
            self.blank_entity(template.name, class.unwrap_or_else(|| self.service.type_names.root(kind)));
        if class.is_some() {
            self.assign(&mut entity, template.body, "");
            self.check_required(&entity, template.span, Severity::Error);
            // Published files give it interfaces that its type lacks.
            let owner = super::interfaces::Owner {
                is_type: kind == Kind::Group || self.is_modern(template.span),
                runs: kind == Kind::Relationship,
                artifacts: &Default::default(),
            };
            entity.interfaces = self.interfaces(&entity.interfaces, template.body.get("interfaces"), owner);
        }
        let id = self.add_entity(entity);
        self.service.other_entities.entry(template.name.clone()).or_insert(id);
        id
    }
}
