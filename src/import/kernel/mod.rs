//! Reads the benchmarks of the scheduler, memory and filesystems.

mod dbench;
mod fs_mark;
mod hackbench;
mod perf_bench;
mod schbench;
mod stress_ng;
mod will_it_scale;

use super::{Reader, Run};
use crate::units::{Basis, Metric};

pub static READERS: &[(&str, Reader)] = &[
    ("stress-ng", stress_ng::read),
    ("hackbench", hackbench::read),
    ("perf bench", perf_bench::read),
    ("schbench", schbench::read),
    ("will-it-scale", will_it_scale::read),
    ("fs_mark", fs_mark::read),
    ("dbench", dbench::read),
];

/// Gives `run` the time that its tool measured for a fixed amount of work.
fn add_time(run: &mut Run, seconds: f64) {
    run.seconds = Some(seconds);
    run.add(Metric::time("time").with_work("run", Basis::SelfTimed), Some(seconds));
    if seconds == 0.0 {
        run.invalid.get_or_insert_with(|| "its time rounds to zero; give it more loops with -l".into());
    }
}
