//! Quantities: their units and directions, and how people spell them.

mod metric;
mod printed;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

pub use metric::{Basis, Direction, Metric, Role, Statistic, Unit, UnitOfWork};
pub use printed::{NumberKind, PrintedNumber};

const PREFIXES: [&str; 6] = ["", "k", "m", "g", "t", "p"];

/// Splits `1.5 GiB` into its number and its unit. Digits may be grouped with underscores.
fn split_number(text: &str) -> Option<(f64, String)> {
    let text = text.trim();
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.' && c != '_').unwrap_or(text.len());
    let number = text[..end].replace('_', "").parse().ok()?;
    Some((number, text[end..].trim().to_lowercase()))
}

fn whole(value: f64, text: &str) -> Result<u64> {
    // Past 2^53 a float no longer holds every whole number.
    ensure!(value <= (1u64 << 53) as f64, "`{text}` is too large");
    ensure!(value.fract() == 0.0, "`{text}` is not a whole number");
    Ok(value as u64)
}

/// Reads a number of bytes. Every prefix is binary, as in fio: `4k`, `4KB` and `4KiB` are 4,096.
pub fn parse_size(text: &str) -> Result<u64> {
    let hint = "write bytes, or a number with k, m, g or t, such as 4k";
    let (number, unit) = split_number(text).with_context(|| format!("`{text}` is not a size: {hint}"))?;
    let spells = |prefix: &&str| match unit.strip_prefix(*prefix) {
        Some("" | "b") => true,
        Some("i" | "ib") => !prefix.is_empty(),
        _ => false,
    };
    let Some(power) = PREFIXES.iter().position(spells) else {
        bail!("`{text}` has the unknown unit `{unit}`: {hint}");
    };
    let bytes = number * 1024f64.powi(power as i32);
    whole(if power > 0 { bytes.round() } else { bytes }, text)
}

/// Spells a size exactly, so that [`parse_size`] reads it back.
pub fn spell_size(bytes: u64) -> String {
    let power = if bytes == 0 { 0 } else { (bytes.trailing_zeros() as usize / 10).min(PREFIXES.len() - 1) };
    format!("{}{}", bytes >> (10 * power), PREFIXES[power])
}

/// Spells a size to about three digits, for people to read.
pub fn rough_size(bytes: f64) -> String {
    let names = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
    let power = (0..names.len()).rev().find(|&p| bytes >= 0.9765 * 1024f64.powi(p as i32)).unwrap_or(0);
    let value = bytes / 1024f64.powi(power as i32);
    if bytes > 0.0 && bytes < 10.0 && bytes.fract() != 0.0 {
        // A mean for each operation can be a small part of a byte.
        return format!("{bytes:.*} B", (2.0 - bytes.log10().floor()).min(12.0) as usize);
    }
    let decimals = if power == 0 || value >= 99.95 { 0 } else { 1 + usize::from(value < 9.995) };
    format!("{value:.decimals$} {}", names[power])
}

/// Reads a whole number. It takes the binary prefixes of a size, so that `4k` is 4,096 everywhere.
pub fn parse_count(text: &str) -> Result<u64> {
    let count = split_number(text).and_then(|(number, unit)| {
        let power = PREFIXES.iter().position(|prefix| *prefix == unit)?;
        Some(number * 1024f64.powi(power as i32))
    });
    whole(count.with_context(|| format!("`{text}` is not a count: write a whole number, such as 4"))?, text)
}

/// Reads a length of time such as `250ms`, `1.5s` or `1h 30m`.
pub fn parse_duration(text: &str) -> Result<Duration> {
    const YEAR: Duration = Duration::from_secs(365 * 86_400);
    let Ok(duration) = humantime::parse_duration(text.trim()) else {
        bail!("`{text}` is not a length of time: write a number with ms, s, m or h, such as 30s");
    };
    // `M` is a month, which nobody who writes `10M` means.
    ensure!(!text.contains('M'), "`{text}` has the unknown unit `M`: minutes are `m`");
    ensure!(duration <= YEAR, "`{text}` is longer than the limit of a year");
    Ok(duration)
}

/// Reads a percentage as a fraction. The sign may be left out, except below 1, where `0.05` could
/// be meant as 5%.
pub fn parse_percent(text: &str) -> Result<f64> {
    match split_number(text) {
        Some((number, unit)) if unit.is_empty() && number > 0.0 && number < 1.0 => {
            bail!("`{text}` could be a fraction or a percentage: write it with its sign, such as 5% or 0.5%")
        }
        Some((number, unit)) if (unit.is_empty() || unit == "%") && number <= 100.0 => Ok(number / 100.0),
        _ => bail!("`{text}` is not a percentage from 0% to 100%"),
    }
}

