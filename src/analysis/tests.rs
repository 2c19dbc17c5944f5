//! Named, gated, exact and notable metrics, in records whose values are made up.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::plan::tests::plan;
use crate::record::{Event, Measured, Pending, Purpose, Round, Steadiness, Trial, WorstCase};
use crate::report::{Format, render};
use crate::worker::{LANES, SECONDS};

/// Runs `rounds` of every point. `trial` is given the point, the variant and a source of 1% noise.
fn record(
    flags: &str,
    rounds: u32,
    seed: u64,
    trial: impl Fn(usize, usize, &mut dyn FnMut() -> f64) -> Measured,
) -> Record {
    let mut record = Record::new(plan("fileio", &format!("-b engine=libaio {flags}")));
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut noise = || 1.0 + 0.01 * rng.sample::<f64, _>(rand_distr::StandardNormal);
    let points = record.points.len();
    for number in 0..rounds * points as u32 {
        let point = number as usize % points;
        let trials = [0, 1].map(|variant| Trial {
            variant,
            phases: vec![trial(point, variant, &mut noise)],
            ..Trial::default()
        });
        let (purpose, noise) = (Purpose::Verdict, Default::default());
        record.apply(&Event::Round(Round {
            number,
            point,
            purpose,
            sliced: false,
            seconds: 0.1,
            noise,
            trials: trials.into(),
        }));
    }
    record
}

/// A brief trial with this rate and these other values.
fn measured(rate: f64, others: impl IntoIterator<Item = (Metric, f64)>) -> Measured {
    let values = [(Metric::operations(), rate)].into_iter().chain(others).collect();
    Measured { seconds: 0.05, values, ..Measured::default() }
}

/// A record whose candidate is twice as fast, so that the rate is soon decided, with one other metric.
fn beside(flags: &str, metric: &Metric, values: [f64; 2], is_noisy: bool) -> Record {
    record(flags, 10, 1, |_, variant, noise| {
        let value = values[variant] * if is_noisy { noise() } else { 1.0 };
        measured([100.0, 200.0][variant] * noise(), [(metric.clone(), value)])
    })
}

fn compare(record: &Record, name: &str) -> Comparison {
    let cell = Cell::all(record).next().unwrap();
    cell.compare(1, cell.named(name).unwrap())
}

