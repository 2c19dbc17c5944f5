//! One statement of an event: its parameters, and what it must do.

#[derive(Clone, Copy, Debug, PartialEq)]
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
}
