//! What a key means, as its owner declares it for the code that must treat all keys alike.

/// The properties of a key beyond its type. Code that handles any key asks these, and never asks for the key's name.
#[derive(Clone, Copy, Debug)]
pub struct KeyMeaning {
    pub scope: Scope,
    pub content: Content,
    pub across_files: AcrossFiles,
    pub evidence: Evidence,
    pub program: Program,
    /// The facts that the key is meant to change. A pattern that ends in `.`, `/`, `_` or a space stands for every
    /// name that starts with it.
    pub moves: &'static [&'static str],
    /// For a family of keys, the patterns of some members' names, each with the further facts that those change.
    pub members_move: &'static [(&'static str, &'static [&'static str])],
    /// Whether a fact of any name that has the key's own values is only the key seen another way.
    pub has_aliases: bool,
    /// Whether a difference in the key is never the whole change, as another machine is not.
    pub confounds: bool,
    /// Whether the key gives each trial a state of its own, which only a command's first run would find.
    pub prepares: bool,
    /// Whether the key fixes the rate of work, so that latency decides the verdict.
    pub paces: bool,
    /// Whether points that differ only in this key use the same fixed rate.
    pub shares_rate: bool,
    /// Whether the key, and not abperf, decides how long a trial lasts.
    pub sets_length: bool,
    /// Whether the key only says where other keys came from, so that it does nothing by itself.
    pub is_source: bool,
    /// For a key whose text is a list of settings of their own, the character between them.
    pub separator: Option<char>,
}

impl KeyMeaning {
    /// The meaning of a key that only its own workload acts on.
    pub const PLAIN: Self = Self {
        scope: Scope::Workload,
        content: Content::Value,
        across_files: AcrossFiles::Matched,
        evidence: Evidence::OwnFact,
        program: Program::Kept,
        moves: &[],
        members_move: &[],
        has_aliases: false,
        confounds: false,
        prepares: false,
        paces: false,
        shares_rate: false,
        sets_length: false,
        is_source: false,
        separator: None,
    };

    /// Whether the key called `key` is meant to change the fact called `fact`.
    pub fn is_meant_to_move(&self, key: &str, fact: &str) -> bool {
        let member = key.split_once('.').map_or("", |(_, member)| member);
        let members = self.members_move.iter().filter(|(pattern, _)| is_named(member, pattern));
        let mut patterns = self.moves.iter().chain(members.flat_map(|(_, facts)| *facts));
        patterns.any(|pattern| is_named(fact, pattern))
    }
}

/// Whether `name` fits one of the patterns that [`KeyMeaning::moves`] describes.
pub fn is_named(name: &str, pattern: &str) -> bool {
    if pattern.ends_with(['.', '/', ' ', '_']) { name.starts_with(pattern) } else { name == pattern }
}

/// What a key acts on, and so how far it reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// The workload, or the way that it is measured.
    Workload,
    /// A server that the workload starts.
    Server,
    /// The environment of the programs that a trial starts.
    Environment,
    /// The CPUs and memory nodes of a trial's processes.
    Placement,
    /// The cgroup of a trial's processes.
    Cgroup,
    /// The filesystem that is made for a trial.
    Filesystem,
    /// A detail of that filesystem, which cannot be given without it.
    FilesystemOption,
    /// The block device under a trial's directory.
    Disk,
    /// The running kernel, for all of its processes.
    System,
    /// Whatever the user's own command does.
    Hook,
    /// The choice of a machine.
    Host,
    /// The boot of a guest or of a host.
    Boot,
    /// The boot of a host alone.
    Reboot,
    /// The virtual hardware of a guest.
    Guest,
    /// The files that a guest is given. Variants that differ only in these can use the same guest.
    GuestFiles,
}

/// What a key's text holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// Nothing that is run or opened.
    Value,
    /// A path that is the same for every revision.
    Path,
    /// A path to something that a build makes. A relative one leads into each revision's worktree.
    BuiltPath,
    /// Such paths, between commas.
    BuiltPaths,
    /// Shared libraries, as `LD_PRELOAD` lists them.
    Libraries,
    /// Shell text that runs in the workload's directory.
    Command,
    /// Shell text that runs around each trial, in the directory where abperf was started.
    Hook,
}

/// How `abperf compare` treats a key of a results file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AcrossFiles {
    /// Runs are matched by the key's value.
    Matched,
    /// The key changes the work itself: its size, its kind, its rate or its length.
    Amount,
    /// The key may well be the change itself, so it is reported and not matched.
    Reported,
    /// The key says only how the work was measured.
    Ignored,
}

/// What can show that two values of a key came to the same thing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// The fact that has the key's name.
    OwnFact,
    Fact(&'static str),
    /// The content of the programs and files that the key's command names.
    Contents,
    /// Any fact, unless the variant has a key whose evidence is [`Self::Check`].
    AnyFact,
    /// The key proves what no fact shows, and changes nothing itself.
    Check,
    /// The key changes nothing that is measured.
    Needless,
    Nothing,
}

/// What a key does to the program that is measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    Kept,
    /// The key chooses the program, which may have libraries and files that another lacks.
    Chosen,
    /// The key builds the program anew, so any of its contents may differ.
    Rebuilt,
    /// The key's family names facts that are part of the program, as a server's variables are.
    Described,
}
