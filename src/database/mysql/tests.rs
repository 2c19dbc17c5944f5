use proptest::prelude::*;

use super::recorded::*;
use super::reply::{self, LARGEST_PACKET, MysqlParser};
use crate::database::testing::{Parsed, damaged, deliver, noise, pieces, refused, replay, with_cells};
use crate::database::{Argument, Dialect, QueryReply};

const TEXT_REPLIES: &[&[&[u8]]] = &[INSERT, ROWS, NO_ROWS, CALL, BEGIN, NO_TABLE, LATE_ERROR, LOCK_TIMEOUT];
const LOGINS: &[&[&[u8]]] = &[LOGIN, SWITCH_TO_ED25519, DENIED];
/// `openssl rsa -pubout` made this key, in the form that MySQL sends.
const PUBLIC_KEY: &str = "\
-----BEGIN PUBLIC KEY-----
MIIBIjANBgkqhkiG9w0BAQEFAAOCAQ8AMIIBCgKCAQEA2p5l34FUj8lPesXJhfyE
KT5lHeffqleC/tFmjk3YZeAA+oxTiEkww4pdl4ppgjgC6owRhkDf6OFLiSJ0E4gE
jc/FvQSwnok5hoL3fGjxBo91QE2twJ2f2DDTGlYmWlaqe0DzWYZGJxZCb066/JIw
mVxhLi+5OcLxpT5F6v8polT87odrZxLG7DqEWd1hB6vJeaC4DHdvoc/17cJK6Rrl
vg6DfS3r/hd4FJV+l+ocgkfUc0am78dSN68gYJVEg8jb87vm9JzfLiKaIjNUo0cj
mOkv+S0YWMwAtr059OWViDL41YBy/JmMMcMA0CQcgVFi3BuxcecwcCwCrSsQ71dr
wQIDAQAB
-----END PUBLIC KEY-----
";

fn parse_in(pieces: &[usize], bytes: &[u8], is_text: bool, caches_columns: bool) -> Parsed {
    let mut parser = MysqlParser::new(caches_columns);
    parser.begin(is_text);
    deliver(bytes, pieces, |input| parser.parse(input))
}

fn text(packets: &[&[u8]]) -> Parsed {
    parse_in(&[usize::MAX], &packets.concat(), true, true)
}

fn packet(payload: &[u8]) -> Vec<u8> {
    [&payload.len().to_le_bytes()[..3], &[0], payload].concat()
}

/// The reply `ROWS`, with one row in place of its own.
fn with_row(row: &[u8]) -> Vec<u8> {
    [&ROWS[..4], &[&packet(row), ROWS[7]]].concat().concat()
}

/// A login in which the server switches to `plugin`, and then sends `payloads`.
fn switching_to(plugin: &str, payloads: &[&[u8]]) -> Vec<u8> {
    let switch = packet(&[b"\xFE", plugin.as_bytes(), b"\0abcdefghijklmnopqrst\0"].concat());
    [LOGIN[0].to_vec(), switch].into_iter().chain(payloads.iter().map(|payload| packet(payload))).flatten().collect()
}

fn log_in(bytes: &[u8]) -> Result<(), String> {
    replay(Dialect::Mysql, bytes, |_| Ok(())).map_err(|error| error.to_string())
}

#[test]
fn an_ok_packet_tells_the_rows_changed_and_whether_a_transaction_is_open() {
    assert_eq!(text(INSERT), Parsed::Complete(QueryReply { changed: 3, ..QueryReply::default() }));
    assert_eq!(text(BEGIN), Parsed::Complete(QueryReply { in_transaction: true, ..QueryReply::default() }));
}

#[test]
fn text_rows_are_kept_with_null_as_an_empty_text() {
    assert_eq!(text(ROWS), Parsed::Complete(with_cells(&[&["1", "one"], &["2", ""], &["3", ""]])));
    assert_eq!(text(NO_ROWS), Parsed::Complete(QueryReply::default()));
}

