//! Reads a job file into jobs that each carry all their options, and writes them back.
//!
//! fio lets a job file overrule its command line, and a later `[global]` an earlier one. Only with
//! every option spelled out in every job does an override reach them all.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::{SysconfVar, sysconf};

use super::keys::{JOB, OPTION};
use crate::plan::Keys;
use crate::setting::ENV;
use crate::text::read_file;
use crate::units::{parse_count, parse_size};

const MOST_MIB: u64 = 1;
const MOST_LINES: usize = 200_000;
const MOST_INCLUDES: usize = 8;
const ALIASES: &[(&str, &str)] = &[
    ("readwrite", "rw"),
    ("blocksize", "bs"),
    ("blockalign", "ba"),
    ("blocksize_range", "bsrange"),
    ("blocksize_unaligned", "bs_unaligned"),
    ("iodepth_batch_submit", "iodepth_batch"),
    ("iodepth_batch_complete", "iodepth_batch_complete_min"),
    ("io_limit", "io_size"),
    ("fill_fs", "fill_device"),
    ("fileoffset", "offset"),
    ("nr_files", "nrfiles"),
    ("timeout", "runtime"),
    ("iomem", "mem"),
    ("ratemin", "rate_min"),
    ("ratecycle", "rate_cycle"),
    ("wait_for_previous", "stonewall"),
    ("disable_bw", "disable_bw_measurement"),
    ("ss", "steadystate"),
    ("ss_dur", "steadystate_duration"),
    ("ss_ramp", "steadystate_ramp_time"),
];
/// Options that would win over an override of another name.
const RIVALS: &[&[&str]] =
    &[&["bs", "bsrange", "bssplit"], &["direct", "buffered"], &["rwmixread", "rwmixwrite"], &["filename", "opendir"]];

#[derive(Clone, Debug, PartialEq)]
pub struct FioJob {
    pub name: String,
    /// The options in the order given, each under fio's main name for it. A bare option has an empty value.
    options: Vec<(String, String)>,
}

pub fn main_name(name: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, main)| main)
}

impl FioJob {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.options.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| value != "0")
    }

    pub fn count(&self, name: &str) -> u64 {
        self.get(name).and_then(|value| parse_count(&fill_keywords(value)).ok()).unwrap_or(1)
    }

    /// What fio calls the job in its report, and in the names of its logs.
    pub fn title(&self) -> &str {
        self.get("name").unwrap_or(&self.name)
    }

    /// Whether the job does any I/O that fio reports.
    pub fn is_measured(&self) -> bool {
        !self.is_on("create_only") && self.get("stats") != Some("0") && self.engine() != "cpuio"
    }

    pub fn engine(&self) -> &str {
        self.get("ioengine").unwrap_or("psync")
    }

    pub fn is_direct(&self) -> bool {
        self.is_on("direct") || self.get("buffered") == Some("0")
    }

    /// The sizes that the job's requests have, or start at multiples of. A range holds multiples of its lower end.
    pub fn block_sizes(&self) -> Vec<u64> {
        let parts = |name, gaps: &'static [char]| self.get(name).into_iter().flat_map(move |value| value.split(gaps));
        let all = ["bs", "ba", "bsrange"]
            .into_iter()
            .flat_map(|name| parts(name, &[',']))
            .chain(parts("bssplit", &[',', ':']));
        let sizes = all.filter_map(|part| parse_size(&fill_keywords(part.split(['-', ':', '/']).next()?)).ok());
        sizes.chain(self.is_on("bs_unaligned").then_some(1)).collect()
    }

    pub fn remove(&mut self, name: &str) {
        self.options.retain(|(own, _)| own != name);
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.remove(main_name(name));
        self.options.push((main_name(name).into(), value.into()));
    }

    pub fn options(&self) -> impl Iterator<Item = (&str, &str)> {
        self.options.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

/// Replaces fio's keywords, such as `$ncpus`, with this machine's figures.
pub fn fill_keywords(text: &str) -> String {
    if !text.contains('$') {
        return text.into();
    }
    let figure = |name| sysconf(name).ok().flatten().unwrap_or(1);
    let page = figure(SysconfVar::PAGE_SIZE);
    text.replace("$pagesize", &page.to_string())
        .replace("$mb_memory", &((figure(SysconfVar::_PHYS_PAGES) * page) >> 20).to_string())
        .replace("$ncpus", &figure(SysconfVar::_NPROCESSORS_CONF).to_string())
}

/// Replaces `${NAME}`, which could hide a device from the check on what a job overwrites.
fn expand(line: &str, keys: &Keys) -> Result<String> {
    let Some((before, rest)) = line.split_once("${") else { return Ok(line.into()) };
    let (name, after) = rest.split_once('}').context("a ${ is not closed")?;
    let given = keys.member(ENV, name).map(str::to_owned);
    let value =
        given.or(std::env::var(name).ok()).with_context(|| format!("${{{name}}} is not set; give env.{name}"))?;
    ensure!(!value.contains(['\n', '$']), "${{{name}}} holds a line break or a $");
    Ok(format!("{before}{value}{}", expand(after, keys)?))
}

/// The lines that mean something, with included files in their places.
fn lines(path: &Path, keys: &Keys, depth: usize) -> Result<Vec<String>> {
    let name = path.display();
    ensure!(depth <= MOST_INCLUDES, "{name} is included more than {MOST_INCLUDES} deep");
    let text = std::io::read_to_string(&read_file(path, "job file", MOST_MIB)?[..])
        .with_context(|| format!("cannot read the job file {name}"))?;
    let mut all = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        let line = line.split([';', '#']).next().unwrap_or_default().trim();
        match line.strip_prefix("include").and_then(|rest| rest.strip_prefix([' ', '\t', '='])).map(str::trim) {
            Some(other) => all.extend(lines(&path.with_file_name("").join(other), keys, depth + 1)?),
            None if line.is_empty() => {}
            None => all.push(expand(line, keys).with_context(|| format!("{name}:{number}"))?),
        }
        ensure!(all.len() <= MOST_LINES, "{name} and its includes are larger than the limit of {MOST_LINES} lines");
    }
    Ok(all)
}

