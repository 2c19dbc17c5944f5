use proptest::prelude::*;

use super::recorded::*;
use super::reply::{PostgresParser, ReplyState};
use crate::database::testing::{Parsed, damaged, deliver, noise, pieces, refused, replay, with_cells};
use crate::database::{Dialect, QueryReply, Refusal};

const REPLIES: &[&[&[u8]]] =
    &[INSERT, ROWS, SEVERAL, NOTICE, EMPTY, PARSE, EXECUTE, NO_TABLE, LATE_ERROR, LOCKED, COPY];
const LOGINS: &[&[&[u8]]] = &[LOGIN, MD5, SCRAM, DENIED];

fn parse_in(pieces: &[usize], bytes: &[u8], is_text: bool) -> Parsed {
    let mut parser = PostgresParser::default();
    parser.is_text = is_text;
    deliver(bytes, pieces, |input| {
        loop {
            match parser.parse(input)? {
                ReplyState::Incomplete => return Ok(None),
                ReplyState::WantsRows => {}
                ReplyState::Complete(reply) => return Ok(Some(reply)),
            }
        }
    })
}

fn text(messages: &[&[u8]]) -> Parsed {
    parse_in(&[usize::MAX], &messages.concat(), true)
}

fn message(tag: u8, body: &[u8]) -> Vec<u8> {
    [&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

fn log_in(bytes: &[u8]) -> Result<(), String> {
    replay(Dialect::Postgres, bytes, |_| Ok(())).map_err(|error| error.to_string())
}

#[test]
fn a_commands_tag_tells_the_rows_changed() {
    assert_eq!(text(INSERT), Parsed::Complete(QueryReply { changed: 3, ..QueryReply::default() }));
}

#[test]
fn text_rows_are_kept_with_null_as_an_empty_text() {
    assert_eq!(text(ROWS), Parsed::Complete(with_cells(&[&["1", "one"], &["2", ""], &["3", ""]])));
}

#[test]
fn the_results_of_several_statements_are_one_reply() {
    assert_eq!(
        text(SEVERAL),
        Parsed::Complete(QueryReply { changed: 4, in_transaction: true, ..with_cells(&[&["1"]]) })
    );
}

#[test]
fn notices_and_acknowledgements_are_passed_over() {
    for messages in [NOTICE, EMPTY, PARSE] {
        assert_eq!(text(messages), Parsed::Complete(QueryReply::default()));
    }
}

#[test]
fn prepared_rows_are_counted_and_not_kept() {
    let parsed = parse_in(&[usize::MAX], &EXECUTE.concat(), false);
    assert_eq!(parsed, Parsed::Complete(QueryReply { rows: 2, ..QueryReply::default() }));
}

#[test]
fn an_error_is_a_refusal_even_after_rows() {
    assert_eq!(text(NO_TABLE), refused("error 42P01: relation \"absent\" does not exist", false));
    assert_eq!(text(LATE_ERROR), refused("error 22012: division by zero", false));
    assert_eq!(text(LOCKED), refused("error 55P03: could not obtain lock on row in relation \"t\"", true));
    assert_eq!(text(COPY), refused("error 57014: COPY from stdin failed: no", false));
}

#[test]
fn the_rows_before_an_error_are_no_part_of_the_next_reply() {
    let mut parser = PostgresParser::default();
    let parsed = deliver(&[LATE_ERROR, INSERT].concat().concat(), &[usize::MAX], |input| {
        assert!(parser.parse(input).is_err());
        Ok(if let ReplyState::Complete(reply) = parser.parse(input)? { Some(reply) } else { None })
    });
    assert_eq!(parsed, text(INSERT));
}

#[test]
fn a_session_that_the_server_ends_fails_with_its_reason() {
    // A client reads before it parses, so the reply is longer than what its first read can take.
    let bytes = [LOGIN, &[NOTICE[0]; 100], TERMINATED].concat().concat();
    let error = replay(Dialect::Postgres, &bytes, |connection| connection.query("")).unwrap_err();
    assert_eq!(error.to_string(), "error 57P01: terminating connection due to administrator command");
    assert!(!error.is::<Refusal>());
}

#[test]
fn a_row_may_be_longer_than_the_buffer() {
    let cell = "x".repeat(100_000);
    let row = message(b'D', &[b"\0\x01", &100_000u32.to_be_bytes()[..], cell.as_bytes()].concat());
    assert_eq!(text(&[&row, INSERT[1]]), Parsed::Complete(with_cells(&[&[&cell]])));
}

#[test]
fn a_message_that_contradicts_itself_is_an_error() {
    let malformed = Parsed::Failed("the server's reply is malformed".into());
    for row in [&b"\0"[..], b"\0\x02\0\0\0\x011", b"\0\x01\0\0\0\x011\0", b"\0\x01\x7F\xFF\xFF\xFF1"] {
        assert_eq!(text(&[&message(b'D', row)]), malformed);
    }
    for bytes in [&b"Z\0\0\0\x04"[..], b"Z\0\0\0\x05?", b"N\0\0\0\x03", b"D\xFF\xFF\xFF\xFF", b"HTTP/1.1 400"] {
        assert_eq!(text(&[bytes]), malformed);
    }
}

#[test]
fn counts_of_changed_rows_cannot_overflow() {
    let most = message(b'C', format!("UPDATE {}\0", u64::MAX).as_bytes());
    assert_eq!(
        text(&[&most, &INSERT.concat()]),
        Parsed::Complete(QueryReply { changed: u64::MAX, ..QueryReply::default() })
    );
}

#[test]
fn a_login_may_ask_for_a_password_or_be_denied() {
    assert_eq!(log_in(&[MD5, LOGIN].concat().concat()), Ok(()));
    assert_eq!(log_in(&DENIED.concat()), Err("error 28000: role \"absent\" does not exist".into()));
    // The recorded challenge answers another client's random number.
    assert_eq!(log_in(&[SCRAM, LOGIN].concat().concat()), Err("invalid nonce".into()));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_reply_is_the_same_however_it_is_split(
        messages in prop::sample::select(REPLIES),
        pieces in pieces(),
        is_text: bool,
    ) {
        let parse = |pieces| parse_in(pieces, &messages.concat(), is_text);
        prop_assert_eq!(parse(&pieces), parse(&[usize::MAX]));
    }

    #[test]
    fn a_reply_that_is_cut_short_is_an_error(messages in prop::sample::select(REPLIES), end: prop::sample::Index) {
        let bytes = messages.concat();
        let bytes = &bytes[..end.index(bytes.len())];
        prop_assert_eq!(text(&[bytes]), Parsed::Incomplete);
        let answer = replay(Dialect::Postgres, &[&LOGIN.concat(), bytes].concat(), |connection| connection.query(""));
        prop_assert!(answer.is_err());
    }

    #[test]
    fn damaged_and_random_bytes_read_alike_however_they_are_split(
        bytes in prop_oneof![
            damaged(REPLIES),
            noise(200),
            prop::collection::vec((prop::sample::select(&b"CDEGNZ"[..]), noise(16)), 0..8)
                .prop_map(|all| all.iter().flat_map(|(tag, body)| message(*tag, body)).collect()),
        ],
        pieces in pieces(),
        is_text: bool,
    ) {
        let parse = |pieces| parse_in(pieces, &bytes, is_text);
        prop_assert_eq!(parse(&pieces), parse(&[usize::MAX]));
    }

    #[test]
    fn no_damaged_login_causes_a_panic_or_a_hang(bytes in prop_oneof![damaged(LOGINS), noise(200)]) {
        let _ = log_in(&bytes);
    }
}
