//! A report's tables: the verdicts, the other metrics and each operation's latency.

use super::document::Align::{Left, Right};
use super::document::Table;
use super::group::CellGroup;
use super::number::{self, grouped, quantity};
use super::{answer, grid, metrics, ranking};
use crate::analysis::{Cell, Verdict};
use crate::record::{Latency, Record};
use crate::units::{Metric, Role, Statistic, Unit};

impl<'a> CellGroup<'a> {
    /// The words that tell a cell from the others in its group.
    pub(super) fn label(&self, cell: &Cell) -> String {
        let workload = self.workload.is_none().then_some(cell.point().workload.as_str());
        let words = workload.into_iter().chain(cell.words());
        words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
    }

    fn labelled(&self, cell: &Cell, what: &str) -> String {
        format!("{} {}", self.label(cell), if cell.phase() == Some(what) { "" } else { what }).trim().into()
    }

    /// The baseline that heads a variant's tables. A row with a different baseline names it in its label.
    fn baseline_of(&self, variant: usize) -> usize {
        self.cells[0].baseline_of(variant)
    }

    /// A table with the columns of [`Self::row`]. Variant 0 stands for a variant on its own.
    fn table(&self, title: &str, variant: usize) -> Table {
        let name = |variant: usize| self.record.plan.variants[variant].name.as_str();
        let first = name(self.baseline_of(variant));
        let other = if variant == 0 { "" } else { name(variant) };
        let sides = [(title, Left), (first, Right), ("sd", Right), (other, Right), ("sd", Right)];
        let answers = [("ratio", Right), ("interval", Left), ("p", Right), ("verdict", Left), ("gate", Left)];
        Table::new(sides.into_iter().chain(answers))
    }

    fn row(&self, cell: &Cell, mut label: String, variant: usize, metric: &Metric) -> Vec<String> {
        let is_imported = self.record.plan.is_imported();
        let side = |variant| {
            let summary = cell.summary(variant, metric);
            let share = summary.stddev.zip(summary.mean).map(|(stddev, mean)| stddev / mean * 100.0);
            let share = share.filter(|share| is_imported && share.is_finite());
            let is_unsaid = self.primary.is_none()
                && metric == cell.primary()
                && metric.has_role(&Role::Throughput)
                && metric.unit == Unit::PerSecond;
            let mean =
                quantity(summary.mean, metric.unit) + if is_unsaid && summary.mean.is_some() { "/s" } else { "" };
            [mean, share.map(|share| format!("{share:.1}%")).unwrap_or_default()]
        };
        if variant == 0 {
            let limit = |log: f64| quantity(Some(log.exp()), metric.unit);
            let interval = cell.mean_interval(0, metric).map(|mean| match mean.half_width.exp() {
                ..number::WIDEST => format!("[{}, {}]", limit(mean.low()), limit(mean.high())),
                _ => number::TOO_WIDE.into(),
            });
            let invalid = if cell.recorded().variants[0].faults.is_empty() { "" } else { "invalid" };
            let rest = ["", "", "", &interval.unwrap_or_default(), "", invalid, ""].map(String::from);
            return [label].into_iter().chain(side(0)).chain(rest).collect();
        }
        let comparison = cell.compare(variant, metric);
        let (ratio, interval) = number::ratio(comparison.ratio, comparison.interval);
        let p = comparison.interval.filter(|_| is_imported).map(|interval| number::p_value(interval.p));
        let is_exact = metric.is_exact && !matches!(comparison.verdict, Verdict::Unknown | Verdict::Invalid);
        let verdict = match comparison.primary || comparison.gated_loss.is_some() || is_exact {
            true if is_imported => answer::word(comparison.verdict).into(),
            true => answer::verdict(&comparison),
            false => String::new(),
        };
        let gate = comparison.gate_result().map_or("", metrics::gate_word).to_owned();
        if comparison.baseline != self.baseline_of(variant) {
            label += &format!(" (against {})", self.record.plan.variants[comparison.baseline].name);
        }
        let sides = side(comparison.baseline).into_iter().chain(side(variant));
        [label].into_iter().chain(sides).chain([ratio, interval, p.unwrap_or_default(), verdict, gate]).collect()
    }

    fn compared(&self) -> std::ops::Range<usize> {
        let variants = self.record.plan.variants.len();
        usize::from(variants > 1)..variants
    }

