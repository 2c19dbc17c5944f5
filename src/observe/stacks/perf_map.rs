//! The names of generated code, which a JVM, Node or Python writes to `/tmp/perf-PID.map`.

use std::collections::BTreeMap;
use std::io::Read;
use std::time::SystemTime;

const MOST_BYTES: u64 = 256 << 20;

/// Each function's end and name, by its start.
#[derive(Default)]
pub struct PerfMap(BTreeMap<u64, (u64, String)>);

impl PerfMap {
    /// A file that was not written `since` the profile began is of an earlier process with the same id.
    pub fn of(process: u32, since: SystemTime) -> Self {
        let path = format!("/tmp/perf-{process}.map");
        let is_fresh = |own: std::fs::Metadata| own.is_file() && own.modified().is_ok_and(|written| written >= since);
        let mut bytes = Vec::new();
        if std::fs::symlink_metadata(&path).is_ok_and(is_fresh) {
            // Without the file, the code only has no names.
            let _ = std::fs::File::open(path).and_then(|file| file.take(MOST_BYTES).read_to_end(&mut bytes));
        }
        Self::parse(&String::from_utf8_lossy(&bytes))
    }

    fn parse(text: &str) -> Self {
        let entry = |line: &str| {
            let mut words = line.splitn(3, ' ');
            let mut number = || u64::from_str_radix(words.next()?.trim_start_matches("0x"), 16).ok();
            let (start, size) = (number()?, number()?);
            Some((start, (start.checked_add(size)?, function(words.next()?).to_owned())))
        };
        Self(text.lines().filter_map(entry).collect())
    }

    pub fn name(&self, address: u64) -> Option<&str> {
        self.0.range(..=address).next_back().filter(|(_, (end, _))| address < *end).map(|(_, (_, name))| name.as_str())
    }
}

/// A function's name without its file and its tier of compilation, in which two variants may well differ.
fn function(entry: &str) -> &str {
    let of_node = ["JS:", "LazyCompile:", "Function:"].iter().find_map(|start| entry.strip_prefix(start));
    let of_node =
        of_node.map(|rest| rest.trim_start_matches(['*', '~', '^', '+', '\'']).split(' ').next().unwrap_or(rest));
    let of_python = || entry.strip_prefix("py::")?.split(':').next();
    let of_java = || entry.split_once('(')?.0.rsplit(' ').next().filter(|name| name.contains('.'));
    of_node.or_else(of_python).or_else(of_java).map_or(entry, |name| if name.is_empty() { "(anonymous)" } else { name })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_runtimes_names_lose_their_files_and_tiers() {
        let map = PerfMap::parse(
            "10 8 JS:*fib /a/b.js:1:13\n0x20 0x08 int a.B.run(int, long)\n30 8 py::work:/a/b.py\n40 8 Interpreter\nnot one",
        );
        let names = [0x17, 0x20, 0x30, 0x40, 0x18].map(|address| map.name(address));
        assert_eq!(names, [Some("fib"), Some("a.B.run"), Some("work"), Some("Interpreter"), None]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_name_is_always_part_of_the_file(text in "([0-9a-f]{1,17} [0-9a-f]{1,17} (JS:|py::)?[a-z][ -~é]{0,8}\n){0,6}", address: u64) {
            prop_assert!(PerfMap::parse(&text).name(address).is_none_or(|name| text.contains(name)));
        }
    }
}
