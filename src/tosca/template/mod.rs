//! TOSCA files as one typed model. No TOSCA version shows past this module.

mod activity;
pub mod ansible;
pub mod artifacts;
pub mod environment;
mod files;
mod fleets;
mod model;
mod order;
mod read;
mod remote;
mod report;
mod sending;
mod sensitive;
mod type_names;
mod workflow;

pub use activity::*;
pub use files::{Files, Origin};
pub use fleets::*;
pub use model::*;
pub use order::{Phase, Precedence, Side};
pub use read::{check_subject, read};
pub use remote::Sources;
pub use report::{Finding, Findings};
pub use sending::*;
pub use sensitive::Dependents;
pub use type_names::{Kind as TypeKind, TypeNames};
pub use workflow::*;
