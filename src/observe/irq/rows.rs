//! The `irq` observer's rows and tables. Times are in seconds.

use serde::Serialize;

use crate::observe::probe::LostRow;
use crate::observe::sample::Scale::{One, Percent};
use crate::observe::sample::{Column, Row, Sample, SamplePart, each_row, largest};

/// One source's interrupts on one CPU.
#[derive(Serialize)]
#[serde(tag = "kind", rename = "source")]
pub struct SourceRow {
    pub source: String,
    pub soft: bool,
    pub cpu: u32,
    pub interrupts: u64,
    pub taken: f64,
}

impl SourceRow {
    const COLUMNS: &[Column<Self>] = &[
        Column::text("source", |row: &Self| row.source.as_str().into()),
        Column::text("type", |row: &Self| if row.soft { "soft" } else { "hard" }.into()),
        Column::number("CPU", One, |row: &Self| row.cpu.into()),
        Column::rate("per s", One, |row: &Self| row.interrupts.into()).width(7),
        Column::rate("% of CPU", Percent, |row: &Self| row.taken.into()).decimals(3),
    ];
}

/// The time that one process lost to hard and to soft interrupts.
#[derive(Serialize)]
#[serde(tag = "kind", rename = "victim")]
pub struct VictimRow {
    pub pid: Option<u32>,
    pub command: String,
    pub hard: f64,
    pub soft: f64,
    /// The largest come first.
    pub sources: Vec<TakenBy>,
    pub cpu: Option<f64>,
    pub run_queue_wait: Option<f64>,
}

#[derive(Serialize)]
pub struct TakenBy {
    pub source: String,
    pub taken: f64,
}

impl VictimRow {
    const COLUMNS: &[Column<Self>] = &[
        Column::number("PID", One, |row: &Self| row.pid.into()).width(7),
        Column::text("COMMAND", |row: &Self| row.command.as_str().into()).width(15),
        Column::time("CPU", |row: &Self| row.cpu.into()),
        Column::time("wait", |row: &Self| row.run_queue_wait.into()),
        Column::time("hard", |row: &Self| row.hard.into()),
        Column::time("soft", |row: &Self| row.soft.into()),
        Column::text("most from", |row: &Self| row.sources.first().map(|most| most.source.as_str()).into()),
    ];
}

/// A source that took so much time that processes should be kept off its CPUs.
#[derive(Serialize)]
#[serde(tag = "kind", rename = "fence")]
pub struct FenceRow {
    pub source: String,
    /// The source's share of all the time that processes lost.
    pub share: f64,
    pub cpus: String,
    pub everywhere: bool,
}

impl FenceRow {
    fn advice(&self) -> SamplePart<'_> {
        let advice = match self.everywhere {
            true => "It comes on every CPU, so steer it to a few before fencing those off.".into(),
            false => format!("It comes on CPU {}: keep the processes that matter off there.", self.cpus),
        };
        let percent = self.share * 100.0;
        SamplePart::Paragraph(format!("{} took {percent:.0}% of the time that processes lost. {advice}", self.source))
    }
}

/// In each list the largest come first. Only the totals can have a fence.
pub struct IrqSample {
    pub sources: Vec<SourceRow>,
    pub victims: Vec<VictimRow>,
    pub lost: Option<LostRow>,
    pub fence: Option<FenceRow>,
}

impl Sample for IrqSample {
    fn rows(&self) -> Vec<&dyn Row> {
        let tables = each_row(&self.sources).chain(each_row(&self.victims));
        tables.chain(each_row(&self.lost)).chain(each_row(&self.fence)).collect()
    }

    fn parts(&self, is_total: bool) -> Vec<SamplePart<'_>> {
        let mut parts = vec![
            SamplePart::table(SourceRow::COLUMNS, largest(&self.sources, is_total)),
            SamplePart::table(VictimRow::COLUMNS, largest(&self.victims, is_total)),
        ];
        parts.extend(self.lost.map(LostRow::remark));
        parts.extend(self.fence.as_ref().map(FenceRow::advice));
        parts
    }
}
