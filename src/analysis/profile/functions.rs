//! The functions whose time changed most.

use std::collections::{BTreeMap, BTreeSet};

use super::parts::ERRORS;
use super::{Breakdown, LEAST_SHARE, Spent, change};
use crate::analysis::clues::BEYOND_UNCHANGED;
use crate::record::{Stack, State};

const MOST_FUNCTIONS: usize = 6;
/// Outside the kernel, a caller is named only if its time is spent this few calls below it, on average.
const DEEPEST_CALLER: f64 = 4.0;
/// A caller or a source line is given with a function if it has this much of the function's change.
const MOST_OF_CHANGE: f64 = 0.5;
/// All work passes through functions with these prefixes and these names, so naming one would explain nothing.
const KERNEL_ENTRIES: &[&str] = &["entry_", "do_syscall", "x64_sys_call", "asm_", "el0", "invoke_syscall", "ret_from_"];
const ENTRIES: &[&str] = &["main", "_start", "start_thread", "clone", "clone3", "__clone", "__clone3"];
const LIBC_ENTRY: &str = "__libc_start";
/// The starts of the names of system libraries, and of the functions in a language's own library.
const LIBRARIES: &[&str] = &["libc.so", "libc-", "libm.so", "libpthread", "libstdc++", "libc++", "ld-"];
const STANDARD: &[&str] = &["std::", "core::", "alloc::", "hashbrown::", "__gnu_cxx::", "__rust", "runtime."];

pub struct Function {
    pub frame: String,
    pub state: State,
    pub times: [f64; 2],
    pub uncertainty: f64,
    /// The nearest caller that is the user's own, or else the nearest with a name outside the kernel.
    pub caller: Option<String>,
    pub line: Option<String>,
    /// The process that the function ran in.
    pub program: Option<String>,
}

fn is_informative(frame: &str) -> bool {
    match Stack::split(frame) {
        (file, _) if file == frame => false,
        (Stack::KERNEL, function) => !KERNEL_ENTRIES.iter().any(|entry| function.starts_with(entry)),
        (_, function) => !ENTRIES.contains(&function) && !function.starts_with(LIBC_ENTRY),
    }
}

fn is_in_kernel(frame: &str) -> bool {
    Stack::split(frame).0 == Stack::KERNEL
}

/// A stack's functions from the innermost outwards. They end below the `main` of Rust or Go, above which is only the runtime.
fn outwards(stack: &Stack) -> impl Iterator<Item = &String> {
    let is_main = |frame: &str| frame.ends_with("::main") || frame.ends_with("`main.main");
    let innermost = stack.frames.last().map_or("", String::as_str);
    let below_main =
        stack.frames.iter().skip(1).rev().skip(1).take_while(move |own| !is_main(own) && !is_main(innermost));
    stack.frames.iter().skip(1).next_back().into_iter().chain(below_main)
}

/// The frames that a stack's time can be charged to, each with how many calls are below it.
fn candidates(stack: &Stack) -> impl Iterator<Item = (usize, &str)> {
    let mut seen = BTreeSet::new();
    let inward = outwards(stack).map(String::as_str).enumerate();
    let is_kernels = stack.frames.last().is_some_and(|frame| is_in_kernel(frame));
    let is_named =
        move |(depth, frame): &(usize, &str)| *depth == 0 || is_informative(frame) && is_in_kernel(frame) == is_kernels;
    inward.filter(is_named).filter(move |(_, frame)| seen.insert(*frame))
}

/// The named callers of `frame` outside the kernel, the nearest first.
fn callers<'a>(stack: &'a Stack, frame: &str) -> impl Iterator<Item = &'a String> {
    let above = outwards(stack).skip_while(move |own| *own != frame);
    above.filter(move |own| *own != frame && is_informative(own) && !is_in_kernel(own))
}

