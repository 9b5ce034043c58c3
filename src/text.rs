//! Bytes to text.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

#[derive(Debug, thiserror::Error)]
#[error("line {line} is not UTF-8")]
pub struct NotText {
    pub line: usize,
}

/// The one way from bytes to text: UTF-8, or UTF-16 with a byte order mark.
pub fn text_of(bytes: &[u8]) -> Result<Cow<'_, str>, NotText> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        (text, _, true) => {
            Err(NotText { line: text.split('\u{fffd}').next().unwrap_or_default().split('\n').count() })
        }
    }
}

/// The same decoder on input that need not end. Each line or record still goes through [`text_of`].
pub fn decoded(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(bytes)
}

/// The text of a file of at most `limit` bytes.
pub fn read_text(path: &Path, limit: usize) -> io::Result<String> {
    let file = File::open(path)?;
    check_length(file.metadata()?.len(), limit)?;
    text_from(file, limit)
}

fn check_length(length: u64, limit: usize) -> io::Result<()> {
    if length > limit as u64 {
        return Err(io::Error::other(format!("it is over the limit of {} MiB", limit >> 20)));
    }
    Ok(())
}

pub fn text_from(reader: impl Read, limit: usize) -> io::Result<String> {
    let mut bytes = Vec::new();
    reader.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    check_length(bytes.len() as u64, limit)?;
    text_of(&bytes)
        .map(Cow::into_owned)
        .map_err(|cause| io::Error::other(format!("{cause}; save the file as UTF-8")))
}
