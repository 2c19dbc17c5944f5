//! The keys of `fio`.

use crate::facts;
use crate::plan::{AcrossFiles, Content, Declaration, Family, Key, Text, declarations};
use crate::workload::DIR;

pub const JOB: Key<Text> =
    Key::file("job", Content::Path, "The job file").across_files(AcrossFiles::Reported).moves(&["fio."]).sets_length();
pub const OPTION: Key<Family> =
    Key::family_or_empty("fio.NAME", "An option for every job, whatever the file says, as in fio.ioengine=io_uring")
        .moves(&["fio."])
        .members_move(&[("exec_", facts::OF_PROGRAM)]);

/// The default of `dir` depends on the job, so the workload fills it in.
const JOB_DIR: Key<Text> = DIR
    .no_default()
    .help("Where the files go that the job gives no directory; by default, here or beside its other files");

pub const KEYS: &[Declaration] = declarations![JOB, OPTION, JOB_DIR];
