//! The examples in `docs/functions.md`.

use crate::support::site::{Site, timeline};
use crate::support::{ROOT, assert_has};

const PAGE: &str = include_str!("../../docs/functions.md");

fn blocks(kind: &'static str) -> impl Iterator<Item = &'static str> {
    PAGE.split("```").filter_map(move |block| block.strip_prefix(kind))
}

/// What `query` prints for text, or the same through an attribute of the node for YAML.
fn result_of(node: Option<&str>, expression: &str) -> String {
    let site = Site::new("");
    let shop = std::fs::read_to_string(format!("{ROOT}/policies/shop/service.yaml")).unwrap();
    site.write("care.sh", "");
    site.write("data.json", blocks("json\n").next().unwrap());
    site.write("expression", expression);
    let ran = if expression.starts_with("{ $") {
        let target = node.unwrap_or("front");
        let action = format!("[ show: {{ implementation: work.sh, inputs: {{ it: {expression} }} }} ]");
        let triggers = format!("{{ show: {{ event: show, action: {action} }} }}");
        site.write(
            "service.yaml",
            format!("{shop}    - show: {{ type: Upkeep, targets: [ {target} ], triggers: {triggers} }}\n"),
        );
        site.write("work.sh", "echo \"$it\" >shown");
        site.run("{ cuelight deploy service.yaml --adopt; cuelight notify -e show -n data.json; } >/dev/null; cat shown")
    } else {
        site.write("service.yaml", shop);
        let node = node.map(|it| format!("--node {it}")).unwrap_or_default();
        site.cuelight(&format!("query \"$(cat expression)\" --template service.yaml -n data.json {node}"))
    };
    if ran.code == Some(0) { ran.out } else { ran.err }.trim().to_owned()
}

#[test]
fn every_example_gives_what_the_page_shows() {
    let mut wrong = Vec::new();
    for example in blocks("text\n").flat_map(str::lines) {
        let (written, shown) = example.split_once("  →  ").unwrap();
        let on_node = written
            .split_once(": ")
            .filter(|(node, _)| node.chars().all(|it| it.is_alphanumeric() || it == '_'));
        let result =
            on_node.map_or_else(|| result_of(None, written), |(node, rest)| result_of(Some(node), rest));
        let is_right = shown
            .strip_prefix("error: ")
            .map_or(result == shown, |cause| result.starts_with("error") && result.contains(cause));
        wrong.extend((!is_right).then(|| format!("{example}\n{result}\n")));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn every_condition_over_time_has_the_outcome_that_the_page_shows() {
    let shop = std::fs::read_to_string(format!("{ROOT}/policies/shop/service.yaml")).unwrap();
    let beats =
        [8, 6, 2].map(|it| format!(r#""event":"beat","attributes":{{"orders":{{"free":"{it} GB"}}}}"#));
    let envelopes =
        timeline(&[(0, &beats[0]), (80, &beats[1]), (100, &beats[2]), (120, r#""event":"show""#)]);
    for (condition, outcome) in
        blocks("condition\n").flat_map(str::lines).map(|it| it.split_once("  →  ").unwrap())
    {
        let condition =
            if condition.starts_with('{') { condition.to_owned() } else { format!("{condition:?}") };
        let triggers = format!("{{ show: {{ event: show, action: [], condition: {condition} }} }}");
        let site = Site::new(&format!(
            "{shop}    - show: {{ type: Upkeep, targets: [ orders ], triggers: {triggers} }}\n"
        ));
        site.write("care.sh", "");
        assert_eq!(site.replay(&envelopes).pop().unwrap()["outcome"], outcome, "{condition}");
    }
}

#[test]
fn every_function_and_operator_has_a_section_with_an_example() {
    let read = |file: &str| std::fs::read_to_string(format!("{ROOT}/src/{file}")).unwrap();
    let functions = read("tosca/expr/signatures.rs");
    let operators = read("value/constraint.rs");
    let first_string = |rest: &'_ str| rest.split('"').nth(1).unwrap().to_owned();
    let rows = functions.split(" row(").skip(2).map(first_string);
    let spellings = operators
        .split("        (Self::")
        .skip(1)
        .filter(|it| it.lines().next().unwrap().ends_with("\"),"))
        .map(first_string);
    let names: Vec<String> = rows.chain(spellings).collect();
    assert!(names.len() > 60, "{names:?}");
    for name in names {
        let section = PAGE.split("\n### ").find(|it| it.starts_with(&format!("`${name}`")));
        assert_has(section.unwrap_or_else(|| panic!("no section for {name}")), "  →  ");
    }
}
