//! Numbers with a unit: the four kinds of TOSCA 1.x, and those that a template declares.

use std::cmp::Ordering;
use std::sync::Arc;
use std::time::Duration;

use super::{Table, Text, TypeId};

#[derive(Clone, Debug, PartialEq)]
pub enum Dimension {
    Size,
    Time,
    Frequency,
    Bitrate,
    Declared(Arc<Units>),
}

/// The units of a type that derives from `scalar`.
#[derive(Debug)]
pub struct Units {
    pub name: Text,
    /// Shared by a scalar type and those that derive from it, whose values compare.
    pub family: usize,
    /// Each unit, under each prefix.
    pub factors: Table<f64>,
    /// The type of the number before the unit.
    pub amount: TypeId,
    pub is_whole: bool,
}

#[derive(Debug)]
pub struct Scalar {
    pub dimension: Dimension,
    /// In the unit whose factor is 1: bytes, seconds, hertz or bits a second.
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
    pub const BUILT_IN: [Self; 4] = [Self::Size, Self::Time, Self::Frequency, Self::Bitrate];

    pub fn noun(&self) -> &str {
        match self {
            Self::Size => "size",
            Self::Time => "time",
            Self::Frequency => "frequency",
            Self::Bitrate => "bitrate",
            Self::Declared(units) => &units.name,
        }
    }

    pub fn example(&self) -> String {
        match self {
            Self::Size => "10 GB".to_owned(),
            Self::Time => "30 s".to_owned(),
            Self::Frequency => "2 GHz".to_owned(),
            Self::Bitrate => "100 Mbps".to_owned(),
            Self::Declared(units) => format!("10 {}", units.base_unit()),
        }
    }

    fn factor(&self, unit: &str) -> Option<f64> {
        let find = |table: &[(&str, f64)], name: &str| {
            table.iter().find(|(known, _)| *known == name).map(|(_, factor)| *factor)
        };
        let lower = unit.to_ascii_lowercase();
        match self {
            Self::Time => find(&TIMES, &lower),
            Self::Size => find(&MULTIPLES, lower.strip_suffix('b')?),
            Self::Frequency => find(&MULTIPLES, lower.strip_suffix("hz")?),
            // `Bps` counts bytes and `bps` bits.
            Self::Bitrate => {
                let bits = if unit.contains('B') { 8.0 } else { 1.0 };
                Some(bits * find(&MULTIPLES, lower.strip_suffix("bps")?)?)
            }
            Self::Declared(units) => units.factor(unit),
        }
    }
}

impl Units {
    /// Another letter case is taken where only one unit can be meant.
    fn factor(&self, unit: &str) -> Option<f64> {
        let mut alike = self.factors.iter().filter(|(known, _)| known.eq_ignore_ascii_case(unit));
        let only = || alike.next().filter(|_| alike.next().is_none()).map(|(_, factor)| factor);
        self.factors.get(unit).or_else(only).copied()
    }

    fn base_unit(&self) -> &str {
        self.factors.iter().find(|(_, factor)| **factor == 1.0).map_or("", |(unit, _)| unit)
    }
}

impl PartialEq for Units {
    fn eq(&self, other: &Self) -> bool {
        self.family == other.family
    }
}

impl Scalar {
    pub fn parse(text: &str, dimension: &Dimension) -> Option<Self> {
        let (amount, unit) = split(text);
        let base = amount.parse::<f64>().ok()? * dimension.factor(unit)?;
        base.is_finite().then(|| Self { dimension: dimension.clone(), base, written: text.trim().into() })
    }

    /// The number and the unit, as written.
    pub fn parts(&self) -> (&str, &str) {
        split(&self.written)
    }

    /// Another amount, in this one's unit where its type allows.
    pub fn with_base(&self, base: f64) -> Option<Self> {
        let unit = self.parts().1;
        // Fifteen digits drop the noise of the unit's factor.
        let amount: f64 = format!("{:.14e}", base / self.dimension.factor(unit)?).parse().ok()?;
        let written = match &self.dimension {
            Dimension::Declared(units) if units.is_whole && amount.fract() != 0.0 => {
                format!("{} {}", base.trunc(), units.base_unit())
            }
            _ => format!("{amount} {unit}"),
        };
        Self::parse(&written, &self.dimension)
    }

    /// Its amount in the base unit of `dimension`. A constant's own was only guessed from its unit.
    pub fn base_in(&self, dimension: &Dimension) -> Option<f64> {
        match (&self.dimension, dimension) {
            (own, wanted) if own == wanted => Some(self.base),
            (Dimension::Declared(_), Dimension::Declared(_)) => None,
            _ => Self::parse(&self.written, dimension).map(|it| it.base),
        }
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

/// A number of seconds, or a time with its unit.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let seconds =
        text.parse().ok().or_else(|| Scalar::parse(text, &Dimension::Time).map(|time| time.base))?;
    Duration::try_from_secs_f64(seconds).ok()
}

/// Milliseconds in the largest unit that loses little, such as `90 s` or `5 m`.
pub fn spoken_time(milliseconds: i64) -> String {
    let units = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1_000)];
    let fits = |size: i64| milliseconds >= 10 * size || (milliseconds > 0 && milliseconds % size == 0);
    match units.into_iter().find(|(_, size)| fits(*size)) {
        Some((unit, size)) => format!("{} {unit}", milliseconds / size),
        None => format!("{} s", milliseconds as f64 / 1e3),
    }
}

fn split(text: &str) -> (&str, &str) {
    let text = text.trim();
    let rest = text.trim_start_matches(|it: char| it.is_ascii_digit() || "+-.eE".contains(it));
    // An `E` that no digit follows begins the unit.
    let amount = text[..text.len() - rest.len()].trim_end_matches(['e', 'E']);
    (amount, text[amount.len()..].trim_start())
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        self.dimension == other.dimension && self.compare_base(other.base) == Some(Ordering::Equal)
    }
}
