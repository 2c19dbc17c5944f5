//! The files of a guest that is running, and what its logs say when it stops.

use std::fs::File;
use std::time::Duration;

use crate::journal::shell;
use crate::memory_file::path_of;

const LOG_LINES: usize = 12;

pub struct RunningGuest {
    pub console: File,
    /// QEMU's standard error.
    pub errors: File,
    /// The disk has no name, so it lasts as long as this handle.
    pub _disk: File,
    /// How long the guest may take to boot.
    pub patience: Duration,
}

impl RunningGuest {
    pub fn last_words(&self) -> String {
        let read = |log: &File| String::from_utf8_lossy(&std::fs::read(path_of(log)).unwrap_or_default()).into_owned();
        let console = read(&self.console);
        let errors = read(&self.errors);
        let lines: Vec<&str> = console.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        // A panic's reason comes before its long trace.
        let (before, tail) = lines.split_at(lines.len().saturating_sub(LOG_LINES));
        let causes = before
            .iter()
            .filter(|line| ["abperf:", "Kernel panic", "BUG:", "Oops"].iter().any(|mark| line.contains(mark)))
            .take(3);
        match Vec::from_iter(causes.chain(tail).copied()) {
            shown if shown.is_empty() => shell::last_lines(errors.as_bytes(), false)
                .map_or("its console is empty".into(), |said| format!("QEMU said: {said}")),
            shown => format!("its console ends: {}", shown.join(" / ")),
        }
    }
}