/// Spells a fraction as a percentage, without the noise of binary floats.
pub fn spell_percent(fraction: f64) -> String {
    format!("{}%", (fraction * 1e8).round() / 1e6)
}

/// Reads the kernel's form of a list of CPUs, such as `0-3,8`.
pub fn parse_cpus(text: &str) -> Result<Vec<usize>> {
    const MOST: usize = 1023;
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.trim().parse().ok()?..=last.trim().parse().ok()?)
            .filter(|range| !range.is_empty() && *range.end() <= MOST)
    };
    let ranges: Option<Vec<_>> = text.split(',').map(range).collect();
    let ranges = ranges.with_context(|| format!("`{text}` is not a list of CPUs from 0 to {MOST}, such as 0-3,8"))?;
    Ok(ranges.into_iter().flatten().collect::<std::collections::BTreeSet<_>>().into_iter().collect())
}

/// Spells ascending CPUs as the kernel does.
pub fn spell_cpus(cpus: &[usize]) -> String {
    let spell =
        |run: &[usize]| if let [first, .., last] = run { format!("{first}-{last}") } else { run[0].to_string() };
    cpus.chunk_by(|a, b| a + 1 == *b).map(spell).collect::<Vec<_>>().join(",")
}

/// A length of time to one or two digits.
pub fn rough_time(seconds: f64) -> String {
    let scales = [(2.0 * 86_400.0, 86_400.0, "days"), (7200.0, 3600.0, "h"), (120.0, 60.0, "min")];
    let (_, scale, name) = scales.into_iter().find(|(from, _, _)| seconds >= *from).unwrap_or((0.0, 1.0, "s"));
    let value = seconds / scale;
    format!("{value:.*} {name}", usize::from(value > 0.0 && value < 0.95))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn sizes_are_binary_however_they_are_spelled() {
        for text in ["4k", "4K", "4KB", "4 KiB", "4096", "4_096", "4096b"] {
            assert_eq!(parse_size(text).unwrap(), 4096, "{text}");
        }
        assert_eq!(parse_size("1.5g").unwrap(), 3 << 29);
        for text in ["", "k", "4x", "-1", "1.5", "4,096", "1e3", "99999999p", "4ib"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn ambiguous_quantities_are_refused() {
        assert!(parse_percent("0.05").is_err());
        assert!(parse_duration("10").is_err());
        assert!(parse_duration("10M").is_err());
        assert_eq!(parse_percent("5").unwrap(), 0.05);
        assert_eq!(parse_percent("0.5%").unwrap(), 0.005);
        assert_eq!(parse_duration("1.5s").unwrap(), Duration::from_millis(1500));
        assert_eq!(parse_duration("0").unwrap(), Duration::ZERO);
    }

    #[test]
    fn rough_sizes_keep_three_digits() {
        let spelled = [0.0, 999.0, 1000.0, 4096.0, 65e6, 3e12].map(rough_size);
        assert_eq!(spelled, ["0 B", "999 B", "0.98 KiB", "4.00 KiB", "62.0 MiB", "2.73 TiB"]);
        assert_eq!([0.0123, 0.0696, 4.0, 4.5].map(rough_size), ["0.0123 B", "0.0696 B", "4 B", "4.50 B"]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_spelled_size_reads_back(base in 0u64..1 << 20, shift in 0u32..33) {
            prop_assert_eq!(parse_size(&spell_size(base << shift)).unwrap(), base << shift);
        }

        #[test]
        fn spelled_cpus_read_back(cpus in prop::collection::btree_set(0usize..20, 1..12)) {
            let cpus: Vec<usize> = cpus.into_iter().collect();
            prop_assert_eq!(parse_cpus(&spell_cpus(&cpus)).unwrap(), cpus);
        }

        #[test]
        fn any_text_is_read_or_refused_by_name(text in "[0-9._]{0,30}\\PC{0,6}") {
            let errors = [
                parse_size(&text).err(),
                parse_count(&text).err(),
                parse_duration(&text).err(),
                parse_percent(&text).err(),
            ];
            for error in errors.into_iter().flatten() {
                prop_assert!(error.to_string().contains(&text));
            }
        }
    }
}
