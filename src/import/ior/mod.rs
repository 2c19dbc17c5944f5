//! Reads IOR's text, JSON and CSV. Each iteration is a run.

mod csv;
mod json;
pub mod options;
mod text;

use anyhow::Result;

use self::options::KnownOption;
use self::options::OptionKind::{Amount, Directives, IgnoredSwitch, IgnoredValue, Setting, Switch};
use super::scan::{MIB, Span};
use super::{Reading, Run, ToolOutput};
use crate::units::Metric;

/// IOR's options. A letter that is not listed here becomes a setting under its own name.
pub const OPTIONS: &[KnownOption] = &[
    ('a', "api", Setting),
    ('A', "refNum", IgnoredValue),
    ('b', "blocksize", Amount),
    ('B', "posix.odirect", Switch),
    ('c', "collective", IgnoredSwitch),
    ('C', "reorderTasks", IgnoredSwitch),
    ('d', "interTestDelay", Setting),
    ('D', "deadlineForStonewalling", Amount),
    ('e', "fsync", Switch),
    ('E', "useExistingTestFile", Switch),
    ('f', "script", Setting),
    ('F', "filePerProc", IgnoredSwitch),
    ('g', "intraTestBarriers", Switch),
    ('G', "setTimeStampSignature", IgnoredValue),
    ('H', "showHints", IgnoredSwitch),
    ('i', "repetitions", IgnoredValue),
    ('I', "individualDataSets", Switch),
    ('j', "outlierThreshold", IgnoredValue),
    ('k', "keepFile", IgnoredSwitch),
    ('K', "keepFileWithError", IgnoredSwitch),
    ('l', "dataPacketType", Setting),
    ('m', "multiFile", Switch),
    ('M', "memoryPerNode", Setting),
    ('n', "noFill", Switch),
    ('N', "numTasks", IgnoredValue),
    ('o', "testFile", IgnoredValue),
    ('O', "directives", Directives),
    ('p', "preallocate", Switch),
    ('P', "useSharedFilePointer", Switch),
    ('q', "quitOnError", IgnoredSwitch),
    ('Q', "taskPerNodeOffset", Setting),
    ('r', "readFile", Switch),
    ('R', "checkRead", Switch),
    ('s', "segments", Amount),
    ('S', "useStridedDatatype", Switch),
    ('t', "xfersize", Amount),
    ('T', "maxTimeDuration", Amount),
    ('u', "uniqueDir", Switch),
    ('v', "verbose", IgnoredSwitch),
    ('V', "useFileView", Switch),
    ('w', "writeFile", Switch),
    ('W', "checkWrite", Switch),
    ('x', "singleXferAttempt", Switch),
    ('X', "reorderTasksRandomSeed", IgnoredValue),
    ('y', "dualMount", Switch),
    ('Y', "fsyncPerWrite", Switch),
    ('z', "randomOffset", IgnoredSwitch),
    ('Z', "reorderTasksRandom", IgnoredSwitch),
    (' ', "dryRun", Switch),
    (' ', "minTimeDuration", Amount),
    (' ', "random-offset-seed", IgnoredValue),
    (' ', "savePerOpDataCSV", IgnoredValue),
    (' ', "saveRankPerformanceDetailsCSV", IgnoredValue),
    (' ', "segmentCount", IgnoredValue),
    (' ', "stoneWallingStatusFile", IgnoredValue),
    (' ', "stoneWallingWearOut", Switch),
    (' ', "stoneWallingWearOutIterations", Amount),
    (' ', "summaryAlways", IgnoredValue),
    (' ', "summaryFile", IgnoredValue),
    (' ', "summaryFormat", IgnoredValue),
    (' ', "transferSize", IgnoredValue),
    (' ', "warningAsErrors", IgnoredSwitch),
];

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Write,
    Read,
}

#[derive(Clone, Copy)]
struct Figures {
    mib_per_second: f64,
    operations_per_second: Option<f64>,
    seconds: Option<f64>,
}

/// One set of options and its iterations. A script can hold several.
#[derive(Clone, Default)]
struct IorTest {
    template: Run,
    rows: Vec<(Access, Figures)>,
    /// IOR's own summary of the rows, for writes and for reads.
    means: [Option<Figures>; 2],
}

pub fn read(source: &ToolOutput) -> Result<Reading> {
    let mut reading = Reading::of("IOR");
    json::read(source.text, &mut reading)?;
    text::read(source.text, &mut reading)?;
    csv::read(source.text, &mut reading)?;
    Ok(reading)
}

impl Access {
    fn parse(word: &str) -> Option<Self> {
        [Self::Write, Self::Read].into_iter().find(|access| word.eq_ignore_ascii_case(access.name()))
    }

    fn name(self) -> &'static str {
        if self == Self::Write { "write" } else { "read" }
    }
}

