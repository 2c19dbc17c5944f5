//! Pauses each program of a command as it starts and as it exits, to see what it really ran with. This uses ptrace,
//! since a short program is gone before anything else could look.
#![allow(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::libc;
use nix::sys::ptrace::{self, Options};
use nix::unistd::Pid;

use crate::facts::{Inspection, ProcessView};

/// A program that uses under this share of the command's CPU time is a helper, and need not have the settings.
const PRINCIPAL_SHARE: f64 = 0.1;
const MOST_FILES: usize = 200;
/// These programs and libraries fail when something is already tracing them.
const TRACERS: &[&str] = &["strace", "ltrace", "gdb", "lldb", "rr", "libasan", "liblsan"];

#[derive(Default)]
pub struct Inspector {
    dir: PathBuf,
    has_shell: bool,
    /// The first process once it has stopped, or zero if that is no shell.
    shell: Option<Pid>,
    threads: HashSet<Pid>,
    /// Each living program as it was when it started, since it may later overwrite its environment.
    started: HashMap<i32, (ProcessView, f64)>,
    ended: BTreeMap<ProcessView, f64>,
    /// The shell that abperf started, unless it has become another program.
    first_shell: Option<ProcessView>,
    named: BTreeMap<PathBuf, (i64, i64)>,
    interference: Option<String>,
}

fn changed_at(file: &Path) -> Option<(i64, i64)> {
    file.metadata().ok().filter(|file| file.is_file()).map(|file| (file.ctime(), file.ctime_nsec()))
}

impl Inspector {
    pub fn new(text: &str, dir: &Path, has_shell: bool) -> Self {
        let mut inspector = Self { dir: dir.into(), has_shell, ..Self::default() };
        // The shell's own words include the files of its redirections.
        shlex::split(text).unwrap_or_default().iter().for_each(|word| inspector.note_files(dir, word));
        inspector
    }

    fn note_files(&mut self, dir: &Path, word: &str) {
        for part in word.split(['<', '>', '|', ';', '&', '(', ')', '=', ',']).chain([word]) {
            let file: PathBuf = dir.join(part).components().collect();
            let is_kernels = file.starts_with("/proc") || file.starts_with("/sys");
            if let Some(changed) = changed_at(&file).filter(|_| !is_kernels && self.named.len() < MOST_FILES) {
                self.named.entry(file).or_insert(changed);
            }
        }
    }

    /// Looks at a thread that has stopped, and lets it go on.
    pub fn stopped(&mut self, thread: Pid, status: i32) {
        let is_new = self.threads.insert(thread);
        let mut signal = 0;
        match status >> 16 {
            0 if self.shell.is_none() => {
                self.shell = Some(if self.has_shell { thread } else { Pid::from_raw(0) });
                let follow = Options::PTRACE_O_TRACEFORK | Options::PTRACE_O_TRACEVFORK | Options::PTRACE_O_TRACECLONE;
                // A daemon must outlive its tracer, for `teardown` to stop it.
                let hold = Options::PTRACE_O_TRACEEXEC | Options::PTRACE_O_TRACEEXIT;
                let _ = ptrace::setoptions(thread, follow | hold);
                self.starting(thread);
            }
            // A new thread's first stop is the kernel's doing. Any other signal is the command's own.
            0 if is_new => {}
            0 => signal = libc::WSTOPSIG(status),
            libc::PTRACE_EVENT_EXEC => {
                self.shell = self.shell.map(|shell| if shell == thread { Pid::from_raw(0) } else { shell });
                self.starting(thread);
            }
            libc::PTRACE_EVENT_EXIT => self.exiting(thread),
            _ => {}
        }
        // SAFETY: this request reads no memory. It is made directly because real-time signals have no name in nix.
        unsafe { libc::ptrace(libc::PTRACE_CONT, thread.as_raw(), 0usize, signal as usize) };
    }

    fn starting(&mut self, process: Pid) {
        let Ok(mut view) = ProcessView::of(process.as_raw()) else {
            self.interference = Some("one of its programs cannot be read".into());
            return;
        };
        if Path::new(&view.program).metadata().is_ok_and(|file| file.mode() & 0o6000 != 0) {
            self.interference = Some(format!("{} loses its privileges when it is traced", view.name()));
        }
        let dir = PathBuf::from(std::mem::take(&mut view.dir));
        std::mem::take(&mut view.arguments).iter().skip(1).for_each(|word| self.note_files(&dir, word));
        self.started.insert(process.as_raw(), (view, 0.0));
    }

    fn exiting(&mut self, thread: Pid) {
        self.threads.remove(&thread);
        let status = procfs::process::Process::new(thread.as_raw()).and_then(|thread| thread.status());
        let process = status.map_or(thread.as_raw(), |status| status.tgid);
        let Some((_, seconds)) = self.started.get_mut(&process) else { return };
        *seconds += ProcessView::thread_seconds(thread.as_raw());
        if process == thread.as_raw()
            && let (Some((start, seconds)), Ok(end)) = (self.started.remove(&process), ProcessView::of(process))
        {
            // The CPUs are taken from the program's start, since it may later spread its own threads over them.
            let view = ProcessView { code: end.code, cgroups: end.cgroups, ..start };
            let names = || view.code.iter().filter_map(|file| file.rsplit('/').next()?.split('.').next());
            if let Some(tracer) = names().find(|name| TRACERS.contains(name)) {
                self.interference = Some(format!("{tracer} does not work when it is traced"));
            }
            match self.shell == Some(thread) {
                true => self.first_shell = Some(view),
                false => *self.ended.entry(view).or_default() += seconds,
            }
        }
    }

    /// The reason why tracing may have made the command fail, if there is one.
    pub fn interference(&self) -> Option<String> {
        self.interference.clone()
    }

    pub fn finish(mut self) -> Inspection {
        if self.ended.is_empty() {
            self.ended.extend(self.first_shell.map(|shell| (shell, 0.0)));
        }
        let programs: BTreeSet<String> = self.ended.keys().map(|view| view.program.clone()).collect();
        let libraries =
            self.ended.keys().flat_map(|view| &view.code).filter(|file| !programs.contains(*file)).cloned().collect();
        let is_program =
            |file: &Path| file.canonicalize().is_ok_and(|file| programs.contains(&*file.to_string_lossy()));
        let inputs = self.named.iter().filter(|(file, before)| changed_at(file) == Some(**before) && !is_program(file));
        let inputs =
            inputs.map(|(file, _)| file.strip_prefix(&self.dir).unwrap_or(file).display().to_string()).collect();

        let mut busiest: Vec<(ProcessView, f64)> = self.ended.into_iter().collect();
        busiest.sort_by(|a, b| b.1.total_cmp(&a.1));
        let least = (busiest.iter().map(|(_, seconds)| seconds).sum::<f64>() * PRINCIPAL_SHARE)
            .min(busiest.first().map_or(0.0, |top| top.1));
        let principals = busiest.into_iter().filter(|(_, seconds)| *seconds >= least).map(|(view, _)| view).collect();
        Inspection { principals, programs, libraries, inputs }
    }
}
