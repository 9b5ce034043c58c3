//! The triggers and clauses of one template that its tests have exercised.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::compile::Program;
use crate::format::{Explanation, Outcome, Verdict};
use crate::value::Text;

/// By policy and trigger.
#[derive(Default)]
pub struct Coverage(BTreeMap<(Text, Text), Exercised>);

#[derive(Default)]
struct Exercised {
    has_fired: bool,
    /// By their place in the template.
    clauses: BTreeMap<(u32, u32), (String, BTreeSet<Verdict>)>,
}

#[derive(Serialize)]
pub struct Untested {
    pub trigger: String,
    pub clause: Option<String>,
    /// What it never did: `evaluated`, `fired`, `true` or `false`.
    pub never: String,
}

impl Coverage {
    pub(super) fn note(&mut self, Explanation { decision, condition, .. }: &Explanation) {
        let exercised = self.0.entry((decision.policy.clone(), decision.trigger.clone())).or_default();
        exercised.has_fired |= decision.run.is_some() || decision.outcome == Outcome::Shadow;
        let mut clauses: Vec<_> = condition.iter().collect();
        while let Some(clause) = clauses.pop() {
            clauses.extend(clause.parts.iter().rev());
            if clause.value.is_some() {
                exercised
                    .clauses
                    .entry(clause.place)
                    .or_insert_with(|| (clause.text.clone(), BTreeSet::new()))
                    .1
                    .insert(clause.verdict);
            }
        }
    }

    /// A clause is exercised once it has been true and has been false.
    pub fn gaps(&self, program: &Program) -> Vec<Untested> {
        let mut gaps = Vec::new();
        for trigger in &program.matcher.triggers {
            let policy = program.graph.name_of(trigger.policy);
            let mut add = |clause: Option<&String>, never: String| {
                gaps.push(Untested {
                    trigger: format!("{policy}/{}", trigger.name),
                    clause: clause.cloned(),
                    never,
                });
            };
            let Some(exercised) = self.0.get(&(policy.clone(), trigger.name.clone())) else {
                add(None, "evaluated".to_owned());
                continue;
            };
            if !exercised.has_fired {
                add(None, "fired".to_owned());
            }
            for (text, verdicts) in exercised.clauses.values() {
                [Verdict::True, Verdict::False]
                    .iter()
                    .filter(|it| !verdicts.contains(it))
                    .for_each(|it| add(Some(text), it.to_string()));
            }
        }
        gaps
    }
}
