//! Parses what PostgreSQL sends, from bytes that may come in any pieces.

use anyhow::{Context, Result, bail, ensure};

use crate::database::buffer::Buffer;
use crate::database::{QueryReply, Refusal};

/// The errors for a failure to serialise, a deadlock, a lock wait that timed out, and a key that another transaction
/// has just put back.
const CONFLICTS: [&str; 4] = ["40001", "40P01", "55P03", "23505"];
/// A message's length counts its own four bytes, and the server cannot build a message of more than 1 GiB.
const LENGTHS: std::ops::RangeInclusive<u32> = 4..=(1 << 30) + 4;
const MALFORMED: &str = "the server's reply is malformed";

/// Takes the next message if all of it has come, and returns its tag and its body.
pub fn take_message(input: &mut Buffer) -> Result<Option<(u8, &[u8])>> {
    let Some(&[tag, length @ ..]) = input.unread().first_chunk::<5>() else { return Ok(None) };
    let length = u32::from_be_bytes(length);
    ensure!(LENGTHS.contains(&length), MALFORMED);
    Ok(input.take(1 + length as usize).map(|message| (tag, &message[5..])))
}

pub fn refusal(body: &[u8]) -> Refusal {
    let field = |kind: u8| {
        let mut fields = body.split(|byte| *byte == 0);
        String::from_utf8_lossy(fields.find_map(|field| field.strip_prefix(&[kind])).unwrap_or_default())
    };
    Refusal {
        message: format!("error {}: {}", field(b'C'), field(b'M')),
        is_conflict: CONFLICTS.contains(&&*field(b'C')),
    }
}

/// The cells of a row, if it has exactly as many as it says. NULL, whose length is -1, reads as an empty text.
fn text_row(body: &[u8]) -> Option<Vec<String>> {
    let (columns, mut rest) = body.split_first_chunk()?;
    let mut row = Vec::new();
    for _ in 0..u16::from_be_bytes(*columns) {
        let length = i32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?);
        row.push(String::from_utf8_lossy(rest.split_off(..length.max(0) as usize)?).into());
    }
    rest.is_empty().then_some(row)
}

/// The rows that a command changed, from a tag such as `INSERT 0 1`.
fn changed(tag: &[u8]) -> Option<u64> {
    let tag = str::from_utf8(tag).ok()?.trim_end_matches('\0');
    let is_write = ["INSERT", "UPDATE", "DELETE", "MERGE"].iter().any(|verb| tag.starts_with(verb));
    tag.rsplit(' ').next().filter(|_| is_write)?.parse().ok()
}

/// How far the bytes that have come take a reply.
pub enum ReplyState {
    Incomplete,
    /// The server waits for the rows of a `COPY`, and the reply goes on once it is answered.
    WantsRows,
    Complete(QueryReply),
}

#[derive(Default)]
pub struct PostgresParser {
    /// Whether the request was sent as text, and so its rows are kept.
    pub is_text: bool,
    reply: QueryReply,
    /// An error is held back until the server is ready for the next request.
    refusal: Option<Refusal>,
}

impl PostgresParser {
    /// Takes whole messages from `input`, until the reply ends or the server waits for the client.
    pub fn parse(&mut self, input: &mut Buffer) -> Result<ReplyState> {
        while let Some((tag, body)) = take_message(input)? {
            match tag {
                b'D' => {
                    self.reply.rows += 1;
                    if self.is_text {
                        self.reply.cells.push(text_row(body).context(MALFORMED)?);
                    }
                }
                b'C' => self.reply.changed = self.reply.changed.saturating_add(changed(body).unwrap_or(0)),
                b'E' => self.refusal = Some(refusal(body)),
                b'G' => return Ok(ReplyState::WantsRows),
                b'Z' => {
                    let in_transaction = match body {
                        b"I" => false,
                        b"T" | b"E" => true,
                        _ => bail!(MALFORMED),
                    };
                    let reply = QueryReply { in_transaction, ..std::mem::take(&mut self.reply) };
                    return self.refusal.take().map_or(Ok(ReplyState::Complete(reply)), |refusal| Err(refusal.into()));
                }
                _ => {}
            }
        }
        Ok(ReplyState::Incomplete)
    }

    /// The error for a connection that has failed. A server that ends a session says why first, and that is no
    /// `Refusal`, since the connection cannot go on.
    pub fn explain_loss(&mut self, error: anyhow::Error) -> anyhow::Error {
        self.refusal.take().map_or(error, |refusal| anyhow::anyhow!(refusal.message))
    }
}
