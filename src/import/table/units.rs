//! Units as tables spell them: in a column's name, in a column of their own, or after a number.

use crate::units::{Direction, Unit};

const TIMES: &[(&[&str], f64)] = &[
    (&["ns", "nsec", "nanos", "nanoseconds"], 1e-9),
    (&["us", "µs", "μs", "usec", "micros", "microseconds"], 1e-6),
    (&["ms", "msec", "millis", "milliseconds"], 1e-3),
    (&["s", "sec", "secs", "second", "seconds"], 1.0),
    (&["min", "mins", "minute", "minutes"], 60.0),
    (&["h", "hour", "hours"], 3600.0),
];
const PREFIXES: &[(&str, f64)] = &[
    ("", 1.0),
    ("k", 1e3),
    ("m", 1e6),
    ("g", 1e9),
    ("t", 1e12),
    ("ki", 1024.0),
    ("mi", 1_048_576.0),
    ("gi", 1_073_741_824.0),
    ("ti", 1_099_511_627_776.0),
];
/// These units are rates that are spelled as one word.
const RATES: &[&str] = &["qps", "tps", "iops", "rps", "eps"];
/// Units of work: more of them in a second is better, and so is less of anything for each.
const WORK: &[&str] =
    &["op", "operation", "req", "request", "query", "queries", "tx", "txn", "transaction", "event", "iter", "call"];

/// What a unit says about the numbers that have it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Measure {
    pub unit: Unit,
    /// What turns a number into the base unit.
    pub scale: f64,
    pub better: Option<Direction>,
}

impl Measure {
    pub const UNKNOWN: Self = Self { unit: Unit::Plain, scale: 1.0, better: None };

    /// Reads a unit such as `ms`, `ms/op`, `ops/s` or `MiB per second`.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.replace(" per ", "/");
        let Some((above, below)) = text.split_once('/') else { return Self::simple(text.trim()) };
        let above = above.trim();
        let below = below.trim();
        if let Some(period) = seconds(below) {
            let (unit, scale) = match bytes(above) {
                Some(bytes) => (Unit::BytesPerSecond, bytes),
                None => (Unit::PerSecond, work(above)?),
            };
            return Some(Self { unit, scale: scale / period, better: Some(Direction::Higher) });
        }
        let cost = Self::simple(above).unwrap_or(Self::UNKNOWN);
        (work(below) == Some(1.0) && work(above).is_none()).then_some(Self { better: Some(Direction::Lower), ..cost })
    }

    fn simple(word: &str) -> Option<Self> {
        if let Some(scale) = seconds(word) {
            return Some(Self { unit: Unit::Seconds, scale, better: Some(Direction::Lower) });
        }
        if let Some(scale) = bytes(word) {
            return Some(Self { unit: Unit::Bytes, scale, better: None });
        }
        let scale = multiple(word, |stem| RATES.contains(&stem))?;
        Some(Self { unit: Unit::PerSecond, scale, better: Some(Direction::Higher) })
    }
}

fn seconds(word: &str) -> Option<f64> {
    let word = word.to_lowercase();
    TIMES.iter().find(|(spellings, _)| spellings.contains(&word.as_str())).map(|(_, scale)| *scale)
}

/// The factor of the prefix, if `word` is a prefix and a stem.
fn multiple(word: &str, is_stem: impl Fn(&str) -> bool) -> Option<f64> {
    let word = word.to_lowercase();
    PREFIXES.iter().find(|(prefix, _)| word.strip_prefix(prefix).is_some_and(&is_stem)).map(|(_, scale)| *scale)
}

fn bytes(word: &str) -> Option<f64> {
    // `Mb` is megabits, but `mb` is how a name in lower case spells megabytes.
    let is_bits = word.ends_with('b') && word.starts_with(char::is_uppercase);
    let bytes = multiple(word, |stem| ["b", "byte", "bytes"].contains(&stem) && !is_bits);
    bytes.or_else(|| multiple(word, |stem| ["b", "bit", "bits"].contains(&stem)).map(|bits| bits / 8.0))
}

fn work(word: &str) -> Option<f64> {
    multiple(word, |stem| WORK.contains(&stem) || stem.strip_suffix('s').is_some_and(|one| WORK.contains(&one)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_gives_a_scale_and_a_direction() {
        for (text, unit, scale, better) in [
            ("ms/op", Unit::Seconds, 1e-3, Some(Direction::Lower)),
            ("ops/ms", Unit::PerSecond, 1e3, Some(Direction::Higher)),
            ("kIOPS", Unit::PerSecond, 1e3, Some(Direction::Higher)),
            ("tps", Unit::PerSecond, 1.0, Some(Direction::Higher)),
            ("MiB per second", Unit::BytesPerSecond, 1_048_576.0, Some(Direction::Higher)),
            ("Mb/s", Unit::BytesPerSecond, 125e3, Some(Direction::Higher)),
            ("B/op", Unit::Bytes, 1.0, Some(Direction::Lower)),
            ("allocs/op", Unit::Plain, 1.0, Some(Direction::Lower)),
            ("GB", Unit::Bytes, 1e9, None),
        ] {
            assert_eq!(Measure::parse(text), Some(Measure { unit, scale, better }), "{text}");
        }
        for text in ["", "errors/s", "ops/query", "widgets", "k"] {
            assert_eq!(Measure::parse(text), None, "{text}");
        }
    }
}
