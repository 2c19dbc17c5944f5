//! Help, dry runs and experiment files.

use crate::support::{BRIEF, Place, has};

#[test]
fn a_dry_run_shows_cells_and_time_and_writes_nothing() {
    let place = Place::in_memory();
    let ran = place.sh("abperf run fileio --set dir=data --vary block=4k,8k --sweep mode=read,write --dry-run");
    ran.expect(0).says("2 cells and 2 variants. Expected time: about").says("fileio mode=write bytes/s slices");
    assert_eq!(place.list(""), ["data", "state"]);
    place.assert_clean();
}

#[test]
fn bad_input_is_refused_before_anything_runs() {
    let place = Place::new();
    place.write("file", "");
    place.write("huge.toml", "# padding\n".repeat(200_000));
    place.write("binary.toml", [0x89, 0xFF, 0, 1]);
    for (arguments, expected) in [
        ("command -a 'cmd=touch ran' -b cdm=x", "-b cdm=x: unknown key `cdm`; the nearest is `cmd`"),
        ("metadata -a dir=. -b dir=missing", "cannot use dir=missing: No such file or directory"),
        ("metadata --set dir=file", "cannot use dir=file: it is not a directory"),
        ("fileio --set size=1000t", "of free space; lower size"),
        (
            "fileio --set size=1g --set block=1m --set engine=libaio --set depth=16k --set threads=1k",
            "of memory available",
        ),
        ("missing.toml", "cannot read the experiment file missing.toml: No such file"),
        ("huge.toml", "larger than the limit of 1 MiB"),
        ("binary.toml", "did not contain valid UTF-8"),
        ("/dev/zero", "larger than the limit of 1 MiB"),
        ("syscall -o missing/results", "cannot create the results file missing/results"),
        ("syscall --format yaml", "invalid value 'yaml'"),
    ] {
        assert_eq!(place.sh(&format!("abperf run {arguments}")).expect(2).says(expected).stdout, "");
    }
    assert_eq!(place.list(""), ["binary.toml", "data", "file", "huge.toml", "state"]);
}

#[test]
fn an_experiment_file_reads_the_same_however_it_was_saved() {
    let place = Place::new();
    let text =
        "[[variant]]\nname = 'größer'\n[[variant]]\nname = 'b'\n[[workload]]\nuse = 'syscall'\ntests = ['null']\n";
    let windows = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [text.as_bytes(), windows.as_bytes(), &utf16] {
        place.write("study.toml", saved);
        let report = place.run(0, &format!("study.toml --rounds 1 {BRIEF}"));
        assert_eq!(report["comparisons"][0]["baseline"]["name"], "größer");
    }
}

#[test]
fn help_has_examples_and_fits() {
    let place = Place::new();
    for command in ["--help", "run --help", "report --help", "keys --help", "completions --help", "man --help"] {
        let help = place.sh(&format!("abperf {command}")).expect(0).says("Examples:").stdout;
        assert!(help.lines().all(|line| line.chars().count() <= 100), "{help}");
    }
    place.sh("abperf keys fileio").expect(0).says("depth Requests that each thread keeps in flight [default: 1]");
}

#[test]
fn bash_completes_flags_and_workloads() {
    let complete = |words: &str, last: &str, before: &str| {
        let call =
            format!("COMP_WORDS=({words}); COMP_CWORD=2; _abperf abperf {last} {before}; echo ${{COMPREPLY[@]}}");
        Place::new().sh(&format!("abperf completions bash > script; bash -c '. ./script; {call}'")).expect(0).stdout
    };
    assert_eq!(complete("abperf run --fail", "--fail", "run"), "--fail-if-worse\n");
    assert_eq!(complete("abperf run meta", "meta", "run"), "metadata\n");
}

#[test]
fn the_manual_page_renders() {
    if has("groff") {
        let page = Place::new().sh("abperf man | groff -man -ww -Tutf8 -P-cbou").expect(0);
        assert_eq!(page.says("--fail-if-worse <[METRIC=]PERCENT>").says("130 interrupted").says("O_DIRECT").stderr, "");
    }
}
