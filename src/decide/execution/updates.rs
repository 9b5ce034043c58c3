//! What makes a deployment outlast its client and its engine: the stages of an update, and going on after a restart.

use std::sync::Arc;

use super::jobs::JobKind;
use crate::decide::{CommandError, Core, RequestId};
use crate::format::{Bundle, DeploymentRecord, DeploymentStage, RefusalKind, Refused};
use crate::tosca::template::NodeId;

impl Core {
    /// The template that the owner is to change to, once an update has undeployed what it replaces.
    pub fn awaited_template(&self) -> Option<&Arc<Bundle>> {
        let record = &self.active_deployment.as_ref()?.record;
        record.template.as_ref().filter(|_| record.stage == DeploymentStage::ChangingTemplate)
    }

    pub(in crate::decide) fn update(
        &mut self,
        record: DeploymentRecord,
        caused_by: Option<&str>,
        request_id: RequestId,
    ) -> Result<(), CommandError> {
        // The report stays open while the template changes.
        self.reports.hold(Some(request_id));
        self.undeploy(record, caused_by, Some(request_id))
    }

    pub(in crate::decide) fn finish_update(&mut self, refusal: Option<&str>) {
        let Some(update) =
            self.active_deployment.take_if(|it| it.record.stage == DeploymentStage::ChangingTemplate)
        else {
            return;
        };
        let record =
            DeploymentRecord { stage: DeploymentStage::Deploying, template: None, ..update.record.clone() };
        match refusal.map_or_else(
            || self.begin_deploying(record, update.request_id),
            |it| Err(CommandError::TemplateRefused(it.to_owned())),
        ) {
            Ok(()) => update.request_id.into_iter().for_each(|it| self.release_report(it)),
            Err(error) => {
                self.give_up_update(&update);
                if let Some(request_id) = update.request_id {
                    self.refuse_report(request_id, error.into());
                }
            }
        }
    }

    /// Plans again what an earlier owner has left. A step that it had running is not started again,
    /// and what waits for that is cancelled. A `deploy` or `undeploy` workflow has been taken back already.
    pub(in crate::decide) fn restore_deployment(&mut self, record: DeploymentRecord) {
        let all: Vec<NodeId> = self.program.graph.nodes().collect();
        let begun = match record.stage {
            DeploymentStage::ChangingTemplate => return self.activate(record, Vec::new(), None),
            _ if self.workflows.lifecycle_root().is_some() => return self.activate(record, all, None),
            _ if self.has_lifecycle_workflow(&record) => false,
            DeploymentStage::Undeploying => self.undeploy(record, None, None).is_ok(),
            DeploymentStage::Deploying => self.begin_lifecycle(record, &all, all.clone(), None).is_ok(),
        };
        if !begun {
            self.store_deployment();
        }
    }

    /// Follows [`Self::restore_deployment`], once the runs that wait for the deployment are back.
    pub(in crate::decide) fn cancel_cut_off_lifecycles(&mut self) {
        let jobs = self.scheduler.jobs().filter(|it| matches!(it.kind, JobKind::Lifecycle));
        let stuck: Vec<u64> =
            jobs.filter(|it| self.lifecycle_states.has_failed(it.node)).map(|it| it.run.seq).collect();
        for seq in stuck {
            self.cancel_run(seq, "a step failed or was cut off there; `--resume` runs it again");
        }
    }

    /// Lets a client wait for the deployment that an earlier owner began, if that is in progress.
    pub(super) fn join_deployment(&mut self, request_id: RequestId) -> bool {
        let Some(deployment) = &mut self.active_deployment else { return false };
        if deployment.record.stage != DeploymentStage::Deploying || deployment.request_id.is_some() {
            return false;
        }
        deployment.request_id = Some(request_id);
        for _ in 0..self.workflows.give_lifecycle_client(request_id) {
            self.reports.hold(Some(request_id));
        }
        let runs: Vec<u64> =
            self.scheduler.jobs().filter(|it| it.run.lifecycle.is_some()).map(|it| it.run.seq).collect();
        for seq in runs {
            if let Some(job) = self.scheduler.get_mut(seq) {
                job.request_id = Some(request_id);
            }
            self.reports.count_run(Some(request_id));
        }
        true
    }

    /// Its runs so far may all have succeeded, which the client must not take for the end.
    pub(in crate::decide) fn dismiss_update_client(&mut self) {
        let update = self.active_deployment.as_ref().filter(|it| it.record.template.is_some());
        if let Some(request_id) = update.and_then(|it| it.request_id) {
            let next = if self.settings.is_serving {
                "it goes on with the next owner"
            } else {
                "give it again to go on"
            };
            let reason = format!("the engine stopped before the end of the update; {next}");
            self.refuse_report(request_id, Refused { kind: RefusalKind::Conflict, reason });
        }
    }

    pub(in crate::decide) fn take_update_client_from(&mut self, earlier: &Self) {
        if let Some(earlier) = &earlier.active_deployment {
            self.activate(earlier.record.clone(), Vec::new(), earlier.request_id);
        }
    }
}
