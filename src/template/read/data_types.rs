//! Data types, and the schemas that properties declare in place.

use super::Reader;
use super::catalog::Kind;
use crate::expr::read_constraints;
use crate::template::{ClassId, Field};
use crate::value::{Constraint, DataType, Member, Operator, Shape, Table, TypeId};
use crate::yaml::Node;

const MAX_NESTED_TYPES: usize = 128;
const KEYS: [&str; 8] = [
    "derived_from",
    "version",
    "metadata",
    "description",
    "constraints",
    "properties",
    "key_schema",
    "entry_schema",
];

impl Reader<'_> {
    /// Shapes come first, then members, then defaults, because types may refer to each other.
    pub(super) fn data_types(&mut self) {
        let lineages = self.lineages(Kind::Data);
        let mut records = Vec::new();
        for lineage in &lineages {
            let ty = self.data_type(lineage[0], 0);
            if let Shape::Record(record) = self.service.types.shape(ty) {
                records.push((record, lineage));
            }
        }
        for reads_defaults in [false, true] {
            for (record, lineage) in &records {
                let mut fields = Table::default();
                for id in lineage.iter().rev() {
                    let body = self.catalog.declarations[*id].body.clone();
                    self.refine_fields(&mut fields, body.get("properties"), "", reads_defaults);
                }
                self.service.types.records[*record] =
                    fields.into_iter().map(|(name, it)| (name, member(&it))).collect();
            }
        }
    }

    fn data_type(&mut self, id: ClassId, depth: usize) -> TypeId {
        let declaration = self.catalog.declarations[id].clone();
        match self.catalog.data_types.get(&id) {
            Some(Some(known)) => return *known,
            None if depth < MAX_NESTED_TYPES => drop(self.catalog.data_types.insert(id, None)),
            _ => {
                let message =
                    format!("this type is made of itself, or of over {MAX_NESTED_TYPES} nested types");
                self.problems.error(declaration.span, message);
                return TypeId::ANY;
            }
        }
        let body = &declaration.body;
        self.check_keys(body, &KEYS);
        let is_sound = self.lineage(id).len() > 2;
        let parent = body
            .get("derived_from")
            .filter(|it| is_sound || it.text().and_then(|it| TypeId::primitive(it)).is_some());
        let parent = parent.map(|name| self.type_named(name, depth + 1));
        let base = match parent.map(|ty| self.service.types.get(ty).clone()) {
            Some(DataType { shape: Shape::Record(_), .. }) | None => {
                self.service.types.records.push(Table::default());
                let shape = Shape::Record(self.service.types.records.len() - 1);
                DataType { name: declaration.name, shape, constraints: Vec::new() }
            }
            Some(simple) => {
                if let Some(parent) = body.get("properties").and(body.get("derived_from")) {
                    let message =
                        format!("a type that derives from `{}` cannot have properties", simple.name);
                    self.problems.error(parent.span, message);
                }
                DataType { name: declaration.name, ..simple }
            }
        };
        let base = self.service.types.add(base);
        let ty = self.narrow(base, body, depth);
        self.catalog.data_types.insert(id, Some(ty));
        ty
    }

    fn type_named(&mut self, name: &Node, depth: usize) -> TypeId {
        let primitive = if name.is_null() {
            TypeId::primitive("null")
        } else {
            name.text().and_then(|it| TypeId::primitive(it))
        };
        primitive
            .or_else(|| self.class_named(name, Kind::Data).map(|id| self.data_type(id, depth)))
            .unwrap_or(TypeId::ANY)
    }

    /// The type that a definition gives with `type`, schemas and constraints.
    pub(super) fn declared_type(&mut self, definition: &Node, inherited: Option<TypeId>) -> TypeId {
        let named = definition.get("type").map(|name| self.type_named(name, 0));
        let types = &self.service.types;
        // Repeating the inherited type's name does not lift its constraints.
        let kept =
            inherited.filter(|old| named.is_none_or(|new| types.get(new).name == types.get(*old).name));
        self.narrow(kept.or(named).unwrap_or(TypeId::ANY), definition, 0)
    }

    fn schema(&mut self, node: &Node, depth: usize) -> TypeId {
        if node.pairs().is_none() {
            return self.type_named(node, depth);
        }
        self.check_keys(node, &["type", "description", "constraints", "key_schema", "entry_schema"]);
        let base = node.get("type").map_or(TypeId::ANY, |name| self.type_named(name, depth));
        self.narrow(base, node, depth)
    }

    fn narrow(&mut self, base: TypeId, definition: &Node, depth: usize) -> TypeId {
        let [key, entry, constraints] =
            ["key_schema", "entry_schema", "constraints"].map(|it| definition.get(it));
        if key.or(entry).or(constraints).is_none() {
            return base;
        }
        let mut narrowed = self.service.types.get(base).clone();
        let [key_type, entry_type] = [key, entry].map(|it| it.map(|it| self.schema(it, depth + 1)));
        narrowed.shape = match (narrowed.shape, key.or(entry)) {
            (Shape::List(old), _) if key.is_none() => Shape::List(entry_type.unwrap_or(old)),
            (Shape::Map(old_key, old), _) => {
                Shape::Map(key_type.unwrap_or(old_key), entry_type.unwrap_or(old))
            }
            (shape, Some(schema)) if shape != Shape::Any => {
                self.problems
                    .error(schema.span, format!("{} has no such schema", self.service.types.noun(base)));
                shape
            }
            (shape, _) => shape,
        };
        let unconstrained = self.service.types.add(narrowed.clone());
        let constraints = constraints.filter(|it| !it.is_null());
        for (operator, operand) in
            constraints.map(|it| read_constraints(it, self.problems)).unwrap_or_default()
        {
            let types = &self.service.types;
            let constraint = match operand.evaluate_alone() {
                Ok(value) if operand.is_constant() => {
                    Constraint::typed(operator, &value, unconstrained, types)
                }
                _ => Err("its constraint needs a constant".to_owned()),
            };
            match constraint {
                Ok(constraint) => narrowed.constraints.push(constraint),
                // XML schemas and links to schemas are valid TOSCA.
                Err(cause) if operator == Operator::Schema => {
                    self.problems.warning(operand.span, format!("not checked: {cause}"))
                }
                Err(cause) => {
                    self.problems.error(operand.span, format!("this is {}, so {cause}", types.noun(base)))
                }
            }
        }
        self.service.types.add(narrowed)
    }
}

fn member(field: &Field) -> Member {
    let default = field.default.as_ref().and_then(|it| it.as_value()).filter(|it| !it.is_null());
    Member { ty: field.ty, required: field.required && field.default.is_none(), default: default.cloned() }
}
