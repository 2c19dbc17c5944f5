//! The lines that open a run, which give four of each job's options.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::Result;

use crate::import::fio::{ALL_CLIENTS, FioEntry, FioOptions, options};
use crate::import::scan::Span;
use crate::units::{parse_size, spell_size};

/// When several sections of a job file share an entry, it keeps at most this many values of one option.
const MOST_VALUES: usize = 16;

/// Each option's values.
type Values = BTreeMap<String, BTreeSet<String>>;

/// For each group, the options of each of its sections, by the section's name.
#[derive(Default)]
pub(super) struct Headers<'a>(HashMap<u64, BTreeMap<&'a str, Values>>);

impl<'a> Headers<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Reads `0): rw=read, bs=(R) 4096B-4096B, (W) ..., ioengine=libaio, iodepth=16`.
    pub fn add(&mut self, name: &'a str, text: Span) -> Result<()> {
        let field = |name: &str| Some((name.to_owned(), text.after(&format!(" {name}="))?.until(",").excerpt()));
        let mut options: FioOptions = ["rw", "ioengine", "iodepth"].into_iter().filter_map(field).collect();
        if let Some(sizes) = text.after(" bs=") {
            options.insert("bs".into(), block_sizes(sizes.until(", ioengine="), options::directions(&options)));
        }
        let values = self.0.entry(text.until(")").count()?).or_default().entry(name).or_default();
        options.into_iter().for_each(|(name, value)| merge(values, name, value));
        Ok(())
    }

    /// With `group_reporting`, one entry stands for all the sections of its group, under the first one's name.
    pub fn give_options(&self, jobs: &mut [FioEntry]) {
        let mut names: HashMap<u64, HashSet<String>> = HashMap::new();
        for job in jobs.iter().filter(|job| job.name != ALL_CLIENTS) {
            names.entry(job.group).or_default().insert(job.name.clone());
        }
        let wholes: HashMap<u64, Values> = self.0.iter().map(|(group, sections)| (*group, whole(sections))).collect();
        for job in jobs {
            let is_group = job.members > Some(1) && names.get(&job.group).is_some_and(|names| names.len() == 1);
            let own = self.0.get(&job.group).and_then(|sections| sections.get(job.name.as_str()));
            let values = if is_group { wholes.get(&job.group) } else { own };
            for (name, values) in values.into_iter().flatten() {
                job.options.insert(name.clone(), Vec::from_iter(values.iter().cloned()).join(", "));
            }
        }
    }
}

fn merge(all: &mut Values, name: String, value: String) {
    let values = all.entry(name).or_default();
    if values.len() < MOST_VALUES {
        values.insert(value);
    }
}

fn whole(sections: &BTreeMap<&str, Values>) -> Values {
    let mut all = Values::new();
    for (name, values) in sections.values().flatten() {
        values.iter().for_each(|value| merge(&mut all, name.clone(), value.clone()));
    }
    all
}

/// The sizes for the directions in use, from `(R) 4096B-4096B, (W) 64.0KiB-64.0KiB` or 2.x's `4K-4K/64K-64K`.
fn block_sizes(text: Span, directions: &[usize]) -> String {
    let ranges: Vec<Span> = text.parts(if text.starts_with('(') { "," } else { "/" }).take(3).collect();
    // With `bs_is_seq_rand`, the two sizes are for sequential and for random I/O.
    let places = if text.contains("seq") { &[0, 1] } else { directions };
    let mut sizes: Vec<String> = places.iter().filter_map(|place| ranges.get(*place)).map(|own| range(*own)).collect();
    sizes.dedup();
    sizes.join(",")
}

fn range(text: Span) -> String {
    let text = text.after(")").unwrap_or(text);
    // A decimal prefix, as in `1049kB`, is not one of abperf's.
    let is_decimal = |size: &Span| ["kB", "MB", "GB"].iter().any(|unit| size.ends_with(unit));
    let spell = |size: Span| parse_size(&size).ok().filter(|_| !is_decimal(&size)).map_or(size.excerpt(), spell_size);
    let mut ends: Vec<String> = text.parts("-").take(2).map(spell).collect();
    ends.dedup();
    ends.join("-")
}
