//! The machine, or the boot of one, that a variant's keys ask for.

use crate::plan::{Keys, Plan, Point};
use crate::remote;

/// The keys that make a guest what it is, and a boot of a real machine.
const OF_GUEST: &[&str] = &["kernel", "cmdline", "modules", "memory", "vcpus", "disk", "accel", "timeout"];
const OF_BOOT: &[&str] = &["reboot", "kernel", "cmdline", "revision", "timeout"];

#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    Local,
    Host(String),
    Boot(String, Keys),
    Guest(Keys),
}

impl Place {
    /// Several, if the variant is to be crossed over machines.
    pub fn all_of(keys: &Keys) -> Vec<Self> {
        let only = |names: &[&str]| {
            keys.iter().filter(|(name, _)| names.contains(name)).map(|(name, value)| (name, value.clone())).collect()
        };
        let on = |host: &str| {
            if keys.get("reboot").is_some() { Self::Boot(host.into(), only(OF_BOOT)) } else { Self::Host(host.into()) }
        };
        match (keys.get("host"), keys.get("kernel")) {
            (Some(_), _) => remote::hosts(keys.text("host")).map(on).collect(),
            (None, Some(_)) => vec![Self::Guest(only(OF_GUEST))],
            (None, None) => vec![Self::Local],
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

    /// Whether the two cannot be up at once. Guests could, and would disturb each other.
    pub fn excludes(&self, other: &Self) -> bool {
        self.boots() && other.boots() && self.host() == other.host()
    }

    /// The plan's points that run here, with their indices. A variant that runs elsewhere has a stand-in.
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