fn text(record: &Record) -> String {
    render(record, Format::Text, None).unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn an_exact_metric_needs_neither_noise_nor_time() {
    let allocations = Metric { is_exact: true, ..Metric::cost("allocs") };
    for (values, loss, verdict, expected) in [
        ([0.0, 0.0], "0%", Verdict::Same, Gate::Clear),
        ([7.0, 7.0], "0%", Verdict::Same, Gate::Clear),
        ([0.0, 1.0], "99%", Verdict::Worse, Gate::Beyond),
        ([1.0, 0.0], "0%", Verdict::Better, Gate::Clear),
        ([1000.0, 1001.0], "0%", Verdict::Worse, Gate::Beyond),
        ([1000.0, 1001.0], "5%", Verdict::Same, Gate::Clear),
        ([100.0, 105.0], "5%", Verdict::Worse, Gate::Clear),
    ] {
        for choice in ["", "--metric allocs"] {
            let record = beside(&format!("{choice} --fail-if-worse ALLOCS={loss}"), &allocations, values, false);
            let found = (compare(&record, "allocs").verdict, gate(&record), standing(&record, 0));
            assert_eq!(found, (verdict, expected, Standing::Done), "{values:?} {choice}");
            let page = render(&record, Format::Html, None).unwrap();
            assert!(!page.contains("NaN") && !text(&record).contains("NaN"), "{values:?} {choice}");
        }
    }
    let varying = compare(&beside("--metric allocs", &allocations, [100.0, 100.0], true), "allocs");
    assert!(varying.verdict == Verdict::Unknown && varying.interval.unwrap().half_width > 0.001);
}

#[test]
fn a_measured_metric_that_does_not_vary_keeps_no_gate_open() {
    let memory = Metric::bytes("memory");
    for (values, expected) in [([4096.0; 2], Gate::Clear), ([0.0; 2], Gate::Clear), ([4096.0, 8192.0], Gate::Beyond)] {
        let record = beside("--fail-if-worse memory=5%", &memory, values, false);
        assert_eq!((gate(&record), standing(&record, 0)), (expected, Standing::Done), "{values:?}");
    }
    // As the primary metric it still needs the time for `same`, and two rounds prove nothing.
    assert_eq!(standing(&beside("--metric memory", &memory, [4096.0; 2], false), 0), Standing::Short);
    let brief = record("--fail-if-worse memory=5%", 2, 1, |_, _, noise| measured(noise(), [(memory.clone(), 4096.0)]));
    assert_eq!(gate(&brief), Gate::Across);
}

#[test]
fn a_gated_metric_joins_the_family_and_the_stopping_rule() {
    let tail = Metric::time("tail");
    let with = |flags| {
        record(flags, 10, 1, |_, variant, noise| {
            measured([1.0, 2.0][variant] * noise(), [(tail.clone(), noise().powi(8))])
        })
    };
    let width = |flags| compare(&with(flags), "operations/s").interval.unwrap().half_width;
    assert!(width("--fail-if-worse tail=5%") > width("") * 1.1);
    assert_eq!(width("--fail-if-worse operations/s=5%"), width(""));
    assert_eq!(standing(&with(""), 0), Standing::Done);
    let open = with("--fail-if-worse tail=2%");
    assert_eq!((gate(&open), standing(&open, 0)), (Gate::Across, Standing::Wide));
    assert!(text(&open).contains("The gate of 2% on tail is open"), "{}", text(&open));
    let wide = with("--fail-if-worse tail=90%");
    assert_eq!((gate(&wide), standing(&wide, 0)), (Gate::Clear, Standing::Done));
}

#[test]
fn deferred_work_keeps_a_gated_metric_from_passing() {
    let tail = Metric::time("tail");
    let with = |tails: [f64; 2]| {
        record("--fail-if-worse tail=20%", 10, 1, |_, variant, noise| {
            let pending = Pending { worst_case: Some(WorstCase { stall: 0.01, every: 1.0 }), ..Pending::default() };
            let steadiness = (variant == 1).then_some(Steadiness::Pending(pending));
            Measured {
                steadiness,
                ..measured([1.0, 2.0][variant] * noise(), [(tail.clone(), tails[variant] * noise())])
            }
        })
    };
    assert_eq!(compare(&with([1.0; 2]), "operations/s").verdict, Verdict::Better);
    assert_eq!(
        [[1.0, 1.0], [1.0, 0.5], [1.0, 2.0]].map(|tails| gate(&with(tails))),
        [Gate::Across, Gate::Across, Gate::Beyond]
    );
}

#[test]
fn a_counter_is_compared_for_each_unit_of_work_unless_it_is_a_level() {
    let counted = record("--metric Instructions", 10, 1, |_, variant, noise| {
        let mut trial = measured([100.0, 50.0][variant], []);
        trial.counters = [("instructions".into(), 1e6 * noise()), ("peak memory".into(), 1e6 * noise())].into();
        SECONDS.set(&mut trial.counters, 1.0);
        LANES.set(&mut trial.counters, 1.0);
        trial
    });
    let ratios = ["instructions", "peak memory"].map(|name| (compare(&counted, name).ratio.unwrap() * 10.0).round());
    assert_eq!(ratios, [20.0, 10.0]);
    assert!(text(&counted).contains("times the instructions per operation"), "{}", text(&counted));
}

#[test]
fn a_cell_without_the_metric_keeps_its_own_and_a_name_without_a_cell_ends_the_run() {
    let with = |flags: &str| {
        record(&format!("--sweep threads=1,2 {flags}"), 10, 1, |point, _, noise| {
            measured(noise(), (point == 1).then(|| (Metric::bytes("memory"), noise())))
        })
    };
    let mixed = with("--metric memory");
    assert_eq!(Vec::from_iter(Cell::all(&mixed).map(|cell| cell.primary().name.as_str())), ["operations/s", "memory"]);
    assert!(text(&mixed).contains("There is no memory in fileio threads=1, so operations/s decides there."));
    assert_eq!(mixed.live_variants(0), [0, 1]);

    for flags in ["--fail-if-worse memroy=50%", "--metric memroy --fail-if-worse 50%"] {
        let wrong = with(flags);
        assert!(wrong.live_variants(0).is_empty() && gate(&wrong) == Gate::Across, "{flags}");
        assert!(wrong_name(&wrong).unwrap().ends_with("The metrics are: memory, operations/s"));
    }
}

fn notable(record: &Record) -> Vec<String> {
    Cell::all(record).flat_map(|cell| cell.notable_changes(1)).map(|own| own.metric.name).collect()
}

#[test]
fn only_a_large_change_that_restates_nothing_is_notable() {
    let found = record("", 10, 1, |_, variant, noise| {
        let changes = [
            (Metric::time("latency"), 2.0),
            (Metric::cost("total work"), 0.5),
            (Metric::bytes("cache"), 1.3),
            (Metric { is_minor: true, ..Metric::time("worst") }, 100.0),
            (Metric::bytes("memory"), 13.0),
            (Metric::bytes("peak"), 13.0),
            (Metric::time("tail"), 30.0),
        ];
        let rate = [100.0, 50.0][variant] * noise();
        measured(rate, changes.map(|(metric, factor)| (metric, [1.0, factor][variant] * noise())))
    });
    assert_eq!(notable(&found), ["memory", "tail"]);
}

#[test]
fn a_fixed_total_over_fewer_operations_is_not_notable() {
    let with_total = |factor: f64| {
        notable(&record("", 10, 1, |_, variant, noise| {
            let rate = [100.0, 30.0][variant] * noise();
            measured(rate, [(Metric::bytes("read").per_operation(), [1.0, factor][variant] * noise() / rate)])
        }))
    };
    assert_eq!(with_total(1.0), [""; 0]);
    assert_eq!(with_total(100.0), ["read per operation"]);
}

#[test]
fn dozens_of_wild_metrics_raise_no_false_alarm() {
    let alarms = (0..300).filter(|seed| {
        let wild = record("", 3 + *seed as u32 % 10, *seed, |_, _, noise| {
            measured(noise(), (0..40).map(|number| (Metric::bytes(&number.to_string()), noise().powi(50))))
        });
        !notable(&wild).is_empty()
    });
    assert!(alarms.count() <= 2);
}
