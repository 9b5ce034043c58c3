//! What `cuelight schema` prints, as an editor would apply it.

use super::site::Site;

/// It gives the fault in a YAML text, if there is one. A text that is no plain YAML has `Err`.
pub fn checker(flags: &str) -> impl Fn(&str) -> Result<Option<String>, serde_yaml::Error> + use<> {
    let mut schemas = boon::Schemas::new();
    let mut compiler = boon::Compiler::new();
    let printed = Site::new("").cuelight(&format!("schema {flags}")).ok();
    compiler.add_resource("urn:schema", serde_json::from_str(&printed).unwrap()).unwrap();
    let index = compiler.compile("urn:schema", &mut schemas).unwrap();
    move |text| Ok(schemas.validate(&serde_yaml::from_str(text)?, index).err().map(|it| format!("{it:#}")))
}
