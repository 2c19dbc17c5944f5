//! The ior phases: a file for each process in large transfers, or one file in small interleaved records.

use std::fs::File;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, ensure};

use super::quota::Quota;
use super::{Assignment, Dataset, PhaseAction};
use crate::workload::{Meter, content};

/// Runs one process's part of an ior phase. Opening, syncing and closing count in the time, as they do in IOR.
pub fn run(work: &Assignment, quota: &mut Quota, buffer: &mut [u8], meter: &mut Meter) -> Result<()> {
    let (Assignment { process, owner, .. }, is_writing) = (*work, work.action == PhaseAction::Write);
    let (name, first, stride) = match work.data {
        Dataset::EasyBytes => (format!("ior-easy.{owner}"), 0, 1),
        _ => ("ior-hard".into(), owner as u64, process.processes as u64),
    };
    let file = File::options().read(!is_writing).write(is_writing).create(is_writing).open(process.root.join(name));
    let file = file.context("cannot open a file")?;
    meter.skip();
    while let Some(number) = quota.take(meter) {
        let offset = (first + number * stride) * buffer.len() as u64;
        if is_writing {
            content::stamp(buffer, owner, offset);
            file.write_all_at(buffer, offset).context("a write failed")?;
        } else {
            file.read_exact_at(buffer, offset).context("a read failed")?;
            ensure!(content::is_genuine(buffer, owner, offset), "the bytes read at {offset} are not the bytes written");
        }
        meter.lap(0, buffer.len());
    }
    if is_writing {
        file.sync_all().context("a sync failed")?;
        meter.lap_overhead(1);
    }
    drop(file);
    meter.skip();
    Ok(())
}
