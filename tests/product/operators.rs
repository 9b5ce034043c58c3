//! Holds the engine and `docs/operators.md` to `operators.txt`. `UPDATE_OPERATORS=1` writes the page.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::support::ROOT;
use crate::support::site::{HEAD, Site, json_lines};

/// Its name, its type if it is a declared attribute, what the page says of it, and its two samples.
const KINDS: [(&str, Option<&str>, &str, [&str; 2]); 12] = [
    ("missing", None, "A value that is not set, or `null`", ["null", "null"]),
    ("boolean", None, "True or false", ["false", "true"]),
    ("number", None, "A whole number of any size, or a float", ["9", "10"]),
    ("word", None, "Text that spells no other kind", ["\"apple\"", "\"pear\""]),
    ("numeral", None, "Text that spells a number", ["\"9\"", "\"10\""]),
    ("size text", None, "Text that spells a scalar with its unit", ["\"900 MB\"", "\"1 GB\""]),
    ("time text", None, "Text that spells a time", TIMES),
    ("size", Some("scalar-unit.size"), "A declared scalar", ["\"900 MB\"", "\"1 GB\""]),
    ("timestamp", Some("timestamp"), "A declared timestamp", TIMES),
    ("version", Some("version"), "A declared version", ["\"1.9\"", "\"1.10\""]),
    ("list", None, "A list, here of numbers", ["[1,9]", "[9,10]"]),
    ("map", None, "A map, here with numbers", [r#"{"apple":9}"#, r#"{"apple":9,"pear":10}"#]),
];
const TIMES: [&str; 2] = ["\"2030-01-01T02:00:00+02:00\"", "\"2030-01-01T01:00:00Z\""];
const ARITHMETIC: [&str; 5] = ["+", "-", "*", "/", "%"];

const INTRODUCTION: &str = "# Operators and kinds

`temperature != 5` does not fire when a sensor reports `\"unavailable\"`. An operator judges only the pairs of
kinds that its table below has. Every other pair is *unknown*, and an unknown condition never fires.
Where both kinds are declared, `validate` may already refuse the template.

Two texts that both spell numbers, sizes, times or versions are ordered as such, so the labels `\"9\"` and `\"10\"`
are in that order. `=`, `!=` and `in` compare two texts as text, so `\"007\"` is not `\"7\"`. `+Inf` and `-Inf` are
numbers, and `NaN` is not. Beside a scalar, a bare number counts in the smallest whole unit: bytes, seconds, hertz
or bits a second. `in` and the operators on entries judge each entry as `=` does.

In each table a row is the left side and a column is the right side. A cell says what the two are taken as.
This page and a test of every cell are made from [one file](../tests/product/operators.txt).
";

struct Section {
    operators: Vec<&'static str>,
    /// For a left and a right kind, what they are taken as and the results of each operator.
    cells: BTreeMap<(&'static str, &'static str), (&'static str, Vec<&'static str>)>,
}

fn table() -> Vec<Section> {
    let mut sections: Vec<Section> = Vec::new();
    for line in include_str!("operators.txt").lines().filter(|it| !it.is_empty() && !it.starts_with('#')) {
        if let Some(heading) = line.strip_prefix('[') {
            let operators = heading.trim_end_matches(']').split(" | ").collect();
            sections.push(Section { operators, cells: BTreeMap::new() });
            continue;
        }
        let [lefts, rights, taken_as, results] = line.split(" | ").collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        for pair in lefts.split(", ").flat_map(|left| rights.split(", ").map(move |right| (left, right))) {
            assert!([pair.0, pair.1].iter().all(|it| KINDS.iter().any(|kind| kind.0 == *it)), "{line}");
            let cell = (taken_as, results.split(' ').collect());
            assert!(sections.last_mut().unwrap().cells.insert(pair, cell).is_none(), "{line}");
        }
    }
    sections
}

fn key(side: &str, kind: &str) -> String {
    format!("{side}_{}", kind.replace(' ', "_"))
}

/// One trigger on each line, from the third, named by its place among the conditions.
fn template(conditions: &[(usize, &str)]) -> String {
    let declared = KINDS.iter().filter_map(|(name, ty, ..)| Some((name, (*ty)?)));
    let attributes: Value = declared
        .flat_map(|(name, ty)| ["l", "r"].map(|side| (key(side, name), json!({ "type": ty }))))
        .collect();
    let triggers: String = conditions
        .iter()
        .map(|(index, condition)| {
            format!("  t{index}: {{ event: e, action: [], condition: {condition:?} }},\n")
        })
        .collect();
    format!(
        "{HEAD}topology_template: {{ node_templates: {{ n: {{ type: N }} }}, policies: [ p: {{ type: tosca.policies.Root, triggers: {{
{triggers}  }} }} ] }}
node_types: {{ N: {{ attributes: {attributes} }} }}"
    )
}

