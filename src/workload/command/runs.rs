//! A trial that runs a shell command one or more times, and reads the output of each run.

use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::background::{self, Leftovers};
use super::inspector::Inspector;
use super::invocation::Invocation;
use super::keys::{CMD, EXIT, LAUNCHER};
use super::printed::Printed;
use super::served::SERVE;
use super::shell::{RunUsage, ShellRun};
use crate::facts::Inspection;
use crate::journal::guardian::signal_pipe;
use crate::journal::processes;
use crate::protocol::Limit;
use crate::setting::TEARDOWN;
use crate::units::Metric;
use crate::workload::{Findings, Lane, Meter, Prepared, TrialContext};

/// Adds what a run printed to the findings. An error means that the work was not done.
pub type OutputReader = Box<dyn Fn(&Printed, &RunUsage, &mut Findings) -> Result<()> + Sync>;

/// The size of the environment moves the stack, which can suit one variant by chance. This variable changes that size
/// from run to run.
const PADDING: &str = "ABPERF_PADDING";
const MOST_PADDING: usize = 4096;
const STATUS_FACT: &str = "exit status";

const LEFT_PROCESSES: &str = "the command left processes running; abperf ended them after each run, so every run was \
    cold, and their work is not measured";
const LEFT_TO_TEARDOWN: &str =
    "the command left processes running, whose work is not measured; abperf ended any that teardown did not";

pub struct Shell {
    text: String,
    /// Whether the text is the user's own command, and has a pipe.
    is_pipeline: bool,
    invocation: Invocation,
    /// The exit statuses that the user accepts, if not only 0.
    accepted: Option<Vec<i32>>,
    /// A number that is the same for all the variants of a round.
    round_seed: u32,
    /// Whether the command is all of the work, with no server or ranks that could keep it from a CPU.
    is_alone: bool,
    dir: PathBuf,
    environment: Vec<(String, String)>,
    inspect: bool,
    is_profiled: bool,
    /// Whether whatever the command leaves becomes this process's child, however it detaches itself.
    adopts_orphans: bool,
    /// Whether what the command leaves is for `teardown` to stop. The worker ends the rest after that.
    leaves_to_teardown: bool,
    leaves_server: bool,
    reader: Option<OutputReader>,
    child_changed: UnixStream,
}

impl Shell {
    pub fn prepare(context: &TrialContext, text: String, reader: Option<OutputReader>) -> Result<Box<dyn Prepared>> {
        Ok(Box::new(Self::new(context, text, reader)?))
    }

    /// Like [`Self::prepare`], for the user's own command, which may leave any process behind.
    pub(super) fn adopting(
        context: &TrialContext,
        text: String,
        reader: Option<OutputReader>,
    ) -> Result<Box<dyn Prepared>> {
        // A traced process cannot end until its tracer has, so the worker ends those after the trial.
        let adopts_orphans = !context.inspect;
        let leaves_to_teardown = context.keys.has(TEARDOWN);
        nix::sys::prctl::set_child_subreaper(adopts_orphans)?;
        Ok(Box::new(Self { adopts_orphans, leaves_to_teardown, ..Self::new(context, text, reader)? }))
    }

    fn new(context: &TrialContext, text: String, reader: Option<OutputReader>) -> Result<Self> {
        let child_changed = signal_pipe(&[signal_hook::consts::SIGCHLD])?;
        let dir = context.dir.into();
        let invocation = Invocation::of(&text, context.keys, context.dir)?;
        let mut environment = context.environment.to_vec();
        if !invocation.has_shell {
            environment.insert(0, ("PWD".into(), std::path::absolute(context.dir)?.display().to_string()));
        }
        let accepted = context.keys.given_text(EXIT).map(|list| list.split(',').flat_map(str::parse).collect());
        let TrialContext { inspect, leaves_server, .. } = *context;
        Ok(Self {
            is_pipeline: text == context.keys.text(CMD) && text.replace("||", "").contains('|'),
            text,
            invocation,
            accepted,
            is_alone: !context.keys.has(SERVE) && !context.keys.has(LAUNCHER),
            round_seed: context.seed as u32,
            dir,
            environment,
            inspect,
            is_profiled: context.is_profiled,
            adopts_orphans: false,
            leaves_to_teardown: false,
            leaves_server,
            reader,
            child_changed,
        })
    }
}

