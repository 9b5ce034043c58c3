//! Progress on standard error: a line for each step, and on a terminal a bar below those.

use std::io::{IsTerminal, Write, stderr};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::format::Progress;
use crate::value::printable;

#[derive(Default)]
pub struct Display(Option<ProgressBar>);

impl Display {
    pub fn show(&mut self, Progress { line, ended, runs }: Progress) {
        let line = printable(&line).into_owned();
        let write = || drop(writeln!(stderr(), "{line}"));
        if !stderr().is_terminal() {
            return write();
        }
        let bar = self.0.get_or_insert_with(|| {
            let style =
                ProgressStyle::with_template("{spinner} {bar:24} {pos}/{len} runs, {elapsed}  {wide_msg}");
            let bar = ProgressBar::new(0).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
            bar.enable_steady_tick(Duration::from_millis(200));
            bar.with_finish(ProgressFinish::AndClear)
        });
        bar.set_length(runs as u64);
        bar.set_position(ended as u64);
        bar.set_message(line.clone());
        bar.suspend(write);
    }
}
