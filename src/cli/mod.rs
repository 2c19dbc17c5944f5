//! Turns arguments into calls, with a file for each command.

mod amp;
mod bisect;
mod compare;
mod experiment;
mod facts;
mod habits;
mod helpers;
mod isolate;
mod manual;
mod output;
mod progress;
mod read;
mod report;
mod restore;
mod resume;
mod run;
mod search;
mod session;
mod watch;

use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};

use self::output::Status;

const EXAMPLES: &str = "\
Examples:
  abperf run metadata -a dir=/dev/shm -b dir=.
  abperf time 'gzip -1 < data' 'gzip -6 < data'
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
    command: CliCommand,
}

#[derive(Subcommand)]
enum CliCommand {
    Run(Box<run::RunArgs>),
    Time(Box<run::TimeArgs>),
    Bisect(Box<bisect::BisectArgs>),
    Isolate(Box<isolate::IsolateArgs>),
    Report(report::ReportArgs),
    Compare(compare::CompareArgs),
    Read(read::ReadArgs),
    Resume(resume::ResumeArgs),
    /// Undo what a killed run left behind
    Restore,
    Facts(facts::FactsArgs),
    Watch(watch::WatchArgs),
    Amp(amp::AmpArgs),
    Keys(manual::KeysArgs),
    Completions(manual::CompletionsArgs),
    /// Print the manual page
    #[command(after_help = "Examples:\n  abperf man | man -l -\n  abperf man > ~/.local/share/man/man1/abperf.1")]
    Man,
}

fn parse() -> Cli {
    Cli::try_parse().unwrap_or_else(|error| {
        let arguments = Vec::from_iter(std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()));
        let advice = habits::advice(&arguments, |word| Cli::command().find_subcommand(word).is_some());
        let is_habit = matches!(error.kind(), ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand);
        if advice.is_empty() || !is_habit {
            error.exit();
        }
        // The rest of the parser's own message would advise something else.
        output::say(error.to_string().lines().next().unwrap_or_default());
        advice.iter().for_each(|line| output::complain(line));
        std::process::exit(error.exit_code())
    })
}

pub fn main() -> ExitCode {
    let result = helpers::run_if_asked().unwrap_or_else(|| match parse().command {
        CliCommand::Run(args) => run::run(&args),
        CliCommand::Time(args) => run::time(&args),
        CliCommand::Bisect(args) => bisect::run(&args),
        CliCommand::Isolate(args) => isolate::run(&args),
        CliCommand::Report(args) => report::run(&args),
        CliCommand::Compare(args) => compare::run(&args),
        CliCommand::Read(args) => read::run(&args),
        CliCommand::Resume(args) => resume::run(&args),
        CliCommand::Facts(args) => facts::run(&args),
        CliCommand::Restore => restore::run(),
        CliCommand::Watch(args) => watch::run(&args),
        CliCommand::Amp(args) => amp::run(&args),
        CliCommand::Keys(args) => manual::keys(&args),
        CliCommand::Completions(args) => manual::completions(&args),
        CliCommand::Man => manual::man(),
    });
    let status = result.unwrap_or_else(|error| {
        output::complain(&format!("{error:#}"));
        if crate::host::is_interrupted() { Status::Interrupted } else { Status::BadInput }
    });
    ExitCode::from(status as u8)
}
