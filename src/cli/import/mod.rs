//! What other tools know of a running system, as Cuelight needs it.

mod inventory;
mod opera;

pub use inventory::template_from_inventory;
pub use opera::{is_of_opera, take_over};
