//! A client for PostgreSQL.

#[cfg(test)]
mod recorded;
mod reply;
#[cfg(test)]
mod tests;

use std::fmt::Write;
use std::os::fd::BorrowedFd;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::{BufMut, BytesMut};
use postgres_protocol::IsNull;
use postgres_protocol::authentication::{md5_hash, sasl};
use postgres_protocol::message::{backend, frontend};

use self::reply::{PostgresParser, ReplyState};
use super::stream::Stream;
use super::{Address, Argument, Connection, QueryReply, StatementId};

const INT8: u32 = 20;
const INT4: u32 = 23;
const NO_SUCH_FUNCTION: &str = "error 42883";
/// The server works a text's type out, so that it compares with a CHAR column as a literal would.
const UNSPECIFIED: u32 = 0;

pub struct Postgres {
    stream: Stream,
    output: BytesMut,
    /// The name of each prepared statement, and the types of its arguments.
    statements: Vec<(String, Vec<u32>)>,
    /// The id of the server's process for this connection, as it was given at login.
    backend: Option<i32>,
    parser: PostgresParser,
}

impl Postgres {
    pub fn connect(address: &Address) -> Result<Self> {
        let mut this = Self {
            stream: Stream::connect(address)?,
            output: BytesMut::new(),
            statements: Vec::new(),
            backend: None,
            parser: PostgresParser::default(),
        };
        if address.wants_tls {
            frontend::ssl_request(&mut this.output);
            this.flush()?;
            this.stream.fill()?;
            ensure!(this.stream.input.take(1) == Some(b"S"), "the server does not offer TLS");
            this.stream.secure(address)?;
        }
        let database = address.database.as_deref().unwrap_or(&address.user);
        let options = [
            ("user", address.user.as_str()),
            ("database", database),
            ("application_name", &address.application),
            ("client_encoding", "UTF8"),
        ];
        frontend::startup_message(options, &mut this.output)?;
        this.log_in(address)?;
        loop {
            match this.message()? {
                (b'K', key) => this.backend = key.first_chunk().copied().map(i32::from_be_bytes),
                (b'Z', _) => return this.stream.set_timeout(None).map(|()| this),
                _ => {}
            }
        }
    }

    fn log_in(&mut self, address: &Address) -> Result<()> {
        let password = address.password.as_bytes();
        let mut scram = sasl::ScramSha256::new(password, sasl::ChannelBinding::unsupported());
        loop {
            self.flush()?;
            let (tag, body) = self.message()?;
            let mut whole =
                BytesMut::from_iter([tag].into_iter().chain((body.len() as u32 + 4).to_be_bytes()).chain(body));
            match backend::Message::parse(&mut whole)?.context("it is not a PostgreSQL server")? {
                backend::Message::AuthenticationOk => return Ok(()),
                backend::Message::AuthenticationCleartextPassword => {
                    ensure!(address.is_private(), "the server asks for the password in the clear; use TLS");
                    frontend::password_message(password, &mut self.output)?;
                }
                backend::Message::AuthenticationMd5Password(body) => {
                    frontend::password_message(
                        md5_hash(address.user.as_bytes(), password, body.salt()).as_bytes(),
                        &mut self.output,
                    )?;
                }
                backend::Message::AuthenticationSasl(_) => {
                    frontend::sasl_initial_response(sasl::SCRAM_SHA_256, scram.message(), &mut self.output)?
                }
                backend::Message::AuthenticationSaslContinue(body) => {
                    scram.update(body.data())?;
                    frontend::sasl_response(scram.message(), &mut self.output)?;
                }
                backend::Message::AuthenticationSaslFinal(body) => scram.finish(body.data())?,
                _ => bail!("the server asks for a way of logging in other than a password"),
            }
        }
    }

    /// The next message, while logging in.
    fn message(&mut self) -> Result<(u8, Vec<u8>)> {
        loop {
            match reply::take_message(&mut self.stream.input).context("it is not a PostgreSQL server")? {
                Some((b'E', body)) => return Err(reply::refusal(body).into()),
                Some((tag, body)) => return Ok((tag, body.into())),
                None => self.stream.fill()?,
            }
        }
    }

