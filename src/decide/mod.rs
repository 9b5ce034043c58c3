//! The decision core: inputs and the time go in; changes, decisions and steps to start come out.
//! It does no I/O and reads no clock, so a live engine and a simulation decide alike.
//!
//! Call [`Core::apply`] with the time and any other inputs, then [`Core::take`]. Nothing in the batch may
//! be acted on before its commit is stored.

mod chains;
mod channels;
mod deferred;
mod error;
mod evaluate;
mod execution;
mod fleets;
mod graph_replica;
mod guards;
mod input;
mod masking;

pub mod payloads;
mod reload;
mod reports;
mod restore;
mod troubles;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use strum::VariantArray;

pub use evaluate::envelopes::Arrival;
pub use evaluate::seen::StoredIds;
pub use evaluate::trace::{Observations, TraceOptions};
pub use execution::preview::PlannedStep;
pub use fleets::{FleetSummary, KnownNode};
pub use graph_replica::GraphReplica;
pub use input::Input;
pub use reports::RequestId;
pub use restore::{ReadyState, Stored};

use crate::compile::Program;
pub use crate::format::Settings;
use crate::format::{
    Cause, Commit, EngineTime, Entry, Header, Outcome, Reply, Report, StateChange, StepOrder,
};
use crate::graph::{Addresses, AttributeStore, Reads, View};
use crate::value::Text;
use error::CommandError;

/// For a thread that runs a core: as much as the main thread has, for the deepest expression.
pub const STACK_BYTES: usize = 8 << 20;

pub struct Core {
    /// As it was compiled, and with the nodes that have been added since.
    template: Arc<Program>,
    program: Arc<Program>,
    earlier_versions: execution::versions::EarlierVersions,
    added_node_runs: execution::wiring::AddedNodeRuns,
    fleets: fleets::Fleets,
    channels: channels::Channels,
    redeployments: execution::redeployments::Redeployments,
    /// By policy.
    troubles: std::collections::BTreeMap<Text, Text>,
    settings: Settings,
    header: Header,
    attribute_store: AttributeStore,
    lifecycle_states: execution::lifecycle_states::LifecycleStates,
    active_deployment: Option<execution::deployment::ActiveDeployment>,
    workflows: execution::workflows::Workflows,
    join_barriers: execution::join_barriers::JoinBarriers,
    /// When set, steps are noted here instead of being run.
    preview: Option<execution::preview::Preview>,
    seen: evaluate::seen::SeenIds,
    spooled: evaluate::spooled::SpooledFirings,
    decision_log: evaluate::decision_log::DecisionLog,
    scheduler: execution::scheduler::Scheduler,
    reports: reports::Reports,
    raised: VecDeque<evaluate::triggers::InternalEvent>,
    causation_depths: chains::CausationDepths,
    run_groups: execution::run_groups::RunGroups,
    scratch: evaluate::triggers::Scratch,
    deferred: deferred::Deferred,
    guards: guards::Guards,
    waiting_runs: guards::WaitingRuns,
    step_waits: execution::step_waits::StepWaits,
    serial_runs: execution::serial_runs::SerialRuns,
    pauses: guards::Pauses,
    alerts: evaluate::alerts::Alerts,
    /// The open runs of each alert, by its identity.
    alert_runs: BTreeSet<(Text, u64)>,
    addresses: Option<(Addresses, Reads)>,
    /// When each timer is due.
    ticks: Vec<Option<i64>>,
    silences: evaluate::silences::Silences,
    spans: evaluate::spans::Spans,
    /// Counts inputs, to tell a run that starts at once from one that has waited.
    turn: u64,
    /// How many runs and published decisions the input in hand has made.
    work: usize,
    /// The batch's [`Self::looks`] before the input in hand.
    earlier_looks: u64,
    /// The input in hand has had its one search for a near name.
    has_suggested: bool,
    /// It has had an input that asks for steps. Only then does a core that is not serving start any.
    may_act: bool,
    /// It has been told the time.
    has_begun: bool,
    trace_options: Option<TraceOptions>,
    /// A dry run evaluates every listening trigger, and queues nothing.
    is_dry: bool,
    /// The original of this restored backup may have taken the input in hand.
    is_retaking: bool,
    /// The notices of the event in hand raise no events.
    is_quiet: bool,
    out: Batch,
}

