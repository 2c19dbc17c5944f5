//! `syscall`: what it costs to enter the kernel, switch tasks, take a fault and wait for a lock.
#![allow(unsafe_code)]

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use anyhow::{Context, Result, ensure};
use memmap2::{Advice, MmapMut, UncheckedAdvice};
use nix::libc;

use super::{Lane, Meter, Needs, Prepared, TrialContext, Workload};
use crate::facts::Storage;
use crate::plan::{Declaration, Entry, Key, Keys, Phase, Words, declarations};
use crate::units::Metric;
use crate::workload::THREADS;

const TESTS: Key<Words> = Key::subset("tests", &["null", "pipe", "fault", "lock"], "The phases to run")
    .or("null,pipe,fault,lock")
    .same_for_all();
const KEYS: &[Declaration] = declarations![THREADS.help("Threads; the lock always has at least two"), TESTS];

pub struct Syscall;

fn lanes(phase: &str, threads: usize) -> usize {
    if phase == "lock" { threads.max(2) } else { threads }
}

impl Entry for Syscall {
    fn name(&self) -> &'static str {
        "syscall"
    }

    fn about(&self) -> &'static str {
        "A null system call, a pipe round trip, a page fault and a contended lock"
    }

    fn keys(&self) -> &'static [Declaration] {
        KEYS
    }

    fn phases(&self, variants: &[Keys]) -> Result<Vec<Phase>> {
        Ok(variants[0].list(TESTS).iter().map(|test| Phase::new(test, Metric::operations())).collect())
    }
}

impl Workload for Syscall {
    fn needs(&self, keys: &Keys, _storage: &Storage) -> Result<Needs> {
        let threads = keys.number(THREADS) as usize;
        let lanes = keys.list(TESTS).iter().map(|phase| lanes(phase, threads)).max().unwrap_or(threads);
        Ok(Needs { processes: 1, lanes, ..Needs::default() })
    }

    fn prepare(&self, context: &TrialContext, _progress: &mut dyn FnMut()) -> Result<Box<dyn Prepared>> {
        let threads = context.keys.number(THREADS);
        crate::facts::allow_open_files(threads * 4)?;
        Ok(Box::new(SyscallTrial { threads: threads as usize, lock: Lock::default() }))
    }
}

struct SyscallTrial {
    threads: usize,
    lock: Lock,
}

impl Prepared for SyscallTrial {
    fn lanes(&self, phase: &str) -> usize {
        lanes(phase, self.threads)
    }

    /// The pipe phase is pinned, since a round trip costs several times more across CPUs and the scheduler's choice
    /// would be the result.
    fn is_pinned(&self, phase: &str) -> bool {
        phase == "pipe"
    }

    fn lane(&self, phase: &str, _index: usize) -> Result<Box<dyn Lane + '_>> {
        Ok(match phase {
            "null" => Box::new(Null),
            "pipe" => Box::new(Repeat(RoundTrip::new().context("cannot set up the pipes")?)),
            "fault" => Box::new(Repeat(Fault::new().context("cannot map memory")?)),
            _ => Box::new(Repeat(Contender { lock: &self.lock, taken: 0 })),
        })
    }

    fn verify(&self, _phase: &str) -> Result<Vec<String>> {
        let (guarded, taken) = (self.lock.guarded.load(Ordering::Relaxed), self.lock.taken.load(Ordering::Relaxed));
        ensure!(guarded == taken, "the lock was taken {taken} times, but the count under it is {guarded}");
        Ok(Vec::new())
    }
}

trait Operation {
    const KIND: &'static [&'static str];

    fn once(&mut self, meter: &mut Meter) -> io::Result<()>;
}

struct Repeat<O>(O);

impl<O: Operation> Lane for Repeat<O> {
    fn kinds(&self) -> &'static [&'static str] {
        O::KIND
    }

    fn run(&mut self, meter: &mut Meter) -> Result<()> {
        loop {
            self.0.once(meter).with_context(|| format!("a {} failed", O::KIND[0]))?;
            meter.lap(0, 0);
            if !meter.is_running() {
                return Ok(());
            }
        }
    }
}

/// Calls getppid, which no C library caches. The call is so short that it is timed in batches.
struct Null;

