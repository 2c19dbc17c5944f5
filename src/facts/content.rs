//! Identifies files by their content.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use sha2::{Digest, Sha256};

/// Hashes already worked out. A file's size and modification time can be copied or set, but every
/// change to it moves its inode's change time.
#[derive(Default)]
pub struct Hashes(HashMap<(u64, u64, i64, i64), String>);

static FORETOLD: OnceLock<HashMap<PathBuf, String>> = OnceLock::new();

impl Hashes {
    /// Accepts the hashes of a guest's files from the machine that packed them. A hash holds while its file still has
    /// the archive's time, which is zero.
    pub fn foretell(hashes: HashMap<PathBuf, String>) {
        let _ = FORETOLD.set(hashes);
    }

    /// The start of the SHA-256 that `sha256sum` prints, for a regular file.
    pub fn of(&mut self, path: &Path) -> Option<String> {
        let metadata = path.metadata().ok().filter(|metadata| metadata.is_file())?;
        let identity = (metadata.dev(), metadata.ino(), metadata.ctime(), metadata.ctime_nsec());
        if let Some(known) =
            self.0.get(&identity).or_else(|| FORETOLD.get()?.get(path).filter(|_| metadata.mtime() == 0))
        {
            return Some(known.clone());
        }
        let (mut file, mut hasher, mut buffer) = (File::open(path).ok()?, Sha256::new(), vec![0; 1 << 17]);
        while let read @ 1.. = file.read(&mut buffer).ok()? {
            hasher.update(&buffer[..read]);
        }
        let digits: String = hasher.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect();
        let hash = format!("sha256:{digits}");
        // Some filesystems keep whole seconds, so a fresh file could change again unnoticed.
        if SystemTime::UNIX_EPOCH.elapsed().is_ok_and(|now| now.as_secs() as i64 > metadata.ctime() + 1) {
            self.0.insert(identity, hash.clone());
        }
        Some(hash)
    }
}
