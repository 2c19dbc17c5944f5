//! `fileio`: reads and writes of files that were written in advance.

mod files;
mod libaio;
mod pattern;
mod proof;
mod psync;
mod queued;
mod uring;

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use self::files::{Files, Layout};
use self::pattern::Pattern;
use self::proof::Evidence;
use super::{DIR, Lane, Needs, Prepared, TrialContext, Workload, content, threads};
use crate::facts::{self, Storage};
use crate::plan::{Conflict, Entry, Key, Keys, Kind, Phase};
use crate::protocol::Traits;
use crate::units::{Metric, spell_size};

const KINDS: &[&str] = &["read", "write", "fsync"];
const READ: usize = 0;
const WRITE: usize = 1;
const FSYNC: usize = 2;

const MODES: &[&str] = &["read", "write", "readwrite", "randread", "randwrite", "randrw"];

const KEYS: &[Key] = &[
    DIR,
    Key::new("mode", Kind::Choice(MODES), "Sequential or random; reads, writes or both").default("randread"),
    Key::new("block", Kind::Size(1, 1 << 30), "Bytes in each request").default("4k"),
    Key::new("size", Kind::Size(1, 1 << 50), "Bytes in all the files together").default("64m"),
    Key::new("files", Kind::Count(1, 4096), "How many files share `size`").default("1"),
    threads("Threads, each with its own descriptors and queue"),
    Key::new("regions", Kind::Switch, "Keep each thread's random requests to its own share of the data"),
    Key::new("reads", Kind::Percent, "The share of reads in a mixed mode; half if not given"),
    Key::new("engine", Kind::Choice(&["psync", "libaio", "io_uring"]), "How requests are made").default("psync"),
    Key::new("depth", Kind::Count(1, 16_384), "Requests that each thread keeps in flight").default("1"),
    Key::new("batch", Kind::Count(1, 16_384), "The most requests submitted in one system call").default("1"),
    Key::new("direct", Kind::Switch, "Bypass the page cache with O_DIRECT").default("false"),
    Key::new("cold", Kind::Switch, "Drop the files from the page cache before each pass over them"),
    Key::new("fsync", Kind::Count(0, 1 << 32), "Sync every file after this many requests; 0 for never").default("0"),
    Key::new("fdatasync", Kind::Switch, "Sync with fdatasync in place of fsync"),
];

pub struct FileIo;

/// The share of requests that read.
fn read_share(keys: &Keys) -> f64 {
    match keys.text("mode") {
        "read" | "randread" => 1.0,
        "write" | "randwrite" => 0.0,
        _ => keys.percent("reads").unwrap_or(0.5),
    }
}

fn is_random(keys: &Keys) -> bool {
    keys.text("mode").starts_with("rand")
}

/// Whether the files are to be in the page cache when a trial starts.
fn starts_cached(keys: &Keys) -> bool {
    !keys.is_on("direct") && !keys.is_on("cold")
}

impl Entry for FileIo {
    fn name(&self) -> &'static str {
        "fileio"
    }

    fn about(&self) -> &'static str {
        "Sequential, random and mixed reads and writes"
    }

    fn keys(&self) -> &'static [Key] {
        KEYS
    }

    fn check(&self, keys: &Keys) -> Result<(), Conflict> {
        let (depth, batch, threads) = (keys.number("depth"), keys.number("batch"), keys.number("threads"));
        let layout = Layout::of(keys);
        let (size, block) = (spell_size(keys.number("size")), spell_size(layout.block));
        let mixed = matches!(keys.text("mode"), "readwrite" | "randrw");
        let direct = keys.is_on("direct");
        let rules = [
            (
                depth == 1 || keys.text("engine") != "psync",
                "depth",
                "psync has one request in flight; for more, set engine=libaio or engine=io_uring".into(),
            ),
            (batch <= depth, "batch", format!("a batch of {batch} does not fit a depth of {depth}")),
            (
                layout.blocks() >= threads.max(1),
                "size",
                format!("size={size} does not give every file and every thread a block of {block}"),
            ),
            (!direct || layout.block.is_multiple_of(512), "block", "direct I/O needs a multiple of 512 bytes".into()),
            (!direct || !keys.is_on("cold"), "cold", "direct I/O does not use the page cache".into()),
            (mixed || keys.get("reads").is_none(), "reads", "it applies only to mode=readwrite or mode=randrw".into()),
            (
                is_random(keys) || keys.switch("regions") != Some(false),
                "regions",
                "sequential threads always keep to their own regions".into(),
            ),
            (threads * layout.files <= 65_536, "files", "threads times files is past the limit of 65536".into()),
        ];
        rules.into_iter().try_for_each(|(holds, key, problem): (_, _, String)| Conflict::unless(holds, key, problem))
    }

    fn phases(&self, variants: &[Keys]) -> Result<Vec<Phase>> {
        let same_block = variants.iter().all(|keys| keys.get("block") == variants[0].get("block"));
        Ok(vec![Phase::new("", if same_block { Metric::operations() } else { Metric::bandwidth() })])
    }
}

