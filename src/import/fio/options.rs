//! What a job's options mean for a comparison, and one spelling for each of their values.

use std::collections::{BTreeMap, BTreeSet};

use super::{FioEntry, FioOptions, SYNCHRONOUS_ENGINES};
use crate::import::{Reading, Run};
use crate::units::{parse_duration, spell_size};

const MOST_NOTES: usize = 16;
/// Options that say where a job ran.
const PLACES: &[&str] = &["filename", "directory", "filename_format", "opendir"];
/// Options that only name a job, order it or say how to report it. Options that start with `log_` count as these too.
const COSMETIC: &[&str] = &[
    "name",
    "description",
    "randseed",
    "stonewall",
    "new_group",
    "percentile_list",
    "clat_percentiles",
    "lat_percentiles",
    "slat_percentiles",
    "significant_figures",
    "unit_base",
    "unified_rw_reporting",
    "per_job_logs",
    "write_bw_log",
    "write_hist_log",
    "write_iolog",
    "write_iops_log",
    "write_lat_log",
];
/// Options that change the work itself: what the operations are, their size, their number and their rate.
const AMOUNTS: &[&str] = &[
    "rw",
    "rwmixread",
    "rwmixwrite",
    "percentage_random",
    "read_iolog",
    "bs",
    "bsrange",
    "bssplit",
    "size",
    "io_size",
    "filesize",
    "fill_device",
    "number_ios",
    "loops",
    "runtime",
    "time_based",
    "rate",
    "rate_iops",
    "rate_process",
    "thinktime",
    "thinktime_blocks",
    "thinktime_iotime",
];

/// The directions in which a job does I/O, as indexes into fio's lists of reads, writes and trims.
pub(super) fn directions(options: &FioOptions) -> &'static [usize] {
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

/// A size as fio reads it: `4k` is 4,096 and `4KiB` is 4,000, and `kb_base=1000` swaps the two.
pub(super) fn size(text: &str, options: &FioOptions) -> Option<u64> {
    let text = text.to_ascii_lowercase();
    let (digits, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let unit = unit.strip_suffix('b').unwrap_or(unit);
    let prefix = unit.strip_suffix('i').unwrap_or(unit);
    let power = ["", "k", "m", "g", "t", "p"].iter().position(|known| *known == prefix)?;
    let is_swapped = options.get("kb_base").is_some_and(|base| base == "1000");
    let base: u64 = if (prefix == unit) == is_swapped { 1000 } else { 1024 };
    digits.parse::<u64>().ok()?.checked_mul(base.pow(power as u32))
}

/// One spelling for a value, so that `4k` and `4096`, or `60` and `1m`, do not tell two runs apart.
fn spelled(name: &str, value: &str, options: &FioOptions) -> String {
    let usual = match (name, value) {
        (name, _) if PLACES.contains(&name) => None,
        (_, "") => Some("1".into()),
        ("rw", "readwrite") => Some("rw".into()),
        ("bs" | "size" | "io_size" | "filesize" | "rate", _) => size(value, options).map(spell_size),
        ("runtime" | "ramp_time", _) => parse_duration(value).ok().map(|time| time.as_secs_f64().to_string()),
        _ => None,
    };
    usual.unwrap_or_else(|| value.into())
}

/// Gives `run` the options of the entries that it adds up. If they differ in an option, the run gets all its values.
pub(super) fn describe(run: &mut Run, jobs: &[&FioEntry], reading: &mut Reading) {
    let mut all: BTreeMap<(&str, bool), BTreeSet<String>> = BTreeMap::new();
    for job in jobs {
        let engine = job.options.get("ioengine").map_or("psync", String::as_str);
        for (name, value) in &job.options {
            let doubt = job.ambiguous.get(name);
            let mut value = doubt.cloned().unwrap_or_else(|| spelled(name, value, &job.options));
            let is_shallow = SYNCHRONOUS_ENGINES.contains(&engine) && !job.ambiguous.contains_key("ioengine");
            if name == "iodepth" && value != "1" && is_shallow {
                if reading.notes.len() < MOST_NOTES {
                    reading.note(format!("{engine} ignores iodepth={value}: the depth was 1"));
                }
                value = "1".into();
            }
            all.entry((name, doubt.is_some())).or_default().insert(value);
        }
    }
    for ((option, is_doubtful), values) in all {
        let name = if is_doubtful { format!("global {option}") } else { option.into() };
        let value = Some(Vec::from_iter(values).join(", "));
        match option {
            _ if COSMETIC.contains(&option) || option.starts_with("log_") => {}
            _ if PLACES.contains(&option) => run.fact(&name, value),
            _ if AMOUNTS.contains(&option) => run.amount(&name, value),
            _ => run.param(&name, value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_means_what_it_means_to_fio() {
        let swapped = FioOptions::from([("kb_base".into(), "1000".into())]);
        for (text, usual, other) in [("4k", 4096, 4000), ("4KB", 4096, 4000), ("4KiB", 4000, 4096), ("512b", 512, 512)]
        {
            assert_eq!((size(text, &FioOptions::new()), size(text, &swapped)), (Some(usual), Some(other)), "{text}");
        }
        for text in ["", "k", "50%", "813z", "4k,8k", "99999999999p"] {
            assert_eq!(size(text, &swapped), None, "{text}");
        }
    }
}
