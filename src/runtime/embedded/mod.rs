//! The decision core for other programs. This is all of the crate's public API.

mod records;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use jiff::Timestamp;

pub use records::{Decision, Notice, Records};

use crate::analysis::simulation::Simulation;
use crate::compile::{Program, Purpose};
use crate::ingest::for_each_envelope;
use crate::tosca::template::{Origin, Sources};

/// A template or an input that cannot be used. Its text names the place and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// A compiled service template. It is cheap to clone, and threads can share it.
#[derive(Clone)]
pub struct Template(Arc<Program>);

/// Decides events as the engine does, in memory and on a clock that its caller moves.
///
/// Nodes start as adopted. Nothing is stored, and no operation is run: each counts as having
/// succeeded at once, so acting on a decision that fired is up to the caller.
pub struct Decider(Simulation);

impl Template {
    /// Compiles a template from its file, with its imports and perhaps a file of inputs. Nothing is fetched.
    pub fn read(file: &Path, inputs: Option<&Path>) -> Result<Self, Error> {
        let inputs = inputs.map(Path::to_owned);
        Self::compile(Origin::Disk { template: file.to_owned(), inputs, sources: Sources::default() })
    }

    /// Compiles a template that imports no file, from its text.
    pub fn parse(text: &str) -> Result<Self, Error> {
        Self::compile(Origin::Text(text.to_owned()))
    }

    fn compile(origin: Origin) -> Result<Self, Error> {
        let (program, findings) =
            Program::compile(origin, Purpose::Run).map_err(|it| Error(it.to_string()))?;
        program.map(|it| Self(it.into())).ok_or_else(|| Error(findings.render_errors()))
    }
}

impl Decider {
    /// Its clock begins at `now`.
    pub fn new(template: &Template, now: SystemTime) -> Self {
        let mut decider = Self(Simulation::new(template.0.clone(), instant(now)));
        decider.advance_to(now);
        decider
    }

    /// Moves the clock on, and decides the timers and silences that fall due. It never runs back.
    pub fn advance_to(&mut self, now: SystemTime) {
        self.0.pass_time(Some(instant(now)));
    }

    /// Decides an envelope, or several as JSON Lines. An envelope's `time` moves the clock too.
    ///
    /// The error is that of the first line that is no envelope. The other lines are still decided.
    pub fn feed(&mut self, json: &[u8]) -> Result<(), Error> {
        let mut fault = None;
        for_each_envelope(json, 1, &mut |_, decoded| match decoded {
            Ok(envelope) => self.0.decide(&envelope),
            Err(reason) => fault = fault.take().or(Some(reason)),
        });
        fault.map_or(Ok(()), |reason| Err(Error(reason)))
    }

    /// What has been decided and refused since the last call. It gathers in memory until then.
    pub fn take(&mut self) -> Records {
        Records::of(self.0.take_history())
    }
}

fn instant(time: SystemTime) -> Timestamp {
    Timestamp::try_from(time).unwrap_or(if time < SystemTime::UNIX_EPOCH {
        Timestamp::MIN
    } else {
        Timestamp::MAX
    })
}

impl fmt::Debug for Template {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Template").field(&self.0.bundle.root).finish()
    }
}

impl fmt::Debug for Decider {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Decider").finish_non_exhaustive()
    }
}
