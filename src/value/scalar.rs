//! Numbers with a unit: sizes, times, frequencies and bit rates.

use std::cmp::Ordering;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dimension {
    Size,
    Time,
    Frequency,
    Bitrate,
}

#[derive(Debug)]
pub struct Scalar {
    pub dimension: Dimension,
    /// In bytes, seconds, hertz or bits a second.
    pub base: f64,
    pub written: Box<str>,
}

const KI: f64 = 1024.0;
const MULTIPLES: [(&str, f64); 9] = [
    ("", 1.0),
    ("k", 1e3),
    ("ki", KI),
    ("m", 1e6),
    ("mi", KI * KI),
    ("g", 1e9),
    ("gi", KI * KI * KI),
    ("t", 1e12),
    ("ti", KI * KI * KI * KI),
];
const TIMES: [(&str, f64); 8] = [
    ("d", 86_400.0),
    ("h", 3_600.0),
    ("m", 60.0),
    ("min", 60.0),
    ("s", 1.0),
    ("ms", 1e-3),
    ("us", 1e-6),
    ("ns", 1e-9),
];

impl Dimension {
    pub const ALL: [Self; 4] = [Self::Size, Self::Time, Self::Frequency, Self::Bitrate];

    pub fn noun(self) -> &'static str {
        match self {
            Self::Size => "size",
            Self::Time => "time",
            Self::Frequency => "frequency",
            Self::Bitrate => "bitrate",
        }
    }

    pub fn example(self) -> &'static str {
        match self {
            Self::Size => "10 GB",
            Self::Time => "30 s",
            Self::Frequency => "2 GHz",
            Self::Bitrate => "100 Mbps",
        }
    }

    fn factor(self, unit: &str) -> Option<f64> {
        let find = |table: &[(&str, f64)], name: &str| {
            table.iter().find(|(known, _)| *known == name).map(|(_, factor)| *factor)
        };
        let lower = unit.to_ascii_lowercase();
        match self {
            Self::Time => find(&TIMES, &lower),
            Self::Size => find(&MULTIPLES, lower.strip_suffix('b')?),
            Self::Frequency => find(&MULTIPLES, lower.strip_suffix("hz")?),
            // Only here does case matter: `Bps` counts bytes and `bps` bits.
            Self::Bitrate => {
                let bits = if unit.contains('B') { 8.0 } else { 1.0 };
                Some(bits * find(&MULTIPLES, lower.strip_suffix("bps")?)?)
            }
        }
    }
}

impl Scalar {
    pub fn parse(text: &str, dimension: Dimension) -> Option<Self> {
        let text = text.trim();
        let amount = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
        let factor = dimension.factor(text.strip_prefix(amount)?)?;
        let base = amount.trim_end().parse::<f64>().ok()? * factor;
        base.is_finite().then(|| Self { dimension, base, written: text.into() })
    }

    /// Forgives the rounding of the unit's factor, so that `1.1 GB` equals `1100 MB`.
    pub fn compare_base(&self, other: f64) -> Option<Ordering> {
        if (self.base - other).abs() <= 2.0 * f64::EPSILON * self.base.abs() {
            Some(Ordering::Equal)
        } else {
            self.base.partial_cmp(&other)
        }
    }
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        self.dimension == other.dimension && self.compare_base(other.base) == Some(Ordering::Equal)
    }
}
