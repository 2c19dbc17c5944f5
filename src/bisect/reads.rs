//! Notices when trials use the original's files in place of their own, by whatever way they reach them.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};

use crate::facts;

/// A file is the trials' if it is opened twice or more in each of this many first rounds, as by no editor.
const ROUNDS: u32 = 3;
/// A user has only so many watches, and other programs need theirs.
const MOST_DIRS: usize = 6000;
const COMPILED_PYTHON: &str = "__pycache__";

pub struct ReadWatch {
    /// This is absent once the watch is over.
    inotify: Option<Inotify>,
    original: PathBuf,
    copies: Vec<PathBuf>,
    /// The original's files that the trials are meant to share.
    shared: Vec<PathBuf>,
    /// The watched directories, relative to the original.
    dirs: HashMap<WatchDescriptor, PathBuf>,
    rounds: u32,
    /// In how many rounds each file was used.
    used: BTreeMap<PathBuf, u32>,
}

impl ReadWatch {
    /// Watches each directory of the original that the copies have too, the outer ones first.
    pub fn start(original: PathBuf, copies: Vec<PathBuf>, shared: Vec<PathBuf>) -> Self {
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok();
        let mut own =
            Self { inotify, original, copies, shared, dirs: HashMap::new(), rounds: 0, used: BTreeMap::new() };
        let mut waiting = std::collections::VecDeque::from([PathBuf::new()]);
        while let Some(dir) = waiting.pop_front().filter(|_| own.dirs.len() < MOST_DIRS) {
            own.watch(&dir);
            let entries = facts::entries(own.original.join(&dir)).into_iter();
            let below =
                entries.filter(|(name, path)| name != ".git" && !path.is_symlink()).map(|(name, _)| dir.join(name));
            waiting.extend(below.filter(|part| own.copies[0].join(part).is_dir()));
        }
        own
    }

    fn watch(&mut self, dir: &Path) {
        // The kernel merges an event with the one before if they are alike, so the closes keep the opens apart.
        let flags = AddWatchFlags::IN_OPEN | AddWatchFlags::IN_CLOSE_NOWRITE | AddWatchFlags::IN_ONLYDIR;
        for dir in [dir.into(), dir.join(COMPILED_PYTHON)] {
            let watch = self.inotify.as_ref().and_then(|own| own.add_watch(&self.original.join(&dir), flags).ok());
            self.dirs.extend(watch.map(|watch| (watch, dir)));
        }
    }

    /// Fails if the rounds so far have all used a file of the original in which the revisions differ.
    pub fn after_round(&mut self) -> Result<()> {
        let Some(inotify) = &self.inotify else { return Ok(()) };
        let mut opens = BTreeMap::<PathBuf, u32>::new();
        for event in std::iter::from_fn(|| inotify.read_events().ok()).take(10_000).flatten() {
            let file = self.dirs.get(&event.wd).zip(event.name).map(|(dir, name)| source_of(&dir.join(name)));
            if let Some(file) = file.filter(|_| event.mask == AddWatchFlags::IN_OPEN) {
                *opens.entry(file).or_default() += 1;
            }
        }
        for (file, count) in opens {
            // Python makes its directory when it first reads a file.
            self.watch(file.parent().unwrap_or(&file));
            *self.used.entry(file).or_default() += u32::from(count > 1 || self.rounds == 0);
        }
        self.rounds += 1;
        if self.rounds < ROUNDS {
            return Ok(());
        }
        self.inotify = None;
        let mut used = self.used.iter().filter(|(_, rounds)| **rounds == ROUNDS).map(|(file, _)| file);
        if let Some(file) = used.find(|file| !self.shared.contains(file) && self.differs(file)) {
            bail!(
                "the trials use the original {}, and not each revision's own; have the command reach it by a relative \
                 path, which for an installed Python package takes --set env.PYTHONPATH=DIRECTORY",
                file.display()
            );
        }
        Ok(())
    }

    fn differs(&self, file: &Path) -> bool {
        let mut contents = self.copies.iter().filter_map(|copy| std::fs::read(copy.join(file)).ok());
        contents.next().is_some_and(|first| contents.any(|other| other != first))
    }
}

/// The file itself, or the source of a compiled Python module.
fn source_of(file: &Path) -> PathBuf {
    let module = file.file_name().and_then(|name| name.to_str()?.split('.').next());
    match file.parent().filter(|dir| dir.ends_with(COMPILED_PYTHON)).zip(module) {
        Some((dir, module)) => dir.with_file_name(format!("{module}.py")),
        None => file.into(),
    }
}
