//! The ways in which programs print a secret other than as it is.

use std::sync::OnceLock;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use regex::{NoExpand, Regex};

/// A longer line is masked only as it is, and escaped for JSON or a URL.
const LONGEST_ESCAPED: usize = 4096;
/// Base64 is looked for in pieces of this size, and a shorter one would match by chance.
const PIECE: usize = 48;
const SHORTEST_PIECE: usize = 6;

#[derive(Debug)]
pub struct Spellings {
    /// Every match holds one of these, so most texts need no regular expression.
    hints: Vec<String>,
    pattern: String,
    regex: OnceLock<Option<Regex>>,
}

impl Spellings {
    /// Each character may be escaped in its own way, and more than once. `None` when none needs escaping.
    pub fn escaped(line: &str) -> Option<Self> {
        let longest_word = line.split(|it: char| !it.is_ascii_alphanumeric()).max_by_key(|it| it.len())?;
        (longest_word.len() < line.len() && (SHORTEST_PIECE / 2..=LONGEST_ESCAPED).contains(&line.len()))
            .then(|| Self::new(vec![longest_word.to_owned()], line.chars().map(escapes_of).collect()))
    }

    /// Whatever stands before and after it, as in `user:password`, and wherever its lines are wrapped.
    pub fn in_base64(text: &str) -> Vec<(String, Self)> {
        let mut pieces = Vec::new();
        for before in 0..3 {
            let encoded = BASE64_STANDARD_NO_PAD.encode([&[0, 0][..before], text.as_bytes()].concat());
            // The characters at the two ends also depend on the neighbours.
            let own =
                encoded.get((before * 4usize).div_ceil(3)..(before + text.len()) * 4 / 3).unwrap_or_default();
            for piece in own.as_bytes().chunks(PIECE).filter(|it| it.len() >= SHORTEST_PIECE) {
                let piece = String::from_utf8_lossy(piece).into_owned();
                let characters: Vec<String> = piece.chars().map(escapes_of).collect();
                let hints = vec![piece[..3].to_owned(), piece[piece.len() - 3..].to_owned()];
                pieces.push((piece, Self::new(hints, characters.join(r"(?:\s|\\+[rn])*"))));
            }
        }
        pieces
    }

    fn new(hints: Vec<String>, pattern: String) -> Self {
        Self { hints, pattern, regex: OnceLock::new() }
    }

    /// `None` when the text has none of them.
    pub fn replace(&self, text: &str, mask: &str) -> Option<String> {
        self.hints.iter().find(|it| text.contains(*it))?;
        let regex = self.regex.get_or_init(|| Regex::new(&self.pattern).ok()).as_ref()?;
        regex.is_match(text).then(|| regex.replace_all(text, NoExpand(mask)).into_owned())
    }
}

/// As JSON, Python, YAML, a shell, a URL or HTML may write the character.
fn escapes_of(character: char) -> String {
    if character.is_ascii_alphanumeric() {
        return character.to_string();
    }
    let by_units: String =
        character.encode_utf16(&mut [0; 2]).iter().map(|it| format!(r"\\+u{it:04x}")).collect();
    let by_bytes: String = character
        .to_string()
        .bytes()
        .map(|it| format!(r"(?:%(?:25)*{it:02x}|\\+x{it:02x}|\\+{it:03o})"))
        .collect();
    let own = match character {
        '\'' => r#"|'\\+''|'\\*"'\\*"'|''|&#?\w{2,6};"#,
        '"' | '&' | '<' | '>' => r"|&#?[[:alnum:]]{2,6};",
        ' ' => r"|\+|\\?\n\s*(?:\\ )?",
        '\t' => r"|\\+t",
        _ => "",
    };
    let itself = regex::escape(&character.to_string());
    let number = character as u32;
    // The longer spellings come first, so that all of one is masked.
    format!(r"(?:(?i-u:{by_units}|{by_bytes}|\\+[ux]\{{?0*{number:x}\}}?){own}|\\*{itself})")
}
