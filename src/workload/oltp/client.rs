//! One connection, working through the statements of one event after another.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

use super::keys::CLIENTS;
use super::script::{Draws, Script};
use super::sql::{self, brief};
use super::step::{ScriptStep, StepEffect};
use crate::database::{Argument, Connection, Dialect, Refusal, StatementId};

/// An event that fails this many times in a row is not meeting conflicts: its rows are not there.
const MOST_TRIES: u32 = 200;

/// What a lane's events have come to, warm-up included.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct EventCounts {
    pub events: u64,
    pub retries: u64,
    pub bytes_changed: u64,
    /// For each statement, the rows that it returned or changed.
    pub rows: Vec<u64>,
    /// For each transaction, the events that ran it.
    pub done: Vec<u64>,
}

impl EventCounts {
    /// Returns the counts, and starts again from zero.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::zero(self.rows.len(), self.done.len()))
    }

    fn zero(statements: usize, transactions: usize) -> Self {
        Self { rows: vec![0; statements], done: vec![0; transactions], ..Self::default() }
    }

    pub fn add(&mut self, other: &Self) {
        self.events += other.events;
        self.retries += other.retries;
        self.bytes_changed += other.bytes_changed;
        for (sums, more) in [(&mut self.rows, &other.rows), (&mut self.done, &other.done)] {
            sums.resize(more.len().max(sums.len()), 0);
            sums.iter_mut().zip(more).for_each(|(sum, own)| *sum += own);
        }
    }
}

/// What all the clients of a lane share.
pub struct LaneWork<'a> {
    pub script: &'a Script,
    /// Whether other clients may take a row away for a moment.
    pub has_rivals: bool,
    pub counts: EventCounts,
    pub arguments: Vec<Argument>,
}

impl<'a> LaneWork<'a> {
    pub fn new(script: &'a Script, keys: &crate::plan::Keys) -> Self {
        let counts = EventCounts::zero(script.steps.len(), script.transactions.len());
        Self { script, has_rivals: keys.number(CLIENTS) > 1, counts, arguments: Vec::new() }
    }
}

/// How a statement is sent.
enum SentAs {
    Prepared(StatementId),
    /// The text between the arguments. A statement whose result is kept is sent as text, since only such a reply's
    /// rows are decoded.
    Written(Vec<String>),
}

pub struct Client {
    pub connection: Box<dyn Connection>,
    sent_as: Vec<SentAs>,
    /// The index of the present event's transaction, and those of its statements.
    pub transaction: usize,
    steps: Range<usize>,
    /// When the present event began, or should have, on the machine's clock.
    pub began: u64,
    seed: u64,
    draws: Draws,
    /// The index of the statement that was sent last. There is none during a rollback.
    step: Option<usize>,
    /// The least and the most rows that the statement may return or change.
    expected: (u64, u64),
    bytes_changed: u64,
    tries: u32,
    /// Whether this client sees what others have not committed, and so misses a row that one of them is replacing.
    reads_dirty: bool,
}

impl Client {
    pub fn new(mut connection: Box<dyn Connection>, script: &Script, dialect: Dialect) -> Result<Self> {
        connection.forget()?;
        let isolation = "SHOW VARIABLES WHERE Variable_name IN ('tx_isolation', 'transaction_isolation')";
        let reads_dirty = dialect == Dialect::Mysql
            && script.writes()
            && connection.value(isolation)?.is_some_and(|level| level == "READ-UNCOMMITTED");
        let mut sent_as = Vec::new();
        for (index, step) in script.steps.iter().enumerate() {
            let earlier = script.steps[..index].iter().position(|earlier| earlier == step);
            sent_as.push(match earlier.map(|earlier| &sent_as[earlier]) {
                _ if !step.targets.is_empty() => SentAs::Written(sql::pieces(&step.sql, dialect)),
                Some(SentAs::Prepared(statement)) => SentAs::Prepared(*statement),
                _ => SentAs::Prepared(
                    connection
                        .prepare(&script.sql(step, dialect), &script.widest(step))
                        .with_context(|| format!("in `{}`", brief(&step.sql)))?,
                ),
            });
        }
        Ok(Self {
            connection,
            sent_as,
            transaction: 0,
            steps: 0..0,
            began: 0,
            seed: 0,
            draws: Draws::new(0),
            step: None,
            expected: (0, 0),
            bytes_changed: 0,
            tries: 0,
            reads_dirty,
        })
    }