/// The first line in which IOR says that something went wrong.
fn fault<'a>(mut lines: impl Iterator<Item = Span<'a>>) -> Option<String> {
    let is_fault = |line: &Span| {
        ["ior ERROR", "ERROR:"].iter().any(|start| line.starts_with(start))
            || line.to_lowercase().contains("incorrect data")
    };
    lines.find(is_fault).map(Span::excerpt)
}

impl IorTest {
    fn new(version: Option<Span>, command: Option<Span>) -> Result<Self> {
        let mut template = Run::new("ior", None, 0);
        template.fact("IOR version", version.map(Span::excerpt));
        if let Some(command) = command {
            // Before 3.2, the header leaves out these two options if they have their defaults.
            template.amount("segments", Some(1));
            template.param("type", Some("independent"));
            options::declare(&mut template, command, OPTIONS)?;
        }
        Ok(Self { template, ..Self::default() })
    }

    fn has_results(&self) -> bool {
        !self.rows.is_empty() || self.means.iter().any(Option::is_some)
    }

    /// Records one line of the header. `name` is the option's name in current versions of IOR.
    fn option(&mut self, name: &str, value: Span) {
        let template = &mut self.template;
        let text = |part: Span| Some(part.excerpt());
        match name {
            "test filename" => template.fact("file", text(value)),
            "api" => template.param(name, text(value.until(" ("))),
            "access" => {
                template.param(name, text(value.until(",")));
                template.param("type", value.after(",").and_then(text));
            }
            "clients" => {
                template.param("tasks", text(value.until(" (")));
                template.param("clients per node", value.after("(").and_then(|rest| text(rest.until(" per"))));
            }
            "pattern" => template.amount("segments", value.after("(").and_then(|rest| text(rest.until(" segment")))),
            "ordering in a file" => template.amount(name, text(value.until(" offsets"))),
            "ordering inter file" => template.param(name, text(value.until(" offset"))),
            "type" | "nodes" | "tasks" | "clients per node" => template.param(name, text(value)),
            "segments" | "xfersize" | "blocksize" => template.amount(name, text(value)),
            "stonewallingTime" => template.amount("deadlineForStonewalling", text(value)),
            _ => options::printed_switch(template, OPTIONS, name, &value),
        }
    }
}

/// Adds the tests of one start of IOR.
fn add(tests: Vec<IorTest>, fault: Option<&String>, reading: &mut Reading) {
    let is_script = tests.iter().filter(|test| test.has_results()).count() > 1;
    for (index, mut test) in tests.into_iter().enumerate() {
        // A script's tests can differ in options that IOR never prints.
        test.template.param("test", is_script.then_some(index));
        let params = &mut test.template.params;
        if params.contains_key("writeFile") && params.contains_key("readFile") {
            // Asking for both phases is the same as asking for neither.
            params.retain(|name, _| name != "writeFile" && name != "readFile");
        }
        let is_dry = params.contains_key("dryRun");
        test.template.invalid = fault.cloned().or(is_dry.then(|| "it was a dry run".into()));
        add_test(test, reading);
    }
}

fn add_test(IorTest { template, mut rows, means }: IorTest, reading: &mut Reading) {
    for (access, mean) in [Access::Write, Access::Read].into_iter().zip(means) {
        let mut own = rows.iter_mut().filter(|(own, _)| *own == access);
        match (mean, own.next(), own.next()) {
            // A row rounds large numbers, and the summary does not.
            (Some(mean), Some((_, only)), None) if (only.mib_per_second - mean.mib_per_second).abs() <= 0.51 => {
                only.mib_per_second = mean.mib_per_second;
            }
            (Some(mean), None, _) => rows.push((access, mean)),
            _ => {}
        }
    }

    let before = reading.runs.last().map_or(0, |run| run.number);
    let mut iterations = [0; 2];
    for (access, figures) in rows {
        let iteration = &mut iterations[access as usize];
        *iteration += 1;
        let mut run = Run {
            phase: Some(access.name().into()),
            number: before + *iteration,
            seconds: figures.seconds,
            wrote: access == Access::Write,
            ..template.clone()
        };
        run.add(Metric::bandwidth(), Some(figures.mib_per_second * MIB));
        run.add(Metric::operations(), figures.operations_per_second);
        run.add_extra(Metric::time("total time"), figures.seconds);
        if let Some(mean) = means[access as usize].filter(|_| *iteration == 1) {
            run.add_extra(Metric::byte_rate("mean of all iterations: bytes/s"), Some(mean.mib_per_second * MIB));
            run.add_extra(Metric::rate("mean of all iterations: operations/s"), mean.operations_per_second);
            run.add_extra(Metric::time("mean of all iterations: total time"), mean.seconds);
        }
        reading.runs.push(run);
    }
}
