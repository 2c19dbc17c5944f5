//! What people read, from simulated experiments.

use super::*;
use crate::host::Halt;
use crate::plan::tests::plan;
use crate::record::Store;
use crate::runner::simulation::{NoiseModel, SimulatedHost, speeds};

/// Three variants in two cells: one better or unknown, and one that fails.
fn study() -> SimulatedHost {
    let plan = plan("fileio", "--vary engine=psync,libaio,io_uring --sweep threads=1,4 --time 30s");
    let mut machine = SimulatedHost::new(&plan, 1, NoiseModel::Normal(0.01), speeds(&[1.0, 1.04, 0.5]));
    machine.noisiness = vec![1.0, 20.0];
    machine.variants[2].fails_from = Some(7);
    machine
}

#[test]
fn text() {
    insta::assert_snapshot!(render(&study().run(), Format::Text, Some("study.abperf")).unwrap());
}

#[test]
fn markdown() {
    let record =
        SimulatedHost::new(&plan("fileio", "-b engine=io_uring"), 1, NoiseModel::Normal(0.01), speeds(&[1.0; 2])).run();
    insta::assert_snapshot!(super::render_with(&record, Format::Markdown, None, true).unwrap());
}

#[test]
fn an_interrupted_run_says_so() {
    let mut machine =
        SimulatedHost::new(&plan("syscall", "-b threads=2"), 1, NoiseModel::Normal(0.05), speeds(&[1.0; 2]));
    machine.halt_at = Some((2, Halt::Interrupted));
    insta::assert_snapshot!(super::render_with(&machine.run(), Format::Text, None, true).unwrap());
}

#[test]
fn the_results_file_gives_the_same_report() {
    let dir = tempfile::tempdir().unwrap();
    let mut machine = study();
    let path = dir.path().join("results");
    let mut store = None;
    let record = machine.run_into(&mut |event, record| {
        store.get_or_insert_with(|| Store::create([path.clone()], &record.plan, "id").unwrap()).append(event)
    });
    for format in [Format::Text, Format::Markdown, Format::Json, Format::Csv] {
        assert_eq!(render(&Store::load(&path).unwrap(), format, None).unwrap(), render(&record, format, None).unwrap());
    }
}

#[test]
fn names_stay_text_and_text_fits() {
    let mut record = study().run();
    record.plan.variants[0].name = "=1+1 <b>|x|</b> [a](b) \x1b[2J\u{202E}".into();
    record.plan.variants[1].name = "長い名前".repeat(30);
    record.plan.points[0].label = "word\n".repeat(60);

    let text = render(&record, Format::Text, None).unwrap();
    assert!(text.lines().all(|line| textwrap::core::display_width(line) <= 100), "{text}");
    assert!(!text.contains(['\x1b', '\u{202E}']));
    let markdown = render(&record, Format::Markdown, None).unwrap();
    assert!(markdown.contains(r"=1+1 &lt;b&gt;\|x\|&lt;/b&gt; \[a\](b)") && !markdown.contains('<'), "{markdown}");
    let csv = render(&record, Format::Csv, None).unwrap();
    assert!(csv.contains(",'=1+1 <b>") && !csv.contains('\x1b'), "{csv}");
    let json: serde_json::Value = serde_json::from_str(&render(&record, Format::Json, None).unwrap()).unwrap();
    assert_eq!(json["comparisons"][0]["baseline"]["name"], record.plan.variants[0].name);
}
