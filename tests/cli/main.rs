//! The binary, used as people use it. No test asserts how fast anything is.

mod commands;
mod examples;
mod faults;
mod results;
mod signals;
mod support;
mod usage;
mod workloads;
