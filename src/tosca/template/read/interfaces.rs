//! Interfaces and their operations, in types and in templates.

use std::sync::Arc;

use super::Reader;
use super::catalog::Kind;
use super::fields::{DEFINITION_KEYS, has_definition_keys, value_in};
use super::shapes::Named;
use crate::tosca::diagnostics::nearest;
use crate::tosca::template::{Class, ClassId, Interface, Operation, OutputMapping, Parameter, Side};
use crate::tosca::yaml::Node;
use crate::value::{Table, Text, TypeId};

const INTERFACE_KEYS: [&str; 8] =
    ["type", "derived_from", "version", "metadata", "description", "inputs", "operations", "notifications"];
const OPERATION_KEYS: [&str; 7] =
    ["description", "implementation", "inputs", "outputs", "timeout", "operation_host", "dependencies"];

/// What holds the interfaces being read.
#[derive(Clone, Copy)]
pub struct Owner<'a> {
    /// A type may add operations. A template only fills in those that are declared.
    pub is_type: bool,
    /// The operations of groups, and notifications, are not run.
    pub runs: bool,
    pub artifacts: &'a Table<Text>,
}

impl Reader<'_> {
    /// An interface type, held as the single interface of its class.
    pub(super) fn interface_type(
        &mut self,
        id: ClassId,
        class: &Class,
        body: &Node,
    ) -> Arc<Table<Interface>> {
        let mut interface = class.interfaces.values().next().cloned().unwrap_or_default();
        interface.class = Some(id);
        if self.is_modern(body.span) {
            self.check_abstract(body, &interface);
        }
        self.refine_interface(
            &mut interface,
            body,
            Owner { is_type: true, runs: true, artifacts: &class.artifacts },
        );
        Arc::new(Table::from_iter([(class.name.clone(), interface)]))
    }

    /// An interface type of TOSCA 2.0 only declares.
    fn check_abstract(&mut self, body: &Node, inherited: &Interface) {
        for operation in
            [self.entries(body.get("operations")), self.entries(body.get("notifications"))].concat()
        {
            if operation.body.text().is_some() || operation.body.get("implementation").is_some() {
                self.problems.error(
                    operation.span,
                    "an interface type has no implementations; give this one in a node type",
                );
            }
        }
        for input in self.entries(body.get("inputs")) {
            if input.body.text().is_some() && !inherited.inputs.contains_key(input.name) {
                self.expected("the definition of an input", input.body);
            }
        }
    }

    pub(super) fn interfaces(
        &mut self,
        inherited: &Arc<Table<Interface>>,
        section: Option<&Node>,
        owner: Owner<'_>,
    ) -> Arc<Table<Interface>> {
        let mut interfaces = inherited.clone();
        if !owner.runs {
            self.warn_of_unrun_interfaces(section);
        }
        for entry in self.entries(section) {
            // The name of an interface type also stands for the interface of that type.
            let by_name = self.service.type_names.find(Kind::Interface, entry.name, entry.span.file);
            let of_that_type = interfaces.iter().find(|(_, it)| by_name.is_some() && it.class == by_name);
            let declared = self.class_at(entry.body, "type", Kind::Interface);
            let (name, known) =
                match interfaces.get_key_value(entry.name).or(of_that_type.filter(|_| declared.is_none())) {
                    Some((name, known)) => (name.clone(), Some(known.clone())),
                    None => (entry.name.clone(), None),
                };
            let is_typed = entry.body.get("type").or(by_name.map(|_| entry.body)).is_some();
            if known.is_none()
                && !is_typed
                && (!owner.is_type
                    || (!self.is_modern(entry.span) && nearest(entry.name, interfaces.keys()).is_some()))
            {
                self.problems.unknown(entry.span, "interface", entry.name, interfaces.keys());
                continue;
            }
            let class = declared.or(by_name.filter(|_| known.is_none()));
            let mut interface = known.unwrap_or_default();
            if let Some(class) = class.filter(|class| interface.class != Some(*class)) {
                adopt_type(&mut interface, self.service.classes[class].interfaces.values().next());
            }
            let is_type = owner.is_type || (declared.is_none() && entry.body.get("type").is_some());
            self.refine_interface(&mut interface, entry.body, Owner { is_type, ..owner });
            Arc::make_mut(&mut interfaces).insert(name, interface);
        }
        interfaces
    }

    fn warn_of_unrun_interfaces(&mut self, section: Option<&Node>) {
        fn implements(node: &Node) -> bool {
            node.pairs().unwrap_or_default().iter().any(|(key, value)| match key.text().map(|it| &**it) {
                Some("operations") => implements(value),
                Some(key) if INTERFACE_KEYS.contains(&key) => false,
                _ => value.text().or(value.get("implementation").and(key.text())).is_some(),
            })
        }
        for (name, body) in section.and_then(Node::pairs).unwrap_or_default() {
            if implements(body) {
                self.problems.warning(name.span, "the operations of groups are not run");
            }
        }
    }

    fn refine_interface(&mut self, interface: &mut Interface, body: &Node, owner: Owner<'_>) {
        self.refine_parameters(&mut interface.inputs, body.get("inputs"), owner.is_type);
        // Up to TOSCA 1.2, operations stand directly under their interface.
        let mut operations = self.entries(Some(body));
        operations.retain(|entry| !INTERFACE_KEYS.contains(&&**entry.name));
        operations.retain(|entry| {
            let is_slip =
                entry.name.len() > 5 && nearest(entry.name, INTERFACE_KEYS).is_some_and(|it| it != "version");
            let is_slip =
                is_slip && !interface.operations.contains_key(entry.name) && entry.body.pairs().is_some();
            if is_slip {
                self.problems.unknown(entry.span, "key", entry.name, INTERFACE_KEYS);
            }
            !is_slip
        });
        operations.extend(self.entries(body.get("operations")));
        let notifications = self.entries(body.get("notifications"));
        let sections = [
            ("operation", operations, &mut interface.operations, owner),
            ("notification", notifications, &mut interface.notifications, Owner { runs: false, ..owner }),
        ];
        for (noun, entries, known, owner) in sections {
            for entry in entries {
                if !owner.is_type && !known.contains_key(entry.name) {
                    self.problems.unknown(entry.span, noun, entry.name, known.keys());
                    continue;
                }
                let inherited = known.get(entry.name).map(|it| Operation::clone(it)).unwrap_or_default();
                known.insert(entry.name.clone(), self.operation(inherited, entry.body, owner));
            }
        }
    }

    pub(super) fn operation(
        &mut self,
        mut operation: Operation,
        body: &Node,
        owner: Owner<'_>,
    ) -> Arc<Operation> {
        if body.text().is_some() {
            self.implement(&mut operation, body, owner);
            return Arc::new(operation);
        }
        if body.items().is_some_and(<[_]>::is_empty) && !self.is_modern(body.span) {
            self.problems.warning(body.span, "an operation with nothing to do is written `{}`");
            return Arc::new(operation);
        }
        self.check_keys(body, &OPERATION_KEYS);
        self.implementation_settings(&mut operation, body, owner);
        if let Some(implementation) = body.get("implementation").filter(|it| !it.is_null()) {
            self.implement(&mut operation, implementation, owner);
        }
        self.refine_parameters(&mut operation.inputs, body.get("inputs"), owner.is_type);
        for output in self.entries(body.get("outputs")) {
            if let Some(attribute) = self.output_mapping(output) {
                operation.outputs.insert(output.name.clone(), attribute);
            } else {
                operation.unmapped_outputs.push(output.name.clone());
            }
        }
        Arc::new(operation)
    }

    fn output_mapping(&mut self, output: Named<'_>) -> Option<OutputMapping> {
        // An output that is only defined goes to the attribute of its own name.
        let mapping =
            if has_definition_keys(output.body) { output.body.get("mapping")? } else { output.body };
        let path: Vec<&str> =
            self.items(Some(mapping)).iter().filter_map(|it| self.text(it)).map(|it| &**it).collect();
        let to = |end, attribute: &[&str]| {
            let attribute = attribute.strip_prefix(&["CAPABILITY"]).unwrap_or(attribute).join(".").into();
            Some(OutputMapping { end, attribute, span: mapping.span })
        };
        match path.as_slice() {
            [end @ ("SOURCE" | "TARGET"), attribute @ ..]
            | ["SELF", end @ ("SOURCE" | "TARGET"), attribute @ ..]
                if !attribute.is_empty() =>
            {
                to(Some(if *end == "SOURCE" { Side::Source } else { Side::Target }), attribute)
            }
            ["SELF", "RELATIONSHIP", ..] => {
                self.problems
                    .unsupported(mapping.span, "an output can only be mapped to its own node's attributes");
                None
            }
            ["SELF", attribute @ ..] if !attribute.is_empty() => to(None, attribute),
            _ => {
                self.problems.error(output.body.span, "an output is mapped as [ SELF, <attribute> ]");
                None
            }
        }
    }

    /// Inputs, each a definition or just a value.
    pub(super) fn refine_parameters(
        &mut self,
        parameters: &mut Table<Parameter>,
        section: Option<&Node>,
        in_type: bool,
    ) {
        for Named { name, body, .. } in self.entries(section) {
            let untyped = Parameter { ty: TypeId::ANY, required: false, is_sensitive: false, value: None };
            let mut parameter = parameters.get(name).cloned().unwrap_or(untyped);
            let mut value = value_in(body);
            let is_definition = if in_type {
                has_definition_keys(body) || body.get("type").is_some()
            } else {
                has_definition_keys(body) && value.is_some()
            };
            if is_definition {
                self.check_keys(body, &DEFINITION_KEYS);
                parameter.ty = self.declared_type(body, Some(parameter.ty));
                parameter.is_sensitive |= self.is_sensitive(body);
                let is_new = self.is_modern(body.span) && !parameters.contains_key(name);
                parameter.required = self.is_required(body).unwrap_or(parameter.required || is_new);
            } else {
                value = Some(body);
            }
            // Untyped text keeps its spelling, so that a script gets `1.10` and `007` as written.
            parameter.value = value
                .map(|value| match parameter.ty {
                    TypeId::ANY => Arc::new(self.syntax(value).value(value)),
                    ty => self.assigned(value, ty),
                })
                .or(parameter.value);
            parameters.insert(name.clone(), parameter);
        }
    }
}

