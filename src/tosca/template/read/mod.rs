//! Reads the Simple Profile 1.0 to 1.3, and TOSCA 2.0. Each file here reads one part of the grammar.

mod activities;
mod catalog;
mod classes;
mod data_types;
mod dialects;
mod documents;
mod early;
mod entities;
mod extensions;
mod fields;
mod fleets;
mod functions;
mod implementations;
mod imports;
mod input_variables;
mod interfaces;
mod nodes;
mod parameters;
mod policies;
mod requirements;
mod scalar_types;
mod sending;
mod shapes;
mod substitution;
mod triggers;
mod waits;
mod workflows;

use std::ops::RangeInclusive;

use super::{Dependents, Files, Input, Service};
use crate::tosca::diagnostics::{Problems, Severity};
use crate::tosca::yaml::Node;
use crate::value::Table;
use catalog::Catalog;
pub use sending::check_subject;

/// Reads as much as can be read. The service is sound only when no error was reported.
/// A required input without a value is a problem of severity `missing_input`, if any is given.
pub fn read(files: &mut Files, missing_input: Option<Severity>, problems: &mut Problems) -> Service {
    let mut service = Service { location: files.location().into(), ..Service::default() };
    service.types.skips_constraints = files.is_stored;
    let mut reader = Reader {
        files,
        problems,
        catalog: Catalog::default(),
        absent: imports::Absent::default(),
        functions: Table::default(),
        function_parts: Vec::new(),
        indexed_relationships: 0,
        is_draft: false,
        has_replace_workflow: false,
        inventory_fleets: Vec::new(),
        service,
    };
    let root = reader.documents();
    let in_documents = reader.problems.clone();
    // Without all of its files, a template would give a false problem for each name in them.
    if let Some(root) = root {
        let workflows = reader.get(&root, documents::TOPOLOGY).and_then(|it| it.get("workflows"));
        reader.has_replace_workflow = workflows.is_some_and(|it| it.get("replace").is_some());
        reader.data_types();
        reader.classes();
        reader.check_functions();
        if let Some(topology) = reader.get(&root, documents::TOPOLOGY) {
            reader.topology(topology, missing_input);
        }
    }
    reader.report_absent_imports(in_documents);
    let mut service = reader.service;
    let inputs = |is_wanted: fn(&Input) -> bool| {
        service.inputs.iter().filter(move |it| is_wanted(it.1)).map(|it| it.0.clone())
    };
    let [sensitive, unstored] =
        [inputs(|it| it.is_sensitive), inputs(|it| it.is_unstored)].map(|it| Dependents::of(it, &service));
    service.sensitive = sensitive;
    service.unstored = unstored;
    service.check_unstored_inputs(problems);
    service
}

struct Reader<'a> {
    files: &'a mut Files,
    problems: &'a mut Problems,
    catalog: Catalog,
    absent: imports::Absent,
    /// For each custom function, how many arguments each of its signatures takes.
    functions: Table<Vec<RangeInclusive<usize>>>,
    function_parts: Vec<functions::Part>,
    /// Each of these is read on its own, so their limit cannot wait for the graph.
    indexed_relationships: usize,
    /// The main file is in xOpera's draft of TOSCA 2.0.
    is_draft: bool,
    /// `delegate: replace` then means that.
    has_replace_workflow: bool,
    /// The prototypes whose instances come from Ansible inventories.
    inventory_fleets: Vec<super::NodeId>,
    service: Service,
}

impl Reader<'_> {
    fn topology(&mut self, topology: &Node, missing_input: Option<Severity>) {
        const KEYS: [&str; 11] = [
            "description",
            "/metadata",
            "/functions",
            "inputs",
            "node_templates",
            "relationship_templates",
            "groups",
            "policies",
            "outputs",
            "substitution_mappings",
            "workflows",
        ];
        self.check_keys(topology, &KEYS);
        self.check_not_empty(topology);
        if self.is_modern(topology.span) {
            self.require(
                shapes::Named { name: &"service_template".into(), span: topology.span, body: topology },
                "node_templates",
            );
        }
        self.inputs(topology.get("inputs"), missing_input);
        self.keep_former_secrets();
        self.nodes(topology);
        self.groups(topology.get("groups"));
        self.policies(topology.get("policies"));
        self.outputs(topology.get("outputs"));
        let workflows = self.entries(topology.get("workflows"));
        self.workflows(&workflows);
        if let Some(mappings) = topology.get("substitution_mappings").filter(|it| !it.is_null()) {
            self.substitution_mappings(mappings, &workflows);
        }
    }
}
