//! What `run`, `resume` and `bisect` share: the workers, and measuring through to the report.

use std::os::unix::fs::FileExt;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::output::{self, Status};
use super::progress::ProgressLine;
use crate::bisect::ReadWatch;
use crate::host::{self, Halt, Machines};
use crate::plan::{Plan, Secrets};
use crate::protocol::Traits;
use crate::record::{Ending, Event, Facts, Record, Store};
use crate::report::{self, Format};
use crate::runner::{self, RunContext};

/// The error for a Ctrl-C that came before anything was measured.
#[derive(Debug)]
pub struct Interrupted;

impl std::fmt::Display for Interrupted {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("interrupted")
    }
}

/// Catches the signals that stop a run, and finds and hides the credentials in play.
pub fn prepare(plan: &Plan) -> Result<Secrets> {
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        // `nohup` must keep its meaning.
        if signal != SIGHUP || !is_ignored(signal) {
            signal_hook::flag::register(signal, Arc::clone(&host::INTERRUPTED))?;
        }
    }
    let secrets = Secrets::of(plan);
    hide_arguments(&secrets);
    Ok(secrets)
}

pub fn explain(halt: Halt, secrets: &Secrets) -> anyhow::Error {
    match halt {
        Halt::Failed(reason) => anyhow!(secrets.scrub_error(&reason)),
        _ => anyhow!(Interrupted),
    }
}

pub struct Session {
    host: Machines,
    pub point_traits: Vec<Traits>,
    pub secrets: Secrets,
    /// This is there if the variants are revisions.
    pub read_watch: Option<ReadWatch>,
}

impl Session {
    /// Starts the workers, and has them check that `plan` can run.
    pub fn open(plan: &Plan, is_dry: bool) -> Result<Self> {
        let secrets = prepare(plan)?;
        let host = Machines::open(plan, is_dry).map_err(|halt| explain(halt, &secrets))?;
        Ok(Self { point_traits: host.point_traits.clone(), host, secrets, read_watch: None })
    }

    pub fn facts(&mut self) -> Result<Facts> {
        let facts = self.host.facts().map_err(|halt| explain(halt, &self.secrets))?;
        Ok(self.secrets.scrub_facts(facts))
    }

    pub fn context(&mut self) -> RunContext<'_> {
        RunContext {
            host: &mut self.host,
            point_traits: self.point_traits.clone(),
            secrets: &self.secrets,
            profiles: true,
        }
    }

    /// Saves `opening`, measures to the end, cleans up, and prints the report.
    pub fn measure(
        mut self,
        mut record: Record,
        mut store: Store,
        opening: &[Event],
        format: Format,
        all: bool,
    ) -> Result<Status> {
        let is_new = record.last_round == 0;
        for event in opening {
            store.append(event)?;
            record.apply(event);
        }
        let mut progress =
            ProgressLine::start(runner::forecast(&record.plan, &self.point_traits).allowance, record.seconds);
        let mut read_watch = self.read_watch.take();
        let record = runner::run(record, self.context(), &mut |event, record| {
            progress.show(event, record);
            if let (Some(watch), Event::Round(_)) = (&mut read_watch, event) {
                watch.after_round()?;
            }
            store.append(event)
        });
        drop((self, progress));

        if let Some(Ending::Failed(reason)) = &record.ending {
            output::complain(reason);
        }
        let status = if record.ending == Some(Ending::Interrupted) { Status::Interrupted } else { Status::of(&record) };
        let path = store.path().to_owned();
        drop(store);
        let is_removed = is_new && record.has_nothing() && std::fs::remove_file(&path).is_ok();
        let saved_in = (!is_removed).then(|| path.display().to_string());
        if let Some(saved_in) = saved_in.as_ref().filter(|_| !format.names_file()) {
            output::say(&format!("Saved in {saved_in}"));
        }
        Ok(output::print(report::render_with(&record, format, saved_in.as_deref(), all)?, status))
    }
}

/// Any user can read a process's arguments, so the credentials in them are overwritten.
fn hide_arguments(secrets: &Secrets) -> Option<()> {
    let shown = std::fs::read("/proc/self/cmdline").ok()?;
    let arguments: Vec<_> = shown.split(|byte| *byte == 0).map(String::from_utf8_lossy).collect();
    let scrubbed: Vec<String> = arguments.iter().map(|argument| secrets.scrub_setting(argument)).collect();
    if scrubbed != arguments {
        let mut bytes = scrubbed.join("\0").into_bytes();
        bytes.resize(shown.len(), 0);
        *bytes.last_mut()? = 0;
        let start = procfs::process::Process::myself().and_then(|me| me.stat()).ok()?.arg_start?;
        std::fs::File::options().write(true).open("/proc/self/mem").ok()?.write_all_at(&bytes, start).ok()?;
    }
    Some(())
}

fn is_ignored(signal: i32) -> bool {
    let status = procfs::process::Process::myself().and_then(|me| me.status());
    status.is_ok_and(|status| status.sigign & (1 << (signal - 1)) != 0)
}
