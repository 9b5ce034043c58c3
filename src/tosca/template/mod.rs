//! TOSCA files as one typed model. No TOSCA version shows past this module.

pub mod ansible;
pub mod artifacts;
mod files;
mod model;
mod order;
mod read;
mod remote;
mod report;
mod type_names;
mod workflow;

pub use files::{Files, Origin};
pub use model::*;
pub use order::{Phase, Precedence, Side};
pub use read::read;
pub use remote::Sources;
pub use report::{Finding, Findings};
pub use type_names::{Kind as TypeKind, TypeNames};
pub use workflow::*;
