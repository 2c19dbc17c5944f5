//! A command line whose last command can be given more arguments.

use crate::text::quoted;
use crate::workload::command::invocation::is_assignment;

/// The words are kept as they were typed, so that the shell expands them as it would have.
#[derive(Clone, Debug, PartialEq)]
pub struct CommandLine {
    /// The commands before the last, each with the `&&` or `;` that ends it.
    pub earlier: Vec<String>,
    pub words: Vec<String>,
}

/// What a word comes to without its quotes.
pub fn unquoted(word: &str) -> String {
    shlex::split(word).and_then(|words| words.into_iter().next()).unwrap_or_else(|| word.into())
}

impl CommandLine {
    /// There is none for a pipeline, a subshell, a loop or a redirection, after which an argument would mean something
    /// else. `2>&1` is dropped, since both streams are read.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let text = text.strip_suffix("2>&1").unwrap_or(text).replace("\\\n", " ");
        let mut line = Self { earlier: Vec::new(), words: Vec::new() };
        let mut word = String::new();
        let mut quote = None;
        let mut characters = text.chars().peekable();
        while let Some(character) = characters.next() {
            match (quote, character) {
                (None | Some('"'), '\\') => word.extend([character, characters.next()?]),
                (None | Some('"'), '`') | (None, '|' | '<' | '>' | '(' | ')') => return None,
                (None, '#') if word.is_empty() => return None,
                (None, ' ' | '\t') => line.end_word(&mut word),
                (None, '&' | ';' | '\n') => {
                    let end = if character == '&' { characters.next_if_eq(&'&').map(|_| "&&")? } else { ";" };
                    line.end_word(&mut word);
                    if !line.words.is_empty() {
                        line.earlier.push(format!("{} {end}", std::mem::take(&mut line.words).join(" ")));
                    }
                }
                _ => {
                    word.push(character);
                    if quote == Some(character) {
                        quote = None;
                    } else if quote.is_none() && matches!(character, '\'' | '"') {
                        quote = Some(character);
                    }
                }
            }
        }
        line.end_word(&mut word);
        let closes_block = line.words.first().is_none_or(|first| ["done", "fi", "esac", "}"].contains(&first.as_str()));
        (quote.is_none() && !closes_block).then_some(line)
    }

    fn end_word(&mut self, word: &mut String) {
        if !word.is_empty() {
            self.words.push(std::mem::take(word));
        }
    }

    /// The place of the program among the words.
    pub fn program(&self) -> Option<usize> {
        self.words.iter().position(|word| !is_assignment(word) && word != "env" && word != "exec")
    }

    /// The place of the first word that is one of `flags`, alone or with `=` and a value.
    pub fn find(&self, flags: &[&str]) -> Option<usize> {
        self.words.iter().position(|word| flags.contains(&unquoted(word).split('=').next().unwrap_or_default()))
    }

    /// The directories that the earlier commands go through.
    pub fn directories(&self) -> impl Iterator<Item = String> {
        self.earlier.iter().filter_map(|command| Some(unquoted(command.strip_prefix("cd ")?.rsplit_once(' ')?.0)))
    }

    pub fn with(mut self, arguments: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.words.extend(arguments.into_iter().map(|argument| quoted(argument.as_ref())));
        self
    }

    pub fn text(&self) -> String {
        [&self.earlier[..], &self.words].concat().join(" ")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn arguments_go_to_the_last_command() {
        let line = CommandLine::parse("cd 'my dir' && A=\"x;y\" ./a.test -test.bench='A|B$' 2>&1").unwrap();
        assert_eq!(line.directories().collect::<Vec<_>>(), ["my dir"]);
        assert_eq!((line.program(), line.find(&["-test.bench"])), (Some(1), Some(2)));
        assert_eq!(line.with(["it's"]).text(), r#"cd 'my dir' && A="x;y" ./a.test -test.bench='A|B$' 'it'\''s'"#);
    }

    #[test]
    fn a_command_that_cannot_take_more_is_left_alone() {
        for text in ["a | tee b", "a > b", "(a)", "a &", "a # b", "a $(b)", "a 'b", "for x in y; do a; done", "", "a;"]
        {
            assert_eq!(CommandLine::parse(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_argument_comes_back_whole(argument in "[ -~]{1,20}") {
            let text = CommandLine::parse("program").unwrap().with([&argument]).text();
            let words = CommandLine::parse(&text).unwrap().words;
            prop_assert_eq!(Vec::from_iter(words.iter().map(|word| unquoted(word))), ["program".into(), argument]);
        }
    }
}
