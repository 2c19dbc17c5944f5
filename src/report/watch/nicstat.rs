//! The network observer's rows in the forms that scripts written for nicstat expect.

use std::fmt::Write;

use jiff::tz::TimeZone;

use super::span::{PAGE, SampleSpan};
use crate::observe::net::{InterfaceRow, LinkRow, NetSample, TcpRow, UdpRow};
use crate::report::number::MISSING;
use crate::report::text::printable;

/// The flags of nicstat that choose a form.
#[derive(Clone, Copy, Debug)]
pub struct NicstatForm {
    pub summary: bool,
    pub extended: bool,
    pub parseable: bool,
    pub megabits: bool,
    /// Whether the utilisation is shown for reading and for writing apart.
    pub apart: bool,
}

/// A value has a decimal for each of these limits that it is below.
type Precision = &'static [f64];
const WIDE: Precision = &[100.0, 100_000.0];
const NARROW: Precision = &[10.0, 100.0];
const EXACT: Precision = &[10.0, 100.0, 10_000.0];
const THREE: Precision = &[f64::INFINITY; 3];

struct NicstatField {
    title: &'static str,
    /// The width includes the space before the value.
    width: usize,
    value: Option<f64>,
    in_table: Precision,
    in_parseable: Precision,
}

fn field(title: &'static str, width: usize, value: Option<f64>, in_table: Precision) -> NicstatField {
    NicstatField { title, width, value, in_table, in_parseable: EXACT }
}

fn rate(count: Option<u64>, seconds: f64) -> Option<f64> {
    Some(count? as f64 / seconds)
}

fn percent(share: Option<f64>) -> Option<f64> {
    Some(share? * 100.0)
}

fn tcp_fields(row: &TcpRow, seconds: f64) -> Vec<NicstatField> {
    vec![
        // Linux does not count TCP's bytes.
        field("InKB", 8, None, WIDE),
        field("OutKB", 8, None, WIDE),
        field("InSeg", 8, rate(row.read_segments, seconds), WIDE),
        field("OutSeg", 8, rate(row.write_segments, seconds), WIDE),
        field("Reset", 6, rate(row.resets, seconds), NARROW),
        field("AttF", 6, rate(row.failed_attempts, seconds), NARROW),
        field("%ReTX", 6, percent(row.retransmitted_share), EXACT),
        field("InConn", 7, rate(row.accepted, seconds), NARROW),
        field("OutCon", 7, rate(row.opened, seconds), NARROW),
        field("Drops", 6, rate(row.drops, seconds), NARROW),
    ]
}

fn udp_fields(row: &UdpRow, seconds: f64) -> Vec<NicstatField> {
    vec![
        field("InDG", 24, rate(row.read_datagrams, seconds), WIDE),
        field("OutDG", 8, rate(row.write_datagrams, seconds), WIDE),
        field("InErr", 10, rate(row.read_errors, seconds), WIDE),
        field("OutErr", 8, rate(row.write_errors, seconds), WIDE),
    ]
}

impl NicstatForm {
    fn throughput_fields(self, row: &InterfaceRow, seconds: f64) -> Vec<NicstatField> {
        let in_bits = self.megabits && !self.parseable;
        let [read, written] = match (self.extended, in_bits) {
            (false, false) => ["rKB/s", "wKB/s"],
            (false, true) => ["rMbps", "wMbps"],
            (true, false) => ["RdKB", "WrKB"],
            (true, true) => ["RdMbps", "WrMbps"],
        };
        let (width, precision) = if self.summary { (15, THREE) } else { (8, WIDE) };
        let scaled = |bytes: f64| if in_bits { bytes * 8.0 / 1e6 } else { bytes / 1024.0 };
        let amount = |title, bytes| field(title, width, rate(bytes, seconds).map(scaled), precision);
        vec![amount(read, row.read_bytes), amount(written, row.write_bytes)]
    }

    fn utilisation_fields(self, row: &InterfaceRow, seconds: f64) -> Vec<NicstatField> {
        let share =
            |title, width, share| NicstatField { in_parseable: NARROW, ..field(title, width, percent(share), NARROW) };
        let mut fields = match self.apart && !self.parseable {
            true => vec![share("%rUtil", 7, row.read_utilisation), share("%wUtil", 7, row.write_utilisation)],
            false => vec![share("%Util", if self.extended { 7 } else { 6 }, row.utilisation)],
        };
        if self.parseable || !self.extended && !self.apart {
            fields.push(NicstatField { in_parseable: WIDE, ..field("Sat", 7, rate(row.saturation, seconds), WIDE) });
        }
        fields
    }

