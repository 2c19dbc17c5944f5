//! Recognises the unit of a printed number, in the words after it or in its label.

use crate::text::is_among;
use crate::units::Unit;

/// The things that programs count as their work.
const WORK: &str = "op ops operations iter iters iterations loops req reqs requests transactions txns queries events \
    msg msgs messages hashes calls frames packets";
/// These may follow a prefix too, as in `kcycles` or `MH/s`.
const OTHER_THINGS: &str = "cycles items elem elements rows keys it h t flop";
const RATES: &str = "iops qps tps rps pps fps lps mips flops";
const RATE_LABELS: &str = "throughput rate speed bandwidth bw";
const SECONDS: &str = "s sec secs second seconds";
const TIME_PREFIXES: [(&str, f64); 11] = [
    ("", 1.0),
    ("m", 1e-3),
    ("u", 1e-6),
    ("µ", 1e-6),
    ("μ", 1e-6),
    ("n", 1e-9),
    ("p", 1e-12),
    ("milli", 1e-3),
    ("micro", 1e-6),
    ("nano", 1e-9),
    ("pico", 1e-12),
];
const LONG_TIMES: [(&str, f64); 2] = [("min mins minute minutes", 60.0), ("hr hrs hour hours", 3600.0)];
const MULTIPLES: [(&str, f64); 8] = [
    ("k", 1e3),
    ("K", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("thousand", 1e3),
    ("million", 1e6),
    ("billion", 1e9),
];

/// A unit as a program spelled it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spelled<'a> {
    pub unit: Unit,
    /// What turns the printed number into one of `unit`.
    pub scale: f64,
    /// The spelling without its prefix, such as the `B/s` of `MiB/s`.
    pub stem: &'a str,
    /// Whether the number is an amount of work, or the time for each piece of it.
    pub is_of_work: bool,
}

impl Spelled<'_> {
    pub const NONE: Self = Self::new(Unit::Plain, 1.0, "");

    const fn new(unit: Unit, scale: f64, stem: &str) -> Spelled<'_> {
        Spelled { unit, scale, stem, is_of_work: false }
    }
}

/// Splits off the letters that `text` starts with.
fn word(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_alphabetic()).unwrap_or(text.len()))
}

/// The word after the `/` or `per` that `text` starts with, and what follows it.
fn divisor(text: &str) -> Option<(&str, &str)> {
    let rest = ["/", " / ", " per ", "_per_"].into_iter().find_map(|sign| text.strip_prefix(sign))?;
    Some(word(rest)).filter(|(name, _)| !name.is_empty())
}

fn time(name: &str) -> Option<(f64, &str)> {
    let short = TIME_PREFIXES.into_iter().find_map(|(prefix, scale)| {
        let stem = name.strip_prefix(prefix).filter(|stem| is_among(stem, SECONDS))?;
        // `ps` and `us` are units, but `pS` and `S` are not.
        (stem != "S").then_some((scale, stem))
    });
    short.or_else(|| LONG_TIMES.into_iter().find(|(names, _)| is_among(name, names)).map(|(_, scale)| (scale, name)))
}

/// The unit and scale of a word such as `MiB`, `Gbits`, `Mops` or `kIOPS`, and the length of its prefix.
fn amount(name: &str) -> Option<(Unit, f64, usize)> {
    let bare = |stem: &str| match stem {
        "B" => Some((Unit::Bytes, 1.0)),
        "Bps" => Some((Unit::BytesPerSecond, 1.0)),
        "bps" => Some((Unit::BytesPerSecond, 0.125)),
        _ if is_among(stem, "byte bytes") => Some((Unit::Bytes, 1.0)),
        _ if is_among(stem, "b bit bits") => Some((Unit::Bytes, 0.125)),
        _ if is_among(stem, RATES) => Some((Unit::PerSecond, 1.0)),
        _ => (is_among(stem, WORK) || is_among(stem, OTHER_THINGS)).then_some((Unit::Plain, 1.0)),
    };
    let prefixed = || {
        let power = "KMGT".find(name.chars().next().map(|c| if c == 'k' { 'K' } else { c })?)? as i32 + 1;
        let binary = name[1..].strip_prefix('i').and_then(bare).filter(|(unit, _)| *unit == Unit::Bytes);
        match binary {
            Some((unit, scale)) => Some((unit, scale * 1024f64.powi(power), 2)),
            None => bare(&name[1..]).map(|(unit, scale)| (unit, scale * 1000f64.powi(power), 1)),
        }
    };
    bare(name).map(|(unit, scale)| (unit, scale, 0)).or_else(prefixed)
}

