//! The walk from the main file through its imports, which declares the types of each.

use foldhash::{HashMap, HashSet};

use super::Reader;
use super::shapes::Named;
use crate::tosca::diagnostics::{Problems, Severity, Span};
use crate::tosca::template::{Files, Service};
use crate::tosca::yaml::Node;
use crate::value::{Table, Text};

const MAX_IMPORTS: usize = 1000;
const MAX_IMPORT_DEPTH: usize = 64;
const KEYS: [&str; 7] = [
    "file/url",
    "profile",
    "repository",
    "namespace_uri/",
    "namespace_prefix/namespace",
    "/description",
    "/metadata",
];
/// The names under which TOSCA 2.0 and Alien4Cloud import the types that are built in here.
const SIMPLE_PROFILE: &str = "org.oasis-open.tosca.simple";
const NORMATIVE_ARCHIVE: &str = "tosca-normative-types:";

#[derive(Default)]
struct Walk {
    trees: HashMap<u32, Option<Node>>,
    visited: HashSet<(u32, String)>,
    /// The files that lead to the one being read, and those that have been read to their end.
    chain: Vec<u32>,
    finished: Vec<u32>,
    /// The address of each repository, with the file that declares it, by its name with its prefix.
    repositories: Table<(Text, u32)>,
    is_incomplete: bool,
}

/// Imports that are not at hand. The template is checked without them, unless it needs their types.
#[derive(Default)]
pub struct Absent {
    imports: Vec<(Span, String)>,
    /// The namespaces of those that are profiles.
    namespaces: Vec<Text>,
    is_missed: bool,
}

enum Imported {
    File(u32),
    Nothing,
    Failed,
}

