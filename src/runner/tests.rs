//! Seeded simulations of whole experiments: coverage, stopping and scheduling.

use super::simulation::{NoiseModel, SimulatedHost, Truth, speeds};
use super::*;
use crate::analysis::{Cell, Comparison, Gate, Verdict};
use crate::plan::tests::plan;
use crate::protocol::{CachedData, Limit, TrialKind};

const EXPERIMENTS: u64 = 600;
/// 5%, and two standard errors of a share of that many.
const MOST_MISSED: f64 = 0.068;
const TWO: &str = "-a name=a -b name=b";

fn first(record: &Record) -> Comparison {
    Cell::all(record).flat_map(Cell::verdicts).next().unwrap()
}

fn misses(comparison: &Comparison, truth: f64) -> bool {
    comparison.interval.is_some_and(|interval| (interval.centre - truth.ln()).abs() > interval.half_width)
}

fn share(experiments: u64, holds: impl Fn(u64) -> bool) -> f64 {
    (0..experiments).filter(|seed| holds(*seed)).count() as f64 / experiments as f64
}

fn check_coverage(noise: NoiseModel) {
    let plan = plan("fileio", TWO);
    for truth in [1.0, 0.95, 1.5] {
        let run = |seed| first(&SimulatedHost::new(&plan, seed, noise, speeds(&[1.0, truth])).run());
        let missed = share(EXPERIMENTS, |seed| misses(&run(seed), truth));
        // Far under 5% would mean that the intervals are wider, and the runs longer, than they need be.
        assert!((0.015..MOST_MISSED).contains(&missed), "{noise:?} at {truth}: missed {missed}");
    }
}

#[test]
fn intervals_hold_under_normal_noise() {
    check_coverage(NoiseModel::Normal(0.03));
}

#[test]
fn intervals_hold_under_heavy_tails() {
    check_coverage(NoiseModel::HeavyTailed(0.02));
}

#[test]
fn intervals_hold_under_drift() {
    check_coverage(NoiseModel::Drifting(0.1));
}

#[test]
fn intervals_hold_together_over_a_family() {
    let plan = plan("syscall", "--vary name=a,b,c --rounds 10");
    let missed = share(EXPERIMENTS, |seed| {
        let record = SimulatedHost::new(&plan, seed, NoiseModel::Normal(0.03), speeds(&[1.0; 3])).run();
        Cell::all(&record).flat_map(Cell::verdicts).any(|comparison| misses(&comparison, 1.0))
    });
    assert!((0.015..MOST_MISSED).contains(&missed), "missed {missed}");
}

#[test]
fn rare_stalls_are_seldom_called_same() {
    // One round in twenty is lost to a stall: a loss of 5% that ten rounds miss 60% of the time.
    let stalling = vec![speeds(&[1.0]).remove(0), Truth { speed: 1.0, stall: (0.25, 0.2), ..Truth::default() }];
    let plan = plan("fileio", TWO);
    let run = |seed| first(&SimulatedHost::new(&plan, seed, NoiseModel::Normal(0.005), stalling.clone()).run());
    let fooled: Vec<Comparison> = (0..EXPERIMENTS).map(run).filter(|found| found.verdict == Verdict::Same).collect();
    // 10 s is 50 rounds, which see no stall 7.7% of the time.
    assert!((fooled.len() as f64) < 0.1 * EXPERIMENTS as f64, "{} were called same", fooled.len());
    assert!(fooled.iter().all(|same| same.unseen_stall.is_some_and(|every| every < 4.0)));
}

#[test]
fn a_clear_difference_stops_at_ten_rounds() {
    let record = SimulatedHost::new(&plan("fileio", TWO), 1, NoiseModel::Normal(0.02), speeds(&[1.0, 0.5])).run();
    assert_eq!((record.points[0].rounds, first(&record).verdict), (10, Verdict::Worse));
    assert_eq!(record.ending, Some(Ending::Finished));
}

#[test]
fn same_waits_for_its_time_even_past_the_default_allowance() {
    let plan = plan("fileio", "--vary name=a,b,c,d,e,f");
    for (writes, needed) in [(false, 10.0), (true, 60.0)] {
        let mut machine = SimulatedHost::new(&plan, 1, NoiseModel::Normal(0.001), speeds(&[1.0; 6]));
        machine.traits.writes = writes;
        let record = machine.run();
        assert!(Cell::all(&record).flat_map(Cell::verdicts).all(|comparison| comparison.verdict == Verdict::Same));
        assert!((needed..needed + 1.0).contains(&record.points[0].variants[0].counted[0].seconds));
    }
}

