//! A client for MariaDB and MySQL.

use std::os::fd::BorrowedFd;

use anyhow::{Context, Result, bail, ensure};
use mysql_common::auth::plugins::{self, ChallengeResponsePlugin};
use mysql_common::constants::{CapabilityFlags as Can, ColumnType, Command, MariadbCapabilities, StatusFlags};
use mysql_common::io::{ParseBuf, ReadMysqlExt, WriteMysqlExt};
use mysql_common::packets::{AuthPlugin, AuthSwitchRequest, HandshakePacket, HandshakeResponse, SslRequest};
use mysql_common::proto::MySerialize;

use super::stream::Stream;
use super::{Address, Argument, Connection, Prepared, Refusal, Reply};

const LARGEST_PACKET: usize = 0xFF_FFFF;
const UTF8MB4: u8 = 45;
const OK: u8 = 0;
const MORE_DATA: u8 = 1;
const NULL: u8 = 0xFB;
const SEND_FILE: u8 = 0xFB;
const END: u8 = 0xFE;
const ERROR: u8 = 0xFF;
/// A lock wait timed out, a deadlock, and a row changed since it was read.
const CONFLICTS: [u16; 3] = [1205, 1213, 1020];
/// Statements, such as BEGIN in MySQL, that cannot be prepared.
const UNPREPARABLE: &str = "error 1295";

/// What the next packet of a reply will be.
#[derive(Clone, Copy)]
enum Expect {
    Start,
    /// So many descriptions of columns, and then the packet that ends them.
    Columns(u64),
    Rows,
}

enum Statement {
    /// Its id, and whether the server knows the types of its arguments.
    Prepared(u32, bool),
    Text(String),
}

pub struct Mysql {
    stream: Stream,
    output: Vec<u8>,
    sequence: u8,
    statements: Vec<Statement>,
    /// Whether the server may leave out columns that it has described before, as MariaDB does.
    caches_columns: bool,
    expect: Expect,
    is_text: bool,
    reply: Reply,
}

struct Login<'a>(&'a Address, &'a [u8]);

impl plugins::Context for Login<'_> {
    fn pass(&self) -> &[u8] {
        self.0.password.as_bytes()
    }

    fn is_ipc_transport(&self) -> bool {
        self.0.is_private() && !self.0.wants_tls
    }

    fn is_tls_transport(&self) -> bool {
        self.0.wants_tls
    }

    fn scramble(&self) -> &[u8] {
        self.1
    }

    fn server_key_pem(&self) -> Option<&[u8]> {
        None
    }
}

fn refusal(packet: &[u8]) -> Refusal {
    let code = packet.get(1..3).map_or(0, |code| u16::from_le_bytes([code[0], code[1]]));
    let text = packet.get(if packet.get(3) == Some(&b'#') { 9 } else { 3 }..).unwrap_or_default();
    Refusal {
        message: format!("error {code}: {}", String::from_utf8_lossy(text)),
        is_conflict: CONFLICTS.contains(&code),
    }
}

fn take_packet(stream: &mut Stream) -> Option<(u8, &[u8])> {
    let [low, middle, high, sequence] = *stream.unread().first_chunk()?;
    Some((sequence, &stream.take(4 + u32::from_le_bytes([low, middle, high, 0]) as usize)?[4..]))
}

fn text_row(mut packet: &[u8]) -> Result<Vec<String>> {
    let mut row = Vec::new();
    while let Some(first) = packet.first() {
        let length =
            if *first == NULL { packet.split_off_first().map_or(0, |_| 0) } else { packet.read_lenenc_int()? };
        row.push(String::from_utf8_lossy(packet.split_off(..length as usize).context("a row is cut short")?).into());
    }
    Ok(row)
}

