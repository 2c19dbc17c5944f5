//! What a trial was seen to run and read.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Hashes, ProcessView};
use crate::record::Facts;

const ALLOCATORS: &[&str] = &["malloc", "hoard", "scudo"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inspection {
    /// The programs that did the work, busiest first.
    pub principals: Vec<ProcessView>,
    /// Every program that the trial ran, and every library that those programs mapped.
    pub programs: BTreeSet<String>,
    pub libraries: BTreeSet<String>,
    /// The files that the command named and did not change. A file inside the command's directory has a relative path.
    pub inputs: BTreeSet<String>,
}

impl Inspection {
    /// Describes a trial in which one program does all the work.
    pub fn of_one(view: &ProcessView) -> Self {
        let libraries = view.code.iter().filter(|file| **file != view.program).cloned().collect();
        Self {
            principals: vec![view.clone()],
            programs: [view.program.clone()].into(),
            libraries,
            inputs: BTreeSet::new(),
        }
    }

    /// The content of each program, library and input file, with the C library and the allocator by those names.
    pub fn contents(&self, dir: &Path, hashes: &mut Hashes) -> Facts {
        let base = |path: &str| path.rsplit('/').next().unwrap_or(path).to_owned();
        let mut facts = Facts::new();
        let mut add = |name: String, prefix: &str, path: &Path| {
            if let Some(hash) = hashes.of(path) {
                // Two files may share a name.
                let value = facts.entry(name).or_default();
                *value = format!("{value} {prefix} {hash}").split_whitespace().collect::<Vec<_>>().join(" ");
            }
        };
        for program in &self.programs {
            // abperf's own file may have been replaced by a build since it started.
            let is_own = std::fs::read_link("/proc/self/exe").is_ok_and(|own| own == Path::new(program));
            let (name, path) =
                if is_own { ("abperf".into(), "/proc/self/exe") } else { (base(program), program.as_str()) };
            add(format!("program {name}"), "", path.as_ref());
        }
        for library in &self.libraries {
            match base(library) {
                name if ["libc.so", "libc-", "ld-musl"].iter().any(|libc| name.starts_with(libc)) => {
                    add("libc".into(), &name, library.as_ref())
                }
                // Abseil's library of that name serves only Abseil.
                name if ALLOCATORS.iter().any(|word| name.contains(word)) && !name.starts_with("libabsl") => {
                    add("allocator".into(), &name, library.as_ref())
                }
                name => add(format!("library {name}"), "", library.as_ref()),
            }
        }
        self.inputs.iter().for_each(|input| add(format!("file {input}"), "", &dir.join(input)));
        if !self.programs.is_empty() {
            facts.entry("allocator".into()).or_insert_with(|| "libc's, or built in".into());
        }
        facts
    }
}