/// The jobs of a variant: its job file, with its `fio.NAME` keys laid over each.
pub fn read(keys: &Keys) -> Result<Vec<FioJob>> {
    parse(&lines(keys.text(JOB).as_ref(), keys, 0)?, keys).with_context(|| keys.text(JOB).to_owned())
}

fn parse(lines: &[String], keys: &Keys) -> Result<Vec<FioJob>> {
    let mut global = FioJob { name: String::new(), options: Vec::new() };
    let mut jobs = Vec::new();
    let mut is_global = None;
    for line in lines {
        if let Some(section) = line.strip_prefix('[') {
            let name = section.strip_suffix(']').with_context(|| format!("`{line}` has no closing ]"))?;
            // fio takes any section that starts with `global`, such as [global2], for a global one.
            is_global = Some(name.starts_with("global"));
            if is_global == Some(false) {
                jobs.push(FioJob { name: name.into(), ..global.clone() });
            }
            continue;
        }
        let (name, value) =
            line.split_once('=').map_or((line.as_str(), ""), |(name, value)| (name.trim(), value.trim()));
        ensure!(!name.contains(char::is_whitespace), "`{line}` is not an option");
        let job = match (is_global, jobs.last_mut()) {
            (Some(true), _) => &mut global,
            (Some(false), Some(job)) => job,
            _ => bail!("`{line}` comes before any [section]"),
        };
        // Unlike any other option, each filename adds to those before it.
        let before = job.get(name).filter(|_| name == "filename").map(|before| format!("{before}:"));
        job.set(name, &(before.unwrap_or_default() + value));
    }
    ensure!(!jobs.is_empty(), "it has no job");
    for job in &mut jobs {
        let rivals = |(name, _)| RIVALS.iter().find(|rivals| rivals.contains(&main_name(name)));
        keys.family(OPTION).filter_map(rivals).copied().flatten().for_each(|rival| job.remove(rival));
        keys.family(OPTION).for_each(|(name, value)| job.set(name, spelled(name, value)));
    }
    Ok(jobs)
}

/// Spells an override as fio needs it. A switch must be a number, but `true` stays as it is where it may be a command.
pub fn spelled<'a>(name: &str, value: &'a str) -> &'a str {
    match value {
        _ if name.starts_with("exec_") || name == "program" => value,
        "true" => "1",
        "false" => "0",
        other => other,
    }
}

