//! One connection, working through the statements of one event after another.

use anyhow::{Context, Result, bail, ensure};
use rand::SeedableRng;
use rand::rngs::SmallRng;

use super::keys::CLIENTS;
use super::script::Script;
use super::sql::brief;
use super::step::StepEffect;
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
}

impl EventCounts {
    /// Returns the counts, and starts again from zero.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self { rows: vec![0; self.rows.len()], ..Self::default() })
    }

    pub fn add(&mut self, other: &Self) {
        self.events += other.events;
        self.retries += other.retries;
        self.bytes_changed += other.bytes_changed;
        self.rows.resize(other.rows.len().max(self.rows.len()), 0);
        self.rows.iter_mut().zip(&other.rows).for_each(|(sum, own)| *sum += own);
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
        let counts = EventCounts { rows: vec![0; script.steps.len()], ..EventCounts::default() };
        Self { script, has_rivals: keys.number(CLIENTS) > 1, counts, arguments: Vec::new() }
    }
}

pub struct Client {
    pub connection: Box<dyn Connection>,
    statements: Vec<StatementId>,
    /// When the present event began, or should have, on the machine's clock.
    pub began: u64,
    seed: u64,
    rng: SmallRng,
    id: u64,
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
        let mut statements = Vec::new();
        for (index, step) in script.steps.iter().enumerate() {
            statements.push(match script.steps[..index].iter().position(|earlier| earlier == step) {
                Some(earlier) => statements[earlier],
                None => connection
                    .prepare(&script.sql(step, dialect), &script.widest(step))
                    .with_context(|| format!("in `{}`", brief(&step.sql)))?,
            });
        }
        Ok(Self {
            connection,
            statements,
            began: 0,
            seed: 0,
            rng: SmallRng::seed_from_u64(0),
            id: 1,
            step: None,
            expected: (0, 0),
            bytes_changed: 0,
            tries: 0,
            reads_dirty,
        })
    }

    pub fn start(&mut self, work: &mut LaneWork, seed: u64, began: u64) -> Result<()> {
        self.seed = seed;
        self.began = began;
        self.tries = 0;
        self.try_again(work)
    }

    /// A retry draws the same arguments, so that the events that conflict are not the ones left out.
    fn try_again(&mut self, work: &mut LaneWork) -> Result<()> {
        self.rng = SmallRng::seed_from_u64(self.seed);
        self.bytes_changed = 0;
        self.send(work, 0)
    }

    fn send(&mut self, work: &mut LaneWork, index: usize) -> Result<()> {
        let step = &work.script.steps[index];
        work.script.draw(step, &mut self.rng, &mut self.id, &mut work.arguments);
        self.connection.send(self.statements[index], &work.arguments)?;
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
                        !reply.in_transaction || index + 1 < work.script.steps.len(),
                        "nothing was committed: a transaction is still open after `{}`; end the event with COMMIT",
                        brief(&step.sql)
                    );
                    return self.go_on(work, index, rows);
                }
                // Under READ COMMITTED, a row that was deleted and put back is missed by a writer that waited for it.
                let is_change = matches!(step.effect, StepEffect::Change { .. });
                let is_conflict = work.has_rivals && is_change && rows < least && work.script.steps.len() > 1;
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

    fn go_on(&mut self, work: &mut LaneWork, index: usize, rows: u64) -> Result<bool> {
        work.counts.rows[index] += rows;
        if let StepEffect::Change { bytes } = work.script.steps[index].effect {
            self.bytes_changed += bytes * rows;
        }
        if index + 1 < work.script.steps.len() {
            return self.send(work, index + 1).map(|()| false);
        }
        work.counts.events += 1;
        work.counts.bytes_changed += self.bytes_changed;
        Ok(true)
    }
}
