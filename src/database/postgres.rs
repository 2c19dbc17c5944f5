//! A client for PostgreSQL.

use std::fmt::Write;
use std::os::fd::BorrowedFd;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::{BufMut, BytesMut};
use postgres_protocol::IsNull;
use postgres_protocol::authentication::{md5_hash, sasl};
use postgres_protocol::message::{backend, frontend};

use super::stream::Stream;
use super::{Address, Argument, Connection, Prepared, Refusal, Reply};

/// A failure to serialise, a deadlock, a lock wait that timed out, and a key that another transaction has just put back.
const CONFLICTS: [&str; 4] = ["40001", "40P01", "55P03", "23505"];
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
    /// The process that the other end said would serve this connection.
    backend: Option<i32>,
    is_text: bool,
    reply: Reply,
    refusal: Option<Refusal>,
}

fn take_message(stream: &mut Stream) -> Option<(u8, &[u8])> {
    let [tag, length @ ..] = *stream.unread().first_chunk::<5>()?;
    Some((tag, stream.take(1 + u32::from_be_bytes(length).max(4) as usize)?.split_at(5).1))
}

fn refusal(body: &[u8]) -> Refusal {
    let field = |kind: u8| {
        String::from_utf8_lossy(
            body.split(|byte| *byte == 0).find_map(|field| field.strip_prefix(&[kind])).unwrap_or_default(),
        )
    };
    Refusal {
        message: format!("error {}: {}", field(b'C'), field(b'M')),
        is_conflict: CONFLICTS.contains(&&*field(b'C')),
    }
}

fn text_row(body: &[u8]) -> Option<Vec<String>> {
    let (mut row, mut rest) = (Vec::new(), body.get(2..)?);
    while let Some((length, after)) = rest.split_first_chunk() {
        let cell;
        (cell, rest) = after.split_at_checked(i32::from_be_bytes(*length).max(0) as usize)?;
        row.push(String::from_utf8_lossy(cell).into());
    }
    Some(row)
}

/// The rows that a command changed, from a tag such as `INSERT 0 1`.
fn changed(tag: &[u8]) -> Option<u64> {
    let tag = str::from_utf8(tag).ok()?.trim_end_matches('\0');
    let is_write = ["INSERT", "UPDATE", "DELETE", "MERGE"].iter().any(|verb| tag.starts_with(verb));
    tag.rsplit(' ').next().filter(|_| is_write)?.parse().ok()
}

impl Postgres {
    pub fn connect(address: &Address) -> Result<Self> {
        let (output, statements, backend, is_text, reply, refusal) = Default::default();
        let mut this = Self { stream: Stream::connect(address)?, output, statements, backend, is_text, reply, refusal };
        if address.wants_tls {
            frontend::ssl_request(&mut this.output);
            this.flush()?;
            this.stream.fill()?;
            ensure!(this.stream.take(1) == Some(b"S"), "the server does not offer TLS");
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
            match take_message(&mut self.stream) {
                Some((b'E', body)) => return Err(refusal(body).into()),
                Some((tag, body)) => return Ok((tag, body.into())),
                None => self.stream.fill()?,
            }
        }
    }

    fn parse(&mut self, sql: &str, types: Vec<u32>) -> Result<Prepared> {
        let name = format!("s{}", self.statements.len());
        frontend::parse(&name, sql, types.iter().copied(), &mut self.output)?;
        frontend::sync(&mut self.output);
        self.flush()?;
        self.wait()?;
        self.statements.push((name, types));
        Ok(Prepared(self.statements.len() as u32 - 1))
    }

    fn flush(&mut self) -> Result<()> {
        let written = self.stream.write(&self.output);
        self.output.clear();
        written
    }
}

impl Connection for Postgres {
    fn prepare(&mut self, sql: &str, example: &[Argument]) -> Result<Prepared> {
        // A number has the type that it would have if it were written out, so the same function is called.
        let kind = |argument: &Argument| match argument {
            Argument::Number(number) if i32::try_from(*number).is_ok() => INT4,
            Argument::Number(_) => INT8,
            Argument::Text(_) => UNSPECIFIED,
        };
        match self.parse(sql, example.iter().map(kind).collect()) {
            // No number becomes a smallint unless the server is left to choose.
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

    fn send(&mut self, statement: Prepared, arguments: &[Argument]) -> Result<()> {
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
        self.is_text = false;
        self.flush()
    }

    fn send_text(&mut self, sql: &str) -> Result<()> {
        frontend::query(sql, &mut self.output)?;
        self.is_text = true;
        self.flush()
    }

    fn receive(&mut self) -> Result<Option<Reply>> {
        if let Err(error) = self.stream.fill() {
            // A server that ends a session says why first.
            return Err(self.refusal.take().map_or(error, |refusal| anyhow!(refusal.message)));
        }
        while let Some((tag, body)) = take_message(&mut self.stream) {
            match tag {
                b'D' => {
                    self.reply.rows += 1;
                    self.reply
                        .cells
                        .extend(self.is_text.then(|| text_row(body).context("a row is cut short")).transpose()?);
                }
                b'C' => self.reply.changed += changed(body).unwrap_or(0),
                b'E' => self.refusal = Some(refusal(body)),
                b'G' => {
                    frontend::copy_fail("abperf has no rows to send", &mut self.output)?;
                    // While it waited for rows, the server ignored the Sync that followed a prepared statement.
                    if !self.is_text {
                        frontend::sync(&mut self.output);
                    }
                    self.flush()?;
                }
                b'Z' => {
                    let reply = Reply { in_transaction: body != b"I", ..std::mem::take(&mut self.reply) };
                    return self.refusal.take().map_or(Ok(Some(reply)), |refusal| Err(refusal.into()));
                }
                _ => {}
            }
        }
        Ok(None)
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
