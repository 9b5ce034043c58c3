//! Compares three accounts: what publishers were told, what operations did, and the history.
//! It uses none of the engine's code, and none of the times that the engine recorded.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::load::{Sent, Told};
use super::rig::Rig;

/// As in `service.yaml`.
const MAX_CONCURRENT: usize = 2;
const ATTEMPTS: usize = 3;
const SPAN: f64 = 8.0;
const RATE: usize = 3;
/// These triggers do not always fire, and decisions that run nothing are only counted.
const COUNTED: [&str; 3] = ["quiet", "cooled", "rated"];
/// `/proc/uptime` counts hundredths of a second.
const RESOLUTION: f64 = 0.02;

pub struct Evidence {
    sent: Vec<Sent>,
    /// By event.
    acts: BTreeMap<String, Vec<Act>>,
    history: Vec<Value>,
}

/// One start of the operation, by its own account.
#[derive(Debug)]
struct Act {
    node: String,
    run: String,
    attempt: usize,
    epoch: u64,
    began: f64,
    ended: Option<f64>,
}

impl Evidence {
    /// Once all is decided and run.
    pub fn gather(rig: &Rig, sent: Vec<Sent>) -> Self {
        rig.wait_until_ready();
        rig.wait_until("all is decided and run", || rig.status()["lag"] == 0 && !rig.has_open_runs());
        rig.wait_until("the nodes that came have gone", || !rig.has_passing_nodes());
        Self::as_it_stands(rig, sent)
    }

    pub fn as_it_stands(rig: &Rig, sent: Vec<Sent>) -> Self {
        let mut acts = BTreeMap::<String, Vec<Act>>::new();
        for line in rig.site.lines("acts") {
            let [word, time, event, node, run, attempt, epoch] =
                line.split(' ').collect::<Vec<_>>().try_into().unwrap();
            let of_event = acts.entry(event.to_owned()).or_default();
            let time = time.parse().unwrap();
            let epoch = epoch.parse().unwrap();
            let attempt = attempt.parse().unwrap();
            if word == "began" {
                of_event.push(Act {
                    node: node.to_owned(),
                    run: run.to_owned(),
                    attempt,
                    epoch,
                    began: time,
                    ended: None,
                });
            } else {
                of_event.iter_mut().rfind(|it| (it.attempt, it.epoch) == (attempt, epoch)).unwrap().ended =
                    Some(time);
            }
        }
        let owner = (0..3).map(|engine| rig.history(engine)).max_by_key(Vec::len);
        Self { sent, acts, history: owner.unwrap() }
    }

    pub fn epochs(&self) -> usize {
        self.acts.values().flatten().map(|it| it.epoch).collect::<BTreeSet<_>>().len()
    }

    pub fn summary(&self) -> String {
        let told = tally(self.sent.iter().map(|it| it.told));
        let runs = tally(self.records("run").map(|it| it["status"].as_str().unwrap()));
        let starts = self.acts.values().flatten().count();
        let retried = self.records("run").filter(|it| it["attempts"].is_array()).count();
        let steps = self.records("run").filter(|it| it["workflow"].is_string()).count();
        format!(
            "events {told:?}; runs {runs:?}, {retried} of them retried and {steps} of them steps of workflows; \
             {} nodes came and went; {starts} starts in {} epochs",
            self.nodes_that_were("removed"),
            self.epochs()
        )
    }

    pub fn violations(&self) -> Vec<String> {
        let mut found = Vec::new();
        self.check_events(&mut found);
        self.check_starts(&mut found);
        self.check_workflows(&mut found);
        self.check_fleet(&mut found);
        self.check_overlaps(&mut found);
        self.check_spacing("cooled", 1, &mut found);
        self.check_spacing("rated", RATE, &mut found);
        // A post that meets a fault is told to come again, and the history notes that.
        let is_expected = |it: &&Value| {
            it["cause"] == "nodes_changed"
                || (it["cause"] == "refused" && it["reason"].to_string().contains("got 503"))
        };
        found.extend(
            self.records("notice")
                .filter(|it| !is_expected(it))
                .map(|it| format!("a notice: {}", it["reason"])),
        );
        found
    }

