//! Run by `scripts/fuzz`, which names the target in `FUZZ_TARGET`.
#![no_main]

use std::sync::LazyLock;

static IS_TEXT: LazyLock<bool> = LazyLock::new(|| std::env::var("FUZZ_TARGET").is_ok_and(|it| it == "text"));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(text) = str::from_utf8(bytes) {
        if *IS_TEXT { cuelight::fuzz::expression(text) } else { cuelight::fuzz::template(text) }
    }
});
