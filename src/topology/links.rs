//! Finds the node that meets each requirement.

use foldhash::HashMap;

use super::{Graph, Link};
use crate::expr::{Reference, Scope, Truth};
use crate::source::{Problems, Span};
use crate::template::{ClassId, NodeId, Requirement, Service, WantedCapability};
use crate::value::{Text, Value};

/// Requirements that ask for the same thing are searched for once.
type Searches = HashMap<(Option<ClassId>, Option<WantedCapability>, Option<Span>), Vec<NodeId>>;

impl Graph {
    pub(super) fn link(&mut self, problems: &mut Problems) {
        let mut searches = Searches::default();
        for source in self.nodes() {
            let mut links = Vec::new();
            for requirement in &self.service.nodes[source].requirements {
                let target = match requirement.node {
                    Some(named) => Some(self.check_named(requirement, named, problems)),
                    None => self.search(requirement, source, &mut searches, problems),
                };
                let Some(target) = target else { continue };
                self.ends.insert(requirement.relationship, (source, target));
                links.push(Link {
                    requirement: requirement.name.clone(),
                    target,
                    capability: self.offered(requirement, target).cloned(),
                    relationship: requirement.relationship,
                    span: requirement.span,
                });
            }
            self.links.push(links);
        }
    }

    fn offered(&self, requirement: &Requirement, node: NodeId) -> Option<&Text> {
        let mut capabilities = self.service.class_of(node).capabilities.iter();
        let found = match requirement.capability.as_ref()? {
            WantedCapability::Named(wanted) => capabilities.find(|(name, _)| *name == wanted),
            WantedCapability::OfClass(wanted) => {
                capabilities.find(|(_, own)| self.service.derives(**own, *wanted))
            }
        };
        found.map(|(name, _)| name)
    }

    fn check_named(&self, requirement: &Requirement, target: NodeId, problems: &mut Problems) -> NodeId {
        let (service, name) = (&self.service, self.service.name_of(target));
        if self.offered(requirement, target).is_some() || service.is_faulty(target) {
            return target;
        }
        match &requirement.capability {
            Some(WantedCapability::Named(wanted)) => {
                let hint = problems.suggest(wanted, service.class_of(target).capabilities.keys());
                problems.error(requirement.span, format!("`{name}` has no capability `{wanted}`{hint}"));
            }
            Some(WantedCapability::OfClass(wanted)) => {
                let wanted = &service.classes[*wanted].name;
                problems.warning(requirement.span, format!("`{name}` has no capability of type {wanted}"));
            }
            None => {}
        }
        target
    }

    fn search(
        &self,
        requirement: &Requirement,
        source: NodeId,
        searches: &mut Searches,
        problems: &mut Problems,
    ) -> Option<NodeId> {
        let service = &self.service;
        let fits = |node: &NodeId| {
            let candidate = Candidate { service, node: Some(*node) };
            requirement.node_class.is_none_or(|class| service.derives(service.entities[*node].class, class))
                && (requirement.capability.is_none() || self.offered(requirement, *node).is_some())
                && requirement
                    .filter
                    .as_ref()
                    .is_none_or(|it| it.judge(&candidate, &mut Vec::new()) == Truth::True)
        };
        let key = (
            requirement.node_class,
            requirement.capability.clone(),
            requirement.filter.as_ref().map(|it| it.span),
        );
        // Three are enough to tell none, one and several apart once the source is left out.
        let found = searches.entry(key).or_insert_with(|| self.nodes().filter(fits).take(3).collect());
        let mut others = found.iter().copied().filter(|node| *node != source);
        let first = others.next();
        let name = &requirement.name;
        match (first, others.next()) {
            (None, _) => {
                problems.warning(requirement.span, format!("no node meets the requirement `{name}`"))
            }
            (Some(first), Some(_)) => {
                let message =
                    format!("several nodes meet `{name}`; the first, `{}`, is taken", service.name_of(first));
                problems.warning(requirement.span, message);
            }
            _ => {}
        }
        first
    }
}

/// What a node filter sees. Links do not exist yet, so only constants and inputs have a value.
struct Candidate<'a> {
    service: &'a Service,
    node: Option<NodeId>,
}

impl Scope<Reference> for Candidate<'_> {
    fn read(&self, reference: &Reference) -> Option<Value> {
        let service = self.service;
        match reference {
            Reference::Input(path) => {
                let (name, rest) = path.split_first()?;
                service.inputs.get(name)?.value.as_ref()?.at(rest).cloned()
            }
            Reference::Named(path) => {
                let entity = &service.entities[self.node?];
                let name = match path.as_slice() {
                    [capability, name] => {
                        format!("{}.{name}", service.capability_called(entity.class, capability)?)
                    }
                    _ => path.join("."),
                };
                let formula = entity.property(&service.classes[entity.class], &name)?;
                formula.evaluate(&Candidate { service, node: None }).ok()
            }
            _ => None,
        }
    }
}
