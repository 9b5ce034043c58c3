//! The main file and its imports: their headers, and the types that they declare.

use foldhash::{HashMap, HashSet};

use super::Reader;
use super::catalog::Kind;
use super::shapes::Named;
use crate::source::Span;
use crate::template::Files;
use crate::value::{Text, TypeId};
use crate::yaml::{self, Node};

const MAX_IMPORTS: usize = 1000;
const MAX_IMPORT_DEPTH: usize = 64;
const VERSION_KEY: &str = "tosca_definitions_version";
const MINOR_VERSIONS: [char; 4] = ['3', '2', '1', '0'];
const KEYS: [&str; 11] = [
    VERSION_KEY,
    "namespace",
    "metadata",
    "description",
    "dsl_definitions",
    "repositories",
    "imports",
    "topology_template",
    // TOSCA 1.0 drafts had these outside `metadata`, and many files still do.
    "template_name",
    "template_author",
    "template_version",
];

#[derive(Default)]
struct Walk {
    trees: HashMap<u32, Option<Node>>,
    visited: HashSet<(u32, String)>,
    /// The files that lead to the one being read.
    chain: Vec<u32>,
    is_incomplete: bool,
}

impl Reader<'_> {
    /// The main file's tree, or `None` when some file could not be read.
    pub(super) fn documents(&mut self) -> Option<Node> {
        let mut walk = Walk::default();
        self.visit(Files::BUILT_IN, String::new(), &mut walk);
        self.visit(self.files.root, String::new(), &mut walk);
        walk.trees.remove(&self.files.root).flatten().filter(|_| !walk.is_incomplete)
    }

    fn visit(&mut self, file: u32, prefix: String, walk: &mut Walk) {
        if !walk.visited.insert((file, prefix.clone())) {
            return;
        }
        let Some(tree) = walk.trees.entry(file).or_insert_with(|| self.document(file)).clone() else {
            walk.is_incomplete = true;
            return;
        };
        walk.chain.push(file);
        for import in self.items(tree.get("imports")) {
            match self.import(import, &tree, walk) {
                Some((imported, _)) if walk.chain.contains(&imported) => {
                    let cycle = walk.chain.iter().skip_while(|it| **it != imported).chain([&imported]);
                    let cycle: Vec<String> = cycle.map(|it| self.files.shown(*it)).collect();
                    self.problems.error(import.span, format!("import cycle: {}", cycle.join(" → ")));
                }
                Some((imported, Some(inner))) => self.visit(imported, format!("{prefix}{inner}:"), walk),
                Some((imported, None)) => self.visit(imported, prefix.clone(), walk),
                None => walk.is_incomplete = true,
            }
        }
        walk.chain.pop();
        self.declare_types(&tree, file, &prefix);
    }

    fn document(&mut self, file: u32) -> Option<Node> {
        let tree = yaml::parse(self.files.text(file), file, self.problems)?;
        if tree.pairs().is_none() {
            self.expected("a TOSCA template, which is a map", &tree);
            return None;
        }
        self.version(&tree, file)?;
        let known: Vec<&str> = KEYS.into_iter().chain(Kind::ALL.map(Kind::section)).collect();
        self.check_keys(&tree, &known);
        for entry in self.entries(tree.get("metadata")) {
            match &**entry.name {
                "template_name" | "template_author" => drop(self.text(entry.body)),
                "template_version" => drop(self.constant(entry.body, TypeId::VERSION)),
                _ => {}
            }
        }
        for repository in self.entries(tree.get("repositories")) {
            if repository.body.text().is_none() {
                self.check_keys(repository.body, &["description", "url", "credential"]);
                self.require(repository, "url");
            }
        }
        if let Some(topology) = tree.get("topology_template").filter(|_| file != self.files.root) {
            self.problems.warning(topology.span, "only types are imported; this topology is not used");
        }
        Some(tree)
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
        let names = MINOR_VERSIONS.map(|minor| format!("tosca_simple_yaml_1_{minor}"));
        let minor = given.strip_prefix("http://docs.oasis-open.org/tosca/ns/simple/yaml/1.");
        let name =
            minor.map_or_else(|| given.replace("_1_0_0", "_1_0"), |it| format!("tosca_simple_yaml_1_{it}"));
        let is_first = tree.pairs().and_then(<[_]>::first).is_some_and(|(_, first)| first.span == node.span);
        if name.ends_with("1_0") && !is_first {
            self.problems.error(node.span, format!("in TOSCA 1.0, `{VERSION_KEY}` must come first"));
        }
        if names.contains(&name) {
            return Some(());
        }
        self.problems.error(
            node.span,
            format!("unknown TOSCA version `{given}`; Cuelight reads {}", names.join(", ")),
        );
        name.to_lowercase().contains("simple_yaml").then_some(())
    }

    /// The imported file and its namespace prefix.
    fn import(&mut self, item: &Node, importer: &Node, walk: &Walk) -> Option<(u32, Option<Text>)> {
        const IMPORT_KEYS: [&str; 4] = ["file", "repository", "namespace_uri", "namespace_prefix"];
        // Up to TOSCA 1.1 each import has a name.
        let body = match item.pairs() {
            Some([(key, body)]) if key.text().is_some_and(|it| !IMPORT_KEYS.contains(&&**it)) => body,
            _ => item,
        };
        let (mut file, noun) = (body, Text::from("import"));
        if body.text().is_none() {
            self.check_keys(body, &IMPORT_KEYS);
            file = self.require(Named { name: &noun, span: item.span, body }, "file")?;
        }
        let name = self.text(file)?;
        let repository = self.text_at(body, "repository");
        let known = self.entries(importer.get("repositories"));
        if let (Some(repository), Some(node)) = (repository, body.get("repository"))
            && !known.iter().any(|it| it.name == repository)
        {
            self.problems.unknown(node.span, "repository", repository, known.iter().map(|it| it.name));
        }
        let imported = if repository.is_some() || name.contains("://") {
            Err("only local files are imported; download it and name its path".to_owned())
        } else if walk.visited.len() > MAX_IMPORTS || walk.chain.len() > MAX_IMPORT_DEPTH {
            Err(format!("over the limit of {MAX_IMPORTS} imports, {MAX_IMPORT_DEPTH} deep"))
        } else {
            self.files.import(item.span.file, name).map_err(|error| error.to_string())
        };
        match imported {
            Ok(imported) => Some((imported, self.text_at(body, "namespace_prefix").cloned())),
            Err(cause) => {
                self.problems.error(file.span, format!("cannot import `{name}`: {cause}"));
                None
            }
        }
    }
}