#[test]
fn the_results_of_a_procedure_are_one_reply() {
    assert_eq!(text(CALL), Parsed::Complete(QueryReply { changed: 3, ..with_cells(&[&["1"], &["2"]]) }));
}

#[test]
fn prepared_rows_are_counted_whether_or_not_their_columns_are_described() {
    for (packets, caches_columns) in [(EXECUTE_CACHED, true), (EXECUTE, false)] {
        let parsed = parse_in(&[usize::MAX], &packets.concat(), false, caches_columns);
        assert_eq!(parsed, Parsed::Complete(QueryReply { rows: 2, ..QueryReply::default() }));
    }
    assert_eq!(reply::prepared(&PREPARE[0][4..]).unwrap(), (1, PREPARE.len() as u32 - 1));
    assert!(reply::prepared(&PREPARE[0][4..12]).is_err());
}

#[test]
fn an_error_is_a_refusal_even_after_rows() {
    assert_eq!(text(NO_TABLE), refused("error 1146: Table 'd.absent' doesn't exist", false));
    assert_eq!(text(LATE_ERROR), refused("error 1242: Subquery returns more than 1 row", false));
    assert_eq!(text(LOCK_TIMEOUT), refused("error 1205: Lock wait timeout exceeded; try restarting transaction", true));
}

#[test]
fn a_row_may_be_long_but_must_fit_in_one_packet() {
    let row = |length: usize| with_row(&[b"\x011\xFD", &length.to_le_bytes()[..3], &vec![b'x'; length]].concat());
    assert_eq!(text(&[&row(100_000)]), Parsed::Complete(with_cells(&[&["1", &"x".repeat(100_000)]])));
    assert_eq!(text(&[&row(LARGEST_PACKET - 6)]), Parsed::Failed("a row is longer than the limit of 16 MiB".into()));
}

#[test]
fn a_packet_that_contradicts_itself_or_its_columns_is_an_error() {
    let malformed = Parsed::Failed("the server's reply is malformed".into());
    for row in [&b"\x011"[..], b"\x011\x012\x013", b"\x011\x05one", b"\x011\xFE\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF"] {
        assert_eq!(text(&[&with_row(row)]), malformed);
    }
    for start in [&b""[..], b"\0", b"\0\x01\0", b"\0\x01\0\x02", b"\xFC\x01"] {
        assert_eq!(text(&[&packet(start)]), malformed);
    }
    // The columns have no end.
    assert_eq!(text(&[&ROWS[..3], &ROWS[4..]].concat()), malformed);
}

#[test]
fn counts_of_changed_rows_cannot_overflow() {
    let most = packet(b"\0\xFE\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\0\x08\0");
    assert_eq!(text(&[&most, INSERT[0]]), Parsed::Complete(QueryReply { changed: u64::MAX, ..QueryReply::default() }));
}

#[test]
fn a_client_logs_in_and_runs_a_prepared_statement() {
    // A client reads before it parses, so the reply is longer than what its first read can take.
    let rows = vec![EXECUTE_CACHED[2]; 1000];
    let bytes = [LOGIN, PREPARE, &EXECUTE_CACHED[..2], &rows, &EXECUTE_CACHED[4..]].concat().concat();
    let reply = replay(Dialect::Mysql, &bytes, |connection| {
        let statement = connection.prepare("SELECT id, c FROM t WHERE id <= ?", &[])?;
        connection.send(statement, &[Argument::Number(1000)])?;
        connection.wait()
    });
    assert_eq!(reply.unwrap().rows, 1000);
}

#[test]
fn a_login_may_switch_its_method_or_be_denied() {
    assert_eq!(log_in(&[SWITCH_TO_ED25519, &LOGIN[1..]].concat().concat()), Ok(()));
    assert!(log_in(&DENIED.concat()).unwrap_err().starts_with("error 1045: Access denied"));
}

