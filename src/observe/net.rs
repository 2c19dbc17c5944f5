//! Network interfaces, TCP and UDP.
//!
//! /proc/net/dev is parsed here because procfs returns the interfaces in a hash map, and nicstat shows them in the
//! kernel's order.

use std::collections::HashMap;
use std::os::unix::net::UnixDatagram;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Serialize;

use super::kernel_counters::{CounterSets, ProcFile, Readings, numbers, per};
use super::link::InterfaceLink;
use super::observer::Observer;
use super::sample::{Row, each_row};

/// Asking a driver for its speed can be slow, so the answer is kept this long.
const LINKS_LAST: Duration = Duration::from_secs(30);
const TCP: [&str; 9] = [
    "InSegs",
    "OutSegs",
    "EstabResets",
    "OutRsts",
    "AttemptFails",
    "RetransSegs",
    "PassiveOpens",
    "ActiveOpens",
    "ListenDrops",
];
const UDP: [&str; 4] = ["InDatagrams", "OutDatagrams", "InErrors", "SndbufErrors"];

#[derive(Serialize)]
#[serde(tag = "kind", rename = "interface")]
pub struct InterfaceRow {
    pub interface: String,
    pub read_bytes: Option<u64>,
    pub write_bytes: Option<u64>,
    pub read_packets: Option<u64>,
    pub write_packets: Option<u64>,
    pub read_size: Option<f64>,
    pub write_size: Option<f64>,
    pub read_utilisation: Option<f64>,
    pub write_utilisation: Option<f64>,
    pub utilisation: Option<f64>,
    /// The sum of the errors, drops, overruns, collisions and carrier losses.
    pub saturation: Option<u64>,
    pub read_errors: Option<u64>,
    pub write_errors: Option<u64>,
    pub collisions: Option<u64>,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename = "tcp")]
pub struct TcpRow {
    pub read_segments: Option<u64>,
    pub write_segments: Option<u64>,
    pub resets: Option<u64>,
    pub failed_attempts: Option<u64>,
    pub retransmitted: Option<u64>,
    pub retransmitted_share: Option<f64>,
    pub accepted: Option<u64>,
    pub opened: Option<u64>,
    pub drops: Option<u64>,
}

impl TcpRow {
    fn new(counts: Readings<9>) -> Self {
        let [read_segments, write_segments, established_resets, sent_resets, rest @ ..] = counts;
        let [failed_attempts, retransmitted, accepted, opened, drops] = rest;
        Self {
            read_segments,
            write_segments,
            resets: [established_resets, sent_resets].into_iter().sum(),
            failed_attempts,
            retransmitted,
            retransmitted_share: per(retransmitted, write_segments),
            accepted,
            opened,
            drops,
        }
    }
}

#[derive(Serialize)]
#[serde(tag = "kind", rename = "udp")]
pub struct UdpRow {
    pub read_datagrams: Option<u64>,
    pub write_datagrams: Option<u64>,
    pub read_errors: Option<u64>,
    pub write_errors: Option<u64>,
}

impl UdpRow {
    fn new([read_datagrams, write_datagrams, read_errors, write_errors]: Readings<4>) -> Self {
        Self { read_datagrams, write_datagrams, read_errors, write_errors }
    }
}

#[derive(Serialize)]
#[serde(tag = "kind", rename = "link")]
pub struct LinkRow {
    pub interface: String,
    pub loopback: bool,
    /// The speed in bits a second.
    pub speed: Option<f64>,
    pub duplex: Option<&'static str>,
    pub up: bool,
}

pub struct NetSample {
    pub tcp: Option<TcpRow>,
    pub udp: Option<UdpRow>,
    pub interfaces: Vec<InterfaceRow>,
}

impl NetSample {
    pub fn rows(&self) -> Vec<&dyn Row> {
        each_row(&self.tcp).chain(each_row(&self.udp)).chain(each_row(&self.interfaces)).collect()
    }
}

#[derive(Clone, Debug, Default)]
pub struct NetSelection {
    pub interfaces: bool,
    pub tcp: bool,
    pub udp: bool,
    /// The interfaces to show. With none named, all that are up are shown.
    pub names: Vec<String>,
    pub skips_loopback: bool,
    pub skips_idle: bool,
    pub speeds: Vec<(String, InterfaceLink)>,
}

