//! Dotted names with wildcards, as NATS has them for subjects and triggers for events.

/// Whether every subject that matches `inner` also matches `outer`.
pub fn covers(outer: &str, inner: &str) -> bool {
    let mut inner = inner.split('.');
    for part in outer.split('.') {
        match (part, inner.next()) {
            (">", Some(_)) => return true,
            (_, Some(other)) if other != ">" && (part == "*" || part == other) => {}
            _ => return false,
        }
    }
    inner.next().is_none()
}
