//! Reads what stress-ng prints. In 0.13 and before its table follows `run completed`, and in 0.15 it comes first.

use std::collections::{HashMap, HashSet, VecDeque};

use anyhow::Result;

use super::{Stressor, TOOL, add_runs};
use crate::import::scan::{self, Section, Span};
use crate::import::{Reading, Run};
use crate::text::starts_with_digit;

pub const HOGS: &str = "dispatching hogs:";
const LIMIT: &str = "run per stressor";
const COMPLETED: &str = "successful run completed in";
/// A run that lasts this share of its time limit was ended by it.
const AT_LIMIT: f64 = 0.99;
const SKIPS: &[&str] = &["will be skipped", "skipping stressor", "skipping the stressor"];
const FAULTS: &[&str] =
    &["unsuccessful run completed", "finished prematurely", "terminated with unexpected", "metrics are untrustworthy"];
const NO_RATE: &str = "it ran for a fixed time and printed no rate, so its wall time says nothing; add \
    --metrics-brief, or -q if it is only a background load";

/// A line without its prefix, as in `stress-ng: info:  [2153] `. With `--log-brief` there is no prefix.
#[derive(Clone, Copy)]
struct Message<'a> {
    text: Span<'a>,
    has_prefix: bool,
    is_error: bool,
}

impl<'a> Message<'a> {
    fn of(line: Span<'a>) -> Self {
        match line.after("stress-ng: ").and_then(|rest| rest.around("]")).filter(|(head, _)| head.contains('[')) {
            Some((head, text)) => {
                Self { text, has_prefix: true, is_error: head.contains("fail:") || head.contains("error:") }
            }
            None => Self { text: line, has_prefix: false, is_error: false },
        }
    }

    fn is_header(self) -> bool {
        self.text.starts_with("stressor ") && self.text.contains("bogo ops/s")
    }

    fn is_skip(self) -> bool {
        SKIPS.iter().any(|skip| self.text.contains(skip))
    }

    /// Whether the message spoils a run of `hogs`. The count of skipped stressors includes those that `-x` left out.
    fn is_fault(self, hogs: &[(u64, String)]) -> bool {
        let names = |title: &str| self.text.without_prefix(title).filter(|rest| starts_with_digit(rest))?.after(":");
        let is_hog = |word: Span| hogs.iter().any(|(_, name)| name == word.text);
        self.is_error
            || self.is_skip()
            || FAULTS.iter().any(|fault| self.text.contains(fault))
            || (self.text.starts_with("stopping ") && self.text.contains(" stressors"))
            || names("failed:").or(names("metrics untrustworthy:")).is_some()
            || names("skipped:").is_some_and(|names| names.words().take(1000).any(is_hog))
    }

    fn place(self) -> Option<usize> {
        [self.text.ends_with(LIMIT), self.text.starts_with(HOGS), self.is_header()].iter().position(|is| *is)
    }
}

pub fn read(text: &str, reading: &mut Reading) -> Result<()> {
    let mut early = None;
    for section in scan::sections_by(text, |line| Message::of(line).place()) {
        let mut messages = Vec::from_iter(section.lines.iter().map(|line| Message::of(*line)));
        let opener = messages.iter().find(|message| message.place().is_some()).copied();
        if opener.is_none_or(|opener| opener.has_prefix) {
            messages.retain(|message| message.has_prefix);
        }
        // A stressor that cannot run is named before its run's first line, and so after the previous run's last.
        let end = messages.iter().position(|message| message.text.contains(COMPLETED));
        let (own, later) = messages.split_at(end.map_or(messages.len(), |end| end + 1));
        let error = later.iter().find(|message| message.is_error).map(|message| message.text.excerpt());
        let skip = later.iter().find(|message| message.is_skip()).map(|message| message.text.excerpt());
        let mut template = Run::new(TOOL, None, 0);
        template.invalid = std::mem::replace(&mut early, skip.filter(|_| error.is_none()));
        reading.failures.extend(error);

        let all = Section::of(&Vec::from_iter(messages.iter().map(|message| message.text)));
        let hogs = all.field(HOGS).map_or(Ok(Vec::new()), hogs)?;
        let fault = own.iter().find(|message| message.is_fault(&hogs)).map(|message| message.text.excerpt());
        template.invalid = template.invalid.or(fault);
        if opener.is_some() {
            section.label(&mut template);
            read_run(template, &all, &hogs, reading)?;
        } else {
            reading.failures.extend(template.invalid);
        }
    }
    Ok(())
}

