//! What the user's statements could change outside abperf's schema, on a server that holds other people's data.

use std::collections::BTreeSet;

use super::token::{Token, code};
use super::{action, statements, words};
use crate::database::Dialect;
use crate::workload::oltp::script::Action;

/// In lower case.
pub type Names = BTreeSet<String>;

/// Decides which of PostgreSQL's statements may look names up in `public`, and wherever else the server does.
///
/// That is how functions and types are found. But `DROP TABLE IF EXISTS orders` must never find the real one.
pub struct Lookup {
    /// The tables, views, indexes and sequences in those places.
    foreign: Names,
    /// Those of abperf's schema, which are found first.
    own: Names,
}

/// The table, view or sequence that a statement makes, unless it is temporary or its schema is named.
fn created(code: &[Token]) -> Option<String> {
    let is_filler = |token: &&Token| token.is_any(&["or", "replace", "unlogged", "materialized"]);
    let mut rest = code.iter().skip(1).skip_while(is_filler);
    if !(code.first()?.is("create") && rest.next()?.is_any(&["table", "view", "sequence"])) {
        return None;
    }
    let mut rest = rest.skip_while(|token| token.is_any(&["if", "not", "exists"]));
    // A name in quotes keeps its capitals, so it hides no name in lower case.
    let name = rest.next().filter(|name| !name.text.starts_with('"') || name.text == name.text.to_lowercase())?;
    name.name().filter(|_| rest.next().is_none_or(|next| !next.is(".")))
}

impl Lookup {
    pub fn new(foreign: Names) -> Self {
        Self { foreign, own: ["sbtest1".into()].into() }
    }

    /// Whether no bare name in a statement could be taken for something foreign that the statement then changes.
    fn is_harmless(&self, sql: &str) -> bool {
        let code = code(sql, Dialect::Postgres);
        let is_foreign = |name: &String| self.foreign.contains(name) && !self.own.contains(name);
        let is_bare = |at: &usize| *at == 0 || !code[at - 1].is(".");
        let mut bare = (0..code.len()).filter(is_bare).map(|at| code[at]);
        let names_foreign =
            bare.any(|token| token.name().into_iter().chain(words(token.text)).any(|name| is_foreign(&name)));
        // These can also change a function or a type.
        let words: Vec<String> = words(sql).collect();
        let alters = words.windows(2).any(|pair| match pair[0].as_str() {
            "drop" | "grant" | "revoke" => true,
            "alter" => !["table", "column"].contains(&pair[1].as_str()),
            "comment" => pair[1] == "on",
            _ => false,
        });
        !names_foreign && !alters
    }

    /// Takes the next statement of `schema`, and says whether it may look outside.
    pub fn admits(&mut self, statement: &str) -> bool {
        let named: Names = words(statement).collect();
        if named.contains("drop") || named.contains("rename") {
            self.own.retain(|name| !named.contains(name));
        }
        self.own.extend(created(&code(statement, Dialect::Postgres)));
        self.is_harmless(statement)
    }

    /// Whether the connections that run `sql` may look outside. What `schema` defines looks where its caller does.
    pub fn admits_clients(mut self, sql: &str, schema: &str) -> bool {
        let mut acting = statements(schema, Dialect::Postgres);
        for statement in &acting {
            self.admits(statement);
        }
        acting.retain(|statement| {
            let code = code(statement, Dialect::Postgres);
            code[0].is("create") && code.iter().take(4).any(|token| token.is_any(&["function", "procedure"]))
        });
        acting.extend(statements(sql, Dialect::Postgres));
        let writes = |statement: &&String| {
            action(&code(statement, Dialect::Postgres)) != Some(Action::Read)
                || statement.to_lowercase().contains("analy")
        };
        acting.iter().filter(writes).all(|statement| self.is_harmless(statement))
    }
}

/// One of MariaDB's or MySQL's `databases` that `text` could change. It takes naming that database to reach it.
pub fn foreign_database(text: &str, databases: &Names) -> Option<String> {
    statements(text, Dialect::Mysql).iter().find_map(|statement| {
        let code = code(statement, Dialect::Mysql);
        let only_reads = action(&code) == Some(Action::Read);
        let is_at = |at: usize, sign: &str| code.get(at).is_some_and(|token| token.is(sign));
        code.iter().enumerate().find_map(|(at, token)| {
            let is_chosen = at > 0 && code[at - 1].is_any(&["use", "database", "schema"]);
            // A SELECT can change something only through a function.
            let is_changed = is_at(at + 1, ".") && (!only_reads || is_at(at + 3, "("));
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
    fn no_bare_name_finds_a_foreign_table_to_change() {
        for (schema, admitted) in [
            ("DROP TABLE IF EXISTS orders; CREATE TABLE orders (v vector); INSERT INTO orders VALUES (f())", "-++"),
            ("TRUNCATE \"orders\"; CREATE INDEX ON Orders (id); DO $$ BEGIN DELETE FROM orders; END $$", "---"),
            ("CREATE TABLE orders (id int); DROP TABLE orders; DELETE FROM orders", "+--"),
            ("CREATE TABLE \"Orders\" (id int); CREATE TEMP TABLE orders (id int); DELETE FROM orders", "---"),
            ("DROP FUNCTION IF EXISTS f; ALTER TYPE t ADD VALUE 'a'; ALTER TABLE sbtest1 ADD v vector", "--+"),
            ("CREATE TABLE copy AS SELECT f(id) FROM public.orders", "+"),
        ] {
            let mut lookup = Lookup::new(names("orders"));
            let each = statements(schema, Dialect::Postgres).into_iter().map(|sql| lookup.admits(&sql));
            assert_eq!(each.map(|admits| if admits { '+' } else { '-' }).collect::<String>(), admitted, "{schema}");
        }
        let admits = |sql, schema| Lookup::new(names("orders")).admits_clients(sql, schema);
        assert!(admits("SELECT f(id) FROM orders", "") && admits("DELETE FROM orders", "CREATE TABLE orders ()"));
        assert!(!admits("SELECT 1; DELETE FROM orders", "") && !admits("EXPLAIN ANALYZE DELETE FROM orders", ""));
        assert!(!admits("SELECT g()", "CREATE FUNCTION g() RETURNS void AS 'DELETE FROM orders' LANGUAGE sql"));
    }

    #[test]
    fn another_database_may_be_read_and_not_changed() {
        let found = |sql| foreign_database(sql, &names("shop")).is_some();
        assert!(found("UPDATE `shop`.t SET k = 1") && found("USE shop") && found("DO 1; SELECT Shop.f(1)"));
        assert!(!found("SELECT k FROM shop.t") && !found("INSERT INTO t (shop) VALUES ('shop.t')"));
    }
}
