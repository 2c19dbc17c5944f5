//! How an experiment was asked for, so that a reader can repeat it.

use serde::{Deserialize, Serialize};

use crate::text::is_plain_word;

/// These flags say only where the results went, so they are left out.
const OF_OUTPUT: [&str; 3] = ["-o", "--output", "--format"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub arguments: Vec<String>,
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

    pub fn command_words(&self) -> Vec<String> {
        [&["abperf".to_owned()], &self.arguments[..]].concat()
    }

    /// The command line, quoted so that a shell can run it again.
    pub fn command(&self) -> String {
        let quote = |word: &String| {
            if is_plain_word(word) { word.clone() } else { shlex::try_quote(word).unwrap_or_default().into_owned() }
        };
        Vec::from_iter(self.command_words().iter().map(quote)).join(" ")
    }
}
