//! What a sleeping thread waits for, going by its stack in the kernel.

use crate::record::{Stack, State};

const LOCKS: &[&str] = &["futex", "mutex", "rwsem", "semop", "semtimedop", "flock", "setlk", "__down"];
const IO: &[&str] = &[
    "io_schedule",
    "submit_bio",
    "blk_",
    "jbd2_",
    "xlog_",
    "xfs_log",
    "xfs_buf",
    "btrfs_",
    "fsync",
    "sync_file",
    "syncfs",
    "writeback",
    "balance_dirty_pages",
    "getevents",
    "io_cqring_wait",
    "iomap_dio",
    "nfs_",
    "fuse_",
    "ptlrpc",
    "ceph_",
    "swap_",
];
const TIMERS: &[&str] = &["nanosleep", "timerfd_read", "sys_pause"];
const PIPES: &[&str] = &["pipe_read", "pipe_write", "pipe_wait", "fifo_open"];
const SOCKETS: &[&str] = &["sock_", "sk_wait", "sk_stream_wait", "unix_stream", "unix_dgram", "inet_", "tcp_"];
const POLLS: &[&str] = &["ep_poll", "epoll_", "do_sys_poll", "do_select", "core_sys_select"];
/// A wait is in the first of these states for which the name of one of its kernel frames holds one of the words.
const STATES: [(State, &[&str]); 6] = [
    (State::Lock, LOCKS),
    (State::Io, IO),
    (State::Timer, TIMERS),
    (State::Pipe, PIPES),
    (State::Network, SOCKETS),
    (State::Poll, POLLS),
];
/// A wait on a futex has run into its timeout if none of the work's threads, which could have woken it, ran for this long.
const SILENCE: f64 = 0.005;
/// Every wait ends in some of these functions, which say nothing of what it is for.
const WAITING: &[&str] =
    &["schedule", "perf_", "wait_for_comp", "wait_for_common", "bit_wait", "wait_on_bit", "_raw_spin", "finish_task"];

/// The clock cannot interrupt some code, whose samples then fall in the function that allows interrupts again.
const UNMASKING: &[&str] = &["_raw_spin_unlock_irq", "finish_task_switch"];

fn has(frame: &str, words: &[&str]) -> bool {
    let (file, function) = Stack::split(frame);
    file == Stack::KERNEL && words.iter().any(|word| function.contains(word))
}

pub fn state(frames: &[String]) -> State {
    let fits = |(_, words): &(State, &[&str])| frames.iter().any(|frame| has(frame, words));
    STATES.into_iter().find(fits).map_or(State::Other, |(state, _)| state)
}

/// Whether an innermost frame says less than its caller would.
pub fn is_uninformative(frame: &str, is_wait: bool) -> bool {
    has(frame, if is_wait { WAITING } else { UNMASKING })
}

/// Whether a wait for something else ended by its timeout, which is how most runtimes sleep. Its system call had these
/// `arguments`. It `lasted` so many seconds, in the last `silent` of which the work did nothing.
pub fn has_timed_out(frames: &[String], arguments: &[u64; 4], lasted: f64, silent: f64) -> bool {
    let is_in = |words| frames.iter().any(|frame| has(frame, words));
    let has_passed = |milliseconds: u64| milliseconds as i32 > 0 && lasted >= f64::from(milliseconds as i32) / 1e3;
    if is_in(&["sys_futex"]) {
        arguments[3] != 0 && silent >= SILENCE
    } else if is_in(&["sys_select", "sys_pselect"]) {
        arguments[0] as i32 == 0
    } else if is_in(&["sys_ppoll"]) {
        arguments[1] == 0
    } else if is_in(&["__x64_sys_poll"]) {
        has_passed(arguments[2])
    } else {
        is_in(&["sys_epoll_"]) && !is_in(&["epoll_pwait2"]) && has_passed(arguments[3])
    }
}
