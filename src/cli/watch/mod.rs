//! `abperf watch`.

mod follow;
mod guardian;
mod listed;
mod net;
mod options;

use anyhow::Result;

use self::listed::ListedArgs;
use self::net::NetArgs;
use self::options::WatchFormat;
use super::output::Status;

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
pub struct WatchArgs {
    #[command(subcommand)]
    observer: ObserverArgs,
    /// A table, or a JSON object on each line
    #[arg(long, value_enum, default_value_t, global = true)]
    format: WatchFormat,
}

#[derive(clap::Subcommand)]
enum ObserverArgs {
    /// Network interfaces, TCP and UDP, with nicstat's flags
    Net(NetArgs),
    #[command(flatten)]
    Listed(ListedArgs),
}

pub fn run(args: &WatchArgs) -> Result<Status> {
    let timing = match &args.observer {
        ObserverArgs::Net(net) => &net.timing,
        ObserverArgs::Listed(listed) => &listed.timing,
    };
    if timing.has_command() {
        guardian::guard()?;
    }
    match &args.observer {
        ObserverArgs::Net(net) => net::run(net, args.format),
        ObserverArgs::Listed(listed) => listed::run(listed, args.format),
    }
}
