//! How an experiment was asked for, so that a reader can repeat it.

use serde::{Deserialize, Serialize};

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

    pub(super) fn scrub(&mut self, secrets: &Secrets) {
        self.arguments.iter_mut().for_each(|word| *word = secrets.scrub_setting(word));
        self.file = self.file.as_deref().map(|text| secrets.scrub(text));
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
