//! `abperf compare`.

use std::path::PathBuf;

use anyhow::Result;

use super::output::Status;
use super::read::TableArgs;
use super::report::Showing;
use crate::import::{self, Pairing};
use crate::plan::{DEFAULT_MARGIN, Origin, parse_margin};

const EXAMPLES: &str = "\
It takes whatever `abperf read` does.

Examples:
  Two folders of fio results:
    abperf compare before/ after/
  A patch series, each against the one before:
    abperf compare vanilla/ patch1/ patch2/ patch3/ --chain
  A table with a `variant` column:
    abperf compare results.csv --by clients --metric qps --baseline 'old kernel'
  abperf's own results, before and after a change made by hand:
    abperf compare before.abperf after.abperf";

/// Judge results that you already have
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A file or folder for each side, or one file that names its variants
    #[arg(value_name = "SIDE", required = true)]
    sides: Vec<PathBuf>,
    /// The side that the others are compared with [default: the first]
    #[arg(long, value_name = "NAME")]
    baseline: Option<String>,
    /// Compare each side with the one before it
    #[arg(long, conflicts_with = "baseline")]
    chain: bool,
    /// Parameters that may differ between the sides, because they are the change
    #[arg(long, value_name = "PARAMETERS", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Differences smaller than this count as the same [default: 2%]
    #[arg(long, value_name = "PERCENT", value_parser = parse_margin)]
    margin: Option<f64>,
    #[command(flatten)]
    showing: Showing,
    #[command(flatten)]
    table: TableArgs,
}

pub fn run(args: &Args) -> Result<Status> {
    let pairing = Pairing { baseline: args.baseline.clone(), chain: args.chain, ignored: args.ignore.clone() };
    let margin = args.margin.unwrap_or(DEFAULT_MARGIN);
    let mut record = import::gather(&args.sides, &args.table.columns(), &pairing, margin)?;
    record.plan.origin = Some(Origin::of_this_process(None, None));
    args.showing.show(record)
}
