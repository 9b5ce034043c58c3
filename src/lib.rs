//! Cuelight, an event-driven policy trigger engine for TOSCA services.
//!
//! The product is the two programs, `cuelight` and `notify`. This library embeds their decision
//! core: compile a [`Template`], feed envelopes to a [`Decider`], and read its [`Records`].
//!
//! ```
//! use std::time::SystemTime;
//!
//! let template = cuelight::Template::parse(
//!     "
//! tosca_definitions_version: tosca_simple_yaml_1_3
//! topology_template:
//!   node_templates:
//!     web: { type: tosca.nodes.Compute }
//!   policies:
//!     - heal:
//!         type: tosca.policies.Root
//!         triggers:
//!           restart: { event: cpu.high, condition: 'event:load > 9', action: [] }
//! ",
//! )?;
//! let mut decider = cuelight::Decider::new(&template, SystemTime::now());
//! decider.feed(br#"{"event": "cpu.high", "data": {"load": 9.5}}"#)?;
//! let decision = &decider.take().decisions[0];
//! assert_eq!((&*decision.node, decision.outcome), ("web", "fired"));
//! # Ok::<(), cuelight::Error>(())
//! ```
#![warn(missing_docs)]

// A module may use those above it, never those below. Blank lines keep rustfmt from sorting them.
mod value;

mod text;

mod format;

mod tosca;

mod graph;

mod compile;

mod ingest;

mod decide;

mod store;

mod analysis;

mod runtime;

mod console;

mod http;

mod cli;

#[cfg(feature = "fuzz")]
#[doc(hidden)]
#[path = "../tests/fuzz/targets.rs"]
pub mod fuzz;

pub use runtime::embedded::{Decider, Decision, Error, Notice, Records, Template};

/// The entry points of the two programs, and of nothing else.
#[doc(hidden)]
pub use cli::{cuelight, notify};
