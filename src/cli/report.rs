//! `abperf report`.

use std::path::PathBuf;

use anyhow::Result;

use super::output::{self, Status};
use crate::plan::parse_margin;
use crate::record::{Record, Store};
use crate::report::{self, Format};

const EXAMPLES: &str = "\
Examples:
  abperf report fileio-20260131-1204.abperf
  abperf report study.abperf --format json | jq '.comparisons[] | select(.primary)'
  abperf report study.abperf --fail-if-worse 3%";

/// Show saved results again
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A results file
    file: PathBuf,
    /// Judge against another margin than the run's
    #[arg(long, value_name = "PERCENT", value_parser = parse_margin)]
    margin: Option<f64>,
    #[command(flatten)]
    showing: Showing,
}

pub fn run(args: &Args) -> Result<Status> {
    let mut record = Store::load(&args.file)?;
    record.plan.margin = args.margin.unwrap_or(record.plan.margin);
    args.showing.show(record)
}

/// How results that are already there are judged and printed.
#[derive(clap::Args)]
pub struct Showing {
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
        record.plan.set_gate(self.fail_if_worse)?;
        let status = if record.points.is_empty() { Status::BadInput } else { Status::of(&record) };
        Ok(output::print(report::render_with(&record, self.format, None, self.all)?, status))
    }
}
