//! Starts the user's server, and waits until it is ready.

use std::cell::RefCell;
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, anyhow, bail};

use super::READY;
use crate::journal::shell;
use crate::plan::scheduling::TIMEOUT;
use crate::server::{KeptServer, ServerScript};
use crate::workload::TrialContext;

/// How long a server has to become ready, unless `timeout` is given.
const PATIENCE: Duration = Duration::from_secs(30);
/// A `ready` that waits for its server is stopped after this long, when it is tried before there is one.
const PATIENCE_BEFORE: Duration = Duration::from_secs(1);
const PAUSES: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(250)];

pub struct StartedServer {
    pub server: KeptServer,
    pub script: ServerScript,
    pub at: SystemTime,
    /// Why the server is not traced, although it was to be.
    pub untraced: Option<String>,
}

enum NotReady {
    Ended(anyhow::Error),
    Late(anyhow::Error),
}

struct Readiness<'a> {
    client: &'a TrialContext<'a>,
    progress: RefCell<&'a mut dyn FnMut()>,
}

impl Readiness<'_> {
    /// Runs `ready` once, as the client would be run, and ends it once it `is_unwanted`.
    fn test(&self, limit: Duration, is_unwanted: impl Fn() -> bool) -> Result<String> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", self.client.keys.text(READY)]);
        command.current_dir(self.client.dir).envs(self.client.environment.iter().cloned());
        shell::run_unless(READY.name(), &mut command, limit, || {
            (self.progress.borrow_mut())();
            is_unwanted()
        })
    }

    fn start_and_wait(&self, server: &mut KeptServer, script: &ServerScript) -> Result<(), NotReady> {
        server.start(script).map_err(NotReady::Ended)?;
        let patience = self.client.keys.time(TIMEOUT).unwrap_or(PATIENCE);
        let began = Instant::now();
        loop {
            let tested = self.test(patience, || !matches!(server.ending(), Ok(None)));
            if let Some(ending) = server.ending().map_err(NotReady::Ended)? {
                return Err(NotReady::Ended(anyhow!("the server {ending} before it was ready")));
            }
            match tested {
                Ok(_) => return Ok(()),
                Err(error) if began.elapsed() >= patience => {
                    let patience = humantime::format_duration(patience);
                    let late =
                        anyhow!("the server was not ready within {patience}, which timeout can raise: {error:#}");
                    return Err(NotReady::Late(late));
                }
                Err(_) => std::thread::sleep((began.elapsed() / 8).clamp(PAUSES[0], PAUSES[1])),
            }
        }
    }
}

pub fn start(mut script: ServerScript, client: &TrialContext, progress: &mut dyn FnMut()) -> Result<StartedServer> {
    let mut server = KeptServer::connect()?;
    let readiness = Readiness { client, progress: RefCell::new(progress) };
    if readiness.test(PATIENCE_BEFORE, || false).is_ok() {
        bail!(
            "ready succeeded before the server was started, so another server has its address and would be measured in \
             its place, or ready does not test the server"
        );
    }
    let at = SystemTime::now();
    let mut untraced = None;
    let mut started = readiness.start_and_wait(&mut server, &script);
    if script.is_traced && matches!(started, Err(NotReady::Ended(_))) {
        script.is_traced = false;
        untraced = Some("the server does not start when it is traced".into());
        started = readiness.start_and_wait(&mut server, &script);
    }
    match started {
        Ok(()) => Ok(StartedServer { server, script, at, untraced }),
        Err(NotReady::Ended(error) | NotReady::Late(error)) => Err(server.explain(error)),
    }
}
