//! `abperf watch`.

mod follow;
mod guardian;
mod net;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use self::follow::Watch;
use super::output::Status;
use crate::observe::{self, Observer, Scope};
use crate::report::{Printer, Style};

const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);

const EXAMPLES: &str = "\
Each observer prints a sample every INTERVAL seconds, COUNT times or until Ctrl-C, and then its totals.
With `-- COMMAND` it runs until the command ends. block, io, irq and query need root.

Examples:
  abperf watch net -x 1
  abperf watch cpu --pid $(pgrep -d, mariadbd) 10 1
  sudo abperf watch io --by file -- fio job.fio
  sudo abperf watch query 3 --format json";

/// Watch what this machine is doing
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, subcommand_value_name = "OBSERVER", subcommand_help_heading = "Observers", disable_help_subcommand = true)]
pub struct Args {
    #[command(subcommand)]
    observer: Which,
    /// A table, or a JSON object on each line
    #[arg(long, value_enum, default_value_t, global = true)]
    format: Format,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum By {
    Process,
    File,
}

#[derive(clap::Subcommand)]
enum Which {
    /// Network interfaces, TCP and UDP, with nicstat's flags
    Net(net::Args),
    /// Each process's CPU time, run-queue wait and memory
    Cpu {
        /// Show seconds, and not shares of the machine
        #[arg(short, long)]
        seconds: bool,
        #[command(flatten)]
        whose: Whose,
    },
    /// Tasks, memory, paging, CPU and pressure, as in vmstat
    Vm(Timing),
    /// Each block device's counters, as in iostat -x
    Disk(Devices),
    /// Histograms of each block device's latency, request size and queue depth
    Block(Devices),
    /// Each filesystem's sequential, random and page I/O, and its calls on names
    Io {
        /// Split each filesystem further
        #[arg(long, value_enum, value_delimiter = ',')]
        by: Vec<By>,
        #[command(flatten)]
        whose: Whose,
    },
    /// The time that interrupts take from each process
    Irq(Whose),
    /// A database server's throughput and latency, and who pre-empts its queries
    Query {
        /// The server's process [default: the only one running]
        #[arg(short, long)]
        pid: Option<i32>,
        /// Look for the server in this cgroup
        #[arg(long, value_name = "PATH", conflicts_with = "pid")]
        cgroup: Option<PathBuf>,
        #[command(flatten)]
        timing: Timing,
    },
}

#[derive(clap::Args)]
struct Timing {
    /// The time between samples, in seconds or as in 100ms [default: 1; with a command, only the totals]
    #[arg(value_parser = parse_interval)]
    interval: Option<Duration>,
    /// How many samples
    #[arg(value_parser = clap::value_parser!(u64).range(1..), conflicts_with = "command")]
    count: Option<u64>,
    /// Run this, and watch until it ends
    #[arg(last = true)]
    command: Vec<OsString>,
}

#[derive(clap::Args)]
struct Whose {
    /// Only these processes
    #[arg(short, long, value_delimiter = ',', conflicts_with = "cgroup")]
    pid: Vec<i32>,
    /// Only this cgroup, and those inside it
    #[arg(long, value_name = "PATH")]
    cgroup: Option<PathBuf>,
    #[command(flatten)]
    timing: Timing,
}

#[derive(clap::Args)]
struct Devices {
    /// Only these devices
    #[arg(short, long, value_name = "NAME", value_delimiter = ',')]
    device: Vec<String>,
    #[command(flatten)]
    timing: Timing,
}

fn parse_interval(text: &str) -> Result<Duration> {
    let interval =
        crate::units::parse_duration(&if text.parse::<f64>().is_ok() { format!("{text}s") } else { text.into() })?;
    ensure!(interval >= SHORTEST_INTERVAL, "the shortest interval is 10ms");
    Ok(interval)
}

impl Which {
    fn timing(&self) -> &Timing {
        match self {
            Self::Net(net) => &net.timing,
            Self::Cpu { whose, .. } | Self::Io { whose, .. } | Self::Irq(whose) => &whose.timing,
            Self::Disk(devices) | Self::Block(devices) => &devices.timing,
            Self::Vm(timing) | Self::Query { timing, .. } => timing,
        }
    }
}

impl Whose {
    /// With `--pid` or `--cgroup`, a command only says for how long.
    fn scope(&self) -> Result<Scope> {
        match &self.cgroup {
            Some(cgroup) => Scope::of_cgroup(cgroup),
            None if !self.pid.is_empty() => Scope::of_processes(&self.pid),
            None if !self.timing.command.is_empty() => Ok(Scope::Family(std::process::id() as i32)),
            None => Ok(Scope::All),
        }
    }
}

fn boxed(name: &str, started: Result<impl Observer + 'static>) -> Result<Box<dyn Observer>> {
    Ok(Box::new(started.with_context(|| format!("watch {name}"))?))
}

pub fn run(args: &Args) -> Result<Status> {
    if !args.observer.timing().command.is_empty() {
        guardian::guard()?;
    }
    let scope = match &args.observer {
        Which::Cpu { whose, .. } | Which::Io { whose, .. } | Which::Irq(whose) => whose.scope()?,
        Which::Query { pid: Some(pid), .. } => Scope::of_processes(&[*pid])?,
        Which::Query { cgroup, .. } => Scope::of_processes(&[observe::query::find_server(
            &cgroup.as_deref().map_or(Ok(Scope::All), Scope::of_cgroup)?,
        )?])?,
        _ => Scope::All,
    };
    let observer = match &args.observer {
        Which::Net(net) => return net::run(net, args.format),
        Which::Cpu { .. } => boxed("cpu", observe::cpu::Cpu::start(&scope))?,
        Which::Vm(_) => boxed("vm", observe::vm::Vm::start())?,
        Which::Disk(devices) => boxed("disk", observe::disk::Disk::start(&devices.device))?,
        Which::Block(devices) => boxed("block", observe::block::Block::start(&devices.device))?,
        Which::Io { by, .. } => {
            let split = observe::io::Split { by_process: by.contains(&By::Process), by_file: by.contains(&By::File) };
            boxed("io", observe::io::Io::start(&scope, split))?
        }
        Which::Irq(_) => boxed("irq", observe::irq::Irq::start(&scope))?,
        Which::Query { .. } => {
            let server = scope.members().pop().context("the server has ended")?;
            boxed("query", observe::query::Query::start(server))?
        }
    };
    let in_seconds = matches!(args.observer, Which::Cpu { seconds: true, .. });
    let printer = Printer::new(if args.format == Format::Json { Style::Json } else { Style::Table(in_seconds) });
    let timing = args.observer.timing();
    Watch { observer, scope, printer, count: timing.count, has_totals: true }.follow(timing)
}
