//! `abperf report`.

use std::path::PathBuf;

use anyhow::Result;

use super::output::{self, Status};
use crate::plan::parse_margin;
use crate::record::Store;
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
    /// Exit with 1 if an interval lies wholly beyond this loss, and with 4 if one reaches across it
    #[arg(long, value_name = "PERCENT", value_parser = parse_margin)]
    fail_if_worse: Option<f64>,
    /// Show the tables of latencies and other metrics however long they are
    #[arg(long)]
    all: bool,
    /// How to print the report
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(args: &Args) -> Result<Status> {
    let mut record = Store::load(&args.file)?;
    record.plan.margin = args.margin.unwrap_or(record.plan.margin);
    record.plan.set_gate(args.fail_if_worse)?;
    Ok(output::print(report::render_with(&record, args.format, None, args.all)?, Status::of(&record)))
}
