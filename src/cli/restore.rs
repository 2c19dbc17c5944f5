//! `abperf restore`.

use anyhow::Result;

use super::output::{self, Status};
use crate::{journal, report};

pub fn run() -> Result<Status> {
    let restored = journal::restore()?;
    restored.failed.iter().for_each(|what| output::complain(&format!("cannot undo {what}")));
    let mut lines: String =
        restored.undone.iter().map(|what| format!("Undone: {}\n", report::printable(what))).collect();
    if restored.undone.is_empty() && restored.failed.is_empty() {
        lines = "Nothing was left to undo.\n".into();
    }
    Ok(output::print(lines, if restored.failed.is_empty() { Status::Done } else { Status::Failed }))
}
