//! A process group that cannot outlive the engine.
//!
//! Its leader is a watchdog: a shell that waits on a pipe from the engine, and kills the group when
//! that pipe closes, as it does even on `kill -9`. The watchdog also holds the instance's lock, so
//! the next owner cannot start anything while the old processes still live.

use std::fs::File;
use std::io;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

const WATCHDOG: &str = "trap '' TERM INT HUP; read -r _; kill -s KILL 0";

pub struct Group {
    watchdog: Child,
    /// Held apart, because waiting for a child closes its standard input.
    _pipe: Option<tokio::process::ChildStdin>,
    id: Pid,
}

impl Group {
    pub fn new(lock: &File) -> io::Result<Self> {
        let mut watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(lock.try_clone()?)
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let id = watchdog
            .id()
            .and_then(|id| Pid::from_raw(id as i32))
            .ok_or_else(|| io::Error::other("the keeper has no id"))?;
        Ok(Self { _pipe: watchdog.stdin.take(), watchdog, id })
    }

    pub fn id(&self) -> i32 {
        self.id.as_raw_nonzero().get()
    }

    /// The watchdog is not reaped yet, so the id cannot have passed to another group.
    pub fn signal(&self, signal: Signal) {
        let _ = kill_process_group(self.id, signal);
    }

    /// Ends the watchdog alone. A service that the operation started lives on.
    pub async fn release(mut self) {
        let _ = self.watchdog.kill().await;
    }
}
