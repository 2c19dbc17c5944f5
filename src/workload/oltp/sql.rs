//! The user's own SQL: statements between semicolons, with random parameters in braces.

use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use regex_lite::{Captures, Regex};

use super::script::{Action, Expect, Param, Step};
use crate::database::Dialect;

const LONGEST_TEXT: usize = 1 << 20;

/// Quoted text and comments, in which nothing is special, and then what is.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)'[^']*'|"[^"]*"|`[^`]*`|\$\$.*?\$\$|--[^\n]*|/\*.*?\*/|\{[^{}]*\}|[?;]"#)
        .expect("the pattern is fixed")
});

pub fn statements(text: &str) -> Vec<String> {
    let cut = |token: &Captures| match &token[0] {
        ";" => "\0".to_owned(),
        comment if comment.starts_with("--") => String::new(),
        other => other.into(),
    };
    TOKEN.replace_all(text, cut).split('\0').map(str::trim).filter(|sql| !sql.is_empty()).map(Into::into).collect()
}

pub fn number_placeholders(sql: &str, dialect: Dialect) -> String {
    let mut numbers = 1..;
    let number = |token: &Captures| {
        if &token[0] == "?" { dialect.placeholder(numbers.next().unwrap_or(0)) } else { token[0].into() }
    };
    TOKEN.replace_all(sql, number).into()
}

fn param(token: &str) -> Result<Param> {
    let inside = token.trim_matches(['{', '}']).trim();
    let count = |text: &str| text.trim().replace('_', "").parse::<i64>().ok();
    let letters = inside.strip_prefix("text:").and_then(count).and_then(|length| usize::try_from(length).ok());
    Ok(match (inside, inside.split_once("..").and_then(|(least, most)| count(least).zip(count(most))), letters) {
        ("?" | "id", ..) => Param::Id,
        ("same", ..) => Param::SameId,
        ("c", ..) => Param::C,
        ("pad", ..) => Param::Pad,
        (_, Some((least, most)), _) if least <= most => Param::Between(least, most),
        (_, _, Some(length @ ..=LONGEST_TEXT)) => Param::Letters(length),
        _ => {
            bail!("`{token}` is not a parameter; they are {{id}}, {{same}}, {{c}}, {{pad}}, {{1..100}} and {{text:20}}")
        }
    })
}

pub fn parse(text: &str) -> Result<Vec<Step>> {
    let step = |sql: String| {
        let is_param = |token: &str| token.starts_with(['?', '{']);
        let params = TOKEN
            .find_iter(&sql)
            .map(|token| token.as_str())
            .filter(|token| is_param(token))
            .map(param)
            .collect::<Result<_>>()?;
        let bare = TOKEN.replace_all(&sql, " ").to_lowercase();
        let mut words = bare.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
        let changes = |word: &str| ["insert", "update", "delete", "replace", "merge"].contains(&word);
        let action = match words.next().context("a statement has no words")? {
            "with" if words.any(changes) => Action::Change { bytes: 0 },
            "select" | "with" | "values" | "table" | "show" | "explain" => Action::Read,
            "begin" | "start" | "commit" | "end" | "rollback" | "savepoint" | "release" | "set" => Action::Mark,
            _ => Action::Change { bytes: 0 },
        };
        let sql = TOKEN
            .replace_all(&sql, |token: &Captures| if is_param(&token[0]) { "?".into() } else { token[0].to_owned() });
        Ok(Step { sql: sql.into(), params, expect: Expect::Anything, action })
    };
    let steps = statements(text).into_iter().map(step).collect::<Result<Vec<_>>>()?;
    ensure!(!steps.is_empty(), "there is no statement");
    Ok(steps)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn quotes_and_comments_hide_what_would_be_special() {
        let steps =
            parse("SELECT ';{id}?', ? -- one; {two}\n FROM t WHERE k = {-5..1_000};\nupdate t set c = {text:3};")
                .unwrap();
        assert_eq!(number_placeholders(&steps[0].sql, Dialect::Postgres), "SELECT ';{id}?', $1 \n FROM t WHERE k = $2");
        assert_eq!(steps[0].params, [Param::Id, Param::Between(-5, 1000)]);
        assert_eq!((steps.len(), steps[1].action), (2, Action::Change { bytes: 0 }));
        assert!(parse("SELECT {9..1}").is_err() && parse(" ; ").is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_parameter_has_its_placeholder(text in "(select |[;?é -]|\\{id\\}|\\{1..9\\}|'[a;?{]*'){1,30}") {
            for step in parse(&text).unwrap_or_default() {
                prop_assert_eq!(number_placeholders(&step.sql, Dialect::Postgres).matches('$').count(), step.params.len());
            }
        }
    }
}
