//! Questions about the past, answered by feeding the recorded inputs to the core again.

mod arrivals;
mod backtest;
mod chart;
mod export;
mod filter;
mod replayer;
mod why;

pub use backtest::{Difference, Span, backtest, recorded_decisions};
pub use chart::{chart, chart_of_updates};
pub use export::export;
pub use filter::Filter;
pub use why::{Question, WhyAnswer, why, with_nodes_for};
