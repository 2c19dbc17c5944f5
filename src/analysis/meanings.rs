//! Finds what a saved counter means, from the declaration of whoever produced it.

use crate::observe::counter::{Cause, Cost, Counter, Owner};
use crate::worker::COUNTER_CATALOGUE;

/// Another version of abperf may have saved a counter that this one does not declare.
const UNKNOWN: Counter = Counter::count("", Owner::Machine, Cause::None, Cost::Nothing);

pub struct Meaning<'a> {
    pub counter: Counter,
    /// The name that people are shown.
    pub label: &'a str,
    pub rank: CounterRank,
}

/// The order in which counters are listed, and in which they are preferred as clues.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CounterRank {
    Declared { cause: Cause, place: usize },
    Undeclared,
}

pub fn of(name: &str) -> Meaning<'_> {
    let family = COUNTER_CATALOGUE.family(name);
    let label = family.and_then(|family| family.member(name)).unwrap_or(name);
    match COUNTER_CATALOGUE.find(name) {
        Some((counter, place)) => {
            Meaning { counter, label, rank: CounterRank::Declared { cause: counter.cause, place } }
        }
        None => Meaning {
            counter: family.map_or(UNKNOWN, |family| (family.other)(label)),
            label,
            rank: CounterRank::Undeclared,
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::Unit;

    #[test]
    fn every_declaration_is_found_by_its_name_and_no_other_has_that_name() {
        let mut names: Vec<String> = COUNTER_CATALOGUE.counters.iter().map(|counter| counter.name().into()).collect();
        for family in &COUNTER_CATALOGUE.families {
            names.extend(family.known.iter().map(|counter| format!("{}{}", family.prefix, counter.name())));
        }
        for name in &names {
            assert!(of(name).rank != CounterRank::Undeclared, "{name}");
            assert_eq!(names.iter().filter(|other| *other == name).count(), 1, "{name}");
        }
    }

    #[test]
    fn the_names_in_saved_files_keep_their_meanings_and_their_order() {
        let in_order = [
            "flushes",
            "db.blks_read",
            "db.Qcache_hits",
            "operations",
            "server read calls",
            "device bytes read",
            "run-queue wait",
            "other tasks' CPU",
            "CPU pressure",
            "CPU",
            "server peak memory",
            "cycles",
            "db.Com_select",
        ];
        assert!(in_order.is_sorted_by(|a, b| of(a).rank < of(b).rank));
        assert!(of("server CPU").rank == of("CPU").rank && of("server CPU").counter.owner == Owner::Server);
        assert!(of("server peak memory").counter.is_level && of("device bytes read").counter.unit == Unit::Bytes);
        assert_eq!([of("db.Com_select").label, of("server CPU").label], ["Com_select", "server CPU"]);
        assert!(matches!(of("db.Com_select").counter.cost, Cost::Each(_)));
        assert!(
            ["db.Bytes_sent", "not yet invented"].iter().all(|name| matches!(of(name).counter.cost, Cost::Nothing))
        );
    }
}
