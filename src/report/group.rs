//! Sorts a report's cells into the groups that share a table.

use crate::analysis::Cell;
use crate::record::Record;
use crate::units::Metric;

/// Cells that share a table.
pub struct CellGroup<'a> {
    pub record: &'a Record,
    pub cells: Vec<Cell<'a>>,
    /// The cells' workload, unless they are of several.
    pub workload: Option<&'a str>,
    /// The cells' primary metric, unless they have several.
    pub primary: Option<&'a Metric>,
}

impl<'a> CellGroup<'a> {
    /// Groups the cells by workload. Each row of an imported table names a workload, so such cells stay together.
    pub fn all(record: &'a Record) -> Vec<Self> {
        let cells: Vec<Cell> = Cell::all(record).collect();
        let is_table = record.plan.is_imported() && cells.iter().all(|cell| cell.phase().is_none());
        let group = |cells: &[Cell<'a>]| {
            let workload = cells[0].point().workload.as_str();
            let primary = cells[0].primary();
            Self {
                record,
                cells: cells.to_vec(),
                workload: cells.iter().all(|cell| cell.point().workload == workload).then_some(workload),
                primary: cells.iter().all(|cell| cell.primary() == primary).then_some(primary),
            }
        };
        cells.chunk_by(|a, b| is_table || a.point().workload == b.point().workload).map(group).collect()
    }

    pub fn title(&self, about: Option<&str>) -> String {
        self.workload.into_iter().chain(about).collect::<Vec<_>>().join(", ")
    }
}
