//! Finds the credentials in a command or other text by what stands before them, such as `--password=`.
//!
//! A credential may hold any character, so it reaches as far as a shell would take it. Where that is in doubt, too
//! much is taken.

use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::names::{is_secret_option, is_secret_variable};

/// A quote that is not closed within this many bytes is an ordinary character.
const LONGEST_QUOTE: usize = 4096;
const LONGEST_NAME: usize = 128;
/// These end a command, and stay when they end a word.
const OPERATORS: [char; 4] = [';', '&', '|', ')'];

/// Each pattern ends where a credential starts. It is tried only on text that has one of its words.
const LEAD_INS: &[(&[&str], &str)] = &[
    (&["bearer"], r"(?i)\bbearer[ \t]+"),
    (&["authorization"], r"(?i)\bauthorization:[ \t]*\w+[ \t]+"),
    (&["identified"], r"(?i)\bidentified\s+(?:with\s+\w+\s+)?by\s+"),
    (&["password"], r"(?i)\b(?:user|role)\s+\S+\s+(?:\w+\s+){0,4}?password\s+"),
    (&["mysql", "mariadb"], r#"\b(?:mysql|mariadb)[\w-]*\s(?:(?:'[^']*'|"[^"]*"|[^|;&])*?\s)?["']?-p"#),
    (&["sshpass"], r#"\bsshpass\s+["']?-p\s*"#),
    (&["redis-", "valkey-"], r#"\b(?:redis|valkey)-[\w-]+\s(?:(?:'[^']*'|"[^"]*"|[^|;&])*?\s)?-a\s+"#),
    (
        &["curl"],
        r#"\bcurl\s(?:(?:'[^']*'|"[^"]*"|[^|;&])*?\s)?(?:-[a-zA-Z]*[uU]|--(?:proxy-)?user)[\s=]*["']?[^\s:]*:"#,
    ),
];

fn compiled(source: &str) -> Regex {
    Regex::new(source).expect("the patterns are fixed, and tested")
}

/// Where the credentials are in `text`. The ranges may overlap.
pub fn find(text: &str) -> Vec<Range<usize>> {
    static PATTERNS: LazyLock<Vec<Regex>> =
        LazyLock::new(|| LEAD_INS.iter().map(|(_, source)| compiled(source)).collect());
    let mut found = [named(text), flagged(text), in_addresses(text)].concat();
    let lower = text.to_ascii_lowercase();
    for (index, (words, _)) in LEAD_INS.iter().enumerate() {
        if words.iter().any(|word| lower.contains(word)) {
            found.extend(PATTERNS[index].find_iter(text).map(|lead_in| value_at(text, lead_in.end())));
        }
    }
    found.retain(|range| !range.is_empty());
    found
}

/// The credentials among options that stand between commas, as a mount's do. Two commas stand for one.
pub fn find_in_list(text: &str) -> Vec<Range<usize>> {
    let item = |range: Range<usize>| {
        let rest = text[range.start..].replace(",,", "..");
        let quoted = rest.strip_prefix('"').and_then(|inner| inner.find('"')).map_or(0, |close| close + 2);
        range.start..range.start + rest[quoted..].find(',').map_or(rest.len(), |comma| quoted + comma)
    };
    named(text).into_iter().map(item).chain(in_addresses(text)).filter(|range| !range.is_empty()).collect()
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_.-".contains(c)
}

/// The values in `NAME=VALUE`, `NAME = VALUE` and `NAME: VALUE`.
fn named(text: &str) -> Vec<Range<usize>> {
    let mut found: Vec<Range<usize>> = Vec::new();
    for (at, mark) in text.match_indices(['=', ':']) {
        if found.last().is_some_and(|last| at < last.end) {
            continue;
        }
        let before = &text[..at];
        let is_spaced = mark == ":" || before.ends_with(' ');
        let before = before.strip_suffix(' ').unwrap_or(before).trim_end_matches(['"', '\'', '\\']);
        let length = before.chars().rev().take(LONGEST_NAME).take_while(|c| is_in_name(*c)).count();
        let (lead, name) = before.split_at(before.len() - length);
        let is_variable = !name.starts_with('-') && !name.contains(char::is_lowercase) && is_secret_variable(name);
        if !is_variable && !is_secret_option(name) {
            continue;
        }
        let rest = if is_spaced { text[at + 1..].trim_start_matches([' ', '\t']) } else { &text[at + 1..] };
        // Test runners print `PASS: name`, and MySQL says whether a password was used.
        if mark == ":" && (name.eq_ignore_ascii_case("pass") || rest.starts_with("YES)") || rest.starts_with("NO)")) {
            continue;
        }
        let mut value = value_at(text, text.len() - rest.len());
        if lead.ends_with(',') {
            value.end = value.start + until_next_option(&text[value.clone()]);
        }
        found.push(value);
    }
    found
}

/// In a list of options, a value ends at the comma before the next one that has a value.
fn until_next_option(value: &str) -> usize {
    static NEXT: LazyLock<Regex> = LazyLock::new(|| compiled(r"[^,],[a-z_]+="));
    let next = NEXT.find(value).filter(|_| !value.starts_with(['"', '\'']));
    next.and_then(|next| Some(next.start() + next.as_str().find(',')?)).unwrap_or(value.len())
}

/// The values in `--NAME VALUE`.
fn flagged(text: &str) -> Vec<Range<usize>> {
    let value = |(at, _): (usize, &str)| {
        let length = text[at..].chars().take(LONGEST_NAME).take_while(|c| is_in_name(*c)).count();
        let (name, rest) = text[at..].split_at(length);
        let value = rest.strip_prefix([' ', '\t']).filter(|_| is_secret_option(name))?;
        Some(value_at(text, text.len() - value.trim_start_matches([' ', '\t', '\\', '\n']).len()))
    };
    text.match_indices("--").filter_map(value).collect()
}

/// The passwords in `SCHEME://USER:PASSWORD@HOST` and `USER:PASSWORD@HOST`, and the token in `https://TOKEN@HOST`.
fn in_addresses(text: &str) -> Vec<Range<usize>> {
    static USER: LazyLock<Regex> = LazyLock::new(|| compiled(r"://[^/\s:]*:"));
    static BARE: LazyLock<Regex> =
        LazyLock::new(|| compiled(r"\b[\w.-]+:([^\s:/][^\s:]*)@[\w\[]|https?://([^/\s:@]+)@"));
    let mut found: Vec<Range<usize>> = Vec::new();
    if !text.contains('@') {
        return found;
    }
    for user in USER.find_iter(text) {
        if found.last().is_some_and(|last| user.end() < last.end) {
            continue;
        }
        // A URL that is the whole of a key's value needs no quotes.
        let is_alone =
            text[..user.start()].chars().rev().take(LONGEST_NAME).all(|c| c.is_ascii_alphanumeric() || c == '+');
        let end = if is_alone { text.len() } else { word_end(text, user.end(), true) };
        found.extend(text[user.end()..end].rfind('@').map(|length| user.end()..user.end() + length));
    }
    let bare = BARE.captures_iter(text).filter_map(|captures| Some(captures.get(1).or(captures.get(2))?.range()));
    found.extend(bare);
    found
}

/// The value that starts at `start`.
fn value_at(text: &str, start: usize) -> Range<usize> {
    let value = &text[start..word_end(text, start, false)];
    let kept = value.trim_end_matches(OPERATORS);
    start..start + if kept.is_empty() || kept.ends_with('\\') { value.len() } else { kept.len() }
}

/// Where the shell word that goes on at `start` ends. Quotes around it may hold a whole command, which spaces divide.
fn word_end(text: &str, start: usize, is_one_word: bool) -> usize {
    let bytes = text.as_bytes();
    let mut around = quotes_around(text, start).filter(|quotes| bytes[quotes.start] != bytes[start]);
    let is_one_word = around.as_ref().is_some_and(|quotes| {
        let is_script = text[..quotes.start].trim_end().ends_with("-c");
        let is_first = text[quotes.start + 1..start].split_whitespace().count() <= 1 || text[..start].ends_with(' ');
        !is_script && (is_one_word || is_first)
    });
    let mut at = start;
    while at < bytes.len() {
        if around.as_ref().is_some_and(|quotes| at >= quotes.end) {
            let goes_on = bytes.get(at + 1).is_some_and(|next| !next.is_ascii_whitespace() && !b";&|),".contains(next));
            if !goes_on {
                return at;
            }
            (around, at) = (None, at + 1);
            continue;
        }
        let limit = around.as_ref().map_or(bytes.len(), |quotes| quotes.end);
        at = match bytes[at] {
            _ if is_one_word && around.is_some() => limit,
            byte if byte.is_ascii_whitespace() => return at,
            b'\\' if around.is_some() && bytes.get(at + 1) == Some(&b'"') => {
                let inner = bytes[(at + 2).min(limit)..limit].windows(2).position(|two| two == b"\\\"");
                inner.map_or(at + 2, |length| at + length + 4)
            }
            b'\\' => at + 2,
            b'"' | b'\'' => closing(&bytes[..limit], at).unwrap_or(at) + 1,
            _ => at + 1,
        };
        if around.is_some() {
            at = at.min(limit);
        }
    }
    bytes.len()
}

/// The quote that closes the one at `open`.
fn closing(bytes: &[u8], open: usize) -> Option<usize> {
    let mut at = open + 1;
    while at < bytes.len().min(open + LONGEST_QUOTE) {
        match bytes[at] {
            byte if byte == bytes[open] => return Some(at),
            b'\\' if bytes[open] == b'"' => at += 2,
            _ => at += 1,
        }
    }
    None
}

/// The quotes that open on the line of `place`, before it, and close at or after it.
fn quotes_around(text: &str, place: usize) -> Option<Range<usize>> {
    let bytes = text.as_bytes();
    let earliest = place.saturating_sub(LONGEST_QUOTE);
    let mut at =
        bytes[earliest..place].iter().rposition(|byte| *byte == b'\n').map_or(earliest, |line| earliest + line);
    while at < place {
        match (bytes[at], matches!(bytes[at], b'"' | b'\'').then(|| closing(bytes, at)).flatten()) {
            (_, Some(close)) if close >= place => return Some(at..close),
            (_, Some(close)) => at = close + 1,
            (b'\\', None) => at += 2,
            _ => at += 1,
        }
    }
    None
}
