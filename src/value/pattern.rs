//! Regular expressions, which match in linear time.

use regex_automata::meta::{BuildError, Regex};
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Look, Repetition};

/// Matching takes time in proportion to the text times this.
const MAX_SIZE: usize = 4 << 20;
/// A pattern that would take more with all of Unicode is compiled for ASCII.
const MAX_SIZE_WITH_UNICODE: usize = 256 << 10;
/// For a pattern that is compiled for one text with many different characters.
const MAX_SIZE_FOR_ONE_TEXT: usize = 32 << 20;

pub struct Pattern {
    regex: Regex,
    /// Set when `regex` knows only ASCII. With all of Unicode, `\w{1,255}` alone takes 12 MB.
    whole: Option<Hir>,
}

impl Pattern {
    /// One that `is_anchored` must match the whole text. The error is the cause alone.
    pub fn new(source: &str, is_anchored: bool) -> Result<Self, String> {
        let parsed = regex_syntax::parse(source)
            .or_else(|error| regex_syntax::parse(&respelled(source)).map_err(|_| cause(&error)))?;
        let whole = if is_anchored {
            Hir::concat(vec![Hir::look(Look::Start), parsed, Hir::look(Look::End)])
        } else {
            parsed
        };
        if let Ok(regex) = compile(&whole, MAX_SIZE_WITH_UNICODE) {
            return Ok(Self { regex, whole: None });
        }
        let regex = compile(&narrowed(&whole, &alphabet_of("")), MAX_SIZE)
            .map_err(|_| format!("compiled, it is over the limit of {} MiB", MAX_SIZE >> 20))?;
        Ok(Self { regex, whole: Some(whole) })
    }

    /// With the room that matching takes.
    pub fn size(&self) -> usize {
        2 * self.regex.memory_usage()
    }

    /// `None` when the pattern is too large for this text.
    pub fn is_match(&self, text: &str) -> Option<bool> {
        match self.whole.as_ref().filter(|_| !text.is_ascii()) {
            Some(whole) => Some(
                compile(&narrowed(whole, &alphabet_of(text)), MAX_SIZE_FOR_ONE_TEXT).ok()?.is_match(text),
            ),
            None => Some(self.regex.is_match(text)),
        }
    }
}

fn compile(pattern: &Hir, size: usize) -> Result<Regex, Box<BuildError>> {
    Ok(Regex::builder().configure(Regex::config().nfa_size_limit(Some(size))).build_from_hir(pattern)?)
}

/// Other engines take `[\w-.]` and `\Z`.
fn respelled(source: &str) -> String {
    let classes = [r"\w", r"\d", r"\s", r"\W", r"\D", r"\S"];
    classes.iter().fold(source.replace(r"\Z", r"\z"), |text, class| {
        text.replace(&format!("{class}-"), &format!(r"{class}\-"))
    })
}

fn cause(error: &impl ToString) -> String {
    error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned()
}

/// ASCII, and the characters of the text.
fn alphabet_of(text: &str) -> ClassUnicode {
    ClassUnicode::new(
        text.chars().map(|it| ClassUnicodeRange::new(it, it)).chain([ClassUnicodeRange::new('\0', '\x7f')]),
    )
}

/// A pattern that matches the same of all texts in this alphabet.
fn narrowed(pattern: &Hir, alphabet: &ClassUnicode) -> Hir {
    let each = |parts: &[Hir]| parts.iter().map(|it| narrowed(it, alphabet)).collect();
    match pattern.kind() {
        HirKind::Class(Class::Unicode(class)) => {
            let mut class = class.clone();
            class.intersect(alphabet);
            Hir::class(Class::Unicode(class))
        }
        HirKind::Repetition(it) => {
            Hir::repetition(Repetition { sub: Box::new(narrowed(&it.sub, alphabet)), ..*it })
        }
        HirKind::Capture(it) => narrowed(&it.sub, alphabet),
        HirKind::Concat(parts) => Hir::concat(each(parts)),
        HirKind::Alternation(parts) => Hir::alternation(each(parts)),
        _ => pattern.clone(),
    }
}
