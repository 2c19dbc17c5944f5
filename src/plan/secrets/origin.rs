//! Hides credentials in the command line and the experiment file that a plan came from.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::Secrets;
use crate::plan::Origin;

impl Origin {
    pub fn scrubbed(mut self, secrets: &Secrets) -> Self {
        self.arguments.iter_mut().for_each(|word| *word = secrets.scrub_setting(word));
        self.file = self.file.as_deref().and_then(|text| scrub_file(text, secrets));
        self
    }
}

/// Hides each value of an experiment file as the plan hides it, however TOML spells it. Comments may hold credentials
/// too.
fn scrub_file(text: &str, secrets: &Secrets) -> Option<String> {
    let root = DeTable::parse(text).ok()?;
    let mut values = Vec::new();
    for (name, value) in root.get_ref() {
        leaves(name.get_ref(), value, &mut values);
    }
    values.sort_by_key(|(_, value)| value.span().start);

    let (mut shown, mut end) = (String::new(), 0);
    for (path, value) in values {
        let name = ["set.", "variant.", "workload.", "sweep."]
            .iter()
            .fold(path.as_str(), |name, section| name.strip_prefix(section).unwrap_or(name));
        let written = &text[value.span()];
        let meant = value.get_ref().as_str().unwrap_or(written);
        let scrubbed = secrets.scrub_written(name, meant);
        shown += &scrub_comments(&text[end..value.span().start], secrets);
        shown += &if scrubbed == meant { written.to_owned() } else { serde_json::Value::from(scrubbed).to_string() };
        end = value.span().end;
    }
    Some(shown + &scrub_comments(&text[end..], secrets))
}

/// Every single value under `value`, with the dotted name of its key.
fn leaves<'a>(name: &str, value: &'a Spanned<DeValue>, found: &mut Vec<(String, &'a Spanned<DeValue<'a>>)>) {
    match value.get_ref() {
        DeValue::Table(table) => {
            table.iter().for_each(|(key, inner)| leaves(&format!("{name}.{}", key.get_ref()), inner, found));
        }
        DeValue::Array(items) => items.iter().for_each(|item| leaves(name, item, found)),
        _ => found.push((name.to_owned(), value)),
    }
}

fn scrub_comments(between_values: &str, secrets: &Secrets) -> String {
    let scrub = |line: &str| match line.split_once('#') {
        Some((code, comment)) => format!("{code}#{}", secrets.scrub(comment)),
        None => line.to_owned(),
    };
    between_values.split('\n').map(scrub).collect::<Vec<_>>().join("\n")
}
