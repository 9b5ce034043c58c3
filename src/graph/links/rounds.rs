//! The order in which requirements are met: one whose expression looks at relationships waits for
//! the requirements that may make those. It never sees its own.

use foldhash::{HashMap, HashSet};

use super::Need;
use crate::graph::Graph;
use crate::tosca::diagnostics::Problems;
use crate::tosca::expr::{Formula, Kind, Query, Reference};
use crate::tosca::template::{Candidates, ClassId, NodeId, Requirement, TypeKind};
use crate::value::{Table, Text};

const MAX_ROUNDS: usize = 16;

/// Relationships that an expression looks at. `None` is any.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Interest {
    source: Option<NodeId>,
    class: Option<ClassId>,
    requirement: Option<Text>,
}

/// What expressions look at themselves, and the fields and groups through which they may see more.
#[derive(Default)]
struct Mentions {
    interests: HashSet<Interest>,
    names: HashSet<Text>,
}

/// Requirements that say the same, on any number of nodes.
struct Batch {
    needs: Vec<Need>,
    sources: HashSet<NodeId>,
    interests: HashSet<Interest>,
}

impl Graph {
    pub(super) fn rounds(&self, open: Vec<Need>, problems: &mut Problems) -> Vec<Vec<Need>> {
        let mut alike: Table<Vec<Need>> = Table::default();
        for need in open {
            let requirement = self.requirement(need);
            let formulas: Vec<String> = formulas(requirement).map(Formula::to_string).collect();
            let class = self.service.entities[requirement.relationship].class;
            alike
                .entry(format!("{} {class:?} {formulas:?}", requirement.name).into())
                .or_default()
                .push(need);
        }
        if alike.len() < 2 {
            return alike.into_values().collect();
        }
        let behind_names = self.mentions_by_name();
        let mut waiting: Vec<Batch> =
            alike.into_values().map(|needs| self.batch(needs, &behind_names)).collect();
        let mut rounds = Vec::new();
        while !waiting.is_empty() {
            let mut makers: HashMap<&Interest, Vec<usize>> = HashMap::default();
            let mut waits = |own: usize, interest| {
                // Two are enough to find one that is another.
                let find = || {
                    (0..waiting.len()).filter(|it| self.may_make(&waiting[*it], interest)).take(2).collect()
                };
                makers.entry(interest).or_insert_with(find).iter().any(|maker| *maker != own)
            };
            let verdicts: Vec<bool> = waiting
                .iter()
                .enumerate()
                .map(|(own, it)| it.interests.iter().any(|it| waits(own, it)))
                .collect();
            let (later, now): (Vec<_>, Vec<_>) =
                waiting.into_iter().zip(verdicts).partition(|(_, waits)| *waits);
            waiting = later.into_iter().map(|(batch, _)| batch).collect();
            if now.is_empty() || rounds.len() == MAX_ROUNDS {
                self.report_stuck(waiting.iter().chain(now.iter().map(|it| &it.0)), now.is_empty(), problems);
                break;
            }
            let mut round: Vec<Need> = now.into_iter().flat_map(|(batch, _)| batch.needs).collect();
            round.sort_unstable();
            rounds.push(round);
        }
        rounds
    }

