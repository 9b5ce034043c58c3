//! Envelopes from standard input, one to a line, each given a time and an id if it has none.

use std::io::{self, BufRead, BufReader, Read};

use indexmap::IndexMap;
use jiff::Timestamp;
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::mpsc;

use super::input::StoppableInput;
use crate::format::MAX_EVENT_SIZE;
use crate::ingest::for_each_envelope;
use crate::text::decoded;

/// Lines are sent together up to this size, which any NATS server takes unless it is told otherwise.
pub const BATCH_BYTES: usize = 256 << 10;
const LINES_READ_AHEAD: usize = 256;

pub struct Feed {
    lines: mpsc::Receiver<Line>,
    input: StoppableInput,
}

pub struct Line {
    pub number: usize,
    /// Or why the line is none.
    pub envelope: Result<String, String>,
}

pub fn fresh_id() -> String {
    format!("{:032x}", fastrand::u128(..) ^ Timestamp::now().as_nanosecond().unsigned_abs())
}

impl Feed {
    pub fn of_standard_input() -> Self {
        let (sender, lines) = mpsc::channel(LINES_READ_AHEAD);
        let input = StoppableInput::default();
        let own = input.clone();
        std::thread::spawn(move || {
            let mut input = BufReader::new(decoded(own));
            for number in 1.. {
                let (envelope, is_last) = match next_line(&mut input) {
                    Ok(None) => return,
                    Ok(Some(line)) if line.trim_ascii().is_empty() => continue,
                    Ok(Some(line)) => (stamped(&line, number), false),
                    Err(cause) => (Err(format!("line {number}: {cause}")), true),
                };
                if sender.blocking_send(Line { number, envelope }).is_err() || is_last {
                    return;
                }
            }
        });
        Self { lines, input }
    }

    /// Makes the input end soon. Every line that has been read still comes.
    pub fn stopper(&self) -> impl Fn() + use<> {
        let input = self.input.clone();
        move || input.stop()
    }

    /// The next line and those that have come behind it. Empty at the end. It is safe to give up on.
    pub async fn next(&mut self) -> Vec<Line> {
        let mut lines = Vec::new();
        let mut bytes = 0;
        let mut next = self.lines.recv().await;
        while let Some(line) = next {
            bytes += line.envelope.as_ref().map_or(1 << 10, String::len);
            lines.push(line);
            next = (bytes < BATCH_BYTES).then(|| self.lines.try_recv().ok()).flatten();
        }
        lines
    }
}

/// Of a line that is too long, only enough is kept to tell that.
fn next_line(input: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    input.by_ref().take(MAX_EVENT_SIZE as u64 + 1).read_until(b'\n', &mut line)?;
    if line.len() > MAX_EVENT_SIZE && !line.ends_with(b"\n") {
        input.skip_until(b'\n')?;
    }
    Ok((!line.is_empty()).then_some(line))
}

fn stamped(line: &[u8], number: usize) -> Result<String, String> {
    let mut fault = None;
    for_each_envelope(line, number, &mut |_, decoded| fault = fault.take().or(decoded.err()));
    fault.map_or(Ok(()), Err)?;
    let stamp = || {
        let id = to_raw_value(&fresh_id())?;
        let time = to_raw_value(&Timestamp::now())?;
        let mut fields: IndexMap<String, &RawValue> = serde_json::from_slice(line)?;
        fields.retain(|name, value| value.get() != "null" && name != "spool");
        fields.entry("id".to_owned()).or_insert(&id);
        fields.entry("time".to_owned()).or_insert(&time);
        serde_json::to_string(&fields)
    };
    stamp().map_err(|_| format!("line {number}: write one envelope to a line"))
}
