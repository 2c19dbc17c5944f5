//! Reads the options that fio echoes in its JSON. An option that was given twice appears twice under one key, and
//! `serde_json::Value` would keep only the last.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;

use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, de};
use serde_json::Value;

use crate::import::fio::FioEntry;

/// Every job gets a copy of the global options, and all the copies together may have this many bytes.
const MOST_BYTES: usize = 64 << 20;

/// Each option's values, in the order in which they were given.
type GivenOptions = BTreeMap<String, Vec<String>>;

#[derive(Deserialize)]
struct EchoedDocument {
    #[serde(rename = "global options", default)]
    global: OptionLists,
    #[serde(alias = "client_stats", default)]
    jobs: Vec<EchoedEntry>,
}

#[derive(Deserialize)]
struct EchoedEntry {
    #[serde(rename = "job options", default)]
    options: OptionLists,
}

/// One list of options, or the list of each server that a newer client prints.
#[derive(Default)]
struct OptionLists(Vec<GivenOptions>);

impl<'de> Deserialize<'de> for OptionLists {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for OptionLists {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list of options")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        let mut given = GivenOptions::new();
        while let Some((name, value)) = map.next_entry::<String, Value>()? {
            given
                .entry(name)
                .or_default()
                .push(value.as_str().map_or_else(|| value.to_string(), |text| text.trim().into()));
        }
        Ok(Self(vec![given]))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut lists: A) -> Result<Self, A::Error> {
        while let Some(Self(more)) = lists.next_element()? {
            self.0.extend(more);
        }
        Ok(self)
    }
}

/// Gives each of a document's entries its options, with those that it inherits.
pub(super) fn give_options(text: &str, jobs: &mut [FioEntry]) -> Result<(), String> {
    let document: EchoedDocument =
        serde_json::from_str(text).map_err(|_| "fio's JSON has no list of jobs and their options")?;
    let mut globals: HashMap<Option<String>, GivenOptions> = HashMap::new();
    let has_servers = jobs.iter().any(|job| job.host.is_some());
    for mut given in document.global.0 {
        let mut host = None;
        if has_servers {
            given.remove("port");
            host = given.remove("hostname").and_then(|mut names| names.pop());
        }
        let global = globals.entry(host).or_default();
        given.into_iter().for_each(|(name, values)| global.entry(name).or_default().extend(values));
    }
    globals.values_mut().flat_map(GivenOptions::values_mut).for_each(without_repeats);

    let mut copied = 0;
    for (job, entry) in jobs.iter_mut().zip(document.jobs) {
        for (name, values) in globals.get(&job.host).or(globals.get(&None)).into_iter().flatten() {
            copied += values.iter().map(|value| name.len() + value.len() + size_of::<String>()).sum::<usize>();
            if copied > MOST_BYTES {
                return Err("fio's JSON has too many jobs and global options".into());
            }
            inherit(job, name, values);
        }
        for (name, values) in entry.options.0.into_iter().next().unwrap_or_default() {
            set(job, name, values);
        }
    }
    Ok(())
}

/// Removes repeated values, since a client with several servers prints all the global options again for each.
fn without_repeats(values: &mut Vec<String>) {
    let mut seen = HashSet::new();
    values.reverse();
    values.retain(|value| seen.insert(value.clone()));
    values.reverse();
}

fn inherit(job: &mut FioEntry, name: &str, values: &[String]) {
    set(job, name.into(), values.to_vec());
    if values.len() > 1 && name != "filename" {
        job.ambiguous.insert(name.into(), values.join(", "));
    }
}

/// Each `filename` adds files to a job. Of any other option, the last value holds.
fn set(job: &mut FioEntry, name: String, mut values: Vec<String>) {
    job.ambiguous.remove(&name);
    let value = if name == "filename" {
        job.options.remove(&name).into_iter().chain(values).collect::<Vec<_>>().join(":")
    } else {
        values.pop().unwrap_or_default()
    };
    job.options.insert(name, value);
}
