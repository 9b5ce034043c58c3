//! Run by `scripts/fuzz`, which names the target in `FUZZ_TARGET`.
#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<String> = LazyLock::new(|| std::env::var("FUZZ_TARGET").unwrap_or_default());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match (TARGET.as_str(), str::from_utf8(bytes)) {
        ("message", _) => cuelight::fuzz::message(bytes),
        ("file", _) => cuelight::fuzz::file(bytes),
        ("text", Ok(text)) => cuelight::fuzz::expression(text),
        (_, Ok(text)) => cuelight::fuzz::template(text),
        (_, Err(_)) => {}
    }
});
