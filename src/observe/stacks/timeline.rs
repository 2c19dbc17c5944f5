//! Shares a trial's wall time out among its threads' stacks.
//!
//! Adding up every thread's time would count a shell waiting for its child, a client waiting for its server,
//! and each idle thread of a pool. So each moment is shared equally among the threads that are running, are
//! ready to, or are busy ones held up by I/O or a lock. If there are none it goes to the thread that
//! wakes next, since its wait is the one that the work was held up by.

use std::collections::HashMap;

use crate::record::{Stack, State};

/// A thread is a busy one if it ran for this share of the time that the busiest did.
const BUSY: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ThreadEvent {
    Arrived,
    /// A sample and a sleep each have the index of their stack.
    Sampled(usize),
    Slept(usize),
    Queued,
    Exited,
}

pub struct ThreadChange {
    pub seconds: f64,
    pub thread: u32,
    pub what: ThreadEvent,
}

/// The seconds that each thread ran, and that all of them were seen to be queued and asleep.
fn totals(changes: &[ThreadChange]) -> (HashMap<u32, f64>, f64, HashMap<u32, f64>) {
    let mut ran = HashMap::new();
    let mut queued = 0.0;
    let mut slept = HashMap::new();
    let mut last = HashMap::new();
    for change in changes {
        match last.insert(change.thread, (change.seconds, change.what)) {
            Some((since, ThreadEvent::Arrived | ThreadEvent::Sampled(_))) => {
                *ran.entry(change.thread).or_default() += change.seconds - since
            }
            Some((since, ThreadEvent::Queued)) => queued += change.seconds - since,
            Some((since, ThreadEvent::Slept(_))) => *slept.entry(change.thread).or_default() += change.seconds - since,
            _ => {}
        }
    }
    (ran, queued, slept)
}

struct Thread {
    what: ThreadEvent,
    /// Where the sum of shares stood when the thread entered this state, if the state is one that shares the time.
    from: Option<f64>,
}

/// Gives each stack its seconds of the wall time.
///
/// `queued` is the scheduler's count, which includes the waits after waking that look like sleep here. `period` is
/// given if only user code was sampled, and then the rest of the running time is the kernel's.
pub fn apportion(changes: &[ThreadChange], stacks: &[Stack], queued: f64, period: Option<f64>) -> Vec<(Stack, f64)> {
    let (ran, seen_queued, slept) = totals(changes);
    let busiest = ran.values().copied().fold(0.0, f64::max);
    let is_busy = |thread: &u32| ran.get(thread).is_some_and(|own| *own >= busiest * BUSY);
    let mut threads = HashMap::<u32, Thread>::new();
    let (mut weights, mut running, mut waiting) = (vec![0.0; stacks.len()], 0.0, 0.0);
    let mut sharing = 0u32;
    let mut share = 0.0;
    let mut now = changes.first().map_or(0.0, |first| first.seconds);
    let end = changes.last().map_or(0.0, |last| last.seconds);
    let seen: std::collections::BTreeSet<u32> = changes.iter().map(|change| change.thread).collect();
    let closing: Vec<ThreadChange> =
        seen.into_iter().map(|thread| ThreadChange { seconds: end, thread, what: ThreadEvent::Exited }).collect();

    for change in changes.iter().chain(&closing) {
        let passed = change.seconds - std::mem::replace(&mut now, change.seconds);
        match threads.get(&change.thread).map(|thread| thread.what) {
            Some(ThreadEvent::Slept(stack)) if sharing == 0 => weights[stack] += passed,
            _ => share += passed / f64::from(sharing.max(1)),
        }
        if let Some(before) = threads.remove(&change.thread) {
            sharing -= u32::from(before.from.is_some());
            *match before.what {
                ThreadEvent::Slept(stack) => &mut weights[stack],
                ThreadEvent::Queued => &mut waiting,
                _ => &mut running,
            } += before.from.map_or(0.0, |from| share - from);
        }
        let shares = match change.what {
            ThreadEvent::Exited => continue,
            ThreadEvent::Slept(stack) => {
                matches!(stacks[stack].state, State::Io | State::Lock) && is_busy(&change.thread)
            }
            _ => true,
        };
        sharing += u32::from(shares);
        threads.insert(change.thread, Thread { what: change.what, from: shares.then_some(share) });
        if let ThreadEvent::Sampled(stack) = change.what {
            weights[stack] += 1.0;
        }
    }

    let is_running = |stack: &Stack| stack.state == State::Running;
    let sampled: f64 =
        stacks.iter().zip(&weights).filter(|(stack, _)| is_running(stack)).map(|(_, weight)| weight).sum();
    let cpu: f64 = ran.values().sum();
    let each =
        if sampled > 0.0 { running * period.map_or(f64::MAX, |period| period / cpu).min(1.0 / sampled) } else { 0.0 };
    let asleep: f64 = slept.iter().filter(|(thread, _)| is_busy(thread)).map(|(_, seconds)| seconds).sum();
    let woken = if asleep > 0.0 { ((queued - seen_queued) / asleep).clamp(0.0, 1.0) } else { 0.0 };
    let mut shared = Vec::new();
    for (stack, weight) in stacks.iter().zip(weights) {
        waiting += if is_running(stack) { 0.0 } else { weight * woken };
        shared.push((stack.clone(), weight * if is_running(stack) { each } else { 1.0 - woken }));
    }
    let rest = Stack::new(State::Running, vec![if period.is_some() { Stack::KERNEL } else { "unsampled" }.into()]);
    shared.extend([(Stack::new(State::Queued, Vec::new()), waiting), (rest, running - sampled * each)]);
    shared.retain(|(_, seconds)| *seconds > 1e-9);
    shared
}

