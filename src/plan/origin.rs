//! How an experiment was asked for, so that a reader can repeat it.

use serde::{Deserialize, Serialize};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::Secrets;

/// These say only where the results went.
const OF_OUTPUT: [&str; 3] = ["-o", "--output", "--format"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    arguments: Vec<String>,
    /// The experiment file, without its lines of comment.
    pub file: Option<String>,
}

impl Origin {
    pub fn of_this_process(file: Option<&str>, seed: Option<u64>) -> Self {
        let (mut given, mut arguments) =
            (std::env::args_os().skip(1).map(|word| word.display().to_string()), Vec::new());
        while let Some(word) = given.next() {
            match word.split('=').next().filter(|flag| OF_OUTPUT.contains(flag)) {
                Some(flag) if flag == word => drop(given.next()),
                Some(_) => {}
                None => arguments.push(word),
            }
        }
        let is_seeded = arguments.iter().any(|word| word.starts_with("--seed"));
        arguments.extend(seed.filter(|_| !is_seeded).into_iter().flat_map(|seed| ["--seed".into(), seed.to_string()]));
        let bare = |text: &str| {
            text.split_inclusive('\n').filter(|line| !line.trim_start().starts_with('#')).collect::<String>()
        };
        Self { arguments, file: file.map(|text| bare(text).trim().to_owned()) }
    }

    /// The command that builds revisions, which is in no key.
    pub(super) fn build(&self) -> Option<&str> {
        let joined = self.arguments.iter().find_map(|word| word.strip_prefix("--build="));
        joined.or_else(|| self.arguments.iter().skip_while(|word| *word != "--build").nth(1).map(String::as_str))
    }

    pub fn scrubbed(mut self, secrets: &Secrets) -> Self {
        self.arguments.iter_mut().for_each(|word| *word = secrets.scrub_setting(word));
        self.file = self.file.as_deref().and_then(|text| scrub_file(text, secrets));
        self
    }

    /// As a shell takes it.
    pub fn command(&self) -> String {
        let is_plain = |word: &str| {
            !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "=,%+-_./:@".contains(c))
        };
        let quote = |word: &String| {
            if is_plain(word) { word.clone() } else { shlex::try_quote(word).unwrap_or_default().into_owned() }
        };
        ["abperf".to_owned()].into_iter().chain(self.arguments.iter().map(quote)).collect::<Vec<_>>().join(" ")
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
