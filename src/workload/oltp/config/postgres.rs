//! The syntax of `postgresql.conf`.

use super::{Line, Parsed, Syntax};

pub const SYNTAX: Syntax = Syntax { parse, extension: ".conf" };
/// `ALTER SYSTEM` writes to this file, which the server reads last.
pub const ALTERED: &str = "postgresql.auto.conf";

fn parse(text: &str) -> Parsed {
    let lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    lines.map(|(number, line)| parse_line(line).map_err(|problem| (number, problem))).collect()
}

fn parse_line(line: &str) -> Result<Line, &'static str> {
    let end = line.find(|c: char| !c.is_ascii_alphanumeric() && !"_.".contains(c)).filter(|end| *end > 0);
    let (name, rest) = line.split_at(end.ok_or("it is not a setting; write NAME = VALUE")?);
    let rest = rest.trim_start();
    let rest = rest.strip_prefix('=').unwrap_or(rest).trim_start();
    let (value, rest) = match rest.strip_prefix('\'') {
        Some(quoted) => string(quoted).ok_or("its quote is not closed")?,
        None if rest.starts_with('"') => return Err("a value takes single quotes"),
        None => {
            let (word, rest) = rest.split_at(rest.find([' ', '\t', '#']).unwrap_or(rest.len()));
            (Some(word).filter(|word| !word.is_empty()).ok_or("it has no value")?.to_owned(), rest)
        }
    };
    if rest.trim_start().starts_with(|c| c != '#') {
        return Err("something follows its value; a value with spaces needs single quotes");
    }
    Ok(match name.to_lowercase().as_str() {
        "include" => Line::Include { path: value, is_optional: false },
        "include_if_exists" => Line::Include { path: value, is_optional: true },
        "include_dir" => Line::IncludeDirectory(value),
        name => Line::Setting { name: name.into(), value },
    })
}

/// The string whose opening quote came just before `text`, and what follows it.
fn string(text: &str) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut rest = text.chars();
    loop {
        match rest.next()? {
            '\'' if !rest.as_str().starts_with('\'') => return Some((value, rest.as_str())),
            '\'' | '\\' => value.push(rest.next()?),
            other => value.push(other),
        }
    }
}
