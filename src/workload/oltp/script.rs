//! One event of a test: its statements, how their arguments are drawn, and what each must do.

use rand::RngExt;
use rand::rngs::SmallRng;

use super::step::{ExpectedRows, Param, ScriptStep, StepEffect};
use super::{sql, table};
use crate::database::{Argument, Dialect};

pub struct Script {
    pub steps: Vec<ScriptStep>,
    pub rows: u64,
    /// Whether a statement that seems only to read calls a function that writes.
    pub calls_a_writer: bool,
}

impl Script {
    pub fn writes(&self) -> bool {
        self.calls_a_writer || self.steps.iter().any(|step| matches!(step.effect, StepEffect::Change { .. }))
    }

    /// How many statements a client prepares.
    pub fn distinct_statements(&self) -> u64 {
        self.steps.iter().enumerate().filter(|(index, step)| !self.steps[..*index].contains(step)).count() as u64
    }

    pub fn sql(&self, step: &ScriptStep, dialect: Dialect) -> String {
        // A transaction that starts by reading cannot wait for SQLite's one write lock later.
        if dialect == Dialect::Sqlite && step.sql.eq_ignore_ascii_case("BEGIN") && self.writes() {
            return "BEGIN IMMEDIATE".into();
        }
        // Under sql_mode=ORACLE, BEGIN opens a block of statements.
        if dialect == Dialect::Mysql && step.sql.eq_ignore_ascii_case("BEGIN") {
            return "START TRANSACTION".into();
        }
        sql::number_placeholders(&step.sql, dialect)
    }

    /// Arguments of the types that a step's will have, with each number as far from zero as it can be.
    pub fn widest(&self, step: &ScriptStep) -> Vec<Argument> {
        let widest = |param: &Param| match *param {
            Param::Id | Param::SameId => Argument::Number(self.rows as i64),
            Param::LastOf(length) => Argument::Number((self.rows + length - 1) as i64),
            Param::Fixed(number) => Argument::Number(number as i64),
            Param::Between(least, most) => Argument::Number(if -1 - least > most { least } else { most }),
            Param::C | Param::Pad | Param::Letters(_) => Argument::Text(String::new()),
        };
        step.params.iter().map(widest).collect()
    }

    /// Draws a step's arguments into `arguments`, reusing its strings. `id` carries the last id drawn.
    pub fn draw(&self, step: &ScriptStep, rng: &mut SmallRng, id: &mut u64, arguments: &mut Vec<Argument>) {
        arguments.resize(step.params.len(), Argument::Number(0));
        for (param, argument) in step.params.iter().zip(arguments) {
            let mut text = match std::mem::replace(argument, Argument::Number(0)) {
                Argument::Text(text) => text,
                Argument::Number(_) => String::new(),
            };
            text.clear();
            let number = match *param {
                Param::Id => {
                    *id = rng.random_range(1..=self.rows);
                    Some(*id as i64)
                }
                Param::SameId => Some(*id as i64),
                Param::LastOf(length) => Some((*id + length - 1) as i64),
                Param::Fixed(number) => Some(number as i64),
                Param::Between(least, most) => Some(rng.random_range(least..=most)),
                Param::C | Param::Pad => {
                    table::push_groups(
                        &mut text,
                        if *param == Param::C { table::C_GROUPS } else { table::PAD_GROUPS },
                        rng,
                    );
                    None
                }
                Param::Letters(count) => {
                    text.extend((0..count).map(|_| rng.random_range('a'..='z')));
                    None
                }
            };
            *argument = number.map_or(Argument::Text(text), Argument::Number);
        }
    }

    /// The least and the most rows that a step with these arguments may return or change.
    pub fn expected(&self, step: &ScriptStep, arguments: &[Argument]) -> (u64, u64) {
        let mut numbers = arguments
            .iter()
            .filter_map(|argument| if let Argument::Number(number) = argument { Some(*number as u64) } else { None });
        match step.expect {
            ExpectedRows::One => (1, 1),
            ExpectedRows::Anything => (0, u64::MAX),
            ExpectedRows::Ids => {
                let mut ids: Vec<u64> = numbers.collect();
                ids.sort_unstable();
                ids.dedup();
                (ids.len() as u64, ids.len() as u64)
            }
            ExpectedRows::Range | ExpectedRows::DistinctInRange => {
                let first = numbers.next().unwrap_or(1);
                let last = numbers.next().unwrap_or(0);
                let rows = last.min(self.rows) + 1 - first;
                (if step.expect == ExpectedRows::Range { rows } else { rows.div_ceil(10) }, rows)
            }
        }
    }
}
