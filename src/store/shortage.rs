//! SQLite says only that it cannot open a file, whatever the cause.

use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

/// Adds that the process is out of open files, if it is.
pub fn naming_shortage(error: anyhow::Error) -> anyhow::Error {
    // The failure may have closed a few again.
    let probe: std::io::Result<Vec<_>> = (0..8).map(|_| std::fs::File::open("/")).collect();
    let is_shortage =
        |cause: &std::io::Error| matches!(Errno::from_io_error(cause), Some(Errno::MFILE | Errno::NFILE));
    if !error.chain().filter_map(|it| it.downcast_ref()).chain(probe.as_ref().err()).any(is_shortage) {
        return error;
    }
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    error.context(format!(
        "too many open files, with a limit of {limit}; raise it with `ulimit -n` or LimitNOFILE"
    ))
}
