//! TOSCA files as one typed model. No TOSCA version shows past this module.

mod files;
mod model;
mod read;
mod remote;
mod report;
mod type_names;

pub use files::{Files, Origin};
pub use model::*;
pub use read::read;
pub use remote::Sources;
pub use report::Findings;
pub use type_names::{Kind as TypeKind, TypeNames};
