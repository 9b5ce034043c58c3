//! `cuelight schema`.

use anyhow::Result;
use clap::Args;
use serde_json::{Map, Value as Json, json};

use super::Succeeded;
use super::output::Printer;

#[derive(Args)]
pub struct Schema {
    /// Print the schema of test files instead
    #[arg(long)]
    tests: bool,
}

impl Schema {
    pub fn run(self, out: &mut Printer) -> Result<Succeeded> {
        let schema =
            if self.tests { serde_yaml::from_str(include_str!("tests.yaml"))? } else { of_templates()? };
        out.line(format_args!("{schema:#}")).map(|()| true)
    }
}

/// The properties of Cuelight's own policies come from their types, so the two cannot differ.
fn of_templates() -> Result<Json> {
    let mut schema: Json = serde_yaml::from_str(include_str!("template.yaml"))?;
    let types: Json = serde_yaml::from_str(include_str!("../../../policies/cuelight-types.yaml"))?;
    let mut names = vec![json!("tosca.policies.Root")];
    let mut cases = Vec::new();
    for (name, definition) in types["policy_types"].as_object().into_iter().flatten() {
        names.push(json!(name));
        cases.push(json!({
            "if": { "required": ["type"], "properties": { "type": { "const": name } } },
            "then": { "properties": { "properties": of_properties(definition, &types) } },
        }));
    }
    schema["definitions"]["policy"]["properties"]["type"]["examples"] = names.into();
    schema["definitions"]["policy"]["allOf"] = cases.into();
    Ok(schema)
}

fn of_properties(definition: &Json, types: &Json) -> Json {
    let mut properties = Map::new();
    for (name, property) in definition["properties"].as_object().into_iter().flatten() {
        let kind = property["type"].as_str().unwrap_or_default();
        let choices = &property["constraints"][0]["valid_values"];
        let parts = &types["data_types"][kind];
        // Any value may also be a function, such as `get_input`.
        let mut schema = match (choices.is_array(), parts["properties"].is_object()) {
            (true, _) => json!({ "anyOf": [{ "enum": choices }, { "type": "object" }] }),
            (_, true) => {
                json!({ "anyOf": [of_properties(parts, types), { "$ref": "#/definitions/function" }] })
            }
            _ => json!({}),
        };
        schema["description"] = property.get("description").unwrap_or(&json!(kind)).clone();
        properties.insert(name.clone(), schema);
    }
    json!({ "properties": properties, "additionalProperties": false })
}
