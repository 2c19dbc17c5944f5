//! `config`: a server's own configuration file, read into `db.NAME` keys.

mod harmless;
mod mysql;
mod postgres;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::keys::{CONFIG, DB, EXACT, LEFT_OUT, SERVER, URL};
use super::variables;
use crate::facts;
use crate::plan::{Keys, Value};
use crate::text::{items, read_file};

const MOST_MIB: u64 = 4;
const MOST_DEPTH: usize = 10;
const MOST_FILES: usize = 1000;

/// One line of a file.
#[derive(Debug, PartialEq)]
enum Line {
    Setting {
        name: String,
        value: String,
    },
    /// A setting that only some versions of the server would read.
    OfOneVersion(String),
    Include {
        path: String,
        is_optional: bool,
    },
    IncludeDirectory(String),
}

/// A text's lines that mean something, or the number of a bad one and what is wrong with it.
type Parsed = Result<Vec<Line>, (usize, &'static str)>;

/// One kind of server's files.
struct Syntax {
    parse: fn(&str) -> Parsed,
    /// An included directory's files have this ending.
    extension: &'static str,
}

/// The settings of a file and of those that it includes, in the order in which the server would read them.
struct Reading {
    syntax: Syntax,
    settings: Vec<(String, String)>,
    left_out: Vec<String>,
    files: usize,
}

impl Reading {
    fn add(&mut self, file: &Path, depth: usize) -> Result<()> {
        let name = file.display();
        self.files += 1;
        ensure!(
            depth <= MOST_DEPTH && self.files <= MOST_FILES,
            "{name} includes itself, or is one of over {MOST_FILES} files"
        );
        let bytes = read_file(file, "configuration file", MOST_MIB)?;
        // The line itself is not quoted, since it may hold a password.
        let lines = (self.syntax.parse)(&String::from_utf8_lossy(&bytes).replace("\r\n", "\n").replace('\r', "\n"));
        let lines = lines.or_else(|(number, problem)| bail!("{name}:{number}: {problem}"))?;
        for line in lines {
            let included = match line {
                Line::Setting { name, value } => {
                    self.settings.push((name, value));
                    continue;
                }
                Line::OfOneVersion(name) => {
                    self.left_out.push(name);
                    continue;
                }
                Line::Include { path, is_optional } => {
                    Vec::from_iter(Some(file.with_file_name(path)).filter(|own| !is_optional || own.exists()))
                }
                Line::IncludeDirectory(path) => {
                    self.files_in(&file.with_file_name(path)).with_context(|| name.to_string())?
                }
            };
            included.iter().try_for_each(|own| self.add(own, depth + 1))?;
        }
        Ok(())
    }

    fn files_in(&self, dir: &Path) -> Result<Vec<PathBuf>> {
        std::fs::read_dir(dir).with_context(|| format!("cannot read the directory {}", dir.display()))?;
        let is_read = |(name, _): &(String, PathBuf)| name.ends_with(self.syntax.extension) && !name.starts_with('.');
        let mut files = Vec::from_iter(facts::entries(dir).into_iter().filter(is_read).map(|(_, path)| path));
        files.sort();
        Ok(files)
    }

    /// The settings that hold in the end.
    fn last_of_each(&self) -> Vec<(String, String)> {
        let mut last = BTreeMap::<&str, (String, String)>::new();
        for (name, value) in &self.settings {
            let value = match last.get(variables::bare(name)) {
                // Each of these lines changes only the flags that it names.
                Some((_, earlier)) if name == "optimizer_switch" => mysql::with_flags(earlier, value),
                _ => value.clone(),
            };
            last.insert(variables::bare(name), (name.clone(), value));
        }
        last.into_values().collect()
    }
}

/// Adds the file's settings to `keys`, except where those have their own. The names of the others go into `left_out`.
pub fn read(keys: &mut Keys) -> Result<()> {
    let Some(file) = keys.given_text(CONFIG).map(PathBuf::from) else { return Ok(()) };
    ensure!(!keys.has(URL), "abperf does not change a server that it did not start");
    let syntax = match keys.text(SERVER) {
        "postgres" => postgres::SYNTAX,
        "mariadb" => mysql::OF_MARIADB,
        "mysql" => mysql::OF_MYSQL,
        _ => bail!("say whose file it is, with server=mariadb, mysql or postgres"),
    };
    let mut reading = Reading { syntax, settings: Vec::new(), left_out: Vec::new(), files: 0 };
    reading.add(&file, 0)?;
    let altered = file.with_file_name(postgres::ALTERED);
    if keys.text(SERVER) == "postgres" && file.ends_with("postgresql.conf") && altered.exists() {
        reading.add(&altered, 0)?;
    }
    let all = reading.last_of_each();

    let unwanted = names_in(keys.text(LEFT_OUT));
    let loads = reading.settings.iter().filter(|(name, _)| variables::bare(name).starts_with("plugin_load"));
    let plugins = Vec::from_iter(loads.map(|(_, list)| list.clone()));
    let (kept, mut left_out) = harmless::sort_out(all, &plugins, keys);
    left_out.append(&mut reading.left_out);
    let given = keys.clone();
    for (name, value) in kept {
        let mut alone = given.only(|key| key == SERVER.name());
        alone.insert(&DB.member(&name), Value::Text(value.clone()));
        if unwanted.iter().any(|own| variables::bare(own) == variables::bare(&name))
            || variables::check(&alone).is_err()
        {
            left_out.push(name);
        } else if !variables::is_asked(&given, variables::bare(&name)) {
            keys.insert(&DB.member(&name), Value::Text(value));
        }
    }
    left_out.sort();
    left_out.dedup();
    keys.set(LEFT_OUT, Value::Text(left_out.join(", ")));
    let by_hand = given.family(DB).flat_map(|(name, _)| names_in(name));
    let exact = BTreeSet::from_iter(names_in(given.text(EXACT)).into_iter().chain(by_hand));
    if !exact.is_empty() {
        keys.set(EXACT, Value::Text(Vec::from_iter(exact).join(", ")));
    }
    Ok(())
}

fn names_in(list: &str) -> Vec<String> {
    items(list, ',').map(|name| name.trim().to_lowercase().replace('-', "_")).collect()
}

/// Whether the key `db.NAME` is a file's, which means no more than the server makes of it.
pub fn is_of_file(keys: &Keys, name: &str) -> bool {
    keys.has(CONFIG) && !names_in(name).iter().any(|name| names_in(keys.text(EXACT)).contains(name))
}

pub fn note(keys: &Keys) -> Option<String> {
    let names = keys.given_text(LEFT_OUT).filter(|names| keys.has(CONFIG) && !names.is_empty())?;
    Some(format!("these settings of {} were left out: {names}", keys.text(CONFIG)))
}
