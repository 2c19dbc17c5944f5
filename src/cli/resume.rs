//! `abperf resume`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::experiment::build_series;
use super::output::{self, Status};
use super::session::{Session, explain};
use crate::bisect::History;
use crate::journal::started::Started;
use crate::plan::{Plan, parse_margin};
use crate::record::{Event, Store};
use crate::report::{self, Format};
use crate::runner::{self, More};
use crate::text::first_few;
use crate::units;

const EXAMPLES: &str = "\
Examples:
  abperf resume study.abperf
  abperf resume study.abperf --time 10m";

const MOST_CHANGES: usize = 5;

/// Continue an experiment, or give it more time
///
/// It takes only an experiment that this user started on this machine, and refuses if the facts have
/// changed since.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct ResumeArgs {
    /// A results file
    file: PathBuf,
    /// Measure for up to this much longer [default: what was left, or as much again]
    #[arg(long, value_name = "DURATION", value_parser = units::parse_duration)]
    time: Option<Duration>,
    /// Go on until there are this many rounds in all
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    rounds: Option<u32>,
    /// Go on with another margin
    #[arg(long, value_name = "PERCENT", value_parser = parse_margin)]
    margin: Option<f64>,
    /// Give a device up again, since its name may have changed
    #[arg(long, value_name = "DEVICE")]
    destroy: Vec<PathBuf>,
    /// Show every table, note and explanation
    #[arg(long)]
    all: bool,
    /// How to print the report
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(args: &ResumeArgs) -> Result<Status> {
    let refused = || format!("cannot resume {}", args.file.display());
    // The first reading refuses what is not a results file; the second comes once no run can add to it.
    Store::load(&args.file)?;
    let (store, id) = Store::reopen(&args.file).with_context(refused)?;
    let (started, _claim) = Started::find(&id).with_context(refused)?;
    let record = Store::load(&args.file)?;
    // A command's phases are learnt as it runs.
    let asked =
        |plan: &Plan| Vec::from_iter(plan.points.iter().map(|point| (point.workload.clone(), point.keys.clone())));
    let is_same = asked(&record.plan) == asked(&started.shown) && record.plan.variants == started.shown.variants;
    ensure!(is_same, "{}: its plan is not the one that was started", refused());

    let destroy = args.destroy.iter().map(|device| Ok(std::path::absolute(device)?.display().to_string()));
    let asked = Plan { destroy: destroy.collect::<Result<_>>()?, ..started.plan };
    std::env::set_current_dir(&started.dir)
        .with_context(|| format!("{}: cannot enter {}", refused(), started.dir.display()))?;
    let (plan, _, repository) = build_series(&asked, started.series.clone().as_mut(), true)?;
    ensure!(plan.variants.len() == record.plan.variants.len(), "{}: other revisions build now", refused());
    let mut session = Session::open(&plan, false)?;
    let more = More { time: args.time, rounds: args.rounds, margin: args.margin };
    let Some(extended) = runner::extend(&record, &plan, &session.point_traits, more).with_context(refused)? else {
        output::say("There is nothing left to measure; --time or --rounds asks for more.");
        return Ok(output::print(report::render_with(&record, args.format, None, args.all)?, Status::of(&record)));
    };

    let facts = session.facts()?;
    let changed = runner::changed_facts(&record, &facts, &mut session.context())
        .map_err(|halt| explain(halt, &session.secrets))?;
    let listed = first_few(&changed, MOST_CHANGES, "; ");
    ensure!(
        changed.is_empty(),
        "{}: the facts have changed, so new rounds would not match the old: {listed}",
        refused()
    );
    session.read_watch = repository.as_ref().map(|own| own.watch_reads(&plan)).transpose()?.flatten();
    session.measure(record, store, &[Event::Facts(facts), Event::Resume(Box::new(extended))], args.format, args.all)
}
