//! The network observer's rows in the forms that scripts written for nicstat expect.

use std::fmt::Write;

use super::{PAGE, Span};
use crate::observe::Row;
use crate::report::number::MISSING;
use crate::report::printable;

#[derive(Clone, Copy, Debug, Default)]
pub struct Nicstat {
    pub summary: bool,
    pub extended: bool,
    pub parseable: bool,
    pub megabits: bool,
    pub apart: bool,
    /// The lines since the last header; absent before the first.
    pub lines: Option<usize>,
}

/// A value has a decimal for each of these that it is below.
type Precision = &'static [f64];
const WIDE: Precision = &[100.0, 100_000.0];
const NARROW: Precision = &[10.0, 100.0];
const EXACT: Precision = &[10.0, 100.0, 10_000.0];
const THREE: Precision = &[f64::INFINITY; 3];

/// Its title, its width with the space before it, its value, and its precision in a table and with `-p`.
struct Field(&'static str, usize, Option<f64>, Precision, Precision);

impl Nicstat {
    fn interface(&self, row: &Row, rate: impl Fn(&str) -> Option<f64>) -> Vec<Field> {
        let is_bits = self.megabits && !self.parseable;
        let titles = [["rKB/s", "wKB/s"], ["rMbps", "wMbps"], ["RdKB", "WrKB"], ["RdMbps", "WrMbps"]]
            [usize::from(self.extended) * 2 + usize::from(is_bits)];
        let (width, precision) = if self.summary { (15, THREE) } else { (8, WIDE) };
        let amount = |title, key| {
            Field(
                title,
                width,
                rate(key).map(|bytes| if is_bits { bytes * 8.0 / 1e6 } else { bytes / 1024.0 }),
                precision,
                EXACT,
            )
        };
        let mut fields = vec![amount(titles[0], "read_bytes"), amount(titles[1], "write_bytes")];
        if self.summary {
            return fields;
        }
        let titles = if self.extended { ["RdPkt", "WrPkt"] } else { ["rPk/s", "wPk/s"] };
        fields.extend([
            Field(titles[0], 8, rate("read_packets"), WIDE, EXACT),
            Field(titles[1], 8, rate("write_packets"), WIDE, EXACT),
        ]);
        let share = |title, width, key: &str, precision| {
            Field(title, width, row[key].as_f64().map(|share| share * 100.0), precision, NARROW)
        };
        let shares = match self.apart && !self.parseable {
            true => {
                vec![share("%rUtil", 7, "read_utilisation", NARROW), share("%wUtil", 7, "write_utilisation", NARROW)]
            }
            false => vec![share("%Util", if self.extended { 7 } else { 6 }, "utilisation", NARROW)],
        };
        let saturation =
            (self.parseable || !self.extended && !self.apart).then(|| Field("Sat", 7, rate("saturation"), WIDE, WIDE));
        // Linux counts neither of the last two.
        let troubles = [
            ("IErr", 7, "read_errors"),
            ("OErr", 6, "write_errors"),
            ("Coll", 6, "collisions"),
            ("NoCP", 6, ""),
            ("Defer", 6, ""),
        ];
        let troubles = troubles
            .into_iter()
            .filter(|_| self.extended)
            .map(|(title, width, key)| Field(title, width, rate(key), NARROW, WIDE));
        if self.parseable {
            fields.extend(shares.into_iter().chain(saturation).chain(troubles));
        } else {
            let sizes = [("rAvs", "read_size"), ("wAvs", "write_size")].into_iter().filter(|_| !self.extended);
            fields.extend(
                sizes
                    .map(|(title, key)| Field(title, 8, row[key].as_f64(), WIDE, WIDE))
                    .chain(troubles)
                    .chain(shares)
                    .chain(saturation),
            );
        }
        fields
    }

    pub(super) fn render(&mut self, span: &Span, clock: &str, text: &mut String) {
        let (mut is_headed, is_several) = (false, span.rows.len() > 1);
        for row in span.rows {
            let rate = |key: &str| row[key].as_f64().map(|count| count / span.seconds);
            let field = |title, width, key, precision| Field(title, width, rate(key), precision, EXACT);
            let (name, fields) = match row["kind"].as_str().unwrap_or_default() {
                "link" => {
                    self.link(row, text);
                    continue;
                }
                "tcp" => {
                    let resent =
                        Field("%ReTX", 6, row["retransmitted_share"].as_f64().map(|share| share * 100.0), EXACT, EXACT);
                    let amounts =
                        [("InKB", ""), ("OutKB", ""), ("InSeg", "read_segments"), ("OutSeg", "write_segments")];
                    let mut fields = Vec::from(amounts.map(|(title, key)| field(title, 8, key, WIDE)));
                    fields.extend([
                        field("Reset", 6, "resets", NARROW),
                        field("AttF", 6, "failed_attempts", NARROW),
                        resent,
                    ]);
                    fields.extend([
                        field("InConn", 7, "accepted", NARROW),
                        field("OutCon", 7, "opened", NARROW),
                        field("Drops", 6, "drops", NARROW),
                    ]);
                    ("TCP".into(), fields)
                }
                "udp" => {
                    let all = [
                        ("InDG", 24, "read_datagrams"),
                        ("OutDG", 8, "write_datagrams"),
                        ("InErr", 10, "read_errors"),
                        ("OutErr", 8, "write_errors"),
                    ];
                    ("UDP".into(), all.map(|(title, width, key)| field(title, width, key, WIDE)).into())
                }
                _ => (printable(row["interface"].as_str().unwrap_or_default()), self.interface(row, rate)),
            };
            let is_interface = row["kind"] == "interface";
            let (heading, start) = match (is_interface, self.extended) {
                _ if self.parseable => (String::new(), format!("{}:{name}", span.end.as_second())),
                (true, false) => (format!("{:>8} {:>8}", "Time", "Int"), format!("{clock} {name:>8}")),
                (true, true) => (format!("{clock:10}"), format!("{name:10}")),
                (false, _) => (clock.into(), format!("{name:8}")),
            };
            let is_due = !is_interface
                || !std::mem::replace(&mut is_headed, true)
                    && (is_several || self.lines.is_none_or(|lines| lines >= PAGE));
            if is_due && !self.parseable {
                *text += &heading;
                text.extend(fields.iter().map(|Field(title, width, ..)| format!("{title:>width$}")));
                text.push('\n');
                self.lines = Some(0);
            }
            *text += &start;
            fields.iter().for_each(|field| self.value(field, text));
            text.push('\n');
            self.lines = self.lines.map(|lines| lines + 1);
        }
    }

    fn value(&self, Field(_, width, value, in_table, in_line): &Field, text: &mut String) {
        let (separator, width, precision) = if self.parseable { (':', 0, in_line) } else { (' ', width - 1, in_table) };
        let _ = match value {
            Some(value) => {
                write!(text, "{separator}{value:width$.*}", precision.iter().filter(|limit| value < limit).count())
            }
            None => write!(text, "{separator}{MISSING:>width$}"),
        };
    }

    fn link(&mut self, row: &Row, text: &mut String) {
        if self.lines.replace(0).is_none() {
            *text += "Int      Loopback   Mbit/s Duplex State\n";
        }
        let name = printable(row["interface"].as_str().unwrap_or_default());
        let speed = row["speed"].as_f64().map_or(MISSING.into(), |bits| (bits / 1e6).to_string());
        let (loopback, state) =
            (if row["loopback"] == true { "Yes" } else { "No" }, if row["up"] == true { "up" } else { "down" });
        let _ = writeln!(
            text,
            "{name:12} {loopback:>4} {speed:>8} {:>6} {state:>5}",
            row["duplex"].as_str().unwrap_or("unkn")
        );
    }
}
