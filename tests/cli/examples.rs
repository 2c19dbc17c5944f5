//! Every file in `examples/` runs, made small.

use std::path::Path;

use crate::support::{BRIEF, Place, guest_kernel, has, is_root};

/// Points every knob and sysctl at a file of the test's own. The kernel may lack the real one, and
/// a test must not change it if not. Every guest boots the one kernel that there is.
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
        None if line.starts_with("kernel = ") => format!("kernel = \"{}\"\n", guest_kernel().unwrap_or_default()),
        None => format!("{line}\n"),
    };
    text.lines().map(line).collect()
}

/// The flags that make an example small, if it has this text. A flag is refused unless some workload takes its key.
const SMALL: &[(&str, &str)] = &[
    ("use = \"fileio\"", "--set fileio.size=1m"),
    ("use = \"metadata\"", "--set objects=10"),
    ("use = \"io500\"", "--set io500.size=8m --set io500.files=100"),
    ("use = \"oltp\"", "--set rows=300 --set clients=2"),
    ("use = \"fio\"", "--set fio.size=1m --set fio.offset_increment=1m"),
    ("rate = ", "--set rate=300"),
    ("cmd = \"redis-benchmark", "--set 'cmd=redis-benchmark -h 127.0.0.1 -p 16379 -t set -n 2000'"),
    ("cmd = \"wrk", "--set 'cmd=curl -sSf --noproxy 127.0.0.1 http://127.0.0.1:18080/'"),
];

/// Runs the examples that boot guests, or the others.
fn run_small(with_guests: bool, rounds: u32, more: &str) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples");
    let files = folder.read_dir().unwrap().flatten().map(|entry| entry.path());
    let texts = files
        .filter(|path| path.extension().is_some_and(|end| end == "toml"))
        .map(|path| std::fs::read_to_string(path).unwrap());
    let examples: Vec<String> = texts.filter(|text| text.contains("\nkernel = ") == with_guests).collect();
    assert!(!examples.is_empty());
    for text in examples {
        let place = Place::isolated();
        place.sh(&format!("ip link set lo up && cp -r '{}'/* .", folder.display())).expect(0);
        place.write("example.toml", with_stand_ins(&text, &place));
        let used = SMALL.iter().filter(|(sign, _)| text.contains(sign));
        let small = used.map(|(_, flags)| *flags).collect::<Vec<_>>().join(" ");
        let run = format!("cd data; abperf run ../example.toml {small} --rounds {rounds} {BRIEF} {more} -o ../results");
        place.with_ext4(&run).expect(0).says(&format!("{rounds} round"));
        place.assert_clean();
    }
}

#[test]
fn every_example_runs_small() {
    if is_root() && ["fio", "mariadbd", "redis-server", "nginx", "curl"].into_iter().all(has) {
        run_small(false, 2, "");
    }
}

#[test]
fn every_example_with_guests_runs_small() {
    if is_root() && guest_kernel().is_some() {
        run_small(true, 1, "--set server=sqlite");
    }
}
