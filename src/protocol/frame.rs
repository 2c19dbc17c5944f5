//! Length-prefixed frames over any byte stream.

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A worker's stream opens with this line. The number changes whenever a message does.
const GREETING: &[u8] = b"abperf protocol 2\n";
/// A frame with nothing in it, which only says that its sender is there.
pub const PING: &[u8] = &[0; 4];
/// A login script may print this much ahead of the greeting.
const MOST_AHEAD: u64 = 64 << 10;
/// A guest's serial line is slow, so a larger frame is compressed, and has this bit in its length.
const LARGEST_PLAIN: usize = 8 << 10;
const DEFLATED: u32 = 1 << 31;
const LARGEST: usize = 256 << 20;

pub fn greet(stream: &mut impl Write) -> io::Result<()> {
    stream.write_all(GREETING)
}

pub fn expect_greeting(stream: &mut impl Read) -> io::Result<()> {
    let start = &GREETING[..GREETING.len() - 2];
    let mut line = Vec::new();
    let mut byte = [0];
    let mut stream = stream.take(MOST_AHEAD);
    while !line.ends_with(GREETING) {
        if line.ends_with(b"\n") && std::mem::take(&mut line).windows(start.len()).any(|part| part == start) {
            return Err(io::Error::other("it is another version of abperf"));
        }
        stream.read_exact(&mut byte)?;
        line.push(byte[0]);
    }
    Ok(())
}

pub fn send(stream: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let is_deflated = frame.len() > LARGEST_PLAIN;
    if is_deflated {
        let mut encoder = DeflateEncoder::new(vec![0; 4], Compression::fast());
        frame = encoder.write_all(&frame[4..]).and_then(|()| encoder.finish())?;
    }
    let length = u32::try_from(frame.len() - 4).map_err(io::Error::other)?;
    frame[..4].copy_from_slice(&(length | if is_deflated { DEFLATED } else { 0 }).to_le_bytes());
    stream.write_all(&frame)
}

pub fn receive<T: DeserializeOwned>(stream: &mut impl Read) -> io::Result<T> {
    let mut header = [0; 4];
    while header == PING {
        stream.read_exact(&mut header)?;
    }
    let header = u32::from_le_bytes(header);
    let length = (header & !DEFLATED) as usize;
    if length > LARGEST {
        return Err(io::Error::other(format!("a frame of {length} bytes is past the limit")));
    }
    let mut frame = vec![0; length];
    stream.read_exact(&mut frame)?;
    if header & DEFLATED != 0 {
        DeflateDecoder::new(&std::mem::take(&mut frame)[..]).take(LARGEST as u64).read_to_end(&mut frame)?;
    }
    postcard::from_bytes(&frame).map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn another_version_is_named() {
        let error = expect_greeting(&mut &b"abperf protocol 9\n"[..]).unwrap_err();
        assert!(error.to_string().contains("another version"), "{error}");
        expect_greeting(&mut &[b"Welcome\nno newline", GREETING].concat()[..]).unwrap();
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_frame_arrives_whole_or_not_at_all(words: Vec<String>, copies in 1..20usize, cut: prop::sample::Index) {
            let message = vec![words; copies].concat();
            let mut stream = Vec::new();
            send(&mut stream, &message).unwrap();
            prop_assert_eq!(receive::<Vec<String>>(&mut &stream[..]).unwrap(), message);
            prop_assert!(receive::<Vec<String>>(&mut &stream[..cut.index(stream.len())]).is_err());
        }
    }
}
