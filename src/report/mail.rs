//! A report for a mailing list or a commit message: 72 columns of ASCII that say what was measured, where and how.

use std::collections::BTreeMap;

use super::document::Document;
use super::text::{Page, printable};
use crate::record::{self, Record};
use crate::text::{is_plain_word, quoted};

const WIDTH: usize = 72;
/// These notes are for whoever has the results file.
const LEFT_OUT: [&str; 2] = ["More", "Saved in"];

fn ascii(text: &str) -> String {
    let spell = |c: char| match c {
        'µ' | 'μ' => "u".into(),
        '→' => "->".into(),
        '±' => "+/-".into(),
        '×' => "x".into(),
        '…' => "...".into(),
        '−' | '–' => "-".into(),
        _ if c.is_ascii() => c.to_string(),
        _ => c.escape_unicode().to_string(),
    };
    printable(text).chars().map(spell).collect()
}

pub fn render(document: &Document) -> String {
    let text = Page { width: WIDTH, spell: ascii }.render(document);
    // git would take such a line for a comment, or for the start of the patch.
    let is_special =
        |line: &str| ["#", "---", "diff -", "Index: ", "From "].iter().any(|start| line.starts_with(start));
    let lines = text.lines().map(|line| format!("{}{line}\n", if is_special(line) { " " } else { "" }));
    lines.chain(document.command.as_deref().map(command)).collect()
}

/// A command on as many lines as it needs, which a shell joins again.
fn command(words: &[String]) -> String {
    const CONTINUED: &str = " \\\n  ";
    // A line also has an indent and a backslash, and a last character may be a quote, which takes four columns.
    const ROOM: usize = WIDTH - 8;
    let mut text = String::from("\n ");
    for word in words.iter().map(|word| ascii(word)) {
        let is_plain = is_plain_word(&word);
        let mut pieces = vec![String::new()];
        for c in word.chars() {
            if pieces.last().is_some_and(|piece| quoted(piece).len() > ROOM) {
                pieces.push(String::new());
            }
            pieces.last_mut().into_iter().for_each(|piece| piece.push(c));
        }
        let pieces = Vec::from_iter(pieces.into_iter().map(|piece| if is_plain { piece } else { quoted(&piece) }));
        let used = text.rsplit('\n').next().map_or(0, str::len);
        text += if used > 1 && used + pieces[0].len() + "  \\".len() > WIDTH { CONTINUED } else { " " };
        text += &pieces.join("\\\n");
    }
    text + "\n"
}

/// Each value of `describe`, with the variants that have it unless all do.
fn by_variant(record: &Record, describe: impl Fn(&dyn Fn(&str) -> Option<String>) -> Option<String>) -> Vec<String> {
    let mut owners: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for (index, variant) in record.plan.variants.iter().enumerate() {
        let own = record.points.iter().find_map(|point| point.variants[index].facts.clone()).unwrap_or_default();
        if let Some(value) = describe(&|name| record::fact(&record.facts, &own, name).map(Into::into)) {
            owners.entry(value).or_default().push(&variant.name);
        }
    }
    let is_shared = owners.len() == 1;
    let line =
        |(value, names): (String, Vec<&str>)| if is_shared { value } else { format!("{}: {value}", names.join(", ")) };
    owners.into_iter().map(line).collect()
}

/// Adds what a reader who was not there needs to know.
pub fn with_setting(record: &Record, mut document: Document) -> Document {
    let kernels = by_variant(record, |fact| fact("kernel"));
    let machines = by_variant(record, |fact| {
        let is_virtual = fact("cpu flags").is_some_and(|flags| flags.split(' ').any(|flag| flag == "hypervisor"));
        let parts = [
            fact("cpu model"),
            fact("cpus online")
                .and_then(|list| crate::units::parse_cpus(&list).ok())
                .map(|cpus| super::number::counted(cpus.len(), "CPU")),
            fact("memory"),
            fact("governor").map(|governor| format!("{governor} governor")),
            is_virtual.then(|| "virtual".into()),
        ];
        Some(Vec::from_iter(parts.into_iter().flatten()).join(", ")).filter(|text| !text.is_empty())
    });
    let order = if record.plan.is_imported() { "" } else { " Each round runs every variant, in random order." };
    let basis = std::mem::take(&mut document.basis);
    let method =
        format!("abperf {}: {basis}.{order} A ratio is a mean over its baseline's.", env!("CARGO_PKG_VERSION"));
    let mut notes = Vec::from_iter(kernels.into_iter().map(|text| ("Kernel", text)));
    notes.extend(machines.into_iter().map(|text| ("Machine", text)));
    notes.push(("Method", method));
    let kept = document.notes.into_iter().filter(|(label, _)| !LEFT_OUT.contains(label));
    notes.extend(kept.map(|(label, text)| (if label == "Kernel" { "Logged" } else { label }, text)));
    // Such a table has no room for these, and its interval says more.
    document.tables = document.tables.into_iter().map(|table| table.without(&["sd", "p"])).collect();
    Document { notes, command: record.plan.origin.as_ref().map(|origin| origin.command_words()), ..document }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_long_command_fits_and_a_shell_reads_it_back() {
        let words = ["printf", "<%s>", "-a", &"it's long ".repeat(20), &"x".repeat(150), "", "a b"].map(String::from);
        let text = super::command(&words);
        assert!(text.lines().all(|line| line.len() <= super::WIDTH), "{text}");
        let printed = std::process::Command::new("/bin/sh").args(["-c", &text]).output().unwrap().stdout;
        assert_eq!(
            String::from_utf8(printed).unwrap(),
            String::from_iter(words[2..].iter().map(|word| format!("<{word}>")))
        );
    }
}
