//! Every file in `examples/` runs, made small.

use std::path::Path;

use crate::support::{BRIEF, Place, is_root};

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

#[test]
fn every_example_runs_small() {
    if !is_root() {
        return;
    }
    let examples: Vec<_> =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").read_dir().unwrap().flatten().collect();
    assert!(!examples.is_empty());
    for example in examples {
        let place = Place::isolated();
        place.write("example.toml", with_stand_ins(&std::fs::read_to_string(example.path()).unwrap(), &place));
        let run = format!("cd data; abperf run ../example.toml --set size=8m --rounds 2 {BRIEF} -o ../results");
        place.with_ext4(&run).expect(0).says("2 rounds");
        place.assert_clean();
    }
}