    pub fn differences_between(&self, rig: &Rig) -> Vec<String> {
        rig.wait_until("the standbys have it all", || {
            rig.status()["standbys"]
                .as_array()
                .is_some_and(|all| all.iter().filter(|it| it["lag"] == 0).count() == 2)
        });
        let first = rig.history(0);
        (1..3)
            .filter(|it| rig.history(*it) != first)
            .map(|it| format!("engine {it} has another history than engine 0"))
            .collect()
    }

    fn records(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.history.iter().filter(move |it| it["kind"] == kind)
    }

    /// Each is decided once if it was stored, and never if it was refused.
    fn check_events(&self, found: &mut Vec<String>) {
        let of_triggers = self.records("run").filter(|it| it["trigger"].is_string());
        let runs = tally(of_triggers.map(|it| it["event"].as_str().unwrap()));
        for Sent { event, trigger, told, .. } in &self.sent {
            let runs = runs.get(&**event).copied().unwrap_or(0);
            let always_fires = !COUNTED.contains(trigger);
            if runs > usize::from(*told != Told::NotStored)
                || (runs == 0 && always_fires && *told == Told::Stored)
            {
                found.push(format!("{event} has {runs} runs, and its publisher was told: {told:?}"));
            }
        }
        for trigger in COUNTED {
            let told =
                |told| self.sent.iter().filter(|it| it.trigger == trigger && it.told == told).count() as u64;
            let decisions = self.records("decision").filter(|it| it["trigger"] == trigger);
            let decided = decisions.map(|it| it["count"].as_u64().unwrap()).sum();
            let least = told(Told::Stored);
            if !(least..=least + told(Told::Nothing)).contains(&decided) {
                found.push(format!("{decided} decisions of {trigger}, for {least} events that were stored"));
            }
        }
    }

    /// Each start is one attempt of a recorded run, and each success really happened.
    fn check_starts(&self, found: &mut Vec<String>) {
        let runs: BTreeMap<_, _> = self.records("run").map(|it| (it["id"].as_str().unwrap(), it)).collect();
        let attempts = |run: &Value| run["attempts"].as_array().map_or(0, Vec::len) + 1;
        for (event, acts) in &self.acts {
            let allowed = if event.starts_with("retried") { ATTEMPTS } else { 1 };
            let distinct: BTreeSet<_> = acts
                .iter()
                .filter(|it| it.run == acts[0].run && it.attempt <= allowed)
                .map(|it| it.attempt)
                .collect();
            if distinct.len() < acts.len() {
                found.push(format!("{event} started twice: {acts:?}"));
            }
            let is_recorded = |act: &&Act| {
                runs.get(&*act.run).is_some_and(|run| run["event"] == **event && act.attempt <= attempts(run))
            };
            found.extend(
                acts.iter()
                    .filter(|it| !is_recorded(it))
                    .map(|act| format!("{event} ran with no record: {act:?}")),
            );
        }
        for run in runs.values() {
            let mut acts = self.acts.get(run["event"].as_str().unwrap()).into_iter().flatten();
            let is_true = match run["status"].as_str().unwrap() {
                // `check_workflows` looks at these.
                _ if run["trigger"] == "staged" => true,
                "succeeded" if run["workflow"] == "stages/settle" => true,
                // It waited for a worker until its node went.
                "cancelled" => {
                    run["trigger"] == "passing"
                        && run["reason"] == "the node was removed"
                        && acts.next().is_none()
                }
                "succeeded" => acts.any(|it| it.attempt == attempts(run) && it.ended.is_some()),
                "interrupted" if run["workflow"] == "stages/settle" => false,
                "interrupted" => run["trigger"] != "retried" || attempts(run) == ATTEMPTS,
                _ => false,
            };
            found.extend((!is_true).then(|| format!("this run is not as it should be: {run}")));
        }
    }

