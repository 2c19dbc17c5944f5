//! Reads IOR's `-O summaryFormat=CSV`. The only options in it are two sizes and the number of tasks. IOR's warnings may
//! stand between its rows.

use anyhow::{Context, Result, ensure};

use super::{Access, Figures, IorTest};
use crate::import::Reading;
use crate::import::scan::{MIB, Span};
use crate::import::table::{Sheet, SheetRow, is_total};

pub fn read(text: &str, reading: &mut Reading) -> Result<()> {
    if !["(MiB/s)", "(MIB/S)", "(Mib/S)", "(mib/s)"].iter().any(|unit| text.contains(unit)) {
        return Ok(());
    }
    let is_header = |names: &[String]| {
        let has = |name: &str| names.iter().any(|own| own == name);
        has("access") && has("bw(mib/s)") && has("latency") && !has("variant")
    };
    let Some(sheet) = Sheet::parse(text, None, is_header)? else { return Ok(()) };
    let columns = ["access", "bw(MiB/s)", "IOPS", "total(s)", "block(KiB)", "xfer(KiB)", "numTasks", "iter"];
    let [access, bandwidth, operations, seconds, block, transfer, tasks, iteration] =
        columns.map(|name| sheet.find(name));
    let fault = super::fault(Span::lines(text));
    for row in &sheet.rows {
        let number = |column: Option<usize>| column.map(|column| filled(&sheet, row, column)).transpose();
        let name = access.map_or("", |column| row.cell(column));
        let Some(access) = Access::parse(name) else {
            let is_other_line = is_total(name) || number(bandwidth).is_err();
            ensure!(is_other_line, "line {}: its access is `{name}`, and must be write or read", row.line);
            continue;
        };
        // The last cell is read only to check that the row was not cut short.
        number(iteration)?;
        let mut test = IorTest::new(None, None)?;
        test.template.amount("blocksize", number(block)?.map(size));
        test.template.amount("xfersize", number(transfer)?.map(size));
        test.template.param("tasks", number(tasks)?);
        let figures = Figures {
            mib_per_second: number(bandwidth)?.unwrap_or_default(),
            operations_per_second: number(operations)?,
            seconds: number(seconds)?,
        };
        test.rows.push((access, figures));
        super::add(vec![test], fault.as_ref(), reading);
        // A read belongs to the iteration of the write before it.
        if let [.., before, run] = &mut reading.runs[..]
            && before.wrote
            && !run.wrote
        {
            run.number = before.number;
        }
    }
    reading.note("IOR's CSV leaves out most options, so runs that differ in those cannot be told apart");
    Ok(())
}

fn filled(sheet: &Sheet, row: &SheetRow, column: usize) -> Result<f64> {
    sheet.number(row, column)?.with_context(|| format!("{}: it has no number", sheet.place(row, column)))
}

/// A size as IOR's other forms spell it.
fn size(kib: f64) -> String {
    let bytes = (kib * 1024.0).round();
    let units = [("TiB", MIB * MIB), ("GiB", 1024.0 * MIB), ("MiB", MIB)];
    let (unit, scale) = units.into_iter().find(|(_, scale)| bytes >= *scale).unwrap_or(("bytes", 1.0));
    let decimals = if (bytes / scale).fract() == 0.0 { 0 } else { 2 };
    format!("{:.decimals$} {unit}", bytes / scale)
}
