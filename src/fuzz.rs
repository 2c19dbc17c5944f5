//! Damages sample files at random, and checks that reading and reporting them never panics or hangs.
//!
//! The tests try a few cases of each sample. `ABPERF_FUZZ_SECONDS` goes on for that long, `ABPERF_FUZZ_SEED` chooses
//! other cases, and `ABPERF_FUZZ_SAMPLES` names a folder of more samples.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::import::{self, Columns};
use crate::plan::{Draft, Flags, Origin, Plan, Secrets};
use crate::report::{self, Format};
use crate::worker;

const CASES_OF_EACH: usize = 5;
const LARGEST_SAMPLE: u64 = 300_000;
/// A case that takes this long has hung, since cases take milliseconds.
const HUNG: Duration = Duration::from_secs(60);
const NUMBERS: &[&str] = &[
    "0",
    "0.0",
    "-1",
    "1e308",
    "1e-320",
    "nan",
    "inf",
    "null",
    "",
    "1,5",
    "1.2.3",
    "4294967296",
    "9007199254740993",
    "18446744073709551615",
    "18446744073709551616",
    "99999999999999999999999999999999999999999",
    "0.000000000001",
];
const PIECES: &[&str] = &[
    "\n",
    "\r",
    "\t",
    " ",
    "\"",
    "'",
    "\\",
    ",",
    ";",
    ":",
    "=",
    "[",
    "]",
    "{",
    "}",
    "(",
    ")",
    "/",
    "%",
    "#",
    "$",
    "${",
    "-",
    ".",
    "k",
    "é",
    "\u{A0}",
    "\u{FEFF}",
    "\0",
    "\x1B[",
    "𝟙",
    "password=",
    "://",
];

fn samples(folder: &Path, found: &mut Vec<PathBuf>) {
    let mut paths: Vec<PathBuf> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    for path in paths {
        if path.is_dir() {
            samples(&path, found);
        } else if (1..=LARGEST_SAMPLE).contains(&path.metadata().unwrap().len()) {
            found.push(path);
        }
    }
}

/// Damages `bytes` in one place: it changes a number, a line or a few bytes, or inserts a piece of `other`.
fn damage(bytes: &mut Vec<u8>, other: &[u8], rng: &mut Xoshiro256PlusPlus) {
    let at = rng.random_range(0..=bytes.len());
    let next =
        |from: usize, is: fn(&u8) -> bool| bytes[from..].iter().position(is).map_or(bytes.len(), |far| from + far);
    let line = next(at, |byte| *byte == b'\n');
    let line = line..next((line + 1).min(bytes.len()), |byte| *byte == b'\n');
    let digit = next(at, u8::is_ascii_digit);
    let number = digit..next(digit, |byte| !byte.is_ascii_digit() && *byte != b'.');
    let few = at..bytes.len().min(at + rng.random_range(0..12));
    let (range, put) = match rng.random_range(0..12) {
        0..4 => (number, NUMBERS.choose(rng).unwrap().as_bytes().to_vec()),
        4 | 5 => (few, PIECES.choose(rng).unwrap().as_bytes().to_vec()),
        6 => (few, vec![rng.random()]),
        7 => (line, Vec::new()),
        8 => (line.clone(), bytes[line].repeat(rng.random_range(2..5))),
        9 => (at..at, bytes[line].to_vec()),
        10 => (at..bytes.len(), Vec::new()),
        _ => {
            let from = rng.random_range(0..other.len());
            (few, other[from..other.len().min(from + rng.random_range(1..2000))].to_vec())
        }
    };
    bytes.splice(range, put);
}

/// Reads a tool's output, and compares it with the sample that it was made from. Says whether it was accepted.
fn try_results(file: &Path, sample: &Path, format: Format) -> bool {
    let columns = Columns::default();
    let reading = import::read(file, &columns, &crate::worker::catalogue())
        .and_then(|reading| report::render_reading(&reading.scrubbed(), format));
    for sides in [&[file.to_owned()][..], &[sample.to_owned(), file.to_owned()]] {
        if let Ok(record) = import::gather(sides, &columns, &crate::worker::catalogue(), &[]) {
            report::render(&record, format, None).unwrap();
        }
    }
    reading.is_ok()
}

