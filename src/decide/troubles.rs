//! The policies that cannot reach the service that they name. It is kept for people, and decides nothing.

use super::{Arrival, Core};
use crate::format::{Cause, Connection, StateEntry};
use crate::value::Text;

impl Core {
    pub fn is_news(&self, policy: &str, trouble: Option<&str>) -> bool {
        self.troubles.get(policy).map(|it| &**it)
            != trouble.map(|it| self.program.graph.service.secrets.mask(it)).as_deref()
    }

    pub fn connections(&self) -> Vec<Connection> {
        let mut connections = self.program.connections(&self.troubles);
        for connection in
            connections.iter_mut().filter(|it| self.program.matcher.channel_named(&it.policy).is_some())
        {
            connection.waiting = Some(self.messages_for(&connection.policy).len());
        }
        connections
    }

    pub(super) fn note_trouble(&mut self, policy: &Text, trouble: Option<&Text>) {
        let trouble = trouble.map(|it| Text::from(self.program.graph.service.secrets.mask(it)));
        let (earlier, cause, words) = match &trouble {
            Some(reason) => (
                self.troubles.insert(policy.clone(), reason.clone()),
                Cause::Unreachable,
                format!("{policy}: {reason}"),
            ),
            None => (self.troubles.remove(policy), Cause::Reachable, format!("{policy} works again")),
        };
        if earlier != trouble {
            self.notice(cause, words, &Arrival::of_policy(policy, self.header.now.wall));
            let is_kept = trouble.is_some();
            self.note(
                StateEntry::Trouble { policy: policy.clone(), reason: trouble.unwrap_or_default() }
                    .kept_if(is_kept),
            );
        }
    }

    pub(super) fn restore_trouble(&mut self, policy: &Text, reason: &Text) -> Option<()> {
        self.program.matcher.connections().find(|it| it.0 == policy)?;
        self.troubles.insert(policy.clone(), reason.clone());
        Some(())
    }
}
