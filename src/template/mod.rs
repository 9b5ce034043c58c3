//! TOSCA files as one typed model. No TOSCA version shows past this module.

mod files;
mod model;
mod read;
mod report;

pub use files::{Files, Origin};
pub use model::*;
pub use read::read;
pub use report::Findings;
