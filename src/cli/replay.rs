//! `cuelight replay`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use jiff::Timestamp;

use super::Succeeded;
use super::backtest::Recorded;
use super::output::{Printer, remark, timed_heading};
use super::reading::TemplateChoice;
use super::shared::Common;
use crate::analysis::simulation::Simulation;
use crate::format::MAX_EVENT_SIZE;
use crate::ingest::{Splitter, for_each_envelope};
use crate::text::decoded;

const MAX_ARRAY_SIZE: usize = 256 << 20;

#[derive(Args)]
pub struct Replay {
    #[command(flatten)]
    template: TemplateChoice,
    /// The envelopes, as JSON Lines; `-` is standard input [default: the instance's recorded inputs]
    #[arg(long, requires = "template", value_name = "FILE")]
    events: Option<PathBuf>,
    #[command(flatten)]
    recorded: Recorded,
}

impl Replay {
    /// Fails when a line is no envelope. What a live engine would refuse is only reported.
    pub fn run(self, common: &Common, out: &mut Printer) -> Result<Succeeded> {
        let Some(events) = &self.events else {
            let variant =
                self.template.is_given().then(|| self.template.inspect(&common.instance()?)).transpose()?;
            return self.recorded.run(variant, common, out).map(|()| true);
        };
        let name = events.display();
        let file: Box<dyn Read> = if events == Path::new("-") {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(events).with_context(|| format!("cannot read {name}"))?)
        };
        let mut simulation = Simulation::new(self.template.alone()?, Timestamp::now());
        let mut is_sound = true;
        let mut feed = |part: &[u8], first_line: usize| {
            let mut printed = Ok(());
            for_each_envelope(part, first_line, &mut |line, decoded| match decoded {
                Ok(envelope) => simulation.feed(&envelope, &mut |report| {
                    if printed.is_err() {
                        return;
                    }
                    printed = out.decisions(&report.decisions, &[], timed_heading);
                    for notice in &report.notices {
                        remark(format_args!("{name}: line {line}: {}: {}", notice.cause, notice.reason));
                    }
                }),
                Err(reason) => {
                    is_sound = false;
                    remark(format_args!("error: {name}: {reason}"));
                }
            });
            printed
        };
        // One envelope, or one array of them, is in memory at a time, however long the file is.
        let mut splitter = Splitter::default();
        let mut reader = BufReader::new(decoded(file));
        let mut part = Vec::new();
        let mut line = Vec::new();
        let mut first_line = 1;
        for number in 1.. {
            let length = reader
                .by_ref()
                .take(MAX_ARRAY_SIZE as u64)
                .read_until(b'\n', &mut line)
                .with_context(|| format!("cannot read {name}"))?;
            if length == 0 || splitter.begins_part(&line) {
                feed(&part, first_line)?;
                part.clear();
                first_line = number;
            }
            if length == 0 {
                break;
            }
            part.append(&mut line);
            if splitter.is_in_array() {
                ensure!(
                    part.len() < MAX_ARRAY_SIZE,
                    "{name}: line {first_line}: over the limit of {} MiB for an array; write one envelope to a line",
                    MAX_ARRAY_SIZE >> 20
                );
            } else {
                ensure!(
                    part.len() < 2 * MAX_EVENT_SIZE,
                    "{name}: line {first_line}: over the limit of {} MiB for an event",
                    MAX_EVENT_SIZE >> 20
                );
            }
        }
        Ok(is_sound)
    }
}