/// `own` with what `details` changes of `base`, where `own` has not changed that itself.
pub(super) fn refined(
    own: &Table<Interface>,
    details: &Table<Interface>,
    base: &Table<Interface>,
) -> Arc<Table<Interface>> {
    let mut all = own.clone();
    for (name, given) in details {
        let interface = all.entry(name.clone()).or_insert_with(|| given.clone());
        for (operation, detailed) in &given.operations {
            let inherited = base.get(name).and_then(|it| it.operations.get(operation));
            let present = interface.operations.entry(operation.clone()).or_insert_with(|| detailed.clone());
            if inherited.is_some_and(|it| Arc::ptr_eq(it, present)) {
                *present = detailed.clone();
            }
        }
        adopt_type(interface, Some(&Interface { class: interface.class, ..given.clone() }));
    }
    Arc::new(all)
}

/// Gives the interface a type's inputs and operations, and keeps those that it has.
fn adopt_type(interface: &mut Interface, of_type: Option<&Interface>) {
    fn fill<V: Clone>(own: &mut Table<V>, offered: &Table<V>) {
        for (name, value) in offered {
            own.entry(name.clone()).or_insert_with(|| value.clone());
        }
    }
    let Some(of_type) = of_type else { return };
    interface.class = of_type.class;
    fill(&mut interface.inputs, &of_type.inputs);
    fill(&mut interface.operations, &of_type.operations);
    fill(&mut interface.notifications, &of_type.notifications);
}