    fn verdicts(&self, variant: usize) -> Table {
        // A lone cell has no label, so the metric takes its place.
        let common = self.primary.filter(|_| self.cells.iter().any(|cell| !self.label(cell).is_empty()));
        let mut table = self.table(&self.title(common.map(|metric| self.cells[0].label(metric)).as_deref()), variant);
        for cell in self.cells.iter().filter(|cell| cell.has(variant)) {
            let is_plain = self.primary.is_none() && cell.primary().has_role(&Role::Throughput);
            let primary = cell.label(cell.primary());
            let label = self.labelled(cell, if common.is_some() || is_plain { "" } else { &primary });
            table.rows.push(self.row(cell, label, variant, cell.primary()));
            if let Some(burst) = cell.burst() {
                let label = if self.label(cell).is_empty() { burst.name.clone() } else { "  in the burst".into() };
                table.rows.push(self.row(cell, label, variant, burst));
            }
            for gated in cell.beside_primary() {
                let indent = if self.label(cell).is_empty() { "" } else { "  " };
                table.rows.push(self.row(cell, format!("{indent}{}", cell.label(gated)), variant, gated));
            }
        }
        table
    }

    fn other_metrics(&self, variant: usize, has_minor: bool) -> Table {
        let mut table = self.table(&self.title(Some("other metrics")), variant);
        let is_grid = grid::columns(self).is_some();
        for cell in self.cells.iter().filter(|cell| cell.has(variant)) {
            let metrics = cell.metrics();
            let with_verdicts = cell.burst().filter(|_| !is_grid);
            let gated = cell.beside_primary();
            let kinds = &cell.shown(variant).latencies;
            let summaries = |metric| [0, variant].map(|variant| cell.summary(variant, metric));
            for (index, metric) in metrics.iter().enumerate().skip(1) {
                let repeats =
                    |earlier: &&'a Metric| metric.is_part_of(earlier) && summaries(earlier) == summaries(metric);
                let is_elsewhere =
                    with_verdicts == Some(metric) || gated.contains(metric) || is_in_latency_table(metric, kinds);
                if !(metric.is_minor && !has_minor || is_elsewhere || metrics[..index].iter().any(repeats)) {
                    table.rows.push(self.row(cell, self.labelled(cell, &metric.name), variant, metric));
                }
            }
        }
        table
    }

    fn latencies(&self) -> Table {
        let title = self.title(Some("latency"));
        let statistics = ["count", "mean", "p50", "p95", "p99", "p99.9", "max"].map(|name| (name, Right));
        let mut table = Table::new([(title.as_str(), Left), ("variant", Left)].into_iter().chain(statistics));
        for cell in &self.cells {
            for kind in cell.operations() {
                let is_only = cell.phase().is_some() && cell.operations().len() == 1;
                let mut name = self.labelled(cell, if is_only { "" } else { kind });
                for (index, variant) in self.record.plan.variants.iter().enumerate() {
                    let Some((_, latency)) = cell.shown(index).latencies.iter().find(|(own, _)| own == kind) else {
                        continue;
                    };
                    // A percentile beyond the number of samples would only repeat the maximum.
                    let point =
                        |q: f64| (q == 1.0 || latency.count() as f64 * (1.0 - q) >= 0.99).then(|| latency.quantile(q));
                    let times = [Some(latency.mean()), point(0.5), point(0.95), point(0.99), point(0.999), point(1.0)];
                    let start = [std::mem::take(&mut name), variant.name.clone(), grouped(latency.count())];
                    table.rows.push(start.into_iter().chain(times.map(|time| quantity(time, Unit::Seconds))).collect());
                }
            }
        }
        table
    }
}

/// The latency table has the percentiles of each of `kinds`. The mean of a lone kind would only repeat the rate.
fn is_in_latency_table(metric: &Metric, kinds: &[(String, Latency)]) -> bool {
    let Some(Role::Latency { operation, statistic }) = &metric.role else { return false };
    kinds.iter().any(|(kind, _)| kind == operation) && (*statistic != Statistic::Mean || kinds.len() == 1)
}

fn tidy(tables: impl IntoIterator<Item = Table>) -> Vec<Table> {
    tables.into_iter().filter(|table| !table.rows.is_empty()).map(Table::compact).collect()
}

pub fn verdicts(record: &Record) -> Vec<Table> {
    let tables = |group: &CellGroup| {
        let pairs = || group.compared().map(|variant| group.verdicts(variant)).collect();
        ranking::table(group).map(|table| vec![table]).or_else(|| grid::tables(group)).unwrap_or_else(pairs)
    };
    tidy(CellGroup::all(record).iter().flat_map(tables))
}

/// The tables of latencies and other metrics.
pub fn details(record: &Record, has_minor: bool) -> Vec<Table> {
    let tables = |group: &CellGroup| {
        let others = group.compared().map(|variant| group.other_metrics(variant, has_minor));
        tidy([group.latencies()].into_iter().chain(others))
    };
    CellGroup::all(record).iter().flat_map(tables).collect()
}
