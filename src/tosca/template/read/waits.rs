//! The activities that wait: for a time, for a condition, or for a person.

use super::Reader;
use super::early::Indexes;
use super::shapes::Named;
use crate::tosca::expr::is_call;
use crate::tosca::template::{Activity, ActivityKind};
use crate::tosca::yaml::Node;
use crate::value::{brief, parse_duration, spoken_time};

const LONGEST_WAIT_MS: u128 = 30 * 86_400_000;
const USUAL_APPROVAL_MS: i64 = 3_600_000;

impl Reader<'_> {
    pub(super) fn wait(&mut self, entry: Named<'_>) -> Option<Activity> {
        let length = self.milliseconds(entry.body, "wait", 0)?;
        Some(Activity::new(
            format!("wait {}", spoken_time(length)),
            entry.body.span,
            ActivityKind::Wait(length),
        ))
    }

    pub(super) fn verify(&mut self, entry: Named<'_>) -> Option<Activity> {
        if entry.body.pairs().is_none() {
            self.expected("a map such as `{ condition: \"healthy\", within: 2 m }`", entry.body);
            return None;
        }
        self.check_keys(entry.body, &["condition", "within", "for"]);
        let condition = self.require(entry, "condition").map(|it| (it.span, self.syntax(it).clause(it)));
        let within = self.require(entry, "within").and_then(|it| self.milliseconds(it, "within", 1));
        let lasting = entry.body.get("for").map_or(Some(0), |it| self.milliseconds(it, "for", 0));
        let (span, condition) = condition?;
        let within = within?;
        let lasting = lasting?;
        // An input with no value stands for no time in particular.
        let is_written_out = |key: &str| entry.body.get(key).is_some_and(|it| it.text().is_some());
        if lasting >= within && (is_written_out("within") || within > 1) {
            let message = "`for` counts towards `within`, so it must be shorter, or this could never succeed";
            self.problems.error(entry.body.get("for").map_or(span, |it| it.span), message);
        }
        let label = format!("verify {}", brief(&condition.as_written()));
        Some(Activity::new(label, span, ActivityKind::Verify { condition, within, lasting }))
    }

    pub(super) fn approve(&mut self, entry: Named<'_>) -> Option<Activity> {
        self.check_keys(entry.body, &["within", "to", "text"]);
        let to = self.text_at(entry.body, "to").cloned();
        let text = entry.body.get("text").map(|it| self.syntax(it).interpolation(it));
        let within = entry
            .body
            .get("within")
            .map_or(Some(USUAL_APPROVAL_MS), |it| self.milliseconds(it, "within", 1))?;
        Some(Activity::new("approve", entry.span, ActivityKind::Approve { within, to, text }))
    }

    /// A time that is written out, or that an input gives. In a validation, an input may have no value.
    pub(super) fn milliseconds(&mut self, node: &Node, key: &str, least: u128) -> Option<i64> {
        let written = match is_call(node) {
            true => {
                self.early_value(node, Indexes::default()).map_or(format!("{least} ms"), |it| it.to_string())
            }
            false => node.text().map(|it| it.to_string()).unwrap_or_default(),
        };
        let length = parse_duration(&written).map(|it| (it.as_micros() + 500) / 1_000);
        match length.filter(|it| *it >= least) {
            Some(length @ ..=LONGEST_WAIT_MS) => return Some(length as i64),
            Some(_) => self.problems.error(node.span, "over the limit of 30 d for a wait"),
            None if least > 0 => {
                self.problems.error(node.span, format!("`{key}` is a time above 0, such as `5 m`"))
            }
            None => self.problems.error(node.span, format!("`{key}` is a time, such as `30 s`")),
        }
        None
    }
}
