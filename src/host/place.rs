//! The machine, or the boot of one, that a variant's keys ask for.

use crate::plan::scheduling::TIMEOUT;
use crate::plan::{Keys, Plan, Point, Scope};
use crate::remote;
use crate::setting::{self, HOST, KERNEL, REBOOT};

/// The keys that make a boot what it is: those of any boot, those of `scope`, and how long the boot may take.
fn boot_keys(keys: &Keys, scope: Scope) -> Keys {
    let deciding = setting::among(keys).filter(|(_, meaning)| meaning.scope == Scope::Boot || meaning.scope == scope);
    let names: Vec<&str> = deciding.map(|(name, _)| name).chain([TIMEOUT.name()]).collect();
    keys.only(|name| names.contains(&name))
}

#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    Local,
    Host(String),
    Boot(String, Keys),
    Guest(Keys),
}

impl Place {
    /// The places where a variant runs. There are several if it names several hosts.
    pub fn all_of(keys: &Keys) -> Vec<Self> {
        let on = |host: &str| match keys.has(REBOOT) {
            true => Self::Boot(host.into(), boot_keys(keys, Scope::Reboot)),
            false => Self::Host(host.into()),
        };
        match keys.given_text(HOST) {
            Some(hosts) => remote::hosts(hosts).map(on).collect(),
            None if keys.has(KERNEL) => vec![Self::Guest(boot_keys(keys, Scope::Guest))],
            None => vec![Self::Local],
        }
    }

    pub fn host(&self) -> Option<&str> {
        match self {
            Self::Host(host) | Self::Boot(host, _) => Some(host),
            _ => None,
        }
    }

    /// Whether each sample needs a boot of its own.
    pub fn boots(&self) -> bool {
        matches!(self, Self::Boot(..) | Self::Guest(_))
    }

    /// Whether two places cannot be up at once. Two guests could be, but they would disturb each other.
    pub fn excludes(&self, other: &Self) -> bool {
        self.boots() && other.boots() && self.host() == other.host()
    }

    /// The plan's points that run here, with their indices. A variant that runs elsewhere gets the keys of one that
    /// runs here, so that the variants keep their numbers.
    pub fn points(&self, plan: &Plan) -> Vec<(usize, Point)> {
        let is_here = |keys: &&Keys| Self::all_of(keys).contains(self);
        let own = |(index, point): (usize, &Point)| {
            let stand_in = point.keys.iter().find(is_here)?;
            let keys = point.keys.iter().map(|keys| if is_here(&keys) { keys } else { stand_in }.clone()).collect();
            Some((index, Point { keys, ..point.clone() }))
        };
        plan.points.iter().enumerate().filter_map(own).collect()
    }
}
