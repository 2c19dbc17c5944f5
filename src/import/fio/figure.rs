//! The rounded figures of fio's normal output, such as `14.4k` and `2263KiB/s`.

use anyhow::Result;

use crate::import::scan::Span;

type Units = &'static [(&'static str, f64)];

const KI: f64 = 1024.0;
const MI: f64 = KI * KI;
const GI: f64 = MI * KI;
const TI: f64 = GI * KI;

/// Since 2.17 a prefix means what it says, whatever `kb_base` is.
const PREFIXES: Units = &[
    ("", 1.0),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("P", 1e15),
    ("Ki", KI),
    ("Mi", MI),
    ("Gi", GI),
    ("Ti", TI),
    ("Pi", TI * KI),
];
const COUNT_PREFIXES: Units = &[("", 1.0), ("k", 1e3), ("K", 1e3), ("M", 1e6), ("G", 1e9)];
const OLD_PREFIXES: Units = &[("", 1.0), ("K", KI), ("M", MI), ("G", GI), ("Ki", KI), ("Mi", MI), ("Gi", GI)];
/// `unit_base=1` and the network engines give bits.
const RATES: Units = &[("B/s", 1.0), ("bit/s", 0.125)];

/// A printed figure is kept if it is within this share of a more exact one.
const CLOSE: f64 = 0.005;

#[derive(Clone, Copy, Debug)]
pub(super) struct Figure {
    pub value: f64,
    /// The value of one unit in the figure's last digit.
    step: f64,
    /// How far the figure may be too low. Older versions lose the carry when they round, so that 12.96 is printed as
    /// `12.0`.
    carry: f64,
}

impl Figure {
    pub fn exact(value: f64) -> Self {
        Self { value, step: 0.0, carry: 0.0 }
    }

    pub fn count(text: Span) -> Result<Self> {
        Self::read(text, COUNT_PREFIXES, &[("", 1.0)])
    }

    pub fn bytes(text: Span) -> Result<Self> {
        Self::read(text, PREFIXES, &[("B", 1.0)])
    }

    pub fn bandwidth(text: Span) -> Result<Self> {
        Self::read(text, PREFIXES, RATES)
    }

    /// Reads the bandwidth in a client's total, which has a prefix and no unit.
    pub fn bandwidth_of_clients(text: Span) -> Result<Self> {
        Self::bandwidth(text).or_else(|_| Self::read(text, PREFIXES, &[("", 1.0)]))
    }

    /// Before 2.17, `KB` is 1,024 bytes.
    pub fn old_bandwidth(text: Span) -> Result<Self> {
        Self::read(text, OLD_PREFIXES, RATES)
    }

    fn read(text: Span, prefixes: Units, units: Units) -> Result<Self> {
        let digits = text.trim_end_matches(|c: char| !c.is_ascii_digit());
        let scale = units.iter().find_map(|(unit, size)| {
            let written = text[digits.len()..].trim_start().strip_suffix(unit)?;
            prefixes.iter().find(|(prefix, _)| *prefix == written).map(|(_, factor)| factor * size)
        });
        let Some(scale) = scale else {
            return Err(text.error(format_args!("`{}` is not a number with one of fio's units", text.excerpt())));
        };
        let value = text.part(&text.text[..digits.len()]).quantity(&[("", scale)])?;
        let decimals = digits.split_once('.').map_or("", |(_, decimals)| decimals);
        let is_round = !decimals.is_empty() && decimals.bytes().all(|digit| digit == b'0');
        let step = scale / 10f64.powi(decimals.len() as i32);
        Ok(Self { value, step, carry: if is_round { scale } else { 0.0 } })
    }

    pub fn per(self, seconds: f64) -> Self {
        Self { value: self.value / seconds, step: self.step / seconds, carry: self.carry / seconds }
    }

    /// Whether both figures could have been printed for the same quantity.
    pub fn agrees_with(self, other: Self) -> bool {
        self.is_near(0.0, other) || self.is_near(self.carry, other)
    }

    fn is_near(self, carry: f64, other: Self) -> bool {
        (self.value + carry - other.value).abs() <= self.step + other.step
    }

    /// Returns `other`, a second figure for the same quantity, if it is more exact and the difference matters.
    /// Otherwise returns this figure.
    pub fn checked_by(self, other: Self) -> Self {
        let matters = (self.value - other.value).abs() > other.value * CLOSE;
        let is_better = other.step < self.step || !self.is_near(0.0, other);
        if matters && is_better && self.agrees_with(other) { other } else { self }
    }
}