    pub fn start(&mut self, work: &mut LaneWork, transaction: usize, seed: u64, began: u64) -> Result<()> {
        self.transaction = transaction;
        self.steps = work.script.transactions[transaction].steps.clone();
        self.seed = seed;
        self.began = began;
        self.tries = 0;
        self.try_again(work)
    }

    /// A retry draws the same arguments, so that the events that conflict are not the ones left out. Only a
    /// sequence moves on, because a statement outside a transaction may have committed its number.
    fn try_again(&mut self, work: &mut LaneWork) -> Result<()> {
        self.draws.restart(self.seed);
        self.bytes_changed = 0;
        self.send(work, self.steps.start)
    }

    fn send(&mut self, work: &mut LaneWork, index: usize) -> Result<()> {
        let step = &work.script.steps[index];
        work.script.draw(step, &mut self.draws, &mut work.arguments);
        match &self.sent_as[index] {
            SentAs::Prepared(statement) => self.connection.send(*statement, &work.arguments)?,
            SentAs::Written(pieces) => {
                let mut text = String::new();
                sql::push_with_literals(&mut text, pieces, &work.arguments);
                self.connection.send_text(&text)?;
            }
        }
        (self.step, self.expected) = (Some(index), work.script.expected(step, &work.arguments));
        if self.reads_dirty && work.has_rivals && step.effect == StepEffect::Read {
            self.expected.0 = 0;
        }
        Ok(())
    }

    /// Takes in what the server has sent, and says whether that finished the event.
    pub fn advance(&mut self, work: &mut LaneWork) -> Result<bool> {
        let received = self.connection.receive();
        let Some(index) = self.step else {
            return received?.map_or(Ok(()), |_| self.try_again(work)).map(|()| false);
        };
        let step = &work.script.steps[index];
        let refusal = match received {
            Ok(None) => return Ok(false),
            Ok(Some(reply)) => {
                let (least, most) = self.expected;
                // MariaDB counts no change for a statement with RETURNING, and SELECT INTO returns no row.
                let rows = reply.rows.max(reply.changed);
                if (least..=most).contains(&rows) {
                    ensure!(
                        !reply.in_transaction || index + 1 < self.steps.end,
                        "nothing was committed: a transaction is still open after `{}`; end the event with COMMIT",
                        brief(&step.sql)
                    );
                    if !step.targets.is_empty() {
                        self.keep(step, &reply.cells).with_context(|| format!("in `{}`", brief(&step.sql)))?;
                    }
                    return self.go_on(work, index, rows);
                }
                // Under READ COMMITTED, a row that was deleted and put back is missed by a writer that waited for it.
                let is_change = matches!(step.effect, StepEffect::Change { .. });
                let is_conflict = work.has_rivals && is_change && rows < least && self.steps.len() > 1;
                let message =
                    format!("it {} {rows} rows, and not {most}", if is_change { "changed" } else { "returned" });
                Refusal { message, is_conflict }
            }
            Err(error) => error.downcast()?,
        };
        self.tries += 1;
        if !refusal.is_conflict || self.tries == MOST_TRIES {
            bail!(anyhow::Error::from(refusal).context(format!("in `{}`", brief(&step.sql))));
        }
        work.counts.retries += 1;
        self.step = None;
        self.connection.send_text("ROLLBACK").map(|()| false)
    }

    /// Keeps the first row of a statement's result in its variables.
    fn keep(&mut self, step: &ScriptStep, rows: &[Vec<String>]) -> Result<()> {
        let row = rows.first().context("it returned no row for {into} to keep")?;
        ensure!(row.len() >= step.targets.len(), "it returned fewer columns than {{into}} has names");
        for (variable, cell) in step.targets.iter().zip(row) {
            let found = if cell.is_empty() { "NULL or an empty text" } else { cell };
            let number =
                cell.parse().ok().with_context(|| format!("{{into}} keeps whole numbers, and not {}", brief(found)))?;
            self.draws.keep(*variable, Argument::Number(number));
        }
        Ok(())
    }

    fn go_on(&mut self, work: &mut LaneWork, index: usize, rows: u64) -> Result<bool> {
        work.counts.rows[index] += rows;
        if let StepEffect::Change { bytes } = work.script.steps[index].effect {
            self.bytes_changed += bytes * rows;
        }
        if index + 1 < self.steps.end {
            return self.send(work, index + 1).map(|()| false);
        }
        work.counts.events += 1;
        work.counts.done[self.transaction] += 1;
        work.counts.bytes_changed += self.bytes_changed;
        Ok(true)
    }
}
