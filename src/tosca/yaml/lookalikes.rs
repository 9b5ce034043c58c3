//! Characters that look like a space, or like nothing, and are text to YAML. They come with text
//! that is copied from a web page.

/// The offset and the name of the first one that stands where a space would mean something.
pub fn misplaced_space(text: &str) -> Option<(usize, String)> {
    let (at, found) = text.char_indices().find(|(at, character)| {
        let before = text[..*at].chars().next_back();
        let after = text[at + character.len_utf8()..].chars().next();
        let begins_item =
            before == Some('-') && text[..at - 1].chars().next_back().is_none_or(char::is_whitespace);
        let is_at_end = after.is_none_or(|it| matches!(it, '\r' | '\n'));
        is_lookalike(*character)
            && (matches!(before, None | Some(':' | ' ' | '\n')) || begins_item || is_at_end)
    })?;
    let noun =
        if matches!(found, '\u{a0}' | '\u{202f}') { "a no-break space" } else { "an invisible character" };
    Some((
        at,
        format!(
            "this is {noun} (U+{:04X}), which YAML does not take for a space; type it again, or quote the text",
            found as u32
        ),
    ))
}

fn is_lookalike(character: char) -> bool {
    !character.is_ascii()
        && (character.is_whitespace() || matches!(character, '\u{200b}' | '\u{2060}' | '\u{feff}'))
}
