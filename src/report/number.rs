//! Spells numbers for people to read.

use crate::stats::Interval;
pub use crate::units::rough_time;
use crate::units::{Unit, rough_size};

pub const MISSING: &str = "-";
/// Two rounds can give an interval that reaches to 1e300. Past this factor, its limits tell a reader nothing.
pub const WIDEST: f64 = 1e4;
pub const TOO_WIDE: &str = "[too wide]";
const NO_SPREAD: &str = "[no spread]";

/// The decimals that give `value` so many significant digits.
fn decimals(value: f64, digits: i32) -> usize {
    if value.is_normal() { (digits - 1 - value.abs().log10().floor() as i32).clamp(0, 9) as usize } else { 0 }
}

fn three_digits(value: f64) -> String {
    // The value is nudged up, so that 9.996 gets the decimals of the 10.0 that it rounds to.
    format!("{value:.*}", decimals(value * 1.0005, 3))
}

/// Groups a whole number's digits in threes.
pub fn grouped(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

pub fn quantity(value: Option<f64>, unit: Unit) -> String {
    let Some(value) = value.filter(|value| value.is_finite()) else { return MISSING.into() };
    match unit {
        Unit::Bytes => rough_size(value),
        Unit::BytesPerSecond => rough_size(value) + "/s",
        Unit::PerSecond | Unit::Plain if value < 100.0 => three_digits(value),
        Unit::PerSecond | Unit::Plain => {
            let step = 10f64.powf((value.log10().floor() - 3.0).max(0.0));
            grouped(((value / step).round() * step) as u64)
        }
        Unit::Other(symbol) => format!("{} {symbol}", quantity(Some(value), Unit::Plain)),
        Unit::Seconds if value == 0.0 => "0 s".into(),
        Unit::Seconds => {
            let scales = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
            let (scale, name) = scales.into_iter().find(|(scale, _)| value >= scale * 0.9995).unwrap_or((1e-9, "ns"));
            format!("{} {name}", three_digits(value / scale))
        }
    }
}

/// A ratio and its interval, with as many decimals as the interval's width calls for.
pub fn ratio(ratio: Option<f64>, interval: Option<Interval>) -> (String, String) {
    let Some(ratio) = ratio else { return (MISSING.into(), String::new()) };
    let Some(interval) = interval.filter(|interval| !interval.is_point()) else {
        let limits = if interval.is_some() { NO_SPREAD } else { "" };
        return (format!("{ratio:.*}", decimals(ratio.max(1.0), 4).max(decimals(ratio, 3))), limits.into());
    };
    let places = decimals(ratio.min(1e9) * 1.1, 3).max(decimals(ratio * interval.half_width / 2.0, 1));
    let scale = 10f64.powi(places as i32);
    // The limits are rounded outwards, so that the printed interval is never narrower than the real one.
    let low = (interval.low().exp() * scale).floor() / scale;
    let high = (interval.high().exp() * scale).ceil() / scale;
    let limits = match high / ratio {
        ..10.0 => format!("[{low:.places$}, {high:.places$}]"),
        ..WIDEST => format!("[{low:.places$}, {}]", three_digits(high)),
        _ => TOO_WIDE.into(),
    };
    (format!("{ratio:.places$}"), limits)
}

pub fn p_value(p: f64) -> String {
    if p < 0.001 { "<0.001".into() } else { format!("{p:.3}") }
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count as u64), if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_read_as_people_write_them() {
        for (value, unit, expected) in [
            (1_234_567.0, Unit::PerSecond, "1,235,000"),
            (5870.4, Unit::PerSecond, "5,870"),
            (0.1234, Unit::PerSecond, "0.123"),
            (9.997e-4, Unit::Seconds, "1.00 ms"),
            (6.1e-5, Unit::Seconds, "61.0 µs"),
            (8.3e-8, Unit::Seconds, "83.0 ns"),
            (125.0, Unit::Seconds, "125 s"),
            (3e9, Unit::BytesPerSecond, "2.79 GiB/s"),
            (1204.0, Unit::from_symbol("allocs/op"), "1,204 allocs/op"),
        ] {
            assert_eq!(quantity(Some(value), unit), expected);
        }
    }

    #[test]
    fn a_narrow_interval_gets_more_decimals() {
        let spell = |value: f64, half_width| {
            let (value, interval) = ratio(Some(value), Some(Interval { centre: value.ln(), half_width, p: 0.0 }));
            format!("{value} {interval}")
        };
        assert_eq!(spell(1.4, 0.07), "1.40 [1.30, 1.51]");
        assert_eq!(spell(0.9984, 0.004), "0.998 [0.994, 1.003]");
        assert_eq!(spell(0.0123, 0.1), "0.0123 [0.0111, 0.0136]");
        assert_eq!(spell(1.4, 800.0), "1.40 [too wide]");
    }
}
