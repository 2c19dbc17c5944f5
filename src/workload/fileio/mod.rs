//! `fileio`: reads and writes of files that were written in advance.

mod deferred;
mod files;
mod keys;
mod libaio;
mod pattern;
mod proof;
mod psync;
mod queued;
mod request;
mod uring;

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use anyhow::Result;

use self::files::{DataFiles, Layout};
use self::keys::{
    BATCH, BLOCK, COLD, DEPTH, DIRECT, ENGINE, FILES, KEYS, MODE, READS, REGIONS, SIZE, SYNC_EVERY, is_random,
    read_share, starts_cached,
};
use self::pattern::Pattern;
use self::proof::IoEvidence;
use super::deferred::DeferredWork;
use super::{Findings, Lane, Needs, Prepared, TrialContext, Workload};
use crate::facts::{self, Storage};
use crate::plan::scheduling::STEADY;
use crate::plan::{Conflict, Declaration, Entry, Keys, Phase};
use crate::protocol::Traits;
use crate::setting;
use crate::units::{Metric, spell_size};
use crate::workload::THREADS;

pub struct FileIo;

impl Entry for FileIo {
    fn name(&self) -> &'static str {
        "fileio"
    }

    fn about(&self) -> &'static str {
        "Sequential, random and mixed reads and writes"
    }

    fn keys(&self) -> &'static [Declaration] {
        KEYS
    }

    fn check(&self, keys: &Keys) -> Result<(), Conflict> {
        let (depth, batch, threads) = (keys.number(DEPTH), keys.number(BATCH), keys.number(THREADS));
        let layout = Layout::of(keys);
        let (size, block) = (spell_size(keys.number(SIZE)), spell_size(layout.block));
        let mixed = matches!(keys.text(MODE), "readwrite" | "randrw");
        let direct = keys.is_on(DIRECT);
        let rules = [
            (
                depth == 1 || keys.text(ENGINE) != "psync",
                DEPTH.name(),
                "psync has one request in flight; for more, set engine=libaio or engine=io_uring".into(),
            ),
            (batch <= depth, BATCH.name(), format!("a batch of {batch} does not fit a depth of {depth}")),
            (
                layout.blocks() >= threads.max(1),
                SIZE.name(),
                format!("size={size} does not give every file and every thread a block of {block}"),
            ),
            (
                !direct || layout.block.is_multiple_of(512),
                BLOCK.name(),
                "direct I/O needs a multiple of 512 bytes".into(),
            ),
            (!direct || !keys.is_on(COLD), COLD.name(), "direct I/O does not use the page cache".into()),
            (mixed || !keys.has(READS), READS.name(), "it applies only to mode=readwrite or mode=randrw".into()),
            (
                is_random(keys) || keys.is_on(REGIONS) || !keys.has(REGIONS),
                REGIONS.name(),
                "sequential threads always keep to their own regions".into(),
            ),
            (threads * layout.files <= 65_536, FILES.name(), "threads times files is past the limit of 65536".into()),
        ];
        rules
            .into_iter()
            .try_for_each(|(holds, key, problem): (_, _, String)| Conflict::named_unless(holds, key, problem))
    }

    fn phases(&self, variants: &[Keys]) -> Result<Vec<Phase>> {
        let same_block = variants.iter().all(|keys| keys.number(BLOCK) == variants[0].number(BLOCK));
        Ok(vec![Phase::new("", if same_block { Metric::operations() } else { Metric::bandwidth() })])
    }
}

impl Workload for FileIo {
    fn needs(&self, keys: &Keys, storage: &Storage) -> Result<Needs> {
        let layout = Layout::of(keys);
        let (depth, threads, direct) = (keys.number(DEPTH), keys.number(THREADS), keys.is_on(DIRECT));
        let on_device = !storage.in_memory();
        if let Some(why) = storage.why_not_cold().filter(|_| keys.is_on(COLD)) {
            anyhow::bail!("cold=true cannot work on {why}");
        }
        let writes = on_device && (read_share(keys) < 1.0 || keys.number(SYNC_EVERY) > 0);
        let reads_ahead = on_device && !direct && (keys.is_on(COLD) || !files::fit_in_memory(layout)?);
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
        let work = deferred::work(keys, storage)?.unwrap_or_default();
        let is_gauged = !work.gauges.is_empty() && keys.switch(STEADY) != Some(false);
        // The trial's own settings are not yet in force here, and may lower the limits.
        let has_gauges = is_gauged || work.out_of_reach.is_some() && setting::may_limit_page_cache(keys);
        Ok(Needs {
            traits: Traits {
                unsafe_to_slice: hazards.iter().find(|(holds, _)| *holds).map(|(_, why)| (*why).into()),
                writes,
                syncs_at_end: writes && !direct && !is_gauged,
                has_gauges,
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
        facts::allow_open_files((keys.number(THREADS) + 1) * (keys.number(FILES) + 1))?;
        let files = DataFiles::open(context.dir, keys)?;
        if keys.is_on(COLD) {
            files.drop_cache(0..files.layout.blocks())?;
        }
        Ok(Box::new(FileIoTrial {
            keys: keys.clone(),
            dir: context.dir.to_owned(),
            seed: context.seed,
            evidence: IoEvidence::start(context.dir)?,
            files,
            has_whole_cycles: OnceLock::new(),
        }))
    }
}

struct FileIoTrial {
    keys: Keys,
    dir: std::path::PathBuf,
    seed: u64,
    evidence: IoEvidence,
    files: DataFiles,
    /// It is set only in a trial that has a gauge.
    has_whole_cycles: OnceLock<bool>,
}

impl Prepared for FileIoTrial {
    fn lanes(&self, _phase: &str) -> usize {
        self.keys.number(THREADS) as usize
    }

    fn lane(&self, _phase: &str, index: usize) -> Result<Box<dyn Lane + '_>> {
        let files = DataFiles::open(&self.dir, &self.keys)?;
        let pattern = Pattern::new(&self.keys, index as u64, self.seed, Arc::clone(&self.evidence.requested));
        let (depth, batch) = (self.keys.number(DEPTH) as usize, self.keys.number(BATCH) as usize);
        Ok(match self.keys.text(ENGINE) {
            "libaio" => Box::new(queued::Queued::new(libaio::Aio::new(depth)?, files, pattern, depth, batch)?),
            "io_uring" => Box::new(queued::Queued::new(uring::Uring::new(depth)?, files, pattern, depth, batch)?),
            _ => Box::new(psync::Psync::new(files, pattern)?),
        })
    }

    fn deferred(&self, _phase: &str) -> Result<Option<DeferredWork>> {
        deferred::work(&self.keys, &Storage::of(&self.dir)?)
    }

    fn end_cycles(&self, are_whole: bool) {
        self.has_whole_cycles.get_or_init(|| are_whole);
    }

    /// With a gauge, the final sync is no part of the time: it is not owed after whole cycles, and otherwise is the debt.
    fn findings(&self, _phase: &str) -> Result<Findings> {
        let Some(&are_whole) = self.has_whole_cycles.get() else { return Ok(Findings::default()) };
        let began = Instant::now();
        self.files.sync()?;
        Ok(Findings { debt: (!are_whole).then(|| began.elapsed().as_secs_f64()), ..Findings::default() })
    }

    fn verify(&self, _phase: &str) -> Result<Vec<String>> {
        self.evidence.prove(&self.keys, &self.files)
    }

    fn flush(&self, _phase: &str) -> Result<bool> {
        let counts = read_share(&self.keys) < 1.0 && self.has_whole_cycles.get().is_none();
        if counts {
            self.files.sync()?;
        }
        Ok(counts)
    }
}
