//! `abperf run`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Result, bail};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::output::{self, Status};
use super::progress::Progress;
use crate::host::{Connection, Halt};
use crate::plan::{Draft, Flags, Plan, Secrets};
use crate::record::{Ending, Store};
use crate::report::{self, Format};
use crate::{runner, workload};

const EXAMPLES: &str = "\
`abperf keys` lists the workloads and their keys.

Examples:
  Memory against the disk under this directory:
    abperf run metadata -a dir=/dev/shm -b dir=.
  Three engines, at two thread counts:
    abperf run fileio --set direct=true --vary engine=psync,libaio,io_uring --sweep threads=1,4
  Fail a CI job if the new build is more than 3% slower:
    abperf run command -a cmd=./old -b cmd=./new --fail-if-worse 3%
  See what an experiment file would do:
    abperf run study.toml --dry-run";

/// Measure a workload under each variant, and give a verdict
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A workload (fileio, metadata, syscall, command) or an experiment file
    #[arg(value_name = "WORKLOAD|FILE.toml", value_hint = clap::ValueHint::FilePath)]
    what: PathBuf,
    /// A key of the baseline; repeat it for more, and use name=... to name the variant
    #[arg(short, value_name = "KEY=VALUE")]
    a: Vec<String>,
    /// A key of the candidate, likewise
    #[arg(short, value_name = "KEY=VALUE")]
    b: Vec<String>,
    /// Make a variant of each value; the first is the baseline
    #[arg(long, value_name = "KEY=X,Y,Z")]
    vary: Vec<String>,
    /// A key for all variants
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Compare the variants at each of these values
    #[arg(long, value_name = "KEY=X,Y,Z")]
    sweep: Vec<String>,
    /// The most time for the whole experiment [default: a minute a cell, three for writes]
    #[arg(long, value_name = "DURATION")]
    time: Option<String>,
    /// Run exactly this many rounds, with no default time limit
    #[arg(long, value_name = "N")]
    rounds: Option<String>,
    /// Differences smaller than this count as the same [default: 2%]
    #[arg(long, value_name = "PERCENT")]
    margin: Option<String>,
    /// Exit with 1 if an interval lies wholly beyond this loss, and with 4 if one reaches across it
    #[arg(long, value_name = "PERCENT")]
    fail_if_worse: Option<String>,
    /// The seed of the random order [default: a new one, which is recorded]
    #[arg(long, value_name = "N")]
    seed: Option<String>,
    /// Check the plan, print its cells and the expected time, and run nothing
    #[arg(long)]
    dry_run: bool,
    /// The results file, which must not exist [default: WORKLOAD-DATE-TIME.abperf]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// How to print the report
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(args: &Args) -> Result<Status> {
    let plan = args.plan()?;
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        // `nohup` must keep its meaning.
        if signal != SIGHUP || !is_ignored(signal) {
            signal_hook::flag::register(signal, Arc::clone(&interrupted))?;
        }
    }
    let mut host = Connection::local(interrupted)?;
    let environment =
        std::env::vars_os().map(|(name, value)| (name.display().to_string(), value.display().to_string()));
    let secrets = Secrets::of(&plan, environment);
    let shapes = match host.survey(&plan.points) {
        Ok(shapes) => shapes,
        Err(Halt::Failed(reason)) => bail!(secrets.scrub(&reason)),
        Err(_) => return Ok(Status::Interrupted),
    };
    let (shown, forecast) = (secrets.scrub_plan(&plan), runner::forecast(&plan, &shapes));
    if args.dry_run {
        return Ok(output::print(report::render_plan(&shown, &forecast, args.format)?, Status::Done));
    }

    let mut store = Store::create(args.results_paths(), &shown)?;
    let mut progress = Progress::start(&forecast);
    let record = runner::run(&plan, shapes, &secrets, &mut host, &mut |event, record| {
        progress.show(event, record);
        store.append(event)
    });
    drop((host, progress));

    if let Some(Ending::Failed(reason)) = &record.ending {
        output::complain(reason);
    }
    let status = if record.ending == Some(Ending::Interrupted) { Status::Interrupted } else { Status::of(&record) };
    let saved_in = store.path().display().to_string();
    if args.format == Format::Csv {
        output::say(&format!("Saved in {saved_in}"));
    }
    Ok(output::print(report::render(&record, args.format, Some(&saved_in))?, status))
}

fn is_ignored(signal: i32) -> bool {
    let status = procfs::process::Process::myself().and_then(|me| me.status());
    status.is_ok_and(|status| status.sigign & (1 << (signal - 1)) != 0)
}

impl Args {
    fn plan(&self) -> Result<Plan> {
        let catalogue = workload::catalogue();
        let word = self.what.to_string_lossy();
        let is_file = catalogue.workload(&word).is_none() && (word.contains(['/', '.']) || self.what.is_file());
        let mut draft = if is_file { Draft::read(&self.what)? } else { Draft::of_workload(&word) };
        let options = [
            ("time", &self.time),
            ("rounds", &self.rounds),
            ("margin", &self.margin),
            ("seed", &self.seed),
            ("fail-if-worse", &self.fail_if_worse),
        ];
        draft.apply(&Flags {
            a: self.a.clone(),
            b: self.b.clone(),
            vary: self.vary.clone(),
            set: self.set.clone(),
            sweep: self.sweep.clone(),
            options: options.into_iter().filter_map(|(name, value)| Some((name, value.clone()?))).collect(),
        })?;
        draft.resolve(&catalogue)
    }

    /// The names to try for the results file, in order.
    fn results_paths(&self) -> Box<dyn Iterator<Item = PathBuf>> {
        if let Some(path) = &self.output {
            return Box::new([path.clone()].into_iter());
        }
        let stem = Path::new(self.what.file_stem().unwrap_or_default()).display();
        let name = format!("{stem}-{}", jiff::Zoned::now().strftime("%Y%m%d-%H%M"));
        Box::new(
            (1..).map(move |copy| {
                if copy == 1 { format!("{name}.abperf") } else { format!("{name}-{copy}.abperf") }.into()
            }),
        )
    }
}
