//! What the suites share.

pub mod alerts;
pub mod awkward;
pub mod engine;
pub mod inventory;
pub mod manual;
pub mod nats;
pub mod peer;
pub mod prometheus;
pub mod receiver;
pub mod schema;
pub mod site;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub const PATIENCE: Duration = Duration::from_secs(60);
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub static RUNTIME: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());

#[track_caller]
pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected `{part}` in:\n{text}");
}

/// A process that has ended but is not reaped counts as dead.
pub fn is_alive(pid: &str) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid.trim()));
    stat.is_ok_and(|stat| !stat.contains(") Z ") && !stat.contains(") X "))
}

/// These fields of each record, with spaces between them.
pub fn columns(records: &[serde_json::Value], fields: &[&str]) -> Vec<String> {
    let text = |value: &serde_json::Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let line =
        |record: &serde_json::Value| fields.iter().map(|it| text(&record[it])).collect::<Vec<_>>().join(" ");
    records.iter().map(line).collect()
}
