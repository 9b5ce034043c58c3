//! Reads the Simple Profile 1.0 to 1.3. Each file here reads one part of the grammar.

mod activities;
mod catalog;
mod classes;
mod data_types;
mod documents;
mod entities;
mod fields;
mod implementations;
mod interfaces;
mod nodes;
mod parameters;
mod policies;
mod requirements;
mod shapes;
mod triggers;

use super::{Files, Service};
use crate::source::{Problems, Severity};
use crate::yaml::Node;
use catalog::Catalog;

/// Reads as much as can be read. The service is sound only when no error was reported.
/// A required input without a value is a problem of severity `missing_input`, if any is given.
pub fn read(files: &mut Files, missing_input: Option<Severity>, problems: &mut Problems) -> Service {
    let mut reader = Reader { files, problems, catalog: Catalog::default(), service: Service::default() };
    // Without all of its files, a template would give a false problem for each name in them.
    if let Some(root) = reader.documents() {
        reader.data_types();
        reader.classes();
        if let Some(topology) = root.get("topology_template") {
            reader.topology(topology, missing_input);
        }
    }
    reader.service
}

struct Reader<'a> {
    files: &'a mut Files,
    problems: &'a mut Problems,
    catalog: Catalog,
    service: Service,
}

impl Reader<'_> {
    fn topology(&mut self, topology: &Node, missing_input: Option<Severity>) {
        const KEYS: [&str; 9] = [
            "description",
            "inputs",
            "node_templates",
            "relationship_templates",
            "groups",
            "policies",
            "outputs",
            "substitution_mappings",
            "workflows",
        ];
        const MAPPING_KEYS: [&str; 7] = [
            "node_type",
            "substitution_filter",
            "properties",
            "attributes",
            "capabilities",
            "requirements",
            "interfaces",
        ];
        self.check_keys(topology, &KEYS);
        self.inputs(topology.get("inputs"), missing_input);
        self.nodes(topology);
        self.groups(topology.get("groups"));
        self.policies(topology.get("policies"));
        self.outputs(topology.get("outputs"));
        if let Some(mappings) = topology.get("substitution_mappings") {
            self.check_keys(mappings, &MAPPING_KEYS);
            self.class_at(mappings, "node_type", catalog::Kind::Node);
        }
        for workflow in self.entries(topology.get("workflows")) {
            let message =
                format!("workflow `{}` is not checked or run: workflows are not supported", workflow.name);
            self.problems.warning(workflow.span, message);
        }
    }
}
