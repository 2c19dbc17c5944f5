//! `command`: any shell command, timed from start to exit, or judged by its own results if it is a known tool.

mod background;
mod exec;
mod harness;
mod inspector;
mod invocation;
mod keys;
mod launcher;
mod memory;
mod numbers;
mod output;
mod own_time;
mod printed;
mod runs;
mod served;
mod shell;
mod syntax;
mod tool;

use std::path::Path;

use anyhow::Result;

pub(super) use self::printed::Printed;
pub(super) use self::runs::Shell;
pub(super) use self::shell::RunUsage;
pub use self::syntax::check as check_syntax;

use self::harness::Harness;
use self::invocation::Invocation;
use self::keys::{CMD, KEYS, LAUNCHER, PREPARE, TOOL};
use self::launcher::RankLauncher;
use self::output::Output;
use super::{Findings, Needs, Prepared, TrialContext, Workload};
use crate::facts::Storage;
use crate::plan::scheduling::{TRIAL, WARMUP};
use crate::plan::{Conflict, Declaration, Entry, Keys, Phase};
use crate::protocol::{Traits, TrialKind};
use crate::setting::{self, SETUP};

pub struct CommandWorkload;

impl Entry for CommandWorkload {
    fn name(&self) -> &'static str {
        "command"
    }

    fn about(&self) -> &'static str {
        "Any shell command: a known tool's own results, or wall time"
    }

    fn keys(&self) -> &'static [Declaration] {
        KEYS
    }

    fn check(&self, keys: &Keys) -> Result<(), Conflict> {
        let problem = "every variant needs a command: give cmd=... with --set, or with both -a and -b";
        Conflict::unless(keys.has(CMD), CMD, problem)?;
        invocation::check(keys)?;
        Harness::check(keys)?;
        Output::check(keys)?;
        served::check(keys)
    }

    fn phases(&self, variants: &[Keys]) -> Result<Vec<Phase>> {
        let chosen = variants.first().filter(|keys| keys.has(harness::BENCHMARK)).and_then(Harness::of);
        chosen.and_then(|harness| harness.phase()).map_or_else(|| Output::phases(variants), |phase| Ok(vec![phase]))
    }
}

impl Workload for CommandWorkload {
    fn agree(&self, variants: &mut [Keys]) {
        invocation::agree(variants);
    }

    fn needs(&self, keys: &Keys, _storage: &Storage) -> Result<Needs> {
        let preparing = setting::among(keys).filter(|(_, meaning)| meaning.prepares).map(|(name, _)| name);
        let preparing =
            preparing.min_by_key(|name| *name != SETUP.name()).or(keys.has(PREPARE).then_some(PREPARE.name()));
        let mut notes = Vec::new();
        if let Some(key) = preparing
            && !keys.has(harness::BENCHMARK)
            && [TRIAL, WARMUP].into_iter().any(|length| keys.time(length).is_some_and(|time| !time.is_zero()))
        {
            notes.push(format!("with {key}, a trial is one run, whatever trial and warmup say"));
        }
        let traits = Traits {
            notes,
            unsafe_to_slice: Some("a command may wait".into()),
            cannot_slice: match keys.has(LAUNCHER) {
                true => Some("a launcher's ranks cannot be paused".into()),
                false => keys.has(PREPARE).then(|| "each run needs what prepare left".into()),
            },
            kind: TrialKind::Runs { is_single: preparing.is_some(), may_report: keys.switch(TOOL) != Some(false) },
            ..Traits::default()
        };
        let traits = Output::traits(keys, traits);
        let mut needs =
            Needs { traits, processes: 1, lanes: 1, writes_in_preparing: keys.has(PREPARE), ..Needs::default() };
        Harness::of(keys).inspect(|harness| harness.add_needs(&mut needs));
        Ok(served::needs(keys, needs))
    }

    fn load(&self, keys: &Keys, dir: &Path, _progress: &mut dyn FnMut()) -> Result<()> {
        Harness::of(keys).map_or(Ok(()), |harness| harness.build(dir))
    }

    fn prepare(&self, context: &TrialContext, progress: &mut dyn FnMut()) -> Result<Box<dyn Prepared>> {
        served::prepare(context, progress, prepare_command)
    }
}

fn prepare_command(context: &TrialContext) -> Result<Box<dyn Prepared>> {
    let is_in_parts = context.lists || context.keys.has(harness::BENCHMARK);
    let harness = if is_in_parts { Harness::of(context.keys) } else { None };
    let benchmark = match harness {
        Some(harness) if context.lists => return harness.lister(context),
        Some(harness) => harness.command(context)?,
        None => None,
    };
    run_prepare(context)?;
    let launcher = RankLauncher::of(context)?;
    let output = Output::of(context)?;
    let text = benchmark.or(launcher.as_ref().map(RankLauncher::command)).unwrap_or(context.keys.text(CMD).into());
    let is_read = output.is_some() || launcher.is_some();
    let read = move |printed: &Printed, usage: &RunUsage, found: &mut Findings| {
        let mut printed = printed.clone();
        launcher.iter().try_for_each(|launcher| launcher.check(&mut printed, found))?;
        output.iter().try_for_each(|output| output.read(&printed, usage, found))
    };
    Shell::adopting(context, text, is_read.then(|| Box::new(read) as _))
}

/// A trial with `prepare` is one run, so this comes before any counter has started.
fn run_prepare(context: &TrialContext) -> Result<()> {
    let Some(text) = context.keys.given_text(PREPARE) else { return Ok(()) };
    let Invocation { program, arguments, .. } = Invocation::in_shell(text, context.keys, context.dir)?;
    let mut command = std::process::Command::new(program);
    command.args(&arguments[1..]).current_dir(context.dir).envs(context.environment.iter().cloned());
    // The worker ends a trial that takes too long.
    crate::journal::shell::run(PREPARE.name(), &mut command, std::time::Duration::MAX).map(drop)
}
