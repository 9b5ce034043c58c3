//! A node that was deployed or adopted before its template was scaled becomes the instance `NAME_0`.

use foldhash::HashMap;

use crate::format::{Addition, Changes, ChosenLink, Entry, LifecycleState, StateEntry};
use crate::graph::Graph;
use crate::value::Text;

/// Renames such nodes in the whole stored state. Returns what must be stored for that.
pub fn rename_to_first_instances(state: &mut Changes, graph: &Graph) -> Changes {
    let mut renamed = HashMap::default();
    let mut stored = Changes::default();
    let is_active = state.header.is_active;
    for record in state.nodes.iter_mut().filter(|it| it.added.is_none()) {
        let Some(scaled) = graph.prototype_named(&record.node).and_then(|it| graph.service.scaled_with(it))
        else {
            continue;
        };
        if is_active || record.lifecycle_state != LifecycleState::Absent {
            record.added =
                Some(Addition { template: record.node.clone(), index: Some(0), ..Addition::default() });
            renamed.insert(record.node.clone(), Text::from(format!("{}_0", record.node)));
            let template = graph.name_of(scaled.prototype).clone();
            stored.state_entries.push(StateEntry::Scaled { template, next: 1, is_populated: true }.kept());
        }
    }
    if renamed.is_empty() {
        return stored;
    }
    // It is also that of a relationship, as `source/requirement/target`.
    let rename = |key: &mut Text| {
        let part = |(at, it): (usize, &str)| {
            renamed.get(it).filter(|_| at != 1).map_or(it.to_owned(), Text::to_string)
        };
        let new = Text::from(key.split('/').enumerate().map(part).collect::<Vec<_>>().join("/"));
        Some(std::mem::replace(key, new)).filter(|old| old != key)
    };
    for record in &mut state.nodes {
        let Some(old) = rename(&mut record.node) else { continue };
        if let [source, requirement, target] =
            record.node.split('/').map(Text::from).collect::<Vec<_>>().as_slice()
        {
            let [source, requirement, target] = [source, requirement, target].map(Text::clone);
            record.chosen = Some(Box::new(ChosenLink {
                source,
                requirement,
                target,
                repeat: 0,
                number: 0,
                is_leaving: false,
            }));
        }
        stored.forgotten.push(old);
        stored.nodes.push(record.clone());
    }
    for record in &mut state.attributes {
        if let Some(old) = rename(&mut record.node) {
            stored.forgotten.push(old);
            stored.attributes.push(record.clone());
        }
    }
    for (key, entry) in &mut state.state_entries {
        if let Some(own) = entry
            && own.nodes_mut().into_iter().filter_map(rename).count() > 0
        {
            stored.state_entries.extend([(key.clone(), None), own.clone().kept()]);
            *key = own.clone().kept().0;
        }
    }
    for row in &mut state.history {
        match &mut row.entry {
            Entry::Decision(decision) => drop(rename(&mut decision.node)),
            Entry::Run(run) => {
                let subject = run.parent.iter_mut().filter_map(|it| it.subject.as_mut());
                let relationships = run.steps.iter_mut().filter_map(|it| it.relationship.as_mut());
                subject.chain(relationships).chain([&mut run.node]).for_each(|it| drop(rename(it)));
            }
            Entry::Notice(_) => {}
        }
    }
    state.state_entries.extend(
        stored.state_entries.iter().filter(|it| matches!(it.1, Some(StateEntry::Scaled { .. }))).cloned(),
    );
    stored
}