impl Mysql {
    pub fn connect(address: &Address) -> Result<Self> {
        let (output, sequence, statements, caches_columns, is_text, reply) = Default::default();
        let (stream, expect) = (Stream::connect(address)?, Expect::Start);
        let mut this = Self { stream, output, sequence, statements, caches_columns, expect, is_text, reply };
        let packet = this.packet()?;
        let greeting: HandshakePacket = ParseBuf(&packet).parse(()).context("it is not a MySQL or MariaDB server")?;
        let extras = greeting.mariadb_ext_capabilities() & MariadbCapabilities::MARIADB_CLIENT_CACHE_METADATA;
        this.caches_columns = !extras.is_empty();
        let mut can = Can::CLIENT_PROTOCOL_41
            | Can::CLIENT_SECURE_CONNECTION
            | Can::CLIENT_TRANSACTIONS
            | Can::CLIENT_MULTI_RESULTS
            | Can::CLIENT_PS_MULTI_RESULTS
            | Can::CLIENT_PLUGIN_AUTH
            | Can::CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA;
        if address.wants_tls {
            ensure!(greeting.capabilities().contains(Can::CLIENT_SSL), "the server does not offer TLS");
            can |= Can::CLIENT_SSL;
            let request = SslRequest::new(can, LARGEST_PACKET as u32, UTF8MB4).with_mariadb_capabilities(extras);
            this.write(|output| request.serialize(output))?;
            this.stream.secure(address)?;
        }

        let is_known = |plugin: &AuthPlugin| *plugin == AuthPlugin::CachingSha2Password;
        let plugin = greeting.auth_plugin().filter(is_known).unwrap_or(AuthPlugin::MysqlNativePassword);
        let (mut procedure, mut nonce) = (plugin.init()?, greeting.nonce());
        let proof = procedure.run(Login(address, &nonce), &nonce)?;
        let (user, version) = (Some(address.user.as_bytes()), (8, 0, 0));
        let response = HandshakeResponse::new(
            proof.data(),
            version,
            user,
            None::<&[u8]>,
            Some(plugin),
            can,
            None,
            LARGEST_PACKET as u32,
        );
        this.write(|output| response.with_mariadb_ext_capabilities(extras).serialize(output))?;
        loop {
            let packet = this.packet()?;
            let challenge = match packet.first() {
                Some(&OK) => return this.stream.set_timeout(None).map(|()| this),
                Some(&END) => {
                    let switch: AuthSwitchRequest = ParseBuf(&packet).parse(())?;
                    let is_exposed =
                        matches!(switch.auth_plugin(), AuthPlugin::MysqlClearPassword | AuthPlugin::MysqlOldPassword);
                    ensure!(
                        !is_exposed || address.is_private(),
                        "the server asks for the password in the clear; use TLS"
                    );
                    ensure!(
                        !matches!(switch.auth_plugin(), AuthPlugin::Parsec | AuthPlugin::Other(_)),
                        "the account logs in by {}, which abperf does not; use one with mysql_native_password, \
                         caching_sha2_password or ed25519",
                        String::from_utf8_lossy(switch.auth_plugin().as_bytes())
                    );
                    (procedure, nonce) = (switch.auth_plugin().init()?, switch.plugin_data().into());
                    &nonce
                }
                _ => packet.strip_prefix(&[MORE_DATA]).unwrap_or(&packet),
            };
            if let Some(answer) = procedure.run(Login(address, &nonce), challenge)?.data() {
                this.write(|output| output.extend(answer))?;
            }
        }
    }

    /// The next packet, outside the measured requests.
    fn packet(&mut self) -> Result<Vec<u8>> {
        loop {
            match take_packet(&mut self.stream) {
                Some((_, packet @ [ERROR, ..])) => return Err(refusal(packet).into()),
                Some((sequence, packet)) => {
                    self.sequence = sequence.wrapping_add(1);
                    return Ok(packet.into());
                }
                None => self.stream.fill()?,
            }
        }
    }

    fn write(&mut self, fill: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        self.output.clear();
        self.output.extend([0, 0, 0, self.sequence]);
        fill(&mut self.output);
        let length = self.output.len() - 4;
        ensure!(length < LARGEST_PACKET, "a statement is longer than the limit of 16 MiB");
        self.output[..3].copy_from_slice(&length.to_le_bytes()[..3]);
        self.sequence = self.sequence.wrapping_add(1);
        self.stream.write(&self.output)
    }

    fn command(&mut self, command: Command, fill: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        (self.sequence, self.expect, self.is_text) = (0, Expect::Start, command == Command::COM_QUERY);
        self.reply = Reply::default();
        self.write(|output| {
            output.push(command as u8);
            fill(output);
        })
    }
}

