//! A client for MariaDB and MySQL.

mod channel;
mod login;
#[cfg(test)]
mod recorded;
mod reply;
#[cfg(test)]
mod tests;

use std::os::fd::BorrowedFd;

use anyhow::{Result, bail};
use mysql_common::constants::{ColumnType, Command};
use mysql_common::io::WriteMysqlExt;

use self::channel::PacketChannel;
use self::reply::MysqlParser;
use super::stream::Stream;
use super::{Address, Argument, Connection, QueryReply, StatementId};

/// The error for a statement that cannot be prepared, such as BEGIN in MySQL.
const UNPREPARABLE: &str = "error 1295";

enum Statement {
    /// The server's id for the statement, and whether the server has been told the types of its arguments.
    Prepared(u32, bool),
    Text(String),
}

pub struct Mysql {
    channel: PacketChannel,
    parser: MysqlParser,
    statements: Vec<Statement>,
}

impl Mysql {
    pub fn connect(address: &Address) -> Result<Self> {
        let mut channel = PacketChannel::new(Stream::connect(address)?);
        let caches_columns = login::log_in(&mut channel, address)?;
        channel.stream.set_timeout(None)?;
        Ok(Self { channel, parser: MysqlParser::new(caches_columns), statements: Vec::new() })
    }

    fn command(&mut self, command: Command, fill: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        self.parser.begin(command == Command::COM_QUERY);
        self.channel.command(command, fill)
    }
}

impl Connection for Mysql {
    fn prepare(&mut self, sql: &str, _example: &[Argument]) -> Result<StatementId> {
        self.command(Command::COM_STMT_PREPARE, |output| output.extend(sql.as_bytes()))?;
        let statement = match self.channel.read() {
            Ok(packet) => {
                let (id, descriptions) = reply::prepared(&packet)?;
                for _ in 0..descriptions {
                    self.channel.read()?;
                }
                Statement::Prepared(id, false)
            }
            Err(error) if error.to_string().starts_with(UNPREPARABLE) => Statement::Text(sql.into()),
            Err(error) => bail!("{error:#}"),
        };
        self.statements.push(statement);
        Ok(StatementId(self.statements.len() as u32 - 1))
    }

    fn forget(&mut self) -> Result<()> {
        for statement in std::mem::take(&mut self.statements) {
            if let Statement::Prepared(id, _) = statement {
                self.command(Command::COM_STMT_CLOSE, |output| output.extend(id.to_le_bytes()))?;
            }
        }
        Ok(())
    }

    fn send(&mut self, statement: StatementId, arguments: &[Argument]) -> Result<()> {
        let (id, has_types) = match &mut self.statements[statement.0 as usize] {
            Statement::Prepared(id, has_types) => (*id, std::mem::replace(has_types, true)),
            Statement::Text(sql) => {
                let sql = sql.clone();
                return self.send_text(&sql);
            }
        };
        self.command(Command::COM_STMT_EXECUTE, |output| {
            output.extend(id.to_le_bytes());
            // The statement has no cursor, and runs once.
            output.extend([0, 1, 0, 0, 0]);
            if arguments.is_empty() {
                return;
            }
            // The bitmap of NULL arguments is all zeros.
            output.resize(output.len() + arguments.len().div_ceil(8), 0);
            output.push((!has_types).into());
            for argument in arguments.iter().filter(|_| !has_types) {
                let is_number = matches!(argument, Argument::Number(_));
                output.extend([
                    if is_number { ColumnType::MYSQL_TYPE_LONGLONG } else { ColumnType::MYSQL_TYPE_STRING } as u8,
                    0,
                ]);
            }
            for argument in arguments {
                match argument {
                    Argument::Number(number) => output.extend(number.to_le_bytes()),
                    Argument::Text(text) => drop(output.write_lenenc_str(text.as_bytes())),
                }
            }
        })
    }

    fn send_text(&mut self, sql: &str) -> Result<()> {
        self.command(Command::COM_QUERY, |output| output.extend(sql.as_bytes()))
    }

    fn receive(&mut self) -> Result<Option<QueryReply>> {
        self.channel.stream.fill()?;
        self.parser.parse(&mut self.channel.stream.input)
    }

    fn socket(&self) -> Option<BorrowedFd<'_>> {
        Some(self.channel.stream.socket())
    }
}