fn try_plan(mut draft: Draft, flags: &Flags) -> anyhow::Result<()> {
    let catalogue = worker::catalogue();
    draft.apply(flags, &catalogue)?;
    let plan = Plan { origin: Some(Origin::of_this_process(Some(&draft.text), None)), ..draft.resolve(&catalogue)? };
    Secrets::of(&plan).scrub_plan(&plan);
    Ok(())
}

fn try_file(file: &Path, sample: &Path, format: Format) -> bool {
    match sample.extension().and_then(|extension| extension.to_str()) {
        Some("toml") => Draft::read(file).and_then(|draft| try_plan(draft, &Flags::default())).is_ok(),
        Some("fio") => {
            let flags = Flags { set: vec![format!("job={}", file.display())], ..Flags::default() };
            try_plan(Draft::of_workload("fio"), &flags).is_ok()
        }
        _ => try_results(file, sample, format),
    }
}

fn setting(name: &str) -> Option<u64> {
    Some(std::env::var(name).ok()?.parse().unwrap())
}

/// Sends the sample of each case before it tries it. Returns how many cases there were, and how many were accepted.
fn fuzz(file: &Path, started: &mpsc::Sender<PathBuf>) -> (usize, usize) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let more = std::env::var_os("ABPERF_FUZZ_SAMPLES").map(PathBuf::from);
    let (mut results, mut plans) = (Vec::new(), Vec::new());
    [root.join("tests/data")].into_iter().chain(more).for_each(|folder| samples(&folder, &mut results));
    samples(&root.join("examples"), &mut plans);

    let mut rng = Xoshiro256PlusPlus::seed_from_u64(setting("ABPERF_FUZZ_SEED").unwrap_or(1));
    let end = setting("ABPERF_FUZZ_SECONDS").map(|seconds| Instant::now() + Duration::from_secs(seconds));
    let (mut cases, mut accepted) = (0, 0);
    while end.map_or(cases < CASES_OF_EACH * results.len(), |end| Instant::now() < end) {
        let kin = if rng.random_ratio(1, 4) { &plans } else { &results };
        let sample = kin.choose(&mut rng).unwrap();
        let mut bytes = std::fs::read(sample).unwrap();
        let other = std::fs::read(kin.choose(&mut rng).unwrap()).unwrap();
        for _ in 0..*[1, 1, 2, 4, 16].choose(&mut rng).unwrap() {
            damage(&mut bytes, &other, &mut rng);
        }
        std::fs::write(file, bytes).unwrap();
        started.send(sample.clone()).unwrap();
        let format =
            [Format::Text, Format::Markdown, Format::Json, Format::Csv, Format::Html, Format::Mail, Format::Benchfmt]
                [cases % 7];
        accepted += usize::from(try_file(file, sample, format));
        cases += 1;
    }
    (cases, accepted)
}

#[test]
fn no_damaged_file_panics_or_hangs() {
    let folder = tempfile::tempdir().unwrap();
    let (file, (started, starts)) = (folder.path().join("case"), mpsc::channel());
    let fuzzer = std::thread::spawn(move || fuzz(&file, &started));
    let mut sample = PathBuf::new();
    let outcome = loop {
        match starts.recv_timeout(HUNG) {
            Ok(next) => sample = next,
            Err(RecvTimeoutError::Timeout) => break Err("hangs"),
            Err(RecvTimeoutError::Disconnected) => break fuzzer.join().map_err(|_| "panics"),
        }
    };
    match outcome {
        Ok((cases, accepted)) => {
            println!("{cases} cases, of which {accepted} were accepted");
            assert!(0 < accepted && accepted < cases, "the damage must be neither always harmless nor always fatal");
        }
        Err(fault) => panic!("{}/case, made from {}, {fault}", folder.keep().display(), sample.display()),
    }
}