#[test]
fn time_caps_everything_and_rounds_are_exact() {
    let run = |line: &str| {
        let mut machine = SimulatedHost::new(
            &plan("fileio", &format!("{TWO} {line}")),
            1,
            NoiseModel::Normal(0.3),
            speeds(&[1.0; 2]),
        );
        let record = machine.run();
        (record.points[0].rounds, machine.elapsed().as_secs_f64(), record.ending.unwrap())
    };
    assert!(matches!(run("--time 9s --set trial=1s"), (4, ..9.0, Ending::OutOfTime)));
    assert!(matches!(run("--time 1s --set trial=1s"), (0, 1.0, Ending::OutOfTime)));
    assert!(matches!(run("--time 2s"), (10.., ..=2.0, Ending::OutOfTime)));
    assert!(matches!(run(""), (_, 59.0..60.0, Ending::OutOfTime)));
    assert!(matches!(run("--set trial=10s"), (10, _, Ending::OutOfTime)));
    assert!(matches!(run("--rounds 3"), (3, _, Ending::Finished)));
    assert!(matches!(run("--rounds 500"), (500, 200.0.., Ending::Finished)));
}

#[test]
fn time_goes_where_the_interval_is_wide() {
    let plan = plan("fileio", &format!("{TWO} --sweep threads=1,2"));
    let mut machine = SimulatedHost::new(&plan, 1, NoiseModel::Normal(0.01), speeds(&[1.0, 1.1]));
    machine.noisiness = vec![1.0, 15.0];
    let record = machine.run();
    assert_eq!(record.points[0].rounds, 10);
    assert!(record.points[1].rounds > 130, "it had more than its own minute");
    assert!(machine.history[..20].chunks(2).all(|pair| pair[0].point != pair[1].point));
}

#[test]
fn the_time_still_needed_is_about_right() {
    let total = |line: &str, seed| {
        let mut machine = SimulatedHost::new(&plan("fileio", line), seed, NoiseModel::Normal(0.08), speeds(&[1.0; 2]));
        let more = first(&machine.run()).seconds_more;
        machine.elapsed().as_secs_f64() + more.unwrap_or(0.0)
    };
    let median = |line| crate::stats::median(&(0..15).map(|seed| total(line, seed)).collect::<Vec<_>>()).unwrap();
    let foretold = median("--vary name=a,b --time 20s");
    let taken = median("--vary name=a,b --time 1h");
    assert!((0.7..1.3).contains(&(foretold / taken)), "{foretold} s against {taken} s");
}

#[test]
fn the_seed_fixes_the_order() {
    let orders = |seed| {
        let mut machine = SimulatedHost::new(
            &plan("fileio", "--vary name=a,b,c --rounds 60"),
            seed,
            NoiseModel::Normal(0.1),
            speeds(&[1.0; 3]),
        );
        machine.run();
        machine.history.into_iter().map(|round| round.order).collect::<Vec<_>>()
    };
    assert_eq!(orders(1), orders(1));
    assert_ne!(orders(1), orders(2));
    assert_eq!(orders(1).into_iter().collect::<std::collections::BTreeSet<_>>().len(), 6);
}

#[test]
fn the_gate_is_told_where_the_interval_lies() {
    for (speed, line, expected) in [
        (0.88, "", Gate::Beyond),
        (0.92, "", Gate::Clear),
        (1.5, "", Gate::Clear),
        (0.9, "--rounds 5", Gate::Across),
        (1.0, "--rounds 1", Gate::Across),
    ] {
        let plan = plan("fileio", &format!("{TWO} --fail-if-worse 10% {line}"));
        let record = SimulatedHost::new(&plan, 1, NoiseModel::Normal(0.03), speeds(&[1.0, speed])).run();
        assert_eq!(analysis::gate(&record), expected, "at {speed}");
    }
}

#[test]
fn a_failing_variant_is_dropped_and_the_others_go_on() {
    let mut variants = speeds(&[1.0, 1.0, 2.0]);
    variants[1].fails_from = Some(4);
    let record = SimulatedHost::new(&plan("fileio", "--vary name=a,b,c"), 1, NoiseModel::Normal(0.01), variants).run();
    let found: Vec<_> =
        Cell::all(&record).flat_map(Cell::verdicts).map(|c| (c.verdict, c.summaries[1].n, c.ratio.is_some())).collect();
    assert_eq!(found, [(Verdict::Invalid, 3, false), (Verdict::Better, 10, true)]);
}

fn sliced_machine(seed: u64, refills: [(f64, f64); 2]) -> SimulatedHost {
    let variants = refills.map(|refill| Truth { speed: 1.0, refill, ..Truth::default() });
    let mut machine = SimulatedHost::new(
        &plan("fileio", &format!("{TWO} --rounds 20")),
        seed,
        NoiseModel::Normal(0.01),
        variants.into(),
    );
    machine.traits = Traits { data: CachedData::Shared, ..Traits::default() };
    machine
}

