//! `abperf read`.

use std::path::PathBuf;

use anyhow::Result;

use super::output::{self, Status};
use crate::import::{self, Columns};
use crate::report::{self, Format};
use crate::units::Direction;
use crate::worker;

const EXAMPLES: &str = "\
Examples:
  abperf read fio.json
  fio job.fio | abperf read /dev/stdin --format json";

/// Show what abperf understands of another tool's output
#[derive(clap::Args)]
#[command(after_help = format!("The tool is recognised from the content: {}.\n\n{EXAMPLES}", import::known_formats()))]
pub struct ReadArgs {
    /// The tool's output, which may hold many runs and other lines
    file: PathBuf,
    /// How to print it
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    table: TableArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Decimal {
    Point,
    Comma,
}

#[derive(clap::Args)]
#[command(next_help_heading = "For tables")]
pub struct TableArgs {
    /// The columns that tell one cell from another
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    by: Option<Vec<String>>,
    /// The columns to compare; for `compare` of other results, the one metric that decides the verdicts
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    metric: Vec<String>,
    /// More of the metric is better
    #[arg(long, conflicts_with = "lower_is_better")]
    higher_is_better: bool,
    /// Less of the metric is better
    #[arg(long)]
    lower_is_better: bool,
    /// The decimal mark, where the numbers do not show it
    #[arg(long, value_enum, value_name = "MARK")]
    decimal: Option<Decimal>,
}

impl TableArgs {
    pub fn columns(&self) -> Columns {
        let lower = self.lower_is_better.then_some(Direction::Lower);
        Columns {
            by: self.by.clone(),
            metrics: self.metric.clone(),
            direction: self.higher_is_better.then_some(Direction::Higher).or(lower),
            decimal: self.decimal.map(|mark| if let Decimal::Comma = mark { ',' } else { '.' }),
        }
    }
}

pub fn run(args: &ReadArgs) -> Result<Status> {
    let reading = import::read(&args.file, &args.table.columns(), &worker::catalogue())?.scrubbed();
    let status = if reading.has_failure() { Status::Failed } else { Status::Done };
    Ok(output::print(report::render_reading(&reading, args.format)?, status))
}
