//! `metadata`: md-workbench's cycle. Each step stats, reads and deletes the oldest object in one
//! neighbour's directory, and creates one in the other's, so that the working set stays constant.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::commits::JournalCommits;
use super::deferred::DeferredWork;
use super::shared_counters::SharedCounters;
use super::{DIR, Findings, Lane, Meter, Needs, Prepared, TrialContext, Workload};
use crate::facts::Storage;
use crate::plan::{Declaration, Entry, Key, Keys, declarations};
use crate::protocol::Traits;
use crate::setting::FS;
use crate::workload::THREADS;

const KINDS: &[&str] = &["stat", "read", "delete", "create"];
const STAT: usize = 0;
const READ: usize = 1;
const DELETE: usize = 2;
const CREATE: usize = 3;

const SIZE: Key<u64> = Key::size("size", 0..=1 << 30, "Bytes in each object").or("3901").amount();
const OBJECTS: Key<u64> =
    Key::count("objects", 1..=100_000_000, "Objects made in advance for each process").or("1000").amount();
const KEYS: &[Declaration] = declarations![DIR, THREADS.help("Processes, each with its own directory"), SIZE, OBJECTS];

pub struct Metadata;

impl Entry for Metadata {
    fn name(&self) -> &'static str {
        "metadata"
    }

    fn about(&self) -> &'static str {
        "A cycle of stat, read, delete and create on small files"
    }

    fn keys(&self) -> &'static [Declaration] {
        KEYS
    }
}

impl Workload for Metadata {
    fn needs(&self, keys: &Keys, storage: &Storage) -> Result<Needs> {
        let (processes, size) = (keys.number(THREADS), keys.number(SIZE));
        let files = processes * keys.number(OBJECTS);
        let writes = !storage.in_memory();
        let unsafe_to_slice = writes.then(|| "it writes to a device".into());
        let has_gauges = JournalCommits::gauge(storage).is_some() || keys.has(FS);
        Ok(Needs {
            traits: Traits { unsafe_to_slice, writes, has_gauges, ..Traits::default() },
            processes: processes as usize,
            lanes: processes as usize,
            scratch: true,
            bytes: files.saturating_mul(size.next_multiple_of(4096)),
            files: files + processes,
            memory: processes * size * 2,
            ..Needs::default()
        })
    }

    fn prepare(&self, context: &TrialContext, progress: &mut dyn FnMut()) -> Result<Box<dyn Prepared>> {
        let processes = context.keys.number(THREADS) as usize;
        let process = MetadataProcess {
            root: context.dir.into(),
            size: context.keys.number(SIZE) as usize,
            objects: context.keys.number(OBJECTS),
            source: (context.process + processes - 1) % processes,
            target: (context.process + 1) % processes,
            counters: SharedCounters::open(context.shared_file, processes)?,
            is_pending: AtomicBool::new(false),
        };
        let mut own = ObjectQueue::new(&process, context.process, 0);
        fs::create_dir(context.dir.join(context.process.to_string())).context("cannot make a directory")?;
        for _ in 0..process.objects {
            own.create_next()?;
            progress();
        }
        process.counters.counter(context.process).store(process.objects, Ordering::Release);
        Ok(Box::new(process))
    }
}

struct MetadataProcess {
    root: Box<Path>,
    size: usize,
    objects: u64,
    source: usize,
    target: usize,
    /// How many objects each directory has been given. A process that outruns its supplier waits
    /// here, where md-workbench has a barrier.
    counters: SharedCounters,
    /// Whether the measured work fell short of a whole cycle of the journal.
    is_pending: AtomicBool,
}

impl Prepared for MetadataProcess {
    fn deferred(&self, _phase: &str) -> Result<Option<DeferredWork>> {
        let storage = Storage::of(&self.root)?;
        let gauges = Vec::from_iter(JournalCommits::gauge(&storage));
        Ok((!storage.in_memory()).then(|| DeferredWork { gauges, ..DeferredWork::default() }))
    }

