//! Standard input that can be ended early, with no byte read and then dropped.

use std::io::{self, Read};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// Once stopped, the input ends when nothing has come for so long.
const QUIET: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
/// For so long it takes what an application that is stopping too still writes. It then ends with the line.
const LINGER: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct StoppableInput {
    stopped: Arc<OnceLock<Instant>>,
    is_within_line: bool,
}

impl StoppableInput {
    pub fn stop(&self) {
        self.stopped.get_or_init(Instant::now);
    }
}

impl Read for StoppableInput {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let input = io::stdin();
        let is_late = self.stopped.get().is_some_and(|it| it.elapsed() > LINGER);
        if is_late && !self.is_within_line {
            return Ok(0);
        }
        while rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&input, PollFlags::IN)], Some(&QUIET)))?
            == 0
        {
            if self.stopped.get().is_some() {
                return Ok(0);
            }
        }
        let most = if is_late { buffer.len().min(1) } else { buffer.len() };
        let length = rustix::io::read(&input, &mut buffer[..most])?;
        self.is_within_line = buffer[..length].last().is_some_and(|it| *it != b'\n');
        Ok(length)
    }
}
