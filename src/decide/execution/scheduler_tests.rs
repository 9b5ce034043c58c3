use index_vec::Idx;

use super::jobs::{Job, JobKind};
use super::scheduler::Scheduler;
use crate::format::EngineTime;
use crate::tosca::template::NodeId;

const START: EngineTime = EngineTime(0);

fn queue(scheduler: &mut Scheduler, seq: u64, node: usize, change: impl FnOnce(&mut Job)) {
    let run = serde_json::json!({
        "id": "", "status": "queued", "node": "", "steps": [], "seq": seq, "time": "1970-01-01T00:00:00Z", "depth": 0
    });
    let mut job = Job::new(
        serde_json::from_value(run).unwrap(),
        NodeId::from_usize(node),
        JobKind::Reaction,
        Vec::new(),
    );
    change(&mut job);
    scheduler.put(job);
    scheduler.enqueue(seq);
    scheduler.wake(NodeId::from_usize(node), START);
}

/// With one worker, and each job ending at once.
fn order(scheduler: &mut Scheduler, now: EngineTime) -> Vec<u64> {
    scheduler.release_holds(now);
    let next = || {
        let mut job = scheduler.next(1, now)?;
        assert!(scheduler.next(1, now).is_none(), "there is only one worker");
        scheduler.vacate(&mut job, now);
        Some(job.run.seq)
    };
    std::iter::from_fn(next).collect()
}

#[test]
fn nodes_take_turns_and_a_job_that_has_begun_goes_first_on_its_node() {
    let mut scheduler = Scheduler::default();
    for (seq, node) in [(1, 0), (2, 0), (3, 1)] {
        queue(&mut scheduler, seq, node, |_| {});
    }
    queue(&mut scheduler, 4, 0, |job| job.run.started = Some(job.run.time));
    assert_eq!(order(&mut scheduler, START), [4, 3, 1, 2]);
    assert_eq!(scheduler.waiting(), [0, 0]);
}

#[test]
fn a_backoff_keeps_its_node_and_goes_with_its_job() {
    for (is_cancelled, at_once, later) in [(false, vec![3], vec![1, 2]), (true, vec![3, 2], vec![])] {
        let mut scheduler = Scheduler::default();
        queue(&mut scheduler, 1, 0, |job| job.run.retry_at = Some(START + 500));
        for (seq, node) in [(2, 0), (3, 1)] {
            queue(&mut scheduler, seq, node, |_| {});
        }
        if is_cancelled {
            let job = scheduler.take(1).unwrap();
            scheduler.dequeue(&job, START);
        }
        assert_eq!((order(&mut scheduler, START), order(&mut scheduler, START + 500)), (at_once, later));
    }
}

#[test]
fn nothing_starts_while_it_is_stopping() {
    let mut scheduler = Scheduler::default();
    queue(&mut scheduler, 1, 0, |_| {});
    scheduler.set_stopping(true);
    assert_eq!(order(&mut scheduler, START), [0; 0]);
    scheduler.set_stopping(false);
    assert_eq!(order(&mut scheduler, START), [1]);
}
