use super::*;

fn plain(text: &str) -> Value {
    match text.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')) {
        Some(items) => Value::List(items.split(", ").map(plain).collect()),
        None => Value::Plain(text.into()),
    }
}

fn judge(ty: &str, value: &str, operator: &str, operand: &str) -> Result<Option<bool>, String> {
    let types = Types::default();
    let ty = TypeId::primitive(ty).unwrap();
    let constraint = Constraint::typed(Operator::named(operator).unwrap(), &plain(operand), ty, &types)?;
    Ok(constraint.holds(&types.fitter().fit_or_say(&plain(value), ty)?))
}

#[test]
fn values_compare_by_their_declared_type() {
    let cases = [
        ("scalar-unit.size", "1 GB", "greater_than", "900 MB", true),
        ("scalar-unit.size", "1.1 gb", "equal", "1100MB", true),
        ("scalar-unit.size", "1 GB", "greater_or_equal", "1 GiB", false),
        ("scalar-unit.time", "90 s", "in_range", "[1m, 1h]", true),
        ("scalar-unit.time", "300 ms", "equal", "0.3 s", true),
        ("scalar-unit.frequency", "123e3 kHz", "less_than", "1 GHz", true),
        ("scalar-unit.bitrate", "1 KBps", "equal", "8 Kbps", true),
        ("version", "1.10", "greater_than", "1.9", true),
        ("float", "1.10", "greater_than", "1.9", false),
        ("version", "1.2", "equal", "1.2.0", true),
        ("version", "1.2.3.beta-4", "less_than", "1.2.3", true),
        ("version", "1.2.3.beta-4", "in_range", "[1.2.3.beta-3, 1.2.3.beta-10]", true),
        ("timestamp", "2030-01-01T02:00:00+02:00", "equal", "2030-01-01", true),
        ("timestamp", "2030-1-1 2:00:00.5 -5", "greater_than", "2030-01-01t07:00:00z", true),
        ("integer", "3", "less_or_equal", "2.5", false),
        ("integer", "60", "greater_than", "50%", true),
        ("integer", "9", "in_range", "[1, UNBOUNDED]", true),
        ("integer", "10", "in_range", "[1, 10]", true),
        ("range", "[2, 5]", "in_range", "[1, 10]", true),
        ("range", "[2, UNBOUNDED]", "in_range", "[1, 10]", false),
        ("boolean", "Yes", "equal", "TRUE", true),
        ("string", "10", "less_than", "9", false),
        ("string", "pear", "less_than", "apple", false),
        ("string", "900 MB", "less_than", "1 GB", true),
        ("string", "1.10", "greater_than", "1.9.3", true),
        ("string", "2030-01-01T02:00:00+02:00", "less_than", "2030-01-01T01:00:00Z", true),
        ("string", "007", "equal", "7", false),
        ("string", "1.0", "valid_values", "[1, 2]", false),
        ("integer", "9223372036854775809", "less_than", "9223372036854775810", true),
        ("integer", "-10000000000000000000001", "less_than", "-10000000000000000000000", true),
        ("integer", "9007199254740993", "greater_than", "9007199254740992.0", true),
        ("float", "+Inf", "greater_than", "90", true),
        ("string", "žluť-1", "pattern", r"[\w.-]{1,255}", true),
        ("string", "žluť!", "pattern", r"[\w.-]{1,255}", false),
        ("string", "a.b", "pattern", r"[\w-.]{1,1000}\Z", true),
        ("string", "žluť", "length", "4", true),
        ("string", "web-1", "pattern", "web|db", false),
        ("string", "web-1", "pattern", r"web-\d+", true),
        ("string", "eu", "valid_values", "[eu, us]", true),
        ("string", r#"{"a": 1}"#, "schema", r#"{"required": ["b"]}"#, false),
        ("string", r#"{"b": 1}"#, "schema", r#"{"required": ["b"]}"#, true),
        ("list", "[a, b]", "equal", "[b, a]", false),
        ("list", "[a, b]", "valid_values", "[c, b, a]", true),
        ("list", "[a, b]", "min_length", "3", false),
        ("map", r#"{"a": 1, "b": 2}"#, "equal", r#"{"b": 2, "a": 1.0}"#, true),
        ("map", r#"{"a": 1}"#, "max_length", "1", true),
        ("any", "900 MB", "less_than", "1 GB", true),
        ("any", "1.10.0", "greater_than", "1.9.0", true),
    ];
    for (ty, value, operator, operand, expected) in cases {
        let verdict = judge(ty, value, operator, operand);
        assert_eq!(verdict, Ok(Some(expected)), "{ty}: {value} {operator} {operand}");
    }
}

#[test]
fn values_without_an_order_give_no_verdict() {
    assert_eq!(judge("version", "1.0.0.a", "less_than", "1.0.0.b"), Ok(None));
    assert_eq!(judge("any", "high", "greater_than", "90"), Ok(None));
}

#[test]
fn what_does_not_fit_is_named() {
    let cases = [
        ("float", "1", "greater_than", "high", "cannot be compared with the text \"high\""),
        ("scalar-unit.size", "1 GB", "equal", "5", "a number and a unit"),
        ("scalar-unit.size", "1 GB", "equal", "5 s", "cannot be compared"),
        ("boolean", "true", "less_than", "false", "does not apply"),
        ("integer", "1", "in_range", "[9, 1]", "lower bound comes first"),
        ("string", "a", "pattern", "a)(b", "regular expression"),
        ("string", "a", "schema", r#"{"$ref": "file:///schema.json"}"#, "valid JSON Schema"),
        ("integer", "1.5", "equal", "1", "is not an integer"),
        ("float", "NaN", "equal", "1", "is not a float"),
        ("timestamp", "01/02/2030", "equal", "2030-01-01", "year first"),
    ];
    for (ty, value, operator, operand, expected) in cases {
        let error = judge(ty, value, operator, operand).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn json_is_read_by_the_declared_type() {
    let types = Types::default();
    assert_eq!(types.fitter().fit_json("\"97\"", TypeId::INTEGER), Ok(Value::Int(97)));
    assert_eq!(types.fitter().fit_json("97.0", TypeId::INTEGER), Ok(Value::Int(97)));
    assert_eq!(types.fitter().fit_json("1.10", TypeId::VERSION).unwrap().to_string(), "1.10");
    assert!(types.fitter().fit_json("5", TypeId::STRING).unwrap_err().contains("quotes"));
}

#[test]
fn scanning_event_data_reads_what_parsing_it_does() {
    let path: [super::Text; 2] = ["a".into(), "0".into()];
    for (text, expected) in [
        (r#"{"z":{"a":[0]},"a":[1],"\u0061":[2]}"#, Some(Value::Int(2))),
        (r#"{"a":[-9223372036854775809]}"#, Some(Value::BigInt("-9223372036854775809".into()))),
        (r#"{"a":[100000000000000000001]}"#, Some(Value::BigInt("100000000000000000001".into()))),
        (r#"{"a":[1,"\ud83d",1e999]}"#, Some(Value::Int(1))),
        (r#"{"a":[null]}"#, None),
        (r#"{"a":[1]} and more"#, None),
        ("plain text", None),
    ] {
        let data = super::EventData::new(text);
        (0..6).for_each(|_| assert_eq!(data.at(&path), expected, "{text}"));
    }
}

#[test]
fn json_from_outside_keeps_its_digits_and_survives_half_an_emoji() {
    let big = r#"{"a":[10000000000000000000001,-9223372036854775809,9223372036854775809,0.5]}"#;
    assert_eq!(Value::from_event_data(big).to_string(), big);
    let cut = Value::from_event_data(r#"{"text":"full \ud83d","\ud83d":1e999,"level":"page"}"#);
    assert_eq!(cut.at(&["level".into()]), Some(&Value::text("page")));
    assert!(cut.at(&["text".into()]).unwrap().to_string().starts_with("full \u{fffd}"));
}

#[test]
fn json_respells_no_unquoted_value() {
    let written = plain("[1.10, 007, 0x1F, 12e3, 1.0, 0.5, 12, True, 12345678901234567890123]");
    assert_eq!(
        written.to_string(),
        r#"["1.10","007","0x1F","12e3",1.0,0.5,12,true,12345678901234567890123]"#
    );
}
