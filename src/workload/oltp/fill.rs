//! `fill.TABLE`: the rows that are loaded into the user's own tables, as statements that every server takes.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::keys::{FILL, ROWS, SCHEMA, dialect};
use super::script::{Draws, Script};
use super::sql::{self, ParamScope, SYSBENCH_TABLE};
use super::step::Param;
use crate::database::Dialect;
use crate::plan::Keys;
use crate::units;

const MOST_ROWS: u64 = 2_000_000_000;
/// A statement ends with the row that takes it past this size, which is far below any server's usual limit.
const BATCH_BYTES: usize = 128 << 10;
/// The bytes that a server adds to each row, for its header and its entries in a few indexes.
const ROW_OVERHEAD: u64 = 150;
const FORM: &str = "write the number of rows, a colon and the values of one row, as in `1000: {row}, {text:20}`";

/// One `fill.TABLE`, cut into its parts.
struct FillText<'a> {
    table: &'a str,
    rows: u64,
    /// The list of columns in its brackets, or nothing if the row has them all.
    columns: &'a str,
    values: &'a str,
}

impl<'a> FillText<'a> {
    fn read(keys: &Keys, table: &'a str, text: &'a str) -> Result<Self> {
        let (head, values) = text.split_once(':').filter(|(_, values)| !values.trim().is_empty()).context(FORM)?;
        let (count, columns) = head.split_at(head.find('(').unwrap_or(head.len()));
        let count = count.trim();
        let rows = if count == ROWS.name() { keys.number(ROWS) } else { units::parse_count(count).context(FORM)? };
        ensure!((1..=MOST_ROWS).contains(&rows), "a table is filled with 1 to {MOST_ROWS} rows");
        Ok(Self { table, rows, columns, values })
    }

    fn head(&self) -> String {
        format!("INSERT INTO {} {} VALUES ", self.table, self.columns)
    }

    /// The row in its brackets. The line ends first, in case the values end with a comment.
    fn row(&self) -> String {
        format!("({}\n)", self.values)
    }

    /// A script whose one step is the row.
    fn script(&self, keys: &Keys) -> Result<Script> {
        let dialect = dialect(keys)?;
        let step = sql::parse_row(&self.row(), dialect, &mut ParamScope::of_fill(tables(keys), self.rows))?;
        Ok(Script::of_steps(vec![step], keys.number(ROWS)))
    }
}

/// The fills that can be read. [`check`] refuses a plan that has any other.
fn fills(keys: &Keys) -> impl Iterator<Item = FillText<'_>> {
    keys.family(FILL).filter_map(|(table, text)| FillText::read(keys, table, text).ok())
}

/// Checks one `fill.TABLE`, and returns a statement like those that it will run.
pub fn check(keys: &Keys, table: &str, text: &str) -> Result<String> {
    ensure!(sql::is_name(table), "the table must have a bare name, of letters, digits and _");
    ensure!(!table.eq_ignore_ascii_case(SYSBENCH_TABLE), "abperf fills that table itself; its size is `rows`");
    ensure!(sql::first_mention(keys.text(SCHEMA), table).is_some(), "schema must make the table {table}");
    let fill = FillText::read(keys, table, text)?;
    let names = fill.columns.trim().strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    ensure!(
        fill.columns.is_empty() || names.is_some_and(|names| names.split(',').map(str::trim).all(sql::is_name)),
        "the columns must be bare names between commas, as in `1000 (id, note): {{row}}, {{text:20}}`"
    );
    fill.script(keys)?;
    Ok(fill.head() + &fill.row())
}

/// The rows that are loaded into each table, by its name in lower case.
pub fn tables(keys: &Keys) -> BTreeMap<String, u64> {
    let own = fills(keys).map(|fill| (fill.table.to_lowercase(), fill.rows));
    own.chain([(SYSBENCH_TABLE.into(), keys.number(ROWS))]).collect()
}

pub fn rows(keys: &Keys) -> u64 {
    fills(keys).map(|fill| fill.rows).sum()
}

