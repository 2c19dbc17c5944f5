//! Takes a trial's processes through its phases, and adds their work up into metrics.

use std::cell::RefCell;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::counters::{self, CounterReader, WorkDone};
use super::profiler::Profiler;
use super::state::RoundContext;
use super::trial_processes::TrialProcesses;
use crate::facts::Storage;
use crate::memory_file;
use crate::observe::stacks::Subjects;
use crate::plan::scheduling::COUNTERS;
use crate::protocol::{Limit, Sustain, Tally};
use crate::record::{Latency, Measured, Steadiness, Timeline};
use crate::setting::AppliedSettings;
use crate::units::{Metric, Statistic, Unit};
use crate::worker::orders::{TrialAnswer, TrialOrder, TrialSpec};
use crate::worker::survey::Site;
use crate::workload::{Clock, Findings, LaneTally, Stage, TurnOrder, Workload};

/// A long warm-up is no burst, so only this many seconds of it count as one.
const LONGEST_BURST: f64 = 1.0;

const UNMEASURED: Limit = Limit::Time(Duration::ZERO);

/// A trial whose processes are up.
pub struct RunningTrial<'a> {
    trial_processes: TrialProcesses,
    workload: &'a dyn Workload,
    site: &'a Site,
    clock: Clock,
    counter_reader: CounterReader,
    counts: bool,
    profiler: Option<&'a RefCell<Profiler>>,
    /// The current phase's metric for its operations a second.
    throughput: Metric,
    /// What the current phase has done.
    tally: Tally,
    bytes: u64,
    /// The operations since the mark that were not measured, because they fell in the head of a turn.
    dropped: u64,
    lanes: usize,
    final_sync: Option<f64>,
    /// The clock's reading when the current phase's load began, unless the phase is sliced.
    timeline_zero: Option<u64>,
    /// The seconds from then until the measured work began.
    measured_from: f64,
    sustain: Option<Sustain>,
    _stop_file: Option<File>,
    /// Whether the current phase puts work off, and so is aged and then measured over whole cycles.
    has_gauges: bool,
    storage: Storage,
    /// The bytes that the device had taken when the current phase began.
    written_before: Option<u64>,
}

/// The results of one phase.
pub struct EndedPhase {
    /// There is one measurement, unless a tool reported several.
    pub measured: Vec<Measured>,
    /// Why the work was not really done.
    pub fault: Option<String>,
    pub found: Findings,
}

impl<'a> RunningTrial<'a> {
    /// Starts the trial's processes, to work in `dir`.
    pub fn start(
        context: &'a RoundContext<'a>,
        variant: usize,
        settings: &AppliedSettings,
        dir: &Path,
        elsewhere: Vec<(PathBuf, PathBuf)>,
        template: Option<&Path>,
    ) -> Result<Self> {
        let point = &context.surveyed.point;
        let site = &context.surveyed.sites[variant];
        let mut launch = settings.launch.clone();
        let mut environment = Vec::new();
        if site.delegates() {
            // The environment is meant for the command or the server, and would only disturb the process that times it.
            environment = std::mem::take(&mut launch.environment);
            if settings.owns_filesystem() && site.needs.traits.kind.runs_command() {
                environment.push(("ABPERF_DIR".into(), dir.display().to_string()));
                environment.push(("ABPERF_HOME".into(), std::env::current_dir()?.display().to_string()));
            }
        }
        let sustain = context.plan.method.sustain();
        let stop_file = sustain.map(|_| memory_file::create("abperf-stop", &[])).transpose()?;
        let spec = TrialSpec {
            workload: point.workload.clone(),
            keys: point.keys[variant].clone(),
            destroy: context.destroy.clone(),
            dir: dir.into(),
            elsewhere,
            template: template.map(Into::into),
            load: context.plan.load,
            shared_file: Default::default(),
            sustain,
            stop_file: stop_file.as_ref().map(|file| memory_file::path_of(file).into()),
            process: 0,
            // Variants that asked for the same blocks would warm the caches for each other.
            seed: context.plan.seed.wrapping_add((variant as u64) << 32),
            clock: context.clock,
            environment,
            inspect: context.plan.inspect,
            listen: context.plan.listen,
            lists: context.plan.lists,
            is_profiled: context.plan.profile_kind.is_some(),
            leaves_server: site.leaves_server.get(),
            runs_commands: site.needs.traits.kind.runs_command(),
            // In a virtual machine, hardware counters trap to the hypervisor at every context switch.
            counts_hardware: settings.keys.switch(COUNTERS).unwrap_or_else(|| !crate::facts::is_virtual()),
        };
        let trial_processes = TrialProcesses::start(site.needs.processes, &spec, &launch, context.plan.timeout)?;
        let counter_reader = CounterReader::new(settings);
        let counts = settings.keys.switch(COUNTERS) != Some(false);
        let profiler = context.profiler.as_ref();
        Ok(Self {
            trial_processes,
            workload: context.surveyed.workload,
            site,
            clock: context.clock,
            counter_reader,
            counts,
            profiler,
            throughput: Metric::operations(),
            tally: Tally::default(),
            bytes: 0,
            dropped: 0,
            lanes: 0,
            final_sync: None,
            timeline_zero: None,
            measured_from: 0.0,
            sustain,
            _stop_file: stop_file,
            has_gauges: false,
            storage: settings.storage.clone(),
            written_before: None,
        })
    }

