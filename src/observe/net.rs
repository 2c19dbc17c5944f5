//! Network interfaces, TCP and UDP.

use std::collections::HashMap;
use std::os::unix::net::UnixDatagram;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;

use super::kernel_counters::{CounterSets, ProcFile, Readings, numbers, per};
use super::{InterfaceLink, Observer, Row};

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
const UDP: [&str; 9] = ["InDatagrams", "OutDatagrams", "InErrors", "SndbufErrors", "", "", "", "", ""];

#[derive(Clone, Debug, Default)]
pub struct NetSelection {
    pub interfaces: bool,
    pub tcp: bool,
    pub udp: bool,
    /// Empty for all that are up.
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
    protocols: CounterSets<9>,
    socket: UnixDatagram,
    links: HashMap<String, InterfaceLink>,
    links_since: Instant,
}

/// A name may be long enough to touch its first number, and may hold a colon.
pub(super) fn parse_interfaces(text: &str) -> impl Iterator<Item = (&str, Readings<16>)> {
    text.lines()
        .filter_map(|line| line.rsplit_once(':'))
        .map(|(name, rest)| (name.trim(), numbers(rest.split_ascii_whitespace())))
}

/// Each line of names is followed by one of values.
fn parse_protocol(text: &str, protocol: &str, names: [&str; 9]) -> Readings<9> {
    let lines: Vec<&str> = text
        .lines()
        .filter(|line| {
            [":", "Ext:"].iter().any(|end| line.strip_prefix(protocol).is_some_and(|rest| rest.starts_with(end)))
        })
        .collect();
    let pairs = || lines.chunks_exact(2).flat_map(|pair| pair[0].split(' ').zip(pair[1].split(' ')));
    names.map(|wanted| pairs().find(|(name, _)| *name == wanted)?.1.parse().ok())
}

impl Net {
    /// Also returns the seconds since boot, and what has happened in them.
    pub fn start(selection: NetSelection) -> Result<(Self, f64, Vec<Row>)> {
        let files = [("/proc/net/snmp", selection.tcp || selection.udp), ("/proc/net/netstat", selection.tcp)];
        let mut net = Self {
            devices: ProcFile::open("/proc/net/dev")?,
            protocol_files: files
                .into_iter()
                .filter(|(_, is_wanted)| *is_wanted)
                .map(|(path, _)| ProcFile::open(path))
                .collect::<Result<_>>()?,
            interfaces: CounterSets::default(),
            protocols: CounterSets::default(),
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
    pub fn list(&self) -> Vec<Row> {
        let row = |name: &str| {
            let link = self.links.get(name).filter(|link| self.is_chosen(name, link))?;
            let duplex = link.is_full_duplex.map(|is_full| if is_full { "full" } else { "half" });
            Some(
                json!({ "kind": "link", "interface": name, "loopback": link.is_loopback, "speed": link.speed, "duplex": duplex, "up": link.is_up }),
            )
        };
        self.interfaces.totals().into_iter().filter_map(|(name, _)| row(name)).collect()
    }

    fn is_chosen(&self, name: &str, link: &InterfaceLink) -> bool {
        let NetSelection { names, skips_loopback, .. } = &self.selection;
        (names.is_empty() || names.iter().any(|own| own == name)) && !(*skips_loopback && link.is_loopback)
    }

    fn read(&mut self, seconds: f64, is_since_boot: bool) -> Result<Vec<Row>> {
        let mut text = String::new();
        for file in &mut self.protocol_files {
            text += &file.read()?;
        }
        let wanted = [("Tcp", TCP, self.selection.tcp), ("Udp", UDP, self.selection.udp)]
            .into_iter()
            .filter(|(.., is_wanted)| *is_wanted);
        let reading = wanted.map(|(protocol, names, _)| (protocol, parse_protocol(&text, protocol, names)));
        let moved = self.protocols.update(reading.clone());
        let mut rows: Vec<Row> = if is_since_boot {
            reading.map(protocol_row).collect()
        } else {
            moved.into_iter().map(protocol_row).collect()
        };

        let text = self.devices.read()?.into_owned();
        let moved = self.interfaces.update(parse_interfaces(&text));
        if self.links_since.elapsed() > LINKS_LAST {
            (self.links, self.links_since) = (HashMap::new(), Instant::now());
        }
        for (name, counts) in &moved {
            // One that was down has come up if it has traffic.
            if self.links.get(*name).is_none_or(|link| !link.is_up && has_traffic(counts)) {
                let mut link = InterfaceLink::of(&self.socket, name);
                if let Some((_, given)) = self.selection.speeds.iter().find(|(own, _)| own == name) {
                    (link.speed, link.is_full_duplex) = (given.speed, given.is_full_duplex);
                }
                self.links.insert((*name).into(), link);
            }
        }
        let counts = if is_since_boot { parse_interfaces(&text).collect() } else { moved };
        rows.extend(counts.into_iter().filter_map(|(name, counts)| self.interface_row(name, counts, seconds)));
        Ok(rows)
    }

    fn interface_row(&self, name: &str, counts: Readings<16>, seconds: f64) -> Option<Row> {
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
        Some(json!({
            "kind": "interface", "interface": name,
            "read_bytes": read, "write_bytes": written, "read_packets": read_packets, "write_packets": written_packets,
            "read_size": per(read, read_packets), "write_size": per(written, written_packets),
            "read_utilisation": share(0), "write_utilisation": share(1), "utilisation": share(2),
            "saturation": troubles.into_iter().sum::<Option<u64>>(),
            "read_errors": read_errors, "write_errors": write_errors, "collisions": collisions,
        }))
    }
}

fn has_traffic(counts: &Readings<16>) -> bool {
    counts[1] > Some(0) || counts[9] > Some(0)
}

fn protocol_row((protocol, counts): (&str, Readings<9>)) -> Row {
    let [received, sent, third, fourth, failures, resent, accepted, opened, drops] = counts;
    match protocol {
        "Tcp" => json!({
            "kind": "tcp", "read_segments": received, "write_segments": sent,
            "resets": third.zip(fourth).map(|(established, sent)| established + sent), "failed_attempts": failures,
            "retransmitted": resent, "retransmitted_share": per(resent, sent),
            "accepted": accepted, "opened": opened, "drops": drops,
        }),
        _ => {
            json!({ "kind": "udp", "read_datagrams": received, "write_datagrams": sent, "read_errors": third, "write_errors": fourth })
        }
    }
}

impl Observer for Net {
    fn sample(&mut self, seconds: f64) -> Result<Vec<Row>> {
        self.read(seconds, false)
    }

    fn totals(&self, seconds: f64) -> Vec<Row> {
        let interfaces =
            self.interfaces.totals().into_iter().filter_map(|(name, counts)| self.interface_row(name, counts, seconds));
        self.protocols.totals().into_iter().map(protocol_row).chain(interfaces).collect()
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
