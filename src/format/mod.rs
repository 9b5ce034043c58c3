//! Plain data that passes between the modules, over the wire and onto disk.
//!
//! Field names here are part of the public and stored formats. Add fields with a default; never
//! rename or remove one.

mod audit;
mod channel;
mod commit;
mod encoded_commit;
mod event_cause;
mod execution;
mod explanation;
mod fleet;
mod history;
mod input;
mod replay;
mod request;
mod row;
mod run;
mod state_entry;
mod step;
mod time;

pub use audit::*;
pub use channel::*;
pub use commit::*;
pub use encoded_commit::*;
pub use event_cause::*;
pub use execution::*;
pub use explanation::*;
pub use fleet::*;
pub use history::*;
pub use input::*;
pub use replay::*;
pub use request::*;
pub use row::*;
pub use run::*;
pub use state_entry::*;
pub use step::*;
pub use time::*;

#[cfg(test)]
mod tests;
