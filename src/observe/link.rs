//! A network interface's state, speed and duplex.
//!
//! These are asked of a socket, because sysfs may show the interfaces of another network namespace.
#![allow(unsafe_code)]

use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;

use anyhow::{Context, Result};
use nix::libc;

const GET_SETTINGS: u32 = 1;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct InterfaceLink {
    pub is_up: bool,
    pub is_loopback: bool,
    /// The speed in bits a second.
    pub speed: Option<f64>,
    pub is_full_duplex: Option<bool>,
}

impl InterfaceLink {
    pub(super) fn of(socket: &UnixDatagram, name: &str) -> Self {
        // SAFETY: `ifreq` is integers and a union of them with pointers, for which zero is a value.
        let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
        request
            .ifr_name
            .iter_mut()
            .zip(name.bytes().take(libc::IFNAMSIZ - 1))
            .for_each(|(place, byte)| *place = byte as _);
        // SAFETY: the kernel fills in the flags, and leaves them zero if it fails.
        let flags = i32::from(unsafe {
            libc::ioctl(socket.as_raw_fd(), libc::SIOCGIFFLAGS as _, &mut request);
            request.ifr_ifru.ifru_flags
        });
        let mut settings = [0u8; 44];
        settings[..4].copy_from_slice(&GET_SETTINGS.to_ne_bytes());
        request.ifr_ifru.ifru_data = settings.as_mut_ptr().cast();
        // SAFETY: the kernel writes a `struct ethtool_cmd`, which has 44 bytes.
        let is_known = unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &mut request) } == 0;
        let half = |at: usize| u32::from(u16::from_ne_bytes([settings[at], settings[at + 1]]));
        let megabits =
            Some(half(28) << 16 | half(12)).filter(|speed| is_known && ![0, 0xFFFF, u32::MAX].contains(speed));
        Self {
            is_up: flags & libc::IFF_UP != 0,
            is_loopback: flags & libc::IFF_LOOPBACK != 0,
            speed: megabits.map(|megabits| f64::from(megabits) * 1e6),
            is_full_duplex: (is_known && settings[14] < 2).then_some(settings[14] == 1),
        }
    }

    /// Reads `NAME:MBPS`, with `fd` or `hd` after it. Full duplex is the default.
    pub fn parse(text: &str) -> Result<(String, Self)> {
        let (name, speed) = text.rsplit_once(':').context("write it as NAME:MBPS, with fd or hd after it")?;
        let digits = speed.trim_end_matches(char::is_alphabetic);
        let is_full = ["", "f", "fd", "full", "h", "hd", "half"]
            .iter()
            .position(|end| speed[digits.len()..].eq_ignore_ascii_case(end));
        let megabits =
            digits.parse::<f64>().ok().filter(|speed| *speed > 0.0).context("the speed must be a number of Mbit/s")?;
        let is_full_duplex = Some(is_full.context("the duplex is fd or hd")? < 4);
        Ok((name.into(), Self { speed: Some(megabits * 1e6), is_full_duplex, ..Self::default() }))
    }

    /// The share of the link in use for reading, for writing and in all, from the bytes a second each way.
    pub(super) fn utilisation(&self, rates: [f64; 2]) -> Option<[f64; 3]> {
        let [read, write] = self.speed.map(|speed| rates.map(|rate| rate * 8.0 / speed))?;
        Some(
            [read, write, if self.is_full_duplex == Some(false) { read + write } else { read.max(write) }]
                .map(|share| share.min(1.0)),
        )
    }
}

/// Brings up the loopback interface, which in a guest no other program does.
pub fn bring_loopback_up() {
    // SAFETY: `ifreq` is integers and a union of them with pointers, for which zero is a value.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as _));
    request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
    // SAFETY: the kernel only reads the request.
    let _ = UnixDatagram::unbound()
        .map(|socket| unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn utilisation_goes_by_duplex() {
        let all = |given: &str, rates| InterfaceLink::parse(given).unwrap().1.utilisation(rates).unwrap()[2];
        assert_eq!(
            [all("a:1000", [25e6, 50e6]), all("a:1000hd", [25e6, 25e6]), all("a:b:100fd", [25e6, 0.0])],
            [0.4, 0.4, 1.0]
        );
        assert_eq!(all("a:100000", [6.25e9, 0.0]), 0.5);
        assert!(
            InterfaceLink::default().utilisation([1.0, 1.0]).is_none()
                && InterfaceLink::parse("a:0").is_err()
                && InterfaceLink::parse("a:1x").is_err()
        );
    }
}
