//! Other people's templates, in the folder that `CUELIGHT_CORPUS` names. They are never fetched
//! from or deployed, except for the small cases that name no host.

use std::path::{Path, PathBuf};

use crate::support::site::{Ran, Site, json_lines};
use crate::support::{assert_has, columns};

fn at(path: &str) -> PathBuf {
    let path = Path::new(&std::env::var("CUELIGHT_CORPUS").expect("CUELIGHT_CORPUS")).join(path);
    assert!(path.exists(), "{} is missing", path.display());
    path
}

fn templates(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.flat_map(|path| if path.is_dir() { templates(&path) } else { vec![path] });
    let is_template = |path: &PathBuf| path.extension().is_some_and(|it| it == "yaml" || it == "yml");
    paths.filter(is_template).collect()
}

fn validate(file: &Path) -> Ran {
    Site::new("").cuelight(&format!("validate '{}' --format json", file.display()))
}

#[test]
fn the_standards_examples_and_types_are_valid() {
    let folders = [
        "tutorial-1.3",
        "spec-examples-1.3",
        "simple-profile/1.0",
        "simple-profile/1.1",
        "simple-profile/1.2",
        "simple-profile/1.3",
    ];
    let files: Vec<_> = folders.iter().flat_map(|it| templates(&at(&format!("corpus/oasis/{it}")))).collect();
    let is_tosca =
        |file: &&PathBuf| std::fs::read_to_string(file).unwrap().contains("tosca_definitions_version");
    let valid = files.iter().filter(is_tosca).map(|file| validate(file).ok()).count();
    assert!(valid > 40, "{valid}");
}

#[test]
fn the_assertions_of_tosca_1_0_hold() {
    let mut differing = Vec::new();
    let files = templates(&at("corpus/oasis/tosca-1.0"));
    for file in files.iter().filter(|file| file.parent().unwrap().ends_with("tosca-1.0")) {
        let text = std::fs::read_to_string(file).unwrap();
        let tag = |name| {
            text.lines().find_map(|line| line.split_once(&format!("tags.{name}:"))).map(|it| it.1.trim())
        };
        let ran = validate(file);
        let errors: Vec<_> =
            json_lines(&ran.out).into_iter().filter(|it| it["severity"] == "error").collect();
        let mut lines = tag("errors_lines").into_iter().flat_map(|lines| lines.split(", "));
        let is_there = lines.all(|line| columns(&errors, &["line"]).contains(&line.to_owned()));
        if ran.code != Some(i32::from(tag("errors").is_some())) || !is_there {
            differing.push(file.file_stem().unwrap().to_str().unwrap());
        }
    }
    differing.sort_unstable();
    assert_eq!(
        differing,
        [
            // These need an import to be fetched.
            "3.5.7-imports-05-simple-remote",
            "3.5.7-imports-06-missing-remote-file",
            "3.5.7-imports-07-repository-remote",
            "3.5.7-imports-09-unreachable-repository-remote",
            // It names line 22, but its faulty value is on line 23.
            "3.9.3.7-dsl_definitions-02-invalid-value-type",
        ]
    );
}

#[test]
fn the_verdicts_on_tosca_2_0_are_the_communitys() {
    let folder = at("corpus/oasis/tosca-2.0");
    let table = std::fs::read_to_string(folder.join("EXPECTED.tsv")).unwrap();
    let verdicts: Vec<(&str, &str)> =
        table.lines().skip(1).map(|line| line.split_once('\t').unwrap()).collect();
    let differs = |(file, verdict): &&(&str, &str)| {
        validate(&folder.join(file)).code != Some(i32::from(*verdict == "invalid"))
    };
    let differing: Vec<&str> = verdicts.iter().filter(differs).map(|(file, _)| *file).collect();
    // Each is listed as valid.
    assert_eq!(
        differing,
        [
            // They import from a folder `../types`, which is not there.
            "examples/s26a.yaml",
            "examples/s27a.yaml",
            // It needs a type from the internet.
            "import-definitions/imports-repository-remote.yaml",
            // It uses a type `Pod`, which the file that it imports does not declare.
            "namespaces/s36.yaml",
            // Its `node_filter` is indented as a node template of its own.
            "node-template/node-template-filter.yaml",
            // It assigns properties that its type, which derives from none, does not declare.
            "profiles/profiles-profile-tree.yaml",
        ]
    );
    assert!(differing.len() * 50 <= verdicts.len());
}

