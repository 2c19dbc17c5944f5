//! Database servers: starting a private one, and talking to any.
//!
//! The clients are made for load. A request is sent and its reply received in separate steps, so that
//! one thread can serve thousands of connections, and rows are counted without being decoded. They are
//! written here, and not taken from a crate, for their low CPU: docs/benchmarks.md measures it beside sysbench's.

mod address;
mod buffer;
mod certificate;
mod mysql;
mod postgres;
mod private;
mod sqlite;
mod stream;
#[cfg(test)]
mod testing;
mod tls;

use std::fmt;
use std::os::fd::BorrowedFd;

use anyhow::Result;

pub use address::{Address, Endpoint};
pub use private::{DataDirectory, Install, Network, PrivateServer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Sqlite,
    /// The dialect of MySQL and of MariaDB.
    Mysql,
    Postgres,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    Number(i64),
    Text(String),
}

/// A statement that was prepared on one connection.
#[derive(Clone, Copy, Debug)]
pub struct StatementId(u32);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueryReply {
    pub rows: u64,
    pub changed: u64,
    /// Whether a transaction is open after the request.
    pub in_transaction: bool,
    /// The rows themselves, for a request that was sent as text.
    pub cells: Vec<Vec<String>>,
}

/// The server answered, and had not done what was asked.
#[derive(Debug)]
pub struct Refusal {
    pub message: String,
    /// Whether the request lost to another transaction, and may well win if it is tried again.
    pub is_conflict: bool,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}

pub trait Connection: Send {
    /// Prepares a statement. `example` has the types that its arguments will have, with each number as far from
    /// zero as it can be.
    fn prepare(&mut self, sql: &str, example: &[Argument]) -> Result<StatementId>;

    /// Drops every prepared statement.
    fn forget(&mut self) -> Result<()>;

    fn send(&mut self, statement: StatementId, arguments: &[Argument]) -> Result<()>;

    fn send_text(&mut self, sql: &str) -> Result<()>;

    /// Reads once, waiting if nothing has come, and returns the reply if that completes it.
    fn receive(&mut self) -> Result<Option<QueryReply>>;

    /// The socket, which becomes readable when there is something to receive. An embedded database has none.
    fn socket(&self) -> Option<BorrowedFd<'_>>;

    /// Whether the connection leads to a pooler, which lends the server's session to other clients too.
    fn is_pooled(&mut self) -> Result<bool> {
        Ok(false)
    }

    fn wait(&mut self) -> Result<QueryReply> {
        loop {
            if let Some(reply) = self.receive()? {
                return Ok(reply);
            }
        }
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Vec<String>>> {
        self.send_text(sql)?;
        Ok(self.wait()?.cells)
    }

    /// Runs a query, and returns the last cell of its first row, if there is one.
    fn value(&mut self, sql: &str) -> Result<Option<String>> {
        Ok(self.query(sql)?.into_iter().next().and_then(|mut row| row.pop()))
    }
}

impl Address {
    pub fn connect(&self) -> Result<Box<dyn Connection>> {
        Ok(match self.dialect {
            Dialect::Sqlite => Box::new(sqlite::Sqlite::open(self)?),
            Dialect::Mysql => Box::new(mysql::Mysql::connect(self)?),
            Dialect::Postgres => Box::new(postgres::Postgres::connect(self)?),
        })
    }
}

impl Dialect {
    /// How a statement refers to its argument, counted from 1.
    pub fn placeholder(self, number: usize) -> String {
        if self == Self::Postgres { format!("${number}") } else { "?".into() }
    }
}
