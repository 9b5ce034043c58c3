//! The figures, as a table while they come and as JSON at the end.

use std::process::ExitCode;

use serde::Serialize;

pub const ROUNDS: usize = 5;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    /// For the worst round, not the median.
    NeverOver(f64),
}

#[derive(Default)]
pub struct Table {
    benchmark: &'static str,
    rows: Vec<Row>,
    rounds: usize,
}

#[derive(Serialize)]
struct Row {
    benchmark: &'static str,
    figure: String,
    rounds: usize,
    median: f64,
    least: f64,
    greatest: f64,
    target: Option<Target>,
    met: Option<bool>,
}

impl Table {
    pub fn of_rounds(rounds: usize) -> Self {
        Self { rounds, ..Self::default() }
    }

    pub fn begin(&mut self, benchmark: &'static str) {
        self.benchmark = benchmark;
        println!("{benchmark}: median (least to greatest)");
    }

    /// Each round gives one value for each of the figures.
    pub fn measure<const N: usize>(
        &mut self,
        figures: [(&str, Option<Target>); N],
        round: impl FnMut() -> [f64; N],
    ) {
        let rounds = std::env::var("ROUNDS").map_or(self.rounds, |it| it.parse().unwrap());
        self.add(figures, &std::iter::repeat_with(round).take(rounds).collect::<Vec<_>>());
    }

    pub fn add<const N: usize>(&mut self, figures: [(&str, Option<Target>); N], rounds: &[[f64; N]]) {
        for (at, (figure, target)) in figures.into_iter().enumerate() {
            let values: Vec<f64> = rounds.iter().map(|round| round[at]).collect();
            let [least, median, greatest] = [0.0, 0.5, 1.0].map(|share| quantile(&values, share));
            let verdict = target.map(|target| match target {
                Target::AtLeast(bound) => (median >= bound, format!("at least {bound}")),
                Target::AtMost(bound) => (median <= bound, format!("at most {bound}")),
                Target::NeverOver(bound) => (greatest <= bound, format!("never over {bound}")),
            });
            let words =
                verdict.as_ref().map(|(met, it)| format!("{it}: {}", if *met { "met" } else { "MISSED" }));
            let digits = if median >= 100.0 {
                0
            } else if median >= 10.0 {
                1
            } else if median >= 0.1 {
                2
            } else {
                4
            };
            let spread = format!("({least:.digits$} to {greatest:.digits$})");
            println!("  {figure:58} {median:9.digits$} {spread:24} {}", words.unwrap_or_default());
            let benchmark = self.benchmark;
            let figure = figure.to_owned();
            let met = verdict.map(|it| it.0);
            self.rows.push(Row {
                benchmark,
                figure,
                rounds: rounds.len(),
                median,
                least,
                greatest,
                target,
                met,
            });
        }
    }

    pub fn finish(self) -> ExitCode {
        println!("{}", serde_json::to_string(&self.rows).unwrap());
        u8::from(self.rows.iter().any(|it| it.met == Some(false))).into()
    }
}

pub fn quantile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() as f64 * share) as usize).min(sorted.len() - 1)]
}