#[test]
fn no_length_of_the_greetings_challenge_causes_a_panic() {
    let greeting = LOGIN.concat();
    let at = greeting.windows(2).position(|pair| pair == b"\x81\x15").unwrap() + 1;
    for length in 0..=u8::MAX {
        let mut bytes = greeting.clone();
        bytes[at] = length;
        assert_eq!(log_in(&bytes).is_ok(), length <= 21, "{length}");
    }
}

#[test]
fn no_damage_to_the_servers_public_key_causes_a_panic() {
    assert!(super::login::check_public_key(PUBLIC_KEY.as_bytes()).is_ok());
    let cut_short = b"\x01-----BEGIN PUBLIC KEY-----\nMIIB\n-----END PUBLIC KEY-----\n";
    let login = switching_to("caching_sha2_password", &[cut_short]);
    assert_eq!(log_in(&login), Err("the server's public key is malformed".into()));
    // The lengths in the key are all in its first line, but for that of its exponent.
    let first = PUBLIC_KEY.find('\n').unwrap() + 1;
    let last = PUBLIC_KEY.rfind("\n-").unwrap();
    for at in (first..first + 48).chain(last - 8..last) {
        for letter in *b"A/" {
            let mut key = PUBLIC_KEY.as_bytes().to_vec();
            key[at] = letter;
            if super::login::check_public_key(&key).is_ok() {
                let _ = mysql_common::crypto::encrypt(b"secret", &key);
            }
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_reply_is_the_same_however_it_is_split(packets in prop::sample::select(TEXT_REPLIES), pieces in pieces()) {
        prop_assert_eq!(parse_in(&pieces, &packets.concat(), true, true), text(packets));
        for (packets, caches_columns) in [(EXECUTE_CACHED, true), (EXECUTE, false)] {
            let parse = |pieces| parse_in(pieces, &packets.concat(), false, caches_columns);
            prop_assert_eq!(parse(&pieces), parse(&[usize::MAX]));
        }
    }

    #[test]
    fn a_reply_that_is_cut_short_is_an_error(packets in prop::sample::select(TEXT_REPLIES), end: prop::sample::Index) {
        let bytes = packets.concat();
        let bytes = &bytes[..end.index(bytes.len())];
        prop_assert_eq!(text(&[bytes]), Parsed::Incomplete);
        let answer = replay(Dialect::Mysql, &[&LOGIN.concat(), bytes].concat(), |connection| connection.query(""));
        prop_assert_eq!(answer.unwrap_err().to_string(), "the server closed the connection");
    }

    #[test]
    fn damaged_and_random_bytes_read_alike_however_they_are_split(
        bytes in prop_oneof![
            damaged(TEXT_REPLIES),
            damaged(&[EXECUTE, EXECUTE_CACHED]),
            noise(200),
            prop::collection::vec(noise(12), 0..12).prop_map(|all| all.iter().flat_map(|own| packet(own)).collect()),
        ],
        pieces in pieces(),
        is_text: bool,
        caches_columns: bool,
    ) {
        let parse = |pieces| parse_in(pieces, &bytes, is_text, caches_columns);
        prop_assert_eq!(parse(&pieces), parse(&[usize::MAX]));
    }

    #[test]
    fn no_damaged_login_causes_a_panic_or_a_hang(bytes in prop_oneof![damaged(LOGINS), noise(200)]) {
        let _ = log_in(&bytes);
    }

    #[test]
    fn no_method_of_logging_in_succeeds_without_the_servers_ok(
        plugin in "(mysql_(native|old|clear)|caching_sha2|sha256)_password|client_ed25519|parsec|other",
        mut payloads in prop::collection::vec(noise(4), 0..4),
    ) {
        payloads.retain(|payload| payload.first() != Some(&reply::OK));
        let payloads: Vec<&[u8]> = payloads.iter().map(Vec::as_slice).collect();
        prop_assert!(log_in(&switching_to(&plugin, &payloads)).is_err());
    }
}
