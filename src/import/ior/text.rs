//! Reads IOR's default output, from 2.10 on. Versions differ in their columns, so columns are found by name.

use anyhow::Result;

use super::{Access, Figures, IorTest};
use crate::import::Reading;
use crate::import::scan::{self, Section, Span};

const BANNER: &str = "MPI Coordinated Test of Parallel I/O";
/// This bounds damaged input: no version of IOR has half as many columns.
const MOST_COLUMNS: usize = 64;

/// The names of a table's columns.
struct TableHeader {
    names: Vec<String>,
    is_summary: bool,
}

pub fn read(text: &str, reading: &mut Reading) -> Result<()> {
    if [BANNER, "bw(MiB/s) ", "bw(MiB/s)\t"].iter().any(|mark| text.contains(mark)) {
        scan::sections(text, &["IOR-"]).iter().try_for_each(|section| read_section(section, reading))?;
    }
    Ok(())
}

fn read_section(section: &Section, reading: &mut Reading) -> Result<()> {
    let version = section.field("IOR-").map(|rest| rest.until(":"));
    let start = IorTest::new(version, section.field("Command line used").or(section.field("Command line")))?;
    let mut tests = vec![start.clone()];
    let mut header: Option<TableHeader> = None;
    for line in section.lines.iter().copied() {
        let last = tests.len() - 1;
        let words: Vec<Span> = line.words().take(MOST_COLUMNS).collect();
        if let Some(found) = TableHeader::parse(line) {
            header = Some(found);
        } else if ["TestID", "Options:", "Summary:"].iter().any(|opener| line.starts_with(opener)) {
            if tests[last].has_results() {
                tests.push(start.clone());
            }
        } else if let (Some(header), Some(access)) =
            (header.as_ref().filter(|own| own.has(&words)), Access::parse(&words[0]))
        {
            let figures = header.figures(line, &words)?;
            if header.is_summary {
                let named = header.cell(&words, "Test#").map(Span::count).transpose()?;
                let index = named.map_or(last, |index| index as usize).min(last);
                tests[index].means[access as usize] = Some(figures);
            } else {
                tests[last].rows.push((access, figures));
            }
        } else if let Some(at) = line.find([':', '=']) {
            tests[last].option(line[..at].trim(), line.part(&line.text[at + 1..]));
        }
    }

    let fault = super::fault(section.lines.iter().copied());
    // 3.2 prints its banner above its JSON and its CSV too.
    let has_other_form = ["\"Began\"", "access,bw"].iter().any(|mark| section.line_with(mark).is_some());
    if !tests.iter().any(IorTest::has_results) && section.line_with(BANNER).is_some() && !has_other_form {
        reading.failures.push(fault.clone().unwrap_or("IOR's output ends before any result".into()));
    }
    super::add(tests, fault.as_ref(), reading);
    Ok(())
}

impl TableHeader {
    fn parse(line: Span) -> Option<Self> {
        // The CSV form, which a spreadsheet may have saved with tabs, gives its latency no unit.
        let is_csv = line.words().any(|word| word.text == "Latency");
        if is_csv || !["access", "Operation"].iter().any(|first| line.starts_with(first)) {
            return None;
        }
        // 2.10 has spaces within the names of its summary.
        let joined = line.replace(" (", "(").replace("Std Dev", "StdDev");
        let mut names: Vec<String> = joined.split_whitespace().take(MOST_COLUMNS).map(Into::into).collect();
        if line.contains("Std Dev") {
            // In 2.10's summary the rate of operations counts only one segment, and the names after the tenth do not
            // match the cells under them.
            names.iter_mut().filter(|name| name.ends_with("(OPs)")).for_each(String::clear);
            names.truncate(10);
        }
        let is_summary = names.get(1)?.starts_with("Max(");
        (is_summary || names[1].starts_with("bw(")).then_some(Self { names, is_summary })
    }

    /// Whether `words` are a row of this table, even one that is cut short, and not a sentence that starts the same
    /// way.
    fn has(&self, words: &[Span]) -> bool {
        let is_figure = |word: &Span| word.starts_with(|c: char| c.is_ascii_digit());
        let figures = words[1..].iter().filter(|word| is_figure(word)).count();
        figures > 0 && (figures == words.len() - 1 || figures > 3)
    }

    fn cell<'a>(&self, words: &[Span<'a>], name: &str) -> Option<Span<'a>> {
        words.get(self.names.iter().position(|own| own == name)?).copied()
    }

    fn figures(&self, line: Span, words: &[Span]) -> Result<Figures> {
        // 2.10 ends its rows in a mark for grep, and with -v its summary has more cells than names.
        let mark = words.last().filter(|word| ["XXCEL", "EXCEL"].contains(&word.text));
        let cells = words.len() - usize::from(mark.is_some());
        let is_long_summary = self.is_summary && mark.is_some() && cells == self.names.len() + 14;
        if cells != self.names.len() && !is_long_summary {
            return Err(line.error(format_args!("the row has {cells} cells under {} columns", self.names.len())));
        }
        let names =
            if self.is_summary { ["Mean(MiB)", "Mean(OPs)", "Mean(s)"] } else { ["bw(MiB/s)", "IOPS", "total(s)"] };
        let [bandwidth, operations, seconds] = names.map(|name| self.cell(words, name).map(Span::number).transpose());
        let mib_per_second =
            bandwidth?.ok_or_else(|| line.error(format_args!("its table has no column {}", names[0])))?;
        Ok(Figures { mib_per_second, operations_per_second: operations?, seconds: seconds? })
    }
}
