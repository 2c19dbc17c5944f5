//! Finds JSON documents among other lines.

use serde_json::Value;

/// Why a document could not be read.
#[derive(Debug)]
pub struct Damage {
    /// The line at which the document stops being JSON, counted in the whole text. It is absent if the text ends first.
    line: Option<usize>,
}

/// A document and where it stands.
pub struct Located<'a> {
    /// The text since the document before.
    pub before: &'a str,
    pub text: &'a str,
    /// All the rest of the text.
    pub after: &'a str,
    pub document: Result<Value, Damage>,
}

/// Each JSON object that has `key`, which is given with its quotes, and the text since the one before. An object
/// that is cut short or damaged comes as an error.
pub fn documents<'a>(text: &'a str, key: &'a str) -> impl Iterator<Item = (&'a str, Result<Value, Damage>)> {
    located_documents(text, key).map(|found| (found.before, found.document))
}

pub fn located_documents<'a>(text: &'a str, key: &'a str) -> impl Iterator<Item = Located<'a>> {
    let mut rest = text;
    let mut lines_passed = 0;
    std::iter::from_fn(move || {
        loop {
            let is_key = |at: &usize| rest[at + key.len()..].trim_start().starts_with(':');
            let at = rest.match_indices(key).map(|(at, _)| at).find(is_key)?;
            let (found, end) = match enclosing(rest, at, key.trim_matches('"')) {
                Some((start, Ok((document, end)))) => (Some((start, Ok(document))), end),
                Some((start, Err(error))) => {
                    let line = (!error.is_eof()).then(|| lines_passed + newlines(&rest[..start]) + error.line());
                    (Some((start, Err(Damage { line }))), at + key.len())
                }
                None => (None, at + key.len()),
            };
            let (passed, after) = rest.split_at(end);
            lines_passed += newlines(passed);
            rest = after;
            if let Some((start, document)) = found {
                return Some(Located { before: &passed[..start], text: &passed[start..], after, document });
            }
        }
    })
}

fn newlines(text: &str) -> usize {
    text.bytes().filter(|byte| *byte == b'\n').count()
}

/// Finds the object that has the key at offset `at`, and returns its start, its value and its end. If there is none,
/// returns the error of the last object before the key that could not be parsed. The parser's limit on nesting bounds
/// how often a byte is read.
fn enclosing(text: &str, at: usize, key: &str) -> Option<(usize, serde_json::Result<(Value, usize)>)> {
    let mut failure = None;
    let mut from = 0;
    while let Some(start) = text[from..at].find('{').map(|offset| from + offset) {
        from = start + 1;
        if !text[from..].trim_start().starts_with('"') {
            continue;
        }
        let mut stream = serde_json::Deserializer::from_str(&text[start..]).into_iter::<Value>();
        match stream.next()? {
            Ok(_) if start + stream.byte_offset() <= at => from = start + stream.byte_offset(),
            Ok(object) if object.get(key).is_some() => {
                return Some((start, Ok((object, start + stream.byte_offset()))));
            }
            // A script has wrapped the document in an object of its own.
            Ok(_) => {}
            Err(error) => failure = Some((start, Err(error))),
        }
    }
    failure
}

/// The message for a document that could not be read.
pub fn damage(tool: &str, damage: &Damage) -> String {
    match damage.line {
        None => format!("{tool}'s JSON is cut short"),
        Some(line) => format!("{tool}'s JSON is cut short or damaged at line {line}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The value of `k` in each document, or the line of its damage.
    fn found(text: &str) -> Vec<Result<u64, Option<usize>>> {
        let brief = |document: Result<Value, Damage>| document.map(|own| own["k"].as_u64().unwrap());
        documents(text, "\"k\"").map(|(_, document)| brief(document).map_err(|damage| damage.line)).collect()
    }

    #[test]
    fn a_key_may_stand_anywhere_in_its_object() {
        let text = r#"${x} "k" {"k": 1} {"other": 0} {"a": {"b": "{"}, "k": 2} {"run": [{"a": 0, "k": 3}, {"k": 4}]}"#;
        assert_eq!(found(text), [Ok(1), Ok(2), Ok(3), Ok(4)]);
    }

    #[test]
    fn damage_spoils_only_its_own_document() {
        let text = "{\"k\": 1}\n{\"a\": nan,\n\"k\": 2}\n{\"k\": 3, \"a\":\n{\"k\": 4}\n{\"k\": 5, \"a\": {";
        assert_eq!(found(text), [Ok(1), Err(Some(2)), Err(Some(6)), Ok(4), Err(None)]);
    }
}
