//! The logs that a job replays: which files they name, and whether they write.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::jobs::FioJob;
use crate::facts::Storage;

/// From `linux/blktrace_api.h`. The magic number's last byte is a version.
const BLKTRACE_MAGIC: u32 = 0x6561_7400;
const BLKTRACE_RECORD: usize = 48;
const WRITE: u32 = 1 << 17;
const NOTIFY: u32 = 1 << 26;
const DISCARD: u32 = 1 << 29;

pub struct Trace {
    pub path: PathBuf,
    /// The files as a text log spells them, or the devices of a blktrace.
    pub names: BTreeSet<String>,
    pub writes: bool,
    /// Which word of a line is the file's name, in a text log.
    column: Option<usize>,
}

impl Trace {
    pub fn read(path: &Path, job: &FioJob) -> Result<Self> {
        let read = || {
            let mut trace = Self { path: path.canonicalize()?, names: BTreeSet::new(), writes: false, column: None };
            // A pipe or a socket can be read only once, and may hold anything.
            if !trace.path.is_file() {
                return Ok(Self { writes: true, ..trace });
            }
            let skipped: Vec<&str> = job.get("replay_skip").unwrap_or_default().split(',').collect();
            let mut log = BufReader::new(File::open(path)?);
            match log.fill_buf()? {
                start if start.starts_with(b"fio version 2 iolog") => trace.read_text(log, 0, &skipped)?,
                start if start.starts_with(b"fio version 3 iolog") => trace.read_text(log, 1, &skipped)?,
                _ => trace.read_blktrace(log, &skipped)?,
            }
            anyhow::Ok(trace)
        };
        read().with_context(|| format!("cannot read the log {}", path.display()))
    }

    fn read_text(&mut self, log: impl BufRead, column: usize, skipped: &[&str]) -> Result<()> {
        self.column = Some(column);
        for line in log.lines().skip(1) {
            let line = line?;
            let mut words = line.split_ascii_whitespace().skip(column);
            match (words.next(), words.next()) {
                (Some(name), Some("add")) => _ = self.names.insert(name.into()),
                (_, Some(action @ ("write" | "trim"))) => self.writes |= !skipped.contains(&action),
                _ => {}
            }
        }
        Ok(())
    }

    fn read_blktrace(&mut self, mut log: impl Read, skipped: &[&str]) -> Result<()> {
        let mut record = [0; BLKTRACE_RECORD];
        let mut devices = BTreeSet::new();
        while log.read_exact(&mut record).is_ok() {
            // A trace has the byte order of the machine that recorded it.
            let word = |order: fn([u8; 4]) -> u32, at: usize| order([0, 1, 2, 3].map(|byte| record[at + byte]));
            let orders: [fn([u8; 4]) -> u32; 2] = [u32::from_le_bytes, u32::from_be_bytes];
            let order = orders.into_iter().find(|order| word(*order, 0) & !0xFF == BLKTRACE_MAGIC);
            let order = order.context("it is neither an iolog of version 2 or 3 nor a blktrace")?;
            let action = word(order, 28);
            if action & NOTIFY == 0 {
                devices.insert(word(order, 36));
                let kind = if action & DISCARD != 0 { "trim" } else { "write" };
                self.writes |= action & (WRITE | DISCARD) != 0 && !skipped.contains(&kind);
            }
            let halves = order([record[46], record[47], record[46], record[47]]);
            io::copy(&mut log.by_ref().take(u64::from(halves & 0xFFFF)), &mut io::sink())?;
        }
        // fio looks each device up by its number. If this machine lacks one, fio reports that itself.
        let sysfs =
            |device: u32| Storage::sysfs(nix::sys::stat::makedev((device >> 20).into(), (device & 0xF_FFFF).into()));
        let name = |sysfs: PathBuf| Some(format!("/dev/{}", sysfs.file_name()?.to_str()?.replace('!', "/")));
        self.names = devices.into_iter().filter_map(sysfs).filter_map(name).collect();
        Ok(())
    }

    /// Whether the log is text, so that its files can be given other names.
    pub fn is_text(&self) -> bool {
        self.column.is_some()
    }

    /// Writes a copy of a text log in which files have the names that `renamed` gives them.
    pub fn copy(&self, to: &Path, renamed: &BTreeMap<&str, String>) -> Result<()> {
        let mut copy = BufWriter::new(File::create_new(to)?);
        for (number, line) in BufReader::new(File::open(&self.path)?).lines().enumerate() {
            let line = line?;
            let mut words: Vec<&str> = line.split_ascii_whitespace().collect();
            if let Some(word) = self.column.filter(|_| number > 0).and_then(|column| words.get_mut(column)) {
                *word = renamed.get(word).map_or(*word, String::as_str);
            }
            writeln!(copy, "{}", words.join(" "))?;
        }
        Ok(copy.flush()?)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn empty() -> Trace {
        Trace { path: PathBuf::new(), names: BTreeSet::new(), writes: false, column: None }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_blktrace_writes_if_any_request_does(
            requests in prop::collection::vec((prop::sample::select(vec![1 << 16, WRITE, DISCARD, NOTIFY | WRITE]), 0u16..300), 1..6),
            is_big_endian: bool,
        ) {
            let mut bytes = Vec::new();
            for (action, extra) in &requests {
                let order = if is_big_endian { u32::to_be_bytes } else { u32::to_le_bytes };
                bytes.extend([BLKTRACE_MAGIC | 7, 0, 0, 0, 0, 0, 4096, *action, 0, 0, 0].map(order).concat());
                bytes.extend([[0; 2], if is_big_endian { extra.to_be_bytes() } else { extra.to_le_bytes() }].concat());
                bytes.extend(vec![0xFF; usize::from(*extra)]);
            }
            let mut trace = empty();
            trace.read_blktrace(&bytes[..], &[]).unwrap();
            prop_assert_eq!(trace.writes, requests.iter().any(|(action, _)| [WRITE, DISCARD].contains(action)));
        }

        #[test]
        fn a_text_log_names_what_it_adds_even_if_that_looks_like_an_action(
            names in prop::collection::btree_set("add|write|read|[a-z/.#]{1,8}", 1..5),
            action in "read|write|trim|sync",
            column in 0usize..2,
        ) {
            let time = ["", "17 "][column];
            let lines = names.iter().map(|name| format!("{time}{name} add\r\n{time}{name}\t{action} 0 4096\n"));
            let mut trace = empty();
            trace.read_text(format!("fio version\n{}", String::from_iter(lines)).as_bytes(), column, &["trim"]).unwrap();
            prop_assert_eq!((trace.names, trace.writes), (names, action == "write"));
        }
    }
}
