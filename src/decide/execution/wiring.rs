//! The relationships' operations that follow when a node comes or goes, and the runs that such a node has.

use std::collections::{BTreeSet, VecDeque};

use foldhash::HashSet;

use super::jobs::{Job, JobKind, Task, TaskKind};
use crate::compile::ENGINE_EVENTS;
use crate::decide::{Core, RequestId};
use crate::format::Run;
use crate::graph::{Act, Graph, Link, LinkOperation};
use crate::tosca::template::{EntityId, NodeId, Side};

pub const NODE_REMOVED: &str = "the node was removed";

/// The open runs that need an added node or relationship. A node is needed by those about its relationships too.
#[derive(Default)]
pub struct AddedNodeRuns {
    runs: BTreeSet<(NodeId, u64)>,
    /// The leaving nodes that may have lost their last run.
    due: VecDeque<NodeId>,
}

impl AddedNodeRuns {
    pub fn enter(&mut self, job: &Job, graph: &Graph) {
        self.runs.extend(added_nodes_of(job, graph).map(|node| (node, job.run.seq)));
    }

    pub fn leave(&mut self, job: &Job, graph: &Graph) {
        for node in added_nodes_of(job, graph) {
            self.runs.remove(&(node, job.run.seq));
            let is_leaving = graph.link_of(node).map_or_else(|| graph.is_removed(node), |it| it.is_leaving);
            self.due.extend(is_leaving.then_some(node));
        }
    }

    pub fn runs_of(&self, node: NodeId) -> Vec<u64> {
        self.runs.range((node, 0)..=(node, u64::MAX)).map(|it| it.1).collect()
    }

    pub fn note_due(&mut self, node: NodeId) {
        self.due.push_back(node);
    }

    /// A relationship goes before its ends, after which it is named.
    pub fn note_due_first(&mut self, relationship: EntityId) {
        self.due.push_front(relationship);
    }

    pub fn next_due(&mut self) -> Option<NodeId> {
        self.due.pop_front()
    }
}

fn added_nodes_of(job: &Job, graph: &Graph) -> impl Iterator<Item = NodeId> {
    let links = job
        .tasks
        .iter()
        .filter(|task| task.subject.is_added())
        .filter_map(|task| graph.link_of(task.subject));
    links
        .clone()
        .map(|link| link.relationship)
        .chain(links.flat_map(|link| [link.source, link.target]))
        .chain([job.node])
        .filter(|it| it.is_added())
}

impl Core {
    /// Tells both ends of each relationship of a new node. An end that is not up is told when it is deployed.
    pub(in crate::decide) fn wire(&mut self, node: NodeId, request_id: Option<RequestId>) {
        for relationship in self.program.graph.relationships_of(node) {
            self.wire_link(relationship, "node.added", request_id);
        }
    }

    pub(in crate::decide) fn wire_link(
        &mut self,
        relationship: EntityId,
        event: &str,
        request_id: Option<RequestId>,
    ) {
        let program = self.program.clone();
        if let Some(link) = program
            .graph
            .link_of(relationship)
            .filter(|it| self.lifecycle_states.are_both(it, |it| it.is_up()))
        {
            for side in [Side::Source, Side::Target] {
                self.queue_link_operations(link, side, &LinkOperation::deploying(side), (event, request_id));
            }
        }
    }

    pub(super) fn wire_what_is_left(&mut self, nodes: &[NodeId]) {
        let graph = &self.program.graph;
        let is_due = |link: &Link, side| {
            graph.implements(link, LinkOperation::Add(side))
                && !self.lifecycle_states.has_done(link, LinkOperation::Add(side))
        };
        let is_left = |link: &&Link| {
            !graph.is_removed(link.source)
                && !graph.is_removed(link.target)
                && (is_due(link, Side::Source) || is_due(link, Side::Target))
        };
        let links = nodes.iter().flat_map(|it| graph.links(*it).chain(graph.incoming(*it)));
        for relationship in links.filter(is_left).map(|it| it.relationship).collect::<BTreeSet<_>>() {
            self.wire_link(relationship, "node.added", None);
        }
    }

    /// For a relationship that is no longer chosen. Where an end is being taken down, that unwires it.
    pub(in crate::decide) fn unwire_link(&mut self, relationship: EntityId) {
        let program = self.program.clone();
        if let Some(link) = program
            .graph
            .link_of(relationship)
            .filter(|it| self.lifecycle_states.are_both(it, |it| it.is_up()))
        {
            for side in [Side::Target, Side::Source] {
                self.queue_link_operations(
                    link,
                    side,
                    &[LinkOperation::Remove(side)],
                    ("relationship.removed", None),
                );
            }
        }
    }

    /// Cancels the leaving node's `queued` runs, and tells the ends that stay. The node itself may be dead.
    pub(in crate::decide) fn unwire(&mut self, node: NodeId, queued: &[u64], request_id: Option<RequestId>) {
        let program = self.program.clone();
        let tasks = queued.iter().filter_map(|seq| self.scheduler.get(*seq)).flat_map(|job| &job.tasks);
        let never_wired: HashSet<(EntityId, Side)> = tasks
            .filter_map(|task| match task.kind {
                TaskKind::Act(Act::Link(relationship, LinkOperation::Add(side))) => {
                    Some((relationship, side))
                }
                _ => None,
            })
            .collect();
        self.cancel_queued(queued, NODE_REMOVED);
        for link in program.graph.links(node).chain(program.graph.incoming(node)) {
            let side = if link.source == node { Side::Target } else { Side::Source };
            let stays = !program.graph.is_removed(link.end(side))
                && self.lifecycle_states.state(link.end(side)).is_up();
            if stays && !never_wired.contains(&(link.relationship, side)) {
                self.queue_link_operations(
                    link,
                    side,
                    &[LinkOperation::Remove(side)],
                    ("node.removed", request_id),
                );
            }
        }
    }

    fn queue_link_operations(
        &mut self,
        link: &Link,
        side: Side,
        operations: &[LinkOperation],
        (event, request_id): (&str, Option<RequestId>),
    ) {
        let implemented = operations.iter().filter(|it| self.program.graph.implements(link, **it));
        let tasks: Vec<Task> =
            implemented.map(|it| Task::of_act(link.end(side), Act::Link(link.relationship, *it))).collect();
        if !tasks.is_empty() {
            let event = Some(format!("{ENGINE_EVENTS}{event}").into());
            let run = Run { event, ..self.new_run(link.end(side), &tasks) };
            let mut job = Job::new(run, link.end(side), JobKind::Reaction, tasks);
            // A command that owns the instance must see them to their end. To a serving engine, they are left.
            job.request_id = request_id.filter(|_| !self.settings.is_serving);
            self.submit(job);
        }
    }

    /// A deployment and the coming of a node may both have asked for it.
    pub(super) fn is_wired_already(&self, task: &Task) -> bool {
        let TaskKind::Act(Act::Link(relationship, operation)) = task.kind else { return false };
        let link = self.program.graph.link_of(relationship).filter(|_| relationship.is_added());
        link.is_some_and(|link| self.lifecycle_states.has_done(link, operation))
    }
}
