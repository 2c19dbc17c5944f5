//! `abperf bisect`.

use anyhow::{Context, Result, anyhow};

use super::experiment::{ExperimentArgs, RevisionArgs, Subject};
use super::output::{self, Status};
use super::search::{self, RealContext};
use super::session::{self, Interrupted};
use crate::bisect::{self, Conclusion, Finding, History, Repository, Search, SearchLog};
use crate::journal::started::SavedProgress;
use crate::plan::Secrets;
use crate::{host, report};

const EXAMPLES: &str = "\
Commands run in each revision's own worktree, and relative paths in kernel, modules, basedir and preload lead into it.
--time and --rounds are for each step. The same command resumes a search that was cut short or unsure.
The search follows --metric, or the metrics of --fail-if-worse, which here sets the least loss to look for.

Examples:
  abperf bisect command --set cmd=./bench --good v1.0 --bad main --build 'make -j8'
  abperf bisect syscall --repo ~/linux --good v6.1 --bad v6.2 --build 'make defconfig bzImage' \\
      --set kernel=arch/x86/boot/bzImage";

/// Find the commit that made a workload slower, or faster
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct BisectArgs {
    #[command(flatten)]
    subject: Subject,
    /// A revision from before the change
    #[arg(long, visible_alias = "old", value_name = "REVISION")]
    good: String,
    /// A later one that has it
    #[arg(long, visible_alias = "new", value_name = "REVISION")]
    bad: String,
    #[command(flatten)]
    source: RevisionArgs,
    #[command(flatten)]
    experiment: ExperimentArgs,
}

/// Scrubs what builds and hooks printed, which has not been through the runner as the rest has.
fn scrub(finding: &mut Finding, secrets: &Secrets) {
    for remark in finding.steps.iter_mut().filter_map(|step| step.remark.as_mut()) {
        *remark = secrets.scrub_error(remark);
    }
    if let Conclusion::Failed(why) | Conclusion::WrongMetric(why) = &mut finding.answer {
        *why = secrets.scrub_error(why);
    }
}

pub fn run(args: &BisectArgs) -> Result<Status> {
    let mut base = args.experiment.plan_with(&args.subject, true)?;
    args.source.add_layouts(&mut base);
    search::fit(&mut base);
    let experiment = &args.experiment;
    bisect::plan_for(&base, &[])?;
    experiment.check_output()?;
    let secrets = session::prepare(&base)?;
    let mut repository = Repository::open(&args.source.repo, args.source.build.as_deref(), &base)?;
    let ends = [repository.commit(&args.good).context("--good")?, repository.commit(&args.bad).context("--bad")?];
    repository.check_leads(&ends[0], &ends[1])?;
    if experiment.dry_run {
        let count = repository.suspects(&ends[1], &[&ends[0]])?.len();
        return Ok(output::print(
            format!(
                "{count} commits take about {} steps, and two more to confirm.\n",
                count.next_power_of_two().ilog2()
            ),
            Status::Done,
        ));
    }
    let question = (base.margin, &base.metric, &base.gates);
    let progress = SavedProgress::open(&(&ends, &base.points, question, &args.source.build, std::env::current_dir()?))?;
    let log: SearchLog = progress.read().unwrap_or_default();
    if !log.steps.is_empty() {
        output::say(&format!("going on with an earlier search, which had judged {} of the commits", log.steps.len()));
    }
    let is_resumed = log.has_begun();
    let mut context = RealContext::new(&base, progress, secrets);
    let finding = Search::new(&base, &mut repository, &mut context, ends, log).run();
    if host::is_interrupted() {
        return Err(anyhow!(Interrupted).context("the same command goes on from here"));
    }
    let mut finding = match finding.map_err(|error| context.secrets.scrub_error(&format!("{error:#}"))) {
        Ok(finding) => finding,
        // The same input has worked before, so it is not what is wrong.
        Err(why) if is_resumed => {
            output::complain(&why);
            return Ok(Status::Failed);
        }
        Err(why) => return Err(anyhow!(why)),
    };
    scrub(&mut finding, &context.secrets);
    finding.last.add_facts(context.boots.restore());
    // The worktrees may be what fills the disk that the results go to.
    drop(repository);
    let saved = search::save(&finding.last, experiment, &args.subject);
    if saved.is_some() && !finding.answer.is_open() {
        context.progress.discard();
    }
    let status = if finding.culprit().is_some() && saved.is_some() { Status::Done } else { Status::Failed };
    Ok(output::print(report::render_finding(&finding, experiment.format, saved.as_deref())?, status))
}
