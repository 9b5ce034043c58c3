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

/// The open runs that need an added node: its own, and those about its relationships.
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
            self.due.extend(graph.is_removed(node).then_some(node));
        }
    }

    pub fn runs_of(&self, node: NodeId) -> Vec<u64> {
        self.runs.range((node, 0)..=(node, u64::MAX)).map(|it| it.1).collect()
    }

    pub fn note_due(&mut self, node: NodeId) {
        self.due.push_back(node);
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
    links.flat_map(|link| [link.source, link.target]).chain([job.node]).filter(|it| it.is_added())
}

impl Core {
    /// Tells both ends of each relationship of a new node. An end that is not up is told when it is deployed.
    pub(in crate::decide) fn wire(&mut self, node: NodeId, request_id: RequestId) {
        let program = self.program.clone();
        for link in program.graph.links(node).chain(program.graph.incoming(node)) {
            if self.lifecycle_states.are_both(link, |it| it.is_up()) {
                for side in [Side::Source, Side::Target] {
                    self.queue_link_operations(
                        link,
                        side,
                        &LinkOperation::deploying(side),
                        ("added", request_id),
                    );
                }
            }
        }
    }

    /// Cancels the leaving node's `queued` runs, and tells the ends that stay. The node itself may be dead.
    pub(in crate::decide) fn unwire(&mut self, node: NodeId, queued: &[u64], request_id: RequestId) {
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
                    ("removed", request_id),
                );
            }
        }
    }

    fn queue_link_operations(
        &mut self,
        link: &Link,
        side: Side,
        operations: &[LinkOperation],
        (event, request_id): (&str, RequestId),
    ) {
        let implemented = operations.iter().filter(|it| self.program.graph.implements(link, **it));
        let tasks: Vec<Task> =
            implemented.map(|it| Task::of_act(link.end(side), Act::Link(link.relationship, *it))).collect();
        if !tasks.is_empty() {
            let event = Some(format!("{ENGINE_EVENTS}node.{event}").into());
            let run = Run { event, ..self.new_run(link.end(side), &tasks) };
            let mut job = Job::new(run, link.end(side), JobKind::Reaction, tasks);
            // A command that owns the instance must see them to their end. To a serving engine, they are left.
            job.request_id = (!self.settings.is_serving).then_some(request_id);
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
