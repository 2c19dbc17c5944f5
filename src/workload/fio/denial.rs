//! Tells from fio's output that it was kept from changing a file, and which one. fio often leaves the name out.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

/// The messages that come from Landlock, from a read-only mount, and from fio's `--readonly`.
const SIGNS: [&str; 3] = ["Permission denied", "Read-only file system", "refusing extend of file"];
/// How fio's own error messages start. A hook's messages go to the same stream.
const OPENINGS: [&str; 4] = ["fio:", "fopen ", "file:", "open "];
/// These show that fio was about to write one of its jobs' files anew.
const LAYING_OUT: [&str; 3] = ["func=unlink", "func=open", "refusing extend"];
/// fio tries to delete this file from the temporary directory if it is there, and carries on if it cannot.
const STATUS_FILE: &str = "fio-dump-status";
const MOST_NAMED: usize = 3;

pub struct Denials {
    /// The jobs' files that exist and were not given up.
    pub kept: Vec<PathBuf>,
    pub scratch: Vec<PathBuf>,
    /// The files that hold the standard error of the `exec` engine's programs.
    pub error_files: Vec<PathBuf>,
}

impl Denials {
    /// What to tell the user, if the output shows that fio was stopped.
    pub fn explain(&self, output: &str) -> Option<String> {
        let is_denial = |line: &&str| SIGNS.iter().any(|sign| line.contains(sign)) && !line.contains(STATUS_FILE);
        let is_fios = |line: &&str| OPENINGS.iter().any(|opening| line.starts_with(opening));
        let own: Vec<&str> = output.lines().filter(is_fios).filter(is_denial).collect();
        let others: String = self.error_files.iter().flat_map(std::fs::read_to_string).collect();

        let lines = own.iter().copied().chain(others.lines().filter(is_denial));
        let mut files: Vec<PathBuf> = lines.filter_map(|line| self.named_in(line)).collect();
        if files.is_empty() {
            let line = own.iter().find(|line| !self.is_in_scratch(line))?;
            if !LAYING_OUT.iter().any(|sign| line.contains(sign)) || self.kept.is_empty() {
                return Some(format!("{line}; fio may change only its scratch directories and what --destroy names"));
            }
            files.clone_from(&self.kept);
        }
        let mut seen = HashSet::new();
        // A file that the user cannot write anyway was not refused by abperf's confinement.
        files.retain(|file| seen.insert(file.clone()) && file.ancestors().take(2).any(is_writable));
        let names: Vec<String> = files.iter().take(MOST_NAMED).map(|file| file.display().to_string()).collect();
        let more = if files.len() > MOST_NAMED { " or another of its files" } else { "" };
        let needed = match &files[..] {
            [] => return None,
            // Only what exists can be given up.
            [only] => only.ancestors().find(|path| path.exists())?.display().to_string(),
            _ => "with the file's name".into(),
        };
        Some(format!("fio was kept from changing {}{more}; if it may, add --destroy {needed}", names.join(" or ")))
    }

    fn is_in_scratch(&self, line: &str) -> bool {
        self.scratch.iter().any(|scratch| line.contains(&*scratch.to_string_lossy()))
    }

    fn named_in(&self, line: &str) -> Option<PathBuf> {
        let known = self.kept.iter().filter(|file| line.contains(&*file.to_string_lossy()));
        let words =
            line.split([' ', '(', ')', '\'', '"', '‘', '’', '<', '>']).map(|word| word.trim_end_matches([':', ',']));
        // A program may start its complaint with its own path.
        let other = words.skip(1).filter(|word| word.starts_with('/')).map(Path::new).last();
        let file = known.max_by_key(|file| file.as_os_str().len()).map(PathBuf::as_path).or(other)?;
        Some(file.to_owned()).filter(|file| !self.scratch.iter().any(|scratch| file.starts_with(scratch)))
    }
}

fn is_writable(path: &Path) -> bool {
    access(path, AccessFlags::W_OK).is_ok()
}
