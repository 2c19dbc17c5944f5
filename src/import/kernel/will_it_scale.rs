//! Reads will-it-scale: the output of one of its programs, and the CSV of its `runtest.py`.

use anyhow::Result;

use crate::import::scan::{self, Section, Span};
use crate::import::{InferredParam, Reading, Run, ToolOutput};
use crate::text::starts_with_digit;
use crate::units::Metric;

const TOOL: &str = "will-it-scale";
const TESTCASE: &str = "testcase:";
const CSV_HEADER: &str = "tasks,processes,processes_idle,threads,threads_idle,linear";
/// `runtest.py` measures each point for this long.
const CSV_SECONDS: f64 = 5.0;

pub fn read(source: &ToolOutput) -> Result<Reading> {
    let mut reading = Reading::of(TOOL);
    if source.text.contains(TESTCASE) && source.text.contains("warmup") {
        for section in scan::sections(source.text, &[TESTCASE, "average:"]) {
            read_program(&section, &mut reading)?;
        }
    }
    if source.text.contains(CSV_HEADER) {
        for (index, section) in scan::sections(source.text, &[CSV_HEADER]).iter().enumerate() {
            read_csv(section, index + 1, &mut reading)?;
        }
    }
    Ok(reading)
}

fn read_program(section: &Section, reading: &mut Reading) -> Result<()> {
    let position = |word: &str| section.lines.iter().position(|line| line.text == word);
    let Some(name) = section.field(TESTCASE).filter(|_| position("warmup").is_some()) else { return Ok(()) };
    let mut run = Run::new(TOOL, Some(&name.excerpt()), reading.runs.len() + 1);
    // A task that fails an assertion dies, and the others go on.
    run.invalid = section.lines.iter().find(|line| line.contains("Assertion `")).map(|line| line.excerpt());
    let (Some(average), Some(start)) = (section.number("average:")?, position("measurement")) else {
        let why = "will-it-scale's output ends before its average, which it prints only with -s SECONDS";
        reading.failures.push(run.invalid.unwrap_or(why.into()));
        return Ok(());
    };
    let reports = section.lines[start..].iter().filter(|line| line.starts_with("min:"));
    let seconds: Vec<[f64; 3]> = reports.map(|line| line.numbers("min:{} max:{} total:{}")).collect::<Result<_>>()?;
    let length = seconds.len() as f64;
    let mean = seconds.iter().map(|[_, _, total]| total).sum::<f64>() / length;
    if seconds.is_empty() || (mean - average).abs() > 1.0 {
        run.invalid.get_or_insert_with(|| "its average is not that of its seconds, so some output is missing".into());
    } else if seconds.iter().all(|[min, _, _]| *min == 0.0) {
        run.invalid.get_or_insert_with(|| "one of its tasks did no work".into());
    }
    run.wrote = ["write", "unlink", "fallocate"].iter().any(|word| name.contains(word));
    run.seconds = Some(length);
    run.amount("duration", Some(format!("{length} s")));
    run.inferred.extend(tasks(&seconds));
    section.label(&mut run);
    run.add(Metric::operations(), Some(average));
    reading.runs.push(run);
    Ok(())
}

/// The program does not print its number of tasks. In each second, their mean lies between the least and the greatest.
fn tasks(seconds: &[[f64; 3]]) -> Option<InferredParam> {
    let busy = || seconds.iter().filter(|[_, max, _]| *max > 0.0);
    let fewest = busy().map(|[_, max, total]| (total / max).ceil()).reduce(f64::max)?;
    let most = busy().map(|[min, _, total]| (total / min).floor()).reduce(f64::min)?;
    let text = if fewest == most { format!("{fewest}") } else { format!("at least {fewest}") };
    (fewest <= most).then_some(InferredParam { name: "tasks", text, range: fewest..=most })
}

fn read_csv(section: &Section, number: usize, reading: &mut Reading) -> Result<()> {
    let rows = section.lines.iter().skip_while(|line| !line.starts_with(CSV_HEADER));
    for row in rows.filter(|line| starts_with_digit(line) && line.contains(',') && !line.contains(' ')) {
        let [tasks, processes, _, threads, _, _] = row.parts(",").collect::<Vec<Span>>()[..] else {
            return Err(row.error("expected six cells"));
        };
        // The first row is the origin of a plot.
        let tasks = tasks.count()?;
        for (mode, average) in [("processes", processes), ("threads", threads)].into_iter().filter(|_| tasks > 0) {
            if average.text == "-1" {
                reading.failures.push(format!("will-it-scale printed no average for {tasks} {mode}"));
                continue;
            }
            let mut run = Run { seconds: Some(CSV_SECONDS), ..Run::new(TOOL, Some(mode), number) };
            run.param("tasks", Some(tasks));
            section.label(&mut run);
            run.add(Metric::operations(), Some(average.number()?));
            reading.runs.push(run);
        }
    }
    Ok(())
}
