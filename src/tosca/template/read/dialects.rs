//! Other tools' keys in a trigger. None has a sure meaning here, so each is refused with the
//! standard way to say it.

use super::Reader;
use super::shapes::Named;

const AS_CONDITION: &str = "write it into the condition, as in `constraint: \"cpu > 50\"`";
const ADVICE: [(&str, &str); 11] = [
    ("metric", AS_CONDITION),
    ("metrics", AS_CONDITION),
    ("meter_name", AS_CONDITION),
    ("threshold", AS_CONDITION),
    ("comparison_operator", AS_CONDITION),
    ("granularity", "write `period`"),
    ("aggregation_method", "write `method`"),
    ("resource_type", "name a node type in `target_filter: { node: … }`"),
    ("implementation", "give only the event's name, as in `event: cpu.high`, and have the monitor send it"),
    ("actions", "write `action`, as a list of activities such as `- call_operation: Standard.start`"),
    ("event_name", "write `event`"),
];

impl Reader<'_> {
    /// Reports a key that is not among those `known`.
    pub(super) fn foreign_key(&mut self, key: Named<'_>, known: &[&str]) {
        match ADVICE.iter().find(|(name, _)| **name == **key.name) {
            Some((name, advice)) => {
                self.problems.error(key.span, format!("`{name}` is another tool's key; {advice}"))
            }
            None => self.problems.unknown(key.span, "key", key.name, known),
        }
    }
}
