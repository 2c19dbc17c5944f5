//! The syntax of `my.cnf`.

use super::{Line, Parsed, Syntax};

pub const OF_MARIADB: Syntax = Syntax {
    parse: |text| parse(text, &["mysqld", "server", "mariadb", "mariadbd", "client-server", "galera"]),
    extension: ".cnf",
};
pub const OF_MYSQL: Syntax = Syntax { parse: |text| parse(text, &["mysqld", "server"]), extension: ".cnf" };

pub const EMPTY: &str = "''";
/// The server takes any clear start of a name. These are the ones that its own sample files once had.
const SHORT_NAMES: [(&str, &str); 6] = [
    ("key_buffer", "key_buffer_size"),
    ("sort_buffer", "sort_buffer_size"),
    ("join_buffer", "join_buffer_size"),
    ("read_buffer", "read_buffer_size"),
    ("thread_cache", "thread_cache_size"),
    ("myisam_recover", "myisam_recover_options"),
];

/// Only the settings of these `groups` are the server's.
fn parse(text: &str, groups: &[&str]) -> Parsed {
    let mut group = None;
    let mut lines = Vec::new();
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        if let Some(path) = line.strip_prefix("!includedir") {
            lines.push(Line::IncludeDirectory(path.trim().into()));
        } else if let Some(path) = line.strip_prefix("!include") {
            lines.push(Line::Include { path: path.trim().into(), is_optional: false });
        } else if let Some(rest) = line.strip_prefix('[') {
            group = Some(rest.split_once(']').ok_or((number, "the group's [ is not closed"))?.0.trim().to_lowercase());
        } else if !line.is_empty() && !line.starts_with(['#', ';']) {
            let group = group.as_deref().ok_or((number, "a setting comes before any group, such as [mysqld]"))?;
            let line = without_comment(line);
            // An option without a value is a switch, and is not the same as one whose value is empty.
            let (name, value) = match line.split_once('=').map(|(name, value)| (name, unquoted(value.trim()))) {
                Some((name, "")) => (name, EMPTY),
                other => other.unwrap_or((line, "")),
            };
            let name = name.trim().to_lowercase().replace('-', "_");
            let is_versioned = group
                .rsplit_once('-')
                .is_some_and(|(own, version)| groups.contains(&own) && crate::text::starts_with_digit(version));
            if (is_versioned || groups.contains(&group))
                && (name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c)))
            {
                return Err((number, "it is not a setting; write NAME = VALUE"));
            } else if groups.contains(&group) {
                let name =
                    SHORT_NAMES.iter().find(|(short, _)| *short == name).map_or(name, |(_, full)| (*full).into());
                lines.push(Line::Setting { name, value: value.into() });
            } else if is_versioned {
                lines.push(Line::OfOneVersion(format!("{name} in [{group}]")));
            }
        }
    }
    Ok(lines)
}

fn without_comment(line: &str) -> &str {
    let mut quote = None;
    let starts_comment = |c: char| {
        match quote {
            None if c == '"' || c == '\'' => quote = Some(c),
            Some(open) if c == open => quote = None,
            _ => {}
        }
        c == '#' && quote.is_none()
    };
    line.split(starts_comment).next().unwrap_or(line)
}

fn unquoted(value: &str) -> &str {
    ['"', '\''].iter().find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote)).unwrap_or(value)
}

/// A list of flags such as `mrr=on`, with those of `later` in place of their namesakes.
pub fn with_flags(earlier: &str, later: &str) -> String {
    let name = |flag: &str| flag.split('=').next().unwrap_or(flag).trim().to_owned();
    let kept = earlier.split(',').filter(|flag| later.split(',').all(|own| name(own) != name(flag)));
    Vec::from_iter(kept.chain([later])).join(",")
}
