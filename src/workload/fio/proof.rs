//! Takes the results from fio's JSON, and checks there that the jobs were what they were asked to be.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::jobs::{self, FioJob, main_name, spelled};
use super::keys::OPTION;
use super::pace;
use crate::import::{self, FioEntry, LogFiles, LogPlace, SYNCHRONOUS_ENGINES};
use crate::plan::Keys;
use crate::plan::scheduling::STEADY;
use crate::record::{Measured, Steadiness, Timeline};
use crate::workload::Findings;
use crate::workload::command::{Printed, RunUsage};

/// The kernel's accounts and fio's rounding differ by less than this.
const SLACK: f64 = 0.05;
/// abperf replaces these options with scratch paths, or sets them itself.
const REWRITTEN: &[&str] = &[
    "filename",
    "filename_format",
    "directory",
    "group_reporting",
    "opendir",
    "read_iolog",
    "replay_redirect",
    "buffer_pattern",
    "verify_pattern",
    "exec_prerun",
    "exec_postrun",
];

pub struct Expected {
    pub keys: Keys,
    /// The directory that fio runs in.
    pub dir: PathBuf,
    pub jobs: Vec<FioJob>,
    /// Why direct I/O cannot reach a device, where that is plain from the storage.
    pub why_not_direct: Option<String>,
    /// Whether the kernel counts this I/O, as it does for a local block device.
    pub is_counted: bool,
    /// What the proof of direct I/O must add, where it cannot see everything.
    pub unseen_cache: &'static str,
    /// The filesystem buffers direct requests of fewer bytes. A replayed log has sizes that no option shows.
    pub direct_unit: u64,
    /// The options that name logs and their like, which are replaced by scratch paths too.
    pub extras: Vec<&'static str>,
    /// For each group, whether fio adds its jobs up into one entry.
    pub are_summed: Vec<bool>,
}

impl Expected {
    pub fn read(&self, printed: &Printed, usage: &RunUsage, found: &mut Findings) -> Result<()> {
        let text = format!("{}\n{}", printed.stderr, printed.stdout);
        let entries = import::fio_entries(&text);
        found.output = Some(text);
        let entries = entries?;
        let logs = LogFiles::new(LogPlace::RanIn(&self.dir), &entries);
        for (group, is_summed) in jobs::groups(&self.jobs).into_iter().zip(&self.are_summed) {
            let Some(name) = group.phase else { continue };
            let own: Vec<&FioEntry> =
                entries.iter().filter(|entry| entry.group == group.number && entry.bytes() > 0.0).collect();
            ensure!(!own.is_empty(), "fio did no I/O in {name}");
            let copies = group.jobs.iter().map(|job| job.count("numjobs")).sum();
            for entry in &own {
                self.prove(entry, group.jobs, found)
                    .and_then(|()| pace::prove(entry, if *is_summed { copies } else { 1 }))
                    .with_context(|| format!("in fio's job {}", entry.name))?;
            }
            let seconds = own.iter().map(|entry| entry.seconds()).fold(0.0, f64::max);
            let mut measured = Measured { name, seconds, values: import::fio_values(&own), ..Measured::default() };
            match logs.timeline(&own) {
                Ok(Some((timeline, _))) => self.add_timeline(timeline, &own, usage, &mut measured),
                Ok(None) => {}
                Err(why) => found.notes.push(import::unusable_intervals("fio", &why)),
            }
            found.reported.push(measured);
        }
        self.prove_direct(&entries, usage, found)?;

        found.proofs.extend(self.keys.family(OPTION).map(|(name, value)| format!("fio.{name}={value}")));
        for (name, value) in self.jobs.iter().flat_map(FioJob::options) {
            let values = found.facts.entry(format!("fio.{name}")).or_insert(value.into());
            if !values.split(", ").any(|known| known == value) {
                *values += &format!(", {value}");
            }
        }
        Ok(())
    }

    /// Gives a phase its timeline. If the phase wrote to a device, it is judged by the shape of that.
    fn add_timeline(&self, timeline: Timeline, entries: &[&FioEntry], usage: &RunUsage, measured: &mut Measured) {
        let wrote = usage.bytes_written > 0.0 && entries.iter().any(|entry| entry.wrote());
        let greatest = entries.iter().filter_map(|entry| entry.greatest_latency()).reduce(f64::max);
        measured.timeline = import::summed_up(timeline, wrote, greatest, &mut measured.values);
        if wrote && measured.timeline.is_some() && self.keys.switch(STEADY) != Some(false) {
            let writes = entries.iter().flat_map(|entry| &entry.directions).filter(|own| own.name != "read");
            let bytes = writes.map(|own| own.bytes()).sum::<f64>().min(usage.bytes_written);
            measured.steadiness = Some(Steadiness::ByShape { bytes_written: Some(bytes) });
        }
    }

