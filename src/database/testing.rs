//! What the tests of both clients share: ways to deliver a server's bytes, and to damage them.

use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::UnixListener;

use anyhow::Result;
use proptest::prelude::*;
use proptest::sample::Index;

use super::buffer::Buffer;
use super::{Address, Connection, Dialect, QueryReply, Refusal};

/// What a parser made of some bytes.
#[derive(Debug, PartialEq)]
pub enum Parsed {
    Complete(QueryReply),
    Refused { message: String, is_conflict: bool },
    Failed(String),
    Incomplete,
}

/// A complete reply that changed nothing, outside a transaction.
pub fn with_cells(cells: &[&[&str]]) -> QueryReply {
    let cells: Vec<Vec<String>> = cells.iter().map(|row| row.iter().map(|cell| (*cell).into()).collect()).collect();
    QueryReply { rows: cells.len() as u64, cells, ..QueryReply::default() }
}

pub fn refused(message: &str, is_conflict: bool) -> Parsed {
    Parsed::Refused { message: message.into(), is_conflict }
}

/// Gives `bytes` to `parse` in pieces of the lengths in `pieces`, over and over, as a socket might. It checks that the
/// buffer stays in proportion to what has come.
pub fn deliver(
    mut bytes: &[u8],
    pieces: &[usize],
    mut parse: impl FnMut(&mut Buffer) -> Result<Option<QueryReply>>,
) -> Parsed {
    let most_space = 4 * bytes.len().max(2048);
    let mut input = Buffer::new();
    for piece in pieces.iter().cycle() {
        let space = input.space();
        assert!((1..=most_space).contains(&space.len()));
        let length = space.len().min(bytes.len()).min(*piece);
        if length == 0 {
            break;
        }
        space[..length].copy_from_slice(bytes.split_off(..length).unwrap());
        input.filled(length);
        match parse(&mut input).map_err(anyhow::Error::downcast) {
            Ok(None) => {}
            Ok(Some(reply)) => return Parsed::Complete(reply),
            Err(Ok(Refusal { message, is_conflict })) => return Parsed::Refused { message, is_conflict },
            Err(Err(error)) => return Parsed::Failed(error.to_string()),
        }
    }
    Parsed::Incomplete
}

pub fn pieces() -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(1..40usize, 1..8)
}

/// Bytes among which the small numbers and the markers of both protocols are common.
pub fn noise(most: usize) -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec(prop_oneof![0..4u8, 0xFB..=0xFFu8, any::<u8>()], 0..most)
}

/// One of `recordings`, with a few of its bytes overwritten.
pub fn damaged(recordings: &'static [&'static [&'static [u8]]]) -> impl Strategy<Value = Vec<u8>> {
    (prop::sample::select(recordings), noise(4), any::<[Index; 4]>()).prop_map(|(recording, noise, places)| {
        let mut bytes = recording.concat();
        for (byte, place) in noise.into_iter().zip(places) {
            *place.get_mut(&mut bytes) = byte;
        }
        bytes
    })
}

/// Connects to a socket that sends `bytes` and then ends, whatever it is sent, and has `then` use the connection.
pub fn replay<T>(dialect: Dialect, bytes: &[u8], then: impl FnOnce(&mut dyn Connection) -> Result<T>) -> Result<T> {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("socket");
    let listener = UnixListener::bind(&path).unwrap();
    let address = Address { password: "secret".into(), ..Address::local(dialect, path) };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let (mut socket, _) = listener.accept()?;
            socket.write_all(bytes)?;
            socket.shutdown(Shutdown::Write)?;
            std::io::copy(&mut socket, &mut std::io::sink())
        });
        then(address.connect()?.as_mut())
    })
}
