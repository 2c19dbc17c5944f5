//! The declaration of a key: its name, its type, its default and its meaning.

use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::meaning::{AcrossFiles, Content, Evidence, KeyMeaning, Program, Scope};
use super::value::Kind;

/// A key whose type is not known until run time, as catalogues list it.
#[derive(Clone, Copy, Debug)]
pub struct Declaration {
    /// A name such as `env.NAME` stands for the family of keys that start with `env.`.
    pub name: &'static str,
    pub kind: Kind,
    pub default: Option<&'static str>,
    pub help: &'static str,
    /// Whether variants may differ in the key.
    pub varies: bool,
    pub meaning: KeyMeaning,
}

impl Declaration {
    pub fn matches(&self, name: &str) -> bool {
        match self.prefix() {
            Some(prefix) => name.strip_prefix(prefix).is_some_and(|member| !member.is_empty()),
            None => self.name == name,
        }
    }

    /// For a family, what its members' names start with, such as `env.`.
    pub fn prefix(&self) -> Option<&'static str> {
        self.name.find('.').map(|dot| &self.name[..=dot])
    }
}

/// A key whose value reads as a `T`. Values are read only through such constants, so a wrong name or type does not
/// compile.
pub struct Key<T> {
    pub declaration: Declaration,
    reads_as: PhantomData<T>,
}

/// The type of a key that holds text, which is empty if the key is not given.
pub enum Text {}
/// The type of a key that holds some of a fixed set of words.
pub enum Words {}
/// The type of a family of keys, such as `env.NAME`, each of which holds text.
pub enum Family {}

/// Lists keys of any types for a catalogue.
macro_rules! declarations {
    ($($key:expr),* $(,)?) => { &[$($key.declaration),*] };
}
pub(crate) use declarations;

impl<T> Clone for Key<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Key<T> {}

const fn declare<T>(name: &'static str, kind: Kind, help: &'static str) -> Key<T> {
    let declaration = Declaration { name, kind, default: None, help, varies: true, meaning: KeyMeaning::PLAIN };
    Key { declaration, reads_as: PhantomData }
}

impl Key<Option<u64>> {
    pub const fn count(name: &'static str, limits: RangeInclusive<u64>, help: &'static str) -> Self {
        declare(name, Kind::Count(*limits.start(), *limits.end()), help)
    }

    pub const fn size(name: &'static str, limits: RangeInclusive<u64>, help: &'static str) -> Self {
        declare(name, Kind::Size(*limits.start(), *limits.end()), help)
    }

    pub const fn or(self, default: &'static str) -> Key<u64> {
        self.with_default(default)
    }
}

impl Key<Option<f64>> {
    pub const fn percent(name: &'static str, help: &'static str) -> Self {
        declare(name, Kind::Percent, help)
    }
}

impl Key<Option<Duration>> {
    pub const fn time(name: &'static str, help: &'static str) -> Self {
        declare(name, Kind::Time, help)
    }

    pub const fn time_or_zero(name: &'static str, help: &'static str) -> Self {
        declare(name, Kind::TimeOrZero, help)
    }
}

impl Key<bool> {
    /// Declares a switch that is off unless it is given.
    pub const fn switch(name: &'static str, help: &'static str) -> Self {
        declare(name, Kind::Switch, help)
    }

    /// Makes the default part of every plan, and so of every results file.
    pub const fn or(self, default: &'static str) -> Self {
        self.with_default(default)
    }
}

impl Key<Option<bool>> {
    /// Declares a switch that abperf decides unless it is given.
    pub const fn overrule(name: &'static str, help: &'static str) -> Self {
        declare(name, Kind::Overrule, help)
    }
}

impl Key<Text> {
    pub const fn text(name: &'static str, help: &'static str) -> Self {
        declare(name, Kind::Text, help)
    }

    pub const fn text_or_empty(name: &'static str, help: &'static str) -> Self {
        declare(name, Kind::Any, help)
    }