    fn report_stuck<'a>(
        &self,
        batches: impl Iterator<Item = &'a Batch>,
        is_cycle: bool,
        problems: &mut Problems,
    ) {
        let needs: Vec<Need> = batches.map(|batch| batch.needs[0]).take(10).collect();
        let label = |need: &Need| format!("{}.{}", self.name_of(need.0), self.requirement(*need).name);
        let labels = needs.iter().map(label).collect::<Vec<_>>().join(", ");
        let fault = if is_cycle {
            "define each other".to_owned()
        } else {
            format!("build on others past the limit of {MAX_ROUNDS} levels")
        };
        problems.error(self.requirement(needs[0]).span, format!("these selections {fault}: {labels}"));
    }

    fn may_make(&self, batch: &Batch, interest: &Interest) -> bool {
        let requirement = self.requirement(batch.needs[0]);
        interest.requirement.as_ref().is_none_or(|name| *name == requirement.name)
            && interest.class.is_none_or(|class| {
                self.service.derives(self.service.entities[requirement.relationship].class, class)
            })
            && interest.source.is_none_or(|source| batch.sources.contains(&source))
    }

    fn batch(&self, needs: Vec<Need>, behind_names: &HashMap<Text, Mentions>) -> Batch {
        let mut all = Mentions::default();
        formulas(self.requirement(needs[0])).for_each(|formula| self.gather(formula, &mut all));
        let mut unvisited: Vec<Text> = all.names.iter().cloned().collect();
        while let Some(name) = unvisited.pop() {
            if let Some(more) = behind_names.get(&name) {
                all.interests.extend(more.interests.iter().cloned());
                unvisited.extend(more.names.iter().filter(|it| all.names.insert((*it).clone())).cloned());
            }
        }
        Batch { sources: needs.iter().map(|need| need.0).collect(), needs, interests: all.interests }
    }

    fn mentions_by_name(&self) -> HashMap<Text, Mentions> {
        let service = &self.service;
        let fields =
            service.classes.iter().flat_map(|class| class.properties.iter().chain(&class.attributes));
        let defaults = fields.filter_map(|(name, field)| Some((name, &**field.default.as_ref()?)));
        let assigned = service
            .entities
            .iter()
            .flat_map(|it| it.properties.iter().chain(&it.attributes))
            .map(|(name, it)| (name, &**it));
        let members = service.selections.iter().map(|it| (self.name_of(it.owner), &it.formula));
        let mut by_name: HashMap<Text, Mentions> = HashMap::default();
        for (name, formula) in
            defaults.chain(assigned).chain(members).filter(|(_, it)| it.as_value().is_none())
        {
            // A path names a capability's field without the capability.
            for name in [name.clone(), name.rsplit('.').next().unwrap_or(name).into()] {
                self.gather(formula, by_name.entry(name).or_default());
            }
        }
        by_name
    }

    fn gather(&self, formula: &Formula, mentions: &mut Mentions) {
        let class = |name: &Formula| {
            self.service.type_names.find(TypeKind::Relationship, name.as_text()?, name.span.file)
        };
        formula.walk(&mut |part| match (&part.kind, part.as_query()) {
            (Kind::Read(Reference::Named(path), _), _) => {
                self.gather_path(&path.iter().collect::<Vec<_>>(), false, mentions)
            }
            (_, Some((query @ (Query::Follow | Query::Property | Query::Attribute), words))) => {
                self.gather_path(
                    &words.iter().filter_map(Formula::as_text).collect::<Vec<_>>(),
                    query == Query::Follow,
                    mentions,
                );
            }
            (_, Some((Query::Outgoing | Query::Incoming, condition))) => {
                let class = condition
                    .iter()
                    .flat_map(Formula::conjuncts)
                    .find_map(Formula::demanded_type)
                    .and_then(class);
                mentions.interests.insert(Interest { class, ..Interest::default() });
            }
            (_, Some((Query::HasRelationship, [source, name, _]))) => {
                let source =
                    if let Some((Query::FromNode, [name])) = source.as_query() { name } else { source };
                let source = source.as_text().and_then(|name| self.written_node_named(name));
                mentions.interests.insert(Interest { source, class: class(name), requirement: None });
            }
            (_, Some((Query::GroupMembers, [group]))) => {
                match group.as_query().map_or(group, |(_, named)| named.first().unwrap_or(group)).as_text() {
                    Some(name) => drop(mentions.names.insert(name.clone())),
                    None => mentions.names.extend(self.service.groups.keys().cloned()),
                }
            }
            _ => {}
        });
    }

    fn gather_path(&self, words: &[&Text], ends_at_entity: bool, mentions: &mut Mentions) {
        let is_requirement =
            |name: &str| self.node_samples.iter().any(|it| self.declares_relationship(*it, name));
        let is_other = |name: &str| {
            self.node_samples
                .iter()
                .map(|it| self.service.class_of(*it))
                .any(|it| it.capabilities.contains_key(name) || it.properties.contains_key(name))
        };
        for (at, word) in words.iter().enumerate() {
            let requirement = match &***word {
                "RELATIONSHIP" => {
                    words.get(at + 1).filter(|next| is_requirement(next)).map(|it| (*it).clone())
                }
                "HOST" => Some("host".into()),
                _ if (ends_at_entity || at + 1 < words.len()) && is_requirement(word) && !is_other(word) => {
                    Some((*word).clone())
                }
                _ => {
                    mentions.names.insert((*word).clone());
                    continue;
                }
            };
            mentions.interests.insert(Interest { requirement, ..Interest::default() });
        }
    }

    /// As a requirement, or as a property that makes relationships.
    pub(in crate::graph) fn declares_relationship(&self, node: NodeId, name: &str) -> bool {
        let class = self.service.class_of(node);
        class.requirements.contains_key(name)
            || class.properties.get(name).is_some_and(|it| it.relationship.is_some())
    }
}

fn formulas(requirement: &Requirement) -> impl Iterator<Item = &Formula> {
    let selection =
        if let Candidates::Selection(formula) = &requirement.candidates { Some(formula) } else { None };
    selection.into_iter().chain(&requirement.filters).map(|it| &**it)
}
