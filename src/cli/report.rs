//! `abperf report`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::output::{self, Status};
use crate::analysis;
use crate::plan::{Gates, parse_margin, parse_metric};
use crate::record::{Record, Store};
use crate::report::{self, Format};

const EXAMPLES: &str = "\
Examples:
  abperf report fileio-20260131-1204.abperf
  abperf report study.abperf --format json | jq '.comparisons[] | select(.primary)'
  abperf report study.abperf --baseline jemalloc
  abperf report study.abperf --fail-if-worse 3%
  abperf report study.abperf --metric 'CPU time' --fail-if-worse 'peak memory=10%'";

/// Show saved results again
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct ReportArgs {
    /// A results file
    file: PathBuf,
    /// The metric or counter that decides the verdicts, by its name in the JSON [default: the run's]
    #[arg(long, value_name = "NAME", value_parser = parse_metric)]
    metric: Option<String>,
    #[command(flatten)]
    showing: Showing,
}

pub fn run(args: &ReportArgs) -> Result<Status> {
    let mut record = Store::load(&args.file)?;
    record.plan.metric = args.metric.clone().or(record.plan.metric);
    args.showing.show(record, args.metric.is_some())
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
    /// Exit with 1 if an interval lies wholly beyond this loss, and with 4 if one reaches across it; repeat it to gate
    /// several metrics, as in 'peak memory=10%'
    #[arg(long, value_name = "[METRIC=]PERCENT")]
    fail_if_worse: Vec<String>,
    /// Show every table and explanation, however long they are
    #[arg(long)]
    all: bool,
    /// How to print the report
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

impl Showing {
    /// `names_metric` says that the plan's primary metric comes from this command line, and not from a saved run.
    pub fn show(&self, mut record: Record, names_metric: bool) -> Result<Status> {
        if let Some(name) = &self.baseline {
            record.choose_baseline(name).with_context(|| format!("--baseline {name}"))?;
        }
        record.plan.chain |= self.chain;
        record.plan.margin = self.margin.unwrap_or(record.plan.margin);
        let mut gates = Gates::default();
        for gate in &self.fail_if_worse {
            gates.add(gate).with_context(|| format!("--fail-if-worse {gate}"))?;
        }
        let is_gated = !gates.is_empty();
        if is_gated {
            record.plan.gates = gates;
            record.plan.check_gates()?;
        }
        record.has_wrong_name &= analysis::wrong_name(&record).is_some();
        let metric = record.plan.metric.as_ref().filter(|_| names_metric);
        let gated = record.plan.gates.named.iter().filter(|_| is_gated).map(|gate| &gate.metric);
        if let Some(error) = metric.into_iter().chain(gated).find_map(|name| analysis::unknown_metric(&record, name)) {
            bail!(error);
        }
        // A run's own gates are shown again, but only those on this command line set the status.
        let status = match record.points.is_empty() {
            true => Status::BadInput,
            false if is_gated => Status::of(&record),
            false if analysis::has_failure(&record) => Status::Failed,
            false => Status::Done,
        };
        Ok(output::print(report::render_with(&record, self.format, None, self.all)?, status))
    }
}