#[test]
fn a_remote_import_holds_when_it_is_mapped() {
    let file = at("corpus/oasis/tosca-2.0/import-definitions/imports-repository-remote.yaml");
    let folder = at("corpus/oasis/tosca-2.0");
    let text = std::fs::read_to_string(&file).unwrap();
    let repository = text.split_whitespace().find(|word| word.starts_with("https://")).unwrap();
    Site::new("")
        .cuelight(&format!(
            "validate '{}' --import-map '{repository}/tests/tosca_2_0={}'",
            file.display(),
            folder.display()
        ))
        .ok();
}

#[test]
fn no_dialect_crashes_the_reader() {
    let files = templates(&at("corpus"));
    assert!(files.len() > 400);
    for file in files {
        let ran = validate(&file);
        assert!(matches!(ran.code, Some(0 | 1)), "{}: {}", file.display(), ran.err);
    }
}

#[test]
fn the_reported_trigger_conditions_fire_as_meant() {
    let text = std::fs::read_to_string(at("background/trigger-conditions.txt")).unwrap();
    let template = &text[text.find("topology_template:").unwrap()..text.find("is not supported").unwrap()];
    let site = Site::new(template);
    site.cuelight("validate service.yaml --strict").ok();
    site.cuelight("deploy service.yaml").ok();
    let decisions: Vec<_> =
        (1..=4).flat_map(|it| site.records(&format!("notify -e event.type{it}"))).collect();
    assert_eq!(
        columns(&decisions, &["trigger", "outcome"]),
        ["t1 fired", "t2 fired", "t3 condition_false", "t4 fired"]
    );
    assert_eq!(decisions[2]["reason"], "state = started, needs != started");
}

#[test]
fn the_faults_of_other_tools_are_absent() {
    let case = |command: &str, name: &str| {
        let site = Site::new("");
        (site.cuelight(&format!("{command} '{}'", at(&format!("cases/{name}.yaml")).display())), site)
    };
    let (ran, site) = case("deploy", "condition-as-list");
    ran.ok();
    assert_eq!(
        columns(&site.records("notify -e check"), &["node", "outcome"]),
        ["ready fired", "busy condition_false"]
    );
    assert_has(&case("validate", "duplicate-node").0.refused(), "`cache`, on lines 5 and 7");
    assert_has(&case("validate", "undeclared-requirement").0.refused(), "did you mean `dependency`?");
    let (ran, site) = case("deploy", "failed-dependency");
    ran.refused();
    let states = ["volume", "database", "unrelated"].map(|node| site.attribute(&format!("{node} state")));
    assert_eq!(states, ["error", "initial", "started"]);
    for (name, output, value) in [
        ("functions-inside-concat", "url", "http://shop.test:8080/"),
        ("operation-without-operations-key", "token", "made"),
    ] {
        let (ran, site) = case("deploy", name);
        ran.ok();
        assert_eq!(site.records("outputs")[0][output]["value"], value);
    }
}

#[test]
fn the_schema_accepts_every_valid_template() {
    let check = crate::support::schema::checker("");
    let mut accepted = 0;
    for file in templates(&at("corpus")) {
        let text = std::fs::read_to_string(&file).unwrap_or_default();
        match check(&text) {
            Ok(None) => accepted += 1,
            Ok(Some(fault)) if text.contains("tosca_definitions_version") => {
                assert_eq!(validate(&file).code, Some(1), "{}: {fault}", file.display())
            }
            _ => {}
        }
    }
    assert!(accepted > 450, "{accepted}");
}
