//! Each filesystem's reads and writes, as sequential, random and page I/O, and its calls on names.

mod calls;
mod mounts;
mod rows;

use anyhow::Result;

use self::mounts::Mounts;
pub use self::rows::IoSample;
use self::rows::{ByFile, ByProcess, FilesystemRow, NoteRow};
use super::observer::{Observer, Watchable};
use super::probe::{EventTally, Probe, Tallies, TallyKey};
use super::scope::{ProcessScope, ScopeFlags};

#[derive(clap::Args)]
pub struct IoFlags {
    /// Split each filesystem further
    #[arg(long, value_enum, value_delimiter = ',')]
    by: Vec<SplitBy>,
    #[command(flatten)]
    scope: ScopeFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum SplitBy {
    Process,
    File,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Split {
    pub by_process: bool,
    pub by_file: bool,
}

pub struct Io {
    probe: Probe,
    mounts: Mounts,
    split: Split,
    /// Whether the kernel has the tracepoints for reads and for writes through mappings, and for io_uring.
    sees_pages: [bool; 2],
    sees_rings: bool,
}

impl Io {
    pub fn start(scope: &ProcessScope, split: Split) -> Result<Self> {
        let [by_process, by_file] = [split.by_process, split.by_file].map(|is_on| u32::from(is_on).to_ne_bytes());
        let page_bytes = (procfs::page_size() as u32).to_ne_bytes();
        let globals = [
            ("page_bytes", &page_bytes[..]),
            ("calls", &calls::table()[..]),
            ("by_process", &by_process),
            ("by_file", &by_file),
        ];
        let mut probe = Probe::load(aya::include_bytes_aligned!("probe.o"), scope, &globals)?;
        let mut mounts = Mounts::default();
        probe.totals.has_files = true;
        mounts.refresh(&mut probe)?;
        let sees_rings = probe.attach_if_there(&["io_uring_submit_req"])?;
        let sees_pages = [
            probe.attach_if_there(&["mm_filemap_fault", "mm_filemap_map_pages"])?,
            probe.attach_if_there(&["writeback_dirty_folio"])?,
        ];
        probe.attach(&["sys_exit"])?;
        Ok(Self { probe, mounts, split, sees_pages, sees_rings })
    }

    /// `counts` are in the order of the probe's kinds.
    fn row(&self, key: &TallyKey, counts: [EventTally; 12]) -> FilesystemRow {
        let [sequential_read, sequential_write, random_read, random_write, page_read, page_write, calls @ ..] = counts;
        let [lookups, directory_reads, attribute_calls, creates, removes, renames] = calls.map(|tally| tally.count);
        let page_read = self.sees_pages[0].then_some(page_read);
        let page_write = self.sees_pages[1].then_some(page_write);
        let (mount, filesystem) = self.mounts.name(key.a);
        let (pid, command) = key.process();
        let inode = Some(key.c).filter(|inode| *inode > 0);
        FilesystemRow {
            mount,
            filesystem,
            device: format!("{}:{}", key.a >> 20, key.a & 0xF_FFFF),
            process: self.split.by_process.then_some(ByProcess { pid, command }),
            file: self.split.by_file.then(|| ByFile { file: inode.map(|_| key.name()), inode }),
            sequential_reads: sequential_read.count,
            sequential_read_bytes: sequential_read.sum,
            sequential_writes: sequential_write.count,
            sequential_write_bytes: sequential_write.sum,
            random_reads: random_read.count,
            random_read_bytes: random_read.sum,
            random_writes: random_write.count,
            random_write_bytes: random_write.sum,
            page_reads: page_read.map(|tally| tally.count),
            page_read_bytes: page_read.map(|tally| tally.sum),
            page_writes: page_write.map(|tally| tally.count),
            page_write_bytes: page_write.map(|tally| tally.sum),
            lookups,
            directory_reads,
            attribute_calls,
            creates,
            removes,
            renames,
        }
    }

    fn sample_of(&self, tallies: &Tallies) -> IoSample {
        let groups = tallies.by(
            |key| Some(key.without_kind()),
            |counts: &mut [EventTally; 12], key, tally| counts[usize::from(key.kind)] += tally,
        );
        let mut groups = Vec::from_iter(groups);
        groups.sort_by_key(|(_, counts)| std::cmp::Reverse(counts.iter().map(|tally| tally.count).sum::<u64>()));
        IoSample {
            filesystems: groups.into_iter().map(|(key, counts)| self.row(&key, counts)).collect(),
            lost: tallies.lost(),
            note: (!self.sees_rings).then_some(NoteRow { text: "io_uring is not counted: that needs Linux 6.4" }),
        }
    }
}

impl Watchable for Io {
    const NAME: &str = "io";
    const ABOUT: &str = "Each filesystem's sequential, random and page I/O, and its calls on names";
    type Flags = IoFlags;

    fn scope(flags: &IoFlags, has_command: bool) -> Result<ProcessScope> {
        flags.scope.scope(has_command)
    }

    fn from_flags(IoFlags { by, .. }: &IoFlags, scope: &ProcessScope) -> Result<Self> {
        Self::start(scope, Split { by_process: by.contains(&SplitBy::Process), by_file: by.contains(&SplitBy::File) })
    }
}

impl Observer for Io {
    type Sample = IoSample;

    fn sample(&mut self, _seconds: f64) -> Result<IoSample> {
        let tallies = self.probe.drain()?;
        self.mounts.refresh(&mut self.probe)?;
        Ok(self.sample_of(&tallies))
    }

    fn totals(&self, _seconds: f64) -> IoSample {
        self.sample_of(&self.probe.totals)
    }
}
