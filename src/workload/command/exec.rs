//! Starts a command from a forked copy of abperf, without charging abperf's code or its wake-ups to the command.
//!
//! The kernel counts what a process had mapped before `exec` into its peak memory. A fresh copy maps each piece of code
//! that it runs, and where the page cache has large folios a piece can be megabytes.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{CString, OsString};
use std::num::NonZeroUsize;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::errno::Errno;
use nix::libc;
use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous};
use nix::sys::signal::{SigHandler, Signal, signal};
use nix::sys::wait::{Id, WaitPidFlag, waitid, waitpid};
use nix::time::ClockId;
use nix::unistd::{ForkResult, Pid, chdir, fork, setpgid};
use procfs::process::Process;

use super::invocation::Invocation;

/// abperf's code before and after the pages of [`Exec::run`]. They are empty if `/proc` does not tell.
static OTHER_CODE: LazyLock<[Range<usize>; 2]> = LazyLock::new(|| {
    let page = procfs::page_size() as usize;
    let own = Exec::run as *const () as usize / page * page;
    let maps = Process::myself().and_then(|process| process.maps()).into_iter().flatten();
    let mut ranges = maps.map(|map| map.address.0 as usize..map.address.1 as usize);
    let code = ranges.find(|range| range.contains(&own));
    code.map(|code| [code.start..own, code.end.min(own + 2 * page)..code.end]).unwrap_or_default()
});

/// What the forked copy notes just before it becomes the command.
#[repr(C)]
struct Start {
    time: libc::timespec,
    schedstat: [u8; 64],
    /// Why the copy could not become the command, or else zero.
    errno: i32,
}

/// A process starts one command at a time, so one page serves them all.
static SHARED_START: LazyLock<nix::Result<usize>> = LazyLock::new(|| {
    let length = NonZeroUsize::new(size_of::<Start>()).expect("the type has fields");
    // SAFETY: the kernel chooses the address, so no other mapping is replaced.
    let page =
        unsafe { mmap_anonymous(None, length, ProtFlags::PROT_READ | ProtFlags::PROT_WRITE, MapFlags::MAP_SHARED) };
    page.map(|page| page.as_ptr().expose_provenance())
});

/// A list of strings as `execve` takes it.
struct Strings {
    _owned: Vec<CString>,
    /// The strings' addresses, and then zero.
    addresses: Vec<usize>,
}

