//! Shortens text that an error quotes.

/// As many of the first words of `text` as fit in `length` characters. No word is cut, because part of a secret would
/// not be recognised, and so would not be hidden.
pub fn abridge(text: &str, length: usize) -> String {
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match words.char_indices().nth(length) {
        Some((end, _)) => format!("{} ...", &words[..words[..end].rfind(' ').unwrap_or(0)]),
        None => words,
    }
}
