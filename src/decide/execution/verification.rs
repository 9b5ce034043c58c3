//! `verify`. It is judged when it begins, after each write to a value that it has read, and when its time is up.

use super::endings::StepFailure;
use super::jobs::Job;
use crate::decide::Core;
use crate::format::{Status, StepWait};
use crate::graph::{Freshness, Watch};
use crate::tosca::expr::Truth;
use crate::tosca::template::ActivityKind;
use crate::value::spoken_time;

impl Core {
    pub(super) fn begin_verifying(&mut self, job: &mut Job, within: i64) {
        let until = self.heard_time() + within;
        let after_seq = self.next_seq();
        job.run.wait = Some(Box::new(StepWait { until, after_seq, true_since: None }));
    }

    pub(super) fn verify(&mut self, mut job: Box<Job>) {
        let activities = job.task().shared_activity();
        let (Some(ActivityKind::Verify { condition, within, lasting }), Some(&before)) =
            (activities.as_ref().map(|(all, at)| &all[*at].kind), job.run.wait.as_deref())
        else {
            return self.scheduler.put(job);
        };
        // A beginning in the future shows that the clock was set back.
        let since =
            job.run.steps[job.step].started.filter(|it| *it <= self.header.now.wall).unwrap_or_default();
        let freshness = Freshness::new(before.after_seq, since);
        let (truth, mut seen) =
            self.judge_in_run(&job, condition, Some(&freshness)).unwrap_or_else(|why| (Truth::Unknown, why));
        let is_true = truth == Truth::True && !freshness.rests_on_defaults();
        if truth == Truth::True && !is_true {
            seen += ", but only by the template's default";
        }
        let now = self.heard_time();
        let true_since = is_true.then(|| before.true_since.unwrap_or(now));
        if true_since.is_some_and(|since| since + *lasting <= now) {
            job.run.steps[job.step].output = seen.into();
            return self.end_wait(job, Ok(()));
        } else if before.until <= now {
            let why = match true_since {
                Some(since) => {
                    format!("it has held for {} of {}", spoken_time(now - since), spoken_time(*lasting))
                }
                None => seen,
            };
            let why = format!("not met within {}: {why}", spoken_time(*within));
            return self.end_wait(job, Err(StepFailure::new(Status::Failed, why)));
        }
        self.step_waits.remove(&job);
        job.wakes_at = true_since.map_or(before.until, |since| before.until.min(since + *lasting));
        job.watched =
            freshness.into_watched().into_iter().filter_map(|it| self.watch_in_force(&job, it)).collect();
        for (name, _) in &job.watched {
            self.attribute_store.change_log.follow(*name);
        }
        self.step_waits.insert(&job);
        if true_since == before.true_since {
            return self.scheduler.put_unchanged(job);
        }
        job.run.wait = Some(Box::new(StepWait { true_since, ..before }));
        self.scheduler.put(job);
    }

    /// An earlier version of the template has numbers of its own.
    fn watch_in_force(&mut self, job: &Job, (name, entity): Watch) -> Option<Watch> {
        if job.frame.version.is_none() {
            return Some((name, entity));
        }
        let name = self.attributes_of(&job.frame).names[name].clone();
        let entity = match entity {
            Some(entity) => Some(self.in_force(&job.frame, entity)?),
            None => None,
        };
        Some((self.attribute_store.names.intern(name), entity))
    }
}
