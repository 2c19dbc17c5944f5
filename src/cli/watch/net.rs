//! `abperf watch net`, which takes nicstat's flags.

use anyhow::{Result, ensure};

use super::follow::{Follower, print};
use super::options::{Timing, WatchFormat};
use crate::cli::output::Status;
use crate::observe::net::{Net, NetSample, NetSelection};
use crate::observe::sample::each_row;
use crate::observe::{InterfaceLink, ProcessScope};
use crate::report::{NicstatForm, NicstatPrinter, SampleSpan, SpanKind, json_lines};

#[derive(clap::Args)]
#[command(after_help = "The first sample is the average since boot, and without an interval it is the only one.")]
pub struct NetArgs {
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

pub fn run(args: &NetArgs, format: WatchFormat) -> Result<Status> {
    let extended = args.extended || args.all;
    let timing = &args.timing;
    let selection = NetSelection {
        interfaces: extended || args.summary || args.apart || !(args.tcp || args.udp),
        tcp: args.tcp || args.all,
        udp: args.udp || args.all,
        names: args.interfaces.clone(),
        skips_loopback: args.no_loopback,
        skips_idle: args.zero,
        speeds: args.speeds.clone(),
    };
    let (mut net, uptime, since_boot) = Net::start(selection)?;
    let links = net.list();
    ensure!(!links.is_empty() || args.tcp || args.udp || args.all, "no interface matches");
    if args.list && !timing.has_command() {
        let span = SampleSpan::ending_now(SpanKind::Interval, uptime);
        print(&match format {
            WatchFormat::Text => NicstatPrinter::render_links(&links),
            WatchFormat::Json => json_lines(&Vec::from_iter(each_row(&links)), &span)?,
        })?;
        return Ok(Status::Done);
    }

    let NetArgs { summary, parseable, megabits, apart, .. } = *args;
    let mut nicstat = NicstatPrinter::new(NicstatForm { summary, extended, parseable, megabits, apart });
    let mut render = |sample: &NetSample, span: &SampleSpan| match format {
        WatchFormat::Text => Ok(nicstat.render(sample, span)),
        WatchFormat::Json => json_lines(&sample.rows(), span),
    };
    let mut count = timing.count;
    if !timing.has_command() {
        let is_read = print(&render(&since_boot, &SampleSpan::ending_now(SpanKind::SinceBoot, uptime))?)?;
        if !is_read || timing.interval.is_none() || count == Some(1) {
            return Ok(Status::Done);
        }
        count = count.map(|count| count - 1);
    }
    // A script that reads nicstat's tables would take the totals for another sample.
    let has_totals = format == WatchFormat::Json || timing.interval.is_none();
    Follower { timing, scope: ProcessScope::All, count, has_totals }.follow(&mut net, render)
}