#[test]
fn the_pilot_drops_the_refill() {
    let record = sliced_machine(1, [(0.0, 0.0), (0.2, 0.005)]).run();
    assert!(record.points[0].sliced);
    assert!((first(&record).ratio.unwrap() - 1.0).abs() < 0.005);
}

#[test]
fn carry_over_that_the_pilot_missed_restarts_the_cell_with_whole_trials() {
    let mut machine = sliced_machine(1, [(0.0, 0.0), (0.3, 0.0006)]);
    machine.refills_in_pilots = false;
    let record = machine.run();
    assert!(!record.points[0].sliced && record.points[0].notes[0].contains("carry-over"));
    assert_eq!(first(&record).summaries[0].n, 20);
    assert!((first(&record).ratio.unwrap() - 1.0).abs() < 0.01);
}

#[test]
fn carry_over_that_is_equal_rarely_does() {
    let restarted = share(100, |seed| {
        let mut machine = sliced_machine(seed, [(0.1, 0.0006); 2]);
        machine.refills_in_pilots = false;
        !machine.run().points[0].sliced
    });
    assert!(restarted <= 0.05, "{restarted}");
}

/// The time that the last round of a simulation measured for its first variant.
fn last_length(machine: &SimulatedHost) -> Duration {
    let time = |limit| if let Limit::Time(time) = limit { time } else { Duration::ZERO };
    match &machine.history.last().unwrap().method {
        Method::Whole { limit, .. } => time(*limit),
        Method::Sliced { turns } => turns.iter().filter(|turn| turn.variant == 0).map(|turn| time(turn.limit)).sum(),
    }
}

#[test]
fn sliced_trials_grow_for_their_preparation_and_not_for_neighbours() {
    let length = |preparation, handover| {
        let mut machine = sliced_machine(1, [(0.0, 0.0); 2]);
        (machine.preparation, machine.handover) = (preparation, handover);
        assert!(machine.run().points[0].sliced);
        last_length(&machine)
    };
    let quiet = length(0.02, 0.0);
    assert_eq!(length(0.2, 0.004), quiet);
    assert!(length(1.0, 0.0) > quiet * 8);
}

#[test]
fn trials_that_have_grown_keep_their_length_when_resumed() {
    let plan = plan("fileio", &format!("{TWO} --rounds 12"));
    let mut machine = SimulatedHost::new(&plan, 1, NoiseModel::Normal(0.01), speeds(&[1.0; 2]));
    machine.preparation = 4.0;
    let mut record = machine.run();
    let grown = last_length(&machine);
    assert!(grown > Duration::from_secs(1));

    record.plan.rounds = Some(13);
    let point_traits = vec![machine.traits.clone()];
    run(
        record,
        RunContext { host: &mut machine, point_traits, secrets: &Secrets::default(), profiles: false },
        &mut |_, _| Ok(()),
    );
    assert!(machine.history.len() == 13 && last_length(&machine) >= grown);
}

#[test]
fn the_forecast_bounds_what_many_variants_take() {
    let names = Vec::from_iter((0..31).map(|number| format!("v{number}"))).join(",");
    let plan = plan("fileio", &format!("--vary name={names}"));
    let taken = |speeds: Vec<Truth>| {
        let mut machine = SimulatedHost::new(&plan, 1, NoiseModel::Normal(0.001), speeds);
        machine.run();
        (machine.elapsed().as_secs_f64(), forecast(&plan, &[machine.traits]))
    };
    let (clear, foretold) = taken(speeds(&Vec::from_iter((1..=31).map(f64::from))));
    let (same, _) = taken(speeds(&[1.0; 31]));
    assert!((clear / foretold.least.as_secs_f64() - 1.0).abs() < 0.03, "{clear}");
    assert!((same / foretold.allowance.unwrap().as_secs_f64() - 1.0).abs() < 0.03, "{same}");
}

/// An experiment that asks for slices, on a command whose candidate is a quarter slower.
fn sliced_command(candidate: Truth) -> Record {
    let plan = plan("command", &format!("--set cmd=true --set slice=true {TWO} --rounds 60"));
    let truths = vec![Truth { speed: 1.0, ..Truth::default() }, Truth { speed: 0.8, ..candidate }];
    let mut host = SimulatedHost::new(&plan, 1, NoiseModel::Normal(0.002), truths);
    host.traits.kind = TrialKind::Runs { is_single: false, may_report: false };
    let record = host.run();
    assert!(!misses(&first(&record), 1.25), "{:?}", first(&record).ratio);
    record
}

