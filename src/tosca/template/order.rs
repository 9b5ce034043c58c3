//! How a relationship orders the lifecycles of its two ends.

use std::fmt;

use crate::tosca::diagnostics::did_you_mean;

/// An operation of the Standard interface. They are in the order of a node's life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Create,
    Configure,
    Start,
    Stop,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    Source,
    Target,
}

/// One end finishes a phase before the other end begins one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Precedence {
    pub leader: Side,
    pub finishes: Phase,
    pub before: Phase,
}

const NAMED: [&str; 5] = ["target_first", "source_first", "none", "lockstep", "lockstep_source_first"];

impl Phase {
    pub const DEPLOYING: &[Self] = &[Self::Create, Self::Configure, Self::Start];
    pub const UNDEPLOYING: &[Self] = &[Self::Stop, Self::Delete];

    pub fn operation(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Configure => "configure",
            Self::Start => "start",
            Self::Stop => "stop",
            Self::Delete => "delete",
        }
    }
}

impl Side {
    pub fn other(self) -> Self {
        if self == Self::Source { Self::Target } else { Self::Source }
    }
}

impl fmt::Display for Side {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(if *self == Self::Source { "SOURCE" } else { "TARGET" })
    }
}

impl Precedence {
    pub const TARGET_FIRST: Self =
        Self { leader: Side::Target, finishes: Phase::Start, before: Phase::Create };

    /// What undoes it. Teardown has no phase of its own for `configure`, so the looser reading is
    /// taken, with which a service that can be deployed can always be undeployed.
    pub fn mirrored(self) -> Self {
        Self {
            leader: self.leader.other(),
            finishes: if self.before == Phase::Create { Phase::Delete } else { Phase::Stop },
            before: if self.finishes == Phase::Start { Phase::Stop } else { Phase::Delete },
        }
    }

    /// Reads a value of `cuelight.order` or `cuelight.teardown_order`, which is about `phases`.
    pub fn parse_all(text: &str, phases: &[Phase]) -> Result<Vec<Self>, String> {
        let ends = phases.last().zip(phases.first());
        let whole =
            |leader| ends.map(|(&finishes, &before)| Self { leader, finishes, before }).into_iter().collect();
        let lockstep = |leader: Side| {
            let leads = phases.iter().map(|&phase| Self { leader, finishes: phase, before: phase });
            let waits = phases.windows(2).map(|pair| Self {
                leader: leader.other(),
                finishes: pair[0],
                before: pair[1],
            });
            leads.chain(waits).collect()
        };
        match text.trim().to_lowercase().as_str() {
            "target_first" => Ok(whole(Side::Target)),
            "source_first" => Ok(whole(Side::Source)),
            "none" => Ok(Vec::new()),
            "lockstep" => Ok(lockstep(Side::Target)),
            "lockstep_source_first" => Ok(lockstep(Side::Source)),
            spelled if spelled.contains('<') => {
                let parts = spelled.split([',', '\n']).filter(|part| !part.trim().is_empty());
                parts.map(|part| Self::parse(part, phases)).collect()
            }
            other => Err(format!(
                "unknown order `{other}`{}; the orders are {}, or a weave such as `TARGET.start < SOURCE.start`",
                did_you_mean(other, NAMED).trim_end_matches('?'),
                NAMED.join(", ")
            )),
        }
    }

    fn parse(text: &str, phases: &[Phase]) -> Result<Self, String> {
        let moment = |written: &str| {
            let (side, operation) = written.trim().split_once('.')?;
            let side =
                [Side::Source, Side::Target].into_iter().find(|it| it.to_string().eq_ignore_ascii_case(side));
            side.zip(phases.iter().copied().find(|it| it.operation() == operation))
        };
        match text.split_once('<').map(|(first, then)| (moment(first), moment(then))) {
            Some((Some((leader, finishes)), Some((other, before)))) if leader != other => {
                Ok(Self { leader, finishes, before })
            }
            _ => {
                let names: Vec<&str> = phases.iter().map(|it| it.operation()).collect();
                Err(format!(
                    "`{}` is no order; write SOURCE.<phase> on one side of `<` and TARGET.<phase> on the other, with the phases {}",
                    text.trim(),
                    names.join(", ")
                ))
            }
        }
    }
}
