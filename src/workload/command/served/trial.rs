//! One trial of a command against its server: the client's runs, and what the server did meanwhile.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};

use super::load::{self, CLIENT_LIMIT_NOTE, Saturation};
use super::monitor::Activity;
use super::start::StartedServer;
use super::writes::PageCache;
use crate::facts::{self, Inspection, ProcessView};
use crate::plan::scheduling::STEADY;
use crate::record::Counters;
use crate::units::{Metric, Role};
use crate::workload::{Findings, Lane, Meter, Prepared, ServerUse, TrialContext};

const BURST_NOTE: &str = "with steady=false, the server's writes are judged in a burst from a fresh start";

pub struct ServedTrial {
    started: StartedServer,
    client: Box<dyn Prepared>,
    scratch: PathBuf,
    /// Whether this is the unmeasured trial in which the server is looked at closely.
    inspects: bool,
    wants_steady: bool,
    measured: Mutex<Option<MeasuredLoad>>,
}

struct MeasuredLoad {
    activity: Activity,
    page_cache: PageCache,
    runs: u64,
}

impl ServedTrial {
    pub fn new(started: StartedServer, client: Box<dyn Prepared>, context: &TrialContext, scratch: PathBuf) -> Self {
        let wants_steady = context.keys.switch(STEADY) != Some(false);
        Self { started, client, scratch, inspects: context.inspect, wants_steady, measured: Mutex::default() }
    }

    /// The files that the server's command and its programs name, and that were there before it started.
    fn inputs(&self, views: &[ProcessView]) -> BTreeSet<String> {
        let StartedServer { script, at, .. } = &self.started;
        let words = shlex::split(&script.text).unwrap_or_default();
        let of_programs = views.iter().map(|view| (Path::new(&view.dir), view.arguments.get(1..).unwrap_or_default()));
        let mut files = BTreeSet::new();
        for (dir, words) in of_programs.chain([(script.dir.as_path(), &words[..])]) {
            let parts = words.iter().flat_map(|word| word.split(['<', ';', '=', ',']));
            files.extend(parts.map(|part| dir.join(part).components().collect::<PathBuf>()));
        }
        let is_program =
            |file: &Path| file.canonicalize().is_ok_and(|file| views.iter().any(|own| file == own.program));
        let is_old =
            |file: &Path| file.metadata().is_ok_and(|own| own.is_file() && own.modified().is_ok_and(|time| time < *at));
        let is_passing = |file: &Path| {
            [Path::new("/proc"), Path::new("/sys"), &self.scratch].iter().any(|dir| file.starts_with(dir))
        };
        let inputs = files.iter().filter(|file| is_old(file) && !is_program(file) && !is_passing(file));
        inputs.map(|file| file.strip_prefix(&script.dir).unwrap_or(file).display().to_string()).collect()
    }

    fn inspection(&self, views: &[ProcessView]) -> Inspection {
        let programs: BTreeSet<String> = views.iter().map(|view| view.program.clone()).collect();
        let libraries =
            views.iter().flat_map(|view| &view.code).filter(|file| !programs.contains(*file)).cloned().collect();
        Inspection { principals: views.into(), programs, libraries, inputs: self.inputs(views) }
    }

    fn gather(&self, found: &mut Findings) -> Result<()> {
        let server = &self.started.server;
        let measured = self.measured.lock().unwrap_or_else(PoisonError::into_inner).take();
        let MeasuredLoad { activity, page_cache, runs } = measured.context("the load was not measured")?;
        let server_cpus = facts::allowed_cpus(server.keeper())?.len();
        let share = activity.server_cpu / activity.seconds / server_cpus as f64;
        let mut levels = vec![(Metric::server_share(), share * 100.0)];
        levels.extend(Metric::server_memory().into_iter().zip(server.processes().memory().into_iter().flatten()));
        let saturation = Saturation::of(&activity, facts::allowed_cpus(0)?.len(), server_cpus);
        let is_limited = Metric { is_minor: true, ..Metric::cost("client at its limit").with_role(Role::ClientLimit) };
        levels.push((is_limited, f64::from(u8::from(saturation.is_client_the_limit()))));
        if saturation.is_client_the_limit() && !self.inspects {
            found.notes.push(CLIENT_LIMIT_NOTE.into());
        }
        let writes = page_cache.after_load(server, &activity, &self.scratch, self.wants_steady)?;
        if writes.is_some() && !self.wants_steady {
            found.notes.push(BURST_NOTE.into());
        }
        load::check_reached(server, &activity, self.inspects)?;

        let seen = server.inspect()?;
        if self.inspects {
            let unreadable = seen.unreadable.map(|name| format!("the server's process {name} cannot be read"));
            let hindrance = self.started.untraced.clone().or(unreadable);
            found.inspection = Some(hindrance.map_or_else(|| Ok(self.inspection(&seen.views)), Err));
        }
        server.check(&server.processes().pids())?;
        let cpu = activity.server_cpu / runs as f64;
        let cpu_parts = activity.server_cpu_parts.map(|parts| parts.map(|part| part / runs as f64));
        found.server = Some(ServerUse { cpu, cpu_parts, levels, processes: seen.views, writes });
        Ok(())
    }
}

impl Prepared for ServedTrial {
    fn begin(&self, phase: &str, pinned: Option<&[usize]>) -> Result<()> {
        self.client.begin(phase, pinned)
    }

    fn server(&self) -> Vec<i32> {
        self.started.server.processes().pids()
    }

    fn server_hardware(&self) -> Result<Option<Counters>> {
        self.started.server.hardware_counters().map(Some)
    }

    fn lane(&self, phase: &str, index: usize) -> Result<Box<dyn Lane + '_>> {
        Ok(Box::new(ClientLane { trial: self, client: self.client.lane(phase, index)? }))
    }

    fn findings(&self, phase: &str) -> Result<Findings> {
        let mut found = self.client.findings(phase)?;
        self.gather(&mut found).map_err(|error| self.started.server.explain(error))?;
        Ok(found)
    }

    fn verify(&self, phase: &str) -> Result<Vec<String>> {
        self.client.verify(phase)
    }
}

struct ClientLane<'a> {
    trial: &'a ServedTrial,
    client: Box<dyn Lane + 'a>,
}

impl Lane for ClientLane<'_> {
    fn kinds(&self) -> &[&str] {
        self.client.kinds()
    }

    fn run(&mut self, meter: &mut Meter) -> Result<()> {
        let server = &self.trial.started.server;
        server.mark()?;
        let page_cache = PageCache::before_load(server)?;
        let load = || {
            meter.leave_out();
            self.client.run(meter)
        };
        let activity = Activity::during(server, load).map_err(|error| server.explain(error))?;
        // A warm-up's turn comes first, so the turn that is kept is the measured one.
        let measured = MeasuredLoad { activity, page_cache, runs: meter.operations().max(1) };
        *self.trial.measured.lock().unwrap_or_else(PoisonError::into_inner) = Some(measured);
        Ok(())
    }

    /// The command's CPU time and memory are named as the client's, so that nobody takes them for the server's.
    fn findings(&self) -> Findings {
        let mut found = self.client.findings();
        let costs =
            [Metric::cpu_time(), Metric::time("user time"), Metric::time("system time"), Metric::bytes("peak memory")];
        for (metric, _) in found.values.iter_mut().filter(|(metric, _)| costs.contains(metric)) {
            *metric = Metric::new(&format!("client {}", metric.name), metric.unit, metric.better);
        }
        found
    }
}
