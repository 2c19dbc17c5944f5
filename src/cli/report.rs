//! `abperf report`.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::output::{self, Status};
use crate::plan::parse_margin;
use crate::record::{Record, Store};
use crate::report::{self, Format};

const EXAMPLES: &str = "\
Examples:
  abperf report fileio-20260131-1204.abperf
  abperf report study.abperf --format json | jq '.comparisons[] | select(.primary)'
  abperf report study.abperf --baseline jemalloc
  abperf report study.abperf --fail-if-worse 3%";

/// Show saved results again
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct ReportArgs {
    /// A results file
    file: PathBuf,
    #[command(flatten)]
    showing: Showing,
}

pub fn run(args: &ReportArgs) -> Result<Status> {
    args.showing.show(Store::load(&args.file)?)
}

/// How results that are already there are judged and printed.
#[derive(clap::Args)]
pub struct Showing {
    /// The variant that the others are compared with [default: the first]
    #[arg(long, value_name = "NAME")]
    baseline: Option<String>,
    /// Compare each variant with the one before it
    #[arg(long, conflicts_with = "baseline")]
    chain: bool,
    /// Differences smaller than this count as the same [default: the run's, or 2%]
    #[arg(long, value_name = "PERCENT", value_parser = parse_margin)]
    margin: Option<f64>,
    /// Exit with 1 if an interval lies wholly beyond this loss, and with 4 if one reaches across it
    #[arg(long, value_name = "PERCENT", value_parser = parse_margin)]
    fail_if_worse: Option<f64>,
    /// Show every table and explanation, however long they are
    #[arg(long)]
    all: bool,
    /// How to print the report
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

impl Showing {
    pub fn show(&self, mut record: Record) -> Result<Status> {
        if let Some(name) = &self.baseline {
            record.choose_baseline(name).with_context(|| format!("--baseline {name}"))?;
        }
        record.plan.chain |= self.chain;
        record.plan.margin = self.margin.unwrap_or(record.plan.margin);
        record.plan.set_gate(self.fail_if_worse)?;
        let status = if record.points.is_empty() { Status::BadInput } else { Status::of(&record) };
        Ok(output::print(report::render_with(&record, self.format, None, self.all)?, status))
    }
}