impl Reader<'_> {
    /// The main file's tree, or `None` when some file could not be read.
    pub(super) fn documents(&mut self) -> Option<Node> {
        let mut walk = Walk::default();
        self.visit(Files::BUILT_IN, String::new(), &mut walk);
        self.visit(Files::EXTENSIONS, String::new(), &mut walk);
        self.visit(self.files.root, String::new(), &mut walk);
        walk.trees.remove(&self.files.root).flatten().filter(|_| !walk.is_incomplete)
    }

    /// Whether an unknown type is put down to an import that is not at hand.
    pub(super) fn blame_absent_import(&mut self, name: &str, span: Span) -> bool {
        let is_prefix = |namespace: &Text| name.rsplit(':').skip(1).any(|part| part == &**namespace);
        if self.absent.namespaces.iter().any(is_prefix) {
            self.problems.unsupported(span, format!("`{name}` is not checked: its profile is not at hand"));
        } else {
            self.absent.is_missed |= !self.absent.imports.is_empty();
        }
        !self.absent.imports.is_empty()
    }

    /// When types are missed, what was found after `before` is dropped: most of it would follow from that.
    pub(super) fn report_absent_imports(&mut self, before: Problems) {
        if self.absent.is_missed {
            *self.problems = before;
            self.service = Service::default();
        }
        let severity = if self.absent.is_missed { Severity::Error } else { Severity::Unsupported };
        self.absent
            .imports
            .drain(..)
            .for_each(|(span, message)| self.problems.report(severity, span, message));
    }

    fn visit(&mut self, file: u32, prefix: String, walk: &mut Walk) {
        if !walk.visited.insert((file, prefix.clone())) {
            return walk.finished.push(file);
        }
        let Some(tree) = walk.trees.entry(file).or_insert_with(|| self.document(file)).clone() else {
            walk.is_incomplete = true;
            return;
        };
        self.service.type_names.prefixes.entry(file).or_insert_with(|| prefix.clone());
        self.repositories(&tree, &prefix, walk);
        walk.chain.push(file);
        let first_imported = walk.finished.len();
        for import in self.items(tree.get("imports")) {
            // Up to TOSCA 1.1 each import has a name.
            let is_key = |key: &Text| KEYS.iter().flat_map(|it| it.split('/')).any(|it| it == &**key);
            let body = match import.pairs() {
                Some([(key, body)]) if !self.is_modern(import.span) && !key.text().is_none_or(is_key) => body,
                _ => import,
            };
            let namespace = self.get(body, "namespace_prefix/namespace").and_then(|it| self.text(it));
            let inner = namespace.map_or_else(|| prefix.clone(), |it| format!("{prefix}{it}:"));
            let name = import.pairs().and_then(<[_]>::first).map_or(import.span, |(key, _)| key.span);
            match self.import(Named { name: &"import".into(), span: name, body }, &prefix, &inner, walk) {
                Imported::File(imported) if walk.chain.contains(&imported) => {
                    let cycle = walk.chain.iter().skip_while(|it| **it != imported).chain([&imported]);
                    let cycle: Vec<String> = cycle.map(|it| self.files.shown(*it)).collect();
                    self.problems.warning(
                        import.span,
                        format!("import cycle: {}; each file is read once", cycle.join(" → ")),
                    );
                    // Its types are still known under this import's prefix.
                    if let Some(Some(tree)) = walk
                        .trees
                        .get(&imported)
                        .filter(|_| !walk.visited.contains(&(imported, inner.clone())))
                    {
                        self.declare_types(tree, imported, &inner, &[]);
                    }
                }
                Imported::File(imported) => self.visit(imported, inner, walk),
                Imported::Nothing if body.get("profile").is_some() => {
                    self.absent.namespaces.extend(namespace.cloned())
                }
                Imported::Nothing => {}
                Imported::Failed => walk.is_incomplete = true,
            }
        }
        walk.chain.pop();
        self.declare_types(&tree, file, &prefix, &walk.finished[first_imported..]);
        walk.finished.push(file);
    }

    fn repositories(&mut self, tree: &Node, prefix: &str, walk: &mut Walk) {
        for entry in self.entries(tree.get("repositories")) {
            let mut url = entry.body.text();
            if url.is_none() {
                self.check_keys(entry.body, &["description", "/metadata", "url", "credential"]);
                url = self.require(entry, "url").and_then(|it| self.text(it));
            }
            let name = format!("{prefix}{}", entry.name).into();
            let file = entry.span.file;
            let earlier = walk.repositories.insert(name, (url.cloned().unwrap_or_default(), file));
            if let Some((_, other)) = earlier.filter(|it| it.1 != file && self.is_modern(entry.span)) {
                let message =
                    format!("the repository `{}` is also defined in {}", entry.name, self.files.shown(other));
                self.problems.error(entry.span, message);
            }
        }
    }

    fn import(&mut self, import: Named<'_>, prefix: &str, inner: &str, walk: &Walk) -> Imported {
        let body = import.body;
        let from = body.span.file;
        let profile = body.get("profile");
        let mut written = Some(body);
        if body.text().is_none() {
            self.check_keys(body, &KEYS);
            let key = if self.is_modern(body.span) { "url" } else { "file" };
            written = profile.or_else(|| self.require(import, key));
        }
        let Some((span, name)) = written.and_then(|it| Some((it.span, self.text(it)?))) else {
            return Imported::Failed;
        };
        let is_simple = profile.is_some() && name.split(':').next() == Some(SIMPLE_PROFILE);
        if is_simple || name.starts_with(NORMATIVE_ARCHIVE) {
            self.service.type_names.simple_profiles.push(inner.to_owned());
            return Imported::Nothing;
        }
        let imported = match (profile, self.address(name, body.get("repository"), prefix, walk)) {
            _ if walk.visited.len() > MAX_IMPORTS || walk.chain.len() > MAX_IMPORT_DEPTH => {
                Err(format!("over the limit of {MAX_IMPORTS} imports, {MAX_IMPORT_DEPTH} deep"))
            }
            (Some(_), _) if body.get("url").or(body.get("repository")).is_some() => {
                Err("give a `profile` or a `url`, not both".to_owned())
            }
            (Some(_), _) => self.files.import_profile(from, name).map_err(|error| error.to_string()),
            (None, Some(address)) => self.files.import(from, &address).map_err(|error| match error.kind() {
                std::io::ErrorKind::NotFound if is_archive(name) => {
                    "an archive of Alien4Cloud's catalog is no file; name the path of its types".to_owned()
                }
                _ => error.to_string(),
            }),
            (None, None) => Err("its repository is not known".to_owned()),
        };
        let name = without_password(name);
        let remedy = match profile {
            Some(_) => "no file beside this one declares that profile; give --import-map NAME=PATH",
            None if name.contains("org/oasis-open/simple") => {
                "that profile is built in; write `profile: org.oasis-open.tosca.simple:2.0`"
            }
            None => {
                "nothing is fetched unless you give --allow-remote-imports; or give --import-map URL=FOLDER"
            }
        };
        match imported {
            Ok(Some(file)) => return Imported::File(file),
            Ok(None) => self.absent.imports.push((span, format!("cannot import `{name}`: {remedy}"))),
            Err(cause) => {
                self.problems.error(span, format!("cannot import `{name}`: {cause}"));
                return Imported::Failed;
            }
        }
        Imported::Nothing
    }

    /// The name, under its repository if it has one.
    fn address(
        &mut self,
        name: &str,
        repository: Option<&Node>,
        prefix: &str,
        walk: &Walk,
    ) -> Option<String> {
        let Some(repository) = repository else { return Some(name.to_owned()) };
        let wanted = self.text(repository)?;
        let found = walk.repositories.get(format!("{prefix}{wanted}").as_str());
        if found.is_none() {
            self.problems.unknown(repository.span, "repository", wanted, walk.repositories.keys());
        }
        found.map(|(url, _)| format!("{}/{}", url.trim_end_matches('/'), name.trim_start_matches('/')))
    }
}

/// Such as `some-types:1.0.0`.
fn is_archive(name: &str) -> bool {
    name.split_once(':')
        .is_some_and(|(_, version)| version.starts_with(|first: char| first.is_ascii_digit() || first == '$'))
}

fn without_password(name: &str) -> String {
    let Ok(mut url) = url::Url::parse(name) else { return name.to_owned() };
    if url.password().is_some() && url.set_password(None).is_ok() { url.into() } else { name.to_owned() }
}