    fn parse(&mut self, sql: &str, types: Vec<u32>) -> Result<StatementId> {
        let name = format!("s{}", self.statements.len());
        frontend::parse(&name, sql, types.iter().copied(), &mut self.output)?;
        frontend::sync(&mut self.output);
        self.flush()?;
        self.wait()?;
        self.statements.push((name, types));
        Ok(StatementId(self.statements.len() as u32 - 1))
    }

    fn refuse_copy(&mut self) -> Result<()> {
        frontend::copy_fail("abperf has no rows to send", &mut self.output)?;
        // While it waited for rows, the server ignored the Sync that followed a prepared statement.
        if !self.parser.is_text {
            frontend::sync(&mut self.output);
        }
        self.flush()
    }

    fn flush(&mut self) -> Result<()> {
        let written = self.stream.write(&self.output);
        self.output.clear();
        written
    }
}

impl Connection for Postgres {
    fn prepare(&mut self, sql: &str, example: &[Argument]) -> Result<StatementId> {
        // A number has the type that it would have if it were written out, so the same function is called.
        let kind = |argument: &Argument| match argument {
            Argument::Number(number) if i32::try_from(*number).is_ok() => INT4,
            Argument::Number(_) => INT8,
            Argument::Text(_) => UNSPECIFIED,
        };
        match self.parse(sql, example.iter().map(kind).collect()) {
            // A function may take a smallint, and a number becomes one only if the server is left to choose its type.
            Err(error) if error.to_string().starts_with(NO_SUCH_FUNCTION) => {
                self.parse(sql, vec![UNSPECIFIED; example.len()]).or(Err(error))
            }
            prepared => prepared,
        }
    }

    fn forget(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.statements).is_empty() {
            self.query("DEALLOCATE ALL")?;
        }
        Ok(())
    }

    fn send(&mut self, statement: StatementId, arguments: &[Argument]) -> Result<()> {
        let (name, types) = &self.statements[statement.0 as usize];
        let formats = types.iter().map(|kind| (*kind != UNSPECIFIED).into());
        let write = |(argument, kind): (&Argument, &u32), output: &mut BytesMut| {
            match (argument, *kind) {
                (Argument::Number(number), INT4) => output.put_i32(i32::try_from(*number)?),
                (Argument::Number(number), INT8) => output.put_i64(*number),
                (Argument::Number(number), _) => write!(output, "{number}")?,
                (Argument::Text(text), _) => output.put_slice(text.as_bytes()),
            }
            Ok(IsNull::No)
        };
        frontend::bind("", name, formats, arguments.iter().zip(types), write, [], &mut self.output)
            .map_err(|_| anyhow!("a statement's arguments are too long"))?;
        frontend::execute("", 0, &mut self.output)?;
        frontend::sync(&mut self.output);
        self.parser.is_text = false;
        self.flush()
    }

    fn send_text(&mut self, sql: &str) -> Result<()> {
        frontend::query(sql, &mut self.output)?;
        self.parser.is_text = true;
        self.flush()
    }

    fn receive(&mut self) -> Result<Option<QueryReply>> {
        self.stream.fill().map_err(|error| self.parser.explain_loss(error))?;
        loop {
            match self.parser.parse(&mut self.stream.input)? {
                ReplyState::Incomplete => return Ok(None),
                ReplyState::WantsRows => self.refuse_copy()?,
                ReplyState::Complete(reply) => return Ok(Some(reply)),
            }
        }
    }

    /// A pooler has no one process to name at login, so it makes a number up.
    fn is_pooled(&mut self) -> Result<bool> {
        Ok(self.value("SELECT pg_backend_pid()")? != self.backend.map(|pid| pid.to_string()))
    }

    fn socket(&self) -> Option<BorrowedFd<'_>> {
        Some(self.stream.socket())
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        frontend::terminate(&mut self.output);
        let _ = self.flush();
    }
}
