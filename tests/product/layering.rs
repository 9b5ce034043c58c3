//! A module may use those that `lib.rs` lists above it, never those below. The folders in one folder form no cycle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::ROOT;

fn sources(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = std::fs::read_dir(path) else { return vec![path.with_extension("rs")] };
    let paths = entries.map(|entry| entry.unwrap().path());
    let is_source = |path: &PathBuf| path.extension().is_some_and(|it| it == "rs");
    paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).filter(is_source).collect()
}

/// Each module outside the tests, with each path in the crate that it names.
fn uses() -> Vec<(Vec<String>, Vec<String>)> {
    let root = Path::new(ROOT).join("src");
    let path = Regex::new(r"\b(crate|super)((::\w+)+|::\{)").unwrap();
    let mut uses = Vec::new();
    for file in sources(&root).iter().filter(|it| !it.to_string_lossy().contains("tests")) {
        let name = file.strip_prefix(&root).unwrap().with_extension("");
        let module: Vec<String> =
            name.iter().map(|it| it.to_str().unwrap().to_owned()).filter(|it| it != "mod").collect();
        for found in path.find_iter(&std::fs::read_to_string(file).unwrap()) {
            assert_ne!(found.as_str(), "crate::{", "{} hides what it uses", file.display());
            let mut used = module.clone();
            for part in found.as_str().split("::") {
                match part {
                    "crate" => used.clear(),
                    "super" => _ = used.pop(),
                    name => used.push(name.to_owned()),
                }
            }
            uses.push((module.clone(), used));
        }
    }
    uses
}

#[test]
fn modules_use_only_those_above_them() {
    let lib = std::fs::read_to_string(format!("{ROOT}/src/lib.rs")).unwrap();
    let modules: Vec<&str> =
        lib.lines().filter_map(|it| it.strip_prefix("mod ")?.strip_suffix(';')).collect();
    assert!(modules.len() > 10, "{modules:?}");
    let rank = |path: &[String]| modules.iter().position(|it| path.first().is_some_and(|first| first == it));
    for (module, used) in uses().iter().filter(|it| rank(&it.0).is_some()) {
        assert!(rank(used) <= rank(module), "{} uses {}", module.join("::"), used.join("::"));
    }
}

#[test]
fn the_folders_in_a_folder_form_no_cycle() {
    let is_folder = |path: &[String]| Path::new(ROOT).join("src").join(path.join("/")).is_dir();
    let mut edges = BTreeMap::<String, BTreeSet<String>>::new();
    for (module, used) in uses() {
        let shared = module.iter().zip(&used).take_while(|(a, b)| a == b).count();
        if let (Some(from), Some(to)) = (module.get(..=shared), used.get(..=shared))
            && is_folder(from)
            && is_folder(to)
        {
            edges.entry(from.join("/")).or_default().insert(to.join("/"));
        }
    }
    assert!(edges["runtime/cluster"].contains("runtime/engine"));
    // What uses nothing that is left cannot be in a cycle.
    while let Some(free) = edges.iter().find(|(_, used)| used.iter().all(|it| !edges.contains_key(it))) {
        edges.remove(&free.0.clone());
    }
    assert_eq!(edges, BTreeMap::new());
}

#[test]
fn the_core_does_no_io_and_reads_no_clock() {
    let impure = Regex::new(r"std::(fs|net|process|thread)|tokio|async |::now\(\)|fastrand").unwrap();
    for module in ["value", "format", "tosca/expr", "graph", "ingest", "decide"] {
        for file in sources(&Path::new(ROOT).join("src").join(module)) {
            let text = std::fs::read_to_string(&file).unwrap();
            assert!(
                file.to_string_lossy().contains("tests") || !impure.is_match(&text),
                "{}",
                file.display()
            );
        }
    }
}
