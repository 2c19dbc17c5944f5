//! Whether the results that a command prints are of its own run, and not a file that it only repeats.

use std::collections::BTreeMap;

use crate::protocol::ToolReport;

/// A variant is called invalid only when its results have stayed the same for this many runs. That rules out chance,
/// and gives the other variants time to show the same.
const SURE_AFTER: u32 = 3;

#[derive(Default)]
pub struct Freshness(BTreeMap<usize, PastResults>);

struct PastResults {
    first: u64,
    runs: u32,
    has_changed: bool,
}

#[derive(Debug, PartialEq)]
pub enum Assessment {
    /// The round counts, except for the listed variants, whose results are stale for the reason given.
    Measured(Vec<(usize, &'static str)>),
    /// Some variants' results look old, and it takes another round to tell about the others.
    Doubtful,
    /// No variant's results are its own, for this reason.
    NotATool(&'static str),
}

impl Freshness {
    /// Takes the reports of a round's valid trials. A user who `insists` on a tool is trusted that
    /// its results can be constant.
    pub fn judge(&mut self, reports: &BTreeMap<usize, ToolReport>, insists: bool) -> Assessment {
        let mut stale = Vec::new();
        for (&variant, report) in reports {
            let history =
                self.0.entry(variant).or_insert(PastResults { first: report.digest, runs: 0, has_changed: false });
            history.runs += 1;
            history.has_changed |= report.digest != history.first;
            if report.is_too_long {
                stale.push((variant, "they claim more time than the command took"));
            } else if history.runs > 1 && !history.has_changed && !insists {
                stale.push((variant, "they never change"));
            }
        }
        let histories = || reports.keys().map(|variant| &self.0[variant]);
        match stale.first() {
            Some(_) if insists => Assessment::Measured(stale),
            Some((_, why)) if stale.len() == reports.len() && self.0.values().all(|own| !own.has_changed) => {
                Assessment::NotATool(why)
            }
            Some(_) if histories().any(|own| own.runs < SURE_AFTER) => Assessment::Doubtful,
            _ => Assessment::Measured(stale),
        }
    }
}