    pub const fn choice(name: &'static str, choices: &'static [&'static str], help: &'static str) -> Self {
        declare(name, Kind::Choice(choices), help)
    }

    pub const fn cpus(name: &'static str, help: &'static str) -> Self {
        declare(name, Kind::Cpus, help)
    }

    pub const fn statuses(name: &'static str, help: &'static str) -> Self {
        declare(name, Kind::Statuses, help)
    }

    /// `content` says whether each revision has its own: [`Content::Path`] or [`Content::BuiltPath`].
    pub const fn path(name: &'static str, content: Content, help: &'static str) -> Self {
        declare(name, Kind::Path, help).holds(content)
    }

    /// Declares a path to a file to read, which is also looked for beside the experiment file.
    pub const fn file(name: &'static str, content: Content, help: &'static str) -> Self {
        declare(name, Kind::File, help).holds(content)
    }

    pub const fn command(name: &'static str, help: &'static str) -> Self {
        Self::text(name, help).holds(Content::Command)
    }

    pub const fn no_default(mut self) -> Self {
        self.declaration.default = None;
        self
    }

    pub const fn or(self, default: &'static str) -> Self {
        self.with_default(default)
    }
}

impl Key<Words> {
    pub const fn subset(name: &'static str, choices: &'static [&'static str], help: &'static str) -> Self {
        declare(name, Kind::Subset(choices), help)
    }

    pub const fn or(self, default: &'static str) -> Self {
        self.with_default(default)
    }
}

impl Key<Family> {
    pub const fn family(name: &'static str, help: &'static str) -> Self {
        declare(name, Kind::Text, help)
    }

    /// Declares a family whose members may be empty.
    pub const fn family_or_empty(name: &'static str, help: &'static str) -> Self {
        declare(name, Kind::Any, help)
    }

    pub fn prefix(&self) -> &'static str {
        self.declaration.prefix().expect("a family's name has a dot")
    }

    /// The whole name of one of the family's keys.
    pub fn member(&self, name: &str) -> String {
        format!("{}{name}", self.prefix())
    }

    pub const fn members_move(mut self, facts: &'static [(&'static str, &'static [&'static str])]) -> Self {
        self.declaration.meaning.members_move = facts;
        self
    }
}

/// Each method but `name` sets the field of [`Declaration`] or [`KeyMeaning`] that describes it.
impl<T> Key<T> {
    pub const fn name(&self) -> &'static str {
        self.declaration.name
    }

    const fn with_default<U>(mut self, default: &'static str) -> Key<U> {
        self.declaration.default = Some(default);
        Key { declaration: self.declaration, reads_as: PhantomData }
    }

    pub const fn help(mut self, help: &'static str) -> Self {
        self.declaration.help = help;
        self
    }

    pub const fn same_for_all(mut self) -> Self {
        self.declaration.varies = false;
        self
    }

    pub const fn acts_on(mut self, scope: Scope) -> Self {
        self.declaration.meaning.scope = scope;
        self
    }

    pub const fn holds(mut self, content: Content) -> Self {
        self.declaration.meaning.content = content;
        self
    }

    pub const fn across_files(mut self, treatment: AcrossFiles) -> Self {
        self.declaration.meaning.across_files = treatment;
        self
    }

    pub const fn amount(mut self) -> Self {
        self.declaration.meaning.across_files = AcrossFiles::Amount;
        self
    }

    pub const fn evidence(mut self, evidence: Evidence) -> Self {
        self.declaration.meaning.evidence = evidence;
        self
    }

    pub const fn program(mut self, program: Program) -> Self {
        self.declaration.meaning.program = program;
        self
    }

    pub const fn moves(mut self, facts: &'static [&'static str]) -> Self {
        self.declaration.meaning.moves = facts;
        self
    }

    pub const fn has_aliases(mut self) -> Self {
        self.declaration.meaning.has_aliases = true;
        self
    }

    pub const fn confounds(mut self) -> Self {
        self.declaration.meaning.confounds = true;
        self
    }

    pub const fn prepares(mut self) -> Self {
        self.declaration.meaning.prepares = true;
        self
    }

    pub const fn paces(mut self) -> Self {
        self.declaration.meaning.paces = true;
        self
    }

    pub const fn shares_rate(mut self) -> Self {
        self.declaration.meaning.shares_rate = true;
        self
    }

    pub const fn sets_length(mut self) -> Self {
        self.declaration.meaning.sets_length = true;
        self
    }

    pub const fn source(mut self) -> Self {
        self.declaration.meaning.is_source = true;
        self
    }

    pub const fn items_between(mut self, separator: char) -> Self {
        self.declaration.meaning.separator = Some(separator);
        self
    }
}
