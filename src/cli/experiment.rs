//! The arguments that describe an experiment, which `run`, `time`, `bisect` and `isolate` share.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail};

use super::{output, session};
use crate::bisect::{self, Repository};
use crate::journal::started::RevisionSeries;
use crate::plan::{Draft, Flags, Origin, Plan, Value};
use crate::record::Store;
use crate::report::Format;
use crate::setting::layout::LAYOUTS;
use crate::text::quoted;
use crate::worker;

/// Inside a git checkout, results go into this directory, which git is told to ignore.
const RESULTS_DIR: &str = ".abperf";

/// What an experiment runs.
#[derive(clap::Args)]
pub struct Subject {
    /// A workload (fileio, metadata, syscall, command, fio, io500, oltp) or an experiment file
    #[arg(value_name = "WORKLOAD|FILE.toml", value_hint = clap::ValueHint::FilePath)]
    what: PathBuf,
    #[arg(skip)]
    commands: Vec<String>,
}

impl Subject {
    pub fn of_commands(commands: &[String]) -> Self {
        Self { what: "command".into(), commands: commands.into() }
    }
}

#[derive(clap::Args)]
pub struct ExperimentArgs {
    /// A key of the baseline; repeat it for more, and use name=... to name the variant
    #[arg(short, value_name = "KEY=VALUE")]
    a: Vec<String>,
    /// A key of the candidate, likewise
    #[arg(short, value_name = "KEY=VALUE")]
    b: Vec<String>,
    /// Make a variant of each value; the first is the baseline
    #[arg(long, value_name = "KEY=X,Y,Z")]
    vary: Vec<String>,
    /// A key for all variants; WORKLOAD.KEY gives it to one of a file's workloads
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
    /// The metric or counter that decides the verdicts, by its name in the JSON [default: the workload's own]
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,
    /// Exit with 1 if an interval lies wholly beyond this loss, and with 4 if one reaches across it; repeat it to gate
    /// several metrics, as in 'peak memory=10%'
    #[arg(long, value_name = "[METRIC=]PERCENT")]
    fail_if_worse: Vec<String>,
    /// The seed of the random order [default: a new one, which is recorded]
    #[arg(long, value_name = "N")]
    seed: Option<String>,
    /// Give up this block device, file or directory, so that it may be formatted or overwritten and its write cache set
    #[arg(long, value_name = "PATH")]
    destroy: Vec<String>,
    /// Check the plan, print its cells and the expected time, and run nothing
    #[arg(long)]
    pub dry_run: bool,
    /// The results file, which must not exist [default: WORKLOAD-DATE-TIME.abperf, under .abperf in a git checkout]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// How to print the report
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
}

#[derive(clap::Args)]
pub struct RevisionArgs {
    /// The git repository of the revisions, which is only read
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub repo: PathBuf,
    /// A command that builds a revision in its worktree; one that fails is skipped
    #[arg(long, value_name = "COMMAND")]
    pub build: Option<String>,
    /// Link each build this many ways, so that the interval covers where its code happens to lie
    #[arg(long, value_name = "N", requires = "build", value_parser = parse_layouts)]
    layouts: Option<Value>,
}

fn parse_layouts(text: &str) -> Result<Value> {
    LAYOUTS.declaration.kind.parse(text)
}

impl RevisionArgs {
    pub fn add_layouts(&self, plan: &mut Plan) {
        if let Some(count) = &self.layouts {
            plan.points.iter_mut().flat_map(|point| &mut point.keys).for_each(|keys| keys.set(LAYOUTS, count.clone()));
        }
    }
}

