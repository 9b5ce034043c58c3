//! What the benchmarks share.

pub const CUELIGHT: &str = env!("CARGO_BIN_EXE_cuelight");
pub const ROUNDS: usize = 5;

/// The median, the least and the greatest.
pub fn spread(mut figures: Vec<f64>) -> [f64; 3] {
    figures.sort_by(f64::total_cmp);
    [figures[figures.len() / 2], figures[0], figures[figures.len() - 1]]
}

/// One line of a live process's status, such as `VmRSS`.
pub fn megabytes(pid: u32, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
}
