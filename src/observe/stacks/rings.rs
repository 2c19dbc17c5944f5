//! The perf events on each CPU, and what their rings hold.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result};
use perf_event::data::Record;
use perf_event::events::Software;
use perf_event::{Builder, Clock, SampleFlag, Sampler};

use super::registers;
use super::unwind::UserStack;
use crate::facts;
use crate::observe::capabilities::{CAP_PERFMON, is_capable};

/// The period is not a round number, so that it keeps step with no timer.
pub const PERIOD: Duration = Duration::from_micros(331);
/// Sampling ends after this many records, so that a long command cannot fill the memory.
const MOST_MOMENTS: usize = 3_000_000;
/// Past this many samples, each with a copy of its stack, half are dropped.
const MOST_SAMPLES: usize = 16_000;
/// A sample's copy of the stack has up to this many bytes, and a ring holds at least so many copies.
const MOST_STACK: usize = 8 << 10;
const COPIES_IN_RING: usize = 128;
/// Any user may lock 516 KiB for each CPU.
const SMALL_RING: usize = 128 << 10;
const ALL_LARGE_RINGS: usize = 32 << 20;
/// This is `PERF_RECORD_SWITCH`, which the perf-event crate does not parse.
const SWITCH: u32 = 14;
const SWITCHED_OUT: u16 = 1 << 13;
const WAS_PREEMPTED: u16 = 1 << 14;
const BY_EXEC: u16 = 1 << 13;

#[derive(Clone, Debug)]
pub struct Mapping {
    pub addresses: std::ops::Range<u64>,
    pub offset: u64,
    pub file: std::sync::Arc<str>,
}

pub enum Happened {
    Forked {
        parent: u32,
    },
    Executed(Box<str>),
    Mapped(Box<Mapping>),
    Exited,
    /// A sample, and a thread that is leaving the CPU, each have the index of their chain of addresses.
    Sampled(u32, Option<Box<UserStack>>),
    /// The numbers are the first arguments of the thread's system call.
    Leaving(u32, Option<Box<[u64; 4]>>),
    Left {
        was_preempted: bool,
    },
    Arrived,
}

pub struct Moment {
    pub nanoseconds: u64,
    pub process: u32,
    pub thread: u32,
    pub what: Happened,
}

#[derive(Default)]
pub struct Batch {
    pub moments: Vec<Moment>,
    pub chains: HashMap<Vec<u64>, u32>,
    pub lost: u64,
    /// How many times the samples have been halved.
    pub halvings: u32,
    kept: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum RingKind {
    Clock,
    Switches,
    /// This ring is always on, since a program is mapped long before it is measured.
    Tasks,
}

pub struct Rings {
    rings: Vec<(RingKind, Sampler)>,
    batch: Batch,
}

/// Whether this process may sample. It does not try, since that would leave perf's hooks on in the scheduler for the
/// trials that come next.
pub fn is_allowed(with_kernel: bool) -> bool {
    let paranoia = facts::value("/proc/sys/kernel/perf_event_paranoid").and_then(|level| level.parse::<i32>().ok());
    paranoia.is_some_and(|level| level <= 2 - i32::from(with_kernel) || is_capable(CAP_PERFMON))
}

impl Rings {
    pub fn open(thread: i32) -> Result<Self> {
        let cpus = facts::online_cpus()?;
        let with_kernel = is_allowed(true);
        facts::allow_open_files(cpus.len() as u64 * 3 + 256)?;
        let large = (ALL_LARGE_RINGS / cpus.len()).clamp(SMALL_RING, 4 << 20).next_power_of_two();
        let open = |kind: RingKind, cpu: usize, size: usize| {
            let mut builder = Builder::new(Software::DUMMY);
            match kind {
                RingKind::Clock => builder.event(Software::CPU_CLOCK).sample_period(PERIOD.as_nanos() as u64),
                RingKind::Switches => builder.event(Software::CONTEXT_SWITCHES).sample_period(1).context_switch(true),
                RingKind::Tasks => builder.mmap(true).comm(true).comm_exec(true).task(true).enabled(true),
            };
            builder
                .observe_pid(thread)
                .one_cpu(cpu)
                .inherit(true)
                .exclude_kernel(!with_kernel)
                .exclude_callchain_kernel(!with_kernel)
                .clockid(Clock::MONOTONIC);
            builder.sample(SampleFlag::TID | SampleFlag::TIME | SampleFlag::CALLCHAIN).sample_id_all(true);
            if registers::WANTED != 0 && kind != RingKind::Tasks {
                builder.sample(SampleFlag::REGS_USER).sample_regs_user(registers::WANTED);
                if kind == RingKind::Clock {
                    builder
                        .sample(SampleFlag::STACK_USER)
                        .sample_stack_user(MOST_STACK.min(size / COPIES_IN_RING) as u32);
                }
            }
            builder.build()?.sampled(size).map(|sampler| (kind, sampler))
        };
        let open_all = |size: usize| {
            let each = cpus.iter().flat_map(|cpu| {
                [(RingKind::Clock, size), (RingKind::Switches, size), (RingKind::Tasks, size / 4)]
                    .map(|own| (own, *cpu))
            });
            each.map(|((kind, size), cpu)| open(kind, cpu, size.max(SMALL_RING))).collect::<std::io::Result<Vec<_>>>()
        };
        // How much memory an ordinary user may lock shows only by trying.
        let mut sizes = std::iter::successors(Some(large), |size| Some(size / 2)).take_while(|size| *size > SMALL_RING);
        let rings = sizes.find_map(|size| open_all(size).ok()).map_or_else(|| open_all(SMALL_RING), Ok);
        let rings = rings.context("cannot open perf events")?;
        Ok(Self { rings, batch: Batch::default() })
    }