impl Prepared for Shell {
    fn lane(&self, _phase: &str, _index: usize) -> Result<Box<dyn Lane + '_>> {
        Ok(Box::new(Runs {
            shell: self,
            paused: None,
            measured: Vec::new(),
            own_times: Vec::new(),
            inspection: None,
            left_server: false,
            found: Findings::default(),
        }))
    }
}

/// The user and the system time of all the processes that this one has reaped.
fn reaped_cpu() -> Result<[f64; 2]> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok([usage.user_time(), usage.system_time()].map(|time| time.num_microseconds() as f64 / 1e6))
}

struct Runs<'a> {
    shell: &'a Shell,
    paused: Option<ShellRun>,
    measured: Vec<RunUsage>,
    /// The own time of each measured run, where it is known.
    own_times: Vec<Option<f64>>,
    inspection: Option<Result<Inspection, String>>,
    left_server: bool,
    found: Findings,
}

impl Runs<'_> {
    fn start(&mut self) -> Result<ShellRun> {
        let Shell { text, invocation, dir, environment, inspect, adopts_orphans, reader, round_seed, .. } = self.shell;
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(u64::from(*round_seed) << 32 | self.measured.len() as u64);
        let padding = (PADDING.into(), "x".repeat(rng.random_range(0..MOST_PADDING)));
        let environment = [&environment[..], &[padding]].concat();
        let start = |inspector| {
            let mut run = ShellRun::start(invocation, dir, &environment, inspector, reader.is_some())?;
            run.reaps_orphans = *adopts_orphans;
            run.looks = !self.shell.is_profiled;
            anyhow::Ok(run)
        };
        if *inspect && self.inspection.is_none() {
            match start(Some(Inspector::new(text, dir, invocation.has_shell))) {
                Ok(run) => return Ok(run),
                Err(error) => self.inspection = Some(Err(format!("the system refuses ptrace: {}", error.root_cause()))),
            }
        }
        start(None)
    }

    /// Ends the processes that a finished run left, unless `teardown` is to stop them. If the run `is_timed`, it is an
    /// error for them to be doing work.
    fn end_leftovers(&mut self, run: &mut ShellRun, usage: &RunUsage, is_timed: bool) -> Result<()> {
        if !self.shell.adopts_orphans {
            if !self.shell.leaves_to_teardown {
                self.left_server |= run.end_group() && !self.shell.inspect;
            }
            return if self.shell.inspect { run.hand_over_output() } else { Ok(()) };
        }
        if !run.reap_orphans().remain {
            return Ok(());
        }
        // Telling work from a server takes seconds, so it is skipped once the variant is known to leave a server.
        let left = match is_timed && !self.left_server && !self.shell.leaves_server {
            true => background::watch(usage.wall, |limit| run.linger(&self.shell.child_changed, limit))?,
            false => Leftovers::Server,
        };
        if self.shell.leaves_to_teardown {
            run.hand_over_output()?;
        } else {
            processes::stop_descendants();
        }
        if let Leftovers::Work(time) = left {
            bail!(
                "the command left work in the background, which went on for {} ms or more after its shell and would \
                 not be timed; end it with `wait`, or `kill` what is not to be timed",
                time.as_millis()
            );
        }
        self.left_server |= left == Leftovers::Server;
        Ok(())
    }
}

