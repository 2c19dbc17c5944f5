//! Every file in `examples/` runs, made small.

use std::path::Path;

use crate::support::{BRIEF, Place, has, is_root};

/// Points every knob and sysctl at a file of the test's own. The kernel may lack the real one, and
/// a test must not change it if not.
fn with_stand_ins(text: &str, place: &Place) -> String {
    let line = |line: &str| match line
        .split_once(" = ")
        .filter(|(key, _)| key.starts_with("knob.") || key.starts_with("sysctl."))
    {
        Some((key, value)) => {
            let name: String = key.chars().filter(char::is_ascii_alphanumeric).collect();
            place.write(&name, "0\n");
            format!("knob.\"{}\" = {value}\n", place.path(&name).display())
        }
        None => format!("{line}\n"),
    };
    text.lines().map(line).collect()
}

/// The flags that make each workload small. A flag is refused unless some workload takes its key.
const SMALL: &[(&str, &str)] = &[
    ("fileio", "--set size=8m"),
    ("io500", "--set size=8m --set files=100"),
    ("oltp", "--set rows=300 --set clients=2"),
    ("fio", "--set fio.size=1m --set fio.offset_increment=1m"),
];

#[test]
fn every_example_runs_small() {
    if !(is_root() && has("fio")) {
        return;
    }
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples");
    let files = folder.read_dir().unwrap().flatten().map(|entry| entry.path());
    let examples: Vec<_> = files.filter(|path| path.extension().is_some_and(|end| end == "toml")).collect();
    assert!(!examples.is_empty());
    for example in examples {
        let (place, text) = (Place::isolated(), std::fs::read_to_string(example).unwrap());
        place.sh(&format!("cp -r '{}'/* .", folder.display())).expect(0);
        place.write("example.toml", with_stand_ins(&text, &place));
        let used = SMALL.iter().filter(|(workload, _)| text.contains(&format!("use = \"{workload}\"")));
        let small = used.map(|(_, flags)| *flags).collect::<Vec<_>>().join(" ");
        let run = format!("cd data; abperf run ../example.toml {small} --rounds 2 {BRIEF} -o ../results");
        place.with_ext4(&run).expect(0).says("2 rounds");
        place.assert_clean();
    }
}
