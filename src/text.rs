//! Small jobs on text: reading a file of it, shortening, quoting, and numbering repeated names.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// The bytes of a user's file of some `kind`, turned into UTF-8 if they start with the mark of another encoding.
pub fn read_file(path: &Path, kind: &str, most_mib: u64) -> Result<Vec<u8>> {
    let (name, most, mut bytes) = (path.display(), most_mib << 20, Vec::new());
    let decode = |file| encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(file).take(most + 1);
    File::open(path)
        .and_then(|file| decode(file).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read the {kind} {name}"))?;
    ensure!(bytes.len() as u64 <= most, "the {kind} {name} is larger than the limit of {most_mib} MiB");
    Ok(bytes)
}

/// As many of the first words of `text` as fit in `length` characters. No word is cut, because part of a secret would
/// not be recognised, and so would not be hidden.
pub fn abridge(text: &str, length: usize) -> String {
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match words.char_indices().nth(length) {
        Some((end, _)) => format!("{} ...", &words[..words[..end].rfind(' ').unwrap_or(0)]),
        None => words,
    }
}

/// The name of the `copy`th thing with this name, counted from 1: `name`, and then `name #2`, `name #3` and so on.
pub fn numbered(name: &str, copy: usize) -> String {
    if copy > 1 { format!("{name} #{copy}") } else { name.to_owned() }
}

/// The name for the next item of a list. If an earlier item has it, the new item's place in the list is added.
pub fn distinct(name: String, earlier: &[String]) -> String {
    if earlier.contains(&name) { numbered(&name, earlier.len() + 1) } else { name }
}

/// The first `most` of `items`, and how many more there are.
pub fn first_few(items: &[impl AsRef<str>], most: usize, separator: &str) -> String {
    let listed = Vec::from_iter(items.iter().take(most).map(AsRef::as_ref)).join(separator);
    if items.len() > most { format!("{listed} and {} more", items.len() - most) } else { listed }
}

/// `items` as a sentence lists them, as in `a, b and c`.
pub fn listed(items: &[impl AsRef<str>]) -> String {
    match Vec::from_iter(items.iter().map(AsRef::as_ref)).split_last() {
        Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
        only => only.map(|(last, _)| (*last).to_owned()).unwrap_or_default(),
    }
}

/// The items of a list, in which double quotes keep an item together. A space stands for any white space.
pub fn items(list: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    let is_gap = move |c: char| {
        is_quoted ^= c == '"';
        (c == separator || separator == ' ' && c.is_whitespace()) && !is_quoted
    };
    list.split(is_gap).map(str::trim).filter(|item| !item.is_empty())
}

/// Whether a shell takes `word` as it is, without quotes.
pub fn is_plain_word(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "=,%+-_./:@".contains(c))
}

/// `text` as one word for a shell, always in single quotes.
pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

pub fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
}

/// Whether `word` is in a `list` of words between spaces, in any letter case.
pub fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|own| own.eq_ignore_ascii_case(word))
}
