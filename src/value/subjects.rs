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

/// Whether NATS would take it as a subject to listen on.
pub fn is_subject_pattern(pattern: &str) -> bool {
    let is_sound = |part: &str| is_subject_token(part) || part == "*";
    match pattern.rsplit_once('.') {
        Some((first, last)) => first.split('.').all(is_sound) && (is_sound(last) || last == ">"),
        None => is_sound(pattern) || pattern == ">",
    }
}

/// Whether it is one part of a subject, and no wildcard.
pub fn is_subject_token(text: &str) -> bool {
    !text.is_empty() && !text.contains(|it: char| it.is_whitespace() || it.is_control() || ".*>".contains(it))
}

/// A pattern must begin with a word of the user's, or the engine would hear itself and the server.
pub fn check_own_subjects(pattern: &str) -> Result<String, String> {
    if !is_subject_pattern(pattern) {
        Err("write a subject such as `telemetry.>` or `app.*.down`".to_owned())
    } else if matches!(pattern.split('.').next(), Some("*" | ">" | "cuelight" | "_INBOX"))
        || pattern.starts_with('$')
    {
        Err("begin it with a word of your own, as in `telemetry.>`".to_owned())
    } else {
        Ok(pattern.to_owned())
    }
}

/// Whether some subject matches both.
pub fn overlap(one: &str, other: &str) -> bool {
    let mut one = one.split('.');
    let mut other = other.split('.');
    loop {
        match (one.next(), other.next()) {
            (None, None) | (Some(">"), Some(_)) | (Some(_), Some(">")) => return true,
            (Some(a), Some(b)) if a == b || a == "*" || b == "*" => {}
            _ => return false,
        }
    }
}