impl Lane for Null {
    fn kinds(&self) -> &'static [&'static str] {
        &["call"]
    }

    fn run(&mut self, meter: &mut Meter) -> Result<()> {
        loop {
            meter.batch(0, || _ = std::hint::black_box(nix::unistd::getppid()));
            if !meter.is_running() {
                return Ok(());
            }
        }
    }
}

/// Sends a byte to a thread on the same CPU, which sends it back. The thread ends when the pipe closes.
struct RoundTrip {
    there: PipeWriter,
    back: PipeReader,
}

impl RoundTrip {
    fn new() -> io::Result<Self> {
        let ((mut arriving, there), (back, mut leaving)) = (io::pipe()?, io::pipe()?);
        std::thread::Builder::new().spawn(move || {
            let mut byte = [0];
            while arriving.read_exact(&mut byte).and_then(|()| leaving.write_all(&byte)).is_ok() {}
        })?;
        Ok(Self { there, back })
    }
}

impl Operation for RoundTrip {
    const KIND: &'static [&'static str] = &["round trip"];

    fn once(&mut self, _meter: &mut Meter) -> io::Result<()> {
        self.there.write_all(&[0])?;
        self.back.read_exact(&mut [0])
    }
}

/// The first write to an anonymous page.
struct Fault {
    memory: MmapMut,
    page: usize,
    next: usize,
}

impl Fault {
    const PAGES: usize = 256;

    fn new() -> io::Result<Self> {
        let page = procfs::page_size() as usize;
        let memory = MmapMut::map_anon(Self::PAGES * page)?;
        // A kernel without huge pages refuses the advice, and does not need it.
        let _ = memory.advise(Advice::NoHugePage);
        Ok(Self { memory, page, next: 0 })
    }
}

impl Operation for Fault {
    const KIND: &'static [&'static str] = &["fault"];

    fn once(&mut self, meter: &mut Meter) -> io::Result<()> {
        if self.next == self.memory.len() {
            // SAFETY: nothing refers to the memory's content, which this sets back to zero.
            unsafe { self.memory.unchecked_advise(UncheckedAdvice::DontNeed)? };
            self.next = 0;
            meter.skip();
        }
        // SAFETY: the pointer comes from a reference.
        unsafe { std::ptr::from_mut(&mut self.memory[self.next]).write_volatile(1) };
        self.next += self.page;
        Ok(())
    }
}

/// A mutex that never spins, so that contention always goes to the kernel.
#[derive(Default)]
struct Lock {
    state: AtomicU32,
    /// The operations, counted without an atomic addition, so that the count is right only if the lock works.
    guarded: AtomicU64,
    taken: AtomicU64,
}

impl Lock {
    const FREE: u32 = 0;
    const HELD: u32 = 1;
    const WANTED: u32 = 2;

    fn futex(&self, operation: i32, value: u32) {
        let (operation, forever) = (operation | libc::FUTEX_PRIVATE_FLAG, std::ptr::null::<libc::timespec>());
        // SAFETY: the kernel only reads `state`. A wait that returns early is tried again.
        unsafe { libc::syscall(libc::SYS_futex, self.state.as_ptr(), operation, value, forever) };
    }
}

struct Contender<'a> {
    lock: &'a Lock,
    taken: u64,
}

impl Operation for Contender<'_> {
    const KIND: &'static [&'static str] = &["lock"];

    fn once(&mut self, _meter: &mut Meter) -> io::Result<()> {
        let lock = self.lock;
        if lock.state.compare_exchange(Lock::FREE, Lock::HELD, Ordering::Acquire, Ordering::Relaxed).is_err() {
            while lock.state.swap(Lock::WANTED, Ordering::Acquire) != Lock::FREE {
                lock.futex(libc::FUTEX_WAIT, Lock::WANTED);
            }
        }
        // A system call under the lock holds it long enough for the others to find it held.
        let count = lock.guarded.load(Ordering::Relaxed);
        std::hint::black_box(nix::unistd::getppid());
        lock.guarded.store(count + 1, Ordering::Relaxed);
        if lock.state.swap(Lock::FREE, Ordering::Release) == Lock::WANTED {
            lock.futex(libc::FUTEX_WAKE, 1);
        }
        self.taken += 1;
        Ok(())
    }
}

impl Drop for Contender<'_> {
    fn drop(&mut self) {
        self.lock.taken.fetch_add(self.taken, Ordering::Relaxed);
    }
}