/// The unit at the start of `text`, which is what follows a number on its line.
pub fn after(text: &str) -> Option<Spelled<'_>> {
    let is_attached = !text.starts_with([' ', '\t']);
    let text = text.trim_start_matches([' ', '\t']);
    if text.starts_with('%') {
        return Some(Spelled::new(Unit::from_symbol("%"), 1.0, "%"));
    }
    let (name, rest) = if text.starts_with("per ") { ("", text) } else { word(text) };
    if rest.starts_with(|c: char| c.is_ascii_digit() || c == '=' || c == ':') && !is_attached {
        // The word is a name, or the label of the next number.
        return None;
    }
    if let Some((_, scale)) = MULTIPLES.into_iter().find(|(own, _)| *own == name) {
        let rest = after(rest).filter(|own| !matches!(own.unit, Unit::Other(_))).unwrap_or(Spelled::NONE);
        return Some(Spelled { scale: scale * rest.scale, ..rest });
    }
    if let Some((scale, stem)) = time(name) {
        let start = name.len() - stem.len();
        let end = divisor(rest).map_or(name.len(), |(_, left)| text.len() - left.len());
        return Some(Spelled { is_of_work: end > name.len(), ..Spelled::new(Unit::Seconds, scale, &text[start..end]) });
    }
    let known = amount(name);
    let (unit, scale, start) = known.unwrap_or((Unit::Plain, 1.0, 0));
    // A word that is not known may still have a prefix. As a unit of its own, it cannot change unnoticed.
    let may_have_prefix =
        name.starts_with(['k', 'K', 'M', 'G']) || name.len() <= 3 && name.contains(char::is_uppercase);
    let is_doubtful = known.is_none() && may_have_prefix;
    // One more word may stand before the divisor, as in `bogo ops/s`.
    let second = rest.strip_prefix(' ').map(word).filter(|_| known.is_none()).and_then(|(_, rest)| divisor(rest));
    let per = text.strip_prefix("per ").map(word).or_else(|| divisor(rest)).or(second.filter(|(per, _)| *per == "s"));
    if let Some((per, left)) = per {
        let stem = &text[start..text.len() - left.len()];
        return Some(match time(per).filter(|_| !is_doubtful) {
            Some((seconds, _)) if unit == Unit::Bytes => Spelled::new(Unit::BytesPerSecond, scale / seconds, stem),
            Some((seconds, _)) => Spelled::new(Unit::PerSecond, scale / seconds, stem),
            None => Spelled::new(Unit::from_symbol(stem), scale, stem),
        });
    }
    match known {
        Some(_) => {
            Some(Spelled { is_of_work: is_among(&name[start..], WORK), ..Spelled::new(unit, scale, &name[start..]) })
        }
        None if is_doubtful || is_attached && !name.is_empty() => {
            Some(Spelled::new(Unit::from_symbol(name), 1.0, name))
        }
        None => None,
    }
}

/// The unit that the end of a label gives, as in `Requests/sec:`, `latency (ms) =` or `"ops_per_sec":`.
pub fn in_label(label: &str) -> Option<Spelled<'static>> {
    let label = label.replace('_', " ").replace("PerSec", " per sec");
    let words: Vec<&str> =
        label.split(|c: char| !c.is_alphabetic() && c != '/').filter(|own| !own.is_empty()).collect();
    let phrase = match words[..] {
        [.., thing, "per", each] => format!(" {thing}/{each}"),
        [.., last] => format!(" {last}"),
        [] => return None,
    };
    let last = words[words.len() - 1];
    if is_among(last, RATE_LABELS) {
        return Some(Spelled::new(Unit::PerSecond, 1.0, ""));
    }
    // Alone, `min` is the least of something, and a letter is the name of something.
    let is_name = (last.len() == 1 || is_among(last, "min us")) && !label.contains(['(', '[']) && words.len() == 1;
    let spelled = after(&phrase).filter(|_| !is_name && !is_among(last, "min b k m g t"))?;
    let unit = match spelled.unit {
        Unit::Other(symbol) if is_rate(symbol) => spelled.unit,
        Unit::Other(_) => return None,
        unit => unit,
    };
    Some(Spelled { unit, scale: spelled.scale, stem: "", is_of_work: spelled.is_of_work })
}

/// Whether a unit that cannot be scaled is still something each second.
pub fn is_rate(symbol: &str) -> bool {
    symbol.rsplit_once(['/', ' ']).is_some_and(|(_, per)| is_among(per, SECONDS))
}
