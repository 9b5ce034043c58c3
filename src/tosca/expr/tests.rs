//! Random trees, printed as text and written as YAML, and read back.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::*;
use crate::tosca::diagnostics::Problems;
use crate::tosca::yaml;

const WORDS: [&str; 16] = [
    "a",
    "my-port",
    "CAPABILITY",
    "RELATIONSHIP",
    "0",
    "ALL",
    "x.y",
    "two words",
    "it's",
    "`",
    "not",
    "true",
    "is_a",
    "ž",
    "event",
    "1x",
];
const LITERALS: [&str; 12] = [
    "1",
    "-2",
    "0.5",
    "1.10.3",
    "1e3",
    "100 gb",
    "10 bits/s",
    "50%",
    "true",
    "0x1f",
    "2030-01-31",
    "UNBOUNDED",
];
const ANY_COUNT: [&str; 9] =
    ["sum", "product", "concat", "union", "intersection", "average", "min", "max", "join"];
const ONE: [&str; 5] = ["count", "length", "round", "floor", "ceil"];
const TWO: [&str; 3] = ["difference", "quotient", "remainder"];
const SELECTIONS: [&str; 4] = ["nodes", "groups", "outgoing_relationships", "incoming_relationships"];
const NO_ARGUMENTS: [&str; 5] =
    ["$self", "$node_index", "$value", "$outgoing_relationships", "$any_handler_failed"];

fn call(name: &str, arguments: &[String]) -> String {
    format!("{{ ${name}: [ {} ] }}", arguments.join(", "))
}

fn quoted(text: &str) -> String {
    serde_json::to_string(text).unwrap()
}

/// The YAML of an expression. In the place of a condition a string would be text to parse.
fn written() -> impl Strategy<Value = String> {
    let word = || select(&WORDS[..]).prop_map(quoted);
    let leaf = prop_oneof![
        word(),
        select(&LITERALS[..]).prop_map(str::to_owned),
        select(&NO_ARGUMENTS[..]).prop_map(str::to_owned),
        (select(&["event", "get_input", "self", "from_node", "from_group", "value"][..]), vec(word(), 1..4))
            .prop_map(|(name, words)| call(name, &words)),
        word().prop_map(|group| call("group_members", &[group])),
    ];
    leaf.prop_recursive(4, 24, 3, move |value| {
        let operator = select(Operator::names().filter(|it| *it != "length").collect::<Vec<_>>());
        let test =
            (operator, value.clone(), value.clone()).prop_map(|(name, a, b)| call(name, &[a, b])).boxed();
        let condition =
            prop_oneof![test.clone(), value.clone().prop_filter("a call", |it| it.starts_with("{ $"))]
                .boxed();
        let start = prop_oneof![Just("SELF".to_owned()), value.clone()];
        prop_oneof![
            test,
            word()
                .prop_map(|name| call("not", &[format!("{{ {name}: [ less_than: 5 ] }}")]))
                .prop_filter("no keyword", |it| !it.contains("\"not\"")),
            (select(&["and", "or", "not"][..]), vec(condition.clone(), 1..4))
                .prop_map(|(name, parts)| call(name, &parts)),
            vec(condition.clone(), 2).prop_map(|parts| call("xor", &parts)),
            (select(&SELECTIONS[..]), condition).prop_map(|(name, it)| call(name, &[it])),
            (
                select(&ANY_COUNT[..]),
                vec(value.clone().prop_filter("no name", |it| !it.starts_with('"')), 1..3)
            )
                .prop_map(|(name, parts)| call(name, &parts)),
            (select(&ONE[..]), value.clone()).prop_map(|(name, it)| call(name, &[it])),
            (select(&TWO[..]), vec(value.clone(), 2)).prop_map(|(name, parts)| call(name, &parts)),
            (
                select(&["get_property", "get_attribute"][..]),
                start,
                vec(prop_oneof![3 => word(), 1 => value.clone()], 1..4)
            )
                .prop_map(|(name, start, words)| call(name, &[vec![start], words].concat())),
            (value.clone(), word()).prop_map(|(entity, name)| call("is_a", &[entity, name])),
            (value.clone(), word(), value.clone())
                .prop_map(|(a, name, b)| call("has_relationship", &[a, name, b])),
            vec(value.clone(), 0..3).prop_map(|items| format!("[ {} ]", items.join(", "))),
            (word(), value).prop_map(|(key, it)| format!("{{ {key}: {it} }}")),
        ]
    })
}

