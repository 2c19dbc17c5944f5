//! What a results file keeps, and how one of format 1 is read and added to.

use std::fs;
use std::path::{Path, PathBuf};

use rusqlite::Connection;

use super::{Store, migrate};
use crate::plan::tests::plan;
use crate::record::{Event, Measured, Noise, Purpose, Record, Round, Trial};
use crate::units::{Basis, Direction, Metric, Role, Statistic, Unit};

fn copy_of_format_1(name: &str, dir: &Path) -> PathBuf {
    let path = dir.join(name);
    let saved = fs::read(format!("{}/tests/data/format-1/{name}.abperf", env!("CARGO_MANIFEST_DIR"))).unwrap();
    fs::write(&path, saved).unwrap();
    path
}

fn format_of(path: &Path) -> i32 {
    migrate::format_of(&Connection::open(path).unwrap()).unwrap()
}

fn round_of(number: u32, metrics: &[Metric]) -> Event {
    let values = metrics.iter().map(|metric| (metric.clone(), 7.0)).collect();
    let trials = vec![Trial { phases: vec![Measured { values, ..Measured::default() }], ..Trial::default() }];
    Event::Round(Round {
        number,
        point: 0,
        purpose: Purpose::Verdict,
        sliced: false,
        seconds: 1.0,
        noise: Noise::default(),
        trials,
    })
}

/// Every metric in `record`, spelled with the declarations that `==` leaves out.
fn declarations(record: &Record) -> Vec<String> {
    let variants = || record.points.iter().flat_map(|point| &point.variants);
    let primaries = record.plan.points.iter().flat_map(|point| &point.phases).map(|phase| &phase.primary);
    let series = variants().flat_map(|variant| &variant.counted).flat_map(|samples| &samples.series);
    let observed =
        variants().flat_map(|variant| variant.profiles.values().flatten()).flat_map(|profile| &profile.observed);
    let metrics = primaries.chain(series.map(|series| &series.metric)).chain(observed.map(|(metric, _)| metric));
    metrics.map(|metric| format!("{metric:?}")).collect()
}

#[test]
fn all_that_a_metric_declares_is_saved() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("results");
    let mut record = Record::new(plan("fileio", "-b engine=libaio"));
    let allocations = Metric::new("allocations", Unit::from_symbol("allocs/op"), Direction::Lower);
    let metrics = [
        Metric { is_exact: true, ..allocations },
        Metric::wall_time(),
        Metric::bandwidth().for_part("read"),
        Metric::latency("event", Statistic::Percentile(99.9)).with_work("event", Basis::Paced),
    ];
    let mut store = Store::create([path.clone()], &record.plan, "id").unwrap();
    for round in [round_of(1, &metrics), round_of(2, &metrics)] {
        store.append(&round).unwrap();
        record.apply(&round);
    }
    let loaded = Store::load(&path).unwrap();
    assert_eq!(loaded.plan, record.plan);
    assert_eq!(declarations(&loaded), declarations(&record));
}

#[test]
fn the_metrics_of_format_1_get_the_meanings_that_their_producers_declare() {
    let dir = tempfile::tempdir().unwrap();
    let database = [Metric::queries(), Metric::events(), Metric::latency("event", Statistic::Percentile(50.0))];
    let tool = [Metric::wall_time(), Metric::cpu_time()];
    for (name, expected) in [("database", &database[..]), ("tool", &tool), ("sweep", &[Metric::operations()])] {
        let found = declarations(&Store::load(&copy_of_format_1(name, dir.path())).unwrap());
        for metric in expected {
            assert!(found.contains(&format!("{metric:?}")), "{name} lacks {metric:?}: {found:#?}");
        }
    }
}

#[test]
fn what_observers_saw_in_format_1_gets_its_meaning() {
    let dir = tempfile::tempdir().unwrap();
    let path = copy_of_format_1("profiled", dir.path());
    let observed = r#"[[{"name":"io: reads per operation","unit":"","better":"lower"},2.0]]"#;
    let change = "UPDATE phase SET profile = json_set(profile, '$.observed', json(?))";
    Connection::open(&path).unwrap().execute(change, [observed]).unwrap();
    let record = Store::load(&path).unwrap();
    assert!(
        record.points[0].variants[0].profiles[&0].iter().all(|own| own.observed[0].0.has_role(&Role::PerOperation))
    );
}

#[test]
fn format_1_is_upgraded_by_the_first_event_and_its_series_go_on() {
    let dir = tempfile::tempdir().unwrap();
    let path = copy_of_format_1("database", dir.path());
    let original = fs::read(&path).unwrap();
    let mut record = Store::load(&path).unwrap();
    let (mut store, _) = Store::reopen(&path).unwrap();
    assert!(fs::read(&path).unwrap() == original, "opening the file changed it");

    // The file already has a round with this number, so the event fails after the upgrade has been done.
    let primary = [record.plan.points[0].phases[0].primary.clone()];
    store.append(&round_of(record.last_round, &primary)).unwrap_err();
    assert!(fs::read(&path).unwrap() == original, "an event that failed changed the file");

    let round = round_of(record.last_round + 1, &primary);
    store.append(&round).unwrap();
    record.apply(&round);
    assert_eq!(format_of(&path), migrate::CURRENT_FORMAT);
    assert_eq!(format!("{:?}", Store::load(&path).unwrap()), format!("{record:?}"));
}

#[test]
fn format_1_is_read_whatever_its_page_size_and_journal() {
    let dir = tempfile::tempdir().unwrap();
    let path = copy_of_format_1("sweep", dir.path());
    let db = Connection::open(&path).unwrap();
    let change = "PRAGMA page_size = 16384; VACUUM; PRAGMA journal_mode = WAL; INSERT INTO note VALUES (0, 'logged')";
    db.execute_batch(change).unwrap();
    assert_eq!(Store::load(&path).unwrap().points[0].notes.last().unwrap(), "logged");
    assert_eq!(format_of(&path), 1);
}

#[test]
fn a_trigger_in_format_1_is_refused_before_it_could_run() {
    let dir = tempfile::tempdir().unwrap();
    let path = copy_of_format_1("sweep", dir.path());
    let trigger = "CREATE TRIGGER spoil AFTER UPDATE ON metric BEGIN SELECT RAISE(ABORT, 'it ran'); END";
    Connection::open(&path).unwrap().execute_batch(trigger).unwrap();
    assert!(Store::load(&path).unwrap_err().to_string().contains("views or triggers"));
}