impl Connection for Mysql {
    fn prepare(&mut self, sql: &str, _example: &[Argument]) -> Result<Prepared> {
        self.command(Command::COM_STMT_PREPARE, |output| output.extend(sql.as_bytes()))?;
        let statement = match self.packet().as_deref() {
            Ok(&[OK, a, b, c, d, columns_low, columns_high, arguments_low, arguments_high, ..]) => {
                let counts = [[columns_low, columns_high], [arguments_low, arguments_high]].map(u16::from_le_bytes);
                for _ in counts.into_iter().filter(|count| *count > 0).flat_map(|count| 0..=count) {
                    self.packet()?;
                }
                Statement::Prepared(u32::from_le_bytes([a, b, c, d]), false)
            }
            Ok(_) => bail!("the server's answer to a prepared statement is malformed"),
            Err(error) if error.to_string().starts_with(UNPREPARABLE) => Statement::Text(sql.into()),
            Err(error) => bail!("{error:#}"),
        };
        self.statements.push(statement);
        Ok(Prepared(self.statements.len() as u32 - 1))
    }

    fn forget(&mut self) -> Result<()> {
        for statement in std::mem::take(&mut self.statements) {
            if let Statement::Prepared(id, _) = statement {
                self.command(Command::COM_STMT_CLOSE, |output| output.extend(id.to_le_bytes()))?;
            }
        }
        Ok(())
    }

    fn send(&mut self, statement: Prepared, arguments: &[Argument]) -> Result<()> {
        let (id, has_types) = match &mut self.statements[statement.0 as usize] {
            Statement::Prepared(id, has_types) => (*id, std::mem::replace(has_types, true)),
            Statement::Text(sql) => {
                let sql = sql.clone();
                return self.send_text(&sql);
            }
        };
        self.command(Command::COM_STMT_EXECUTE, |output| {
            output.extend(id.to_le_bytes());
            // No cursor, and one iteration.
            output.extend([0, 1, 0, 0, 0]);
            if arguments.is_empty() {
                return;
            }
            // None is NULL.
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

    fn receive(&mut self) -> Result<Option<Reply>> {
        self.stream.fill()?;
        while let Some((_, mut packet)) = take_packet(&mut self.stream) {
            ensure!(packet.len() < LARGEST_PACKET, "a row is longer than the limit of 16 MiB");
            let status = match (self.expect, packet) {
                (_, [ERROR, ..]) => return Err(refusal(packet).into()),
                (Expect::Start, [OK, rest @ ..]) => {
                    packet = rest;
                    self.reply.changed += packet.read_lenenc_int()?;
                    packet.read_lenenc_int()?;
                    packet.first_chunk().copied()
                }
                (Expect::Start, [SEND_FILE, ..]) => bail!("the server asks for a file, and abperf sends none"),
                (Expect::Rows, [END, _, _, low, high]) => Some([*low, *high]),
                (expect, _) => {
                    self.expect = match expect {
                        Expect::Start => {
                            let columns = packet.read_lenenc_int()?;
                            Expect::Columns(if self.caches_columns && packet == [0] { 0 } else { columns })
                        }
                        Expect::Columns(left) => left.checked_sub(1).map_or(Expect::Rows, Expect::Columns),
                        Expect::Rows => {
                            self.reply.rows += 1;
                            self.reply.cells.extend(self.is_text.then(|| text_row(packet)).transpose()?);
                            Expect::Rows
                        }
                    };
                    continue;
                }
            };
            self.expect = Expect::Start;
            let status = StatusFlags::from_bits_retain(status.map_or(0, u16::from_le_bytes));
            if !status.contains(StatusFlags::SERVER_MORE_RESULTS_EXISTS) {
                self.reply.in_transaction = status.contains(StatusFlags::SERVER_STATUS_IN_TRANS);
                return Ok(Some(std::mem::take(&mut self.reply)));
            }
        }
        Ok(None)
    }

    fn socket(&self) -> Option<BorrowedFd<'_>> {
        Some(self.stream.socket())
    }
}

impl Drop for Mysql {
    /// A server logs each connection that ends without this.
    fn drop(&mut self) {
        let _ = self.command(Command::COM_QUIT, |_| {});
    }
}
