//! A task with `async` goes on when Ansible is ended, so its node is kept until its own time is over.

use std::convert::Infallible;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;

const POLL: Duration = Duration::from_millis(100);

/// For how many more milliseconds one may be running, by the file that the callback writes.
pub fn time_left(file: &Path) -> Option<i64> {
    Some(end_in(file)? - Timestamp::now().as_millisecond()).filter(|it| *it > 0)
}

/// Tells of each change at once, as the engine may die before the playbook ends.
pub async fn follow(file: &Path, keep_node: &(dyn Fn(Option<i64>) + Sync)) -> Infallible {
    let mut known = None;
    loop {
        tokio::time::sleep(POLL).await;
        if std::mem::replace(&mut known, end_in(file)) != known {
            keep_node(time_left(file));
        }
    }
}

fn end_in(file: &Path) -> Option<i64> {
    std::fs::read_to_string(file).ok()?.parse().ok()
}
