//! One statement of an event: its parameters, and what it must do.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Param {
    /// A uniform id of the table.
    Id,
    /// The id that was drawn last in this event.
    SameId,
    /// The end of a range of this length from that id.
    LastOf(u64),
    Fixed(u64),
    Between(i64, i64),
    C,
    Pad,
    /// So many random letters.
    Letters(usize),
}

/// How many rows a statement must return, or change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExpectedRows {
    One,
    /// One for each different id among its arguments.
    Ids,
    Range,
    /// update-inlist gives ten rows one `c`.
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
    /// With `?`, or a name in braces, for each parameter.
    pub sql: String,
    pub params: Vec<Param>,
    pub expect: ExpectedRows,
    pub effect: StepEffect,
}
