//! The user's own SQL: statements between semicolons, with random parameters in braces.

mod param;
mod reach;
mod routine;
mod split;
mod token;

use std::fmt::Write;

use anyhow::{Context, Result, ensure};

pub use self::param::{ParamScope, SYSBENCH_TABLE, is_name};
pub use self::reach::{Names, clients_may_look_outside, foreign_database, may_look_outside};
pub use self::routine::{Routine, is_among, is_dynamic, names_in_full, reached, written};
use self::split::statements;
use self::token::{Token, TokenKind, code, tokens};
use super::step::{ExpectedRows, Param, ScriptStep, StepEffect};
use crate::database::{Argument, Dialect};

const CHANGES: &[&str] = &["insert", "update", "delete", "replace", "merge"];

/// The start of a statement, for an error to quote.
pub fn brief(sql: &str) -> String {
    crate::text::abridge(sql, 70)
}

/// A statement as its server takes it, with `??` as one `?`, and each parameter as `placeholder` spells it.
fn spell(sql: &str, dialect: Dialect, mut placeholder: impl FnMut(&str) -> String) -> String {
    let each = |token: Token| match token.kind {
        TokenKind::Param => placeholder(token.text),
        TokenKind::Sign if token.is("??") => "?".into(),
        _ => token.text.into(),
    };
    tokens(sql, dialect).into_iter().map(each).collect()
}

pub fn number_placeholders(sql: &str, dialect: Dialect) -> String {
    let mut number = 0;
    spell(sql, dialect, |_| {
        number += 1;
        dialect.placeholder(number)
    })
}

/// The statements of `schema`, which has no parameters, as their server takes them.
pub fn schema_statements(text: &str, dialect: Dialect) -> Vec<String> {
    statements(text, dialect).iter().map(|sql| spell(sql, dialect, str::to_owned)).collect()
}

/// A statement as its server takes it, cut at each parameter.
pub fn pieces(sql: &str, dialect: Dialect) -> Vec<String> {
    // No key's value holds a NUL.
    spell(sql, dialect, |_| "\0".into()).split('\0').map(str::to_owned).collect()
}

/// Appends a statement's `pieces` with its arguments written between them. No text that is drawn needs escaping.
pub fn push_with_literals(text: &mut String, pieces: &[String], arguments: &[Argument]) {
    *text += &pieces[0];
    for (argument, piece) in arguments.iter().zip(&pieces[1..]) {
        // The space keeps a negative number that follows a minus from starting a comment.
        let _ = match argument {
            Argument::Number(number) => write!(text, " {number}{piece}"),
            Argument::Text(letters) => write!(text, " '{letters}'{piece}"),
        };
    }
}

/// How many words of `schema` come before it names a table.
pub fn first_mention(schema: &str, name: &str) -> Option<usize> {
    let words: Vec<String> = words(schema).collect();
    let is_name = |at: &usize| words[*at].eq_ignore_ascii_case(name);
    // A column may have the name of a later table, so the place where the table is made counts first.
    let made = (1..words.len()).filter(is_name).find(|at| ["table", "exists"].contains(&words[at - 1].as_str()));
    made.or_else(|| (0..words.len()).find(is_name))
}

/// What a statement does, if it has any words.
fn effect(code: &[Token]) -> Option<StepEffect> {
    let mut words = code.iter().filter(|token| token.kind == TokenKind::Word);
    Some(match words.next()?.text.to_lowercase().as_str() {
        "with" if words.any(|word| word.is_any(CHANGES)) => StepEffect::Change { bytes: 0 },
        "select" | "with" | "values" | "table" | "show" | "explain" => StepEffect::Read,
        "begin" if words.any(|word| word.is("atomic")) => StepEffect::Change { bytes: 0 },
        "begin" | "start" | "commit" | "end" | "rollback" | "savepoint" | "release" | "set" => StepEffect::Mark,
        _ => StepEffect::Change { bytes: 0 },
    })
}

