//! A module may use those that `lib.rs` lists above it, never those below.

use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::ROOT;

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

fn words_after(prefix: &str, text: &str) -> Vec<String> {
    let pattern = Regex::new(&format!(r"(?m){prefix}(\{{|\w+)")).unwrap();
    pattern.captures_iter(text).map(|found| found[1].to_owned()).collect()
}

#[test]
fn modules_use_only_those_above_them() {
    let root = Path::new(ROOT).join("src");
    let modules = words_after("^mod ", &std::fs::read_to_string(root.join("lib.rs")).unwrap());
    assert!(modules.len() > 10, "{modules:?}");
    for (rank, module) in modules.iter().enumerate() {
        for file in
            sources(&root.join(module)).iter().filter(|file| !file.to_string_lossy().ends_with("tests.rs"))
        {
            for used in words_after("crate::", &std::fs::read_to_string(file).unwrap()) {
                assert!(modules[..=rank].contains(&used), "{} uses `{used}`", file.display());
            }
        }
    }
}

#[test]
fn the_core_does_no_io_and_reads_no_clock() {
    let impure = Regex::new(r"std::(fs|net|process|thread)|tokio|async |::now\(\)|fastrand").unwrap();
    for module in ["value", "expr", "topology", "decide"] {
        for file in sources(&Path::new(ROOT).join("src").join(module)) {
            assert_eq!(impure.find(&std::fs::read_to_string(&file).unwrap()), None, "{}", file.display());
        }
    }
}
