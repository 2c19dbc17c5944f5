//! `abperf bisect`.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::experiment::{Experiment, Source};
use super::output::{self, Status};
use super::session::{self, Interrupted, Session};
use crate::bisect::{self, Lab, Log, Repository, Search};
use crate::journal::started::{self, Notebook};
use crate::plan::{Plan, Secrets};
use crate::record::{Ending, Event, Record, Store};
use crate::{host, report, runner};

const EXAMPLES: &str = "\
Commands run in each revision's own worktree, and relative paths in kernel, modules, basedir and preload lead into it.
--time and --rounds are for each step. The same command resumes a search that was cut short.

Examples:
  abperf bisect command --set cmd=./bench --good v1.0 --bad main --build 'make -j8'
  abperf bisect syscall --repo ~/linux --good v6.1 --bad v6.2 --build 'make defconfig bzImage' \\
      --set kernel=arch/x86/boot/bzImage";

const FIRST_ROUNDS: u32 = 8;
/// A step's time by default, unless this many rounds take longer.
const STEP: Duration = Duration::from_secs(120);
const OWED_ROUNDS: u32 = 27;

/// Find the commit that made a workload slower
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A revision without the loss
    #[arg(long, value_name = "REVISION")]
    good: String,
    /// A later one with it
    #[arg(long, value_name = "REVISION")]
    bad: String,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    experiment: Experiment,
}

struct Bench {
    notebook: Notebook,
    secrets: Secrets,
}

impl Lab for Bench {
    fn measure(
        &mut self,
        plan: &Plan,
        explains: bool,
        is_settled: &dyn Fn(&Record) -> bool,
    ) -> Result<(Record, Vec<Event>)> {
        let mut session = Session::open(plan, false)?;
        let (mut record, began) = (Record::new(session.secrets.scrub_plan(plan)), Instant::now());
        let mut events = vec![Event::Facts(session.facts()?)];
        record.apply(&events[0]);
        let mut run = |mut record: Record, rounds: u32, profiles: bool| {
            let more = Event::Resume(Box::new(Plan { rounds: Some(rounds), time: None, ..record.plan.clone() }));
            record.apply(&more);
            events.push(more);
            let bench = session.bench();
            let record = runner::run(record, runner::Bench { profiles, ..bench }, &mut |event, _| {
                events.push(event.clone());
                Ok(())
            });
            match &record.ending {
                Some(Ending::Interrupted) => bail!(Interrupted),
                Some(Ending::Failed(reason)) => bail!("{reason}"),
                _ => Ok(record),
            }
        };
        let mut rounds = plan.rounds.unwrap_or(FIRST_ROUNDS);
        loop {
            record = run(record, rounds, false)?;
            let left = plan.time.unwrap_or(STEP).saturating_sub(began.elapsed());
            let affordable = left.div_duration_f64(began.elapsed() / rounds) as u32;
            let more = (rounds / 2).min(if plan.time.is_none() {
                affordable.max(OWED_ROUNDS.saturating_sub(rounds))
            } else {
                affordable
            });
            if is_settled(&record) || plan.rounds.is_some() || more == 0 {
                break;
            }
            rounds += more;
        }
        let record = if explains { run(record, rounds, true)? } else { record };
        Ok((record, events))
    }

    fn save(&mut self, log: &Log) -> Result<()> {
        self.notebook.write(log)
    }

    fn say(&self, message: String) {
        output::say(&self.secrets.scrub(&message));
    }
}

pub fn run(args: &Args) -> Result<Status> {
    let (base, experiment) = (args.experiment.plan_with(true)?, &args.experiment);
    ensure!(base.gate.is_none(), "--fail-if-worse does not apply to a bisection");
    bisect::plan_for(&base, &[])?;
    experiment.check_output()?;
    let secrets = session::prepare(&base)?;
    let repository = Repository::open(&args.source.repo, args.source.build.as_deref())?;
    let ends = [repository.commit(&args.good).context("--good")?, repository.commit(&args.bad).context("--bad")?];
    if experiment.dry_run {
        repository.check_leads(&ends[0], &ends[1])?;
        let count = repository.suspects(&ends[1], &[&ends[0]], false)?.len();
        return Ok(output::print(
            format!(
                "{count} commits take about {} steps, and two more to confirm.\n",
                count.next_power_of_two().ilog2()
            ),
            Status::Done,
        ));
    }
    let notebook = Notebook::open(&(&ends, &base.points, &args.source.build, std::env::current_dir()?))?;
    let log: Log = notebook.read().unwrap_or_default();
    if !log.steps.is_empty() {
        output::say(&format!("going on with an earlier search, which had judged {} of the commits", log.steps.len()));
    }
    let mut lab = Bench { notebook, secrets };
    let mut finding = match (Search { base: &base, repository, ends, log, lab: &mut lab }).run() {
        Err(_) if host::is_interrupted() => {
            return Err(anyhow::anyhow!(Interrupted).context("the same command goes on from here"));
        }
        finding => finding.map_err(|error| anyhow::anyhow!(lab.secrets.scrub(&format!("{error:#}"))))?,
    };
    finding
        .steps
        .iter_mut()
        .for_each(|step| step.remark = step.remark.as_deref().map(|remark| lab.secrets.scrub(remark)));
    let saved =
        Store::create(experiment.results_paths(), &finding.record.plan, &started::new_id()).and_then(|mut store| {
            finding.events.iter().try_for_each(|event| store.append(event)).map(|()| store.path().display().to_string())
        });
    let saved = saved.inspect_err(|error| output::complain(&format!("{error:#}"))).ok();
    lab.notebook.discard();
    let status = if finding.first_bad().is_some() && saved.is_some() { Status::Done } else { Status::Failed };
    Ok(output::print(report::render_finding(&finding, experiment.format, saved.as_deref())?, status))
}
