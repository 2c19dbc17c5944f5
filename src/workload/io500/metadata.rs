//! The mdtest phases and find: empty files in a directory for each process, or small ones in one directory.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::quota::Quota;
use super::{Assignment, Dataset, Io500Process, PhaseAction};
use crate::workload::{Meter, content};

/// What find looks for in a name. Files are numbered from 101, so that even one file has it.
const WANTED: &str = "01";
const FIRST: u64 = 101;

pub fn directory(process: &Io500Process, data: Dataset, owner: usize) -> PathBuf {
    process.root.join(if data == Dataset::EasyFiles { format!("mdtest-easy/{owner}") } else { "mdtest-hard".into() })
}

fn prefix(owner: usize) -> String {
    format!("file.mdtest.{owner}.")
}

pub fn run(work: &Assignment, quota: &mut Quota, buffer: &mut [u8], meter: &mut Meter) -> Result<()> {
    let mut path = directory(work.process, work.data, work.owner).join(prefix(work.owner)).into_os_string().into_vec();
    let length = path.len();
    while let Some(number) = quota.take(meter) {
        path.truncate(length);
        write!(path, "{}", FIRST + number)?;
        let (path, address) = (OsStr::from_bytes(&path), number * 4096);
        match work.action {
            PhaseAction::Write => {
                content::stamp(buffer, work.owner, address);
                File::create_new(path).and_then(|mut file| file.write_all(buffer)).context("cannot create a file")?;
            }
            PhaseAction::Read => {
                File::open(path).and_then(|mut file| file.read_exact(buffer)).context("cannot read a file")?;
                ensure!(content::is_genuine(buffer, work.owner, address), "the bytes read are not the bytes written");
            }
            PhaseAction::Stat => {
                let found = nix::sys::stat::stat(path).context("cannot stat a file")?.st_size;
                ensure!(found as usize == buffer.len(), "a file has {found} bytes, not the {} written", buffer.len());
            }
            _ => fs::remove_file(path).context("cannot delete a file")?,
        }
        meter.lap(0, 0);
    }
    Ok(())
}

/// Makes the file that find compares times with, and waits until a new file would be newer.
pub fn make_timestamp(process: &Io500Process) -> Result<()> {
    let touch = |name: &str| {
        let path = process.root.join(name);
        fs::write(&path, "x").and_then(|()| path.metadata()?.modified()).context("cannot make the timestamp file")
    };
    let stamp = touch("timestamp")?;
    // The kernel's clock for files ticks every few milliseconds, and a filesystem may keep only seconds.
    std::thread::sleep(Duration::from_millis(11));
    while touch("later")? <= stamp {
        std::thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}

/// Each process scans its own directory, and the first also the shared one. Only a file whose name
/// matches is looked at, as in pfind.
pub fn find(process: &Io500Process, meter: &mut Meter) -> Result<()> {
    let stamp = process.root.join("timestamp").metadata()?.modified()?;
    let (mut matches, scans_shared) = (0, process.rank == 0);
    for data in [Dataset::EasyFiles].into_iter().chain(scans_shared.then_some(Dataset::HardFiles)) {
        for entry in fs::read_dir(directory(process, data, process.rank)).context("cannot list a directory")? {
            let entry = entry.context("cannot list a directory")?;
            if entry.file_name().as_bytes().windows(WANTED.len()).any(|part| part == WANTED.as_bytes()) {
                let file = entry.metadata().context("cannot stat a file")?;
                matches += usize::from(file.len() == Dataset::HardFiles.unit() && file.modified()? > stamp);
            }
            meter.lap(0, 0);
        }
    }
    let expected = |owner: usize| {
        let numbers = FIRST..FIRST + process.progress.written(Dataset::HardFiles, owner).load(Relaxed);
        numbers.filter(|number| format!("{}{number}", prefix(owner)).contains(WANTED)).count()
    };
    let expected: usize = if scans_shared { (0..process.processes).map(expected).sum() } else { 0 };
    ensure!(matches == expected, "it matched {matches} files, and should have matched {expected}");
    Ok(())
}