    fn end_cycles(&self, are_whole: bool) {
        self.is_pending.store(!are_whole, Ordering::Relaxed);
    }

    fn findings(&self, _phase: &str) -> Result<Findings> {
        let mut found = Findings::default();
        if self.is_pending.load(Ordering::Relaxed) {
            let began = Instant::now();
            nix::unistd::syncfs(File::open(&self.root)?).context("a sync failed")?;
            found.debt = Some(began.elapsed().as_secs_f64());
        }
        Ok(found)
    }

    /// Every read has checked its own object.
    fn verify(&self, _phase: &str) -> Result<Vec<String>> {
        Ok(vec!["the objects read were the objects written".into()])
    }

    fn lane(&self, _phase: &str, _index: usize) -> Result<Box<dyn Lane + '_>> {
        let (source, target) =
            (ObjectQueue::new(self, self.source, 0), ObjectQueue::new(self, self.target, self.objects));
        Ok(Box::new(Cycle { process: self, source, target }))
    }
}

/// One end of a directory's queue of objects.
struct ObjectQueue {
    path: Vec<u8>,
    prefix: usize,
    next: u64,
    content: Vec<u8>,
}

impl ObjectQueue {
    fn new(process: &MetadataProcess, index: usize, next: u64) -> Self {
        let path = process.root.join(format!("{index}/file-")).as_os_str().as_bytes().to_vec();
        let mut content = vec![0; process.size];
        SmallRng::seed_from_u64(index as u64).fill_bytes(&mut content);
        Self { prefix: path.len(), path, next, content }
    }

    /// Moves on to the next object, and returns the stamp that its content starts with.
    fn advance(&mut self) -> [u8; 8] {
        self.path.truncate(self.prefix);
        let _ = write!(self.path, "{}", self.next);
        self.next += 1;
        self.next.to_le_bytes()
    }

    fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.path))
    }

    fn create_next(&mut self) -> Result<()> {
        let stamp = self.advance();
        self.content.iter_mut().zip(stamp).for_each(|(byte, stamp)| *byte = stamp);
        let file = File::options().write(true).create_new(true).open(self.path());
        file.and_then(|mut file| file.write_all(&self.content)).context("cannot create an object")
    }
}

struct Cycle<'a> {
    process: &'a MetadataProcess,
    source: ObjectQueue,
    target: ObjectQueue,
}

impl Cycle<'_> {
    fn step(&mut self, meter: &mut Meter) -> Result<()> {
        let size = self.process.size;
        let stamp = self.source.advance();
        let found = fs::metadata(self.source.path()).context("cannot stat an object")?.len();
        ensure!(found == size as u64, "an object has {found} bytes, not the {size} written");
        meter.lap(STAT, 0);

        let file = File::open(self.source.path());
        file.and_then(|mut file| file.read_exact(&mut self.source.content)).context("cannot read an object")?;
        let genuine = self.source.content.iter().zip(stamp).all(|(byte, stamp)| *byte == stamp);
        ensure!(genuine, "the bytes read from an object are not the bytes written");
        meter.lap(READ, 0);

        fs::remove_file(self.source.path()).context("cannot delete an object")?;
        meter.lap(DELETE, 0);

        self.target.create_next()?;
        self.process.counters.counter(self.process.target).store(self.target.next, Ordering::Release);
        meter.lap(CREATE, 0);
        Ok(())
    }
}

impl Lane for Cycle<'_> {
    fn kinds(&self) -> &'static [&'static str] {
        KINDS
    }

    fn run(&mut self, meter: &mut Meter) -> Result<()> {
        loop {
            if self.source.next < self.process.counters.counter(self.process.source).load(Ordering::Acquire) {
                self.step(meter)?;
            } else {
                std::thread::sleep(Duration::from_micros(10));
                meter.skip();
            }
            if !meter.is_running() {
                return Ok(());
            }
        }
    }
}