    fn interface_fields(self, row: &InterfaceRow, seconds: f64) -> Vec<NicstatField> {
        let mut fields = self.throughput_fields(row, seconds);
        if self.summary {
            return fields;
        }
        let [read, written] = if self.extended { ["RdPkt", "WrPkt"] } else { ["rPk/s", "wPk/s"] };
        fields.push(field(read, 8, rate(row.read_packets, seconds), WIDE));
        fields.push(field(written, 8, rate(row.write_packets, seconds), WIDE));

        let trouble = |title, width, count| NicstatField {
            in_parseable: WIDE,
            ..field(title, width, rate(count, seconds), NARROW)
        };
        let details = match (self.extended, self.parseable) {
            (true, _) => vec![
                trouble("IErr", 7, row.read_errors),
                trouble("OErr", 6, row.write_errors),
                trouble("Coll", 6, row.collisions),
                // Linux counts neither of these two.
                trouble("NoCP", 6, None),
                trouble("Defer", 6, None),
            ],
            (false, false) => vec![field("rAvs", 8, row.read_size, WIDE), field("wAvs", 8, row.write_size, WIDE)],
            (false, true) => Vec::new(),
        };
        let utilisation = self.utilisation_fields(row, seconds);
        let rest = if self.parseable { [utilisation, details] } else { [details, utilisation] };
        fields.extend(rest.into_iter().flatten());
        fields
    }
}

pub struct NicstatPrinter {
    form: NicstatForm,
    zone: TimeZone,
    /// This is absent before the first header.
    lines_since_header: Option<usize>,
}

impl NicstatPrinter {
    pub fn new(form: NicstatForm) -> Self {
        Self { form, zone: TimeZone::system(), lines_since_header: None }
    }

    pub fn render(&mut self, sample: &NetSample, span: &SampleSpan) -> String {
        let clock = span.clock(&self.zone);
        let mut text = String::new();
        let tcp = sample.tcp.as_ref().map(|row| ("TCP", tcp_fields(row, span.seconds)));
        let udp = sample.udp.as_ref().map(|row| ("UDP", udp_fields(row, span.seconds)));
        for (name, fields) in tcp.into_iter().chain(udp) {
            self.header(&clock, &fields, &mut text);
            self.line(name, &format!("{name:8}"), &fields, span, &mut text);
        }
        let has_several_rows = sample.rows().len() > 1;
        for (index, row) in sample.interfaces.iter().enumerate() {
            let name = printable(&row.interface);
            let fields = self.form.interface_fields(row, span.seconds);
            if index == 0 && (has_several_rows || self.lines_since_header.is_none_or(|lines| lines >= PAGE)) {
                let start =
                    if self.form.extended { format!("{clock:10}") } else { format!("{:>8} {:>8}", "Time", "Int") };
                self.header(&start, &fields, &mut text);
            }
            let start = if self.form.extended { format!("{name:10}") } else { format!("{clock} {name:>8}") };
            self.line(&name, &start, &fields, span, &mut text);
        }
        text
    }

    /// The list that `-l` prints.
    pub fn render_links(links: &[LinkRow]) -> String {
        let mut text = String::new();
        if !links.is_empty() {
            text += "Int      Loopback   Mbit/s Duplex State\n";
        }
        for link in links {
            let name = printable(&link.interface);
            let loopback = if link.loopback { "Yes" } else { "No" };
            let speed = link.speed.map_or(MISSING.into(), |bits| (bits / 1e6).to_string());
            let duplex = link.duplex.unwrap_or("unkn");
            let state = if link.up { "up" } else { "down" };
            let _ = writeln!(text, "{name:12} {loopback:>4} {speed:>8} {duplex:>6} {state:>5}");
        }
        text
    }

    fn header(&mut self, start: &str, fields: &[NicstatField], text: &mut String) {
        if !self.form.parseable {
            *text += start;
            text.extend(fields.iter().map(|NicstatField { title, width, .. }| format!("{title:>width$}")));
            text.push('\n');
            self.lines_since_header = Some(0);
        }
    }

    /// A line of a table opens with `start`, and a parseable line with the time and `name`.
    fn line(&mut self, name: &str, start: &str, fields: &[NicstatField], span: &SampleSpan, text: &mut String) {
        let _ =
            if self.form.parseable { write!(text, "{}:{name}", span.end.as_second()) } else { write!(text, "{start}") };
        for field in fields {
            let (separator, width, precision) = match self.form.parseable {
                true => (':', 0, field.in_parseable),
                false => (' ', field.width - 1, field.in_table),
            };
            let _ = match field.value {
                Some(value) => {
                    let decimals = precision.iter().filter(|limit| value < **limit).count();
                    write!(text, "{separator}{value:width$.decimals$}")
                }
                None => write!(text, "{separator}{MISSING:>width$}"),
            };
        }
        text.push('\n');
        self.lines_since_header = self.lines_since_header.map(|lines| lines + 1);
    }
}
