//! Which of fio's options hold a job to a fixed rate, and whether the job kept up with it.

use std::collections::BTreeMap;

use super::options::{directions, size};
use super::{DIRECTIONS, FioEntry};

/// Whether a job with these options is held to a fixed rate in any direction in which it does I/O.
pub fn is_paced(options: &BTreeMap<String, String>) -> bool {
    let is_set = |value: &str| value.contains(|c: char| matches!(c, '1'..='9' | '$'));
    let caps = |list: &String| directions(options).iter().any(|direction| is_set(of_direction(list, *direction)));
    ["rate", "rate_iops"].into_iter().filter_map(|name| options.get(name)).any(caps)
}

/// Describes how a job fell short of its fixed rate, if it did. A job that reached the cap of any one direction kept
/// up, since its mix may hold the other directions back.
pub(super) fn shortfall(job: &FioEntry) -> Option<String> {
    let options = job.sure_options();
    // The entry of a group shows only its last section's options, so the group had at least this many jobs.
    let is_group = options.get("group_reporting").is_some_and(|on| on != "0");
    let copies = options.get("numjobs").filter(|_| is_group).and_then(|count| count.parse().ok()).unwrap_or(1.0);
    let mut shortfall = None;
    for &place in directions(&options) {
        let cap = |name: &str| size(of_direction(options.get(name)?, place), &options).filter(|cap| *cap > 0);
        let done = job.directions.iter().find(|own| own.name == DIRECTIONS[place] || own.name == "mixed");
        // fio obeys `rate` if a job has both `rate` and `rate_iops`.
        let (cap, reached, unit) = match (done, cap("rate"), cap("rate_iops")) {
            (Some(done), Some(cap), _) => (cap, done.bandwidth, "bytes"),
            (Some(done), None, Some(cap)) => (cap, done.rate, "operations"),
            _ => continue,
        };
        let asked = cap as f64 * copies;
        if reached >= asked * 0.9 {
            return None;
        }
        shortfall = Some(format!("it was asked for {asked} {unit} a second, and delivered {reached:.0}"));
    }
    shortfall
}

/// One direction's value in a list such as `1m,500k`, whose last value holds for the directions after it.
fn of_direction(list: &str, direction: usize) -> &str {
    list.split([',', ':']).take(direction + 1).last().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_cap_on_what_the_job_does_paces_it() {
        let paced = |text: &str| {
            let pairs = text.split(' ').filter_map(|option| option.split_once('='));
            is_paced(&pairs.map(|(name, value)| (name.into(), value.into())).collect())
        };
        for text in ["rate_iops=100", "rw=write rate=1m", "rw=randrw rate=,500k", "rw=trim rate=0,1m"] {
            assert!(paced(text), "{text}");
        }
        for text in ["rw=read", "rate=0", "rate_min=1m", "rw=randread rate=,500k", "rw=write rate_iops=100,"] {
            assert!(!paced(text), "{text}");
        }
    }
}
