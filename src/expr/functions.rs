//! YAML values and function calls as expressions.

use super::{Formula, Function, Kind, Reference};
use crate::source::{Problems, nearest};
use crate::value::{Text, Value};
use crate::yaml::{self, Node};

const MAX_PATH_LENGTH: usize = 64;
const FUNCTIONS: [&str; 10] = [
    "get_input",
    "get_property",
    "get_attribute",
    "get_nodes_of_type",
    "get_artifact",
    "get_operation_output",
    "concat",
    "join",
    "token",
    "$event",
];

/// Whether the node is a function call, as opposed to a map that is data.
pub fn is_call(node: &Node) -> bool {
    call_in(node).is_some()
}

pub fn read_value(node: &Node, problems: &mut Problems) -> Formula {
    let kind = match &node.kind {
        yaml::Kind::Null => Kind::Value(Value::Null),
        yaml::Kind::Plain(text) => Kind::Value(Value::Plain(text.clone())),
        yaml::Kind::Quoted(text) => Kind::Value(Value::Text(text.clone())),
        yaml::Kind::List(items) => Kind::Call(Function::List, read_values(items.iter(), problems)),
        yaml::Kind::Map(pairs) => match call_in(node) {
            Some((name, argument)) => read_call(name, argument, problems),
            None => {
                warn_of_misspelt_call(pairs, problems);
                let parts = pairs.iter().flat_map(|(key, value)| [key, value]);
                Kind::Call(Function::Map, read_values(parts, problems))
            }
        },
    };
    Formula { span: node.span, kind }
}

fn read_values<'a>(nodes: impl IntoIterator<Item = &'a Node>, problems: &mut Problems) -> Vec<Formula> {
    nodes.into_iter().map(|node| read_value(node, problems)).collect()
}

fn call_in(node: &Node) -> Option<(&'static str, &Node)> {
    let [(key, argument)] = node.pairs()? else { return None };
    let name = &**key.text()?;
    let name = FUNCTIONS.iter().find(|known| **known == name || name.strip_prefix('$') == Some(known))?;
    // `{ token: abc }` is a credential, not a call.
    let is_data = matches!(*name, "token" | "join") && argument.items().is_none();
    (!is_data).then_some((name, argument))
}

fn warn_of_misspelt_call(pairs: &[(Node, Node)], problems: &mut Problems) {
    if let [(key, _)] = pairs
        && let Some(name) = key.text().filter(|name| name.starts_with('$') || name.len() > 5)
        && let Some(meant) = nearest(name, FUNCTIONS).filter(|it| name.starts_with('$') || it.len() > 6)
    {
        let message = format!("`{name}` is no function, so this is a map; did you mean `{meant}`?");
        problems.warning(key.span, message);
    }
}

fn read_call(name: &str, argument: &Node, problems: &mut Problems) -> Kind<Reference> {
    let arguments = match argument.items() {
        Some(items) => items,
        None if argument.is_null() => &[],
        None => std::slice::from_ref(argument),
    };
    // Keys are names up to the first one that is computed; from there on they are an index.
    let path: Vec<Text> = arguments.iter().map_while(|it| it.text().cloned()).collect();
    let computed = &arguments[path.len()..];
    let is_list = argument.items().is_some();
    let base = match (name, path.as_slice(), arguments.len()) {
        ("concat", ..) if is_list => return Kind::Call(Function::Concat, read_values(arguments, problems)),
        ("join", _, 1 | 2) => return Kind::Call(Function::Join, read_values(arguments, problems)),
        ("token", _, 3) => return Kind::Call(Function::Token, read_values(arguments, problems)),
        _ if arguments.len() > MAX_PATH_LENGTH => {
            problems.error(argument.span, format!("over the limit of {MAX_PATH_LENGTH} keys in a path"));
            return Kind::Unset;
        }
        ("$event", ..) => Kind::Event(path),
        ("get_input", [_, ..], _) => Kind::Read(Reference::Input(path)),
        ("get_nodes_of_type", [class], 1) => Kind::Read(Reference::NodesOfType(class.clone())),
        ("get_property", [entity, rest @ ..], _) if !rest.is_empty() => {
            Kind::Read(Reference::Property(entity.clone(), rest.to_vec()))
        }
        ("get_attribute", [entity, rest @ ..], _) if !rest.is_empty() => {
            Kind::Read(Reference::Attribute(entity.clone(), rest.to_vec()))
        }
        ("get_artifact" | "get_operation_output", ..) => {
            problems.unsupported(argument.span, format!("`{name}` is not supported"));
            return Kind::Unset;
        }
        _ => {
            problems.error(argument.span, format!("`{name}` takes {}", usage(name)));
            return Kind::Unset;
        }
    };
    if computed.is_empty() {
        return base;
    }
    let mut parts = vec![Formula { span: argument.span, kind: base }];
    parts.extend(read_values(computed, problems));
    Kind::Call(Function::Index, parts)
}

fn usage(name: &str) -> &'static str {
    match name {
        "concat" => "a list of values",
        "join" => "a list and, if wanted, a delimiter",
        "token" => "a text, its separators and an index",
        "get_input" => "the name of an input",
        "get_nodes_of_type" => "the name of a node type",
        _ => "an entity and a name, such as [ SELF, port ]",
    }
}
