//! The numbers that a command prints, and that no reader knows.

mod candidates;
mod number;
mod pattern;
mod table;
mod unit;

use anyhow::{Context, Result, ensure};

pub use self::candidates::Candidates;
use self::pattern::Pattern;
use super::printed::Printed;
use crate::journal::shell::last_lines;
use crate::plan::{Conflict, Evidence, Family, Key, Keys};
use crate::text::abridge;
use crate::units::{Direction, Metric, Role, Unit};

pub const HIGHER: Key<Family> =
    Key::family("higher.NAME", "A pattern whose first group is a number in the output, of which more is better")
        .evidence(Evidence::Needless);
pub const LOWER: Key<Family> =
    Key::family("lower.NAME", "The same for a number of which less is better").evidence(Evidence::Needless);

/// The metrics that abperf itself gives a command, and the starts of the names of those that it gives a server's.
const BUILT_IN: [&str; 9] = [
    "wall time",
    "cpu time",
    "user time",
    "system time",
    "peak memory",
    "settle time",
    "settle bytes",
    "worst second",
    "longest stall",
];
const BUILT_IN_STARTS: [&str; 5] = ["server cpu", "server rss", "server peak rss", "client cpu", "client peak memory"];
const LONGEST_QUOTE: usize = 400;

fn family(better: Direction) -> Key<Family> {
    match better {
        Direction::Higher => HIGHER,
        Direction::Lower => LOWER,
    }
}

/// Each pattern's name, direction and text, in the order in which they were given if that is known.
fn given(keys: &Keys) -> Vec<(&str, Direction, &str)> {
    let members = |better| keys.family(family(better)).map(move |(name, source)| (name, better, source));
    let mut all: Vec<_> = members(Direction::Higher).chain(members(Direction::Lower)).collect();
    all.sort_by_key(|(name, better, _)| keys.place(&family(*better).member(name)));
    all
}

pub fn are_given(keys: &Keys) -> bool {
    !given(keys).is_empty()
}

pub fn check(keys: &Keys) -> Result<(), Conflict> {
    let all = given(keys);
    for (index, &(name, better, source)) in all.iter().enumerate() {
        let key = family(better).member(name);
        if let Err(error) = Pattern::new(name, better, source) {
            return Err(Conflict { problem: format!("{key}: {error}"), key });
        }
        let plain = name.trim().to_lowercase().replace(['_', '-'], " ");
        let is_taken = BUILT_IN.contains(&plain.as_str()) || BUILT_IN_STARTS.iter().any(|own| plain.starts_with(own));
        Conflict::named_unless(!is_taken, &key, format!("abperf measures `{name}` itself; choose another name"))?;
        let is_new = all[..index].iter().all(|(earlier, ..)| !earlier.eq_ignore_ascii_case(name));
        Conflict::named_unless(is_new, &key, format!("`{name}` is the name of two patterns; rename one"))?;
    }
    Ok(())
}

/// The metric of the first pattern given, whose unit is not known until the command has printed it.
pub fn primary(variants: &[Keys]) -> Result<Option<Metric>> {
    let all: Vec<_> = variants.iter().flat_map(given).collect();
    for (name, better, _) in &all {
        let key = family(*better).member(name);
        ensure!(
            variants.iter().all(|keys| keys.named(&key).is_some()),
            "only some variants have `{key}`, so it could not be compared; give it with --set, or to every variant"
        );
    }
    Ok(all.first().map(|(name, better, _)| Metric::new(name, Unit::Plain, *better).with_role(Role::Matched)))
}

/// Output as a person sees it: without colours, and with each state of a line that was redrawn as a line of its own.
/// Standard output comes last, so that its matches are the ones that count.
fn plain(stderr: &str, stdout: &str) -> String {
    let text = format!("{stderr}\n{stdout}");
    console::strip_ansi_codes(&text).replace("\r\n", "\n").replace('\r', "\n").replace('\u{A0}', " ")
}

/// The patterns of one variant.
pub struct Patterns(Vec<Pattern>);

impl Patterns {
    pub fn of(keys: &Keys) -> Result<Option<Self>> {
        let all = given(keys).into_iter().map(|(name, better, source)| Pattern::new(name, better, source));
        Ok(Some(Self(all.collect::<Result<_>>()?)).filter(|all| !all.0.is_empty()))
    }

    /// Each pattern's number in the output of a run that took `wall` seconds.
    pub fn read(&self, printed: &Printed, wall: f64) -> Result<Vec<(Metric, f64)>> {
        ensure!(printed.is_whole, "the command printed more than can be read for a pattern; pass it through tail");
        let text = plain(&printed.stderr, &printed.stdout);
        let read = |pattern: &Pattern| {
            let found = pattern.find(&text).with_context(|| match last_lines(text.as_bytes(), false) {
                Some(end) => format!(
                    "{} matches nothing in the output, which ends: {}",
                    pattern.key(),
                    abridge(&end, LONGEST_QUOTE)
                ),
                None => format!("{} matches nothing, because the command printed nothing", pattern.key()),
            })?;
            let found = found.with_context(|| format!("{} cannot be read", pattern.key()))?;
            Ok((pattern.metric(&found, wall), found.value))
        };
        self.0.iter().map(read).collect()
    }
}
