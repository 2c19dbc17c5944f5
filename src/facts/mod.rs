//! What is true of the machine, of a directory's storage and of a process.

mod content;
mod device;
mod dirty;
mod inspection;
mod kernel_log;
mod machine;
mod mount;
mod noise;
mod page_cache;
mod process;
pub mod stack;
mod storage;
mod sysctl;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::sched::{CpuSet, sched_getaffinity};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::Pid;
use procfs::{Current, Meminfo};

pub use content::Hashes;
pub use device::Device;
pub use dirty::{DirtyData, DirtyLimits};
pub use inspection::Inspection;
pub use kernel_log::{KernelLog, concerns};
pub use machine::{is_virtual, knob_of, machine, noise_sources, online_cpus};
pub use mount::Mount;
pub use noise::{Activity, pressure};
pub use page_cache::cached_bytes;
pub use process::{Hierarchy, ProcessView, hierarchies};
pub use storage::{READ_AHEAD, Storage};
pub use sysctl::is_sized_at_boot;

/// The facts that one program may have and another lack, as patterns of names.
pub const OF_PROGRAM: &[&str] = &["program ", "library ", "file ", "libc", "allocator"];

/// Whether two variants' values of a fact are about the same thing, so that a difference between them says something.
/// `both` gives the two values of any other fact.
pub fn are_comparable<'a>(name: &str, both: impl Fn(&str) -> [Option<&'a str>; 2]) -> bool {
    if name == "mount options" || name == "format" {
        let [one, other] = both("filesystem");
        one == other
    } else if name.starts_with("queue.") || name == "device node" {
        both("device").iter().all(Option::is_some)
    } else {
        true
    }
}

/// The facts that may hold the content of what a word of a command names: a file, or else a program.
pub fn named_by(word: &str) -> [String; 2] {
    let program = word.rsplit('/').next().unwrap_or(word);
    [format!("file {}", word.trim_start_matches("./")), format!("program {program}")]
}

/// Whether a fact holds the content of a program, which is known only from inspecting a command.
pub fn is_program(name: &str) -> bool {
    name.starts_with("program ")
}

/// Whether a fact holds the content of native code: a program or a library.
pub fn is_code(name: &str) -> bool {
    is_program(name) || name.starts_with("library ")
}

/// Whether a fact has its name from a command, so that a copy under another name has another fact.
pub fn is_named_by_command(name: &str) -> bool {
    is_program(name) || name.starts_with("file ")
}

/// The value in a one-value file, if it can be read.
pub fn value(path: impl AsRef<Path>) -> Option<String> {
    crate::journal::knob::read(path.as_ref()).ok()
}

/// The names and paths in a directory, in order; nothing if it cannot be read.
pub fn entries(dir: impl AsRef<Path>) -> Vec<(String, PathBuf)> {
    let entries = std::fs::read_dir(dir).into_iter().flatten().flatten();
    let mut entries: Vec<_> = entries.map(|entry| (entry.file_name().display().to_string(), entry.path())).collect();
    entries.sort();
    entries
}

/// The bytes of memory that can be had without swapping, or meeting the limit of this process's cgroup.
pub fn available_memory() -> Result<u64> {
    let memory = Meminfo::current().context("cannot read /proc/meminfo")?;
    let hierarchies = hierarchies(&std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default());
    let levels = hierarchies.iter().flat_map(|tree| tree.own.ancestors().take_while(|dir| dir.starts_with(&tree.root)));
    let files = levels.flat_map(|dir| ["memory.max", "memory.limit_in_bytes"].map(|file| dir.join(file)));
    Ok(files
        .filter_map(|file| value(file)?.parse().ok())
        .fold(memory.mem_available.unwrap_or(memory.mem_free), u64::min))
}

/// The bytes that this process has had read from and written to a device. Unlike the device's own
/// counters, these leave out the neighbours.
pub fn device_bytes() -> Option<[u64; 2]> {
    let io = procfs::process::Process::myself().and_then(|me| me.io()).ok()?;
    Some([io.read_bytes, io.write_bytes])
}

/// The CPUs that a process may run on; 0 is the calling thread.
pub fn allowed_cpus(pid: i32) -> Result<Vec<usize>> {
    let set = sched_getaffinity(Pid::from_raw(pid))?;
    Ok((0..CpuSet::count()).filter(|cpu| set.is_set(*cpu) == Ok(true)).collect())
}

/// Raises this process's limit on open files if `count` more would not fit.
pub fn allow_open_files(count: u64) -> Result<()> {
    let wanted = count + 64;
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    ensure!(wanted <= hard, "it needs {wanted} open files, and the hard limit (ulimit -Hn) is {hard}");
    Ok(setrlimit(Resource::RLIMIT_NOFILE, soft.max(wanted), hard)?)
}

/// Where the shell would find `program`.
pub fn find_program(program: &str) -> Option<PathBuf> {
    // sudo and cron often leave out the directories that hold mkfs.
    let path = std::env::var_os("PATH").unwrap_or_default();
    let dirs = std::env::split_paths(&path).chain(["/usr/sbin".into(), "/sbin".into()]);
    dirs.map(|dir| dir.join(program)).find(|candidate| candidate.is_file())
}

/// Whether a file's filesystem takes direct I/O.
pub fn opens_direct(path: &str) -> bool {
    std::os::unix::fs::OpenOptionsExt::custom_flags(std::fs::File::options().read(true), nix::libc::O_DIRECT)
        .open(path)
        .is_ok()
}
