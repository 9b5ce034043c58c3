//! Why the core does not carry a command out.

use jiff::Timestamp;

use crate::format::{RefusalKind, Refused, Status};
use crate::value::Text;

#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("unknown {kind} `{name}`{hint}")]
    Unknown { kind: &'static str, name: String, hint: String },
    /// A value, a name or an input that is not allowed.
    #[error("{0}")]
    Invalid(String),
    #[error("the service is not deployed")]
    NotDeployed,
    #[error("another {0} is in progress")]
    DeploymentInProgress(&'static str),
    #[error("runs are in progress; try again when they have ended")]
    RunsInProgress,
    #[error(
        "a step failed or was cut off on {0}; `deploy --resume` runs it again and goes on, and `deploy --clean-state` starts afresh"
    )]
    FailedNodes(String),
    #[error(
        "the {command} would wait for {node}, whose operation has asked for it; give it from another node, or from outside"
    )]
    WouldWaitForItself { command: &'static str, node: Text },
    #[error("{0}")]
    Deadlock(String),
    #[error("{0}")]
    TemplateRefused(String),
    #[error("the precondition {which} of `{workflow}` does not hold")]
    Precondition { which: String, workflow: String },
    #[error("the end of the pause, {0:.0}, has passed")]
    PauseIsOver(Timestamp),
    #[error("there is no run `{0}`")]
    NoRun(String),
    #[error("the run has ended as {0}")]
    RunHasEnded(Status),
    #[error("the run has not ended")]
    RunIsOpen,
    #[error("another run of its trigger is open on the node; cancel that, or try again when it has ended")]
    OtherRunIsOpen,
    #[error("the run does not await approval")]
    NoApproval,
    #[error("no run is held because of a restored backup")]
    NothingRestored,
    #[error("it cannot fire now: {0}")]
    Guarded(String),
    #[error("{0}")]
    Halted(String),
    #[error("only a trigger's run can be retried; for a deployment, use `deploy --resume`")]
    NotOfTrigger,
    #[error("only a run that began and did not succeed can be retried")]
    NothingToRetry,
    #[error("its trigger, node or action has changed since")]
    ActionChanged,
    #[error("the template already has something named `{0}`")]
    NameTaken(Text),
    #[error("`{name}` is an instance of `{template}`; remove it first")]
    OtherTemplate { name: Text, template: Text },
    #[error("`{0}` is being removed, and still has a run; try again when that has ended")]
    Leaving(Text),
    #[error("`{0}` is written in the template; remove it there, and run `update`")]
    NotAdded(Text),
    #[error("`{0}` is scaled; use `cuelight scale`")]
    Scaled(Text),
    #[error("{0}")]
    Failed(String),
    #[error("over the limit of {0}")]
    OverLimit(String),
}

impl CommandError {
    pub(super) fn unknown<S: AsRef<str>>(
        kind: &'static str,
        name: &str,
        known: impl IntoIterator<Item = S>,
    ) -> Self {
        Self::Unknown {
            kind,
            name: crate::value::brief(name),
            hint: crate::tosca::diagnostics::did_you_mean(name, known),
        }
    }
}

impl From<CommandError> for Refused {
    fn from(error: CommandError) -> Self {
        let kind = match error {
            CommandError::Unknown { .. } | CommandError::NoRun(_) => RefusalKind::NotFound,
            CommandError::Invalid(_) | CommandError::PauseIsOver(_) => RefusalKind::Invalid,
            _ => RefusalKind::Conflict,
        };
        Self { kind, reason: error.to_string() }
    }
}
