//! The private record of the experiments that this user started here. `resume` runs only what it
//! finds in this record, so a results file from elsewhere can never run a command.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufReader, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::state::State;
use crate::plan::Plan;

const EXTENSION: &str = "plan";
/// A record holds the plan's credentials, so it is not kept for ever.
const KEPT_FOR: Duration = Duration::from_secs(30 * 86_400);

#[derive(Serialize, Deserialize)]
pub struct Started {
    /// The plan as given, with its secrets.
    pub plan: Plan,
    /// The plan as it stands in the results file.
    pub shown: Plan,
    /// What its relative paths start from.
    pub dir: OsString,
}

/// Keeps any other run from adding to the experiment.
pub struct Claim {
    _locked: File,
}

pub fn new_id() -> String {
    format!("{:032x}", rand::random::<u128>())
}

impl Started {
    pub fn save(&self, id: &str) -> Result<Claim> {
        let state = State::lock()?;
        for entry in fs::read_dir(state.path())?.flatten() {
            let age =
                entry.metadata().and_then(|metadata| metadata.modified()).ok().and_then(|time| time.elapsed().ok());
            if age > Some(KEPT_FOR) && entry.path().extension().is_some_and(|extension| extension == EXTENSION) {
                let _ = fs::remove_file(entry.path());
            }
        }
        let path = state.path().join(id).with_extension(EXTENSION);
        let save = || {
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(&path)?;
            file.lock()?;
            file.write_all(&serde_json::to_vec(self)?)?;
            file.sync_all()?;
            anyhow::Ok(Claim { _locked: file })
        };
        save().with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn find(id: &str) -> Result<(Self, Claim)> {
        let unknown = "this user did not start it on this machine in the last 30 days, and only such a plan is run";
        ensure!(id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit()), unknown);
        let file = match File::open(State::lock()?.path().join(id).with_extension(EXTENSION)) {
            Err(error) if error.kind() == ErrorKind::NotFound => bail!(unknown),
            file => file?,
        };
        ensure!(file.try_lock().is_ok(), "it is still running");
        file.set_modified(SystemTime::now())?;
        let started = serde_json::from_reader(BufReader::new(&file)).context("its private record is damaged")?;
        Ok((started, Claim { _locked: file }))
    }
}
