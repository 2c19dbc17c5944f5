//! A connection to MariaDB or MySQL as numbered packets.

use anyhow::{Result, ensure};
use mysql_common::constants::Command;

use super::reply::{self, ERROR, LARGEST_PACKET};
use crate::database::stream::Stream;

pub struct PacketChannel {
    pub stream: Stream,
    output: Vec<u8>,
    /// The number of the next packet to send.
    sequence: u8,
}

impl PacketChannel {
    pub fn new(stream: Stream) -> Self {
        Self { stream, output: Vec::new(), sequence: 0 }
    }

    /// Waits for the next packet, and fails if that is an error. The measured requests do not use this, as it copies.
    pub fn read(&mut self) -> Result<Vec<u8>> {
        loop {
            match reply::take_packet(&mut self.stream.input) {
                Some((_, packet @ [ERROR, ..])) => return Err(reply::refusal(packet).into()),
                Some((sequence, packet)) => {
                    self.sequence = sequence.wrapping_add(1);
                    return Ok(packet.into());
                }
                None => self.stream.fill()?,
            }
        }
    }

    /// Sends a packet whose payload `fill` appends.
    pub fn write(&mut self, fill: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        self.output.clear();
        self.output.extend([0, 0, 0, self.sequence]);
        fill(&mut self.output);
        let length = self.output.len() - 4;
        ensure!(length < LARGEST_PACKET, "a statement is longer than the limit of 16 MiB");
        self.output[..3].copy_from_slice(&length.to_le_bytes()[..3]);
        self.sequence = self.sequence.wrapping_add(1);
        self.stream.write(&self.output)
    }

    /// Sends the packet that begins a request.
    pub fn command(&mut self, command: Command, fill: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        self.sequence = 0;
        self.write(|output| {
            output.push(command as u8);
            fill(output);
        })
    }
}

impl Drop for PacketChannel {
    /// A server logs each connection that ends without a goodbye.
    fn drop(&mut self) {
        let _ = self.command(Command::COM_QUIT, |_| {});
    }
}
