//! What set the variants apart, whether it was meant to or not.

use std::collections::{BTreeSet, HashSet};

use crate::plan::{Keys, Secrets};
use crate::record::{self, Record};

/// For a key, the facts that it is meant to change. A name that ends in a dot, a slash or a space
/// stands for all that start with it.
const EFFECTS: &[(&str, &[&str])] = &[
    ("fs", &["filesystem", "device"]),
    ("dir", &["filesystem", "device", "device node", "program "]),
    ("device", &["device", "device node"]),
    ("mount", &["mount options"]),
    ("mkfs", &["format"]),
    ("capacity", &["format", "mount options"]),
    ("preload", &["allocator", "library "]),
    ("env.LD_", &["allocator", "libc", "library "]),
    ("env.PATH", &["program "]),
    ("numa", &["cpus", "memory policy"]),
    ("cgroup.", &["cgroup.", "cpus"]),
    ("queue.scheduler", &["queue.iosched/"]),
    ("cmd", &["program ", "tool."]),
    ("launcher", &["program ", "ranks", "kernel on ", "command line on ", "tool."]),
    ("server", &["program ", "library ", "db.version", "db.server_version"]),
    ("basedir", &["program ", "library ", "libc", "db.version", "db.server_version", "db.basedir", "db.plugin_dir"]),
    (
        "url",
        &["db.version", "db.server_version", "db.port", "db.hostname", "db.datadir", "db.socket", "db.data_directory"],
    ),
    ("engine", &["library ", "db.innodb_buffer_pool_"]),
    (
        "clients",
        &["db.max_connections", "db.open_files_limit", "db.back_log", "db.host_cache_size", "db.shared_memory_"],
    ),
    ("cache", &["db.innodb_buffer_pool_", "db.rocksdb_block_cache_size", "db.shared_", "db.wal_buffers", "db.cache_"]),
    ("rows", &["db.innodb_buffer_pool_", "db.rocksdb_block_cache_size", "db.shared_", "db.wal_buffers", "db.cache_"]),
    ("db.innodb_buffer_pool_size", &["db.innodb_buffer_pool_"]),
    ("db.shared_buffers", &["db.shared_memory_", "db.wal_buffers"]),
    ("db.cache_size", &["db.cache_spill"]),
    ("job", &["fio."]),
    ("kernel", BOOTED),
    ("modules", BOOTED),
    ("reboot", BOOTED),
    ("cmdline", &["command line", "cpu flags", "mitigation."]),
    ("memory", &["memory"]),
    ("vcpus", &["cpus", "cpus online", "numa."]),
    ("revision", BOOTED),
    ("revision", CONTENTS),
    ("fio.", &["fio."]),
    ("fio.exec_", CONTENTS),
];
const BOOTED: &[&str] = &["kernel", "kernel image", "sysctl.kernel.osrelease", "sysctl.kernel.version"];
/// The keys that choose a program, and the facts that one program may have and another lack.
const PROGRAMS: &[&str] = &["cmd", "server", "basedir", "engine"];
const CONTENTS: &[&str] = &["program ", "library ", "file ", "libc", "allocator", "db."];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Difference {
    pub fact: String,
    /// For each variant; absent where it has no such fact.
    pub values: Vec<Option<String>>,
    pub intended: bool,
}

fn is_named(name: &str, pattern: &str) -> bool {
    if pattern.ends_with(['.', '/', ' ', '_']) { name.starts_with(pattern) } else { name == pattern }
}

impl Difference {
    /// Whether it only says that another command runs other things.
    pub fn is_obvious(&self) -> bool {
        self.intended && self.values.contains(&None) && CONTENTS.iter().any(|pattern| is_named(&self.fact, pattern))
    }
}

/// One point's keys and facts.
struct Seen<'a> {
    record: &'a Record,
    point: usize,
}