fn events() -> String {
    let event = |samples: [usize; 2]| {
        let mut data = json!({});
        let mut attributes = json!({});
        for (name, ty, _, values) in KINDS {
            for (side, sample) in ["l", "r"].into_iter().zip(samples) {
                let place = if ty.is_some() { &mut attributes } else { &mut data };
                place[key(side, name)] = serde_json::from_str(values[sample]).unwrap();
            }
        }
        json!({ "event": "e", "data": data, "attributes": { "n": attributes } }).to_string() + "\n"
    };
    [[0, 0], [0, 1], [1, 0], [1, 1]].map(event).concat()
}

#[test]
fn every_operator_judges_the_pairs_in_the_table_and_no_other() {
    let sections = table();
    let mut cases = Vec::new();
    let read = |side, name, ty: Option<&str>| format!("{}{}", ty.map_or("event:", |_| ""), key(side, name));
    for section in &sections {
        for (place, operator) in section.operators.iter().enumerate() {
            for (left, right) in KINDS.iter().flat_map(|left| KINDS.iter().map(move |right| (left, right))) {
                let mut condition =
                    format!("{} {operator} {}", read("l", left.0, left.1), read("r", right.0, right.1));
                if ARITHMETIC.contains(operator) {
                    condition = format!("{condition} = {condition}");
                } else if *operator == "and" {
                    // The index would not visit it for an event with other data.
                    condition = format!("({condition}) or event:l_missing = 1 and 1 > 2");
                }
                cases.push((
                    condition,
                    section.cells.get(&(left.0, right.0)).map_or("????", |it| it.1[place]),
                ));
            }
        }
    }
    let mut conditions: Vec<(usize, &str)> = cases.iter().map(|it| it.0.as_str()).enumerate().collect();
    let mut results = vec![String::new(); cases.len()];
    let site = Site::new("");
    // A refusal of the template is as good as unknown. One run lists only so many.
    loop {
        site.write("service.yaml", template(&conditions));
        let problems = json_lines(&site.cuelight("validate service.yaml --format json").out);
        let errors = problems.iter().filter(|it| it["severity"] == "error");
        let refused: BTreeSet<usize> =
            errors.map(|it| conditions[it["line"].as_u64().unwrap() as usize - 3].0).collect();
        if refused.is_empty() {
            break;
        }
        refused.iter().for_each(|index| results[*index] = "refused".to_owned());
        conditions.retain(|it| !refused.contains(&it.0));
    }
    for decision in site.replay(&events()) {
        let index: usize = decision["trigger"].as_str().unwrap()[1..].parse().unwrap();
        results[index].push(match decision["outcome"].as_str().unwrap() {
            "fired" => 'T',
            "condition_false" => 'F',
            "condition_unknown" => '?',
            other => panic!("{other}"),
        });
    }
    let is_wrong = |((_, wanted), result): &(&(String, &str), String)| {
        result != wanted && !(result == "refused" && *wanted == "????")
    };
    let wrong: Vec<String> = (cases.iter().zip(results).filter(is_wrong))
        .map(|((condition, wanted), result)| format!("{condition}: {result}, not {wanted}"))
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn the_table_has_every_comparison() {
    let source = std::fs::read_to_string(format!("{ROOT}/src/value/constraint.rs")).unwrap();
    let listed: Vec<&str> = table().into_iter().flat_map(|it| it.operators).collect();
    let spellings = source.lines().filter(|it| it.starts_with("        (Self::") && it.ends_with("\"),"));
    let spellings: Vec<Vec<&str>> = spellings.map(|it| it.split('"').collect()).collect();
    assert!(spellings.len() > 20);
    for words in spellings.iter().filter(|it| it[1] != "valid_values") {
        assert!(listed.contains(&words[1]) || listed.contains(&words[3]), "{}", words[1]);
    }
}

#[test]
fn the_manuals_page_is_made_from_the_table() {
    let row = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let mut page = format!("{INTRODUCTION}\n| Kind | Is | Such as |\n| --- | --- | --- |\n");
    for (name, ty, meaning, [sample, _]) in KINDS {
        let sample = if ty.is_some() { sample.trim_matches('"') } else { sample };
        page += &row(vec![name.to_owned(), meaning.to_owned(), format!("`{sample}`")]);
    }
    for Section { operators, cells } in table() {
        let names = KINDS.map(|it| it.0);
        let rights: Vec<&str> =
            names.into_iter().filter(|name| cells.keys().any(|it| it.1 == *name)).collect();
        page += &format!("\n## `{}`\n\n", operators.join("`, `"));
        page += &row([""].iter().chain(&rights).map(|it| it.to_string()).collect());
        page += &row(vec!["---".to_owned(); rights.len() + 1]);
        for left in names.into_iter().filter(|name| cells.keys().any(|it| it.0 == *name)) {
            let taken_as = rights.iter().map(|right| cells.get(&(left, right)).map_or("", |it| it.0));
            page += &row([left].into_iter().chain(taken_as).map(str::to_owned).collect());
        }
    }
    let path = format!("{ROOT}/docs/operators.md");
    if std::env::var_os("UPDATE_OPERATORS").is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == page, "run UPDATE_OPERATORS=1 scripts/test operators");
}
