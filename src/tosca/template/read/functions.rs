//! The definitions of custom functions. They are checked, and their calls too, but never run.

use super::Reader;
use super::shapes::Named;
use crate::tosca::yaml::Node;

const SIGNATURE_KEYS: [&str; 5] = ["arguments", "optional_arguments", "variadic", "result", "implementation"];

impl Reader<'_> {
    /// Notes how many arguments each takes, which is needed before any value is read.
    pub(super) fn declare_functions(&mut self, section: Option<&Node>) {
        for function in self.entries(section) {
            self.check_keys(function.body, &["signatures", "description", "metadata"]);
            let is_refinement = self.functions.contains_key(function.name);
            let signatures = if is_refinement {
                function.body.get("signatures")
            } else {
                self.require(function, "signatures")
            };
            for signature in self.items(signatures) {
                self.check_keys(signature, &SIGNATURE_KEYS);
                let [needed, optional] =
                    ["arguments", "optional_arguments"].map(|key| self.items(signature.get(key)));
                let most = if self.flag(signature, "variadic") == Some(true) {
                    usize::MAX
                } else {
                    needed.len() + optional.len()
                };
                self.functions.entry(function.name.clone()).or_default().push(needed.len()..=most);
                self.function_parts.extend(
                    needed.iter().chain(optional).chain(signature.get("result")).cloned().map(Part::Schema),
                );
                self.function_parts
                    .extend(signature.get("implementation").cloned().map(Part::Implementation));
            }
        }
    }

    /// Checks what names a type, once those are known.
    pub(super) fn check_functions(&mut self) {
        for part in std::mem::take(&mut self.function_parts) {
            match part {
                Part::Schema(schema) => drop(self.schema(&schema, 0)),
                Part::Implementation(node) => {
                    let primary = node.get("primary").unwrap_or(&node);
                    self.artifact(Named {
                        name: &"implementation".into(),
                        span: primary.span,
                        body: primary,
                    });
                }
            }
        }
    }
}

pub enum Part {
    Schema(Node),
    Implementation(Node),
}
