//! Inputs from `CUELIGHT_INPUT_<NAME>`, and from the file that `CUELIGHT_INPUT_<NAME>_FILE` names.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::text::read_text;

const PREFIX: &str = "CUELIGHT_INPUT_";
pub const FILE_SUFFIX: &str = "_FILE";
const MAX_SIZE: usize = 1 << 20;

pub enum Given {
    Text(String),
    File(PathBuf),
}

/// In any letter case. An empty one counts as unset.
pub fn input_variables() -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os().filter(|(name, value)| {
        !value.is_empty() && name.to_string_lossy().to_uppercase().starts_with(PREFIX)
    })
}

pub fn variable_of(input: &str) -> String {
    let spelled =
        input.chars().map(|it| if it.is_ascii_alphanumeric() { it.to_ascii_uppercase() } else { '_' });
    PREFIX.chars().chain(spelled).collect()
}

impl Given {
    /// `others` are the names of the template's other inputs.
    pub fn find<'a>(input: &str, mut others: impl Iterator<Item = &'a str>) -> Result<Option<Self>, String> {
        let own = variable_of(input);
        let mut found = Vec::new();
        for (name, value) in input_variables() {
            let name = name.to_string_lossy().to_uppercase();
            if name == own {
                found.push((
                    name,
                    Self::Text(value.into_string().map_err(|_| format!("{own} is not UTF-8 text"))?),
                ));
            } else if name.strip_suffix(FILE_SUFFIX) == Some(&own) {
                found.push((name, Self::File(value.into())));
            }
        }
        let Some((name, given)) = found.pop() else { return Ok(None) };
        if let Some((second, _)) = found.pop() {
            return Err(format!("both {second} and {name} are set; keep one"));
        }
        let is_meant = |other: &&str| {
            [Some(&*name), name.strip_suffix(FILE_SUFFIX)].contains(&Some(&variable_of(other)))
        };
        match others.find(is_meant) {
            Some(other) => Err(format!("{name} could be for `{input}` or for `{other}`; rename one of them")),
            None => Ok(Some(given)),
        }
    }

    pub fn read(&self) -> Result<String, String> {
        let file = match self {
            Self::Text(text) => return Ok(text.clone()),
            Self::File(file) => file,
        };
        let text =
            read_text(file, MAX_SIZE).map_err(|cause| format!("cannot read {}: {cause}", file.display()))?;
        // An editor ends a line, but a key of several lines needs its last line's end.
        match text.trim_end_matches(['\r', '\n']) {
            "" => Err(format!("{} is empty", file.display())),
            lines if lines.contains('\n') => Ok(text.replace("\r\n", "\n")),
            line => Ok(line.to_owned()),
        }
    }
}