pub fn write(jobs: &[FioJob]) -> String {
    let mut text = String::new();
    for job in jobs {
        text += &format!("[{}]\n", job.name);
        for (name, value) in job.options() {
            text += &if value.is_empty() { format!("{name}\n") } else { format!("{name}={value}\n") };
        }
    }
    text
}

/// A reporting group: jobs that start together, and that fio adds up.
pub struct ReportingGroup<'a> {
    /// fio's number for the group, from 0.
    pub number: u64,
    /// The name of the group's phase. It is absent if none of the group's jobs is measured.
    pub phase: Option<String>,
    pub jobs: &'a [FioJob],
}

pub fn groups(jobs: &[FioJob]) -> Vec<ReportingGroup<'_>> {
    // fio divides a group's work by its longest runtime, as if all its jobs had run side by side.
    let start = |job: &FioJob| {
        let delay = job.get("startdelay").filter(|delay| delay.contains(|c: char| matches!(c, '1'..='9' | '$')));
        [job.get("wait_for"), delay].map(|value| value.map(str::to_owned))
    };
    let is_joined =
        |one: &FioJob, next: &FioJob| !next.is_on("stonewall") && !next.is_on("new_group") && start(one) == start(next);
    let mut groups: Vec<ReportingGroup> = Vec::new();
    for (number, jobs) in (0..).zip(jobs.chunk_by(is_joined)) {
        let phase = jobs.iter().find(|job| job.is_measured()).map(|job| {
            let is_taken = groups.iter().any(|group| group.phase.as_deref() == Some(job.title()));
            if is_taken { format!("{} (group {number})", job.title()) } else { job.title().into() }
        });
        groups.push(ReportingGroup { number, phase, jobs });
    }
    groups
}

/// The options that all of `jobs` share, without those that only arrange the report.
pub fn shared<'a>(jobs: impl Iterator<Item = &'a FioJob> + Clone) -> BTreeMap<String, String> {
    let first = jobs.clone().take(1).flat_map(FioJob::options);
    let is_shown = |name: &str| !["name", "stonewall", "new_group", "group_reporting", "description"].contains(&name);
    let shared = first.filter(|(name, value)| is_shown(name) && jobs.clone().all(|job| job.get(name) == Some(value)));
    shared.map(|(name, value)| (name.into(), if value.is_empty() { "1" } else { value }.into())).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::plan::Value;

    fn jobs(text: &str, overrides: &[(&str, &str)]) -> Result<Vec<FioJob>> {
        let keys = overrides.iter().map(|(name, value)| (*name, Value::Text((*value).into()))).collect();
        parse(&text.lines().map(Into::into).collect::<Vec<String>>(), &keys)
    }

    #[test]
    fn each_job_has_the_globals_above_it_and_then_the_overrides() {
        let text =
            "[global]\nreadwrite=write\nbssplit=4k/50:8k/50\n[a]\n[global]\nrw=read\n[b]\nstonewall\nbuffered=1\n[a]";
        let jobs = jobs(text, &[("fio.blocksize", "1m"), ("fio.direct", "true")]).unwrap();
        let own = "bs=1m\ndirect=1\n";
        assert_eq!(write(&jobs), format!("[a]\nrw=write\n{own}[b]\nrw=read\nstonewall\n{own}[a]\nrw=read\n{own}"));
        let groups: Vec<_> = groups(&jobs).into_iter().map(|group| (group.phase.unwrap(), group.jobs.len())).collect();
        assert_eq!(groups, [("a".into(), 1), ("b".into(), 2)]);
    }

    #[test]
    fn block_sizes_come_from_every_option_that_sets_one() {
        for (options, sizes) in [
            ("bs=4k,6k", &[4096, 6144][..]),
            ("bs=,8k\nblockalign=512", &[8192, 512]),
            ("bsrange=4k-10k,2k:8k", &[4096, 2048]),
            ("bssplit=512/10:64k/,8k/100", &[512, 65536, 8192]),
            ("bs_unaligned", &[1]),
        ] {
            assert_eq!(jobs(&format!("[j]\n{options}"), &[]).unwrap()[0].block_sizes(), sizes, "{options}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn written_jobs_read_back(text in "(\\[(global|[ab])\\]\n((bs|blocksize|rw|é)(=[a-z0-9=]{1,3})?\n){0,4}){1,6}\\[z\\]") {
            let read = jobs(&text, &[]).unwrap();
            prop_assert_eq!(jobs(&write(&read), &[]).unwrap(), read);
        }
    }
}