    pub fn children(&self) -> Vec<i32> {
        self.trial_processes.ids()
    }

    pub fn load(&mut self) -> Result<()> {
        self.trial_processes.first(&TrialOrder::Load).map(drop)
    }

    pub fn prepare(&mut self) -> Result<()> {
        self.trial_processes.all(&TrialOrder::Prepare, Duration::ZERO).map(drop)
    }

    pub fn begin(&mut self, phase: &str, cpus: &[usize], pinned: bool) -> Result<()> {
        self.tally = Tally::default();
        self.bytes = 0;
        self.final_sync = None;
        self.timeline_zero = None;
        self.measured_from = 0.0;
        self.throughput = self.workload.throughput(phase);
        let order = TrialOrder::Begin { phase: phase.into(), cpus: cpus.to_vec(), pinned };
        let answers = self.trial_processes.all(&order, Duration::ZERO)?;
        self.has_gauges = matches!(answers[0], TrialAnswer::Begun { has_gauges: true });
        self.written_before = self.bytes_written();
        Ok(())
    }

    /// Starts the counters and the profiler, just before the measured work. Unless the trial `is_alone`, other trials
    /// will take turns with it.
    pub fn mark(&mut self, is_alone: bool) -> Result<()> {
        self.dropped = 0;
        if self.counts {
            self.counter_reader.start(&mut self.trial_processes, is_alone)?;
        }
        self.trial_processes.first(&TrialOrder::Mark)?;
        self.profiler.iter().try_for_each(|profiler| profiler.borrow_mut().start(&self.counter_reader))
    }

    /// Runs one slice. Its time is the mean of its lanes', since the others would not have waited
    /// for a lane that stalled past the end.
    pub fn slice(&mut self, head: Duration, limit: Limit) -> Result<Tally> {
        let lanes = self.turn(Stage::Fixed, head, limit)?;
        let ticks: u64 = lanes.iter().map(|lane| lane.end - lane.start).sum();
        Ok(self.add(&lanes, self.clock.seconds(ticks) / lanes.len() as f64))
    }