    /// A workflow takes each of its two steps once, whatever happens while it waits, and its caller ends as it does.
    fn check_workflows(&self, found: &mut Vec<String>) {
        let mut steps = BTreeMap::<&str, Vec<&Value>>::new();
        for step in self.records("run").filter(|it| it["workflow"].is_string()) {
            steps.entry(step["event"].as_str().unwrap()).or_default().push(step);
        }
        for caller in self.records("run").filter(|it| it["trigger"] == "staged") {
            let own = steps.remove(caller["event"].as_str().unwrap()).unwrap_or_default();
            let is_right = own.iter().map(|it| &it["workflow"]).eq(["stages/settle", "stages/act"])
                && (caller["status"] == "succeeded") == (own[1]["status"] == "succeeded");
            found.extend((!is_right).then(|| format!("{caller} has the steps {own:?}")));
        }
        found.extend(steps.keys().map(|event| format!("{event} has a workflow that no run called")));
    }

    /// Each event of that trigger has brought one node, and each of those has gone once.
    fn check_fleet(&self, found: &mut Vec<String>) {
        let events = self.records("run").filter(|it| it["trigger"] == "passing").count();
        let [added, removed] = ["added", "removed"].map(|verb| self.nodes_that_were(verb));
        if [added, removed] != [events; 2] || events == 0 {
            found.push(format!("{events} events brought {added} nodes, of which {removed} were removed"));
        }
    }

    /// A notice names the first few, as in `fleet removed passing-1, passing-2 and 7 more: REASON`.
    fn nodes_that_were(&self, verb: &str) -> usize {
        let count = |notice: &Value| {
            let names =
                notice["reason"].as_str()?.strip_prefix(&format!("fleet {verb} "))?.split(':').next()?;
            let more =
                names.split_once(" and ").map_or(0, |it| it.1.trim_end_matches(" more").parse().unwrap());
            Some(names.matches("passing-").count() + more)
        };
        self.records("notice").filter_map(count).sum()
    }

    /// One that was killed counts only at its start.
    fn check_overlaps(&self, found: &mut Vec<String>) {
        let mut acts: Vec<&Act> = self.acts.values().flatten().collect();
        acts.sort_by(|a, b| a.began.total_cmp(&b.began));
        let mut running: Vec<&Act> = Vec::new();
        for act in acts {
            running.retain(|it| it.ended.is_some_and(|end| end > act.began));
            found.extend(
                running
                    .iter()
                    .filter(|it| it.node == act.node)
                    .map(|it| format!("two at once on a node: {it:?} and {act:?}")),
            );
            running.push(act);
            let limited: Vec<_> = running.iter().filter(|it| it.node.starts_with("limited")).collect();
            found.extend(
                (limited.len() > MAX_CONCURRENT).then(|| format!("max_concurrent is exceeded: {limited:?}")),
            );
        }
    }

    /// A firing lies between the sending of its event and the start of its operation. So from the
    /// sending of one to the start of the one `count` later, the guard's span must have passed.
    fn check_spacing(&self, trigger: &str, count: usize, found: &mut Vec<String>) {
        let sent: BTreeMap<_, _> = self.sent.iter().map(|it| (&*it.event, it.time)).collect();
        let fired: Vec<&str> = self
            .records("run")
            .filter(|it| it["trigger"] == trigger)
            .map(|it| it["event"].as_str().unwrap())
            .collect();
        for (earlier, later) in fired.iter().zip(fired.iter().skip(count)) {
            let gap = self.acts.get(*later).map(|acts| acts[0].began - sent[earlier]);
            found.extend(
                gap.filter(|it| *it < SPAN - RESOLUTION)
                    .map(|it| format!("{later} ran {it:.2} s after {earlier}")),
            );
        }
    }
}

fn tally<T: Ord>(items: impl Iterator<Item = T>) -> BTreeMap<T, usize> {
    items.fold(BTreeMap::new(), |mut counts, it| {
        *counts.entry(it).or_default() += 1;
        counts
    })
}
