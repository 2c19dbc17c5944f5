//! Reads fs_mark. Each iteration finds the filesystem as the one before left it, so all of them are one run.

use anyhow::Result;

use crate::import::intervals::{self, Stretch};
use crate::import::scan::{self, Section, Span};
use crate::import::{Reading, Run, ToolOutput};
use crate::record::Timeline;
use crate::text::starts_with_digit;
use crate::units::Metric;

const HEADER: &str = "FSUse%";
const FULL: &str = "Insufficient free space";
const FAULTS: &[&str] = &[FULL, "fs_mark: ", "Error in ", "fill_dir:", "fopen failed to open", "fscanf read too few"];
/// A row has this many cells, without `-v` and with it.
const CELLS: [usize; 2] = [5, 23];

struct Iteration {
    /// The files of all the iterations so far.
    count: u64,
    size: u64,
    rate: f64,
}

pub fn read(source: &ToolOutput) -> Result<Reading> {
    let mut reading = Reading::of("fs_mark");
    if !source.text.contains(HEADER) {
        return Ok(reading);
    }
    let place = |line: Span| [is_command(line), threads(line).is_some(), is_header(line)].iter().position(|is| *is);
    for section in scan::sections_by(source.text, place) {
        if section.lines.iter().any(|line| place(*line).is_some()) {
            read_section(&section, &mut reading)?;
        }
    }
    Ok(reading)
}

fn is_command(line: Span) -> bool {
    line.starts_with('#') && line.words().nth(1).is_some_and(|word| word.ends_with("fs_mark")) && line.contains(" -")
}

fn is_header(line: Span) -> bool {
    line.starts_with(HEADER) && line.contains("Files/sec")
}

fn threads(line: Span<'_>) -> Option<Span<'_>> {
    line.without_prefix("#")?.without_prefix("Version")?.around(" thread(s)")?.0.after(",")
}

fn read_section(section: &Section, reading: &mut Reading) -> Result<()> {
    let mut run = Run { wrote: true, ..Run::new("fs_mark", None, reading.runs.len() + 1) };
    let command =
        Vec::from_iter(section.lines.iter().find(|line| is_command(**line)).iter().flat_map(|line| line.words()));
    let has = |flag: &str| command.iter().any(|word| word.text == flag);
    let fault = section.lines.iter().find(|line| FAULTS.iter().any(|fault| line.starts_with(fault)));
    // A run with -F ends when the filesystem is full.
    run.invalid = fault.filter(|line| !(has("-F") && line.starts_with(FULL))).map(|line| line.excerpt());

    let rows = section.lines.iter().copied().skip_while(|line| !is_header(*line));
    let iterations: Vec<Iteration> = rows.filter_map(|line| Iteration::of(line).transpose()).collect::<Result<_>>()?;
    let Some(first) = iterations.first() else {
        reading.failures.push(run.invalid.unwrap_or("fs_mark's output ends before its first result".into()));
        return Ok(());
    };
    let files = iterations.get(1).map_or(first.count, |second| second.count.saturating_sub(first.count));
    if iterations.windows(2).any(|pair| pair[1].count.checked_sub(pair[0].count) != Some(files)) {
        run.invalid.get_or_insert_with(|| "its iterations did not each add the same number of files".into());
    }
    let asked = loops(&command)?;
    if let Some(asked) = asked.filter(|asked| (iterations.len() as u64) < *asked) {
        run.invalid.get_or_insert(format!("it did {} of {asked} iterations", iterations.len()));
    }
    let threads = section.lines.iter().find_map(|line| threads(*line)).map(Span::count).transpose()?;
    run.param("threads", threads);
    run.amount("files", Some(files / threads.unwrap_or(1).max(1)));
    run.amount("size", Some(first.size));
    run.amount("iterations", if has("-F") { Some("until full".into()) } else { asked.map(|asked| asked.to_string()) });
    run.param("keep", has("-k").then_some("yes"));
    add_options(&mut run, section)?;

    let mut stretches = Vec::new();
    let mut seconds = 0.0;
    for iteration in &iterations {
        let start = seconds;
        seconds += files as f64 / iteration.rate;
        stretches.push(Stretch::new(start..seconds, files as f64));
    }
    let rate = files as f64 * iterations.len() as f64 / seconds;
    run.add(Metric::rate_of("files/s", "file"), Some(if rate.is_finite() { rate } else { 0.0 }));
    run.seconds = seconds.is_finite().then_some(seconds);
    // fs_mark appends all that it prints to `fs_log.txt`, which may lie beside the saved output.
    let start = section.lines.iter().find_map(|line| line.after("thread(s) starting at"));
    run.identity = start.map(|start| format!("{} {seconds}", start.excerpt()));
    reading.runs.push(run);
    if iterations.len() > 1 {
        reading.add_timeline(reading.runs.len() - 1, timeline(&stretches, seconds));
    }
    Ok(())
}

fn timeline(stretches: &[Stretch], seconds: f64) -> Result<Timeline> {
    let usual = intervals::usual_length(stretches.iter().map(Stretch::seconds));
    intervals::resample(stretches, usual.map_or(1.0, intervals::round_interval), seconds)
}

/// The value of `-L`, which may be joined to it.
fn loops(command: &[Span]) -> Result<Option<u64>> {
    let Some(place) = command.iter().rposition(|word| word.starts_with("-L")) else { return Ok(None) };
    let joined = command[place].without_prefix("-L").filter(|value| !value.is_empty());
    joined.or(command.get(place + 1).copied()).map(Span::count).transpose()
}

fn add_options(run: &mut Run, section: &Section) -> Result<()> {
    let comments = Section::of(&Vec::from_iter(section.lines.iter().filter_map(|line| line.without_prefix("#"))));
    run.fact("fs_mark version", comments.field("Version").map(|rest| rest.until(",").excerpt()));
    run.param("sync", comments.field("Sync method").map(|method| method.until(":").excerpt()));
    run.param("directories", comments.field("Directories").map(Span::excerpt));
    let number = |field: &str, unit: &str| comments.field(field).map_or(Ok(None), |rest| rest.number_before(unit));
    run.param("name length", number("File names", "bytes long")?);
    run.param("write size", number("Files info", "bytes per write")?);
    section.label(run);
    Ok(())
}

impl Iteration {
    fn of(line: Span) -> Result<Option<Self>> {
        let cells = Vec::from_iter(line.words());
        let is_whole_number = |cell: &Span| cell.count().is_ok();
        if cells.len() < 2 || !is_whole_number(&cells[0]) || !starts_with_digit(&cells[1]) {
            return Ok(None);
        }
        if !CELLS.contains(&cells.len()) {
            return Err(line.error(format_args!("expected 5 cells, or 23 with -v, and found {}", cells.len())));
        }
        Ok(Some(Self { count: cells[1].count()?, size: cells[2].count()?, rate: cells[3].number()? }))
    }
}
