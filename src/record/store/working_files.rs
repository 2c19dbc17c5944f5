//! SQLite keeps working files beside a database, and deletes any file that has one of their names,
//! so abperf looks at what is there before SQLite does.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::format::APPLICATION_ID;

const JOURNAL_MAGIC: [u8; 8] = [0xD9, 0xD5, 0x05, 0xF9, 0x20, 0xA1, 0x63, 0xD7];
/// The start of a write-ahead log. A log sets the last bit to give the byte order of its checksums.
const LOG_MAGIC: u32 = 0x377F_0682;
const INDEX_VERSION: u32 = 3_007_000;

#[derive(Clone, Copy, PartialEq)]
enum WorkingFileKind {
    Journal,
    /// The write-ahead log and its index. A results file has them only if its user turned that mode on.
    Log,
    Index,
}

pub struct WorkingFile {
    pub path: PathBuf,
    /// Whether SQLite made the file for this database.
    pub is_own: bool,
}

fn names(database: &Path) -> [(WorkingFileKind, PathBuf); 3] {
    // SQLite follows links, and names its files after the real one.
    let database = database.canonicalize().unwrap_or_else(|_| database.into());
    [(WorkingFileKind::Journal, "-journal"), (WorkingFileKind::Log, "-wal"), (WorkingFileKind::Index, "-shm")].map(
        |(kind, suffix)| {
            let mut name = database.clone().into_os_string();
            name.push(suffix);
            (kind, name.into())
        },
    )
}

/// A file that already has one of the names that a new database would need.
pub fn taken(database: &Path) -> Option<PathBuf> {
    names(database).into_iter().map(|(_, path)| path).find(|path| path.symlink_metadata().is_ok())
}

/// The files that SQLite would read, change or delete along with an existing database.
pub fn of(database: &Path) -> Vec<WorkingFile> {
    let has_log = File::open(database).is_ok_and(|file| bytes(&file, 18) == Some([2, 2]));
    let examine = |(kind, path): (WorkingFileKind, PathBuf)| {
        let entry = path.symlink_metadata().ok().filter(|_| kind != WorkingFileKind::Index || has_log)?;
        let may_be_own = entry.is_file() && (kind == WorkingFileKind::Journal || has_log);
        let is_own = match may_be_own.then(|| File::open(&path)) {
            // SQLite creates each working file empty, and a kill may leave it so.
            Some(Ok(file)) => file.metadata().is_ok_and(|file| file.len() == 0) || has_header(kind, &file),
            // The file has just gone, because a run finished a commit.
            Some(Err(error)) if error.kind() == std::io::ErrorKind::NotFound => return None,
            _ => false,
        };
        Some(WorkingFile { path, is_own })
    };
    names(database).into_iter().filter_map(examine).collect()
}

fn bytes<const N: usize>(file: &File, at: u64) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    file.read_exact_at(&mut bytes, at).ok().map(|()| bytes)
}

fn number(file: &File, at: u64) -> Option<u32> {
    bytes(file, at).map(u32::from_be_bytes)
}

fn has_header(kind: WorkingFileKind, file: &File) -> bool {
    match kind {
        WorkingFileKind::Journal => is_journal(file) == Some(true),
        WorkingFileKind::Log => number(file, 0).is_some_and(|magic| magic & !1 == LOG_MAGIC),
        WorkingFileKind::Index => bytes(file, 0).map(u32::from_ne_bytes) == Some(INDEX_VERSION),
    }
}

/// Whether `file` is a results file's rollback journal. Rolling back another database's would wreck the results.
fn is_journal(file: &File) -> Option<bool> {
    let sector = number(file, 20)?;
    let page = number(file, 24)?;
    let is_size = |size: u32| size.is_power_of_two() && (32..=65_536).contains(&size);
    // The magic number is zero until the journal has been synced.
    if ![JOURNAL_MAGIC, [0; 8]].contains(&bytes(file, 0)?) || !is_size(sector) || !is_size(page) {
        return Some(false);
    }
    // Each record is a page's number, its old content and a checksum. The first page says whose database it was.
    let records = (u64::from(sector)..).step_by(page as usize + 8).take(number(file, 8)? as usize);
    let first_page = records.map_while(|at| Some((at + 4, number(file, at)?))).find(|(_, page)| *page == 1);
    Some(first_page.and_then(|(at, _)| number(file, at + 68)).is_none_or(|id| id == APPLICATION_ID as u32))
}
