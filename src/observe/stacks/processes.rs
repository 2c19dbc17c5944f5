//! Turns chains of addresses into stacks of names, by what each process had mapped at the time.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use super::perf_map::PerfMap;
use super::rings::{Batch, Happened, Mapping, Moment};
use super::symbols::{Named, Symbols};
use super::timeline::{ThreadChange, ThreadEvent};
use super::unwind::{Step, UserStack};
use super::waits;
use crate::record::{Stack, State};

/// Among a chain's addresses, these mark where the kernel's frames begin, and any other context.
const IN_KERNEL: u64 = -128i64 as u64;
const IN_USER: u64 = -512i64 as u64;
const MARKS: u64 = -4095i64 as u64;
/// abperf starts its own processes as /proc/self/exe.
const OWN_NAME: &str = "exe";
/// Symbols are downloaded for a file in which this share of the samples fall.
const WORTH_DOWNLOADING: f64 = 0.03;

#[derive(Clone, Default)]
struct MappedProcess {
    name: String,
    mappings: Vec<Mapping>,
    /// The earliest of the process's ancestors that was seen, or the process itself.
    head: u32,
    /// The indexes of the process's waits, by their chains.
    waits: HashMap<u32, usize>,
}

enum Place {
    Kernel(u64),
    /// A file, and an offset in it.
    File(Arc<str>, u64),
    /// A process, and an address in it.
    Generated(u32, u64),
}

/// A stack whose addresses have been placed, the innermost first, and have no names yet.
struct PlacedStack {
    program: String,
    places: Vec<Place>,
    is_wait: bool,
}

impl MappedProcess {
    fn place(&self, process: u32, address: u64) -> Option<Place> {
        let mapping = self.mappings.iter().rfind(|mapping| mapping.addresses.contains(&address))?;
        Some(match ["//anon", "[anon", "/memfd:", "/dev/zero"].iter().any(|start| mapping.file.starts_with(start)) {
            true => Place::Generated(process, address),
            false => Place::File(Arc::clone(&mapping.file), address - mapping.addresses.start + mapping.offset),
        })
    }

    /// Replaces the user's part of a chain, which the kernel found by frame pointers, by what the stack itself shows.
    fn unwound(&self, chain: &[u64], copy: &UserStack, symbols: &mut Symbols) -> Vec<u64> {
        let step_at = |address| match self.place(0, address)? {
            Place::File(file, offset) => symbols.step(&file, offset),
            _ => Some(Step::BY_FRAME_POINTER),
        };
        let of_kernel = chain.iter().copied().take_while(|address| *address != IN_USER);
        of_kernel.chain([IN_USER]).chain(copy.addresses(step_at)).collect()
    }

    fn placed(&self, process: u32, chain: &[u64], is_wait: bool) -> PlacedStack {
        let mut places = Vec::new();
        let mut is_kernel = false;
        let mut is_innermost = true;
        for &address in chain {
            if address >= MARKS {
                (is_kernel, is_innermost) = (address == IN_KERNEL, true);
                continue;
            }
            // A return address is just past its call, which may be the last thing in its function.
            let address = address.saturating_sub(u64::from(!std::mem::take(&mut is_innermost)));
            match if is_kernel { Some(Place::Kernel(address)) } else { self.place(process, address) } {
                Some(place) => places.push(place),
                // What follows an address outside all code is chance.
                None => break,
            }
        }
        let program = if self.name == OWN_NAME { "abperf".into() } else { self.name.clone() };
        PlacedStack { program, places, is_wait }
    }
}

/// Gives the stacks their names. The profile `began` before any of their processes did.
fn named(stacks: &[PlacedStack], began: SystemTime, symbols: &mut Symbols) -> Vec<Stack> {
    let samples = || stacks.iter().filter(|stack| !stack.is_wait);
    let mut in_files = HashMap::<&Arc<str>, usize>::new();
    for stack in samples() {
        if let Some(Place::File(file, _)) = stack.places.first() {
            *in_files.entry(file).or_default() += 1;
        }
    }
    let least = samples().count() as f64 * WORTH_DOWNLOADING;
    in_files.into_iter().filter(|(_, count)| *count as f64 >= least).for_each(|(file, _)| symbols.download(file));

    let mut maps = HashMap::new();
    let mut name = |place: &Place| match place {
        Place::Kernel(address) => symbols.in_kernel(*address),
        Place::File(file, offset) => symbols.in_file(file, *offset),
        Place::Generated(process, address) => {
            let name = maps.entry(*process).or_insert_with(|| PerfMap::of(*process, began)).name(*address);
            let frame = name.map_or(Stack::GENERATED.into(), |name| format!("{}`{name}", Stack::GENERATED));
            Named { frames: vec![frame], line: None }
        }
    };
    let stack = |PlacedStack { program, places, is_wait }: &PlacedStack| {
        let names = Vec::from_iter(places.iter().map(&mut name));
        let line = names.first().and_then(|innermost| innermost.line.clone());
        let mut frames = Vec::from_iter(names.into_iter().flat_map(|own| own.frames));
        let state = if *is_wait { waits::state(&frames) } else { State::Running };
        frames.dedup();
        let informative = frames.into_iter().skip_while(|frame| waits::is_uninformative(frame, *is_wait));
        let mut frames = Vec::from_iter(informative.chain([program.clone()]));
        frames.reverse();
        Stack { state, frames, line }
    };
    stacks.iter().map(stack).collect()
}