/// Reads a statement's parameters, and takes its `{into NAME}` out.
fn step(statement: &str, dialect: Dialect, effect: StepEffect, scope: &mut ParamScope) -> Result<ScriptStep> {
    let mut sql = String::new();
    let mut params = Vec::new();
    let mut names = Vec::new();
    for token in tokens(statement, dialect) {
        if token.kind == TokenKind::Param {
            if let Some(more) = ParamScope::targets(token.text) {
                names.extend(more);
                sql.push(' ');
                continue;
            }
            params.push(scope.param(token.text)?);
        }
        sql += token.text;
    }
    let declare = |name| scope.declare(name, Param::Between(i64::MIN, i64::MAX));
    let targets = names.into_iter().map(declare).collect::<Result<_>>()?;
    Ok(ScriptStep { sql: sql.trim().into(), params, expect: ExpectedRows::Anything, effect, targets })
}

fn check_same(steps: &[ScriptStep]) -> Result<()> {
    let is_id = |param: &&Param| {
        matches!(param, Param::Id | Param::IdOf(_) | Param::SameId | Param::Skewed { is_id: true, .. })
    };
    ensure!(
        steps.iter().flat_map(|step| &step.params).map(Param::source).find(is_id) != Some(&Param::SameId),
        "{{same}} repeats the id drawn last in its event, and there is no {{id}} before it; write {{id}} for the first"
    );
    Ok(())
}

/// Reads the statements of one transaction.
pub fn parse(text: &str, dialect: Dialect, scope: &mut ParamScope) -> Result<Vec<ScriptStep>> {
    scope.forget_variables();
    let each = |sql: &String| {
        let effect = effect(&code(sql, dialect)).context("a statement has no words")?;
        step(sql, dialect, effect, scope)
    };
    let steps = statements(text, dialect).iter().map(each).collect::<Result<Vec<_>>>()?;
    ensure!(!steps.is_empty(), "there is no statement");
    check_same(&steps)?;
    Ok(steps)
}

/// Reads the values of one row, in their brackets.
pub fn parse_row(row: &str, dialect: Dialect, scope: &mut ParamScope) -> Result<ScriptStep> {
    let code = code(row, dialect);
    let mut depth = 0;
    let end = code.iter().position(|token| {
        depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        depth == 0 || token.kind == TokenKind::Delimiter
    });
    ensure!(end == Some(code.len() - 1), "the values must make one row, with no `;` and no bracket or quote left open");
    let step = step(row, dialect, StepEffect::Change { bytes: 0 }, scope)?;
    ensure!(step.targets.is_empty(), "a row has no result for {{into}} to keep");
    check_same(std::slice::from_ref(&step))?;
    Ok(step)
}

/// Whether `sql` calls a function that `schema` makes, and that may change rows even when a SELECT calls it.
pub fn calls_a_writer(sql: &str, schema: &str, dialect: Dialect) -> bool {
    let calls = |text: &str, name: &str| words(text).any(|word| word == name);
    let mut functions = Vec::new();
    for statement in statements(schema, dialect) {
        let code = code(&statement, dialect);
        if let Some(at) = code.iter().position(|token| token.is("function")) {
            let name = code[at..].iter().take_while(|token| !token.is("(")).last().and_then(Token::name);
            let body: String = code[at..].iter().flat_map(|token| [token.text, " "]).collect();
            functions.extend(name.map(|name| (name, body)));
        }
    }
    // One function may call another, so each that is reached brings its body along.
    let mut reached = vec![sql.to_owned()];
    while let Some(index) = functions.iter().position(|(name, _)| reached.iter().any(|text| calls(text, name))) {
        reached.push(functions.swap_remove(index).1);
    }
    reached[1..].iter().flat_map(|body| words(body)).any(|word| CHANGES.contains(&word.as_str()) || word == "call")
}

/// Whether one of PostgreSQL's statements begins, ends or sets up a transaction or a part of one.
pub fn controls_transaction(statement: &str) -> bool {
    let code = code(statement, Dialect::Postgres);
    let is_at = |at: usize, words: &[&str]| code.get(at).is_some_and(|token| token.is_any(words));
    is_at(0, &["begin", "start", "commit", "end", "rollback", "abort", "savepoint", "release"])
        || is_at(0, &["set", "prepare"]) && is_at(1, &["transaction"])
}

