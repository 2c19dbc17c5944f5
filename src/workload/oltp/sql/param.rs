//! What stands in braces in the user's statements: values to draw, and the names that they are kept under.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

use crate::workload::oltp::skew::Skew;
use crate::workload::oltp::step::Param;

pub const SYSBENCH_TABLE: &str = "sbtest1";
const LONGEST_TEXT: usize = 1 << 20;
const RESERVED: &[&str] = &["id", "same", "c", "pad", "row", "each", "into", "next", "text"];
const FORMS: &str = "{id}, {id:TABLE}, {same}, {c}, {pad}, {1..100}, {text:20}, {next:TABLE}, {1..100 zipf 1.1}, \
    {1..100 hot 90% on 10%}, {NAME = 1..100}, {NAME} and {into NAME}";

/// What the parameters that are being read can refer to.
#[derive(Default)]
pub struct ParamScope {
    /// The rows that are loaded into each table, by its name in lower case.
    tables: BTreeMap<String, u64>,
    /// The names of the sequences, which all transactions share.
    sequences: Vec<String>,
    /// The present transaction's variables, each with the parameter that gives it its type.
    variables: Vec<(String, Param)>,
    /// In a row of `fill`, how many rows in succession have the same value of every `{each}` so far.
    run: Option<u64>,
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn inside(token: &str) -> &str {
    token.trim_matches(['{', '}']).trim()
}

fn number(text: &str) -> Option<i64> {
    text.trim().replace('_', "").parse().ok()
}

fn range(text: &str) -> Result<Option<(i64, i64)>> {
    let ends = text.split_once("..").and_then(|(least, most)| number(least).zip(number(most)));
    ensure!(ends.is_none_or(|(least, most)| least <= most), "a range starts with its lower end");
    Ok(ends)
}

fn length((least, most): (i64, i64)) -> Result<u64> {
    most.abs_diff(least).checked_add(1).context("the range is too long")
}

fn skew(words: &[&str], keys: u64) -> Result<Skew> {
    let share = |text: &str| Some(text.strip_suffix('%')?.parse::<f64>().ok()? / 100.0);
    if let ["zipf", exponent] = words
        && let Ok(exponent) = exponent.parse()
    {
        return Skew::zipf(keys, exponent);
    }
    if let ["hot", requests, "on", hot] = words
        && let Some((requests, hot)) = share(requests).zip(share(hot))
    {
        return Skew::hot_spot(keys, requests, hot);
    }
    bail!("write `zipf 1.1` with the exponent, or `hot 90% on 10%` with the shares of the requests and of the keys")
}

impl ParamScope {
    pub fn new(tables: BTreeMap<String, u64>) -> Self {
        Self { tables, ..Self::default() }
    }

    /// The scope of the row that fills a table with so many `rows`.
    pub fn of_fill(tables: BTreeMap<String, u64>, rows: u64) -> Self {
        Self { run: Some(rows), ..Self::new(tables) }
    }

    pub fn forget_variables(&mut self) {
        self.variables.clear();
    }

    pub fn has_sequence(&self, name: &str) -> bool {
        self.sequences.iter().any(|own| own == name)
    }

    /// For each sequence, the last number that the load has used.
    pub fn loaded(&self) -> impl Iterator<Item = u64> {
        self.sequences.iter().map(|name| self.tables.get(name).copied().unwrap_or(0))
    }

    /// Reads a parameter, with its braces.
    pub fn param(&mut self, token: &str) -> Result<Param> {
        let read = match inside(token).split_once('=') {
            Some((name, value)) => self.value(value.trim()).and_then(|value| {
                let slot = self.declare(name.trim(), value.clone())?;
                Ok(Param::Named(slot, value.into()))
            }),
            None => self.value(inside(token)),
        };
        read.with_context(|| format!("`{token}` is not a parameter"))
    }

    /// The names in a token, if it is `{into NAME, ...}`.
    pub fn targets(token: &str) -> Option<Vec<&str>> {
        let (word, names) = inside(token).split_once(char::is_whitespace)?;
        (word == "into").then(|| names.split(',').map(str::trim).collect())
    }

    /// Makes a variable, which hides any earlier one of its name, and returns its place.
    pub fn declare(&mut self, name: &str, source: Param) -> Result<usize> {
        ensure!(is_name(name), "`{name}` cannot name a variable; use letters, digits and _");
        ensure!(!RESERVED.contains(&name), "`{name}` has a meaning of its own; give the variable another name");
        self.variables.push((name.into(), source));
        Ok(self.variables.len() - 1)
    }

