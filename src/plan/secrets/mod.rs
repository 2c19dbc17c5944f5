//! Keeps credentials out of everything that is saved or shown, since people post their results.
//!
//! A value is a credential because of where it stands: under a name such as `DB_PASSWORD`, or after a flag such as
//! `--password`. It is hidden there, and in whatever a program prints. Other values lose it only if it cannot be a
//! coincidence, since `***` in place of the server `postgres` would give that password away.

mod names;
mod origin;
mod shapes;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::{Keys, Origin, Plan, Point, Value};

const HIDDEN: &str = "***";
/// The keys and facts whose options stand between commas.
const LISTS: [&str; 2] = ["mount", "mount options"];
/// Text this short, and a plain word this long, may well be in ordinary use too.
const LONGEST_CODE: usize = 4;
const LONGEST_WORD: usize = 9;
/// A word this long is seldom part of another by chance.
const SHORTEST_INSIDE: usize = 6;

/// The credentials known to be in play, and the shapes that others take.
#[derive(Clone, Debug, Default)]
pub struct Secrets {
    /// Each credential, as it was written and as a program receives it.
    whole: BTreeSet<String>,
    /// What is left of them once a program has split, escaped or trimmed them.
    pieces: BTreeSet<String>,
    /// The variables that a command gives as a credential, as in `--password=$LOGIN`.
    variables: BTreeSet<String>,
    /// The plan's phases, which a tool may name again.
    phases: BTreeSet<String>,
}

impl Secrets {
    /// Finds the credentials in a plan and in abperf's own environment.
    pub fn of(plan: &Plan) -> Self {
        let build = plan.origin.as_ref().and_then(Origin::build);
        Self::among(&plan.points, build, &own_environment())
    }

    pub(super) fn of_points(points: &[Point]) -> Self {
        Self::among(points, None, &own_environment())
    }

    fn among(points: &[Point], build: Option<&str>, environment: &[(String, String)]) -> Self {
        let keys = points.iter().flat_map(|point| &point.keys).flat_map(Keys::texts);
        let phases = points.iter().flat_map(|point| &point.phases);
        let params = phases.clone().flat_map(|phase| &phase.params).map(|(name, text)| (&**name, &**text));
        let variables = environment.iter().map(|(name, text)| (&**name, &**text));
        let mut texts = BTreeSet::from_iter(build.map(|text| ("build", text)));
        texts.extend(keys.chain(params).chain(variables).filter(|(_, text)| !text.is_empty()));

        let mut secrets = Self { phases: phases.map(|phase| phase.name.clone()).collect(), ..Self::default() };
        for (name, text) in &texts {
            for range in find(name, text) {
                secrets.add_written(&text[range]);
            }
        }
        for (name, text) in texts {
            if secrets.is_secret(name, text) {
                secrets.add(text);
            }
        }
        secrets
    }

    /// Adds a credential as it stands in a command or a URL.
    fn add_written(&mut self, written: &str) {
        let variable = written.trim_matches('"').strip_prefix('$').map(|name| name.trim_matches(['{', '}']));
        if let Some(name) = variable.filter(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')) {
            // Only a shell makes it a variable, so a program may still print it as it is.
            self.variables.insert(name.to_owned());
            self.pieces.insert(written.to_owned());
            return;
        }
        // A command within a command is unquoted twice.
        let unquoted = |text: &String| Some(shlex::split(text)?.join(" "));
        for form in std::iter::successors(Some(written.to_owned()), unquoted).take(3) {
            self.add(&form);
            self.add(&percent_decode_str(&form).decode_utf8_lossy());
            self.add(form.split([',', ';', '&', '|', ' ']).next().unwrap_or_default());
        }
    }

    fn add(&mut self, secret: &str) {
        // A variable such as `USE_AUTH=1` would take every 1 out of a program's output.
        let is_worth = |text: &&str| text.chars().count() > 1 && !names::is_switch(text);
        self.whole.extend([secret, secret.trim()].into_iter().filter(is_worth).map(str::to_owned));
        let divides = |c: char| c.is_whitespace() || c.is_control() || "\"'\\,;&|".contains(c);
        self.pieces.extend(secret.split(divides).filter(is_worth).map(str::to_owned));
        self.pieces.extend(encodings(secret).into_iter().filter(|form| is_worth(&form.as_str())));
        // A shell's `echo` takes the letter after a backslash with it.
        let escaped = secret.split('\\').skip(1).filter_map(|rest| rest.get(1..)?.split(divides).next());
        self.pieces.extend(escaped.filter(is_worth).map(str::to_owned));
    }

