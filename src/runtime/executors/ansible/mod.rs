//! Playbooks, and what only Ansible can say of an inventory's hosts.

mod async_tasks;
mod connection;
mod inventory;
mod playbook;
mod workspace;

pub use connection::Connection;
pub(super) use connection::add_login;
pub use inventory::Inventory;
pub use workspace::Workspace;

pub const MISSING: &str = "cannot run Ansible; install it with `pip install ansible-core`";

/// The line of Ansible's output that says what went wrong.
pub fn complaint(output: &str) -> &str {
    let mut lines = output.lines().map(str::trim).filter(|it| !it.is_empty());
    let telling = lines.clone().find(|it| ["ERROR", "\"msg\""].iter().any(|mark| it.contains(mark)));
    telling.or_else(|| lines.next_back()).unwrap_or("it ended without a word")
}
