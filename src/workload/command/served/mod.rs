//! A command as the load on a server that abperf starts for each trial.

mod load;
mod monitor;
mod start;
mod trial;
mod writes;

use std::path::{PathBuf, absolute};

use anyhow::Result;

use self::trial::ServedTrial;
use super::keys::LAUNCHER;
use crate::plan::{AcrossFiles, Conflict, Evidence, Key, Keys, Program, Text};
use crate::server::ServerScript;
use crate::setting::{ENV, FS};
use crate::workload::{DIR, Needs, Prepared, TrialContext};

pub const SERVE: Key<Text> = Key::command("serve", "A server that runs for each trial, with cmd as the load on it")
    .across_files(AcrossFiles::Reported)
    .moves(&["program "])
    .program(Program::Chosen)
    .evidence(Evidence::Contents);
pub const READY: Key<Text> = Key::command("ready", "A command that succeeds only once the server is ready")
    .across_files(AcrossFiles::Ignored)
    .evidence(Evidence::Needless);

/// This variable names a directory that is new for each trial. The server, `ready` and the client all get it.
const SCRATCH: &str = "ABPERF_SCRATCH";

pub fn check(keys: &Keys) -> Result<(), Conflict> {
    let problem = "serve needs ready, a command that succeeds only once the server answers, such as `redis-cli ping`";
    Conflict::unless(keys.has(READY) || !keys.has(SERVE), SERVE, problem)?;
    Conflict::unless(
        keys.has(SERVE) || !keys.has(READY),
        READY,
        "ready tests the server that serve starts; give both",
    )?;
    let problem = "launcher cannot be used with serve; put the launcher in cmd";
    Conflict::unless(!(keys.has(SERVE) && keys.has(LAUNCHER)), LAUNCHER, problem)
}

/// Adds what the server needs, if there is one, to what its client does.
pub fn needs(keys: &Keys, mut needs: Needs) -> Needs {
    if keys.has(SERVE) {
        needs.keeps_server = true;
        needs.scratch = true;
        needs.traits.needs_inspection = true;
        needs.traits.cannot_slice = Some("the variants' servers may use the same port".into());
    }
    needs
}

/// Starts the server, if there is one, and prepares its client.
pub fn prepare(
    context: &TrialContext,
    progress: &mut dyn FnMut(),
    client: impl FnOnce(&TrialContext) -> Result<Box<dyn Prepared>>,
) -> Result<Box<dyn Prepared>> {
    let keys = context.keys;
    if !keys.has(SERVE) {
        return client(context);
    }
    let dir: PathBuf = if keys.has(FS) { context.dir.into() } else { absolute(keys.text(DIR))? };
    let scratch = absolute(context.dir)?;
    let mut environment = context.environment.to_vec();
    environment.push((SCRATCH.into(), scratch.display().to_string()));
    let is_setting = |name: &str| name == "LD_PRELOAD" || keys.member(ENV, name).is_some();
    let shared: Vec<_> = environment.iter().filter(|(name, _)| !is_setting(name)).cloned().collect();
    let script = ServerScript {
        text: keys.text(SERVE).into(),
        dir: dir.clone(),
        environment,
        log: scratch.join("abperf-server.log"),
        is_traced: context.inspect,
        counts_hardware: context.counts_hardware,
    };
    let client_context = TrialContext { dir: &dir, environment: &shared, inspect: false, ..*context };
    let started = start::start(script, &client_context, progress)?;
    Ok(Box::new(ServedTrial::new(started, client(&client_context)?, context, scratch)))
}