impl<'a> Seen<'a> {
    fn keys(&self, variant: usize) -> &'a Keys {
        &self.record.plan.points[self.point].keys[variant]
    }

    fn fact(&self, variant: usize, name: &str) -> Option<&'a str> {
        record::fact(&self.record.facts, self.record.points[self.point].variants[variant].facts.as_ref()?, name)
    }

    /// The variants whose facts were taken.
    fn with_facts(&self) -> Vec<usize> {
        let variants = &self.record.points[self.point].variants;
        (0..variants.len()).filter(|variant| variants[*variant].facts.is_some()).collect()
    }

    /// The facts that could differ, without those that changed from round to round.
    fn steady_facts(&self) -> BTreeSet<&'a str> {
        let variants = &self.record.points[self.point].variants;
        let names = variants.iter().flat_map(|variant| variant.facts.iter().flatten()).map(|(name, _)| name.as_str());
        names.filter(|name| variants.iter().all(|variant| !variant.changed.contains_key(*name))).collect()
    }

    /// A key whose value is hidden may differ too.
    fn differing_keys(&self, variants: &[usize]) -> BTreeSet<&'a str> {
        let given = variants.iter().flat_map(|variant| self.record.plan.variants[*variant].keys.iter());
        let differs = |name: &str| {
            variants.iter().any(|variant| self.keys(*variant).get(name) != self.keys(variants[0]).get(name))
        };
        given
            .filter(|(name, value)| differs(name) || Secrets::has_hidden(&value.to_string()))
            .map(|(name, _)| name)
            .collect()
    }

    /// Whether two variants differ in a fact, other than because one lacks what the fact is about.
    fn differ(&self, one: usize, other: usize, name: &str) -> bool {
        let about = match name {
            "mount options" | "format" => self.fact(one, "filesystem") == self.fact(other, "filesystem"),
            _ if name.starts_with("queue.") || name == "device node" => {
                [one, other].iter().all(|v| self.fact(*v, "device").is_some())
            }
            _ => true,
        };
        about && self.fact(one, name) != self.fact(other, name)
    }

    fn differences(&self) -> Vec<Difference> {
        let all: Vec<usize> = (0..self.record.plan.variants.len()).collect();
        let (keys, with_facts) = (self.differing_keys(&all), self.with_facts());
        let asked = |name: &&str| {
            // A variant that leaves a setting alone has whatever is in force. Another machine is never only the change.
            let value =
                |v: &usize| self.keys(*v).get(name).map(ToString::to_string).or(self.fact(*v, name).map(str::to_owned));
            Difference { fact: (*name).into(), values: all.iter().map(value).collect(), intended: *name != "host" }
        };
        let mut differences: Vec<Difference> = keys.iter().map(asked).collect();

        for name in self.steady_facts().into_iter().filter(|name| !keys.contains(name)) {
            let varies = with_facts.iter().any(|variant| self.fact(*variant, name) != self.fact(with_facts[0], name));
            if varies && with_facts.iter().any(|one| with_facts.iter().any(|other| self.differ(*one, *other, name))) {
                let values: Vec<_> = all.iter().map(|variant| self.fact(*variant, name).map(str::to_owned)).collect();
                let effects = EFFECTS
                    .iter()
                    .filter(|(key, _)| keys.iter().any(|own| is_named(own, key)))
                    .flat_map(|(_, facts)| *facts);
                let is_other_command = PROGRAMS.iter().any(|key| keys.contains(key))
                    && values.contains(&None)
                    && CONTENTS.iter().any(|own| is_named(name, own));
                // A knob may be a fact under another name too.
                let is_knob = differences.iter().any(|known| known.fact.starts_with("knob.") && known.values == values);
                let intended = is_other_command || is_knob || effects.into_iter().any(|effect| is_named(name, effect));
                differences.push(Difference { fact: name.into(), values, intended });
            }
        }
        differences
    }

    /// The command, with each program and input file in it replaced by its content.
    fn command(&self, variant: usize) -> Vec<&'a str> {
        let content = |word: &'a str| {
            let program = format!("program {}", word.rsplit('/').next().unwrap_or(word));
            self.fact(variant, &format!("file {}", word.trim_start_matches("./")))
                .or(self.fact(variant, &program))
                .unwrap_or(word)
        };
        self.keys(variant).text("cmd").split_whitespace().map(content).collect()
    }

    /// The keys in which two variants were asked to differ, if nothing differs in force.
    fn identical(&self, one: usize, other: usize, steady: &BTreeSet<&'a str>) -> Option<Vec<&'a str>> {
        let keys = self.differing_keys(&[one, other]);
        let is_visible = |key: &&str| {
            let shown = |name: &str| {
                [one, other].iter().all(|v| self.fact(*v, name).is_some_and(|value| !Secrets::has_hidden(value)))
            };
            match *key {
                "mount" => shown("mount options"),
                "preload" => shown("allocator"),
                "numa" => shown("memory policy"),
                "cmd" => self.command(one) == self.command(other) && !Secrets::has_hidden(self.keys(one).text("cmd")),
                "setup" | "teardown" | "check" => true,
                "kernel" => shown("kernel image"),
                name => name != "device" && shown(name),
            }
        };
        let is_renamed =
            |name: &str| keys.contains("cmd") && (name.starts_with("program ") || name.starts_with("file "));
        let contents = |variant| {
            BTreeSet::from_iter(
                steady.iter().filter(|name| is_renamed(name)).filter_map(|name| self.fact(variant, name)),
            )
        };
        let alike = || steady.iter().all(|name| is_renamed(name) || self.fact(one, name) == self.fact(other, name));
        // What a setup changes may be beyond the facts, and then its check is the proof.
        let is_checked = keys.contains("setup") && [one, other].iter().any(|v| self.keys(*v).get("check").is_some());
        let changes_something = !is_checked && keys.iter().any(|key| !["teardown", "check"].contains(key));
        (changes_something && keys.iter().all(is_visible) && alike() && contents(one) == contents(other))
            .then(|| keys.into_iter().collect())
    }
}

/// The intended differences, and then the others.
pub fn differences(record: &Record) -> Vec<Difference> {
    let mut seen = HashSet::new();
    let each = (0..record.points.len()).flat_map(|point| Seen { record, point }.differences());
    let mut differences: Vec<Difference> = each.filter(|difference| seen.insert(difference.clone())).collect();
    differences.sort_by_key(|difference| !difference.intended);
    differences
}

/// A variant that was asked to differ from an earlier one, and did not.
pub struct Twin<'a> {
    pub variant: usize,
    pub earlier: usize,
    /// The keys that were to set them apart.
    pub keys: Vec<&'a str>,
}

/// For each variant of a point, the first earlier one that it is identical to.
pub fn twins(record: &Record, point: usize) -> Vec<Option<Twin<'_>>> {
    let mut twins: Vec<_> = record.plan.variants.iter().map(|_| None).collect();
    if record.plan.is_imported() {
        return twins;
    }
    let seen = Seen { record, point };
    let (with_facts, steady) = (seen.with_facts(), seen.steady_facts());
    for (place, &variant) in with_facts.iter().enumerate() {
        let twin = |&earlier: &usize| Some(Twin { variant, earlier, keys: seen.identical(earlier, variant, &steady)? });
        twins[variant] = with_facts[..place].iter().find_map(twin);
    }
    twins
}
