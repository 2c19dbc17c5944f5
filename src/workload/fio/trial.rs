//! Gets one run of fio ready: its job file, its confinement and its hooks.

use std::ffi::OsString;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::confine::{Confinement, Means};
use super::denial::Denials;
use super::files::{JobFiles, read_jobs};
use super::hooks::{self, JobHooks};
use super::jobs::{self, FioJob};
use super::logging::MemoryLogs;
use super::pace;
use super::permission::GivenUp;
use super::proof::Expected;
use super::redirect::Redirector;
use super::role::{CONFINE, ROLE};
use crate::facts::Storage;
use crate::journal::shell::last_lines;
use crate::memory_file;
use crate::workload::command::{Printed, RunUsage, Shell};
use crate::workload::{Findings, Prepared, TrialContext};

const FIO: &str = "fio --output-format=json --eta=never";
/// If fio fails, the shell prints this and exits with 0, so that all of fio's output can still be read.
const FAILED: &str = "abperf: fio exited with status ";

pub fn prepare(context: &TrialContext) -> Result<Box<dyn Prepared>> {
    let jobs = read_jobs(context.keys)?;
    let given_up = GivenUp::new(context.destroy);
    let mut redirector = Redirector::new(context, &given_up);
    let mut hooks = JobHooks::default();
    let mut expected = expect(context, &jobs, &redirector)?;
    let mut redirected = arrange(&mut expected, context.inspect);
    for (job, (_, files)) in redirected.iter_mut().zip(&jobs) {
        redirector.redirect(job, files).with_context(|| format!("fio's job {}", job.name))?;
        hooks.take(job);
    }
    let Redirector { stand_ins, notes, .. } = redirector;
    hooks.stand_ins.clone_from(&stand_ins);
    let server = hooks.start(context)?;

    let mut means = Means::available()?;
    // fio must see what a hook mounts, and must not hold on to what it unmounts.
    means.mounts &= !means.landlock || server.is_none();
    let scratch: Vec<PathBuf> =
        [context.dir.into()].into_iter().chain(context.elsewhere.iter().map(|(_, own)| own.clone())).collect();
    let writable = scratch.iter().cloned().chain(given_up.writable(&jobs)).map(Into::into).collect();
    let confinement = Confinement { means, writable, devices: devices(&jobs) };
    let confinement = memory_file::create("abperf-fio", &postcard::to_stdvec(&confinement)?)?;
    let confinement_path = memory_file::path_of(&confinement);

    // Under `--readonly` fio lays out no new files. If that flag is all that guards the user's files, another run of
    // fio lays them out first.
    let only_reads = jobs.iter().all(|(_, files)| !files.writes);
    let may_lay_out = |files: &JobFiles| {
        let is_given_up = |path: &PathBuf| (path.is_file() || path.is_dir()) && given_up.covers(path);
        files.data.iter().any(|target| target.existing.as_ref().is_none_or(is_given_up))
    };
    let is_read_only = only_reads && (means.are_none() || !jobs.iter().any(|(_, files)| may_lay_out(files)));
    let is_laid_out = |files: &JobFiles| is_read_only && may_lay_out(files) && given_up.kept(files).next().is_none();
    let layouts = redirected.iter().zip(&jobs).filter(|(_, (_, files))| is_laid_out(files));
    let layouts: Vec<FioJob> = layouts.map(|(job, _)| layout(job)).collect();
    let layout_file = memory_file::create("abperf-fio", jobs::write(&layouts).as_bytes())?;
    let layout_path = memory_file::path_of(&layout_file);
    let logs = MemoryLogs::add(&mut redirected, context.dir)?;
    std::fs::write(context.shared_file, jobs::write(&redirected))?;

    let text = format!(
        "{}{}/proc/{}/exe {ROLE} {CONFINE} {confinement_path} {FIO} {}/proc/self/fd/7 7<{} {} || printf '\\n{FAILED}%s\\n' $? >&2",
        logs.emptying(),
        if layouts.is_empty() { String::new() } else { format!("{FIO} {layout_path} >/dev/null && ") },
        std::process::id(),
        if is_read_only { "--readonly " } else { "" },
        context.shared_file.display(),
        server.as_ref().map(hooks::HookServer::redirections).unwrap_or_default(),
    );
    let programs = jobs.iter().filter(|(job, _)| job.engine() == "exec");
    let denials = Denials {
        kept: jobs.iter().flat_map(|(_, files)| given_up.kept(files)).map(Into::into).collect(),
        error_files: programs.map(|(job, _)| context.dir.join(format!("{}.stderr", job.title()))).collect(),
        scratch,
    };
    let read = move |printed: &Printed, usage: &RunUsage, found: &mut Findings| {
        // These must last for as long as fio may be run.
        let _ = (&server, &confinement, &layout_file, &logs);
        let passed_on: Vec<Result<()>> = stand_ins.iter().map(|stand_in| stand_in.pass_on()).collect();
        check_ending(printed, &denials)?;
        passed_on.into_iter().collect::<Result<()>>()?;
        found.notes.extend(notes.iter().cloned());
        expected.read(printed, usage, found)
    };
    Shell::prepare(context, text, Some(Box::new(read)))
}