    fn value(&mut self, text: &str) -> Result<Param> {
        let words: Vec<&str> = text.split_whitespace().collect();
        if let Some(at) = words.iter().position(|word| ["zipf", "hot"].contains(word)).filter(|at| *at > 0) {
            let keys = words[..at].join(" ");
            let id_range = self.ids(&keys)?;
            let ends = id_range.or(range(&keys)?).context("only an id or a range can be skewed")?;
            let skew = skew(&words[at..], length(ends)?)?;
            return Ok(Param::Skewed { least: ends.0, most: ends.1, skew, is_id: id_range.is_some() });
        }
        if let Some(slot) = self.variables.iter().rposition(|(name, _)| name == text) {
            return Ok(Param::Variable(slot, self.variables[slot].1.clone().into()));
        }
        Ok(match (text, text.split_once(':').map(|(kind, rest)| (kind.trim(), rest.trim()))) {
            ("?" | "id", _) => Param::Id,
            ("same", _) => Param::SameId,
            ("c", _) => Param::C,
            ("pad", _) => Param::Pad,
            ("row", _) => {
                ensure!(self.run.is_some(), "only fill has rows to count; a statement takes {{next:TABLE}}");
                Param::Row
            }
            (_, Some(("id", table))) => Param::IdOf(self.rows_of(table)?),
            (_, Some(("text", count))) => {
                let count = number(count).and_then(|count| usize::try_from(count).ok());
                let count = count.filter(|count| *count <= LONGEST_TEXT);
                Param::Letters(count.with_context(|| format!("a text has from 0 to {LONGEST_TEXT} letters"))?)
            }
            (_, Some(("next", name))) => self.sequence(name)?,
            (_, Some(("each", ends))) => self.each(ends)?,
            _ if is_name(text) => bail!("no {{{text} = ...}} comes before it in its event; the others are {FORMS}"),
            _ => {
                let (least, most) = range(text)?.with_context(|| format!("they are {FORMS}"))?;
                Param::Between(least, most)
            }
        })
    }

    fn rows_of(&self, table: &str) -> Result<u64> {
        let rows = self.tables.get(&table.to_lowercase()).copied();
        rows.with_context(|| format!("no fill.{table} says how many rows that table has"))
    }

    /// The range of ids, if `text` is `id` or `id:TABLE`.
    fn ids(&self, text: &str) -> Result<Option<(i64, i64)>> {
        let table = if text == "id" { Some(SYSBENCH_TABLE) } else { text.strip_prefix("id:") };
        table.map(|table| Ok((1, self.rows_of(table.trim())? as i64))).transpose()
    }

    fn sequence(&mut self, name: &str) -> Result<Param> {
        ensure!(self.run.is_none(), "fill numbers its rows with {{row}}, and {{next:TABLE}} carries on after them");
        ensure!(is_name(name), "a sequence is named after its table, as in {{next:orders}}");
        let name = name.to_lowercase();
        let known = self.sequences.iter().position(|own| *own == name);
        Ok(Param::Next(known.unwrap_or_else(|| {
            self.sequences.push(name);
            self.sequences.len() - 1
        })))
    }

    fn each(&mut self, ends: &str) -> Result<Param> {
        let rows = self.run.context("only fill has rows to share out")?;
        let ends = range(ends)?.context("it takes a range, as in {each:1..10}")?;
        let values = length(ends)?;
        ensure!(rows % values == 0, "{rows} rows cannot be shared evenly among its {values} values");
        self.run = Some(rows / values);
        Ok(Param::Each { least: ends.0, values, run: rows / values })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::database::Argument;
    use crate::workload::oltp::script::{Draws, Script};

    fn scope() -> ParamScope {
        ParamScope::new([(SYSBENCH_TABLE.into(), 50), ("item".into(), 7)].into())
    }

    #[test]
    fn an_error_says_what_is_wrong() {
        for (token, problem) in [
            ("{9..1}", "lower end"),
            ("{w}", "no {w = ...} comes before it"),
            ("{c = 1..9}", "meaning of its own"),
            ("{1w = 1..9}", "cannot name a variable"),
            ("{id:items}", "no fill.items"),
            ("{id zipf}", "with the exponent"),
            ("{id zipf NaN}", "above 0"),
            ("{id hot 90 on 10}", "hot 90% on 10%"),
            ("{id hot 90% on 100%}", "below 100%"),
            ("{text:9 zipf 1}", "only an id or a range"),
            ("{row}", "only fill"),
            ("{each:1..2}", "only fill"),
            ("{next:}", "named after its table"),
            ("{text:-1}", "letters"),
        ] {
            let error = format!("{:#}", scope().param(token).unwrap_err());
            assert!(error.contains(token) && error.contains(problem), "{error}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_text_is_read_or_refused(
            text in "(id|item|next|each|text|zipf|hot|on|w|é|[ :=%-]|\\.\\.|[0-9]{1,2}|9223372036854775807){0,9}",
        ) {
            for mut scope in [scope(), ParamScope::of_fill(scope().tables, 12)] {
                if let Err(error) = scope.param(&format!("{{{text}}}")) {
                    prop_assert!(error.to_string().contains(&text));
                }
            }
        }

        #[test]
        fn a_variable_repeats_a_number_of_its_range(
            least in -1i64 << 62..1 << 62,
            more in 1..1i64 << 30,
            skew in "| zipf 0\\.[1-9]| zipf [1-9]| hot [1-9]0% on [1-9]%",
            seed: u64,
        ) {
            let text = format!("SELECT {{w = {least}..{}{skew}}}, {{id:item}}, {{ w }}", least + more);
            let steps = super::super::parse(&text, crate::database::Dialect::Sqlite, &mut scope()).unwrap();
            let script = Script::of_steps(steps, 50);
            let mut drawn = Vec::new();
            script.draw(&script.steps[0], &mut Draws::new(seed), &mut drawn);
            prop_assert!(matches!(drawn[0], Argument::Number(number) if (least..=least + more).contains(&number)));
            prop_assert!(matches!(drawn[1], Argument::Number(1..=7)));
            prop_assert_eq!(&drawn[0], &drawn[2]);
        }
    }
}
