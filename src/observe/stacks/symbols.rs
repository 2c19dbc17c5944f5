//! Turns chains of addresses into stacks of names, by what each process had mapped at the time.

use std::collections::HashMap;
use std::sync::Arc;

use blazesym::symbolize::source::{Elf, Kernel, Source};
use blazesym::symbolize::{Input, Symbolizer};
use object::{Object, ObjectSegment};

use super::rings::{Batch, Happened, Mapping, Moment};
use super::timeline::{ThreadChange, ThreadEvent};
use crate::record::{Stack, State};

/// Among a chain's addresses, these mark where the kernel's frames begin, and any other context.
const IN_KERNEL: u64 = -128i64 as u64;
const MARKS: u64 = -4095i64 as u64;

/// A thread waits for a lock, or else for I/O, if the name of one of its kernel frames holds one of these.
const LOCKS: &[&str] = &["futex", "mutex", "rwsem", "semop", "semtimedop", "flock", "setlk", "__down"];
const IO: &[&str] = &[
    "io_schedule",
    "submit_bio",
    "blk_",
    "jbd2_",
    "xlog_",
    "xfs_log",
    "xfs_buf",
    "btrfs_",
    "fsync",
    "sync_file",
    "syncfs",
    "writeback",
    "balance_dirty_pages",
    "getevents",
    "io_cqring_wait",
    "iomap_dio",
    "nfs_",
    "fuse_",
    "ptlrpc",
    "ceph_",
    "swap_",
];
/// Every wait ends in some of these functions, which say nothing of what it is for.
const WAITING: &[&str] =
    &["schedule", "perf_", "wait_for_comp", "wait_for_common", "bit_wait", "wait_on_bit", "_raw_spin", "finish_task"];

/// The symbols of a stripped file, from its package of debugging information.
struct DebugFile {
    path: String,
    /// Each segment's place in the stripped file, and its address.
    segments: Vec<(std::ops::Range<u64>, u64)>,
}

impl DebugFile {
    fn of(file: &str) -> Option<Self> {
        let cache = object::ReadCache::new(std::fs::File::open(file).ok()?);
        let file = object::File::parse(&cache).ok()?;
        let id: String = file.build_id().ok()??.iter().map(|byte| format!("{byte:02x}")).collect();
        let path = format!("/usr/lib/debug/.build-id/{}/{}.debug", id.get(..2)?, id.get(2..)?);
        let segments =
            file.segments().map(|own| (own.file_range().0..own.file_range().0 + own.file_range().1, own.address()));
        std::fs::exists(&path).ok()?.then(|| Self { path, segments: segments.collect() })
    }

    fn address(&self, offset: u64) -> Option<u64> {
        self.segments
            .iter()
            .find(|(range, _)| range.contains(&offset))
            .map(|(range, address)| offset - range.start + address)
    }
}

/// The names of addresses, which are kept for a whole experiment because reading the kernel's symbols takes a while.
pub struct Symbols {
    symbolizer: Symbolizer,
    known: HashMap<(Arc<str>, u64), String>,
    debug_files: HashMap<Arc<str>, Option<DebugFile>>,
    kernel: Arc<str>,
}

impl Default for Symbols {
    fn default() -> Self {
        let symbolizer =
            Symbolizer::builder().enable_code_info(false).enable_inlined_fns(false).enable_auto_reload(false).build();
        Self { symbolizer, known: HashMap::new(), debug_files: HashMap::new(), kernel: Stack::KERNEL.into() }
    }
}

impl Symbols {
    fn frame(&mut self, file: Option<&Arc<str>>, place: u64) -> String {
        let look_up = || {
            let (source, input) = match file {
                Some(file) => {
                    let debug_file = self.debug_files.entry(Arc::clone(file)).or_insert_with(|| DebugFile::of(file));
                    let (path, input) =
                        match debug_file.as_ref().and_then(|debug| Some((&debug.path, debug.address(place)?))) {
                            Some((path, address)) => (path.as_str(), Input::VirtOffset(address)),
                            None => (&**file, Input::FileOffset(place)),
                        };
                    (Source::Elf(Elf { debug_syms: false, ..Elf::new(path) }), input)
                }
                None => {
                    let kernel =
                        Kernel { vmlinux: blazesym::MaybeDefault::None, kaslr_offset: Some(0), ..Kernel::default() };
                    (Source::Kernel(kernel), Input::AbsAddr(place))
                }
            };
            let base = file.map_or(Stack::KERNEL, |file| file.rsplit('/').next().unwrap_or(file));
            match self.symbolizer.symbolize_single(&source, input).ok().and_then(|found| found.into_sym()) {
                Some(symbol) => format!("{base}`{}", original(&symbol.name)),
                None => base.into(),
            }
        };
        self.known.entry((Arc::clone(file.unwrap_or(&self.kernel)), place)).or_insert_with(look_up).clone()
    }
}

#[derive(Clone, Default)]
struct MappedProcess {
    name: String,
    mappings: Vec<Mapping>,
    /// The earliest of the process's ancestors that was seen, or the process itself.
    head: u32,
    /// The indexes of the process's stacks, by their chain and by whether they are waits.
    resolved: HashMap<(u32, bool), usize>,
}