/// An estimate of the bytes that the filled tables take in a cache.
pub fn bytes(keys: &Keys) -> u64 {
    let width = |param: &Param| match param.source() {
        Param::Letters(count) => *count as u64,
        Param::C | Param::Pad => super::table::C_BYTES,
        _ => 8,
    };
    let each = |fill: FillText| {
        let drawn: u64 = fill.script(keys).map_or(0, |script| script.steps[0].params.iter().map(width).sum());
        fill.rows * (ROW_OVERHEAD + drawn + fill.values.len() as u64)
    };
    fills(keys).map(each).sum()
}

/// The statements that fill the tables and then gather their statistics. Every load makes the same rows.
///
/// The tables are filled in the order that `schema` names them in, so that a foreign key finds its rows.
pub fn statements(keys: &Keys) -> Result<impl Iterator<Item = String>> {
    let dialect = dialect(keys)?;
    let mut fills = fills(keys).map(|fill| Ok((fill.script(keys)?, fill))).collect::<Result<Vec<_>>>()?;
    fills.sort_by_key(|(_, fill)| sql::first_mention(keys.text(SCHEMA), fill.table));
    Ok(fills.into_iter().zip(1..).flat_map(move |((script, fill), seed)| {
        let analyse = match dialect {
            Dialect::Sqlite => "ANALYZE",
            Dialect::Mysql => "ANALYZE TABLE",
            Dialect::Postgres => "VACUUM (FREEZE, ANALYZE)",
        };
        let last = format!("{analyse} {}", fill.table);
        let pieces = sql::pieces(&script.steps[0].sql, dialect);
        let mut draws = Draws::new(seed);
        let mut arguments = Vec::new();
        let batch = move || {
            let mut text = fill.head();
            let first = draws.row;
            while draws.row < fill.rows && (draws.row == first || text.len() < BATCH_BYTES) {
                text += if draws.row == first { "" } else { "," };
                script.draw(&script.steps[0], &mut draws, &mut arguments);
                sql::push_with_literals(&mut text, &pieces, &arguments);
                draws.row += 1;
            }
            (draws.row > first).then_some(text)
        };
        std::iter::from_fn(batch).chain([last])
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::database::Address;
    use crate::plan::Value;

    fn keys(fills: &[(&str, &str)]) -> Keys {
        let mut keys = Keys::default();
        keys.set(SCHEMA, Value::Text("CREATE TABLE z (a, b, c, d); CREATE TABLE a (z, note)".into()));
        fills.iter().for_each(|(table, text)| keys.insert(&FILL.member(table), Value::Text((*text).into())));
        keys
    }

    #[test]
    fn tables_get_their_rows_in_the_order_of_the_schema() {
        let keys =
            keys(&[("z", "6: {row}, {each:1..2}, 1-{n = each:-2..0}, {n} -- n"), ("a", "9000 (note): {text:30}")]);
        let statements: Vec<String> = statements(&keys).unwrap().collect();
        assert!(statements[0].starts_with("INSERT INTO z") && statements.len() > 4);
        let mut database = Address::local(Dialect::Sqlite, ":memory:".into()).connect().unwrap();
        for statement in sql::schema_statements(keys.text(SCHEMA), Dialect::Sqlite).iter().chain(&statements) {
            database.query(statement).unwrap();
        }
        let rows: Vec<String> = database.query("SELECT * FROM z").unwrap().iter().map(|row| row.join(" ")).collect();
        assert_eq!(rows, ["1 1 3 -2", "2 1 2 -1", "3 1 1 0", "4 2 3 -2", "5 2 2 -1", "6 2 1 0"]);
        assert_eq!(database.value("SELECT COUNT(DISTINCT note) FROM a").unwrap().unwrap(), "9000");
    }

    #[test]
    fn a_fill_is_one_row_for_a_table_of_the_schema() {
        for (table, text, problem) in [
            ("public.z", "1: 1", "bare name"),
            ("y", "1: 1", "schema must make"),
            ("z", "{row}", "a colon"),
            ("z", "0: 1", "1 to"),
            ("z", "1 (a) SELECT (1): 1", "between commas"),
            ("z", "1: 1); DELETE FROM z WHERE (1", "one row"),
            ("z", "1: 1), (2", "one row"),
            ("z", "1: {next:z}", "{row}"),
            ("z", "10: {each:1..3}", "evenly"),
        ] {
            let error = format!("{:#}", check(&keys(&[]), table, text).unwrap_err());
            assert!(error.contains(problem), "{error}");
        }
    }
}
