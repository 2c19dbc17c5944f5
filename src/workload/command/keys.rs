//! The keys of `command`.

use super::harness::{BENCHMARK, SPLIT};
use super::numbers::{HIGHER, LOWER};
use super::served::{READY, SERVE};
use crate::plan::{AcrossFiles, Content, Declaration, Evidence, Key, Program, Text, declarations};
use crate::workload::DIR;

pub const CMD: Key<Text> = Key::command("cmd", "The command")
    .across_files(AcrossFiles::Reported)
    .moves(&["program ", "tool."])
    .program(Program::Chosen)
    .evidence(Evidence::Contents)
    .sets_length();
const WORKING_DIR: Key<Text> = DIR.holds(Content::BuiltPath).help("The directory that it runs in");
pub const LAUNCHER: Key<Text> =
    Key::command("launcher", "What starts it on every rank, such as `mpirun -np 2` or `srun`").moves(&[
        "program ",
        "ranks",
        "kernel on ",
        "command line on ",
        "tool.",
    ]);
pub const TOOL: Key<Option<bool>> =
    Key::overrule("tool", "Whether a known tool's results take the place of wall time, as they do by default")
        .same_for_all();
pub const PREPARE: Key<Text> = Key::command("prepare", "A command that runs before each timed run, and is not timed")
    .across_files(AcrossFiles::Reported)
    .evidence(Evidence::Nothing);
pub const EXIT: Key<Text> = Key::statuses("exit", "The exit statuses that count as success, such as 0,1; by default 0")
    .across_files(AcrossFiles::Ignored)
    .evidence(Evidence::Needless);
pub const SHELL: Key<Text> =
    Key::choice("shell", &["sh", "bash", "none"], "What runs cmd; by default none if no variant needs one, or else sh")
        .across_files(AcrossFiles::Reported)
        .moves(&["program "])
        .program(Program::Chosen)
        .evidence(Evidence::Nothing);

pub const KEYS: &[Declaration] = declarations![
    CMD,
    WORKING_DIR,
    PREPARE,
    EXIT,
    SHELL,
    LAUNCHER,
    TOOL,
    HIGHER,
    LOWER,
    SERVE,
    READY,
    SPLIT,
    BENCHMARK
];
