//! MariaDB's redo log, which is most of a small data directory.
//!
//! A server that is asked for a log of another size replaces the file as it starts, and only reserves the new one's
//! blocks. The first write to a reserved block also updates the filesystem's own records, so until the log has wrapped
//! a commit costs more than it does in a server that has run for a while.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

pub const NAME: &str = "ib_logfile0";
/// The size of one write, which is that of `cp`, so that the page cache holds this log as it holds a copied one.
const CHUNK: usize = 128 << 10;

/// Writes the blank part of the log's first `reach` bytes, which leaves their content as it was. The server is running,
/// so one blank chunk is left between its records and these writes.
pub fn write_ahead(path: &Path, reach: u64, progress: &mut dyn FnMut()) -> io::Result<()> {
    let log = File::options().read(true).write(true).custom_flags(nix::libc::O_NOFOLLOW).open(path)?;
    let end = log.metadata()?.len().min(reach);
    let mut buffer = vec![0; CHUNK];
    let mut is_past_records = false;
    for start in (0..end).step_by(CHUNK) {
        let chunk = &mut buffer[..(end - start).min(CHUNK as u64) as usize];
        if is_past_records {
            log.write_all_at(chunk, start)?;
            progress();
        } else {
            log.read_exact_at(chunk, start)?;
            is_past_records = chunk.iter().all(|byte| *byte == 0);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn the_blank_part_within_reach_is_written_and_the_content_stays() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join(NAME);
        let mut content = vec![7; CHUNK + 100];
        std::fs::write(&path, &content).unwrap();
        content.resize(40 * CHUNK + 512, 0);
        File::options().write(true).open(&path).unwrap().set_len(content.len() as u64).unwrap();
        for (reach, written) in [(20 * CHUNK as u64, 17), (u64::MAX, 38)] {
            let mut writes = 0;
            write_ahead(&path, reach, &mut || writes += 1).unwrap();
            assert_eq!(writes, written);
            assert!(path.metadata().unwrap().blocks() * 512 >= (written * CHUNK) as u64);
            assert!(std::fs::read(&path).unwrap() == content);
        }
    }
}