    /// Runs a phase in one go. Its time is from the first lane's start to the last one's end, which
    /// is right even when lanes wait for a CPU.
    pub fn whole(&mut self, warmup: Duration, limit: Limit) -> Result<()> {
        let (stage, limit) = match self.sustain.filter(|_| self.has_gauges) {
            Some(sustain) => {
                self.timeline_zero = Some(self.clock.now());
                self.turn(Stage::Fixed, sustain.burst, UNMEASURED)?;
                self.turn(Stage::Ageing, sustain.most, UNMEASURED)?;
                (Stage::Cycles, Limit::Time(sustain.most))
            }
            None if warmup.is_zero() => (Stage::Fixed, limit),
            None => {
                self.timeline_zero = Some(self.clock.now());
                self.turn(Stage::Fixed, warmup, UNMEASURED)?;
                self.trial_processes.first(&TrialOrder::Flush)?;
                (Stage::Fixed, limit)
            }
        };
        self.mark(true)?;
        let warm_since = self.timeline_zero;
        self.timeline_zero.get_or_insert(self.clock.now());
        let lanes = self.turn(stage, Duration::ZERO, limit)?;
        let start = lanes.iter().map(|lane| lane.start).min().unwrap_or(0);
        let end = lanes.iter().map(|lane| lane.end).max().unwrap_or(0);
        self.measured_from = warm_since.map_or(0.0, |zero| self.clock.seconds(start.saturating_sub(zero)));
        self.add(&lanes, self.clock.seconds(end - start));
        Ok(())
    }

    fn turn(&mut self, stage: Stage, head: Duration, limit: Limit) -> Result<Vec<LaneTally>> {
        let expected = match limit {
            Limit::Time(time) | Limit::Paused { time, .. } => head + time,
            Limit::Runs(_) => head,
        };
        let answers = self.trial_processes.all(
            &TrialOrder::Turn(TurnOrder {
                start: self.clock.now(),
                head,
                limit,
                timeline_zero: self.timeline_zero,
                stage,
            }),
            expected,
        )?;
        Ok(answers
            .into_iter()
            .flat_map(|answer| if let TrialAnswer::Turned(lanes) = answer { lanes } else { Vec::new() })
            .collect())
    }

    fn add(&mut self, lanes: &[LaneTally], seconds: f64) -> Tally {
        let tally = Tally { operations: lanes.iter().map(|lane| lane.operations).sum(), seconds };
        self.tally += tally;
        self.dropped += lanes.iter().map(|lane| lane.dropped).sum::<u64>();
        self.lanes = lanes.len();
        self.bytes += lanes.iter().map(|lane| lane.bytes).sum::<u64>();
        tally
    }

    /// What the current phase has done so far.
    pub fn tally(&self) -> Tally {
        self.tally
    }

    /// Ends the phase. The final sync counts: without it, a write is only a promise.
    pub fn end(&mut self) -> Result<EndedPhase> {
        if let [TrialAnswer::Flushed(Some(seconds))] = self.trial_processes.first(&TrialOrder::Flush)?[..] {
            self.tally.seconds += seconds;
            self.final_sync = Some(seconds);
        }
        ensure!(self.tally.rate().is_some(), "no operation was done");
        let traits = &self.site.needs.traits;
        let Tally { operations, seconds } = self.tally;
        let work = WorkDone { measured: operations, all: operations + self.dropped, seconds, lanes: self.lanes };
        self.profiler.iter().try_for_each(|profiler| profiler.borrow_mut().stop())?;
        let mut counters = self.counter_reader.stop(&mut self.trial_processes, &work)?;
        let profile = self
            .profiler
            .map(|own| {
                let are_commands = self.site.needs.traits.kind.runs_command();
                let subjects = Subjects { heads: &self.trial_processes.ids(), are_commands };
                own.borrow_mut().profile(&subjects, &self.counter_reader, &counters, operations)
            })
            .transpose()?;
        let mut latencies = Vec::new();
        let mut timeline: Option<Timeline> = None;
        let mut fault = None;
        let mut found = Findings::default();
        for answer in self.trial_processes.all(&TrialOrder::End, Duration::ZERO)? {
            let TrialAnswer::Ended { lanes, found: own, verified } = answer else { continue };
            found.merge(*own);
            match verified {
                Ok(proofs) => found.proofs.extend(proofs),
                Err(reason) => fault = fault.or(Some(reason)),
            }
            for lane in lanes {
                Latency::merge_by_kind(&mut latencies, &lane.latencies);
                found.merge(lane.findings);
                match &mut timeline {
                    Some(all) => all.merge(lane.timeline),
                    None => timeline = Some(lane.timeline),
                }
            }
        }
        let wrote = traits.writes || found.wrote;
        let rates = if traits.kind.runs_command() { Vec::new() } else { self.rates(&latencies) };
        // A command's runs are too few to show anything over time.
        let timeline = timeline.filter(|_| !traits.kind.runs_command());
        let timeline = timeline.map(|timeline| Timeline {
            measured_from: self.measured_from,
            marks: std::mem::take(&mut found.marks),
            ..timeline
        });
        let burst = timeline.as_ref().map(|timeline| self.burst(timeline)).unwrap_or_default();
        let over_time = timeline.as_ref().map(|timeline| timeline.metrics(wrote)).unwrap_or_default();
        let values = [rates, burst, over_time, std::mem::take(&mut found.values)].concat();
        let timeline = timeline.map(Timeline::bounded);
        let mut steadiness = found.steadiness.take();
        if let Some(Steadiness::ByShape { bytes_written }) = &mut steadiness {
            let written = self.written_before.zip(self.bytes_written());
            *bytes_written = written.map(|(before, after)| after.saturating_sub(before) as f64);
        }
        let mut measured = std::mem::take(&mut found.reported);
        let results = measured.len();
        match measured.first_mut() {
            None => measured.push(Measured { values, latencies, timeline, steadiness, ..Measured::default() }),
            Some(first) if results == 1 || found.report.is_some() => {
                add_whole_run(first, values, results, found.is_calibrated)
            }
            Some(_) => {}
        }
        // The counters and the profile cannot be split among several results, so the first holds them for all.
        counters.append(&mut found.counters);
        measured[0].counters = counters::of_results(counters, work, &measured);
        measured[0].profile = profile;
        let share = seconds / measured.len() as f64;
        for own in &mut measured {
            own.seconds = if own.seconds > 0.0 { own.seconds } else { share };
            own.wrote |= wrote;
        }
        Ok(EndedPhase { measured, fault, found })
    }