/// A sleep that may turn out to have been on a timer.
struct Sleep<'a> {
    /// Its place among the changes.
    change: usize,
    arguments: &'a [u64; 4],
    lasted: f64,
    /// For how long before its end the work did nothing.
    silent: f64,
}

/// Which processes a profile is of.
pub struct Subjects<'a> {
    /// The work is done by these processes and their descendants.
    pub heads: &'a [i32],
    /// Whether abperf's own processes among them only start and watch the work.
    pub are_commands: bool,
}

pub struct Processes {
    all: HashMap<u32, MappedProcess>,
    began: SystemTime,
}

impl Processes {
    pub fn start() -> Self {
        Self { all: HashMap::new(), began: SystemTime::now() }
    }

    pub fn follow(&mut self, moment: &Moment) {
        let id = moment.process;
        if let Happened::Forked { parent } = moment.what
            && parent != id
        {
            let child =
                self.all.get(&parent).cloned().unwrap_or(MappedProcess { head: id, ..MappedProcess::default() });
            self.all.insert(id, child);
        }
        let Some(process) = self.all.get_mut(&id) else { return };
        match &moment.what {
            Happened::Executed(name) => {
                *process = MappedProcess { name: name.to_string(), head: process.head, ..MappedProcess::default() }
            }
            Happened::Mapped(mapping) => process.mappings.push(Mapping::clone(mapping)),
            Happened::Exited if moment.thread == id && process.head != id => process.waits = HashMap::new(),
            _ => {}
        }
    }

    /// What the subjects' threads did, and the stacks that this refers to.
    pub fn resolve(
        &mut self,
        batch: &Batch,
        subjects: &Subjects,
        symbols: &mut Symbols,
    ) -> (Vec<ThreadChange>, Vec<Stack>) {
        let chains: HashMap<u32, &[u64]> =
            batch.chains.iter().map(|(chain, index)| (*index, chain.as_slice())).collect();
        let chain = |index: u32| chains.get(&index).copied().unwrap_or_default();
        let mut changes: Vec<ThreadChange> = Vec::new();
        let mut stacks = Vec::new();
        let mut leaving = HashMap::new();
        let mut asleep = HashMap::new();
        let mut sleeps = Vec::new();
        self.all.values_mut().for_each(|process| process.waits.clear());
        for moment in &batch.moments {
            self.follow(moment);
            let is_subject = |process: &&mut MappedProcess| {
                subjects.heads.contains(&(process.head as i32)) && !(subjects.are_commands && process.name == OWN_NAME)
            };
            let Some(process) = self.all.get_mut(&moment.process).filter(is_subject) else { continue };
            let seconds = moment.nanoseconds as f64 / 1e9;
            let what = match &moment.what {
                Happened::Sampled(index, copy) => {
                    let unwound = copy.as_ref().map(|copy| process.unwound(chain(*index), copy, symbols));
                    stacks.push(process.placed(moment.process, unwound.as_deref().unwrap_or(chain(*index)), false));
                    ThreadEvent::Sampled(stacks.len() - 1)
                }
                Happened::Leaving(index, arguments) => {
                    leaving.insert(moment.thread, (*index, arguments.as_deref()));
                    continue;
                }
                Happened::Left { was_preempted: false } => {
                    let (index, arguments) = leaving.remove(&moment.thread).unwrap_or((u32::MAX, None));
                    if !process.waits.contains_key(&index) {
                        stacks.push(process.placed(moment.process, chain(index), true));
                        process.waits.insert(index, stacks.len() - 1);
                    }
                    asleep.extend(arguments.map(|arguments| (moment.thread, (changes.len(), arguments))));
                    ThreadEvent::Slept(process.waits[&index])
                }
                Happened::Left { .. } | Happened::Forked { .. } => ThreadEvent::Queued,
                Happened::Arrived | Happened::Executed(_) => {
                    if let Some((change, arguments)) = asleep.remove(&moment.thread) {
                        let [lasted, silent] = [change, changes.len() - 1].map(|own| seconds - changes[own].seconds);
                        sleeps.push(Sleep { change, arguments, lasted, silent });
                    }
                    ThreadEvent::Arrived
                }
                Happened::Exited => ThreadEvent::Exited,
                Happened::Mapped(_) => continue,
            };
            changes.push(ThreadChange { seconds, thread: moment.thread, what });
        }
        let mut stacks = named(&stacks, self.began, symbols);
        find_timers(&sleeps, &mut changes, &mut stacks);
        (changes, stacks)
    }
}

/// Gives each sleep that ended by its timeout a copy of its stack, with the state of a timer.
fn find_timers(sleeps: &[Sleep], changes: &mut [ThreadChange], stacks: &mut Vec<Stack>) {
    // A shorter sleep is not worth the look at its frames.
    const LEAST_SECONDS: f64 = 0.0005;
    let mut copies = HashMap::new();
    for sleep in sleeps.iter().filter(|sleep| sleep.lasted >= LEAST_SECONDS) {
        if let ThreadEvent::Slept(index) = &mut changes[sleep.change].what
            && waits::has_timed_out(&stacks[*index].frames, sleep.arguments, sleep.lasted, sleep.silent)
        {
            *index = *copies.entry(*index).or_insert_with(|| {
                stacks.push(Stack { state: State::Timer, ..stacks[*index].clone() });
                stacks.len() - 1
            });
        }
    }
}
