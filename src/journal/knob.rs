//! Files that hold one value: reading them, writing them and putting them back.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

/// No kernel knob is longer than a page.
const LONGEST: u64 = 4096;

/// The text that would restore the knob's present value: the file's content, or the choice in brackets in a file such
/// as `always [madvise] never`.
fn content(path: &Path) -> io::Result<String> {
    let mut text = String::new();
    File::open(path)?.take(LONGEST + 1).read_to_string(&mut text)?;
    if text.len() as u64 > LONGEST {
        return Err(io::Error::other("it is too long to be one value"));
    }
    // This one file has round brackets, which in others are part of the value.
    let [open, close] = if path.ends_with("sched/preempt") { ['(', ')'] } else { ['[', ']'] };
    let chosen = text.split_whitespace().find_map(|word| word.strip_prefix(open)?.strip_suffix(close));
    Ok(chosen.filter(|_| is_kernels(path)).map_or(text.clone(), str::to_owned))
}

fn is_kernels(path: &Path) -> bool {
    path.starts_with("/proc") || path.starts_with("/sys")
}

/// The value in force, with its words one space apart.
pub fn read(path: &Path) -> io::Result<String> {
    let text = content(path)?;
    let chosen = text.split_whitespace().find_map(|word| word.strip_prefix('[')?.strip_suffix(']'));
    Ok(chosen.map_or_else(|| text.split_whitespace().collect::<Vec<_>>().join(" "), str::to_owned))
}

pub fn write(path: &Path, text: &str) -> io::Result<()> {
    File::options().write(true).truncate(true).open(path)?.write_all(text.as_bytes())
}

/// The original values of a knob, and of the other knobs that the kernel changes with it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedKnob {
    knobs: Vec<(PathBuf, String)>,
    /// The kind and identity of the namespace that the knob belongs to. The same path is another
    /// knob in another namespace.
    namespace: Option<(String, PathBuf)>,
    /// For a knob of a disk, what that disk held. A loop device's number is soon someone else's.
    #[serde(default)]
    medium: Option<String>,
}

impl SavedKnob {
    pub fn of(path: &Path, moved: &[PathBuf]) -> io::Result<Self> {
        let others = moved.iter().filter_map(|path| Some((path.clone(), content(path).ok()?)));
        let knobs = [(path.to_owned(), content(path)?)].into_iter().chain(others).collect();
        let namespace = namespace_of(path).and_then(|kind| Some((kind.to_owned(), namespace("self", kind)?)));
        Ok(Self { knobs, namespace, medium: medium_of(path) })
    }

    pub fn path(&self) -> &Path {
        self.knobs.first().map_or(Path::new(""), |(path, _)| path)
    }

    pub fn is_one_line(&self) -> bool {
        self.knobs.iter().take(1).all(|(_, old)| old.trim().lines().count() <= 1)
    }

    pub(super) fn outlives_boot(&self) -> bool {
        !is_kernels(self.path())
    }

    /// Tests that the knob can be restored, by writing the value that it already has. A one-way switch refuses that.
    pub fn rehearse(&self) -> Result<()> {
        self.knobs.iter().take(1).try_for_each(|(path, old)| write(path, old))?;
        self.restore()
    }

    pub fn restore(&self) -> Result<()> {
        if let Some((kind, own)) =
            self.namespace.as_ref().filter(|(kind, own)| namespace("self", kind).as_ref() != Some(own))
        {
            let mut processes = procfs::process::all_processes()?.flatten();
            match processes.find(|process| namespace(&process.pid.to_string(), kind).as_ref() == Some(own)) {
                Some(process) => {
                    bail!("it is in the {kind} namespace of process {}; restore it from there", process.pid)
                }
                None => return Ok(()),
            }
        }
        if self.medium.as_ref().zip(medium_of(self.path())).is_some_and(|(then, now)| *then != now) {
            return Ok(());
        }
        // A knob that disappeared with its device needs no restoring.
        let is_off = |(path, old): &&(PathBuf, String)| match content(path) {
            Ok(now) => now != *old,
            Err(error) => error.kind() != ErrorKind::NotFound,
        };
        // One write may be refused and yet be done by the next: `dirty_bytes` cannot be set to zero,
        // but becomes zero when `dirty_ratio` is set.
        for (path, old) in self.knobs.iter().chain(&self.knobs).filter(is_off) {
            let _ = write(path, old);
        }
        match self.knobs.iter().find(is_off) {
            Some((path, old)) => {
                write(path, old)?;
                bail!("{} does not take its old value again", path.display())
            }
            None => Ok(()),
        }
    }
}

/// What tells the content of a knob's disk from any earlier and later one, unless the disk is empty. Linux counts them
/// since 5.15.
fn medium_of(path: &Path) -> Option<String> {
    let disk = path.ancestors().find(|dir| dir.starts_with("/sys") && dir.ends_with("queue"))?.parent()?;
    let value = |file: &str| read(&disk.join(file)).ok();
    value("diskseq").or_else(|| value("loop/backing_file")).filter(|_| value("size").is_some_and(|size| size != "0"))
}

fn namespace_of(path: &Path) -> Option<&'static str> {
    let name = path.to_str()?.strip_prefix("/proc/sys/")?;
    let kinds = [
        ("net/", "net"),
        ("kernel/shm", "ipc"),
        ("kernel/msg", "ipc"),
        ("kernel/sem", "ipc"),
        ("fs/mqueue/", "ipc"),
        ("kernel/hostname", "uts"),
        ("kernel/domainname", "uts"),
    ];
    kinds.into_iter().find(|(prefix, _)| name.starts_with(prefix)).map(|(_, kind)| kind)
}

fn namespace(process: &str, kind: &str) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{process}/ns/{kind}")).ok()
}