fn expect(context: &TrialContext, jobs: &[(FioJob, JobFiles)], redirector: &Redirector) -> Result<Expected> {
    let mut why_not_direct = None;
    let mut is_counted = true;
    let mut unseen_cache = "";
    let mut direct_unit = 1;
    for (job, files) in jobs {
        is_counted &= !files.data.is_empty();
        let mut places = std::collections::BTreeSet::new();
        for target in files.data.iter().filter(|_| job.is_direct()) {
            match &target.existing {
                Some(path) if path.metadata()?.file_type().is_block_device() => {}
                Some(path) if path.is_dir() => _ = places.insert(path.as_path()),
                Some(path) if path.is_file() => places.extend(target.parent.as_deref().or(path.parent())),
                Some(_) => is_counted = false,
                None => _ = places.insert(redirector.scratch(&target.parent)?),
            }
        }
        for storage in places.into_iter().map(|place| Storage::of(place).ok()) {
            why_not_direct = why_not_direct.or(storage.as_ref().and_then(Storage::why_not_direct));
            why_not_direct = why_not_direct.or(storage.as_ref().and_then(|own| own.why_buffered(&job.block_sizes())));
            if unseen_cache.is_empty() {
                unseen_cache = storage.as_ref().map_or("", |own| own.unseen_cache(files.writes));
            }
            direct_unit = direct_unit.max(storage.as_ref().map_or(1, |own| own.direct_unit));
            is_counted &= storage.is_some_and(|storage| storage.is_on_device());
        }
    }
    let extras = jobs.iter().flat_map(|(_, files)| &files.extras).map(|extra| extra.option).collect();
    let jobs = jobs.iter().map(|(job, _)| job.clone()).collect();
    Ok(Expected {
        keys: context.keys.clone(),
        dir: context.dir.into(),
        jobs,
        why_not_direct,
        is_counted,
        unseen_cache,
        direct_unit,
        extras,
        are_summed: Vec::new(),
    })
}

/// Copies the jobs, with the options that make fio report them in abperf's groups.
fn arrange(expected: &mut Expected, inspect: bool) -> Vec<FioJob> {
    let mut arranged = Vec::new();
    for group in jobs::groups(&expected.jobs) {
        // The first run reports each job by itself, to prove its options. Later runs let fio add up each group, since
        // only fio can merge percentiles.
        let is_summed = !inspect && !pace::needs_own_entries(group.jobs);
        expected.are_summed.push(is_summed);
        for (index, mut job) in group.jobs.iter().cloned().enumerate() {
            job.set("group_reporting", if is_summed { "1" } else { "0" });
            if index == 0 && group.number > 0 {
                job.set("new_group", "");
            }
            arranged.push(job);
        }
    }
    arranged
}

/// A job that lays out the same files, and does no more.
fn layout(job: &FioJob) -> FioJob {
    let mut job = job.clone();
    let others = ["wait_for", "startdelay", "pre_read", "create_on_open", "write_iolog"];
    hooks::OPTIONS.iter().chain(&others).for_each(|option| job.remove(option));
    job.set("create_only", "1");
    job
}

fn devices(jobs: &[(FioJob, JobFiles)]) -> Vec<OsString> {
    let named = jobs.iter().flat_map(|(_, files)| &files.data).filter_map(|target| target.existing.as_deref());
    let paths = named.chain([Path::new("/dev/urandom")]).filter_map(|path| path.canonicalize().ok());
    let is_device = |kind: std::fs::FileType| kind.is_block_device() || kind.is_char_device();
    paths.filter(|path| path.metadata().is_ok_and(|file| is_device(file.file_type()))).map(Into::into).collect()
}

fn check_ending(printed: &Printed, denials: &Denials) -> Result<()> {
    hooks::check(&printed.stderr)?;
    if let Some(denial) = denials.explain(&format!("{}\n{}", printed.stderr, printed.stdout)) {
        bail!(denial);
    }
    let Some((errors, status)) = printed.stderr.rsplit_once(FAILED) else { return Ok(()) };
    // A job that fails says why ahead of the JSON.
    let ahead = printed.stdout.lines().take_while(|line| *line != "{").filter(|line| !line.starts_with("note:"));
    let said = last_lines(Vec::from_iter(errors.lines().chain(ahead)).join("\n").as_bytes(), false);
    bail!("fio exited with status {}{}", status.trim(), said.map(|lines| format!(": {lines}")).unwrap_or_default())
}
