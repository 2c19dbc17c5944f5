//! Cuts SQL into tokens as its server would, so that nothing in quotes or comments is taken for code.

use crate::database::Dialect;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TokenKind {
    Word,
    /// A name in quotes.
    Name,
    /// A string, a body between dollar signs, or a comment that MySQL runs.
    Text,
    /// White space, or a comment between `/*` and `*/`, which may be a hint to the planner.
    Space,
    /// A comment to the end of its line, or a `DELIMITER` line. Neither is sent to the server.
    Remark,
    /// `?`, or something in braces.
    Param,
    /// A semicolon, or what `DELIMITER` has put in its place.
    Delimiter,
    Sign,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: TokenKind,
    pub text: &'a str,
}

impl Token<'_> {
    pub fn is_code(&self) -> bool {
        !matches!(self.kind, TokenKind::Space | TokenKind::Remark)
    }

    /// Whether the token is this keyword or sign.
    pub fn is(&self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word)
    }

    pub fn is_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(word))
    }

    /// What a word or a quoted name spells, in lower case.
    pub fn name(&self) -> Option<String> {
        let bare = self.text.trim_matches(['"', '`', '[', ']']);
        matches!(self.kind, TokenKind::Word | TokenKind::Name).then(|| bare.to_lowercase())
    }
}

fn is_of_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

fn length_while(text: &str, holds: impl Fn(char) -> bool) -> usize {
    text.find(|c| !holds(c)).unwrap_or(text.len())
}

/// The length of what is quoted at the start of `text`. Quotes that are never closed take all the rest.
fn quoted(text: &str, close: u8, has_escapes: bool) -> usize {
    let bytes = text.as_bytes();
    let mut at = 1;
    while at < bytes.len() {
        let is_doubled = bytes[at] == close && close == bytes[0] && bytes.get(at + 1) == Some(&close);
        if is_doubled || has_escapes && bytes[at] == b'\\' {
            at += 1;
        } else if bytes[at] == close {
            return at + 1;
        }
        at += 1;
    }
    text.len()
}

fn block_comment(text: &str, nests: bool) -> usize {
    let mut depth = 1;
    let mut at = 2;
    while depth > 0 && at < text.len() {
        match &text.as_bytes()[at..] {
            [b'*', b'/', ..] => depth -= 1,
            [b'/', b'*', ..] if nests => depth += 1,
            _ => {
                at += 1;
                continue;
            }
        }
        at += 2;
    }
    at
}

/// The length of `$tag$ ... $tag$`, if `text` starts with that.
fn dollar_quoted(text: &str) -> Option<usize> {
    let name = text.strip_prefix('$').filter(|name| !name.starts_with(|c: char| c.is_ascii_digit()))?;
    let length = length_while(name, |c| is_of_word(c) && c != '$');
    let tag = text.get(..length + 2).filter(|tag| tag.ends_with('$'))?;
    Some(text[tag.len()..].find(tag)? + 2 * tag.len())
}

/// The kind and the length of the token that `rest` starts with.
fn first(rest: &str, dialect: Dialect) -> (TokenKind, usize) {
    let is_mysql = dialect == Dialect::Mysql;
    let is_postgres = dialect == Dialect::Postgres;
    let line = || (TokenKind::Remark, length_while(rest, |c| c != '\n'));
    if let Some(length) = dollar_quoted(rest) {
        return (TokenKind::Text, length);
    }
    match rest.as_bytes() {
        [b'\'', ..] => (TokenKind::Text, quoted(rest, b'\'', is_mysql)),
        [b'e' | b'E', b'\'', ..] if is_postgres => (TokenKind::Text, 1 + quoted(&rest[1..], b'\'', true)),
        [b'"', ..] => (TokenKind::Name, quoted(rest, b'"', is_mysql)),
        [b'`', ..] if !is_postgres => (TokenKind::Name, quoted(rest, b'`', false)),
        [b'[', ..] if dialect == Dialect::Sqlite => (TokenKind::Name, quoted(rest, b']', false)),
        [b'#', ..] if is_mysql => line(),
        // To MySQL, 5--1 is six.
        [b'-', b'-', after @ ..] if !is_mysql || after.first().is_none_or(u8::is_ascii_whitespace) => line(),
        [b'/', b'*', b'!', ..] | [b'/', b'*', b'M', b'!', ..] if is_mysql => {
            (TokenKind::Text, block_comment(rest, false))
        }
        [b'/', b'*', ..] => (TokenKind::Space, block_comment(rest, is_postgres)),
        // These operators could end ahead of a parameter, or start after one.
        [b'<' | b'@' | b'^', b'@', ..] if is_postgres => (TokenKind::Sign, 2),
        [b'?', b'|', b'|', ..] | [b'?', b'&', b'&', ..] => (TokenKind::Param, 1),
        [b'?', b'?' | b'|' | b'&', ..] | [b'@', b'?', ..] if is_postgres => (TokenKind::Sign, 2),
        // No string can follow a parameter, so this is jsonb's operator.
        [b'?', ..] if is_postgres && rest[1..].trim_start().starts_with('\'') => (TokenKind::Sign, 1),
        [b'?', ..] => (TokenKind::Param, 1),
        [b'{', ..] => rest.find('}').map_or((TokenKind::Sign, 1), |end| (TokenKind::Param, end + 1)),
        _ if rest.starts_with(char::is_whitespace) => (TokenKind::Space, length_while(rest, char::is_whitespace)),
        _ if rest.starts_with(is_of_word) => (TokenKind::Word, length_while(rest, is_of_word)),
        _ => (TokenKind::Sign, rest.chars().next().map_or(0, char::len_utf8)),
    }
}

/// Cuts `text` into tokens, whose texts together make up all of it.
pub fn tokens(text: &str, dialect: Dialect) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let mut rest = text;
    let mut delimiter = ";";
    let mut is_between_statements = true;
    while !rest.is_empty() {
        let (kind, length) = match first(rest, dialect) {
            _ if rest.starts_with(delimiter) => (TokenKind::Delimiter, delimiter.len()),
            // Scripts for MySQL's own client change the delimiter around a routine.
            (TokenKind::Word, length)
                if dialect == Dialect::Mysql
                    && is_between_statements
                    && rest[..length].eq_ignore_ascii_case("delimiter") =>
            {
                let line = &rest[..length_while(rest, |c| c != '\n')];
                delimiter = line.split_whitespace().nth(1).unwrap_or(delimiter);
                (TokenKind::Remark, line.len())
            }
            (TokenKind::Word, length) => (TokenKind::Word, rest[..length].find(delimiter).unwrap_or(length)),
            other => other,
        };
        let token = Token { kind, text: &rest[..length] };
        if token.is_code() {
            is_between_statements = kind == TokenKind::Delimiter;
        }
        tokens.push(token);
        rest = &rest[length..];
    }
    tokens
}

/// The tokens without white space and comments.
pub fn code(text: &str, dialect: Dialect) -> Vec<Token<'_>> {
    tokens(text, dialect).into_iter().filter(Token::is_code).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_character_is_in_one_token(text in "([-'\"`$;?{}\\[\\]\\\\/*#!eé \n]|delimiter ){0,40}") {
            for dialect in [Dialect::Sqlite, Dialect::Mysql, Dialect::Postgres] {
                prop_assert_eq!(&tokens(&text, dialect).iter().map(|token| token.text).collect::<String>(), &text);
            }
        }
    }
}