    fn is_secret(&self, name: &str, text: &str) -> bool {
        let is_passed = name.strip_prefix("env.").is_some_and(|variable| self.variables.contains(variable));
        !text.is_empty() && (is_passed || names::is_secret_key(name, text))
    }

    /// Where `text`, the value of `name`, has a credential by its shape, or repeats one beyond coincidence.
    fn spans(&self, name: &str, text: &str) -> Vec<Range<usize>> {
        let mut spans = find(name, text);
        for secret in &self.whole {
            let starts: BTreeSet<usize> = spans.iter().map(|span| span.start).collect();
            spans.extend(places(text, secret).filter(|place| !is_ordinary(secret) || starts.contains(&place.start)));
        }
        spans
    }

    /// Scrubs abperf's own words, and values that the user or the system gave.
    pub fn scrub(&self, text: &str) -> String {
        hide(text, self.spans("", text))
    }

    /// Scrubs what a program printed. Any credential there is taken to have come from the one that it was given.
    pub fn scrub_output(&self, text: &str) -> String {
        self.scrub_with_output_from(text, 0)
    }

    /// Everything is found before anything is hidden, since half a hidden credential would not be recognised.
    fn scrub_with_output_from(&self, text: &str, start: usize) -> String {
        let mut spans = self.spans("", text);
        for secret in self.whole.union(&self.pieces) {
            for place in places(text, secret).filter(|place| place.end > start) {
                let word = word_around(text, place.clone());
                if !is_ordinary(secret) || word == place {
                    spans.push(place);
                } else if secret.len() >= SHORTEST_INSIDE {
                    spans.push(word);
                }
            }
        }
        hide(text, spans)
    }

    /// Scrubs an error, which quotes a program's output after its first colon.
    pub fn scrub_error(&self, text: &str) -> String {
        self.scrub_with_output_from(text, text.find(": ").unwrap_or(text.len()))
    }

    /// Scrubs the name that a tool gave to a phase, which may be a command.
    pub fn scrub_phase(&self, name: &str) -> String {
        if self.phases.contains(name) { name.into() } else { self.scrub(name) }
    }

    /// Scrubs the value of a key or a fact, all of it if its name says that it is a credential.
    pub fn scrub_value(&self, name: &str, text: &str) -> String {
        if self.is_secret(name, text) { HIDDEN.into() } else { hide(text, self.spans(name, text)) }
    }

    /// Scrubs a value in a flag or an experiment file. The name that the user gives a variant is shown as it is.
    fn scrub_written(&self, name: &str, text: &str) -> String {
        if name == "name" { text.into() } else { self.scrub_value(name, text) }
    }

    /// Scrubs `key=value`, alone or joined to its flag, and any other argument.
    pub fn scrub_setting(&self, text: &str) -> String {
        let flags = ["--set=", "--vary=", "--sweep=", "-a=", "-b=", "-a", "-b"];
        let setting = flags.iter().find_map(|flag| text.strip_prefix(flag)).unwrap_or(text);
        let Some((key, value)) = setting.split_once('=').filter(|(key, _)| !key.trim().contains([' ', ':'])) else {
            return self.scrub(text);
        };
        // A flag may put a workload's name before its key, and that name may have dots of its own.
        let mut ends = key.match_indices('.').map(|(dot, _)| &key[dot + 1..]);
        let name = ends.find(|end| end.starts_with("env.") || LISTS.contains(end)).unwrap_or(key.trim());
        format!("{}{}", &text[..text.len() - value.len()], self.scrub_written(name, value))
    }

    pub fn scrub_facts(&self, facts: BTreeMap<String, String>) -> BTreeMap<String, String> {
        facts.iter().map(|(name, value)| (name.clone(), self.scrub_value(name, value))).collect()
    }

    /// Whether `text` has had something taken out of it.
    pub fn has_hidden(text: &str) -> bool {
        text.contains(HIDDEN)
    }

