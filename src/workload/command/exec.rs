//! Turns a forked copy of abperf into the shell, without charging abperf's code to the command.
//!
//! The kernel counts what a process had mapped before `exec` into its peak memory. A fresh copy maps each piece of code
//! that it runs, and where the page cache has large folios a piece can be megabytes.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{CString, OsString};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;

use anyhow::Result;
use nix::libc;
use procfs::process::Process;

/// abperf's code before and after the pages of [`Exec::run`]. They are empty if `/proc` does not tell.
static OTHER_CODE: LazyLock<[Range<usize>; 2]> = LazyLock::new(|| {
    let page = procfs::page_size() as usize;
    let own = Exec::run as *const () as usize / page * page;
    let maps = Process::myself().and_then(|process| process.maps()).into_iter().flatten();
    let mut ranges = maps.map(|map| map.address.0 as usize..map.address.1 as usize);
    let code = ranges.find(|range| range.contains(&own));
    code.map(|code| [code.start..own, code.end.min(own + 2 * page)..code.end]).unwrap_or_default()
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
    arguments: Strings,
    environment: Strings,
    other_code: [Range<usize>; 2],
}

impl Exec {
    /// The shell gets this process's environment, with `added` on top.
    pub fn of_shell(text: &str, added: &[(String, String)]) -> Result<Self> {
        let mut variables: BTreeMap<OsString, OsString> = std::env::vars_os().collect();
        variables.extend(added.iter().map(|(name, value)| (name.into(), value.into())));
        let assignments = variables.iter().map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()].concat());
        Ok(Self {
            arguments: Strings::new(["/bin/sh", "-c", text])?,
            environment: Strings::new(assignments)?,
            other_code: OTHER_CODE.clone(),
        })
    }

    /// Unmaps abperf's code, resets the peak and starts the shell. It returns only if that fails.
    ///
    /// It calls libc directly, since any other function of abperf would be mapped again.
    #[inline(never)]
    pub fn run(&self) -> io::Error {
        let [before, after] = &self.other_code;
        let arguments = self.arguments.addresses.as_ptr().cast();
        let environment = self.environment.addresses.as_ptr().cast();
        // SAFETY: code is never written to, so a page that is dropped is read again from the file if it is needed.
        // Both lists end with a null pointer, and their strings live as long as `self`.
        unsafe {
            let peak = libc::open(c"/proc/self/clear_refs".as_ptr(), libc::O_WRONLY | libc::O_CLOEXEC);
            libc::madvise(before.start as _, before.end - before.start, libc::MADV_DONTNEED);
            libc::madvise(after.start as _, after.end - after.start, libc::MADV_DONTNEED);
            // A kernel without this file only leaves the peak as it was.
            libc::write(peak, c"5".as_ptr().cast(), 1);
            libc::execve(*arguments, arguments, environment);
        }
        io::Error::last_os_error()
    }
}
