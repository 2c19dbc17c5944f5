//! Which names say that their value is a credential. The value itself is never asked.

/// A word that ends in one of these names a credential, as in `PGPASSWORD`.
const ENDINGS: &[&str] = &[
    "password",
    "passwd",
    "passphrase",
    "pwd",
    "secret",
    "token",
    "credential",
    "credentials",
    "auth",
    "apikey",
    "accesskey",
    "secretkey",
    "privatekey",
    "sshpass",
    "pgpass",
    "dbpass",
    "requirepass",
];
/// A name that ends in one of these words says something about a credential, and does not hold it.
const ATTRIBUTES: &[&str] = &[
    "file",
    "path",
    "dir",
    "sock",
    "socket",
    "size",
    "length",
    "len",
    "bits",
    "count",
    "limit",
    "mode",
    "method",
    "type",
    "format",
    "plugin",
    "timeout",
    "stdin",
    "pattern",
    "prefix",
    "range",
    "min",
    "max",
    "minimum",
    "maximum",
    "distribution",
    "dist",
    "space",
    "order",
    "threads",
    "clients",
    "rate",
    "ratio",
    "cache",
    "bucket",
    "ttl",
    "interval",
    "level",
    "enabled",
];
/// After one of these words, an option's `key` is what data is looked up or ordered by.
const DATA_KEYS: &[&str] = &[
    "sort",
    "sorting",
    "order",
    "group",
    "join",
    "merge",
    "primary",
    "foreign",
    "unique",
    "index",
    "partition",
    "shard",
    "sharding",
    "cluster",
    "clustering",
    "row",
    "hash",
    "range",
    "cache",
    "lookup",
    "search",
    "dedup",
    "routing",
    "start",
    "end",
    "first",
    "last",
    "min",
    "max",
    "by",
    "per",
    "hot",
    "random",
    "compare",
    "record",
    "object",
    "json",
    "map",
];
/// These families' names are the system's. It has hundreds such as `key_buffer_size` and `password_encryption`.
const SYSTEM_FAMILIES: &[&str] = &["db.", "sysctl.", "knob.", "mitigation."];

/// The words of a name in lower case, split at punctuation, digits and changes of case.
fn words(name: &str) -> Vec<String> {
    let joins = |a: &u8, b: &u8| {
        if b.is_ascii_uppercase() { a.is_ascii_uppercase() } else { a.is_ascii_alphabetic() && b.is_ascii_lowercase() }
    };
    let parts = name.as_bytes().chunk_by(joins).filter(|part| part[0].is_ascii_alphabetic());
    parts.map(|part| String::from_utf8_lossy(part).to_lowercase()).collect()
}

fn is_credential(word: &str) -> bool {
    word == "pass" || ENDINGS.iter().any(|ending| word.ends_with(ending))
}

fn is_attribute(words: &[String]) -> bool {
    words.last().is_some_and(|last| ATTRIBUTES.contains(&last.as_str()))
}

/// Whether the word at `place` of an option's name is a credential. `--key` alone is that of `sort`.
fn is_credential_at(words: &[String], place: usize) -> bool {
    let is_qualified = place > 0 && !DATA_KEYS.contains(&words[place - 1].as_str());
    is_credential(&words[place]) || words[place] == "key" && is_qualified
}

/// Whether an environment variable holds a credential. A shell keeps its directories in the two that are excepted.
pub fn is_secret_variable(name: &str) -> bool {
    let words = words(name);
    let has_word = words.iter().any(|word| is_credential(word) || word == "key");
    has_word && !is_attribute(&words) && !["PWD", "OLDPWD"].contains(&name)
}

/// Whether an option of a program, of a mount or of the kernel holds a credential.
pub fn is_secret_option(name: &str) -> bool {
    let words = words(name);
    let is_negated = words.first().is_some_and(|first| ["no", "skip", "ask"].contains(&first.as_str()));
    (0..words.len()).any(|place| is_credential_at(&words, place)) && !is_attribute(&words) && !is_negated
}

/// Whether a key or a fact holds a credential. The system's own switches, such as `secure_auth`, do not.
pub fn is_secret_key(name: &str, value: &str) -> bool {
    if let Some(variable) = name.strip_prefix("env.") {
        return is_secret_variable(variable);
    }
    if SYSTEM_FAMILIES.iter().any(|family| name.starts_with(family)) {
        let words = words(name);
        return is_credential_at(&words, words.len() - 1) && !is_switch(value);
    }
    // A fact's name may go on to say what it is about, as in `program pwd` or `tool.password in read`.
    let name = name.split(' ').next().unwrap_or(name);
    is_secret_option(name.strip_prefix("tool.").unwrap_or(name))
}

pub fn is_switch(value: &str) -> bool {
    ["0", "1", "on", "off", "true", "false", "yes", "no", "none"]
        .iter()
        .any(|switch| value.eq_ignore_ascii_case(switch))
}