/// Whether a statement is `COPY ... FROM stdin` or `LOAD DATA LOCAL`.
fn reads_from_client(code: &[Token]) -> bool {
    let has = |first, second| code.windows(2).any(|pair| pair[0].is(first) && pair[1].is(second));
    code.first()
        .is_some_and(|verb| verb.is("copy") && has("from", "stdin") || verb.is("load") && has("local", "infile"))
}

/// Refuses the statements of `sql` or `schema` that cannot be run, or not safely on a server that `is_shared`.
pub fn check(text: &str, dialect: Dialect, is_shared: bool) -> Result<()> {
    for statement in statements(text, dialect) {
        ensure!(
            !reads_from_client(&code(&statement, dialect)),
            "`{}` would wait for abperf to send rows, and it has none to send; write them as INSERT, as pg_dump \
             --inserts does, or name a file that the server can read",
            brief(&statement)
        );
        ensure!(
            !is_shared || !reach::leaves_schema(&statement, dialect),
            "`{}` would make bare names mean the server's own tables, and not those of abperf's schema; leave it out, \
             and from a dump also the schema's name before each table",
            brief(&statement)
        );
    }
    Ok(())
}

/// Every word in lower case, those in quotes too, since a routine's body is in quotes.
fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).map(str::to_lowercase)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(text: &str) -> Result<Vec<ScriptStep>> {
        super::parse(text, Dialect::Postgres, &mut ParamScope::default())
    }

    #[test]
    fn same_needs_an_id_before_it() {
        assert!(parse("SELECT {id}, {same}").is_ok() && parse("SELECT ?; SELECT {same}").is_ok());
        for text in ["SELECT {same}", "SELECT {same}, {id}", "SELECT {1..9}, '{id}'; SELECT {same}; SELECT {id}"] {
            assert!(parse(text).unwrap_err().to_string().contains("no {id} before it"), "{text}");
        }
    }

    #[test]
    fn a_select_writes_if_a_function_that_it_reaches_does() {
        let schema = "CREATE OR REPLACE FUNCTION look(int) RETURNS int AS 'SELECT 1' LANGUAGE sql;
            CREATE FUNCTION bump(int) RETURNS void AS $$ UPDATE sbtest1 SET k = 1 $$ LANGUAGE sql;
            CREATE FUNCTION outer_one() RETURNS void AS $$ SELECT bump(1) $$ LANGUAGE sql";
        let writes = |sql| calls_a_writer(sql, schema, Dialect::Postgres);
        assert!(writes("SELECT Bump({id})") && writes("SELECT outer_one()") && !writes("SELECT look({id})"));
    }

    #[test]
    fn quotes_and_comments_hide_what_would_be_special() {
        let steps =
            parse("SELECT ';{id}?', ? -- one; {two}\n FROM t WHERE k = {-5..1_000};\nupdate t set c = {text:3};")
                .unwrap();
        assert_eq!(number_placeholders(&steps[0].sql, Dialect::Postgres), "SELECT ';{id}?', $1 \n FROM t WHERE k = $2");
        assert_eq!(steps[0].params, [Param::Id, Param::Between(-5, 1000)]);
        assert_eq!((steps.len(), steps[1].effect), (2, StepEffect::Change { bytes: 0 }));
        assert!(parse("SELECT {9..1}").is_err() && parse(" ; ").is_err());
    }

    #[test]
    fn operators_with_a_question_mark_are_not_parameters() {
        for (text, sent) in [
            (
                "SELECT j ?| a, j?&a, j @? p, j ? 'k', j ?? k, j ??| a",
                "SELECT j ?| a, j?&a, j @? p, j ? 'k', j ? k, j ?| a",
            ),
            ("SELECT j ?? ?, ?||'a', a<@?, {id}|1, {id}&1, @{id}", "SELECT j ? $1, $2||'a', a<@$3, $4|1, $5&1, @$6"),
        ] {
            let step = parse(text).unwrap().remove(0);
            assert_eq!(number_placeholders(&step.sql, Dialect::Postgres), sent);
            assert_eq!(step.params.len(), sent.matches('$').count());
        }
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
