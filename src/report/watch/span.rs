//! The stretch of time that a sample covers.

use jiff::Timestamp;
use jiff::tz::TimeZone;

/// A header is repeated after this many lines.
pub(super) const PAGE: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub enum SpanKind {
    SinceBoot,
    Interval,
    Total,
}

pub struct SampleSpan {
    pub kind: SpanKind,
    pub seconds: f64,
    pub end: Timestamp,
}

impl SampleSpan {
    pub fn ending_now(kind: SpanKind, seconds: f64) -> Self {
        Self { kind, seconds, end: Timestamp::now() }
    }

    /// The time of day at which the span ended.
    pub(super) fn clock(&self, zone: &TimeZone) -> String {
        let time = zone.to_datetime(self.end).time();
        format!("{:02}:{:02}:{:02}", time.hour(), time.minute(), time.second())
    }
}