impl Workload for FileIo {
    fn needs(&self, keys: &Keys, storage: &Storage) -> Result<Needs> {
        let layout = Layout::of(keys);
        let (depth, threads, direct) = (keys.number("depth"), keys.number("threads"), keys.is_on("direct"));
        let on_device = !storage.in_memory();
        anyhow::ensure!(
            on_device || !keys.is_on("cold"),
            "cold=true cannot work on {}, which is all cache",
            storage.filesystem
        );
        let writes = on_device && (read_share(keys) < 1.0 || keys.number("fsync") > 0);
        let reads_ahead = on_device && !direct && (keys.is_on("cold") || !files::fit_in_memory(layout)?);
        let hazards = [
            (writes, "it writes to a device"),
            (depth > 1, "it keeps several requests in flight"),
            (reads_ahead, "the kernel reads ahead for it"),
        ];
        let mut notes = Vec::new();
        if proof::is_serial(keys) && !on_device {
            notes.push("in memory, libaio finishes each request as it is submitted, whatever the depth".into());
        }
        let buffers = if (0.0 < read_share(keys)) && (read_share(keys) < 1.0) { 2 } else { 1 };
        Ok(Needs {
            traits: Traits {
                unsafe_to_slice: hazards.iter().find(|(holds, _)| *holds).map(|(_, why)| (*why).into()),
                writes,
                syncs_at_end: writes && !direct,
                notes,
                ..Traits::default()
            },
            processes: 1,
            lanes: threads as usize,
            scratch: true,
            data: Some(format!(
                "{} x {} direct={direct} cached={}",
                layout.files,
                layout.file_size,
                starts_cached(keys)
            )),
            bytes: layout.files * layout.file_size.next_multiple_of(4096),
            files: layout.files,
            memory: threads * depth * layout.block * buffers,
            ..Needs::default()
        })
    }

    fn load(&self, keys: &Keys, dir: &Path, progress: &mut dyn FnMut()) -> Result<()> {
        files::load(dir, Layout::of(keys), starts_cached(keys), progress)
    }

    fn prepare(&self, context: &TrialContext, _progress: &mut dyn FnMut()) -> Result<Box<dyn Prepared>> {
        let keys = context.keys;
        facts::allow_open_files((keys.number("threads") + 1) * (keys.number("files") + 1))?;
        let files = Files::open(context.dir, keys)?;
        if keys.is_on("cold") {
            files.drop_cache(0..files.layout.blocks())?;
        }
        Ok(Box::new(Trial {
            keys: keys.clone(),
            dir: context.dir.to_owned(),
            seed: context.seed,
            evidence: Evidence::start(context.dir)?,
            files,
        }))
    }
}

struct Trial {
    keys: Keys,
    dir: std::path::PathBuf,
    seed: u64,
    evidence: Evidence,
    files: Files,
}

impl Prepared for Trial {
    fn lanes(&self, _phase: &str) -> usize {
        self.keys.number("threads") as usize
    }

    fn lane(&self, _phase: &str, index: usize) -> Result<Box<dyn Lane + '_>> {
        let files = Files::open(&self.dir, &self.keys)?;
        let pattern = Pattern::new(&self.keys, index as u64, self.seed, Arc::clone(&self.evidence.asked));
        let (depth, batch) = (self.keys.number("depth") as usize, self.keys.number("batch") as usize);
        Ok(match self.keys.text("engine") {
            "libaio" => Box::new(queued::Queued::new(libaio::Aio::new(depth)?, files, pattern, depth, batch)?),
            "io_uring" => Box::new(queued::Queued::new(uring::Uring::new(depth)?, files, pattern, depth, batch)?),
            _ => Box::new(psync::Psync::new(files, pattern)?),
        })
    }

    fn verify(&self, _phase: &str) -> Result<Vec<String>> {
        self.evidence.weigh(&self.keys, &self.files)
    }

    fn flush(&self, _phase: &str) -> Result<bool> {
        let writes = read_share(&self.keys) < 1.0;
        if writes {
            self.files.sync()?;
        }
        Ok(writes)
    }
}
