//! Maps of inputs, which people fill with passwords and other text that YAML may misread.

use super::Node;
use crate::tosca::diagnostics::Problems;

/// A password that begins with `#` or `&` would be cut, or give way to the input's default.
pub fn check_inputs(text: &str, inputs: &Node, problems: &mut Problems) {
    for (key, value) in inputs.pairs().unwrap_or_default() {
        let line = text.get(key.span.end as usize..).and_then(|it| it.lines().next()).unwrap_or_default();
        let word = line.trim_start_matches([':', ' ', '\t']).split([' ', '\t']).next().unwrap_or_default();
        let is_scalar = value.is_null() || value.text().is_some();
        let taken_for = match word.split_at_checked(1) {
            Some(("#", rest)) if value.is_null() && !rest.is_empty() => "a `#` here for a comment",
            Some(("&", name)) if is_scalar && !text.contains(&format!("*{name}")) => {
                "a `&` here for an anchor"
            }
            _ => continue,
        };
        problems.ambiguous(key.span, format!("YAML takes {taken_for}; put the whole value in quotes"));
    }
}