#[test]
fn a_command_is_sliced_only_if_it_is_busy_and_pausing_costs_it_nothing() {
    let busy = &sliced_command(Truth::default()).points[0];
    assert!(busy.sliced && busy.notes.is_empty(), "{:?}", busy.notes);
    for (candidate, note) in [
        (Truth { waits: 0.5, ..Truth::default() }, "not sliced, because the command waits"),
        (Truth { pause_cost: 0.1, ..Truth::default() }, "started again with whole trials"),
    ] {
        let point = &sliced_command(candidate).points[0];
        assert!(!point.sliced && point.notes.iter().any(|own| own.starts_with(note)), "{:?}", point.notes);
    }
}

/// A machine on which each variant has a sustained speed, and a cycle of deferred work of so many seconds.
fn writing_host(plan: &crate::plan::Plan, seed: u64, variants: [(f64, f64); 2]) -> SimulatedHost {
    let truths = variants.map(|(speed, cycle)| Truth { speed, cycle, ..Truth::default() });
    let mut host = SimulatedHost::new(plan, seed, NoiseModel::Normal(0.03), truths.into());
    host.traits.writes = true;
    host.traits.has_gauges = true;
    host
}

#[test]
fn intervals_hold_when_long_trials_stop_after_few_rounds() {
    let plan = plan("fileio", TWO);
    for truth in [1.0, 0.85, 0.6] {
        let run = |seed| first(&writing_host(&plan, seed, [(1.0, 4.0), (truth, 2.0)]).run());
        let missed = share(EXPERIMENTS, |seed| misses(&run(seed), truth));
        assert!(missed < MOST_MISSED, "at {truth}: missed {missed}");
    }
}

#[test]
fn a_large_sustained_loss_is_answered_in_about_a_minute_and_long_cycles_keep_to_the_time() {
    let plan = plan("fileio", TWO);
    let record = writing_host(&plan, 1, [(1.0, 500.0), (0.5, 3.0)]).run();
    assert_eq!(first(&record).verdict, Verdict::Worse);
    assert!(record.seconds < 70.0, "{}", record.seconds);
    let record = writing_host(&plan, 1, [(1.0, 14.0), (0.99, 14.0)]).run();
    assert!(record.seconds < 190.0, "{}", record.seconds);
}

#[test]
fn resuming_with_the_advised_time_makes_a_side_steady_even_if_its_verdict_stood() {
    let mut host = writing_host(&plan("fileio", TWO), 1, [(1.0, 40.0), (0.5, 3.0)]);
    let mut record = host.run();
    assert!(first(&record).verdict == Verdict::Worse && first(&record).unsteady[0].is_some());
    record.plan.time = Some(Duration::from_secs_f64(record.seconds + 720.0));
    assert!(first(&host.resume(record, &mut |_, _| Ok(()))).unsteady[0].is_none());
}

#[test]
fn a_rate_that_still_falls_after_the_first_cycles_is_aged_for_longer_or_else_is_not_steady() {
    let run = |flags: &str| {
        let mut host = writing_host(&plan("fileio", &format!("{TWO} {flags}")), 1, [(1.0, 0.5), (0.8, 0.5)]);
        host.variants[1].settles = 5.0;
        host.run()
    };
    let record = run("");
    assert!(first(&record).verdict == Verdict::Worse && !misses(&first(&record), 0.8), "{:?}", first(&record));
    assert!(record.points[0].notes[0].starts_with("started again with more ageing: the rate of b still fell"));
    let hurried = first(&run("--time 60s"));
    assert!(hurried.ratio > Some(1.1) && hurried.awaits_steady_state, "{hurried:?}");
}

#[test]
fn chance_seldom_makes_steady_writes_start_again() {
    let plan = plan("fileio", TWO);
    let restarted = share(200, |seed| {
        let mut host = writing_host(&plan, seed, [(1.0, 0.5), (0.6, 0.5)]);
        host.noise = NoiseModel::Normal(0.12);
        !host.run().points[0].notes.is_empty()
    });
    assert!(restarted < 0.15, "{restarted}");
}

#[test]
fn a_loss_that_the_burst_hides_is_unknown_until_the_advised_time_is_given() {
    let mut host = writing_host(&plan("fileio", &format!("{TWO} --fail-if-worse 10%")), 1, [(1.0, 500.0), (0.6, 40.0)]);
    let mut record = host.run();
    let burst = first(&record);
    assert_eq!((burst.verdict, analysis::gate(&record)), (Verdict::Unknown, Gate::Across));
    assert!(burst.reasons[1].ends_with("--time 12m would see it"), "{:?}", burst.reasons);
    record.plan.time = Some(Duration::from_secs_f64(record.seconds + 720.0));
    let sustained = first(&host.resume(record, &mut |_, _| Ok(())));
    assert!(sustained.verdict == Verdict::Worse && !misses(&sustained, 0.6), "{sustained:?}");
}