pub struct Net {
    selection: NetSelection,
    devices: ProcFile,
    protocol_files: Vec<ProcFile>,
    interfaces: CounterSets<16>,
    tcp: CounterSets<9>,
    udp: CounterSets<4>,
    socket: UnixDatagram,
    links: HashMap<String, InterfaceLink>,
    links_since: Instant,
}

/// An interface's name may be long enough to touch its first number, and may hold a colon.
pub(super) fn parse_interfaces(text: &str) -> impl Iterator<Item = (&str, Readings<16>)> {
    text.lines()
        .filter_map(|line| line.rsplit_once(':'))
        .map(|(name, rest)| (name.trim(), numbers(rest.split_ascii_whitespace())))
}

/// In /proc/net/snmp and netstat, each line of names is followed by a line of their values.
fn parse_protocol<const N: usize>(text: &str, protocol: &str, names: [&str; N]) -> Readings<N> {
    let lines: Vec<&str> = text
        .lines()
        .filter(|line| {
            [":", "Ext:"].iter().any(|end| line.strip_prefix(protocol).is_some_and(|rest| rest.starts_with(end)))
        })
        .collect();
    let pairs = || lines.chunks_exact(2).flat_map(|pair| pair[0].split(' ').zip(pair[1].split(' ')));
    names.map(|wanted| pairs().find(|(name, _)| *name == wanted)?.1.parse().ok())
}

/// How far a protocol's counters have gone, since boot or else since the last reading.
fn protocol_steps<const N: usize>(sets: &mut CounterSets<N>, now: Readings<N>, is_since_boot: bool) -> Readings<N> {
    let (_, steps) = sets.update(std::iter::once(("", now)))[0];
    if is_since_boot { now } else { steps }
}

impl Net {
    /// Returns the observer, the seconds since boot, and what has happened in those seconds.
    pub fn start(selection: NetSelection) -> Result<(Self, f64, NetSample)> {
        let files = [("/proc/net/snmp", selection.tcp || selection.udp), ("/proc/net/netstat", selection.tcp)];
        let mut net = Self {
            devices: ProcFile::open("/proc/net/dev")?,
            protocol_files: files
                .into_iter()
                .filter(|(_, is_wanted)| *is_wanted)
                .map(|(path, _)| ProcFile::open(path))
                .collect::<Result<_>>()?,
            interfaces: CounterSets::default(),
            tcp: CounterSets::default(),
            udp: CounterSets::default(),
            socket: UnixDatagram::unbound()?,
            links: HashMap::new(),
            links_since: Instant::now(),
            selection,
        };
        let uptime = <procfs::Uptime as procfs::Current>::current()?.uptime;
        let since_boot = net.read(uptime, true)?;
        for name in net.selection.names.iter().chain(net.selection.speeds.iter().map(|(name, _)| name)) {
            ensure!(net.links.contains_key(name), "there is no interface `{name}`");
        }
        Ok((net, uptime, since_boot))
    }

    /// Every chosen interface's link.
    pub fn list(&self) -> Vec<LinkRow> {
        let row = |name: &str| {
            let link = self.links.get(name).filter(|link| self.is_chosen(name, link))?;
            let duplex = link.is_full_duplex.map(|is_full| if is_full { "full" } else { "half" });
            Some(LinkRow {
                interface: name.into(),
                loopback: link.is_loopback,
                speed: link.speed,
                duplex,
                up: link.is_up,
            })
        };
        self.interfaces.totals().into_iter().filter_map(|(name, _)| row(name)).collect()
    }

    fn is_chosen(&self, name: &str, link: &InterfaceLink) -> bool {
        let NetSelection { names, skips_loopback, .. } = &self.selection;
        (names.is_empty() || names.iter().any(|own| own == name)) && !(*skips_loopback && link.is_loopback)
    }

