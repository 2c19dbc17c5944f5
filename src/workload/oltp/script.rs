//! The events of a test: their statements, how their arguments are drawn, and what each must do.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::step::{ExpectedRows, Param, ScriptStep, StepEffect};
use super::{sql, table};
use crate::database::{Argument, Dialect};

/// The kind of latency that covers every transaction.
pub const EVENT: &str = "event";

pub struct Script {
    /// The statements of one transaction after another.
    pub steps: Vec<ScriptStep>,
    pub transactions: Vec<Transaction>,
    pub sequences: Vec<Sequence>,
    pub rows: u64,
    /// Whether a statement that seems only to read calls a function that writes.
    pub calls_a_writer: bool,
}

/// One kind of event.
pub struct Transaction {
    /// The name is empty unless the transaction is part of a mix.
    pub name: String,
    pub weight: u64,
    pub steps: Range<usize>,
}

/// Numbers that are each given out once, to any of a machine's lanes.
pub struct Sequence {
    next: AtomicU64,
    stride: u64,
}

impl Sequence {
    pub fn after(loaded: u64) -> Self {
        Self { next: AtomicU64::new(loaded + 1), stride: 1 }
    }

    /// Keeps only the numbers that belong to one of so many machines, which take them in turn.
    pub fn share(&mut self, machine: u64, machines: u64) {
        *self.next.get_mut() += machine;
        self.stride = machines;
    }

    fn take(&self) -> u64 {
        self.next.fetch_add(self.stride, Ordering::Relaxed)
    }
}

/// What one event has drawn so far.
pub struct Draws {
    rng: SmallRng,
    /// The id that was drawn last.
    id: u64,
    variables: Vec<Argument>,
    /// How many rows of a table have been filled.
    pub row: u64,
}

impl Draws {
    pub fn new(seed: u64) -> Self {
        Self { rng: SmallRng::seed_from_u64(seed), id: 1, variables: Vec::new(), row: 0 }
    }

    pub fn restart(&mut self, seed: u64) {
        self.rng = SmallRng::seed_from_u64(seed);
    }

    pub fn keep(&mut self, variable: usize, value: Argument) {
        self.variables.resize(self.variables.len().max(variable + 1), Argument::Number(0));
        self.variables[variable] = value;
    }
}

/// Makes `argument` the text that `write` writes, in the string that it already has.
fn write_text(argument: &mut Argument, write: impl FnOnce(&mut String)) {
    let mut text = match std::mem::replace(argument, Argument::Number(0)) {
        Argument::Text(text) => text,
        Argument::Number(_) => String::new(),
    };
    text.clear();
    write(&mut text);
    *argument = Argument::Text(text);
}

impl Script {
    /// A script whose every event runs all of `steps`.
    pub fn of_steps(steps: Vec<ScriptStep>, rows: u64) -> Self {
        let transactions = vec![Transaction { name: String::new(), weight: 1, steps: 0..steps.len() }];
        Self { steps, transactions, sequences: Vec::new(), rows, calls_a_writer: false }
    }

    pub fn is_mix(&self) -> bool {
        self.transactions.iter().any(|transaction| !transaction.name.is_empty())
    }

    /// The kinds of latency: that of all events, and then that of each transaction of a mix.
    pub fn kinds(&self) -> Vec<&str> {
        let names = self.transactions.iter().map(|transaction| transaction.name.as_str());
        [EVENT].into_iter().chain(names.filter(|name| !name.is_empty())).collect()
    }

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
        let widest = |param: &Param| match *param.source() {
            // No table has more rows than an `int` can number, so the id of any table has the same type.
            Param::Id | Param::SameId => Argument::Number(self.rows as i64),
            Param::IdOf(rows) => Argument::Number(rows as i64),
            Param::LastOf(length) => Argument::Number((self.rows + length - 1) as i64),
            Param::Fixed(number) => Argument::Number(number as i64),
            Param::Between(least, most) | Param::Skewed { least, most, .. } => {
                Argument::Number(if -1 - least > most { least } else { most })
            }
            Param::C | Param::Pad | Param::Letters(_) => Argument::Text(String::new()),
            _ => Argument::Number(i64::MAX),
        };
        step.params.iter().map(widest).collect()
    }

    /// Draws a step's arguments into `arguments`, reusing its strings.
    pub fn draw(&self, step: &ScriptStep, draws: &mut Draws, arguments: &mut Vec<Argument>) {
        arguments.resize(step.params.len(), Argument::Number(0));
        for (param, argument) in step.params.iter().zip(arguments) {
            self.draw_one(param, draws, argument);
        }
    }

    #[inline]
    fn draw_one(&self, param: &Param, draws: &mut Draws, argument: &mut Argument) {
        let Draws { rng, id, row, .. } = draws;
        let number = match *param {
            Param::Id => {
                *id = rng.random_range(1..=self.rows);
                *id as i64
            }
            Param::IdOf(rows) => {
                *id = rng.random_range(1..=rows);
                *id as i64
            }
            Param::SameId => *id as i64,
            Param::LastOf(length) => (*id + length - 1) as i64,
            Param::Fixed(number) => number as i64,
            Param::Between(least, most) => rng.random_range(least..=most),
            Param::Skewed { least, ref skew, is_id, .. } => {
                let number = least.wrapping_add_unsigned(skew.sample(rng));
                if is_id {
                    *id = number as u64;
                }
                number
            }
            Param::Next(sequence) => self.sequences[sequence].take() as i64,
            Param::Row => *row as i64 + 1,
            Param::Each { least, values, run } => least.wrapping_add_unsigned(*row / run % values),
            Param::C => return write_text(argument, |text| table::push_groups(text, table::C_GROUPS, rng)),
            Param::Pad => return write_text(argument, |text| table::push_groups(text, table::PAD_GROUPS, rng)),
            Param::Letters(count) => {
                return write_text(argument, |text| text.extend((0..count).map(|_| rng.random_range('a'..='z'))));
            }
            Param::Named(variable, ref source) => return self.draw_named(variable, source, draws, argument),
            Param::Variable(variable, _) => return argument.clone_from(&draws.variables[variable]),
        };
        *argument = Argument::Number(number);
    }

    /// This is kept out of line, so that [`Self::draw_one`] does not call itself and can be inlined.
    #[inline(never)]
    fn draw_named(&self, variable: usize, source: &Param, draws: &mut Draws, argument: &mut Argument) {
        self.draw_one(source, draws, argument);
        draws.keep(variable, argument.clone());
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
