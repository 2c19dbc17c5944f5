//! Parses what MariaDB and MySQL send, from bytes that may come in any pieces.

use anyhow::{Context, Result, bail, ensure};
use mysql_common::constants::StatusFlags;
use mysql_common::io::ReadMysqlExt;

use crate::database::buffer::Buffer;
use crate::database::{QueryReply, Refusal};

pub const LARGEST_PACKET: usize = 0xFF_FFFF;
pub const OK: u8 = 0;
pub const END: u8 = 0xFE;
pub const ERROR: u8 = 0xFF;
const NULL: u8 = 0xFB;
const SEND_FILE: u8 = 0xFB;
/// The errors for a lock wait that timed out, a deadlock, and a row that changed since it was read.
const CONFLICTS: [u16; 3] = [1205, 1213, 1020];
const MALFORMED: &str = "the server's reply is malformed";

/// Takes the next packet if all of it has come, and returns its sequence number and its payload.
pub fn take_packet(input: &mut Buffer) -> Option<(u8, &[u8])> {
    let [low, middle, high, sequence] = *input.unread().first_chunk()?;
    Some((sequence, &input.take(4 + u32::from_le_bytes([low, middle, high, 0]) as usize)?[4..]))
}

pub fn refusal(packet: &[u8]) -> Refusal {
    let code = packet.get(1..3).map_or(0, |code| u16::from_le_bytes([code[0], code[1]]));
    let text = packet.get(if packet.get(3) == Some(&b'#') { 9 } else { 3 }..).unwrap_or_default();
    Refusal {
        message: format!("error {code}: {}", String::from_utf8_lossy(text)),
        is_conflict: CONFLICTS.contains(&code),
    }
}

/// Reads the first packet of the answer to a request to prepare. Returns the statement's id, and how many packets
/// follow to describe its arguments and its columns.
pub fn prepared(packet: &[u8]) -> Result<(u32, u32)> {
    let [OK, a, b, c, d, columns_low, columns_high, arguments_low, arguments_high, ..] = *packet else {
        bail!("the server's answer to a prepared statement is malformed");
    };
    let counts = [[columns_low, columns_high], [arguments_low, arguments_high]].map(u16::from_le_bytes);
    // Each list that is not empty has one more packet, which ends it.
    let packets = counts.into_iter().filter(|count| *count > 0).map(|count| u32::from(count) + 1).sum();
    Ok((u32::from_le_bytes([a, b, c, d]), packets))
}

/// The rows changed and the server's status, from what follows the first byte of an OK packet.
fn changed_and_status(mut packet: &[u8]) -> Option<(u64, [u8; 2])> {
    let changed = packet.read_lenenc_int().ok()?;
    let _last_insert_id = packet.read_lenenc_int().ok()?;
    Some((changed, *packet.first_chunk()?))
}

/// The cells of a row that has exactly `columns` of them. NULL reads as an empty text.
fn text_row(mut packet: &[u8], columns: u64) -> Option<Vec<String>> {
    let mut row = Vec::new();
    for _ in 0..columns {
        if let Some(rest) = packet.strip_prefix(&[NULL]) {
            packet = rest;
            row.push(String::new());
        } else {
            let length = usize::try_from(packet.read_lenenc_int().ok()?).ok()?;
            row.push(String::from_utf8_lossy(packet.split_off(..length)?).into());
        }
    }
    packet.is_empty().then_some(row)
}

/// What the next packet of a reply will be.
#[derive(Clone, Copy)]
enum NextPacket {
    /// The start of a result: an OK packet, or a number of columns.
    Start,
    /// So many descriptions of columns, and then the packet that ends them.
    Columns(u64),
    Row,
}

pub struct MysqlParser {
    /// Whether the server may leave out columns that it has described before, as MariaDB does.
    caches_columns: bool,
    /// Whether the request was sent as text, and so its rows are kept.
    is_text: bool,
    next: NextPacket,
    columns: u64,
    reply: QueryReply,
}

impl MysqlParser {
    pub fn new(caches_columns: bool) -> Self {
        Self { caches_columns, is_text: false, next: NextPacket::Start, columns: 0, reply: QueryReply::default() }
    }

    /// Gets ready for the reply to a new request.
    pub fn begin(&mut self, is_text: bool) {
        self.is_text = is_text;
        self.next = NextPacket::Start;
        self.reply = QueryReply::default();
    }

    /// Takes whole packets from `input`, and returns the reply once its last packet is taken.
    pub fn parse(&mut self, input: &mut Buffer) -> Result<Option<QueryReply>> {
        while let Some((_, mut packet)) = take_packet(input) {
            ensure!(packet.len() < LARGEST_PACKET, "a row is longer than the limit of 16 MiB");
            let status = match (self.next, packet) {
                (_, [ERROR, ..]) => return Err(refusal(packet).into()),
                (NextPacket::Start, [OK, rest @ ..]) => {
                    let (changed, status) = changed_and_status(rest).context(MALFORMED)?;
                    self.reply.changed = self.reply.changed.saturating_add(changed);
                    status
                }
                (NextPacket::Start, [SEND_FILE, ..]) => bail!("the server asks for a file, and abperf sends none"),
                (NextPacket::Start, _) => {
                    self.columns = packet.read_lenenc_int().ok().context(MALFORMED)?;
                    let is_cached = self.caches_columns && packet == [0];
                    self.next = NextPacket::Columns(if is_cached { 0 } else { self.columns });
                    continue;
                }
                (NextPacket::Columns(0), _) => {
                    ensure!(packet.first() == Some(&END), MALFORMED);
                    self.next = NextPacket::Row;
                    continue;
                }
                (NextPacket::Columns(left), _) => {
                    self.next = NextPacket::Columns(left - 1);
                    continue;
                }
                (NextPacket::Row, [END, _, _, low, high]) => [*low, *high],
                (NextPacket::Row, _) => {
                    self.reply.rows += 1;
                    if self.is_text {
                        self.reply.cells.push(text_row(packet, self.columns).context(MALFORMED)?);
                    }
                    continue;
                }
            };
            self.next = NextPacket::Start;
            let status = StatusFlags::from_bits_retain(u16::from_le_bytes(status));
            if !status.contains(StatusFlags::SERVER_MORE_RESULTS_EXISTS) {
                self.reply.in_transaction = status.contains(StatusFlags::SERVER_STATUS_IN_TRANS);
                return Ok(Some(std::mem::take(&mut self.reply)));
            }
        }
        Ok(None)
    }
}
