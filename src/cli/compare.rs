//! `abperf compare`.

use std::path::PathBuf;

use anyhow::Result;

use super::output::Status;
use super::read::TableArgs;
use super::report::Showing;
use crate::import;
use crate::plan::{Origin, Secrets};
use crate::worker;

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
pub struct CompareArgs {
    /// A file or folder for each side, or one file that names its variants
    #[arg(value_name = "SIDE", required = true)]
    sides: Vec<PathBuf>,
    /// Parameters that are the change to be judged, though they alter the work itself
    #[arg(long, value_name = "PARAMETERS", value_delimiter = ',')]
    ignore: Vec<String>,
    #[command(flatten)]
    showing: Showing,
    #[command(flatten)]
    table: TableArgs,
}

pub fn run(args: &CompareArgs) -> Result<Status> {
    let columns = args.table.columns();
    let mut record = import::gather(&args.sides, &columns, &worker::catalogue(), &args.ignore)?;
    if record.plan.is_imported() {
        let origin = Origin::of_this_process(None, None);
        record.plan.origin = Some(origin.scrubbed(&Secrets::default()));
    }
    args.showing.show(record, !columns.metrics.is_empty())
}
