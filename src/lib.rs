//! Cuelight, an event-driven policy trigger engine for TOSCA services.
//!
//! The product is the two programs, `cuelight` and `notify`. This library has no public API.

// A module may use those above it, never those below. Blank lines keep rustfmt from sorting them.
mod value;

mod source;

mod archive;

mod record;

mod yaml;

mod expr;

mod template;

mod topology;

mod matcher;

mod picture;

mod compare;

mod decide;

mod simulate;

mod store;

mod migrate;

mod bus;

mod cluster;

mod dispatch;

mod ingest;

mod review;

mod trial;

mod engine;

mod member;

mod client;

mod console;

mod api;

mod cli;

#[cfg(feature = "fuzz")]
#[doc(hidden)]
#[path = "../tests/fuzz/targets.rs"]
pub mod fuzz;

/// The entry points of the two programs, and of nothing else.
#[doc(hidden)]
pub use cli::{cuelight, notify};