    fn is_overridden(&self, option: &str) -> bool {
        self.keys.family(OPTION).any(|(name, _)| main_name(name) == option)
    }

    fn prove(&self, entry: &FioEntry, group: &[FioJob], found: &mut Findings) -> Result<()> {
        let is_rewritten = |name: &str| REWRITTEN.contains(&name) || self.extras.contains(&main_name(name));
        for (name, asked) in self.keys.family(OPTION).filter(|(name, _)| !is_rewritten(name)) {
            let asked = spelled(name, asked);
            let name = main_name(name);
            let echoed = entry.options.get(name).map(String::as_str);
            // fio replaces keywords such as `$ncpus` with their values, and does not echo an engine's own options.
            let is_other = echoed.is_some_and(|echoed| echoed != asked && !asked.contains('$'));
            ensure!(!is_other, "fio.{name} is not in force: asked for `{asked}`, found {}", echoed.unwrap_or_default());
            let holds = match name {
                "bs" => entry.has_block(asked) != Some(false),
                "rw" => entry.has_mode(asked),
                _ => true,
            };
            ensure!(holds, "fio.{name} is not in force: asked for `{asked}`, and its I/O was not of that kind");
        }

        // A group's entry has the depth of its deepest job.
        let Some(job) = group.iter().find(|job| job.name == entry.name).filter(|job| job.count("iodepth") > 1) else {
            return Ok(());
        };
        let engine = job.engine();
        let depth = job.count("iodepth");
        let unused = match entry.depth_class {
            _ if SYNCHRONOUS_ENGINES.contains(&engine) => format!("{engine} has one request in flight"),
            _ if engine == "libaio" && !job.is_direct() => {
                "without direct=1, libaio finishes each request as it is submitted".into()
            }
            Some(class) if class * 2 <= depth.min(64) => format!("fewer than {} requests were in flight", class * 2),
            _ => return Ok(()),
        };
        if self.is_overridden("iodepth") {
            bail!("fio.iodepth is not in force: asked for `{depth}`, but {unused}");
        }
        found.notes.push(format!("iodepth={depth} was not used: {unused}"));
        Ok(())
    }

    fn prove_direct(&self, entries: &[FioEntry], usage: &RunUsage, found: &mut Findings) -> Result<()> {
        let failed = "direct I/O did not reach a device";
        let groups = jobs::groups(&self.jobs);
        let is_direct = |entry: &&FioEntry| {
            groups
                .get(entry.group as usize)
                .is_some_and(|group| group.jobs.iter().all(|job| job.is_direct() && job.engine() != "null"))
        };
        let direct: Vec<&FioEntry> = entries.iter().filter(is_direct).collect();
        if let Some(why) = self.why_not_direct.as_ref().filter(|_| !direct.is_empty()) {
            bail!("{failed}: {why}");
        }
        let unit = self.direct_unit;
        let mut directions = direct.iter().flat_map(|entry| &entry.directions);
        ensure!(
            directions.all(|own| own.bytes() >= own.operations() * unit as f64 * (1.0 - SLACK)),
            "{failed}: btrfs buffers blocks of under {unit} bytes"
        );
        // io_uring's kernel threads have accounts of their own.
        let is_own = self.jobs.iter().all(|job| !job.is_on("sqthread_poll") && job.get("io_submit_mode").is_none());
        if direct.is_empty() || !self.is_counted || !is_own {
            return Ok(());
        }
        for (kind, counted) in [("read", usage.bytes_read), ("write", usage.bytes_written)] {
            let own = direct.iter().flat_map(|entry| &entry.directions).filter(|direction| direction.name == kind);
            let asked: f64 = own.map(|direction| direction.bytes()).sum();
            ensure!(
                counted >= asked * (1.0 - SLACK),
                "{failed}: only {:.0}% of the direct {kind}s did; the file may be unwritten in parts, or cached by the filesystem",
                counted / asked * 100.0
            );
        }
        found.proofs.push(format!("direct I/O reached the device{}", self.unseen_cache));
        Ok(())
    }
}
