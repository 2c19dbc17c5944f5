//! What an observer does, and what it declares so that `abperf watch` can offer it.

use anyhow::{Context, Result};
use clap::{ArgMatches, Args, Command, FromArgMatches};

use super::sample::Sample;
use super::scope::ProcessScope;

/// An observer starts observing when it is made.
pub trait Observer {
    type Sample;

    /// What has happened in the `seconds` since the last sample.
    fn sample(&mut self, seconds: f64) -> Result<Self::Sample>;

    /// All the samples together, which took `seconds`.
    fn totals(&self, seconds: f64) -> Self::Sample;
}

/// An observer that is a subcommand of `abperf watch`.
pub trait Watchable: Observer<Sample: Sample> + Sized + 'static {
    const NAME: &str;
    /// One line for the help.
    const ABOUT: &str;
    /// The observer's own flags, or `()`. `watch` adds the interval, the count and the command.
    type Flags: Args;

    /// The processes that the flags choose. The watch ends when they do.
    fn scope(_flags: &Self::Flags, _has_command: bool) -> Result<ProcessScope> {
        Ok(ProcessScope::All)
    }

    fn from_flags(flags: &Self::Flags, scope: &ProcessScope) -> Result<Self>;
}

type AnyObserver = Box<dyn Observer<Sample = Box<dyn Sample>>>;

/// A [`Watchable`] without its type, so that a list can hold it.
pub struct Listing {
    pub name: &'static str,
    pub about: &'static str,
    pub add_flags: fn(Command) -> Command,
    /// Starts the observer from its subcommand's arguments, and from whether they include a command to run.
    pub start: fn(&ArgMatches, bool) -> Result<(AnyObserver, ProcessScope)>,
}

impl Listing {
    pub const fn of<O: Watchable>() -> Self {
        Self { name: O::NAME, about: O::ABOUT, add_flags: O::Flags::augment_args, start: start::<O> }
    }
}

fn start<O: Watchable>(matches: &ArgMatches, has_command: bool) -> Result<(AnyObserver, ProcessScope)> {
    let flags = O::Flags::from_arg_matches(matches)?;
    let scope = O::scope(&flags, has_command)?;
    let observer = O::from_flags(&flags, &scope).with_context(|| format!("watch {}", O::NAME))?;
    Ok((Box::new(WithBoxedSamples(observer)), scope))
}

struct WithBoxedSamples<O>(O);

impl<O: Watchable> Observer for WithBoxedSamples<O> {
    type Sample = Box<dyn Sample>;

    fn sample(&mut self, seconds: f64) -> Result<Self::Sample> {
        Ok(Box::new(self.0.sample(seconds)?))
    }

    fn totals(&self, seconds: f64) -> Self::Sample {
        Box::new(self.0.totals(seconds))
    }
}
