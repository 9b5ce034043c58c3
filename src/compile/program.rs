//! From a template's files to everything that the core reads.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::Context;

use super::{Matcher, TriggerId};
use crate::format::{Bundle, Connection, Decision, NodeRecord, Run};
use crate::graph::{Graph, Names};
use crate::tosca::diagnostics::{Problems, Severity};
use crate::tosca::template::environment::Given;
use crate::tosca::template::{self, Files, Finding, Findings, Origin, ansible, artifacts};
use crate::value::Text;

/// As it is compiled, its graph has only the template's nodes. Whoever adds others does so in a copy.
#[derive(Clone)]
pub struct Program {
    pub graph: Graph,
    pub matcher: Arc<Matcher>,
    pub names: Names,
    pub bundle: Bundle,
    artifacts: BTreeSet<PathBuf>,
    /// The files that its secrets came from, with what each held when it was last looked at.
    secret_files: Arc<Mutex<Vec<(PathBuf, String)>>>,
    pub(super) workflow_definitions: Vec<OnceLock<u32>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Inputs may be missing, and what is valid but unsupported is only a warning.
    Validate,
    /// Every problem is an error.
    ValidateStrictly,
    Run,
}

impl Program {
    /// The program is there unless the findings hold an error.
    pub fn compile(origin: Origin, purpose: Purpose) -> io::Result<(Option<Self>, Findings)> {
        let has_inputs = matches!(origin, Origin::Disk { inputs: Some(_), .. });
        let (fails_from, missing_input) = match purpose {
            Purpose::Validate => (Severity::Ambiguous, has_inputs.then_some(Severity::Error)),
            Purpose::ValidateStrictly => (Severity::Warning, has_inputs.then_some(Severity::Error)),
            Purpose::Run => (Severity::Unsupported, Some(Severity::Error)),
        };
        let is_stored = origin.is_stored();
        let mut files = Files::open(origin)?;
        let mut problems = if is_stored { Problems::default() } else { Problems::with_budget() };
        let mut names = Names::default();
        let service = template::read(&mut files, missing_input, &mut problems);
        let mut graph = Graph::build(service, &mut names, &mut problems);
        let matcher = Arc::new(Matcher::compile(&graph, &mut names, &mut problems));
        graph.service.types.skips_constraints = false;
        let findings = Findings::new(&files, &graph.service, &problems, fails_from);
        let secret_files = Arc::new(Mutex::new(std::mem::take(&mut files.secret_files)));
        let (mut bundle, artifacts) = files.into_parts();
        if !is_stored && purpose == Purpose::Run {
            bundle.scripts = artifacts::hash_scripts(&bundle, &artifacts);
        }
        let workflow_definitions = vec![OnceLock::new(); graph.service.workflows.len()];
        let program = (findings.errors() == 0).then_some(Self {
            graph,
            matcher,
            names,
            bundle,
            artifacts,
            secret_files,
            workflow_definitions,
        });
        Ok((program, findings))
    }

    /// Compiles a template that was accepted before.
    pub fn from_bundle(bundle: Bundle) -> io::Result<Self> {
        Self::from_stored(Origin::Stored(bundle)).map(|(program, _)| program)
    }

    /// The same for an engine, which needs the artifacts that the bundle carries as files.
    pub fn for_running(bundle: Bundle, artifact_caches: &Path) -> anyhow::Result<Self> {
        let artifact_cache = artifacts::cache_artifacts(&bundle, artifact_caches)
            .context("cannot write the template's artifacts")?;
        let (mut program, findings) = Self::from_stored(Origin::Running(bundle, artifact_cache))?;
        // Format 1 has no hashes, so the scripts are recorded as they stand.
        if program.bundle.scripts.is_empty() {
            program.bundle.scripts = artifacts::hash_scripts(&program.bundle, &program.artifacts);
        }
        for Finding { file, line, message, .. } in findings.list.iter().filter(|it| it.is_ambiguous) {
            tracing::warn!("mend the stored template, and reload it: {file}:{line}: {message}");
        }
        Ok(program)
    }

    /// Whether only [`Self::for_running`] would give it all of its inputs.
    pub fn lacks_secrets(&self) -> bool {
        self.graph.service.lacks_secrets
    }

    /// True once for each change of a secret's file. One that cannot be read may be being replaced.
    pub fn has_outdated_secrets(&self) -> bool {
        let mut has_changed = false;
        for (file, known) in self.secret_files.lock().unwrap_or_else(PoisonError::into_inner).iter_mut() {
            if let Ok(text) = Given::File(file.clone()).read()
                && text != *known
            {
                *known = text;
                has_changed = true;
            }
        }
        has_changed
    }

    /// Takes in the nodes that were added at run time. False when the records have none.
    pub fn restore_nodes(program: &mut Arc<Self>, records: &[NodeRecord]) -> bool {
        let has_added = records.iter().any(|it| it.added.is_some() || it.chosen.is_some());
        if has_added {
            Arc::make_mut(program).graph.restore_nodes(records);
        }
        has_added
    }

    /// `troubles` go by policy.
    pub fn connections(&self, troubles: &std::collections::BTreeMap<Text, Text>) -> Vec<Connection> {
        let connection = |(policy, kind): (&Text, &str)| Connection {
            policy: policy.clone(),
            kind: kind.into(),
            trouble: troubles.get(policy).cloned(),
            nodes: self
                .matcher
                .fleets
                .iter()
                .find(|it| it.policy == *policy)
                .map(|it| self.graph.instance_count(it.prototype)),
            waiting: None,
        };
        self.matcher.connections().map(connection).collect()
    }

    /// The bundle with its artifacts, so that an engine on another machine can run it.
    pub fn portable_bundle(&self) -> anyhow::Result<Bundle> {
        let mut bundle = self.bundle.clone();
        if bundle.artifacts.is_none() {
            let mut paths = self.artifacts.clone();
            paths.extend(ansible::travelling_with(&self.graph.service, &self.artifacts)?);
            bundle.artifacts = Some(artifacts::gather(&paths)?);
        }
        Ok(bundle)
    }

    fn from_stored(origin: Origin) -> io::Result<(Self, Findings)> {
        let (program, findings) = Self::compile(origin, Purpose::Run)?;
        match program {
            Some(program) => Ok((program, findings)),
            None => Err(io::Error::other(format!(
                "the stored template has errors:\n{}",
                findings.render_errors()
            ))),
        }
    }

    /// The trigger of a stored run, if that would take the same steps on its node.
    pub fn trigger_of(&self, decision: &Decision, run: &Run) -> Option<TriggerId> {
        let id = self.matcher.find_trigger(&self.graph, &decision.policy, &decision.trigger)?;
        let trigger = &self.matcher.triggers[id];
        let node = self.graph.keyed(&decision.node)?;
        let written = run.steps.iter().filter(|it| !it.is_planned).map(|it| &it.operation);
        let has_same_steps = trigger.action.iter().map(|it| &it.label).eq(written);
        (has_same_steps && trigger.target_set.targets.contains(node) && trigger.lacking(node).is_none())
            .then_some(id)
    }

    #[cfg(test)]
    pub fn from_text(text: &str) -> Arc<Self> {
        Self::from_bundle(Bundle::of_text(text)).unwrap_or_else(|error| panic!("{error}\n{text}")).into()
    }
}