    fn bytes_written(&self) -> Option<u64> {
        self.sustain.and_then(|_| self.storage.stack.bytes_written())
    }

    /// The rate and the latency from a fresh start, to be shown beside the sustained ones.
    fn burst(&self, timeline: &Timeline) -> Vec<(Metric, f64)> {
        let Some(sustain) = self.sustain.filter(|_| self.has_gauges) else { return Vec::new() };
        let span = 0.0..sustain.burst.as_secs_f64().min(LONGEST_BURST);
        let rate = timeline.rate(span.clone()).map(|rate| (self.throughput.clone().in_burst(), rate));
        let latency = timeline.total(span).mean_latency().map(|mean| (Metric::mean_latency().in_burst(), mean));
        rate.into_iter().chain(latency).collect()
    }

    fn rates(&self, latencies: &[(String, Latency)]) -> Vec<(Metric, f64)> {
        let mut values = vec![(self.throughput.clone(), self.tally.operations as f64 / self.tally.seconds)];
        if self.bytes > 0 {
            values.push((Metric::bandwidth(), self.bytes as f64 / self.tally.seconds));
        }
        values.extend(
            self.final_sync.filter(|_| self.site.needs.traits.writes).map(|seconds| (Metric::final_sync(), seconds)),
        );
        for (kind, latency) in latencies {
            values.push((Metric::latency(kind, Statistic::Mean), latency.mean()));
            for percent in [50.0, 95.0, 99.0] {
                values.push((Metric::latency(kind, Statistic::Percentile(percent)), latency.quantile(percent / 100.0)));
            }
        }
        values
    }
}

/// Adds the metrics of a command's whole run to the first of its `results`. Those that could be taken for the result's
/// own are named apart. The times of a run that `is_calibrated` say nothing of the code, and are left out.
fn add_whole_run(first: &mut Measured, values: Vec<(Metric, f64)>, results: usize, is_calibrated: bool) {
    for (mut metric, value) in values.into_iter().filter(|(own, _)| !is_calibrated || own.unit != Unit::Seconds) {
        metric.is_minor |= is_calibrated;
        let has_namesake = first.values.iter().any(|(own, _)| own.name.eq_ignore_ascii_case(&metric.name));
        first.values.push((if has_namesake || results > 1 { metric.of_whole_run() } else { metric }, value));
    }
}
