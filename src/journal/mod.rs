//! The journal of what must be undone. Each change is written down before it is made, so that whoever comes last (the
//! worker, its guardian or the next run) can put it back.

mod build_directory;
mod change;
mod controllers;
pub mod guardian;
pub mod knob;
mod mark;
pub mod processes;
mod removal;
mod scratch;
pub mod shell;
pub mod started;
mod state;

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub use build_directory::{BuildDirectory, SWEEPER_ROLE, sweep};
pub use change::Change;
pub use controllers::Controllers;
use mark::Mark;
pub use removal::remove_tree;
pub use scratch::{Scratch, ScratchDirectory};
use state::StateDirectory;

const EXTENSION: &str = "journal";

#[derive(Serialize, Deserialize)]
enum JournalLine {
    Made { id: u64, boot: String, change: Change },
    Undone { id: u64 },
}

/// One run's journal. Whoever has it open holds a shared lock, so an unlocked journal is abandoned.
#[derive(Clone)]
pub struct Journal {
    file: Rc<File>,
    path: PathBuf,
}

/// A change that is undone when this is dropped.
pub struct Undo {
    journal: Journal,
    id: u64,
    change: Option<Change>,
}

/// What replaying journals did.
#[derive(Debug, Default)]
pub struct Restored {
    pub undone: Vec<String>,
    pub failed: Vec<String>,
}

impl Journal {
    pub fn create() -> Result<Self> {
        let state = StateDirectory::lock()?;
        let path = state.path().join(format!("{:016x}.{EXTENSION}", rand::random::<u64>()));
        let created = File::options().append(true).create_new(true).mode(0o600).open(&path);
        created.with_context(|| format!("cannot create the journal {}", path.display()))?;
        Self::open(&path)
    }

    pub fn open(path: &Path) -> Result<Self> {
        let file = File::options().append(true).open(path).and_then(|file| file.lock_shared().map(|()| file));
        let file = file.with_context(|| format!("cannot open the journal {}", path.display()))?;
        Ok(Self { file: Rc::new(file), path: path.to_owned() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes down a change that the caller is about to make.
    pub fn record(&self, change: Change) -> Result<Undo> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let id = NEXT.fetch_add(1, Ordering::Relaxed);
        let durable = change.outlives_boot();
        self.append(&JournalLine::Made { id, boot: boot_id(), change: change.clone() })
            .and_then(|()| Ok(if durable { self.file.sync_data() } else { Ok(()) }?))
            .with_context(|| format!("cannot write the journal {}", self.path.display()))?;
        Ok(Undo { journal: self.clone(), id, change: Some(change) })
    }

    fn append(&self, line: &JournalLine) -> Result<()> {
        // The newline comes first, so that a line cut short by a full disk spoils only itself.
        Ok((&*self.file).write_all(format!("\n{}", serde_json::to_string(line)?).as_bytes())?)
    }

    /// Undoes what is outstanding, newest first, and removes the journal if nothing is left.
    fn replay(&self, restored: &mut Restored) -> Result<()> {
        let mut outstanding = BTreeMap::new();
        // A line that does not parse was cut short, and so its change was never made.
        for line in fs::read(&self.path)?.split(|byte| *byte == b'\n').flat_map(serde_json::from_slice) {
            match line {
                JournalLine::Made { id, boot, change } => outstanding.insert(id, (boot, change)),
                JournalLine::Undone { id } => outstanding.remove(&id),
            };
        }
        let mut is_finished = true;
        for (id, (boot, change)) in outstanding.into_iter().rev() {
            if boot == boot_id() || change.outlives_boot() {
                match self.undo(id, &change) {
                    Ok(()) => restored.undone.push(change.to_string()),
                    Err(error) => {
                        is_finished &= !change.is_worth_retrying();
                        restored.failed.push(format!("{change}: {error:#}"));
                    }
                }
            }
        }
        if is_finished {
            fs::remove_file(&self.path)?;
        }
        Ok(())
    }

    fn undo(&self, id: u64, change: &Change) -> Result<()> {
        let undone = change.undo();
        if undone.is_ok() || !change.is_worth_retrying() {
            // Undoing twice is harmless, so a full disk need not fail this.
            let _ = self.append(&JournalLine::Undone { id });
        }
        undone
    }

    /// The mark of this run's processes.
    fn mark(&self) -> Mark {
        Mark(self.path.file_stem().unwrap_or_default().to_string_lossy().into_owned())
    }
}

impl Undo {
    /// Undoes the change now, for a caller that must know whether that worked.
    pub fn undo(&mut self) -> Result<()> {
        let Some(change) = self.change.take() else { return Ok(()) };
        self.journal.undo(self.id, &change).with_context(|| format!("cannot undo {change}"))
    }
}

impl Drop for Undo {
    fn drop(&mut self) {
        // A failure stays in the journal, where the guardian tries again and reports it.
        let _ = self.undo();
    }
}

/// Ends the processes and undoes the changes of this user's runs that were killed with their guardians.
pub fn restore() -> Result<Restored> {
    let state = StateDirectory::lock()?;
    let mut restored = Restored::default();
    for entry in fs::read_dir(state.path())? {
        let path = entry?.path();
        if !state::is_own(&path, "", 16, EXTENSION) {
            continue;
        }
        // The journal's own guardian may have just finished, and removed it.
        let Ok(file) = File::options().append(true).open(&path) else { continue };
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => continue,
            locked => locked?,
        }
        let journal = Journal { file: Rc::new(file), path };
        if journal.path.exists() {
            restored.undone.extend(journal.mark().end_processes().iter().map(|pid| format!("process {pid}")));
            journal.replay(&mut restored)?;
        }
    }
    Ok(restored)
}

/// The kernel's random id for this boot of the machine.
pub fn boot_id() -> String {
    procfs::sys::kernel::random::boot_id().unwrap_or_default().trim().to_owned()
}