impl MappedProcess {
    fn stack(&self, chain: &[u64], is_wait: bool, symbols: &mut Symbols) -> Stack {
        let mut frames = Vec::new();
        let mut is_kernel = false;
        let mut is_innermost = true;
        for &address in chain {
            if address >= MARKS {
                (is_kernel, is_innermost) = (address == IN_KERNEL, true);
                continue;
            }
            // A return address is just past its call, which may be the last thing in its function.
            let address = address.saturating_sub(u64::from(!std::mem::take(&mut is_innermost)));
            match self.mappings.iter().rfind(|mapping| !is_kernel && mapping.addresses.contains(&address)) {
                Some(mapping) => {
                    frames.push(symbols.frame(Some(&mapping.file), address - mapping.addresses.start + mapping.offset))
                }
                None if is_kernel => frames.push(symbols.frame(None, address)),
                // Code without frame pointers leaves the rest of the chain to chance.
                None => break,
            }
        }
        let has = |frame: &String, parts: &[&str]| {
            let (file, function) = Stack::split(frame);
            file == Stack::KERNEL && parts.iter().any(|part| function.contains(part))
        };
        let state = match is_wait {
            false => State::Running,
            true if frames.iter().any(|frame| has(frame, LOCKS)) => State::Lock,
            true if frames.iter().any(|frame| has(frame, IO)) => State::Io,
            true => State::Other,
        };
        frames.dedup();
        let mut frames: Vec<String> = frames.into_iter().skip_while(|frame| is_wait && has(frame, WAITING)).collect();
        frames.push(self.name.clone());
        frames.reverse();
        Stack { state, frames }
    }
}

#[derive(Default)]
pub struct Processes(HashMap<u32, MappedProcess>);

impl Processes {
    pub fn follow(&mut self, moment: &Moment) {
        let id = moment.process;
        if let Happened::Forked { parent } = moment.what
            && parent != id
        {
            let child = self.0.get(&parent).cloned().unwrap_or(MappedProcess { head: id, ..MappedProcess::default() });
            self.0.insert(id, child);
        }
        let Some(process) = self.0.get_mut(&id) else { return };
        match &moment.what {
            Happened::Executed(name) => {
                *process = MappedProcess { name: name.to_string(), head: process.head, ..MappedProcess::default() }
            }
            Happened::Mapped(mapping) => process.mappings.push(Mapping::clone(mapping)),
            Happened::Exited if moment.thread == id && process.head != id => process.resolved = HashMap::new(),
            _ => {}
        }
    }

    /// What the threads of `heads` and their descendants did, and the stacks that this refers to.
    pub fn resolve(&mut self, batch: &Batch, heads: &[i32], symbols: &mut Symbols) -> (Vec<ThreadChange>, Vec<Stack>) {
        let chains: HashMap<u32, &[u64]> =
            batch.chains.iter().map(|(chain, index)| (*index, chain.as_slice())).collect();
        let mut changes = Vec::new();
        let mut stacks = Vec::new();
        let mut leaving = HashMap::new();
        self.0.values_mut().for_each(|process| process.resolved.clear());
        for moment in &batch.moments {
            self.follow(moment);
            let Some(process) =
                self.0.get_mut(&moment.process).filter(|process| heads.contains(&(process.head as i32)))
            else {
                continue;
            };
            // A trial's own process is started as /proc/self/exe.
            if process.name == "exe" {
                process.name = "abperf".into();
            }
            let mut stack = |chain: u32, is_wait: bool| {
                if !process.resolved.contains_key(&(chain, is_wait)) {
                    stacks.push(process.stack(chains.get(&chain).unwrap_or(&&[][..]), is_wait, symbols));
                    process.resolved.insert((chain, is_wait), stacks.len() - 1);
                }
                process.resolved[&(chain, is_wait)]
            };
            let what = match moment.what {
                Happened::Sampled(chain) => ThreadEvent::Sampled(stack(chain, false)),
                Happened::Leaving(chain) => {
                    leaving.insert(moment.thread, chain);
                    continue;
                }
                Happened::Left { was_preempted: false } => {
                    ThreadEvent::Slept(stack(leaving.remove(&moment.thread).unwrap_or(u32::MAX), true))
                }
                Happened::Left { .. } | Happened::Forked { .. } => ThreadEvent::Queued,
                Happened::Arrived => ThreadEvent::Arrived,
                Happened::Exited => ThreadEvent::Exited,
                Happened::Executed(_) | Happened::Mapped(_) => continue,
            };
            changes.push(ThreadChange { seconds: moment.nanoseconds as f64 / 1e9, thread: moment.thread, what });
        }
        (changes, stacks)
    }
}

/// A compiler's copy of a function, such as `f.isra.0`, is that function. Other dots are part of a name, as in Go.
fn original(name: &str) -> &str {
    const COPIES: [&str; 8] = ["isra", "part", "constprop", "cold", "lto_priv", "llvm", "localalias", "__uniq"];
    let is_suffix = |word: &str| COPIES.contains(&word) || word.chars().all(|c| c.is_ascii_digit());
    let starts_copy = |dot: &usize| name[dot + 1..].split('.').all(is_suffix);
    &name[..name.match_indices('.').map(|(dot, _)| dot).find(starts_copy).unwrap_or(name.len())]
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_copy_has_its_functions_name() {
        let names = ["f.isra.0.cold", "f.llvm.123", "example.org/m/b.hot", "main.(*T).part.func1"];
        assert_eq!(names.map(super::original), ["f", "f", names[2], names[3]]);
    }
}
