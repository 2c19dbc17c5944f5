//! What people read about timelines and steadiness, from made-up trials.

use super::{Format, render};
use crate::plan::tests::plan;
use crate::record::{
    Ending, Event, Mark, Measured, Noise, Pending, Purpose, Record, Round, Slot, Steadiness, Store, Timeline, Trial,
    WorstCase,
};

/// Five seconds after a warm-up of one. With a `mark`, the rate halves after the warm-up, and then stalls in that mark.
fn timeline(mark: Option<&str>) -> Timeline {
    let slot = |eighth: usize| match eighth {
        28..32 if mark.is_some() => Slot::default(),
        32 if mark.is_some() => Slot { work: 64.0, timed: 64.0, waited: 0.625, longest: 0.5 },
        8.. if mark.is_some() => Slot { work: 64.0, timed: 64.0, waited: 0.125, longest: 1.0 / 256.0 },
        _ => Slot { work: 128.0, timed: 128.0, waited: 0.125, longest: 1.0 / 256.0 },
    };
    let marks = Vec::from_iter(mark.map(|name| Mark { name: name.into(), start: 3.5, end: 4.125 }));
    Timeline { seconds: 6.0, measured_from: 1.0, slots: (0..48).map(slot).collect(), marks, ..Timeline::new(0.125) }
}

fn pending(cycle: f64) -> Steadiness {
    let worst_case = Some(WorstCase { stall: 1.0, every: 20.0 });
    Steadiness::Pending(Pending {
        event: "a wrap of the log".into(),
        cycle: Some(cycle),
        worst_case,
        ..Pending::default()
    })
}

/// Four rounds at each point, as a results file gives them back. `trial` is told the point and the variant.
fn saved(flags: &str, trial: impl Fn(usize, usize) -> (Timeline, Steadiness)) -> Record {
    let mut record = Record::new(plan("fileio", flags));
    let dir = tempfile::tempdir().unwrap();
    let mut store = Store::create([dir.path().join("results")], &record.plan, "id").unwrap();
    let primary = record.plan.points[0].phases[0].primary.clone();
    let rounds = (0..record.points.len()).flat_map(|point| [point; 4]).zip(1..).map(|(point, number): (usize, u32)| {
        let trial = |variant: usize| {
            let (timeline, steadiness) = trial(point, variant);
            let noise = 1.0 + 0.002 * f64::from((number + 1) * (variant as u32 + 1) % 3);
            let [sustained, burst] = [timeline.measured(), 0.0..1.0].map(|span| timeline.rate(span).unwrap() * noise);
            let values =
                [vec![(primary.clone(), sustained), (primary.clone().in_burst(), burst)], timeline.metrics(true)];
            let measured = Measured {
                seconds: 5.0,
                wrote: true,
                values: values.concat(),
                timeline: Some(timeline),
                steadiness: Some(steadiness),
                ..Measured::default()
            };
            Trial { variant, phases: vec![measured], ..Trial::default() }
        };
        let trials = vec![trial(0), trial(1)];
        let noise = Noise::default();
        Event::Round(Round { number, point, purpose: Purpose::Verdict, sliced: false, seconds: 12.0, noise, trials })
    });
    for event in rounds.chain([Event::End(Ending::Finished)]) {
        store.append(&event).unwrap();
        record.apply(&event);
    }
    let loaded = Store::load(store.path()).unwrap();
    assert_eq!(render(&loaded, Format::Json, None).unwrap(), render(&record, Format::Json, None).unwrap());
    loaded
}

/// The baseline never reaches its limit, and the candidate stalls in a mark with this name.
fn stalling(mark: &str) -> Record {
    saved("-b engine=libaio", |_, variant| match variant {
        0 => (timeline(None), pending(80.0)),
        _ => (timeline(Some(mark)), Steadiness::proved("whole cycles, after a wrap of the log")),
    })
}

/// The text report as one line.
fn words(record: &Record) -> String {
    super::render_with(record, Format::Text, None, true).unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn a_stall_is_named_and_drawn_and_each_side_says_how_steady_it_was() {
    let record = stalling("checkpoint");
    let text = words(&record);
    for wanted in [
        "is worse than",
        "burst operations/s",
        "worst second",
        "Why stalls of up to 500 ms fall in checkpoints (4 of 4 trials)",
        "██████ ▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▁▁▁▅",
        "The interval covers the worst that its deferred work could cost",
        "libaio: whole cycles, after a wrap of the log",
    ] {
        assert!(text.contains(wanted), "{wanted} in {}", render(&record, Format::Text, None).unwrap());
    }
    let json: serde_json::Value = serde_json::from_str(&render(&record, Format::Json, None).unwrap()).unwrap();
    let comparison = &json["comparisons"][0];
    assert!(comparison["stalls"]["mark"] == "checkpoint" && comparison["stalls"]["side"] == "candidate");
    assert_eq!(comparison["steadiness"]["baseline"]["pending"], "a wrap of the log");
    assert_eq!(comparison["steadiness"]["candidate"]["steady"], true);
    assert_eq!(json["cells"][0]["variants"][1]["timeline"][3]["marks"][0]["end"], 4.125);
}

#[test]
fn what_is_awaited_is_said_once_for_many_cells() {
    let trial = |point: usize, variant: usize| {
        let flat = Steadiness::ByShape { bytes_written: Some(1024.0) };
        (timeline(None), if variant == 0 { flat } else { pending(20.0 * (point + 1) as f64) })
    };
    let one = words(&saved("-b engine=libaio", trial));
    assert!(one.contains("so far, but the writes are not yet steady") && one.contains("unknown: not steady"), "{one}");
    let many = words(&saved("-b engine=libaio --sweep threads=1,2,4", trial));
    for text in [&one, &many] {
        assert!(text.matches("a wrap of the log").count() == 1 && !text.contains('█'), "{text}");
    }
    assert!(
        many.contains("about 60 s of this load") && many.contains("flat, with 12.0 KiB written to the device"),
        "{many}"
    );
}

#[test]
fn the_page_plots_timelines_and_a_mark_stays_text() {
    let page = render(&stalling("<b>flush"), Format::Html, None).unwrap();
    for wanted in ["Rate over time", "Latency over time", ">warm-up<", "&lt;b&gt;flush: libaio"] {
        assert!(page.contains(wanted), "{wanted}");
    }
    assert!(!page.contains("<b>") && !page.contains("NaN") && !page.contains('█'));
}