    fn read(&mut self, seconds: f64, is_since_boot: bool) -> Result<NetSample> {
        let mut text = String::new();
        for file in &mut self.protocol_files {
            text += &file.read()?;
        }
        let tcp = self.selection.tcp.then(|| parse_protocol(&text, "Tcp", TCP));
        let tcp = tcp.map(|now| TcpRow::new(protocol_steps(&mut self.tcp, now, is_since_boot)));
        let udp = self.selection.udp.then(|| parse_protocol(&text, "Udp", UDP));
        let udp = udp.map(|now| UdpRow::new(protocol_steps(&mut self.udp, now, is_since_boot)));

        let text = self.devices.read()?.into_owned();
        let moved = self.interfaces.update(parse_interfaces(&text));
        if self.links_since.elapsed() > LINKS_LAST {
            (self.links, self.links_since) = (HashMap::new(), Instant::now());
        }
        for (name, counts) in &moved {
            // An interface that was down has come up if it has traffic.
            if self.links.get(*name).is_none_or(|link| !link.is_up && has_traffic(counts)) {
                let mut link = InterfaceLink::of(&self.socket, name);
                if let Some((_, given)) = self.selection.speeds.iter().find(|(own, _)| own == name) {
                    (link.speed, link.is_full_duplex) = (given.speed, given.is_full_duplex);
                }
                self.links.insert((*name).into(), link);
            }
        }
        let counts = if is_since_boot { parse_interfaces(&text).collect() } else { moved };
        Ok(NetSample { tcp, udp, interfaces: self.interface_rows(counts, seconds) })
    }

    fn interface_rows(&self, interfaces: Vec<(&str, Readings<16>)>, seconds: f64) -> Vec<InterfaceRow> {
        interfaces.into_iter().filter_map(|(name, counts)| self.interface_row(name, counts, seconds)).collect()
    }

    fn interface_row(&self, name: &str, counts: Readings<16>, seconds: f64) -> Option<InterfaceRow> {
        let link = self.links.get(name).copied().unwrap_or_default();
        let is_shown =
            has_traffic(&counts) || !self.selection.skips_idle && (link.is_up || !self.selection.names.is_empty());
        if !(self.selection.interfaces && is_shown && self.is_chosen(name, &link)) {
            return None;
        }
        let [read, read_packets, read_errors, read_drops, read_overruns, _, _, _, written, written_packets, rest @ ..] =
            counts;
        let [write_errors, write_drops, write_overruns, collisions, carrier, _] = rest;
        let troubles =
            [read_errors, read_drops, read_overruns, write_errors, write_drops, write_overruns, collisions, carrier];
        let shares = read
            .zip(written)
            .and_then(|(read, written)| link.utilisation([read as f64 / seconds, written as f64 / seconds]));
        let share = |which: usize| shares.map(|shares| shares[which]);
        Some(InterfaceRow {
            interface: name.into(),
            read_bytes: read,
            write_bytes: written,
            read_packets,
            write_packets: written_packets,
            read_size: per(read, read_packets),
            write_size: per(written, written_packets),
            read_utilisation: share(0),
            write_utilisation: share(1),
            utilisation: share(2),
            saturation: troubles.into_iter().sum(),
            read_errors,
            write_errors,
            collisions,
        })
    }
}

fn has_traffic(counts: &Readings<16>) -> bool {
    counts[1] > Some(0) || counts[9] > Some(0)
}

impl Observer for Net {
    type Sample = NetSample;

    fn sample(&mut self, seconds: f64) -> Result<NetSample> {
        self.read(seconds, false)
    }

    fn totals(&self, seconds: f64) -> NetSample {
        NetSample {
            tcp: self.tcp.totals().pop().map(|(_, counts)| TcpRow::new(counts)),
            udp: self.udp.totals().pop().map(|(_, counts)| UdpRow::new(counts)),
            interfaces: self.interface_rows(self.interfaces.totals(), seconds),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_protocol_is_read_by_its_names() {
        let text = "Tcp: MaxConn InSegs\nTcp: -1 7\nUdpLite: InSegs\nUdpLite: 1\nTcpExt: ListenDrops\nTcpExt: 2\n";
        let counts = parse_protocol(text, "Tcp", TCP);
        assert_eq!((counts[0], counts[1], counts[8]), (Some(7), None, Some(2)));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_name_keeps_its_own_numbers(name in "[a-z0-9:.é-]{1,15}", counts: [u64; 16]) {
            let line = format!("Inter-| Receive\n face |bytes\n{name:>6}:{}\n", counts.map(|count| count.to_string()).join(" "));
            prop_assert_eq!(parse_interfaces(&line).collect::<Vec<_>>(), [(name.as_str(), counts.map(Some))]);
        }
    }
}
