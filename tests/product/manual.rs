//! The manual's templates, links and command lines, and the schema.

use std::path::PathBuf;

use regex::Regex;

use crate::support::schema::checker;
use crate::support::site::{FLEET, HEAD, Site, guarded};
use crate::support::{ROOT, assert_has};

fn files(pattern: &str) -> Vec<(PathBuf, String)> {
    let listed = Site::new("").run(&format!("ls '{ROOT}'/{pattern}")).ok();
    listed.lines().map(|it| (it.into(), std::fs::read_to_string(it).unwrap())).collect()
}

fn pages() -> Vec<(PathBuf, String)> {
    files("{*.md,docs/*.md,policies/README.md}")
}

fn blocks<'a>(page: &'a str, kind: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |it| it.strip_prefix(kind))
}

#[test]
fn every_whole_template_is_valid_and_fits_the_schema() {
    let (check, mut count) = (checker(""), 0);
    for (path, page) in pages() {
        for template in blocks(&page, "yaml\n").filter(|it| it.starts_with("tosca_definitions_version")) {
            let ran = Site::new(template).cuelight("validate service.yaml");
            assert_eq!(
                (ran.code, check(template).unwrap()),
                (Some(0), None),
                "{}: {}",
                path.display(),
                ran.out
            );
            count += 1;
        }
    }
    assert!(count >= 5, "{count}");
}

#[test]
fn every_command_and_flag_in_a_block_exists() {
    let command = Regex::new(
        r"(?m)^cuelight ([a-z-]+)( (approve|reject|add|remove|get|set|show|retry|cancel))?([^#|;&\n]*)",
    )
    .unwrap();
    let site = Site::new("");
    for (_, page) in pages() {
        for line in blocks(&page, "sh\n").flat_map(|it| command.captures_iter(it)) {
            let help = site
                .cuelight(&format!("{} {} --help", &line[1], line.get(3).map_or("", |it| it.as_str())))
                .ok();
            let is_of_subcommand = help.contains("Commands:");
            for flag in line[4].split_whitespace().filter(|it| it.starts_with("--") && !is_of_subcommand) {
                assert_has(&help, flag);
            }
        }
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let (link, mut broken) = (Regex::new(r"\]\(([\w./-]*)(#[\w-]+)?\)").unwrap(), Vec::new());
    let anchor = |line: &str| {
        let words = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        format!("#{}", words.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), ""))
    };
    for (path, page) in pages() {
        for found in link.captures_iter(&page) {
            let target = if found[1].is_empty() { path.clone() } else { path.with_file_name(&found[1]) };
            let text = std::fs::read_to_string(&target).unwrap_or_default();
            let has_heading = found.get(2).is_none_or(|it| {
                text.lines().any(|line| line.starts_with('#') && anchor(line) == it.as_str())
            });
            broken.extend(
                (!target.exists() || !has_heading).then(|| format!("{}: {}", path.display(), &found[0])),
            );
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn the_schemas_accept_the_examples_and_find_typing_errors() {
    let (templates, tests) = (checker(""), checker("--tests"));
    for (path, text) in files("policies/*/service*.yaml") {
        let fault =
            if path.to_string_lossy().ends_with(".test.yaml") { tests(&text) } else { templates(&text) };
        assert_eq!(fault.unwrap(), None, "{}", path.display());
    }
    let acting = |activity| FLEET.replace("call_operation: Care.work", activity);
    for (template, is_right) in [
        (guarded("rate_limit: { get_input: limit }, mode: shadow"), true),
        (acting("verify: { implementation: own.sh }"), true),
        (guarded("cooldwn: 5 m"), false),
        (guarded("mode: dry"), false),
        (guarded("rate_limit: { count: 1, pre: 1 h }"), false),
        (acting("verify: { condition: up, whithin: 1 m }"), false),
    ] {
        assert_eq!(templates(&format!("{HEAD}{template}")).unwrap().is_none(), is_right, "{template}");
    }
    assert_has(&tests("tests: [ { name: a, steps: [ { expct: [] } ] } ]").unwrap().unwrap(), "expct");
}
