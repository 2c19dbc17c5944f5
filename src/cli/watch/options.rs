//! The arguments that every observer takes.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Result, ensure};

const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum WatchFormat {
    #[default]
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct Timing {
    /// The time between samples, in seconds or as in 100ms [default: 1; with a command, only the totals]
    #[arg(value_parser = parse_interval)]
    pub interval: Option<Duration>,
    /// How many samples
    #[arg(value_parser = clap::value_parser!(u64).range(1..), conflicts_with = "command")]
    pub count: Option<u64>,
    /// Run this, and watch until it ends
    #[arg(last = true)]
    pub command: Vec<OsString>,
}

impl Timing {
    pub fn has_command(&self) -> bool {
        !self.command.is_empty()
    }
}

fn parse_interval(text: &str) -> Result<Duration> {
    let with_unit = if text.parse::<f64>().is_ok() { format!("{text}s") } else { text.into() };
    let interval = crate::units::parse_duration(&with_unit)?;
    ensure!(interval >= SHORTEST_INTERVAL, "the shortest interval is 10ms");
    Ok(interval)
}
