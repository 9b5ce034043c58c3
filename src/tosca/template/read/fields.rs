//! Definitions of properties and attributes.

use std::sync::Arc;

use super::Reader;
use super::catalog::Kind;
use super::data_types::VALIDATION;
use super::shapes::Named;
use crate::tosca::expr::Formula;
use crate::tosca::template::{Class, Field};
use crate::tosca::yaml::Node;
use crate::value::{EntityKind, Table, Text, TypeId, Value};

pub const DEFINITION_KEYS: [&str; 12] = [
    "type",
    "description",
    "required",
    "default",
    "value",
    "status",
    VALIDATION,
    "/mapping",
    "key_schema",
    "entry_schema",
    "external-schema/",
    "metadata",
];

/// Whether the node is a map with only the keys of a definition.
pub fn has_definition_keys(node: &Node) -> bool {
    let is_known = |(key, _): &(Node, Node)| {
        key.text()
            .is_some_and(|it| DEFINITION_KEYS.iter().flat_map(|key| key.split('/')).any(|key| key == &**it))
    };
    node.pairs().is_some_and(|pairs| !pairs.is_empty() && pairs.iter().all(is_known))
}

/// The value that a definition fixes, or else its default.
pub fn value_in(definition: &Node) -> Option<&Node> {
    definition.get("value").or_else(|| definition.get("default"))
}

impl Reader<'_> {
    /// Adds a section's definitions, each named with `prefix`, over the inherited ones.
    pub(super) fn refine_fields(
        &mut self,
        fields: &mut Table<Field>,
        section: Option<&Node>,
        prefix: &str,
        reads_defaults: bool,
    ) {
        for entry in self.entries(section) {
            let name: Text = format!("{prefix}{}", entry.name).into();
            let field = self.field(entry, fields.get(&name), reads_defaults);
            fields.insert(name, field);
        }
    }

    /// A type that derives from one of Cuelight's, and gives one of these a type of its own, has a property of its own.
    pub(super) fn declare_own_settings(&mut self, class: &mut Class, section: Option<&Node>) {
        const SETTINGS: [&str; 5] = ["key", "group_by", "while_open", "storm", "root_cause"];
        let is_derived = class
            .lineage
            .iter()
            .skip(1)
            .any(|it| self.service.classes[*it].name.starts_with("cuelight.policies."));
        for (name, body) in section.and_then(Node::pairs).unwrap_or_default().iter().filter(|_| is_derived) {
            let Some(own) = name.text().filter(|it| SETTINGS.contains(&&***it) && body.get("type").is_some())
            else {
                continue;
            };
            if let Some(field) = class.properties.get_mut(own).filter(|it| !it.hides_setting) {
                *field = Field {
                    ty: TypeId::ANY,
                    required: true,
                    default: None,
                    hides_setting: true,
                    ..field.clone()
                };
                let message = format!(
                    "this `{own}` is the type's own, and hides Cuelight's; to give that a default, leave `type` out"
                );
                self.problems.warning(name.span, message);
            }
        }
    }

    fn field(&mut self, entry: Named<'_>, inherited: Option<&Field>, reads_defaults: bool) -> Field {
        let body = entry.body;
        let mut default = value_in(body);
        let mut fixes = body.get("value").is_some();
        let mut field = match inherited {
            // A refinement may give just the new value.
            Some(inherited) if !has_definition_keys(body) && body.get("type").is_none() => {
                default = Some(body).filter(|it| !it.is_null());
                fixes = default.is_some();
                inherited.clone()
            }
            _ => {
                self.check_keys(body, &[DEFINITION_KEYS.as_slice(), &["relationship"]].concat());
                self.refuse_sensitive_mark(body);
                if inherited.is_none() {
                    self.require(entry, "type");
                }
                Field {
                    ty: self.declared_type(body, inherited.map(|it| it.ty)),
                    required: self.is_required(body).or(inherited.map(|it| it.required)).unwrap_or(true),
                    is_fixed: inherited.is_some_and(|it| it.is_fixed),
                    relationship: self
                        .class_at(body, "relationship", Kind::Relationship)
                        .or(inherited.and_then(|it| it.relationship)),
                    default: inherited.and_then(|it| it.default.clone()),
                    hides_setting: inherited.is_some_and(|it| it.hides_setting),
                }
            }
        };
        if let Some(name) = body.get("relationship").filter(|_| field.relationship.is_some())
            && self.service.types.referent(field.ty).is_none_or(|(kind, ..)| kind != EntityKind::Node)
        {
            self.problems.error(name.span, "only a property that holds nodes makes relationships");
            field.relationship = None;
        }
        if self.is_modern(entry.span) {
            if field.is_fixed && default.is_some() {
                self.problems.error(
                    entry.span,
                    format!("`{}` has a fixed value, which cannot be refined", entry.name),
                );
            }
            field.is_fixed |= fixes;
        }
        if let Some(default) = default.filter(|_| reads_defaults) {
            field.default = Some(self.assigned(default, field.ty));
        }
        field
    }

    pub(super) fn is_required(&mut self, definition: &Node) -> Option<bool> {
        self.flag(definition, "required")
    }

    pub(super) fn flag(&mut self, owner: &Node, key: &str) -> Option<bool> {
        self.constant(owner.get(key)?, TypeId::BOOLEAN).map(|it| it == Value::Bool(true))
    }

    /// A value or function for a place of type `ty`.
    pub(super) fn assigned(&mut self, node: &Node, ty: TypeId) -> Arc<Formula> {
        let formula = self.syntax(node).value(node);
        let formula = self.fitted(formula, ty);
        if formula.as_value().is_some_and(|value| !value.is_within_limits()) {
            self.problems.error(node.span, "this value is over the limit of size or nesting");
            return Arc::new(Formula::value(node.span, Value::Null));
        }
        Arc::new(formula)
    }
}