impl ExperimentArgs {
    pub fn plan_with(&self, subject: &Subject, has_revisions: bool) -> Result<Plan> {
        let catalogue = worker::catalogue();
        let word = subject.what.to_string_lossy();
        let is_file = catalogue.workload(&word).is_none() && (word.contains(['/', '.']) || subject.what.is_file());
        if word.contains(' ') && !subject.what.exists() {
            bail!("`{word}` is no workload and no file; to time a command, write: abperf time {}", quoted(&word));
        }
        let mut draft = if is_file { Draft::read(&subject.what)? } else { Draft::of_workload(&word) };
        draft.has_revisions = has_revisions;
        let options = [
            ("time", &self.time),
            ("rounds", &self.rounds),
            ("margin", &self.margin),
            ("seed", &self.seed),
            ("metric", &self.metric),
        ];
        let options = options.into_iter().filter_map(|(name, value)| Some((name, value.clone()?)));
        let gates = self.fail_if_worse.iter().map(|gate| ("fail-if-worse", gate.clone()));
        draft.apply(
            &Flags {
                commands: subject.commands.clone(),
                a: self.a.clone(),
                b: self.b.clone(),
                vary: self.vary.clone(),
                set: self.set.clone(),
                sweep: self.sweep.clone(),
                destroy: self.destroy.clone(),
                options: options.chain(gates).collect(),
            },
            &catalogue,
        )?;
        let plan = draft.resolve(&catalogue)?;
        let text = is_file.then_some(draft.text.as_str());
        Ok(Plan { origin: Some(Origin::of_this_process(text, Some(plan.seed))), ..plan })
    }

    /// Checks that the results file can be made. This is done before builds and boots, which may take long.
    pub fn check_output(&self) -> Result<()> {
        self.output.as_deref().filter(|_| !self.dry_run).map_or(Ok(()), Store::check_free)
    }

    /// The names to try for the results file, in order.
    pub fn results_paths(&self, subject: &Subject) -> Box<dyn Iterator<Item = PathBuf>> {
        if let Some(path) = &self.output {
            return Box::new([path.clone()].into_iter());
        }
        let stem = Path::new(subject.what.file_stem().unwrap_or_default()).display();
        let name = format!("{stem}-{}", jiff::Zoned::now().strftime("%Y%m%d-%H%M"));
        let dir = unseen_by_git(&format!("{name}.abperf")).unwrap_or_default();
        let file = move |copy| if copy == 1 { format!("{name}.abperf") } else { format!("{name}-{copy}.abperf") };
        Box::new((1..).map(move |copy| dir.join(file(copy))))
    }
}

/// A directory that git ignores, if `git status` would list a `file` in the current one.
fn unseen_by_git(file: &str) -> Option<PathBuf> {
    let asked = Command::new("git").args(["check-ignore", "--quiet", "--", file]).output().ok()?;
    // Any other status says that the file is ignored, or that this is no checkout.
    if asked.status.code() != Some(1) {
        return None;
    }
    std::fs::create_dir_all(RESULTS_DIR).ok()?;
    let ignore = Path::new(RESULTS_DIR).join(".gitignore");
    (ignore.exists() || std::fs::write(ignore, "*\n").is_ok()).then(|| RESULTS_DIR.into())
}

/// The plan with a variant for each revision, notes on those that were left out, and what holds their worktrees.
/// The series' range is pinned to its commits, since branches move.
pub fn build_series(
    asked: &Plan,
    series: Option<&mut RevisionSeries>,
    builds: bool,
) -> Result<(Plan, Vec<String>, Option<Repository>)> {
    let Some(series) = series else { return Ok((asked.clone(), Vec::new(), None)) };
    let secrets = session::prepare(asked)?;
    let mut repository = Repository::open(&series.repository, series.build.as_deref(), asked)?;
    let say = |message: String| output::say(&secrets.scrub_error(&message));
    let variants_of = if series.is_against { bisect::against } else { bisect::series };
    let built = variants_of(asked, &mut repository, &mut series.range, builds, &say);
    let (mut plan, notes) = built.map_err(|error| anyhow::anyhow!(secrets.scrub_error(&format!("{error:#}"))))?;
    plan.check_gates()?;
    let notes = notes.iter().map(|note| secrets.scrub_error(note)).collect();
    Ok((plan, notes, Some(repository)))
}
