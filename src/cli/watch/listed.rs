//! A subcommand for each observer in [`observe::ALL`].

use anyhow::Result;
use clap::error::ErrorKind;
use clap::{ArgMatches, Args, Command, FromArgMatches, Subcommand};

use super::follow::Follower;
use super::options::{Timing, WatchFormat};
use crate::cli::output::Status;
use crate::observe::{self, Listing};
use crate::report::{TablePrinter, json_lines};

pub struct ListedArgs {
    listing: &'static Listing,
    /// The observer reads its own flags from these.
    matches: ArgMatches,
    pub timing: Timing,
}

fn find(name: &str) -> Option<&'static Listing> {
    observe::ALL.iter().find(|listing| listing.name == name)
}

impl Subcommand for ListedArgs {
    fn augment_subcommands(watch: Command) -> Command {
        let subcommand = |listing: &Listing| {
            let with_flags = (listing.add_flags)(Command::new(listing.name));
            Timing::augment_args(with_flags).about(listing.about)
        };
        watch.subcommands(observe::ALL.iter().map(subcommand))
    }

    fn augment_subcommands_for_update(watch: Command) -> Command {
        Self::augment_subcommands(watch)
    }

    fn has_subcommand(name: &str) -> bool {
        find(name).is_some()
    }
}

impl FromArgMatches for ListedArgs {
    fn from_arg_matches(watch: &ArgMatches) -> Result<Self, clap::Error> {
        let found = watch.subcommand().and_then(|(name, matches)| Some((find(name)?, matches)));
        let (listing, matches) = found.ok_or_else(|| clap::Error::new(ErrorKind::MissingSubcommand))?;
        Ok(Self { listing, matches: matches.clone(), timing: Timing::from_arg_matches(matches)? })
    }

    fn update_from_arg_matches(&mut self, watch: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(watch)?;
        Ok(())
    }
}

pub fn run(ListedArgs { listing, matches, timing }: &ListedArgs, format: WatchFormat) -> Result<Status> {
    let (mut observer, scope) = (listing.start)(matches, timing.has_command())?;
    let mut tables = TablePrinter::new();
    let follower = Follower { timing, scope, count: timing.count, has_totals: true };
    follower.follow(observer.as_mut(), |sample, span| match format {
        WatchFormat::Text => Ok(tables.render(sample.as_ref(), span)),
        WatchFormat::Json => json_lines(&sample.rows(), span),
    })
}
