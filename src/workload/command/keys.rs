//! The keys of `command`.

use super::harness::{BENCHMARK, SPLIT};
use super::numbers::{HIGHER, LOWER};
use super::served::{READY, SERVE};
use crate::plan::{AcrossFiles, Content, Declaration, Evidence, Key, Program, Text, declarations};
use crate::workload::DIR;

pub const CMD: Key<Text> = Key::command("cmd", "The command, which /bin/sh runs")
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

pub const KEYS: &[Declaration] =
    declarations![CMD, WORKING_DIR, LAUNCHER, TOOL, HIGHER, LOWER, SERVE, READY, SPLIT, BENCHMARK];