    /// Switches sampling on or off, and returns what has happened since the last switch, in order.
    pub fn switch(&mut self, is_on: bool) -> Result<Batch> {
        if is_on {
            self.drain();
        }
        for (_, ring) in self.rings.iter_mut().filter(|(kind, _)| *kind != RingKind::Tasks) {
            if is_on { ring.enable() } else { ring.disable() }?;
        }
        if !is_on {
            self.drain();
        }
        self.batch.moments.sort_by_key(|moment| moment.nanoseconds);
        Ok(std::mem::take(&mut self.batch))
    }

    pub fn drain(&mut self) {
        let is_full = self.batch.moments.len() > MOST_MOMENTS;
        for (kind, ring) in &mut self.rings {
            while let Some(record) = ring.next_record() {
                match is_full {
                    true => self.batch.lost += 1,
                    false => drop(self.batch.add(*kind, &record)),
                }
            }
        }
    }
}

impl Batch {
    /// Says whether to keep the next sample. Those that are kept are spread evenly over the whole time.
    fn make_room(&mut self) -> Option<()> {
        if self.kept == MOST_SAMPLES {
            self.moments.retain(|moment| !matches!(moment.what, Happened::Sampled(..)) || rand::random());
            self.kept /= 2;
            self.halvings += 1;
        }
        (rand::random::<u32>().trailing_zeros() >= self.halvings).then(|| self.kept += 1)
    }

    fn add(&mut self, kind: RingKind, record: &perf_event::Record) -> Option<()> {
        // Every record but a sample ends with its process, its thread and its time.
        let bytes = record.to_contiguous();
        let (ids, time) = bytes.last_chunk::<16>()?.split_at(8);
        let mut process = u32::from_ne_bytes(*ids.first_chunk()?);
        let mut thread = u32::from_ne_bytes(*ids.last_chunk()?);
        let mut nanoseconds = u64::from_ne_bytes(*time.first_chunk()?);
        if record.ty() == SWITCH {
            let left = Happened::Left { was_preempted: record.misc() & WAS_PREEMPTED != 0 };
            let what = if record.misc() & SWITCHED_OUT == 0 { Happened::Arrived } else { left };
            self.moments.push(Moment { nanoseconds, process, thread, what });
            return Some(());
        }
        let what = match record.parse_record().ok()? {
            Record::Sample(sample) => {
                (process, thread, nanoseconds) = (sample.pid()?, sample.tid()?, sample.time()?);
                let chain = sample.callchain()?;
                let next = self.chains.len() as u32;
                let index =
                    self.chains.get(chain).copied().unwrap_or_else(|| *self.chains.entry(chain.into()).or_insert(next));
                let values = sample.regs_user().and_then(registers::Values::of);
                if kind == RingKind::Switches {
                    Happened::Leaving(index, values.map(|values| Box::new(values.arguments)))
                } else {
                    self.make_room()?;
                    let copy = |(values, bytes): (registers::Values, &[u8])| UserStack::new(values.frame, bytes);
                    Happened::Sampled(index, values.zip(sample.stack_user()).map(copy).map(Box::new))
                }
            }
            Record::Fork(fork) => {
                (process, thread) = (fork.pid, fork.tid);
                Happened::Forked { parent: fork.ppid }
            }
            Record::Exit(_) => Happened::Exited,
            Record::Comm(name) if record.misc() & BY_EXEC != 0 => {
                Happened::Executed(String::from_utf8_lossy(&name.comm).into())
            }
            Record::Mmap(map) => {
                let file = String::from_utf8_lossy(map.filename.split(|byte| *byte == 0).next()?).into();
                Happened::Mapped(Box::new(Mapping {
                    addresses: map.addr..map.addr.saturating_add(map.len),
                    offset: map.pgoff,
                    file,
                }))
            }
            Record::Lost(lost) => {
                self.lost += lost.lost;
                return None;
            }
            _ => return None,
        };
        self.moments.push(Moment { nanoseconds, process, thread, what });
        Some(())
    }
}
