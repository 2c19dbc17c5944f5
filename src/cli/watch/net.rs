//! `abperf watch net`, which takes nicstat's flags.

use anyhow::{Result, ensure};

use super::follow::{Watch, print};
use super::{Format, Timing};
use crate::cli::output::Status;
use crate::observe::net::{Net, NetSelection};
use crate::observe::{InterfaceLink, Scope};
use crate::report::{Nicstat, Printer, Style};

#[derive(clap::Args)]
#[command(after_help = "The first sample is the average since boot, and without an interval it is the only one.")]
pub struct Args {
    /// Only these interfaces
    #[arg(short, value_name = "NAME", value_delimiter = ',')]
    interfaces: Vec<String>,
    /// Leave out loopback interfaces
    #[arg(short)]
    no_loopback: bool,
    /// Only the throughput
    #[arg(short, conflicts_with_all = ["extended", "all", "parseable"])]
    summary: bool,
    /// Errors and collisions, in place of sizes
    #[arg(short = 'x')]
    extended: bool,
    /// Fields between colons, with no headers
    #[arg(short)]
    parseable: bool,
    /// Leave out interfaces that were idle
    #[arg(short)]
    zero: bool,
    /// TCP
    #[arg(short)]
    tcp: bool,
    /// UDP
    #[arg(short)]
    udp: bool,
    /// The same as -xtu
    #[arg(short)]
    all: bool,
    /// List the interfaces
    #[arg(short)]
    list: bool,
    /// Megabits, of 10^6 bits, in place of KB
    #[arg(short = 'M', short_alias = 'm')]
    megabits: bool,
    /// Read and write utilisation apart
    #[arg(short = 'U')]
    apart: bool,
    /// An interface's speed and duplex, as in eth0:1000fd
    #[arg(short = 'S', value_name = "NAME:MBPS[fd|hd]", value_delimiter = ',', value_parser = InterfaceLink::parse)]
    speeds: Vec<(String, InterfaceLink)>,
    #[command(flatten)]
    pub(super) timing: Timing,
}

pub fn run(args: &Args, format: Format) -> Result<Status> {
    let (extended, timing) = (args.extended || args.all, &args.timing);
    let selection = NetSelection {
        interfaces: extended || args.summary || args.apart || !(args.tcp || args.udp),
        tcp: args.tcp || args.all,
        udp: args.udp || args.all,
        names: args.interfaces.clone(),
        skips_loopback: args.no_loopback,
        skips_idle: args.zero,
        speeds: args.speeds.clone(),
    };
    let (net, uptime, mut opening) = Net::start(selection)?;
    ensure!(!net.list().is_empty() || args.tcp || args.udp || args.all, "no interface matches");
    let nicstat = Nicstat {
        summary: args.summary,
        extended,
        parseable: args.parseable,
        megabits: args.megabits,
        apart: args.apart,
        lines: None,
    };
    let mut printer = Printer::new(if format == Format::Json { Style::Json } else { Style::Nicstat(nicstat) });
    let mut count = timing.count;
    if timing.command.is_empty() {
        opening.iter_mut().for_each(|row| row["since_boot"] = true.into());
        let is_read = print(&mut printer, &if args.list { net.list() } else { opening }, uptime, false)?;
        if !is_read || args.list || timing.interval.is_none() || count == Some(1) {
            return Ok(Status::Done);
        }
        count = count.map(|count| count - 1);
    }
    // A script that reads nicstat's tables would take the totals for another sample.
    let has_totals = format == Format::Json || timing.interval.is_none();
    Watch { observer: Box::new(net), scope: Scope::All, printer, count, has_totals }.follow(timing)
}
