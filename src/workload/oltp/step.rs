//! One statement of an event: its parameters, and what it must do.

use super::skew::Skew;

#[derive(Clone, Debug, PartialEq)]
pub enum Param {
    /// An id of the table, drawn uniformly.
    Id,
    /// The id that was drawn last in this event.
    SameId,
    /// The end of a range of this length that starts at the id that was drawn last.
    LastOf(u64),
    Fixed(u64),
    Between(i64, i64),
    /// A random value for sysbench's column `c`.
    C,
    /// A random value for sysbench's column `pad`.
    Pad,
    /// So many random letters.
    Letters(usize),
    /// An id of a filled table that has so many rows, drawn uniformly.
    IdOf(u64),
    Skewed {
        least: i64,
        most: i64,
        skew: Skew,
        is_id: bool,
    },
    /// The next number of the script's sequence with this index.
    Next(usize),
    /// The number of the row that is being loaded, from 1.
    Row,
    /// Counts through so many `values` as rows are loaded, and stays at each for a `run` of rows.
    Each {
        least: i64,
        values: u64,
        run: u64,
    },
    /// Draws a value, and keeps it as the event's variable with this index.
    Named(usize, Box<Param>),
    /// The event's variable with this index, and the parameter that gives it its type.
    Variable(usize, Box<Param>),
}

impl Param {
    /// The parameter that draws the value, under any names.
    pub fn source(&self) -> &Self {
        match self {
            Self::Named(_, source) | Self::Variable(_, source) => source.source(),
            _ => self,
        }
    }
}

/// How many rows a statement must return, or change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExpectedRows {
    One,
    /// One row for each different id among the statement's arguments.
    Ids,
    Range,
    /// As few as a tenth of the range's rows, because update-inlist gives ten rows the same `c`.
    DistinctInRange,
    Anything,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StepEffect {
    Read,
    /// Changes so many bytes in each row.
    Change {
        bytes: u64,
    },
    /// Begins or ends a transaction.
    Mark,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ScriptStep {
    /// The statement has `?`, or a name in braces, for each parameter.
    pub sql: String,
    pub params: Vec<Param>,
    pub expect: ExpectedRows,
    pub effect: StepEffect,
    /// The variables that take the columns of the first row that the statement returns.
    pub targets: Vec<usize>,
}
