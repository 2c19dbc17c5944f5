//! `command`: any shell command, timed from start to exit.

mod inspector;
mod shell;

use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use self::inspector::Inspector;
use self::shell::{Run, Usage};
use super::{Findings, Lane, Meter, Needs, Prepared, Seat, Workload};
use crate::facts::{Inspection, Storage};
use crate::journal::guardian::signal_pipe;
use crate::plan::{Conflict, Entry, Key, Keys, Kind};
use crate::protocol::{Limit, Shape};
use crate::units::Metric;

const KEYS: &[Key] = &[
    Key::new("cmd", Kind::Text, "The command, which /bin/sh runs"),
    Key::new("dir", Kind::Path, "The directory that it runs in").default("."),
];

pub struct Command;

impl Entry for Command {
    fn name(&self) -> &'static str {
        "command"
    }

    fn about(&self) -> &'static str {
        "Any shell command: wall time, CPU time and peak memory"
    }

    fn keys(&self) -> &'static [Key] {
        KEYS
    }

    fn check(&self, keys: &Keys) -> Result<(), Conflict> {
        let problem = "every variant needs a command: give cmd=... with --set, or with both -a and -b";
        Conflict::unless(keys.get("cmd").is_some(), "cmd", problem)
    }

    fn primary(&self, _variants: &[Keys]) -> Metric {
        Metric::wall_time()
    }
}

impl Workload for Command {
    fn needs(&self, _keys: &Keys, _storage: &Storage) -> Result<Needs> {
        let shape = Shape { unsafe_to_slice: Some("a command may wait".into()), counted: true, ..Shape::default() };
        Ok(Needs { shape, processes: 1, lanes: 1, ..Needs::default() })
    }

    fn prepare(&self, seat: &Seat, _progress: &mut dyn FnMut()) -> Result<Box<dyn Prepared>> {
        let child_changed = signal_pipe(&[signal_hook::consts::SIGCHLD])?;
        Ok(Box::new(Trial {
            text: seat.keys.text("cmd").into(),
            dir: seat.dir.into(),
            environment: seat.environment.into(),
            inspect: seat.inspect,
            child_changed,
        }))
    }
}

struct Trial {
    text: String,
    dir: PathBuf,
    environment: Vec<(String, String)>,
    inspect: bool,
    child_changed: UnixStream,
}

impl Prepared for Trial {
    fn lane(&self, _phase: &str, _index: usize) -> Result<Box<dyn Lane + '_>> {
        Ok(Box::new(Runs { trial: self, paused: None, measured: Vec::new(), inspection: None }))
    }
}

struct Runs<'a> {
    trial: &'a Trial,
    paused: Option<Run>,
    measured: Vec<Usage>,
    inspection: Option<Result<Inspection, String>>,
}

impl Runs<'_> {
    fn start(&mut self) -> Result<Run> {
        let Trial { text, dir, environment, inspect, .. } = self.trial;
        if *inspect && self.inspection.is_none() {
            match Run::start(text, dir, environment, Some(Inspector::new(text, dir))) {
                Ok(run) => return Ok(run),
                Err(error) => self.inspection = Some(Err(format!("the system refuses ptrace: {}", error.root_cause()))),
            }
        }
        Run::start(text, dir, environment, None)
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
            let mut run = match self.paused.take() {
                Some(run) => run.resume()?,
                None => self.start()?,
            };
            let ended = run.wait(&self.trial.child_changed, pauses.then(|| meter.time_left()))?;
            meter.skip();
            let Some(usage) = ended else {
                self.paused = Some(run.pause()?);
                break;
            };
            if let Some(inspector) = run.inspector.take() {
                let hindered = inspector.hindered().filter(|_| !usage.status.success());
                self.inspection = Some(hindered.clone().map_or_else(|| Ok(inspector.finish()), Err));
                if hindered.is_some() {
                    continue;
                }
            }
            ensure!(usage.status.success(), "the command {}", run.describe_failure(usage.status));
            meter.record(0, usage.wall.as_nanos() as u64, 0);
            self.measured.extend(meter.limit().map(|_| usage));
            if !meter.is_running() {
                break;
            }
        }
        Ok(())
    }

    fn findings(&self) -> Findings {
        let mean = |of: fn(&Usage) -> f64| self.measured.iter().map(of).sum::<f64>() / self.measured.len() as f64;
        let strays = self.measured.iter().any(|usage| usage.left_processes);
        let note = "the command left processes running; they were ended, and their work is not measured";
        Findings {
            values: vec![
                (Metric::wall_time(), mean(|usage| usage.wall.as_secs_f64())),
                (Metric::cpu_time(), mean(|usage| usage.user + usage.system)),
                (Metric::time("user time"), mean(|usage| usage.user)),
                (Metric::time("system time"), mean(|usage| usage.system)),
                (Metric::bytes("peak memory"), mean(|usage| usage.peak_memory)),
            ],
            notes: strays.then(|| note.into()).into_iter().collect(),
            inspection: self.inspection.clone(),
            wrote: self.measured.iter().any(|usage| usage.wrote),
        }
    }
}