#[derive(Default)]
pub struct Batch {
    pub commit: Commit,
    pub steps: Vec<StepOrder>,
    /// The runs whose step in progress is to be ended.
    pub cancels: Vec<u64>,
    /// Decisions and results to publish.
    pub publications: Vec<Entry>,
    pub replies: Vec<(RequestId, Reply)>,
    pub observed: Observations,
    /// How many decisions had each outcome, and how many notices each cause.
    pub outcomes: [u64; Outcome::VARIANTS.len()],
    pub causes: [u64; Cause::VARIANTS.len()],
    /// An alert has come for a node that a source may be about to list.
    pub wants_refresh: bool,
    /// Those that have been queued for their channels.
    pub messages: Vec<Arc<crate::format::ChannelMessage>>,
    nodes_searched: u64,
}

impl Core {
    pub fn new(template: Arc<Program>, settings: Settings, header: Header) -> Self {
        let mut core = Self::with_graph(template.clone(), template, settings, header);
        core.silences.watch_all(&core.program);
        core.begin_following();
        core
    }

    fn with_graph(template: Arc<Program>, program: Arc<Program>, settings: Settings, header: Header) -> Self {
        let mut attribute_store = AttributeStore::new(program.names.clone());
        attribute_store.temporal = program.matcher.temporal.clone();
        Self {
            attribute_store,
            deferred: deferred::Deferred::default(),
            guards: guards::Guards::new(program.matcher.clone()),
            template,
            earlier_versions: execution::versions::EarlierVersions::default(),
            added_node_runs: execution::wiring::AddedNodeRuns::default(),
            waiting_runs: guards::WaitingRuns::default(),
            fleets: fleets::Fleets::default(),
            channels: channels::Channels::default(),
            redeployments: execution::redeployments::Redeployments::default(),
            troubles: Default::default(),
            alert_runs: BTreeSet::new(),
            work: 0,
            earlier_looks: 0,
            has_suggested: false,
            may_act: false,
            pauses: guards::Pauses::default(),
            alerts: evaluate::alerts::Alerts::default(),
            addresses: None,
            ticks: vec![None; program.matcher.timers.len()],
            silences: evaluate::silences::Silences::default(),
            spans: evaluate::spans::Spans::default(),
            turn: 1,
            has_begun: false,
            trace_options: None,
            lifecycle_states: execution::lifecycle_states::LifecycleStates::default(),
            active_deployment: None,
            workflows: execution::workflows::Workflows::default(),
            join_barriers: execution::join_barriers::JoinBarriers::default(),
            preview: None,
            seen: evaluate::seen::SeenIds::default(),
            decision_log: evaluate::decision_log::DecisionLog::default(),
            scheduler: execution::scheduler::Scheduler::default(),
            reports: reports::Reports::default(),
            raised: VecDeque::new(),
            causation_depths: chains::CausationDepths::default(),
            run_groups: execution::run_groups::RunGroups::default(),
            scratch: evaluate::triggers::Scratch::default(),
            is_dry: false,
            is_retaking: false,
            is_quiet: false,
            step_waits: execution::step_waits::StepWaits::default(),
            serial_runs: execution::serial_runs::SerialRuns::default(),
            spooled: evaluate::spooled::SpooledFirings::default(),
            out: Batch::default(),
            program,
            settings,
            header,
        }
    }

    /// A copy on which an event can be tried, with no effect on this one.
    pub fn for_dry_run(&self) -> Self {
        Self {
            attribute_store: self.attribute_store.clone(),
            guards: self.guards.clone(),
            pauses: self.pauses.clone(),
            serial_runs: self.serial_runs.clone(),
            alerts: self.alerts.clone(),
            has_begun: true,
            trace_options: Some(TraceOptions { wants_conditions: true, ..TraceOptions::default() }),
            is_dry: true,
            ..Self::with_graph(self.template.clone(), self.program.clone(), self.settings, self.header)
        }
    }

    pub fn template(&self) -> &Arc<Program> {
        &self.template
    }