/// The nearest caller that the user could change: a script's function under an interpreter, or else one that is in no
/// standard library. The kernel's functions are better explained by the call that entered it.
fn own_caller<'a>(stack: &'a Stack, frame: &str) -> Option<&'a String> {
    let is_standard = |own: &str| {
        let (file, function) = Stack::split(own);
        let is_method = function.starts_with('<') && STANDARD.iter().any(|start| function.contains(start));
        let is_users_type = function
            .trim_start_matches(['<', '&'])
            .split(' ')
            .next()
            .is_some_and(|owner| owner.contains("::") && !STANDARD.iter().any(|start| owner.starts_with(start)));
        LIBRARIES.iter().any(|start| file.starts_with(start))
            || STANDARD.iter().any(|start| function.starts_with(start))
            || is_method && !is_users_type
    };
    let of_script = callers(stack, frame).find(|own| Stack::split(own).0 == Stack::GENERATED);
    of_script.or_else(|| callers(stack, frame).find(|own| !is_standard(own))).filter(|_| !is_in_kernel(frame))
}

/// The one of `stacks`' properties that has most of their change.
fn commonest<'a>(
    stacks: &[(&'a Stack, [f64; 2])],
    property: impl Fn(&'a Stack) -> Option<&'a String>,
) -> Option<String> {
    let whole: f64 = stacks.iter().map(|(_, times)| change(*times)).sum();
    let mut shares = BTreeMap::<_, f64>::new();
    stacks.iter().for_each(|(stack, times)| *shares.entry(property(stack)).or_default() += change(*times) / whole);
    let (found, share) = shares.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    found.filter(|_| share >= MOST_OF_CHANGE).cloned()
}

impl Breakdown {
    fn times_in(&self, state: State) -> ([f64; 2], f64) {
        let part = self.all_parts.iter().find(|part| part.spent == Spent::In(state));
        part.map_or(([0.0; 2], 0.0), |part| (part.times, part.uncertainty))
    }

    /// Whether a function of a whole run can be behind its results' change. It must take longer on the slower side. If
    /// some results did not change, it must also grow by more than the rest does, since theirs grow with the machine's
    /// noise and with the length that a harness gives them.
    fn may_be_cause(&self, state: State, times: [f64; 2]) -> bool {
        let slower = usize::from(self.to_explain > 0.0);
        let growth = |times: [f64; 2]| times[slower] / times[1 - slower];
        let (all, _) = self.times_in(state);
        let rest = growth([all[0] - times[0], all[1] - times[1]]);
        let stands_out = state != State::Queued && growth(times) > rest.max(1.0) * BEYOND_UNCHANGED;
        !self.is_whole_run || growth(times) > 1.0 && (!self.has_unchanged || stands_out)
    }

    /// The uncertainty of the change in some stacks of one state. It comes from the state's own, from the number of
    /// samples, and from how the profile rounds differ.
    fn uncertainty(&self, state: State, times: [f64; 2], is_wanted: impl Fn(&Stack) -> bool) -> f64 {
        let variance = |side: usize| {
            let own = |round: &Vec<(Stack, f64)>| {
                round.iter().filter(|(stack, _)| is_wanted(stack)).map(|(_, seconds)| seconds).sum()
            };
            let rounds: Vec<f64> = self.rounds[side].iter().map(own).collect();
            let between = crate::stats::summarize(&rounds).stddev.unwrap_or(0.0).powi(2) / rounds.len() as f64;
            between.max(times[side] * self.sample_seconds[side])
        };
        let (all, uncertainty) = self.times_in(state);
        let share = (times[0] / all[0]).max(times[1] / all[1]);
        ((variance(0) + variance(1)).sqrt() * ERRORS).hypot(uncertainty * share)
    }

    /// The functions whose time changed clearly. Those that cost the slower side time come first, the largest first, and
    /// no time is counted twice.
    ///
    /// One cause is often spread over many small functions, so a caller is named if none of its callees is large enough.
    pub fn functions(&self) -> Vec<Function> {
        let least = self.to_explain.abs() * LEAST_SHARE;
        // A function that waits is named only if its kind of wait clearly changed.
        let is_shown = |stack: &Stack| stack.state == State::Running || self.change_in(Spent::In(stack.state)) != 0.0;
        let mut left = Vec::from_iter(
            self.stacks.iter().filter(|(stack, _)| is_shown(stack)).map(|(stack, times)| (stack, *times)),
        );
        let mut found = Vec::new();
        while found.len() < MOST_FUNCTIONS * 2 {
            let mut sums: BTreeMap<(&str, State), ([f64; 2], f64)> = BTreeMap::new();
            for (stack, times) in &left {
                for (depth, frame) in candidates(stack) {
                    let (sum, depths) = sums.entry((frame, stack.state)).or_default();
                    *sum = [sum[0] + times[0], sum[1] + times[1]];
                    *depths += depth as f64 * (times[0] + times[1]);
                }
            }
            let mut large = Vec::from_iter(
                sums.into_iter().map(|(key, (times, depths))| (key, times, depths / (times[0] + times[1]))),
            );
            large.retain(|((frame, state), times, depth)| {
                change(*times).abs() >= least
                    && self.may_be_cause(*state, *times)
                    && (is_in_kernel(frame) || *depth <= DEEPEST_CALLER)
            });
            large.sort_by(|a, b| a.2.total_cmp(&b.2));
            let is_in = |stack: &Stack, frame: &str, state| {
                stack.state == state && candidates(stack).any(|(_, own)| own == frame)
            };
            let clear = large.into_iter().find_map(|((frame, state), times, _)| {
                let is_taken = |stack: &Stack| found.iter().any(|own: &Function| is_in(stack, &own.frame, own.state));
                let uncertainty =
                    self.uncertainty(state, times, |stack| is_in(stack, frame, state) && !is_taken(stack));
                (change(times).abs() > uncertainty).then_some((frame, state, times, uncertainty))
            });
            let Some((frame, state, times, uncertainty)) = clear else { break };
            let own = Vec::from_iter(left.extract_if(.., |(stack, _)| is_in(stack, frame, state)));
            found.push(Function {
                frame: frame.into(),
                state,
                times,
                uncertainty,
                caller: commonest(&own, |stack| own_caller(stack, frame))
                    .or_else(|| commonest(&own, |stack| callers(stack, frame).next()))
                    .filter(|_| state == State::Running),
                line: commonest(&own, |stack| {
                    stack.line.as_ref().filter(|_| stack.frames.last().is_some_and(|own| own == frame))
                }),
                program: commonest(&own, |stack| stack.frames.first()),
            });
        }
        let rank = |own: &Function| (change(own.times) * self.to_explain > 0.0, change(own.times).abs());
        found.sort_by(|a, b| rank(b).partial_cmp(&rank(a)).unwrap_or(std::cmp::Ordering::Equal));
        found.truncate(MOST_FUNCTIONS);
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_caller_is_the_nearest_that_the_user_wrote() {
        for (frames, expected) in [
            ("app`load;libc.so.6`free;libc.so.6`_int_free", Some("app`load")),
            ("app`app::count;app`alloc::insert;app`<u64 as core::Ord>::cmp;app`leaf", Some("app`app::count")),
            ("app`app::count;app`<app::Row as core::Ord>::cmp;app`leaf", Some("app`<app::Row as core::Ord>::cmp")),
            ("generated code`dedupe;python`list_contains;python`long_richcompare", Some("generated code`dedupe")),
            ("app`start;app`app::main;app`alloc::insert", None),
            ("app`save;libc.so.6`fdatasync;kernel`ext4_sync_file", None),
        ] {
            let stack =
                Stack::new(State::Running, ["app"].into_iter().chain(frames.split(';')).map(Into::into).collect());
            assert_eq!(own_caller(&stack, stack.frames.last().unwrap()).map(String::as_str), expected);
        }
    }
}
