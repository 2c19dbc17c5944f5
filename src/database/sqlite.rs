//! SQLite, embedded. A request is carried out as it is sent.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, Statement};

use super::{Address, Argument, Connection, Endpoint, QueryReply, Refusal, StatementId};

const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Sqlite {
    connection: rusqlite::Connection,
    statements: Vec<String>,
    answer: Option<rusqlite::Result<QueryReply>>,
}

fn execute(statement: &mut Statement, arguments: &[Argument], is_text: bool) -> rusqlite::Result<QueryReply> {
    for (index, argument) in (1..).zip(arguments) {
        match argument {
            Argument::Number(number) => statement.raw_bind_parameter(index, number)?,
            Argument::Text(text) => statement.raw_bind_parameter(index, text)?,
        }
    }
    let columns = statement.column_count();
    let mut rows = statement.raw_query();
    let mut reply = QueryReply::default();
    while let Some(row) = rows.next()? {
        reply.rows += 1;
        let cell = |column| match row.get_ref_unwrap(column) {
            ValueRef::Null => String::new(),
            ValueRef::Integer(number) => number.to_string(),
            ValueRef::Real(number) => number.to_string(),
            ValueRef::Text(text) | ValueRef::Blob(text) => String::from_utf8_lossy(text).into(),
        };
        if is_text {
            reply.cells.push((0..columns).map(cell).collect());
        }
    }
    Ok(reply)
}

impl Sqlite {
    pub fn open(address: &Address) -> Result<Self> {
        let Endpoint::Path(path) = &address.endpoint else { bail!("SQLite needs a file") };
        let connection = rusqlite::Connection::open(path)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.set_prepared_statement_cache_capacity(1024);
        Ok(Self { connection, statements: Vec::new(), answer: None })
    }

    fn counting(&self, run: impl FnOnce() -> rusqlite::Result<QueryReply>) -> rusqlite::Result<QueryReply> {
        let before = self.connection.total_changes();
        let reply = run()?;
        let changed = self.connection.total_changes() - before;
        Ok(QueryReply { changed, in_transaction: !self.connection.is_autocommit(), ..reply })
    }
}

impl Connection for Sqlite {
    fn prepare(&mut self, sql: &str, _example: &[Argument]) -> Result<StatementId> {
        self.connection.prepare_cached(sql)?;
        self.statements.push(sql.into());
        Ok(StatementId(self.statements.len() as u32 - 1))
    }

    fn forget(&mut self) -> Result<()> {
        self.statements.clear();
        self.connection.flush_prepared_statement_cache();
        Ok(())
    }

    fn send(&mut self, statement: StatementId, arguments: &[Argument]) -> Result<()> {
        let sql = &self.statements[statement.0 as usize];
        self.answer = Some(self.counting(|| execute(&mut *self.connection.prepare_cached(sql)?, arguments, false)));
        Ok(())
    }

    fn send_text(&mut self, sql: &str) -> Result<()> {
        // Unlike the servers, SQLite minds a rollback that has nothing to roll back.
        let sql = if sql == "ROLLBACK" && self.connection.is_autocommit() { "SELECT 1" } else { sql };
        self.answer = Some(self.counting(|| execute(&mut self.connection.prepare(sql)?, &[], true)));
        Ok(())
    }

    fn receive(&mut self) -> Result<Option<QueryReply>> {
        self.answer.take().context("nothing was sent")?.map(Some).map_err(|error| {
            let is_conflict =
                matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked));
            Refusal { message: error.to_string(), is_conflict }.into()
        })
    }

    fn socket(&self) -> Option<BorrowedFd<'_>> {
        None
    }
}
