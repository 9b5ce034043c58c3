//! A process group that cannot outlive the engine.
//!
//! Its leader is a watchdog: a shell that waits on a pipe from the engine, and kills the group when
//! that pipe closes, as it does even on `kill -9`. The watchdog also holds the instance's lock, so
//! the next owner cannot start anything while the old processes still live.
//!
//! A watchdog costs as much to start as a short operation does, so operations use one in turn. One
//! for all at once would have to be told of each process, and a `kill -9` could come before that.

use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

const WATCHDOG: &str = "trap '' TERM INT HUP QUIT USR1 USR2; read -r _; kill -s KILL 0";
const MOST_IDLE: usize = 16;
/// Within these limits the system's process ids have not come round again, and are quick to go through.
const SHORT_OPERATION: Duration = Duration::from_millis(250);
const MOST_PROCESSES_SINCE: i32 = 256;

/// The groups that hold nothing but their watchdog.
#[derive(Default)]
pub struct IdleGroups(Mutex<Vec<Group>>);

pub struct Group {
    watchdog: Child,
    id: Pid,
    taken: Instant,
}

impl IdleGroups {
    fn groups(&self) -> MutexGuard<'_, Vec<Group>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn take_or_start(&self, lock: &File) -> io::Result<Group> {
        while let Some(mut group) = self.groups().pop() {
            if matches!(group.watchdog.try_wait(), Ok(None)) {
                group.taken = Instant::now();
                return Ok(group);
            }
        }
        Group::start(lock)
    }

    /// For the group of an operation that has succeeded, and whose process had the id `first`. A service that
    /// it has left behind must not get the signals of a later operation, so that group is released instead.
    pub fn put_back(&self, group: Group, first: u32) {
        if self.groups().len() < MOST_IDLE && group.is_empty_since(first as i32) {
            self.groups().push(group);
        } else {
            group.release();
        }
    }
}

impl Group {
    fn start(lock: &File) -> io::Result<Self> {
        let watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(lock.try_clone()?)
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        Ok(Self { id: Pid::from_child(&watchdog), watchdog, taken: Instant::now() })
    }

    pub fn id(&self) -> i32 {
        self.id.as_raw_nonzero().get()
    }

    /// The watchdog is not reaped yet, so the id cannot have passed to another group.
    pub fn signal(&self, signal: Signal) {
        let _ = kill_process_group(self.id, signal);
    }

    /// Ends the watchdog alone. A service that the operation started lives on.
    pub fn release(mut self) {
        let _ = self.watchdog.kill();
        let _ = self.watchdog.wait();
    }

    /// False also when that cannot be told. Ids are given out in order, so only those after `first` can be members.
    fn is_empty_since(&self, first: i32) -> bool {
        let mut checked = first;
        // A member may start another and end while the ids are gone through.
        while let Some(last) =
            last_process_id().filter(|it| (first..first + MOST_PROCESSES_SINCE).contains(it))
        {
            if last == checked {
                return self.taken.elapsed() < SHORT_OPERATION;
            } else if (checked + 1..=last).any(|id| group_of(id) == Some(self.id())) {
                return false;
            }
            checked = last;
        }
        false
    }
}

/// Unless it was released, the whole group ends, and the instance's lock is free of it.
impl Drop for Group {
    fn drop(&mut self) {
        if matches!(self.watchdog.try_wait(), Ok(None)) {
            self.signal(Signal::KILL);
            let _ = self.watchdog.wait();
        }
    }
}

/// The one that was given out last in this namespace.
fn last_process_id() -> Option<i32> {
    std::fs::read_to_string("/proc/sys/kernel/ns_last_pid").ok()?.trim().parse().ok()
}

/// The third field after the name. rustix's `getpgid` must not be given a kernel thread, whose group is 0.
fn group_of(process_id: i32) -> Option<i32> {
    let stat = std::fs::read(format!("/proc/{process_id}/stat")).ok()?;
    String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(2)?.parse().ok()
}

#[test]
fn any_process_can_be_asked_for_its_group() {
    assert_eq!(group_of(std::process::id() as i32), Some(rustix::process::getpgrp().as_raw_nonzero().get()));
    // Outside a container these are kernel threads.
    assert!((2..100).filter_map(group_of).all(|it| it >= 0));
}
