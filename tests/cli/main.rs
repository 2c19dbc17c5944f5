//! The binary, used as people use it. No test asserts how fast anything is.

mod commands;
mod compare;
mod environment;
mod examples;
mod facts;
mod faults;
mod filesystems;
mod fio;
mod html;
mod io500;
mod kills;
mod knobs;
mod oltp;
mod proof_of_work;
mod results;
mod resume;
mod signals;
mod skip;
mod support;
mod tools;
mod url;
mod usage;
mod watch;
mod watch_probes;
mod why;
mod workloads;
