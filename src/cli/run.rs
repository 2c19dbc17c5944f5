//! `abperf run`.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::output::{self, Status};
use super::session::Session;
use crate::journal::guardian::Holds;
use crate::journal::started::{self, Started};
use crate::plan::{Draft, Flags, Origin, Plan};
use crate::record::{Event, Record, Store};
use crate::report::{self, Format};
use crate::{runner, setting, worker};

const EXAMPLES: &str = "\
`abperf keys` lists the workloads and their keys.

Examples:
  Memory against the disk under this directory:
    abperf run metadata -a dir=/dev/shm -b dir=.
  Three engines, at two thread counts:
    abperf run fileio --set direct=true --vary engine=psync,libaio,io_uring --sweep threads=1,4
  A mount option, on a scratch filesystem:
    sudo abperf run fileio --set fs=ext4 --set mode=randwrite --set fsync=10 -b mount=nobarrier
  An existing fio job, with two engines:
    abperf run fio --set job=study.fio --vary fio.ioengine=libaio,io_uring
  A database setting, at three numbers of clients:
    abperf run oltp --set server=postgres --set tests=insert -b db.fsync=off --sweep clients=1,2,8
  Fail a CI job if the new build is more than 3% slower:
    abperf run command -a cmd=./old -b cmd=./new --fail-if-worse 3%
  See what an experiment file would do:
    abperf run study.toml --dry-run";

/// Measure a workload under each variant, and give a verdict
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A workload (fileio, metadata, syscall, command, fio, io500, oltp) or an experiment file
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
    /// Give up this block device or file, so that it may be formatted or overwritten and its write cache set
    #[arg(long, value_name = "PATH")]
    destroy: Vec<String>,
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
    let holds = setting::holds(&plan.points);
    let mut session = Session::open(&plan, Holds { machine: holds.machine && !args.dry_run, ..holds })?;
    let shown = session.secrets.scrub_plan(&plan);
    if args.dry_run {
        let forecast = runner::forecast(&plan, &session.shapes);
        return Ok(output::print(report::render_plan(&shown, &forecast, args.format)?, Status::Done));
    }
    let (facts, id) = (session.facts()?, started::new_id());
    let _claim = Started { plan, shown: shown.clone(), dir: std::env::current_dir()?.into() }.save(&id)?;
    let store = Store::create(args.results_paths(), &shown, &id)?;
    session.measure(Record::new(shown), store, &[Event::Facts(facts)], args.format)
}

impl Args {
    fn plan(&self) -> Result<Plan> {
        let catalogue = worker::catalogue();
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
            destroy: self.destroy.clone(),
            options: options.into_iter().filter_map(|(name, value)| Some((name, value.clone()?))).collect(),
        })?;
        let (plan, text) = (draft.resolve(&catalogue)?, is_file.then_some(draft.text.as_str()));
        Ok(Plan { origin: Some(Origin::of_this_process(text, Some(plan.seed))), ..plan })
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
