//! `abperf isolate`.

use anyhow::{Result, anyhow};

use super::experiment::{ExperimentArgs, Subject};
use super::output::{self, Status};
use super::search::{self, RealContext};
use super::session::{self, Interrupted, Session};
use crate::isolate::{Answer, IsolationLog, Isolator, Sides};
use crate::journal::started::SavedProgress;
use crate::{host, report};

const EXAMPLES: &str = "\
It takes the arguments of `abperf run`, with two variants, and tries mixtures of their keys. The single items of mount
and cmdline count as keys. --time and --rounds are for each step. The same command resumes a search that was cut short.

Examples:
  abperf isolate oltp --set server=mariadb --set tests=point-query -a config=old.cnf -b config=new.cnf
  sudo abperf isolate fileio --set fs=ext4 --set mode=write -a mount=noatime -b mount=sync,data=journal,discard
  abperf facts before.json after.json --experiment > settings.toml
  sudo abperf isolate settings.toml --set cmd=./bench";

/// Find which of the keys in which two variants differ make one slower
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct IsolateArgs {
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    experiment: ExperimentArgs,
}

/// Lists the keys that differ, and what the workload has to say before it runs.
fn describe(sides: &Sides) -> Result<String> {
    let session = Session::open(sides.base, true)?;
    let count = sides.all().len();
    let steps = count.next_power_of_two().ilog2();
    let mut lines = vec![format!("Keys that differ: {count}. One culprit takes about {} experiments.", steps + 2)];
    for change in sides.all() {
        let [good, bad] = sides.values(change).map(|value| value.unwrap_or("(not given)".into()));
        lines.push(format!("  {}: {good} against {bad}", sides.name(change)));
    }
    lines.extend(session.point_traits.iter().flat_map(|traits| &traits.notes).map(|note| session.secrets.scrub(note)));
    Ok(lines.iter().map(|line| report::printable(line) + "\n").collect())
}

pub fn run(args: &IsolateArgs) -> Result<Status> {
    let experiment = &args.experiment;
    let mut base = experiment.plan_with(&args.subject, false)?;
    search::fit(&mut base);
    Sides::shorten_names(&mut base);
    let sides = Sides::of(&base)?;
    experiment.check_output()?;
    if experiment.dry_run {
        return Ok(output::print(describe(&sides)?, Status::Done));
    }
    let secrets = session::prepare(&base)?;
    let question = (base.margin, &base.metric, &base.gates);
    let progress = SavedProgress::open(&("isolate", &base.points, question, std::env::current_dir()?))?;
    let log: IsolationLog = progress.read().unwrap_or_default();
    if log.has_begun() {
        output::say(&format!("going on with an earlier search, after {} of its experiments", log.comparisons));
    }
    let mut context = RealContext::new(&base, progress, secrets);
    let found = Isolator::new(&sides, &mut context, log).run();
    if host::is_interrupted() {
        return Err(anyhow!(Interrupted).context("the same command goes on from here"));
    }
    let mut found = found.map_err(|error| anyhow!(context.secrets.scrub_error(&format!("{error:#}"))))?;
    // These texts have not all been through the runner, which scrubs the rest.
    let failure = if let Answer::Failed(why) = &mut found.answer { Some(why) } else { None };
    for text in found.steps.iter_mut().filter_map(|step| step.remark.as_mut()).chain(failure) {
        *text = context.secrets.scrub_error(text);
    }
    found.last.add_facts(context.boots.restore());
    let saved = search::save(&found.last, experiment, &args.subject);
    if saved.is_some() && !found.answer.is_open() {
        context.progress.discard();
    }
    let status = if found.answer == Answer::Confirmed && saved.is_some() { Status::Done } else { Status::Failed };
    Ok(output::print(report::render_isolation(&found, experiment.format, saved.as_deref())?, status))
}