/// The whole tree, without its places in the file.
fn shape(formula: &Formula) -> String {
    let head = match &formula.kind {
        Kind::Read(reference, _) => format!("{reference:?}"),
        Kind::Call(function, _) => format!("{function:?}"),
        Kind::Test(test) => format!("{:?}", test.operator),
        Kind::All(_) => "All".to_owned(),
        Kind::Any(_) => "Any".to_owned(),
        Kind::Not(_) => "Not".to_owned(),
        leaf => format!("{leaf:?}"),
    };
    format!("{head}({})", formula.parts().map(shape).collect::<Vec<_>>().join(", "))
}

fn read(source: &str) -> Result<Formula, TestCaseError> {
    let mut problems = Problems::default();
    let node = yaml::parse(source, 0, &mut problems).unwrap();
    let formula =
        Syntax { dialect: Dialect { needs_dollar: true, functions: None, source }, problems: &mut problems }
            .value(&node);
    prop_assert_eq!(problems.iter().next(), None, "{}", source);
    Ok(formula)
}

fn read_text(text: &str) -> Result<Formula, TestCaseError> {
    read(&format!("$expr: {}", quoted(text)))
}

#[test]
fn a_tree_from_yaml_is_the_same_when_printed_as_text_and_read_back() {
    let config =
        Config { cases: 3000, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&written(), |yaml| {
        let formula = read(&yaml)?;
        let text = formula.to_string();
        prop_assert_eq!(shape(&read_text(&text)?), shape(&formula), "{}", text);
        Ok(())
    });
    outcome.unwrap();
}

/// Sums and conditions with both spellings made here, so that the printer has no part in it.
fn in_both_syntaxes() -> impl Strategy<Value = (String, String)> {
    let number = prop_oneof![
        (0..100u8).prop_map(|it| (it.to_string(), it.to_string())),
        select(&["cpu", "my-load"][..])
            .prop_map(|name| (format!("{{ $get_attribute: [ $self, {name} ] }}"), format!(".:{name}"))),
        Just(("{ $event: [ a, 0 ] }".to_owned(), "event:a[0]".to_owned())),
    ];
    let binary = |names: &'static [(&str, &str)], side: BoxedStrategy<(String, String)>| {
        (select(names), side.clone(), side)
            .prop_map(|((name, sign), a, b)| (call(name, &[a.0, b.0]), format!("({} {sign} {})", a.1, b.1)))
    };
    let signs = &[("sum", "+"), ("difference", "-"), ("product", "*"), ("quotient", "/"), ("remainder", "%")];
    let amount = number.prop_recursive(3, 8, 2, move |side| binary(signs, side));
    let test = binary(
        &[("equals", "=="), ("greater_than", ">"), ("less_or_equal", "less_or_equal")],
        amount.boxed(),
    );
    test.prop_recursive(3, 8, 2, move |part| {
        prop_oneof![
            binary(&[("and", "&"), ("or", "|"), ("and", "and"), ("or", "||")], part.clone()),
            part.clone().prop_map(|(yaml, text)| (call("not", &[yaml]), format!("!{text}"))),
            part.prop_map(|(yaml, text)| (
                call("greater_than", &[call("count", &[call("nodes", &[yaml])]), "0".into()]),
                format!("(count(nodes({text})) > 0)")
            )),
        ]
    })
}

#[test]
fn the_yaml_and_text_forms_agree() {
    let config =
        Config { cases: 1000, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&in_both_syntaxes(), |(yaml, text)| {
        prop_assert_eq!(shape(&read_text(&text)?), shape(&read(&yaml)?));
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn operators_bind_as_people_expect() {
    for (text, bracketed) in [
        ("a | b & !c = 1 + 2 * -d", "a | (b & !(c = (1 + (2 * (0 - d)))))"),
        ("a - b - c / d / e", "(a - b) - ((c / d) / e)"),
        ("a > 50% and b % 2 = 7 % 4", "(a > (50%)) & ((b % 2) = ((7) % (4)))"),
        ("5 in [5] or 2 GB contains a-b", "((5) in [5]) | ((2 GB) contains `a-b`)"),
        (".CAPABILITY:machine:machine-type", "get_attribute(., CAPABILITY, machine, machine-type)"),
    ] {
        assert_eq!(shape(&read_text(text).unwrap()), shape(&read_text(bracketed).unwrap()), "{text}");
    }
}
