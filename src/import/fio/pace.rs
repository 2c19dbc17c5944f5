//! Which of fio's options hold a job to a fixed rate.

use std::collections::BTreeMap;

/// Whether a job with these options is held to a fixed rate in any direction in which it does I/O.
pub fn is_paced(options: &BTreeMap<String, String>) -> bool {
    let is_set = |value: &str| value.contains(|c: char| matches!(c, '1'..='9' | '$'));
    let caps = |list: &String| directions(options).iter().any(|direction| is_set(of_direction(list, *direction)));
    ["rate", "rate_iops"].into_iter().filter_map(|name| options.get(name)).any(caps)
}

/// The directions of a job, as places in fio's lists: reads, writes and trims.
fn directions(options: &BTreeMap<String, String>) -> &'static [usize] {
    let mode = options.get("rw").or(options.get("readwrite")).and_then(|mode| mode.split(':').next());
    match mode.map(|mode| mode.trim_start_matches("rand")) {
        Some("read") => &[0],
        Some("write") => &[1],
        Some("trim") => &[2],
        Some("rw" | "readwrite") => &[0, 1],
        Some("trimwrite") => &[1, 2],
        _ => &[0, 1, 2],
    }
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
