//! The `query` observer's rows and tables.

use serde::{Serialize, Serializer};

use crate::observe::probe::LostRow;
use crate::observe::sample::Scale::One;
use crate::observe::sample::{Column, Distribution, Row, Sample, SamplePart, each_row, largest};
use crate::units::Unit;

#[derive(Clone, Copy, PartialEq)]
pub enum QueryGroup {
    All,
    NotPreempted,
    Preempted,
    CacheHit,
    CacheMiss,
}

impl QueryGroup {
    pub fn name(self) -> &'static str {
        match self {
            Self::All => "all",
            Self::NotPreempted => "not pre-empted",
            Self::Preempted => "pre-empted",
            Self::CacheHit => "cache hit",
            Self::CacheMiss => "cache miss",
        }
    }
}

impl Serialize for QueryGroup {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

#[derive(Serialize)]
#[serde(tag = "kind", rename = "queries")]
pub struct QueriesRow {
    pub group: QueryGroup,
    pub queries: u64,
    pub latency: Distribution,
}

impl QueriesRow {
    const COLUMNS: &[Column<Self>] = &[
        Column::text("queries", |row: &Self| row.group.name().into()),
        Column::number("count", One, |row: &Self| row.queries.into()).width(8),
        Column::rate("per s", One, |row: &Self| row.queries.into()).width(7),
        Column::time("mean", |row: &Self| row.latency.mean.into()),
        Column::time("p50", |row: &Self| row.latency.p50.into()),
        Column::time("p99", |row: &Self| row.latency.p99.into()),
        Column::time("max", |row: &Self| row.latency.max.into()),
    ];

    fn histogram(&self) -> SamplePart<'_> {
        let title = format!("Latency, {}", self.group.name());
        SamplePart::Histogram { title, unit: Unit::Seconds, buckets: &self.latency.buckets }
    }
}

/// A process that took the CPU from queries, and the seconds that they waited for it.
#[derive(Serialize)]
#[serde(tag = "kind", rename = "preemptor")]
pub struct PreemptorRow {
    pub pid: Option<u32>,
    pub command: String,
    pub preemptions: u64,
    pub taken: f64,
}

impl PreemptorRow {
    const COLUMNS: &[Column<Self>] = &[
        Column::number("PID", One, |row: &Self| row.pid.into()).width(7),
        Column::text("pre-empted by", |row: &Self| row.command.as_str().into()),
        Column::number("times", One, |row: &Self| row.preemptions.into()).width(7),
        Column::time("waited", |row: &Self| row.taken.into()),
    ];
}

pub struct QuerySample {
    pub groups: Vec<QueriesRow>,
    /// The largest come first. Only the totals have any.
    pub preemptors: Vec<PreemptorRow>,
    pub lost: Option<LostRow>,
}

impl Sample for QuerySample {
    fn rows(&self) -> Vec<&dyn Row> {
        each_row(&self.groups).chain(each_row(&self.preemptors)).chain(each_row(&self.lost)).collect()
    }

    fn parts(&self, is_total: bool) -> Vec<SamplePart<'_>> {
        let mut parts = vec![
            SamplePart::table(QueriesRow::COLUMNS, &self.groups),
            SamplePart::table(PreemptorRow::COLUMNS, largest(&self.preemptors, is_total)),
        ];
        if is_total {
            // Without a hit, the histogram of the misses would repeat that of all queries.
            let has_hits = self.groups.iter().any(|row| row.group == QueryGroup::CacheHit && row.queries > 0);
            let shown = self.groups.iter().filter(|row| has_hits || row.group != QueryGroup::CacheMiss);
            parts.extend(shown.map(QueriesRow::histogram));
        }
        parts.extend(self.lost.map(LostRow::remark));
        parts
    }
}
