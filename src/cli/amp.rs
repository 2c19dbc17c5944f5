//! `abperf amp`.

use anyhow::{Result, ensure};

use super::output::{self, Status};
use crate::analysis::Model;
use crate::plan::parse_margin;
use crate::report::{self, Format};
use crate::units::{parse_count, parse_size};

const EXAMPLES: &str = "\
Examples:
  abperf amp --rows 1_000_000_000 --key 16 --value 200
  The table of the oltp workload, in InnoDB's pages:
    abperf amp --rows 4_000_000 --key 4 --value 182 --page 16k";

/// Estimate the read, write, space and cache amplification of index structures
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct AmpArgs {
    /// How many rows there are
    #[arg(long, value_name = "N", default_value = "1_000_000_000", value_parser = parse_count)]
    rows: u64,
    /// Bytes in a key
    #[arg(long, value_name = "SIZE", default_value = "16", value_parser = parse_size)]
    key: u64,
    /// Bytes in the rest of a row
    #[arg(long, value_name = "SIZE", default_value = "112", value_parser = parse_size)]
    value: u64,
    /// Bytes in a page, or in an LSM's block
    #[arg(long, value_name = "SIZE", default_value = "16k", value_parser = parse_size)]
    page: u64,
    /// How full pages are: 69% after random inserts, about 90% after sorted ones
    #[arg(long, value_name = "PERCENT", default_value = "69%", value_parser = parse_margin)]
    fill: f64,
    /// The size of an LSM's write buffer
    #[arg(long, value_name = "SIZE", default_value = "64m", value_parser = parse_size)]
    memtable: u64,
    /// The most that an LSM grows from level to level
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(2..=1000))]
    fanout: u32,
    /// Bits of bloom filter for each key
    #[arg(long, value_name = "N", default_value_t = 10)]
    bloom_bits: u8,
    /// The share of a log segment that is live when it is collected
    #[arg(long, value_name = "PERCENT", default_value = "70%", value_parser = parse_margin)]
    live: f64,
    /// How to print the estimates
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(args: &AmpArgs) -> Result<Status> {
    for (flag, size) in [("rows", args.rows), ("key", args.key), ("memtable", args.memtable)] {
        ensure!(size > 0, "--{flag} must be more than zero");
    }
    ensure!(
        args.page >= 2 * (args.key + 8),
        "--page {} cannot hold two keys of {} bytes with their pointers",
        args.page,
        args.key
    );
    let [rows, key, value, page, memtable] =
        [args.rows, args.key, args.value, args.page, args.memtable].map(|size| size as f64);
    let fanout = args.fanout.into();
    let bloom_bits = args.bloom_bits.into();
    let model = Model { rows, key, value, page, fill: args.fill, memtable, fanout, bloom_bits, live: args.live };
    Ok(output::print(report::render_estimates(&model, args.format)?, Status::Done))
}
