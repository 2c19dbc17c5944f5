//! Standard output, standard error and the exit status.

use std::io::{self, ErrorKind, Write};

use crate::analysis::{self, Gate};
use crate::plan::Secrets;
use crate::record::Record;
use crate::report;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Done = 0,
    Worse = 1,
    BadInput = 2,
    Failed = 3,
    MayBeWorse = 4,
    Interrupted = 130,
}

impl Status {
    /// The status that results end with. A metric's name that turned out wrong is bad input, and is complained of.
    pub fn of(record: &Record) -> Self {
        let is_whole = record.has_wrong_name || record.plan.is_imported();
        if let Some(error) = analysis::wrong_name(record).filter(|_| is_whole) {
            complain(&error);
            return if analysis::has_failure(record) { Self::Failed } else { Self::BadInput };
        }
        match analysis::gate(record) {
            _ if analysis::has_failure(record) => Self::Failed,
            Gate::Beyond => Self::Worse,
            Gate::Across => Self::MayBeWorse,
            Gate::Clear => Self::Done,
        }
    }
}

/// Prints a command's result, and returns `status` unless that fails. A reader that has seen enough,
/// as `head` does, is no failure.
pub fn print(result: impl AsRef<[u8]>, status: Status) -> Status {
    let mut output = io::stdout().lock();
    match output.write_all(result.as_ref()).and_then(|()| output.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            complain(&format!("cannot write to standard output: {error}"));
            Status::Failed
        }
        _ => status,
    }
}

/// Writes a line to standard error, which may be gone.
pub fn say(message: &str) {
    let _ = writeln!(io::stderr(), "{}", report::printable(message));
}

/// Writes an error without credentials, since errors quote arguments and end up in logs.
pub fn complain(message: &str) {
    say(&format!("abperf: {}", Secrets::default().scrub(message)));
}
