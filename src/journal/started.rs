//! The private record of the experiments that this user started here. `resume` runs only what it
//! finds in this record, so a results file from elsewhere can never run a command.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufReader, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::state::{self, StateDirectory};
use crate::plan::Plan;

const EXTENSION: &str = "plan";
/// The prefix of the files that hold a [`SavedProgress`].
const PROGRESS_PREFIX: &str = "search-";
/// A record holds the plan's credentials, so it is not kept for ever.
const KEPT_FOR: Duration = Duration::from_secs(30 * 86_400);

#[derive(Serialize, Deserialize)]
pub struct Started {
    /// The plan as given, with its secrets.
    pub plan: Plan,
    /// The plan as it stands in the results file.
    pub shown: Plan,
    /// The directory that the plan's relative paths start from.
    pub dir: OsString,
    /// The patch series, if the variants are revisions. `plan` then has no variants, and `resume` builds them again.
    pub series: Option<RevisionSeries>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RevisionSeries {
    pub repository: PathBuf,
    pub range: String,
    /// Whether the range starts with one revision, and ends with the working tree.
    #[serde(default)]
    pub is_against: bool,
    pub build: Option<String>,
}

/// The saved progress of a task that a later run may take up, such as a bisection. Its file is named after a hash of
/// the task's identity, so the same task finds it again.
pub struct SavedProgress {
    path: PathBuf,
}

impl SavedProgress {
    pub fn open(identity: &impl Serialize) -> Result<Self> {
        let digits: String =
            Sha256::digest(serde_json::to_vec(identity)?)[..16].iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(Self { path: StateDirectory::lock()?.path().join(format!("{PROGRESS_PREFIX}{digits}.{EXTENSION}")) })
    }

    pub fn read<T: DeserializeOwned>(&self) -> Option<T> {
        let is_recent = self.path.metadata().ok()?.modified().ok()?.elapsed().is_ok_and(|age| age < KEPT_FOR);
        serde_json::from_slice(&fs::read(&self.path).ok()?).ok().filter(|_| is_recent)
    }

    pub fn write(&self, notes: &impl Serialize) -> Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(StateDirectory::lock()?.path())?;
        file.write_all(&serde_json::to_vec(notes)?).and_then(|()| file.as_file().sync_all())?;
        Ok(file.persist(&self.path).map(drop)?)
    }

    pub fn discard(&self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// A lock that keeps any other run from adding to the experiment.
pub struct Claim {
    _locked: File,
}

pub fn new_id() -> String {
    format!("{:032x}", rand::random::<u128>())
}

impl Started {
    pub fn save(&self, id: &str) -> Result<Claim> {
        let state = StateDirectory::lock()?;
        for entry in fs::read_dir(state.path())?.flatten() {
            let age =
                entry.metadata().and_then(|metadata| metadata.modified()).ok().and_then(|time| time.elapsed().ok());
            let is_own = ["", PROGRESS_PREFIX].iter().any(|prefix| state::is_own(&entry.path(), prefix, 32, EXTENSION));
            if age > Some(KEPT_FOR) && is_own {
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
        let file = match File::open(StateDirectory::lock()?.path().join(id).with_extension(EXTENSION)) {
            Err(error) if error.kind() == ErrorKind::NotFound => bail!(unknown),
            file => file?,
        };
        ensure!(file.try_lock().is_ok(), "it is still running");
        file.set_modified(SystemTime::now())?;
        let started = serde_json::from_reader(BufReader::new(&file)).context("its private record is damaged")?;
        Ok((started, Claim { _locked: file }))
    }
}