impl Lane for Runs<'_> {
    fn kinds(&self) -> &'static [&'static str] {
        &["run"]
    }

    fn run(&mut self, meter: &mut Meter) -> Result<()> {
        let (wanted, pauses) = match meter.limit() {
            Some(Limit::Runs(runs)) => (runs as usize, false),
            Some(Limit::Paused { runs, .. }) => (runs as usize, true),
            _ => (usize::MAX, false),
        };
        while self.measured.len() < wanted {
            let cpu_before = reaped_cpu()?;
            let mut run = match self.paused.take() {
                Some(run) => run.resume()?,
                None => self.start()?,
            };
            let ended = run.wait(&self.shell.child_changed, pauses.then(|| meter.time_left()))?;
            meter.skip();
            let Some(mut usage) = ended else {
                self.paused = Some(run.pause()?);
                break;
            };
            let accepted = self.shell.accepted.as_deref().unwrap_or(&[0]);
            let has_succeeded = usage.status.code().is_some_and(|code| accepted.contains(&code));
            if let Some(inspector) = run.inspector.take() {
                let interference = inspector.interference().filter(|_| !has_succeeded);
                self.inspection = Some(interference.clone().map_or_else(|| Ok(inspector.finish()), Err));
                if interference.is_some() {
                    run.end_group();
                    continue;
                }
            }
            ensure!(has_succeeded, "the command {}", run.describe_failure(usage.status));
            if self.shell.is_pipeline
                && self.shell.accepted.is_none()
                && let Some(line) = run.missing_file()
            {
                bail!("a part of the command's pipeline failed: {line}; if that is meant, add --set exit=0");
            }
            meter.record(0, usage.wall.as_nanos() as u64, 0);
            if let Some(read) = self.shell.reader.as_ref().filter(|_| meter.limit().is_some()) {
                self.found = Findings::default();
                read(&run.printed(), &usage, &mut self.found)?;
            }
            self.end_leftovers(&mut run, &usage, self.found.reported.is_empty())?;
            meter.leave_out();
            if meter.limit().is_some() {
                // Orphans count too, now that they are reaped. A server's time is not the work's.
                if self.shell.adopts_orphans && !self.left_server {
                    let [user, system] = reaped_cpu()?;
                    (usage.user, usage.system) = (user - cpu_before[0], system - cpu_before[1]);
                    usage.peak_memory = usage.peak_memory.max(run.peak_memory());
                }
                let cpu = usage.user + usage.system;
                self.own_times.push(usage.first_thread.and_then(|thread| thread.own_time(usage.wall, cpu)));
                self.measured.push(usage);
            }
            if !meter.is_running() {
                break;
            }
        }
        Ok(())
    }

    fn findings(&self) -> Findings {
        let mean = |of: fn(&RunUsage) -> f64| self.measured.iter().map(of).sum::<f64>() / self.measured.len() as f64;
        let mut found = self.found.clone();
        if self.left_server {
            found.notes.push(if self.shell.leaves_to_teardown { LEFT_TO_TEARDOWN } else { LEFT_PROCESSES }.into());
        }
        // Variants that end in different ways may have done different work.
        if let Some(code) = self.shell.accepted.as_ref().and(self.measured.last()).and_then(|last| last.status.code()) {
            found.facts.insert(STATUS_FACT.into(), code.to_string());
        }
        let mut values = vec![
            (Metric::wall_time(), mean(|usage| usage.wall.as_secs_f64())),
            (Metric::cpu_time(), mean(|usage| usage.user + usage.system)),
            (Metric::time("user time"), mean(|usage| usage.user)),
            (Metric::time("system time"), mean(|usage| usage.system)),
            (Metric::bytes("peak memory"), mean(|usage| usage.peak_memory)),
        ];
        let own_time: Option<f64> = self.own_times.iter().copied().sum();
        if let Some(sum) = own_time.filter(|_| self.shell.is_alone && !self.left_server && found.reported.is_empty()) {
            values.push((Metric::own_time(), sum / self.measured.len() as f64));
        }
        Findings {
            values,
            inspection: self.inspection.clone(),
            left_server: self.left_server,
            wrote: self.measured.iter().any(|usage| usage.bytes_written > 0.0),
            ..found
        }
    }
}
