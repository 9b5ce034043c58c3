//! From files to one typed model of a service. Nothing here knows that anything runs.

pub mod csar;
pub mod diagnostics;
pub mod expr;
pub mod template;
pub mod yaml;
