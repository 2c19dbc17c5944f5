//! Turns arguments into calls, with a file for each command.

mod amp;
mod bisect;
mod compare;
mod experiment;
mod facts;
mod helpers;
mod manual;
mod output;
mod progress;
mod read;
mod report;
mod restore;
mod resume;
mod run;
mod session;
mod watch;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::output::Status;

const EXAMPLES: &str = "\
Examples:
  abperf run metadata -a dir=/dev/shm -b dir=.
  abperf run command -a 'cmd=gzip -1 < data' -b 'cmd=gzip -6 < data'
  abperf run study.toml --time 10m -o study.abperf
  abperf report study.abperf --format markdown
  abperf compare before/ after/
  abperf watch disk 1

Exit status:
  0    done
  1    with --fail-if-worse, an interval lies wholly beyond the loss
  2    bad usage or input
  3    something was invalid or failed
  4    with --fail-if-worse, an interval still reaches across the loss
  130  interrupted";

/// Did this change make my system slower, by how much, and why?
///
/// abperf runs a workload under each variant in interleaved rounds, stops when it knows, and gives
/// the ratio with its interval and a verdict.
#[derive(Parser)]
#[command(name = "abperf", version, max_term_width = 100, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(Box<run::Args>),
    Bisect(Box<bisect::Args>),
    Report(report::Args),
    Compare(compare::Args),
    Read(read::Args),
    Resume(resume::Args),
    /// Undo what a killed run left behind
    Restore,
    Facts(facts::Args),
    Watch(watch::WatchArgs),
    Amp(amp::Args),
    Keys(manual::KeysArgs),
    Completions(manual::CompletionsArgs),
    /// Print the manual page
    #[command(after_help = "Examples:\n  abperf man | man -l -\n  abperf man > ~/.local/share/man/man1/abperf.1")]
    Man,
}

pub fn main() -> ExitCode {
    let result = helpers::run_if_asked().unwrap_or_else(|| match Cli::parse().command {
        Command::Run(args) => run::run(&args),
        Command::Bisect(args) => bisect::run(&args),
        Command::Report(args) => report::run(&args),
        Command::Compare(args) => compare::run(&args),
        Command::Read(args) => read::run(&args),
        Command::Resume(args) => resume::run(&args),
        Command::Facts(args) => facts::run(&args),
        Command::Restore => restore::run(),
        Command::Watch(args) => watch::run(&args),
        Command::Amp(args) => amp::run(&args),
        Command::Keys(args) => manual::keys(&args),
        Command::Completions(args) => manual::completions(&args),
        Command::Man => manual::man(),
    });
    let status = result.unwrap_or_else(|error| {
        output::complain(&format!("{error:#}"));
        if crate::host::is_interrupted() { Status::Interrupted } else { Status::BadInput }
    });
    ExitCode::from(status as u8)
}
