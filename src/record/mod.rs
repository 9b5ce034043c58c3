//! Plain data that passes between the modules, over the wire and onto disk.
//!
//! Field names here are part of the public and stored formats. Add fields with a default; never
//! rename or remove one.

mod commit;
mod explanation;
mod fact;
mod history;
mod input;
mod replay;
mod request;
mod row;
mod sealed;
mod step;

pub use commit::*;
pub use explanation::*;
pub use fact::*;
pub use history::*;
pub use input::*;
pub use replay::*;
pub use request::*;
pub use row::*;
pub use sealed::*;
pub use step::*;