impl Strings {
    fn new(strings: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Result<Self> {
        let owned: Vec<CString> = strings.into_iter().map(CString::new).collect::<Result<_, _>>()?;
        let addresses = owned.iter().map(|string| string.as_ptr().expose_provenance()).chain([0]).collect();
        Ok(Self { _owned: owned, addresses })
    }
}

/// All that the forked copy needs. It is made before the fork, because the copy may not allocate.
pub struct Exec {
    program: CString,
    dir: CString,
    arguments: Strings,
    environment: Strings,
    other_code: [Range<usize>; 2],
    /// The address of a [`Start`] that the copy shares with this process.
    start: usize,
}

impl Exec {
    /// The command gets this process's environment, with `added` on top.
    pub fn new(invocation: &Invocation, dir: &Path, added: &[(String, String)]) -> Result<Self> {
        let mut variables: BTreeMap<OsString, OsString> = std::env::vars_os().collect();
        variables.extend(added.iter().map(|(name, value)| (name.into(), value.into())));
        let assignments = variables.iter().map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()].concat());
        Ok(Self {
            program: CString::new(invocation.program.as_os_str().as_bytes())?,
            dir: CString::new(dir.as_os_str().as_bytes())?,
            arguments: Strings::new(invocation.arguments.iter().map(String::as_str))?,
            environment: Strings::new(assignments)?,
            other_code: OTHER_CODE.clone(),
            start: (*SHARED_START)?,
        })
    }

    /// Starts the command in a process group of its own, with `streams` as its input and outputs.
    ///
    /// The standard library would wake this process in the middle of the command's `exec`, at the command's
    /// cost. After a vfork the kernel would count all of this process's memory into the command's peak.
    pub fn spawn(&self, streams: [BorrowedFd; 3], is_traced: bool) -> Result<Pid> {
        let start = std::ptr::with_exposed_provenance_mut::<Start>(self.start);
        // SAFETY: the page is mapped for ever, zero is a value, and the last copy has been replaced. The new copy only
        // makes system calls, which is safe between fork and exec.
        let child = unsafe {
            start.write_bytes(0, 1);
            match fork()? {
                ForkResult::Parent { child } => child,
                ForkResult::Child => {
                    (*start).errno = self.enter(streams, is_traced).map_or_else(|errno| errno, |()| self.run()) as i32;
                    libc::_exit(127)
                }
            }
        };
        // The group must exist before it is signalled. This fails only if the copy has made it already.
        let _ = setpgid(child, child);
        if is_traced {
            // A system may refuse tracing, and the caller can then start the command without it.
            while waitid(Id::Pid(child), WaitPidFlag::WEXITED | WaitPidFlag::WSTOPPED | WaitPidFlag::WNOWAIT)
                == Err(Errno::EINTR)
            {}
            Self::last_start().inspect_err(|_| _ = waitpid(child, None))?;
        }
        Ok(child)
    }

    fn enter(&self, streams: [BorrowedFd; 3], is_traced: bool) -> nix::Result<()> {
        for (number, stream) in (0..).zip(streams) {
            // SAFETY: the standard streams have no owner in the copy.
            Errno::result(unsafe { libc::dup2(stream.as_raw_fd(), number) })?;
        }
        chdir(self.dir.as_c_str())?;
        setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
        // SAFETY: the default action installs no handler. Rust's runtime ignores this signal, and a program would inherit that.
        unsafe { signal(Signal::SIGPIPE, SigHandler::SigDfl) }?;
        nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
        if is_traced { nix::sys::ptrace::traceme() } else { Ok(()) }
    }

    /// When the last copy became its command, if it has yet, and the text of its `schedstat` then. The fork before that
    /// is abperf's cost, and not the command's.
    pub fn last_start() -> Result<Option<(Instant, String)>> {
        // SAFETY: the page is mapped for ever, and any bytes are a value.
        let start = unsafe { std::ptr::with_exposed_provenance::<Start>((*SHARED_START)?).read_volatile() };
        if start.errno != 0 {
            return Err(std::io::Error::from_raw_os_error(start.errno).into());
        }
        let since = Duration::from(ClockId::CLOCK_MONOTONIC.now()? - start.time.into());
        let began = || Instant::now() - since;
        let schedstat = String::from_utf8_lossy(&start.schedstat);
        Ok((start.time.tv_sec != 0).then(|| (began(), schedstat.lines().next().unwrap_or_default().into())))
    }

    /// Unmaps abperf's code, resets the peak and starts the command. It returns only if that fails.
    ///
    /// It calls libc directly, since any other function of abperf would be mapped again.
    #[inline(never)]
    fn run(&self) -> Errno {
        let [before, after] = &self.other_code;
        let arguments = self.arguments.addresses.as_ptr().cast();
        let environment = self.environment.addresses.as_ptr().cast();
        let program = self.program.as_ptr();
        let start = self.start as *mut Start;
        // SAFETY: code is never written to, so a page that is dropped is read again from the file if it is needed.
        // Both lists end with a null pointer, and their strings live as long as `self`. The shared page is
        // mapped for ever.
        unsafe {
            let peak = libc::open(c"/proc/self/clear_refs".as_ptr(), libc::O_WRONLY | libc::O_CLOEXEC);
            let schedstat = libc::open(c"/proc/self/schedstat".as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC);
            libc::madvise(before.start as _, before.end - before.start, libc::MADV_DONTNEED);
            libc::madvise(after.start as _, after.end - after.start, libc::MADV_DONTNEED);
            // A kernel without this file only leaves the peak as it was.
            libc::write(peak, c"5".as_ptr().cast(), 1);
            libc::read(schedstat, (&raw mut (*start).schedstat).cast(), size_of::<[u8; 64]>());
            libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut (*start).time);
            libc::execve(program, arguments, environment);
        }
        Errno::last()
    }
}
