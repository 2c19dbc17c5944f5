//! `abperf run`, and its short form `abperf time`.

use anyhow::{Result, ensure};

use super::experiment::{ExperimentArgs, RevisionArgs, Subject, build_series};
use super::output::{self, Status};
use super::session::{Session, explain};
use crate::bisect::History;
use crate::journal::started::{self, RevisionSeries, Started};
use crate::plan::Secrets;
use crate::protocol::{Parts, Traits};
use crate::record::{Event, Record, Store};
use crate::{report, runner, worker};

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
  A boot flag, in guests:
    abperf run syscall --set kernel=bzImage --vary cmdline=pti=off,pti=on
  A patch series, each commit against the one before:
    abperf run command --set cmd=./bench --revisions main..topic --build make
  Fail a CI job if the new build is more than 3% slower:
    abperf run command -a cmd=./old -b cmd=./new --fail-if-worse 3%
  See what an experiment file would do:
    abperf run study.toml --dry-run";

/// Measure a workload under each variant, and give a verdict
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct RunArgs {
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    options: RunOptions,
}

const TIME_EXAMPLES: &str = "\
This is `abperf run command`, with a variant for each command. `abperf keys command` lists what --set takes.

Examples:
  abperf time 'gzip -1 < data' 'gzip -6 < data'
  abperf time 'make -j8' --set 'prepare=make clean'
  abperf time 'grep x big' 'rg x big' --set exit=0,1
  abperf time ./bench --against main --build make";

/// Time a command, or compare several
#[derive(clap::Args)]
#[command(after_help = TIME_EXAMPLES)]
pub struct TimeArgs {
    /// Each command, in quotes; the first is the baseline
    #[arg(value_name = "COMMAND", required = true)]
    commands: Vec<String>,
    #[command(flatten)]
    options: RunOptions,
}

#[derive(clap::Args)]
struct RunOptions {
    #[command(flatten)]
    experiment: ExperimentArgs,
    /// Make a variant of each commit from A to B, and compare each with the one before
    #[arg(long, value_name = "A..B", conflicts_with_all = ["a", "b", "vary"])]
    revisions: Option<String>,
    /// Compare the working tree as it is, with its uncommitted and untracked files, against this revision
    #[arg(long, value_name = "REVISION", conflicts_with_all = ["a", "b", "vary", "revisions"])]
    against: Option<String>,
    #[command(flatten)]
    source: RevisionArgs,
    /// Show every table, note and explanation
    #[arg(long)]
    all: bool,
}

pub fn run(args: &RunArgs) -> Result<Status> {
    measure(&args.subject, &args.options)
}

pub fn time(args: &TimeArgs) -> Result<Status> {
    measure(&Subject::of_commands(&args.commands), &args.options)
}

fn measure(subject: &Subject, args: &RunOptions) -> Result<Status> {
    let experiment = &args.experiment;
    let RevisionArgs { repo, build, .. } = &args.source;
    let range = args.revisions.clone().or(args.against.clone());
    ensure!(range.is_some() || build.is_none() && repo == ".", "--repo and --build go with --revisions or --against");
    let mut asked = experiment.plan_with(subject, range.is_some())?;
    args.source.add_layouts(&mut asked);
    experiment.check_output()?;
    let is_against = args.against.is_some();
    let mut series =
        range.map(|range| RevisionSeries { repository: repo.clone(), range, is_against, build: build.clone() });
    let (mut plan, mut notes, repository) = build_series(&asked, series.as_mut(), !experiment.dry_run)?;
    if experiment.dry_run {
        let (point_traits, secrets) = match series {
            Some(_) => (vec![Traits::default(); plan.points.len()], Secrets::of(&plan)),
            None => Session::open(&plan, true).map(|session| (session.point_traits, session.secrets))?,
        };
        let text = report::render_plan(
            &secrets.scrub_plan(&plan),
            &runner::forecast(&plan, &point_traits),
            experiment.format,
        )?;
        return Ok(output::print(text, Status::Done));
    }
    let mut session = Session::open(&plan, false)?;
    if session.point_traits.iter().any(|traits| matches!(traits.parts, Parts::Listed { .. })) {
        output::say("listing the benchmarks");
        let listed = runner::parts::list(&plan, &mut session.context());
        let (splits, left_out) = listed.map_err(|halt| explain(halt, &session.secrets))?;
        drop(session);
        for own in [&mut plan, &mut asked] {
            runner::parts::apply(own, &splits, &worker::catalogue())?;
        }
        notes.extend(left_out);
        session = Session::open(&plan, false)?;
    }
    session.point_traits.iter_mut().for_each(|traits| traits.notes.extend(notes.clone()));
    let shown = session.secrets.scrub_plan(&plan);
    let facts = session.facts()?;
    let id = started::new_id();
    let _claim =
        Started { plan: asked, shown: shown.clone(), dir: std::env::current_dir()?.into(), series }.save(&id)?;
    let store = Store::create(experiment.results_paths(subject), &shown, &id)?;
    session.read_watch = repository.as_ref().map(|own| own.watch_reads(&plan)).transpose()?.flatten();
    session.measure(Record::new(shown), store, &[Event::Facts(facts)], experiment.format, args.all)
}
