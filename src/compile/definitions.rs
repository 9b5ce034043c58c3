//! Hashes of what an action or a workflow would run. They tell a stored run that its code was edited,
//! and do not depend on where the files lie or on how many nodes there are.

use std::collections::BTreeSet;
use std::hash::Hasher;
use std::path::Path;
use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3Default;

use super::{Program, TriggerId, operation_for};
use crate::format::Executor;
use crate::tosca::template::{Activity, ActivityKind, EntityId, NodeId, Operation, Parameter};
use crate::value::Table;

impl Program {
    /// Of the scripts and workflows that the trigger calls on this node.
    pub fn code_of(&self, trigger: TriggerId, node: NodeId) -> u32 {
        let work_out = || {
            let mut hash = Xxh3Default::new();
            for activity in self.matcher.triggers[trigger].action.iter() {
                hash.update(&self.code_of_activity(activity, node).to_le_bytes());
            }
            hash.finish() as u32
        };
        // Most nodes of a trigger have the same interfaces, so it is worked out once for the first of them.
        let interfaces = Arc::as_ptr(&self.graph.service.entities[node].interfaces).addr();
        match self.matcher.triggers[trigger].code.get_or_init(|| (interfaces, work_out())) {
            (known, code) if *known == interfaces => *code,
            _ => work_out(),
        }
    }

    /// Of its steps, with the scripts and workflows that those call.
    fn workflow_definition(&self, name: &str) -> Option<u32> {
        let (index, _, workflow) = self.graph.service.workflows.get_full(name)?;
        // Workflows that call each other in a circle do not compile.
        Some(*self.workflow_definitions[index].get_or_init(|| {
            let mut hash = Xxh3Default::new();
            for (name, step) in &workflow.steps {
                let filter = step.filter.as_ref().map(ToString::to_string).unwrap_or_default();
                hash.update(
                    format!("{name} {filter} {:?} {:?}\n", step.on_success, step.on_failure).as_bytes(),
                );
                let mut subjects = self.graph.written_subjects(&step.subjects);
                subjects.extend(self.graph.written_nodes().next().filter(|_| step.subjects.nodes.is_none()));
                for activity in step.activities.iter() {
                    hash.update(activity.label.as_bytes());
                    hash.update(activity.settings().unwrap_or_default().as_bytes());
                    if let Some(inputs) = activity.kind.inputs() {
                        add_inputs(inputs, &mut hash);
                    }
                    let codes: BTreeSet<u64> =
                        subjects.iter().map(|it| self.code_of_activity(activity, *it)).collect();
                    for code in codes {
                        hash.update(&code.to_le_bytes());
                    }
                }
            }
            hash.finish() as u32
        }))
    }

    /// The hash that a file of an operation had when the template was read.
    pub fn script_hash(&self, file: &Path) -> Option<u64> {
        let in_cache =
            self.graph.service.location.artifact_cache.as_ref().and_then(|it| file.strip_prefix(it).ok());
        match in_cache {
            Some(path) => self.bundle.scripts.get(&format!("/{}", path.display())).copied(),
            None => self.bundle.scripts.get(file.to_str()?).copied(),
        }
    }

    fn code_of_activity(&self, activity: &Activity, subject: EntityId) -> u64 {
        match (&activity.kind, activity.kind.workflow_call()) {
            (_, Some(call)) => self.workflow_definition(&call.workflow).unwrap_or_default().into(),
            (ActivityKind::Perform(operation), _) => self.code_of_operation(operation),
            (ActivityKind::Call(call), _) => operation_for(&self.graph.service, subject, call)
                .map_or(0, |(_, it)| self.code_of_operation(it)),
            _ => 0,
        }
    }

    fn code_of_operation(&self, operation: &Operation) -> u64 {
        let mut hash = Xxh3Default::new();
        match &operation.implementation {
            Some(Executor::Process { file } | Executor::Playbook { file }) => match self.script_hash(file) {
                Some(content) => hash.update(&content.to_le_bytes()),
                None => hash.update(file.file_name().unwrap_or_default().as_encoded_bytes()),
            },
            Some(Executor::Nats { subject }) => hash.update(subject.as_bytes()),
            Some(Executor::Webhook { url }) => hash.update(url.as_bytes()),
            Some(Executor::Unsupported { .. } | Executor::Request(_)) | None => return 0,
        }
        add_inputs(&operation.inputs, &mut hash);
        for file in &operation.dependencies {
            hash.update(&self.script_hash(Path::new(&**file)).unwrap_or_default().to_le_bytes());
        }
        hash.finish()
    }
}

fn add_inputs(inputs: &Table<Parameter>, hash: &mut Xxh3Default) {
    for (name, value) in inputs.iter().filter_map(|(name, it)| Some((name, it.value.as_ref()?))) {
        hash.update(format!("{name} {value}\n").as_bytes());
    }
}