    pub(super) fn scrub_keys(&self, keys: &Keys) -> Keys {
        let scrub = |name, value: &Value| match value {
            Value::Text(text) => Value::Text(self.scrub_value(name, text)),
            Value::Path(text) => Value::Path(self.scrub_value(name, text)),
            other => other.clone(),
        };
        keys.iter().map(|(name, value)| (name, scrub(name, value))).collect()
    }

    /// The plan as it may be saved and shown. Its names and labels were made without credentials.
    pub fn scrub_plan(&self, plan: &Plan) -> Plan {
        let mut plan = plan.clone();
        plan.origin = plan.origin.map(|origin| origin.scrubbed(self));
        for variant in &mut plan.variants {
            variant.keys = self.scrub_keys(&variant.keys);
        }
        for point in &mut plan.points {
            for phase in &mut point.phases {
                phase.params = self.scrub_facts(std::mem::take(&mut phase.params));
            }
            point.keys = point.keys.iter().map(|keys| self.scrub_keys(keys)).collect();
        }
        plan
    }
}

/// A credential as programs write it in JSON and in URLs.
fn encodings(secret: &str) -> Vec<String> {
    const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    const IN_PATH: &AsciiSet = &IN_QUERY.remove(b'/');
    let quoted = serde_json::Value::from(secret).to_string();
    let json = &quoted[1..quoted.len() - 1];
    let escape = |unit: u16| if unit < 0x7F { char::from(unit as u8).into() } else { format!("\\u{unit:04x}") };
    let [query, path] = [IN_QUERY, IN_PATH].map(|set| utf8_percent_encode(secret, set).to_string());
    vec![json.into(), json.encode_utf16().map(escape).collect(), query.replace("%20", "+"), query, path]
}

/// abperf's own variables, under the names that they would have as keys.
fn own_environment() -> Vec<(String, String)> {
    std::env::vars_os().map(|(name, value)| (format!("env.{}", name.display()), value.display().to_string())).collect()
}

fn find(name: &str, text: &str) -> Vec<Range<usize>> {
    // Every shape has one of these characters, and most values are single words or numbers.
    if !text.contains([':', '=', ' ', '\t', '\n']) {
        return Vec::new();
    }
    if LISTS.contains(&name) { shapes::find_in_list(text) } else { shapes::find(text) }
}

/// Whether `secret` could stand in other text by coincidence, as `test` and `postgres` could.
fn is_ordinary(secret: &str) -> bool {
    let has_case = |case: fn(&u8) -> bool| secret.bytes().skip(1).all(|byte| case(&byte) || b"_-".contains(&byte));
    let is_word = secret.starts_with(|c: char| c.is_ascii_alphabetic())
        && (has_case(u8::is_ascii_lowercase) || has_case(u8::is_ascii_uppercase));
    secret.len() <= LONGEST_CODE || is_word && secret.len() <= LONGEST_WORD
}

fn places<'a>(text: &'a str, secret: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
    text.match_indices(secret).map(|(at, _)| at..at + secret.len())
}

/// Widens `place` over the letters that go on from a letter at its edge, and the digits that go on from a digit.
fn word_around(text: &str, place: Range<usize>) -> Range<usize> {
    let bytes = text.as_bytes();
    let joins =
        |a: u8, b: u8| a.is_ascii_alphabetic() && b.is_ascii_alphabetic() || a.is_ascii_digit() && b.is_ascii_digit();
    let before =
        bytes[..place.start].iter().rev().take(64).take_while(|byte| joins(**byte, bytes[place.start])).count();
    let after = bytes[place.end..].iter().take(64).take_while(|byte| joins(**byte, bytes[place.end - 1])).count();
    place.start - before..place.end + after
}

fn hide(text: &str, mut spans: Vec<Range<usize>>) -> String {
    spans.sort_by_key(|span| span.start);
    let (mut shown, mut end) = (String::new(), None);
    for span in spans {
        if end.is_none_or(|end| span.start > end) {
            shown += &text[end.unwrap_or(0)..span.start];
            shown += HIDDEN;
        }
        end = end.max(Some(span.end));
    }
    shown + &text[end.unwrap_or(0)..]
}
