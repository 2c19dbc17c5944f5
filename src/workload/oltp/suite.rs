//! The tests: sysbench's OLTP statements, and the user's own.

use anyhow::Result;

use super::keys::{RANGE, ROWS, TEST_NAMES, TESTS};
use super::mix;
use super::script::Script;
use super::step::{ExpectedRows, Param, ScriptStep, StepEffect};
use super::table::{C_BYTES, ROW_BYTES};
use crate::plan::Keys;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Test {
    name: &'static str,
    pub range: Option<u64>,
}

pub fn tests(keys: &Keys) -> Vec<Test> {
    let each = |name: &'static str| {
        let ranges = match name {
            "read-only.pre" | "read-only" | "read-write" if keys.has(RANGE) => {
                vec![keys.given_number(RANGE)]
            }
            "read-only.pre" => vec![Some(10_000)],
            "read-only" | "read-write" => vec![Some(100), Some(10_000)],
            _ => vec![None],
        };
        ranges.into_iter().map(move |range| Test { name, range })
    };
    TEST_NAMES
        .iter()
        .copied()
        .filter(|name| keys.list(TESTS).iter().any(|chosen| chosen == name))
        .flat_map(each)
        .collect()
}

fn step(sql: &str, params: impl IntoIterator<Item = Param>, expect: ExpectedRows) -> ScriptStep {
    ScriptStep {
        sql: sql.into(),
        params: params.into_iter().collect(),
        expect,
        effect: StepEffect::Read,
        targets: Vec::new(),
    }
}

fn change(sql: &str, params: impl IntoIterator<Item = Param>, expect: ExpectedRows, bytes: u64) -> ScriptStep {
    ScriptStep { effect: StepEffect::Change { bytes }, ..step(sql, params, expect) }
}

fn list(length: usize) -> String {
    vec!["?"; length].join(", ")
}

fn point() -> ScriptStep {
    step("SELECT c FROM sbtest1 WHERE id = ?", [Param::Id], ExpectedRows::One)
}

fn reads(range: u64) -> Vec<ScriptStep> {
    let over = |what: &str, order: &str, expect| {
        step(
            &format!("SELECT {what} FROM sbtest1 WHERE id BETWEEN ? AND ?{order}"),
            [Param::Id, Param::LastOf(range)],
            expect,
        )
    };
    let ranges = [
        over("c", "", ExpectedRows::Range),
        over("SUM(k)", "", ExpectedRows::One),
        over("c", " ORDER BY c", ExpectedRows::Range),
        over("DISTINCT c", " ORDER BY c", ExpectedRows::DistinctInRange),
    ];
    std::iter::repeat_with(point).take(10).chain(ranges).collect()
}

fn update_index() -> ScriptStep {
    change("UPDATE sbtest1 SET k = k + 1 WHERE id = ?", [Param::Id], ExpectedRows::One, 4)
}

fn update(id: Param) -> ScriptStep {
    change("UPDATE sbtest1 SET c = ? WHERE id = ?", [Param::C, id], ExpectedRows::One, C_BYTES)
}

fn replace() -> Vec<ScriptStep> {
    let insert = "INSERT INTO sbtest1 (id, k, c, pad) VALUES (?, ?, ?, ?)";
    vec![
        change("DELETE FROM sbtest1 WHERE id = ?", [Param::Id], ExpectedRows::One, 0),
        change(insert, [Param::SameId, Param::Id, Param::C, Param::Pad], ExpectedRows::One, ROW_BYTES),
    ]
}

fn transaction(steps: Vec<ScriptStep>) -> Vec<ScriptStep> {
    let mark = |sql| ScriptStep { effect: StepEffect::Mark, ..step(sql, [], ExpectedRows::Anything) };
    [mark("BEGIN")].into_iter().chain(steps).chain([mark("COMMIT")]).collect()
}

/// The test that fills the table, whose operations are rows and not queries.
pub const LOAD: &str = "load";
/// The test of the user's named transactions, whose operations are events and not queries.
pub const MIX: &str = "mix";

impl Test {
    pub fn phase(&self) -> String {
        self.range.map_or(self.name.into(), |range| format!("{} range={range}", self.name))
    }

    pub fn is_load(&self) -> bool {
        self.name == LOAD
    }

    /// Whether the statements are the user's own.
    pub fn is_own(&self) -> bool {
        self.name == "sql" || self.name == MIX
    }

    pub fn writes(&self, keys: &Keys) -> bool {
        self.is_load() || self.script(keys).is_ok_and(|script| script.writes())
    }

    pub fn script(&self, keys: &Keys) -> Result<Script> {
        let rows = keys.number(ROWS);
        let range = self.range.unwrap_or(0);
        let points = |params: Vec<Param>| {
            step(&format!("SELECT c FROM sbtest1 WHERE id IN ({})", list(params.len())), params, ExpectedRows::Ids)
        };
        let steps = match self.name.trim_end_matches(".pre") {
            "point-query" => vec![point()],
            "random-points" => vec![points(vec![Param::Id; 100])],
            "hot-points" => vec![points((1..=100).map(|offset| Param::Fixed((rows / 2 + offset).min(rows))).collect())],
            "read-only" => transaction(reads(range)),
            "read-write" => transaction([reads(range), vec![update_index(), update(Param::Id)], replace()].concat()),
            "update-index" => vec![update_index()],
            "update-nonindex" => vec![update(Param::Id)],
            "update-one" => vec![update(Param::Fixed(1))],
            "update-inlist" => {
                let params = [Param::C].into_iter().chain(vec![Param::Id; 10]);
                vec![change(
                    &format!("UPDATE sbtest1 SET c = ? WHERE id IN ({})", list(10)),
                    params,
                    ExpectedRows::Ids,
                    C_BYTES,
                )]
            }
            "delete" => transaction(replace()),
            "insert" => {
                let insert = "INSERT INTO sbtest1 (k, c, pad) VALUES (?, ?, ?)";
                vec![change(insert, [Param::Id, Param::C, Param::Pad], ExpectedRows::One, ROW_BYTES)]
            }
            _ if self.is_own() => return mix::script(keys),
            _ => Vec::new(),
        };
        Ok(Script::of_steps(steps, rows))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::tests::keys;

    #[test]
    fn an_event_has_as_many_queries_as_in_sysbench() {
        let keys = keys("oltp", &["tests=insert,read-only,delete,read-write,read-only.pre"]);
        let sizes = tests(&keys)
            .into_iter()
            .map(|test| format!("{} {}", test.phase(), test.script(&keys).unwrap().steps.len()));
        assert_eq!(
            sizes.collect::<Vec<_>>().join(", "),
            "read-only.pre range=10000 16, delete 4, read-write range=100 20, read-write range=10000 20, \
             read-only range=100 16, read-only range=10000 16, insert 1"
        );
    }
}