fn read_run(mut template: Run, messages: &Section, hogs: &[(u64, String)], reading: &mut Reading) -> Result<()> {
    let limit = messages.field("setting to a ").or(messages.field("defaulting to a "));
    let limit = limit.map(|rest| rest.until(LIMIT)).filter(|length| length.text != "infinite");
    let limit = limit.map(seconds).transpose()?.filter(|seconds| *seconds > 0.0);
    let took = messages.lines.iter().find_map(|line| line.after(COMPLETED)).map(seconds).transpose()?;
    let is_at_limit = limit.zip(took).is_some_and(|(limit, took)| took >= limit * AT_LIMIT);
    if took.is_none() && !hogs.is_empty() {
        template.invalid.get_or_insert_with(|| "stress-ng's output ends before its run does".into());
    }
    let Some(mut stressors) = table(messages)? else {
        reading.failures.extend(template.invalid.or(is_at_limit.then(|| NO_RATE.into())));
        return Ok(());
    };

    let measured = HashSet::<&String>::from_iter(stressors.iter().map(|stressor| &stressor.name));
    if let Some((_, name)) = hogs.iter().find(|(_, name)| !measured.contains(name)) {
        template.invalid.get_or_insert(format!("its stressor {name} has no result"));
    }
    let mut instances = HashMap::<_, VecDeque<u64>>::new();
    hogs.iter().for_each(|(count, name)| instances.entry(name).or_default().push_back(*count));
    for stressor in &mut stressors {
        stressor.instances = instances.get_mut(&stressor.name).and_then(VecDeque::pop_front);
    }
    template.param("stressors", messages.field(HOGS).filter(|_| hogs.len() > 1).map(Span::excerpt));
    if let Some(limit) = limit.filter(|_| messages.field("setting to a ").is_some()) {
        template.amount("duration", Some(format!("{limit} s")));
        if !is_at_limit && template.invalid.is_none() {
            reading.note("stress-ng ended before its time limit: it did the operations asked for, or was interrupted");
        }
    }
    if stressors.is_empty() {
        reading.failures.push(template.invalid.take().unwrap_or("stress-ng's table has no rows".into()));
    }
    add_runs(&template, &stressors, reading);
    Ok(())
}

/// The instances and the name of each stressor in a list such as `2 cpu, 1 switch`.
fn hogs(list: Span) -> Result<Vec<(u64, String)>> {
    let items = list.parts(",").filter_map(|item| item.around(" "));
    items.map(|(count, name)| Ok((count.count()?, name.excerpt().replace('_', "-")))).collect()
}

/// Parses `1.02s`, `60 second (1 min, 0.00 secs)` or `1 min, 0.01 secs`.
fn seconds(length: Span) -> Result<f64> {
    let length = length.until("(");
    let words = Vec::from_iter(length.words());
    if words.len() < 2 {
        return length.quantity(&[("s", 1.0)]);
    }
    let part = |pair: &[Span]| {
        let factor = match pair.get(1).map(|unit| unit.text.trim_end_matches(',').trim_end_matches('s')) {
            Some("sec" | "second") => 1.0,
            Some("min") => 60.0,
            Some("hour") => 3600.0,
            Some("day") => 86_400.0,
            Some("year") => 365.25 * 86_400.0,
            _ => return Err(length.error("expected a length of time such as `1 min, 2.50 secs`")),
        };
        Ok(pair[0].number()? * factor)
    };
    words.chunks(2).map(part).sum()
}

/// The rows of the table, if there is one. A stressor's own measurements stand among the rows or after them.
fn table(messages: &Section) -> Result<Option<Vec<Stressor>>> {
    let Some(start) = messages.lines.iter().position(|line| Message::of(*line).is_header()) else { return Ok(None) };
    let header = messages.lines[start];
    let width = 7 + ["CPU used", "RSS Max"].iter().filter(|column| header.contains(**column)).count();
    let mut stressors = Vec::new();
    let is_end = |line: &Span| line.starts_with("miscellaneous metrics") || line.contains(COMPLETED);
    for line in messages.lines[start + 1..].iter().take_while(|line| !is_end(line)) {
        let cells = Vec::from_iter(line.words());
        let [name, operations, seconds, ..] = cells[..] else { continue };
        let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        if !is_name || !starts_with_digit(&operations) || !starts_with_digit(&seconds) || line.ends_with(')') {
            continue;
        }
        if cells.len() != width {
            return Err(line.error(format_args!("expected {width} cells, and found {}", cells.len())));
        }
        operations.count()?;
        stressors.push(Stressor {
            name: name.excerpt().replace('_', "-"),
            seconds: seconds.number()?,
            rate: cells[5].number()?,
            cpu_rate: Some(cells[6].number()?),
            resident_kib: cells.get(8).map(|cell| cell.number()).transpose()?,
            instances: None,
        });
    }
    Ok(Some(stressors))
}
