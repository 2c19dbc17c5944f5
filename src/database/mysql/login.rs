//! Logs in to MariaDB or MySQL.

use anyhow::{Context, Result, ensure};
use mysql_common::auth::plugins::{self, ChallengeResponsePlugin};
use mysql_common::constants::{CapabilityFlags as Can, MariadbCapabilities};
use mysql_common::io::ParseBuf;
use mysql_common::packets::{AuthPlugin, AuthSwitchRequest, HandshakePacket, HandshakeResponse, SslRequest};
use mysql_common::proto::MySerialize;
use rustls::pki_types::SubjectPublicKeyInfoDer;
use rustls::pki_types::pem::PemObject;

use super::channel::PacketChannel;
use super::reply::{END, LARGEST_PACKET, OK};
use crate::database::{Address, certificate};

const UTF8MB4: u8 = 45;
const MORE_DATA: u8 = 1;
/// In a greeting, the length of the challenge is this far past the zero that ends the server's version.
const CHALLENGE_LENGTH_OFFSET: usize = 21;

struct Credentials<'a> {
    address: &'a Address,
    nonce: &'a [u8],
}

impl plugins::Context for Credentials<'_> {
    fn pass(&self) -> &[u8] {
        self.address.password.as_bytes()
    }

    fn is_ipc_transport(&self) -> bool {
        self.address.is_private() && !self.address.wants_tls
    }

    fn is_tls_transport(&self) -> bool {
        self.address.wants_tls
    }

    fn scramble(&self) -> &[u8] {
        self.nonce
    }

    fn server_key_pem(&self) -> Option<&[u8]> {
        None
    }
}

fn parse_greeting(packet: &[u8]) -> Result<HandshakePacket<'_>> {
    let wrong_server = "it is not a MySQL or MariaDB server";
    // mysql_common takes the length of the challenge for a signed byte, and its arithmetic would overflow.
    let challenge_length = packet.iter().skip(1).skip_while(|byte| **byte != 0).nth(CHALLENGE_LENGTH_OFFSET);
    ensure!(challenge_length.is_none_or(|length| *length < 0x80), wrong_server);
    ParseBuf(packet).parse(()).context(wrong_server)
}

/// Refuses a challenge that is a damaged RSA key, at which mysql_common would panic.
pub fn check_public_key(challenge: &[u8]) -> Result<()> {
    if challenge.starts_with(b"-----BEGIN PUBLIC KEY-----") {
        let key = SubjectPublicKeyInfoDer::from_pem_slice(challenge);
        ensure!(key.is_ok_and(|key| certificate::is_rsa_key(&key)), "the server's public key is malformed");
    }
    Ok(())
}

/// Returns whether the server may leave out of a reply the columns that it has described before.
pub fn log_in(channel: &mut PacketChannel, address: &Address) -> Result<bool> {
    let packet = channel.read()?;
    let greeting = parse_greeting(&packet)?;
    let extras = greeting.mariadb_ext_capabilities() & MariadbCapabilities::MARIADB_CLIENT_CACHE_METADATA;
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
        channel.write(|output| request.serialize(output))?;
        channel.stream.secure(address)?;
    }

    let is_known = |plugin: &AuthPlugin| *plugin == AuthPlugin::CachingSha2Password;
    let plugin = greeting.auth_plugin().filter(is_known).unwrap_or(AuthPlugin::MysqlNativePassword);
    let mut procedure = plugin.init()?;
    let mut nonce = greeting.nonce();
    let proof = procedure.run(Credentials { address, nonce: &nonce }, &nonce)?;
    let version = (8, 0, 0);
    let response = HandshakeResponse::new(
        proof.data(),
        version,
        Some(address.user.as_bytes()),
        None::<&[u8]>,
        Some(plugin),
        can,
        None,
        LARGEST_PACKET as u32,
    );
    channel.write(|output| response.with_mariadb_ext_capabilities(extras).serialize(output))?;
    loop {
        let packet = channel.read()?;
        let challenge = match packet.first() {
            Some(&OK) => return Ok(!extras.is_empty()),
            Some(&END) => {
                let switch: AuthSwitchRequest = ParseBuf(&packet).parse(())?;
                let is_exposed =
                    matches!(switch.auth_plugin(), AuthPlugin::MysqlClearPassword | AuthPlugin::MysqlOldPassword);
                ensure!(!is_exposed || address.is_private(), "the server asks for the password in the clear; use TLS");
                ensure!(
                    !matches!(switch.auth_plugin(), AuthPlugin::Parsec | AuthPlugin::Other(_)),
                    "the account logs in by {}, which abperf does not; use one with mysql_native_password, \
                     caching_sha2_password or ed25519",
                    String::from_utf8_lossy(switch.auth_plugin().as_bytes())
                );
                procedure = switch.auth_plugin().init()?;
                nonce = switch.plugin_data().into();
                &nonce
            }
            _ => packet.strip_prefix(&[MORE_DATA]).unwrap_or(&packet),
        };
        check_public_key(challenge)?;
        if let Some(answer) = procedure.run(Credentials { address, nonce: &nonce }, challenge)?.data() {
            channel.write(|output| output.extend(answer))?;
        }
    }
}
