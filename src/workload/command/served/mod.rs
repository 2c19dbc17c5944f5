//! A command as the load on a server that abperf starts for each trial.

use anyhow::Result;

use crate::plan::{Conflict, Key, Keys, Text};
use crate::workload::{Needs, Prepared, TrialContext};

pub const SERVE: Key<Text> = Key::command("serve", "A server, which runs in the foreground for each trial");
pub const READY: Key<Text> = Key::command("ready", "A command that succeeds once the server is ready");

pub fn check(_keys: &Keys) -> Result<(), Conflict> {
    Ok(())
}

/// Adds what the server needs, if there is one, to what its client does.
pub fn needs(_keys: &Keys, client: Needs) -> Needs {
    client
}

/// Starts the server, if there is one, and prepares its client.
pub fn prepare(
    context: &TrialContext,
    _progress: &mut dyn FnMut(),
    client: impl FnOnce(&TrialContext) -> Result<Box<dyn Prepared>>,
) -> Result<Box<dyn Prepared>> {
    client(context)
}