    pub fn view(&self) -> View<'_> {
        View::new(&self.program.graph, &self.attribute_store)
    }

    pub fn into_replica(self) -> GraphReplica {
        GraphReplica { program: self.program, attribute_store: self.attribute_store, has_misfits: false }
    }

    /// The engine time at which it has work even with no other input.
    pub fn deadline(&self) -> Option<EngineTime> {
        let watch = if self.is_on_watch() {
            [self.next_tick(), self.next_silence(), self.next_span(), self.next_silent_node()]
        } else {
            [None; 4]
        };
        [
            self.scheduler.next_release(),
            self.next_end_of_wait(),
            self.next_overdue_alert(),
            self.waiting_runs.deadline(),
            self.guards.deadline(),
            self.pauses.deadline(),
        ]
        .into_iter()
        .chain(watch)
        .flatten()
        .min()
    }

    fn handle_notice(&mut self, cause: Cause, reason: String) {
        self.notice(cause, reason, &Arrival::internal(self.header.now.wall, None));
    }

    /// Everything that followed from the inputs since the last call.
    pub fn take(&mut self) -> Batch {
        self.follow_changes();
        self.flush_decision_log();
        self.flush_runs();
        self.flush_lifecycle_states();
        self.flush_run_groups();
        self.flush_alerts();
        let changes = &mut self.out.commit.changes;
        changes.dropped_attributes = self.attribute_store.take_dropped(&self.program.graph);
        changes.attributes = self.attribute_store.take_changes(&self.program.graph);
        self.attribute_store.temporal.take_changes(&self.program.graph, &mut changes.state_entries);
        self.workflows.take_changes(&mut changes.state_entries, self.settings.is_serving);
        self.redeployments.take_changes(&mut changes.state_entries);
        changes.state_entries.extend(self.guards.take_changes(&self.program.graph));
        self.earlier_versions.follow(changes);
        self.header.decisions += self.out.outcomes.iter().sum::<u64>();
        self.header.was_active |= self.header.is_active;
        changes.header = self.header;
        masking::mask(&mut self.out, &self.program.graph.service.secrets);
        self.earlier_looks = 0;
        std::mem::take(&mut self.out)
    }

    /// The same without the commit, which costs the most and goes on gathering until [`Self::take`].
    pub fn take_effects(&mut self) -> Batch {
        self.earlier_looks = 0;
        let mut batch = std::mem::take(&mut self.out);
        std::mem::swap(&mut self.out.commit, &mut batch.commit);
        masking::mask(&mut batch, &self.program.graph.service.secrets);
        batch
    }

    /// For a caller that runs nothing, and so needs no commit first.
    pub fn take_steps(&mut self) -> Vec<StepOrder> {
        std::mem::take(&mut self.out.steps)
    }

    /// The last report that was completed, for a caller that has one open at a time.
    pub fn take_report(&mut self) -> Option<Report> {
        let mut last = self.out.replies.drain(..).rfind(|(_, it)| matches!(it, Reply::Done(_)))?.1;
        masking::mask_reply(&mut last, &self.program.graph.service.secrets);
        if let Reply::Done(report) = last { Some(report) } else { None }
    }

    pub fn header(&self) -> Header {
        self.header
    }

    /// For a new owner's core in a replay, which has no stored ids to read, and may be tracing an envelope that waits.
    pub fn take_replay_state_from(&mut self, earlier: &mut Self) {
        self.seen = std::mem::take(&mut earlier.seen);
        self.deferred = std::mem::take(&mut earlier.deferred);
    }

    /// Follows an input to its end, so that decisions do not depend on where batches are cut.
    fn settle(&mut self) {
        loop {
            self.follow_changes();
            if self.advance_gate() || self.advance_step_waits() || self.advance_links() {
                continue;
            } else if let Some(raised) = self.raised.pop_front() {
                self.decide_raised(raised);
            } else if !self.advance_workflows()
                && !self.advance_redeployments()
                && !self.advance_departures()
                && !self.start_next_run()
            {
                self.turn += 1;
                return;
            }
        }
    }

    /// Precedes the first input, once the attributes are there.
    fn begin_following(&mut self) {
        if self.guards.follows_changes() || self.has_earlier_versions() {
            self.attribute_store.change_log.follow_all();
        }
        self.follow_what_links_read();
        self.guards.group_all(&View::new(&self.program.graph, &self.attribute_store));
    }

    fn note(&mut self, change: StateChange) {
        self.out.commit.changes.state_entries.push(change);
    }

    fn next_seq(&mut self) -> u64 {
        self.header.last_seq += 1;
        self.header.last_seq
    }
}

#[cfg(test)]
mod execution_tests;
#[cfg(test)]
mod guard_tests;
#[cfg(test)]
mod order_tests;
#[cfg(test)]
mod scaling_tests;
#[cfg(test)]
mod tests;
