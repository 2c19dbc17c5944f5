//! Reads the output of iperf3's client. The rate is the receiver's, since the sender's counts data that never arrived.

mod json;
mod text;

use anyhow::{Context, Result, ensure};

use super::loss;
use crate::import::intervals::{self, Stretch};
use crate::import::{Reading, Run, ToolOutput};
use crate::record::Timeline;
use crate::units::{Metric, Unit};

const TOOL: &str = "iperf3";
/// The intervals may miss the total by this share of it. Text has three digits, and a sender has data in flight.
const SLACK: f64 = 0.1;

/// What went in one direction, over all the streams.
#[derive(Default)]
struct Flow {
    is_reverse: bool,
    /// The bytes that arrived each second.
    rate: f64,
    seconds: f64,
    retransmits: Option<f64>,
    datagrams: Option<Datagrams>,
    /// The bytes that the client sent or received in each interval.
    intervals: Vec<Stretch>,
}

struct Datagrams {
    lost: f64,
    total: f64,
    jitter_ms: f64,
}

pub fn read(source: &ToolOutput) -> Result<Reading> {
    let mut reading = Reading::of(TOOL);
    if source.text.contains("\"iperf 3") {
        json::read(source.text, &mut reading);
    }
    if source.text.contains(text::CONNECTING) || source.text.contains(text::ERROR) {
        text::read(source.text, &mut reading)?;
    }
    Ok(reading)
}

/// Adds a run for each direction of a test. `test` holds the options that they share.
fn add_runs(reading: &mut Reading, test: &Run, flows: Vec<Flow>) {
    let is_both_ways = flows.len() > 1;
    let number = reading.runs.last().map_or(1, |last| last.number + 1);
    for flow in flows {
        let mut run = Run { number, seconds: Some(flow.seconds), ..test.clone() };
        let direction = if flow.is_reverse { "reverse" } else { "forward" };
        if is_both_ways {
            run.phase = Some(direction.into());
        } else {
            run.param("direction", Some(direction));
        }
        run.param("protocol", Some(if flow.datagrams.is_some() { "UDP" } else { "TCP" }));
        run.add(Metric::bandwidth(), Some(flow.rate));
        run.add(Metric::cost("retransmits"), flow.retransmits);
        if let Some(Datagrams { lost, total, jitter_ms }) = flow.datagrams {
            run.add(loss(), Some(100.0 * lost / total));
            run.add(Metric::time("jitter"), Some(jitter_ms / 1e3));
            reading.note("iperf3 sends UDP at the rate of -b, so unless that is 0, bytes/s moves only with the loss");
        } else if run.params.contains_key("rate") {
            reading.note("iperf3 was held to a rate by -b, so bytes/s moves only if it fell short of that");
        }
        // A UDP sender's intervals say nothing of what arrived.
        let has_timeline = run.invalid.is_none() && (flow.is_reverse || flow.datagrams.is_none());
        reading.runs.push(run);
        if has_timeline && flow.intervals.len() > 1 {
            reading.add_timeline(reading.runs.len() - 1, flow.timeline());
        }
    }
}

impl Flow {
    fn timeline(&self) -> Result<Timeline> {
        let usual = intervals::usual_length(self.intervals.iter().map(Stretch::seconds)).context("there are none")?;
        let end = self.intervals.iter().map(|own| own.span.end).fold(0.0, f64::max);
        let share = self.intervals.iter().map(|own| own.done.work).sum::<f64>() / (self.rate * self.seconds);
        ensure!((share - 1.0).abs() <= SLACK, "they add up to {:.0}% of what arrived", share * 100.0);
        let timeline = intervals::resample(&self.intervals, intervals::round_interval(usual), end)?;
        Ok(Timeline { unit: Unit::BytesPerSecond, ..timeline })
    }
}
