//! What the user's statements could change outside abperf's schema, on a server that holds other people's data.

use std::collections::BTreeSet;

use super::token::{Token, code};
use super::{effect, statements, words};
use crate::database::Dialect;
use crate::workload::oltp::step::StepEffect;

/// A set of names, each in lower case.
pub type Names = BTreeSet<String>;

/// Whether a statement may look names up in `public`, and wherever else PostgreSQL does.
///
/// Looking there is how functions and types are found. But `DROP FUNCTION IF EXISTS f` must never find the real one.
pub fn may_look_outside(statement: &str) -> bool {
    let code = code(statement, Dialect::Postgres);
    // Only a body holds further statements. Elsewhere these words may be columns or values.
    let has_body = code.first().is_some_and(|verb| verb.is("do")) || makes_routine(&code);
    let start = code.iter().take(2).map(|token| token.text.to_lowercase());
    let words: Vec<String> = if has_body { words(statement).collect() } else { start.collect() };
    !words.windows(2).any(|pair| match pair[0].as_str() {
        "drop" | "grant" | "revoke" => true,
        "alter" => !["table", "column"].contains(&pair[1].as_str()),
        "comment" => pair[1] == "on",
        _ => false,
    })
}

fn makes_routine(code: &[Token]) -> bool {
    code.first().is_some_and(|verb| verb.is("create"))
        && code.iter().take(4).any(|token| token.is_any(&["function", "procedure"]))
}

/// Whether the connections that run `sql` may look outside. A routine that `schema` makes looks where its caller does.
pub fn clients_may_look_outside(sql: &str, schema: &str) -> bool {
    let mut acting = statements(schema, Dialect::Postgres);
    acting.retain(|statement| makes_routine(&code(statement, Dialect::Postgres)));
    acting.extend(statements(sql, Dialect::Postgres));
    acting.iter().all(|statement| may_look_outside(statement))
}

/// Whether a statement could make bare names mean what is outside abperf's schema.
pub fn leaves_schema(statement: &str, dialect: Dialect) -> bool {
    let code = code(statement, dialect);
    let text: String = code.iter().flat_map(|token| [token.text, " "]).collect();
    let all: Vec<String> = words(&text).collect();
    let all: Vec<&str> = all.iter().map(String::as_str).collect();
    if dialect == Dialect::Mysql {
        // A comment that MySQL runs starts with a version.
        let is_version = |word: &&&str| word.trim_start_matches('m').chars().all(|c| c.is_ascii_digit());
        return all.iter().find(|word| !is_version(word)) == Some(&"use");
    }
    let sets_path = |at: usize| match all[at..] {
        [_, "search_path", "from", "current", ..] => false,
        ["set" | "reset" | "session" | "local" | "set_config", "search_path", ..] => true,
        ["set_config", "e", "search_path", ..] | ["update", "pg_settings", ..] => true,
        _ => false,
    };
    (0..all.len()).any(sets_path)
        || matches!(all[..], ["set", "schema", ..] | ["set", _, "schema", ..] | ["reset" | "discard", "all"])
}

/// For each token, whether it is part of a SELECT, where a table is only read.
fn selected(code: &[Token]) -> Vec<bool> {
    let mut outer = Vec::new();
    let mut is_selected = false;
    let each = |token: &Token| {
        match token.text {
            "(" => outer.push(is_selected),
            ")" => is_selected = outer.pop().unwrap_or(false),
            ";" => is_selected = false,
            _ => is_selected |= token.is("select"),
        }
        is_selected
    };
    code.iter().map(each).collect()
}

