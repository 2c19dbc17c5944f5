//! `abperf facts`.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::output::{self, Status};
use crate::facts::{self, Activity, Hashes, Inspection, ProcessView, Storage};
use crate::plan::Secrets;
use crate::record::Facts;
use crate::report::{self, Format};
use crate::text::read_file;

const EXAMPLES: &str = "\
Examples:
  abperf facts
  abperf facts --dir /srv/data -o before.json
  abperf facts before.json after.json
  abperf facts before.json after.json --experiment > settings.toml";

const WATCHED_FOR: Duration = Duration::from_millis(300);
const MOST_MIB: u64 = 16;

/// Take a snapshot of the machine and say what will make it noisy, or compare two snapshots
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct FactsArgs {
    /// Two snapshots to compare, or one to compare with the machine now
    #[arg(value_name = "SNAPSHOT", num_args = 0..=2)]
    snapshots: Vec<PathBuf>,
    /// The directory whose filesystem and device to include
    #[arg(long, default_value = ".")]
    dir: PathBuf,
    /// Save the snapshot in this file, which must not exist
    #[arg(short, long, value_name = "FILE", conflicts_with = "snapshots")]
    output: Option<PathBuf>,
    /// Show every sysctl and queue setting too; a saved snapshot always has them
    #[arg(long)]
    all: bool,
    /// Print the settings in which the snapshots differ as an experiment file, for `abperf isolate`
    #[arg(long, requires = "snapshots", conflicts_with = "format")]
    experiment: bool,
    /// How to print it
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(args: &FactsArgs) -> Result<Status> {
    let name = |path: &PathBuf| path.display().to_string();
    let compare = |names: [&str; 2], facts: [&Facts; 2]| match args.experiment {
        true => Ok(report::experiment_file::render(names, facts)),
        false => report::render_snapshots(names, facts, args.format),
    };
    let printed = match &args.snapshots[..] {
        [] => show(args)?,
        [one] => compare([&name(one), "now"], [&read(one)?, &take(&args.dir)?])?,
        [one, other, ..] => compare([&name(one), &name(other)], [&read(one)?, &read(other)?])?,
    };
    Ok(output::print(printed, Status::Done))
}

fn take(dir: &Path) -> Result<Facts> {
    let mut facts = facts::machine();
    let me = ProcessView::of(std::process::id() as i32)?;
    facts.extend(Storage::of(dir).with_context(|| format!("cannot use --dir {}", dir.display()))?.facts());
    facts.extend(me.placement());
    facts.extend(Inspection::of_one(&me).contents(dir, &mut Hashes::default()));
    Ok(Secrets::default().scrub_facts(facts))
}

fn show(args: &FactsArgs) -> Result<String> {
    let facts = take(&args.dir)?;
    let before = Activity::now(false);
    std::thread::sleep(WATCHED_FOR);
    let noise = facts::noise_sources(&facts, &Activity::now(false).since(&before));
    if let Some(path) = &args.output {
        let text = report::snapshot_json(&facts, &noise)?;
        let saved = File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
        saved.with_context(|| format!("cannot save the snapshot in {}", path.display()))?;
    }
    report::render_snapshot(&facts, &noise, args.all, args.format)
}

fn read(path: &Path) -> Result<Facts> {
    #[derive(Deserialize)]
    struct Snapshot {
        facts: Facts,
    }
    let name = path.display();
    let text = read_file(path, "snapshot", MOST_MIB)?;
    let snapshot: Snapshot =
        serde_json::from_slice(&text).with_context(|| format!("{name} is not a snapshot from `abperf facts -o`"))?;
    Ok(snapshot.facts)
}