#[cfg(test)]
mod tests {
    use super::ThreadEvent::*;
    use super::*;

    fn shared(changes: &[(f64, u32, ThreadEvent)], queued: f64) -> Vec<(State, f64)> {
        let stacks = [State::Running, State::Io, State::Lock, State::Other].map(|state| Stack::new(state, Vec::new()));
        let changes: Vec<_> =
            changes.iter().map(|&(seconds, thread, what)| ThreadChange { seconds, thread, what }).collect();
        apportion(&changes, &stacks, queued, None).into_iter().map(|(stack, seconds)| (stack.state, seconds)).collect()
    }

    #[test]
    fn a_waiting_parent_and_an_idle_thread_get_no_time() {
        let changes = [
            (0.0, 1, Slept(3)),
            (0.0, 9, Slept(2)),
            (0.0, 2, Sampled(0)),
            (2.0, 2, Slept(1)),
            (6.0, 2, Arrived),
            (7.0, 2, Slept(3)),
            (8.0, 2, Exited),
        ];
        assert_eq!(shared(&changes, 0.0), [(State::Running, 3.0), (State::Io, 4.0), (State::Other, 1.0)]);
        // The scheduler says that half of that sleep came after a wake-up.
        assert_eq!(shared(&changes, 2.5)[1..], [(State::Io, 2.0), (State::Other, 0.5), (State::Queued, 2.5)]);
    }

    #[test]
    fn idle_time_goes_to_the_wait_that_ends_it_and_not_to_a_later_one() {
        let changes = [(0.0, 2, Slept(1)), (0.0, 1, Slept(3)), (5.0, 2, Exited), (5.0, 1, Exited)];
        assert_eq!(shared(&changes, 0.0), [(State::Io, 5.0)]);
    }

    #[test]
    fn threads_that_take_turns_at_a_lock_wait_for_half_of_the_time() {
        let changes =
            [(0.0, 1, Sampled(0)), (0.0, 2, Slept(2)), (4.0, 1, Slept(2)), (4.0, 2, Arrived), (8.0, 2, Exited)];
        assert_eq!(shared(&changes, 0.0), [(State::Running, 4.0), (State::Lock, 4.0)]);
    }
}
