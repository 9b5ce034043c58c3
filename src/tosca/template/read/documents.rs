//! One file's header: its version, its notes and the keys at its top.

use super::Reader;
use super::catalog::Kind;
use crate::tosca::diagnostics::Span;
use crate::tosca::yaml::{self, Node};
use crate::value::{TypeId, Value};

pub const TOPOLOGY: &str = "topology_template/service_template";
const VERSION_KEY: &str = "tosca_definitions_version";
const VERSIONS: [&str; 5] = [
    "tosca_2_0",
    "tosca_simple_yaml_1_3",
    "tosca_simple_yaml_1_2",
    "tosca_simple_yaml_1_1",
    "tosca_simple_yaml_1_0",
];
/// Other tools' names for the grammar of TOSCA 1.x.
const DIALECTS: [&str; 2] = ["alien_dsl_", "tosca_simple_profile_for_nfv_"];
const KEYS: [&str; 13] = [
    VERSION_KEY,
    "namespace/",
    "/profile",
    "/functions",
    "metadata",
    "description",
    "dsl_definitions",
    "repositories",
    "imports",
    TOPOLOGY,
    // TOSCA 1.0 drafts had these outside `metadata`, and many files still do.
    "template_name/",
    "template_author/",
    "template_version/",
];

impl Reader<'_> {
    pub(super) fn document(&mut self, file: u32) -> Option<Node> {
        let tree = yaml::parse(self.files.text(file), file, self.problems)?;
        if tree.pairs().is_none() {
            self.expected("a TOSCA template, which is a map", &tree);
            return None;
        }
        self.version(&tree, file)?;
        let known: Vec<&str> = KEYS.into_iter().chain(Kind::ALL.map(Kind::section)).collect();
        self.check_keys(&tree, &known);
        self.check_not_empty(&tree);
        self.metadata(&tree);
        self.declare_functions(tree.get("functions"));
        if self.is_modern(tree.span) {
            self.check_anchored(tree.get("dsl_definitions"));
        }
        if let Some(topology) = self.get(&tree, TOPOLOGY) {
            self.declare_functions(topology.get("functions"));
            if let Some(profile) = tree.get("profile") {
                self.problems.error(
                    profile.span,
                    "a profile holds only types; move the service to a file that imports it",
                );
            } else if file != self.files.root {
                self.problems.warning(topology.span, "only types are imported; this topology is not used");
            }
        }
        self.text_at(&tree, "profile");
        Some(tree)
    }

    fn metadata(&mut self, tree: &Node) {
        let is_modern = self.is_modern(tree.span);
        for entry in self.entries(tree.get("metadata")) {
            match (&**entry.name, &entry.body.kind) {
                (name, yaml::Kind::Null) if is_modern => {
                    self.problems.error(entry.span, format!("`{name}` has no value"))
                }
                ("template_name", yaml::Kind::Plain(name))
                    if is_modern && Value::Plain(name.clone()).settled().as_text().is_none() =>
                {
                    self.problems.error(
                        entry.body.span,
                        "TOSCA 2.0 wants a name written in quotes when it is a number",
                    );
                }
                _ if is_modern => {}
                ("template_name" | "template_author", _) => drop(self.text(entry.body)),
                ("template_version", _) => drop(self.constant(entry.body, TypeId::VERSION)),
                _ => {}
            }
        }
    }

    fn check_anchored(&mut self, definitions: Option<&Node>) {
        for entry in self.entries(definitions) {
            let between = self
                .files
                .text(entry.span.file)
                .as_bytes()
                .get(entry.span.end as usize..=entry.body.span.start as usize);
            if between.is_none_or(|text| !text.contains(&b'&')) {
                self.problems.error(
                    entry.span,
                    format!("`{0}` has no anchor, such as `&{0}`, so nothing can use it", entry.name),
                );
            }
        }
    }

    /// `None` for a dialect whose grammar is not this one.
    fn version(&mut self, tree: &Node, file: u32) -> Option<()> {
        let Some(node) = tree.get(VERSION_KEY) else {
            let message = format!(
                "the key `{VERSION_KEY}` is missing; begin the file with `{VERSION_KEY}: tosca_simple_yaml_1_3`"
            );
            self.problems.error(Span { file, start: 0, end: 0 }, message);
            return Some(());
        };
        let given = self.text(node)?;
        let minor = given.strip_prefix("http://docs.oasis-open.org/tosca/ns/simple/yaml/1.");
        let name =
            minor.map_or_else(|| given.replace("_1_0_0", "_1_0"), |it| format!("tosca_simple_yaml_1_{it}"));
        let is_first = tree.pairs().and_then(<[_]>::first).is_some_and(|(_, first)| first.span == node.span);
        if name.ends_with("yaml_1_0") && !is_first {
            self.problems.error(node.span, format!("in TOSCA 1.0, `{VERSION_KEY}` must come first"));
        }
        // The first drafts of 2.0, which xOpera reads, had the grammar of 1.3 with profiles.
        let is_draft = tree.get("topology_template").is_some()
            && tree.get("service_template").is_none()
            && tree
                .get("imports")
                .and_then(Node::items)
                .is_some_and(|it| it.iter().any(|it| it.get("profile").is_some()));
        self.is_draft |= name == VERSIONS[0] && is_draft && file == self.files.root;
        if name == VERSIONS[0] && !is_draft && self.is_draft && !has_final_grammar(tree) {
            self.problems.warning(
                node.span,
                "the main file is in a draft of TOSCA 2.0, so this file is read as 1.3 too",
            );
        } else if name == VERSIONS[0] && is_draft {
            self.problems.warning(
                node.span,
                "`topology_template` is from a draft of TOSCA 2.0, so this file is read as 1.3",
            );
        } else if name == VERSIONS[0] {
            self.service.type_names.bare_files.insert(file);
        }
        if VERSIONS.contains(&name.as_str()) || DIALECTS.iter().any(|start| name.starts_with(start)) {
            return Some(());
        }
        let message = format!("unknown TOSCA version `{given}`; Cuelight reads {}", VERSIONS.join(", "));
        self.problems.error(node.span, message);
        name.to_lowercase().contains("simple_yaml").then_some(())
    }
}

/// Whether it has something that only the final TOSCA 2.0 has.
fn has_final_grammar(node: &Node) -> bool {
    const KEYS: [&str; 9] = [
        "service_template",
        "functions",
        "validation",
        "count_range",
        "units",
        "valid_capability_types",
        "valid_source_node_types",
        "valid_target_node_types",
        "valid_relationship_types",
    ];
    let is_final_import = |import: &Node| import.get("url").or(import.get("namespace")).is_some();
    let is_final = |(key, value): &(Node, Node)| {
        key.text().is_some_and(|it| KEYS.contains(&&**it) || it.starts_with('$')) || has_final_grammar(value)
    };
    node.all_at("imports").iter().any(is_final_import)
        || node.pairs().unwrap_or_default().iter().any(is_final)
        || node.items().unwrap_or_default().iter().any(has_final_grammar)
}
