//! Which of PostgreSQL's routines a text could call, and which names they could write to.
//!
//! A body may be in any language, so it is read only as words, and each answer errs towards yes.

use super::{Names, words};

const WRITES: &[&str] = &[
    "insert", "update", "delete", "merge", "truncate", "copy", "create", "alter", "drop", "lock", "refresh", "reindex",
    "cluster", "vacuum", "analyze", "analyse", "nextval", "setval",
];
/// What may stand between one of `WRITES` and the name that it writes to.
const FILLERS: &[&str] = &["into", "from", "table", "only", "if", "exists"];

pub struct Routine {
    pub schema: String,
    pub name: String,
    pub body: String,
    /// The routine's `SET` clauses.
    pub settings: String,
}

impl Routine {
    /// Whether the routine could write to this table whatever its caller's search path is.
    pub fn insists_on(&self, schema: &str, table: &str) -> bool {
        let body = self.body.to_lowercase();
        if !body.contains(&table.to_lowercase()) {
            return false;
        }
        let has_own_path = self.settings.contains("search_path") || body.contains("search_path");
        let all: Vec<String> = words(&body).filter(|word| !FILLERS.contains(&word.as_str())).collect();
        let bare: Vec<String> = words(table).collect();
        let full: Vec<String> = words(schema).chain(words(table)).collect();
        (0..all.len()).filter(|at| is_write(&all, *at)).any(|at| {
            let target = &all[at + 1..];
            target.starts_with(&full) || has_own_path && target.starts_with(&bare)
        })
    }
}

/// `FOR UPDATE` and `FOR NO KEY UPDATE` only lock rows.
fn is_write(words: &[String], at: usize) -> bool {
    WRITES.contains(&words[at].as_str()) && !(at > 0 && ["for", "key"].contains(&words[at - 1].as_str()))
}

/// Whether every word of `name`, which may have several if it needs quotes, is one of `all`.
pub fn is_among(name: &str, all: &Names) -> bool {
    words(name).all(|word| all.contains(&word))
}

/// Whether `text` has `schema.name`, with or without quotes.
pub fn names_in_full(text: &str, schema: &str, name: &str) -> bool {
    let text = text.to_lowercase().replace('"', "");
    let full = format!("{schema}.{name}").to_lowercase();
    let is_of_word = |c: char| c.is_alphanumeric() || c == '_';
    text.match_indices(&full)
        .any(|(at, _)| !text[..at].ends_with(is_of_word) && !text[at + full.len()..].starts_with(is_of_word))
}

/// The word before each opening bracket.
fn calls(text: &str) -> impl Iterator<Item = String> {
    text.rsplit('(').skip(1).filter_map(|before| words(before).last())
}

/// The `routines` that `text` could call, directly or through other routines.
pub fn reached<'a>(text: &str, routines: impl Iterator<Item = &'a Routine>) -> Vec<&'a Routine> {
    let mut left: Vec<&Routine> = routines.collect();
    let mut called: Names = calls(text).collect();
    let mut found = Vec::new();
    while let Some(index) =
        left.iter().position(|routine| words(&routine.name).last().is_some_and(|end| called.contains(&end)))
    {
        let routine = left.swap_remove(index);
        called.extend(calls(&routine.body));
        found.push(routine);
    }
    found
}

/// Whether `text` may put a statement together as it runs, and so write to a name that it does not hold.
pub fn is_dynamic(text: &str) -> bool {
    let all: Vec<String> = words(text).collect();
    all.windows(2).any(|pair| pair[0] == "execute" && !["function", "procedure", "on"].contains(&pair[1].as_str()))
}

/// The words that do not follow a dot, as the table in a full name does.
fn bare_words(text: &str) -> Vec<String> {
    let ends_a_name = |part: &str| part.starts_with(|c: char| c.is_alphabetic() || c == '_' || c == '"');
    let parts = text.split('.').enumerate();
    parts.flat_map(|(index, part)| words(part).skip(usize::from(index > 0 && ends_a_name(part)))).collect()
}

/// The bare words of those statements in `text` that write. If the text is dynamic, every statement counts.
pub fn written(text: &str) -> Names {
    let is_dynamic = is_dynamic(text);
    let statements = text.split(';').map(bare_words);
    statements.filter(|all| is_dynamic || (0..all.len()).any(|at| is_write(all, at))).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn routine(name: &str, body: &str, settings: &str) -> Routine {
        Routine { schema: "public".into(), name: name.into(), body: body.into(), settings: settings.into() }
    }

    #[test]
    fn a_routine_is_reached_by_a_call_and_not_by_a_column_of_its_name() {
        let all = [routine("inner_one", "", ""), routine("Outer", "PERFORM inner_one (1)", ""), routine("k", "", "")];
        let found = reached("SELECT k, \"Outer\"(k) FROM t", all.iter());
        assert_eq!(found.iter().map(|routine| &routine.name).collect::<Vec<_>>(), ["Outer", "inner_one"]);
    }

    #[test]
    fn only_a_full_name_or_a_path_of_its_own_takes_a_routine_past_its_callers_path() {
        let insists = |body, settings| routine("f", body, settings).insists_on("public", "orders");
        assert!(
            insists("DELETE FROM ONLY public.\"orders\"", "") && insists("TRUNCATE orders", "{search_path=public}")
        );
        assert!(!insists("DELETE FROM orders", "") && !insists("INSERT INTO log TABLE public.orders", ""));
    }

    #[test]
    fn what_is_only_read_is_not_written() {
        let is_written = |text| is_among("Order Items", &written(text));
        assert!(is_written("SELECT 1; TRUNCATE \"Order Items\"") && is_written("t := 'Order Items'; EXECUTE q || t"));
        assert!(!is_written("SELECT 1 FROM \"Order Items\" FOR UPDATE; DELETE FROM log"));
        assert!(!is_among("orders", &written("INSERT INTO log SELECT * FROM public.orders")));
    }
}