/// One of MariaDB's or MySQL's `databases` that `text` could change. A statement must name one to reach it.
pub fn foreign_database(text: &str, databases: &Names) -> Option<String> {
    statements(text, Dialect::Mysql).iter().find_map(|statement| {
        let code = code(statement, Dialect::Mysql);
        let only_reads = effect(&code) == Some(StepEffect::Read);
        let selected = selected(&code);
        let is_at = |at: usize, words: &[&str]| code.get(at).is_some_and(|token| token.is_any(words));
        // The table under a view can be changed through it.
        let is_view = is_at(0, &["create", "alter"])
            && code.iter().take_while(|token| !token.is_any(&["as", "table"])).any(|token| token.is("view"));
        code.iter().enumerate().find_map(|(at, token)| {
            let follows = |distance: usize, words: &[&str]| at >= distance && is_at(at - distance, words);
            let is_chosen = follows(1, &["use", "database", "schema"]);
            let is_read = only_reads || selected[at] && !is_view || follows(1, &["like"]);
            // A SELECT can change something only through a function or a sequence.
            let is_called = is_at(at + 3, &["("])
                || follows(2, &["nextval", "setval"])
                || follows(1, &["for"]) && follows(3, &["next"])
                || is_at(at + 4, &["nextval"]);
            let is_changed = is_at(at + 1, &["."]) && (!is_read || is_called);
            token.name().filter(|name| databases.contains(name) && (is_chosen || is_changed))
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(name: &str) -> Names {
        [name.into()].into()
    }

    #[test]
    fn what_drops_or_alters_a_function_or_a_type_may_not_look_outside() {
        assert!(!may_look_outside("DROP FUNCTION IF EXISTS f") && !may_look_outside("ALTER TYPE t ADD VALUE 'a'"));
        assert!(may_look_outside("ALTER TABLE sbtest1 ADD v vector"));
        assert!(clients_may_look_outside("SELECT f('grant') FROM t JOIN comment ON true", "DROP TABLE IF EXISTS t"));
        assert!(!clients_may_look_outside("CALL p()", "CREATE PROCEDURE p() AS 'DROP FUNCTION f' LANGUAGE sql"));
    }

    #[test]
    fn each_way_of_leaving_the_schema_is_known() {
        let leaves = |sql| leaves_schema(sql, Dialect::Postgres);
        for sql in [
            "SET search_path=public",
            "set /* now */ LOCAL \"search_path\" TO public",
            "SET SESSION SCHEMA 'public'",
            "SELECT pg_catalog.set_config('search_path', '', false)",
            "DO $$ BEGIN RESET search_path; END $$",
            "RESET ALL",
        ] {
            assert!(leaves(sql), "{sql}");
        }
        assert!(!leaves("SHOW search_path") && !leaves("SET work_mem = '1MB'") && !leaves("SELECT schema FROM t"));
        let leaves = |sql| leaves_schema(sql, Dialect::Mysql);
        assert!(
            leaves("/* now */ use`shop`") && leaves("/*!40101 USE shop */") && !leaves("SELECT 1 FROM t USE INDEX (k)")
        );
    }

    #[test]
    fn another_database_may_be_read_and_not_changed() {
        let found = |sql| foreign_database(sql, &names("shop")).is_some();
        assert!(found("UPDATE `shop`.t SET k = 1") && found("USE shop") && found("DO 1; SELECT Shop.f(1)"));
        assert!(!found("SELECT k FROM shop.t") && !found("INSERT INTO t (shop) VALUES ('shop.t')"));
        for sql in [
            "CREATE TABLE o LIKE shop.t",
            "CREATE TABLE o AS SELECT shop.t.k FROM shop.t JOIN (shop.u) USING (id)",
            "INSERT INTO o SELECT * FROM shop.t WHERE id = {id}",
            "UPDATE o SET k = (SELECT max(k) FROM shop.t)",
        ] {
            assert!(!found(sql), "{sql}");
        }
        for sql in [
            "INSERT INTO shop.t SELECT * FROM o",
            "CREATE TABLE shop.copy LIKE o",
            "UPDATE (SELECT 1) AS one JOIN shop.t SET k = 1",
            "CREATE PROCEDURE p() BEGIN SELECT 1; DELETE FROM shop.t; END",
            "CREATE VIEW v AS SELECT * FROM shop.t",
            "INSERT INTO o SELECT NEXT VALUE FOR shop.s",
            "SELECT nextval(shop.s)",
        ] {
            assert!(found(sql), "{sql}");
        }
    }
}
