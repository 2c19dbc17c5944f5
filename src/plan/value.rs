//! The values that keys take.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::catalogue::suggest;
use crate::units;

/// What a key accepts. Ranges include both ends.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Count(u64, u64),
    Size(u64, u64),
    Percent,
    Time,
    Switch,
    Choice(&'static [&'static str]),
    /// One or more of these, kept in this order.
    Subset(&'static [&'static str]),
    Path,
    /// A file to read, which is also looked for beside the experiment file.
    File,
    Text,
    /// Text that may be empty.
    Any,
    /// A list of CPUs, such as `0-3,8`.
    Cpus,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Value {
    Count(u64),
    Size(u64),
    Percent(f64),
    Time(Duration),
    Switch(bool),
    List(Vec<String>),
    Path(String),
    Text(String),
}

impl Kind {
    pub fn parse(self, text: &str) -> Result<Value> {
        ensure!(!text.contains('\0'), "the value holds a NUL character");
        ensure!(!text.trim().is_empty() || matches!(self, Self::Any), "the value is empty");
        Ok(match self {
            Self::Count(least, most) => {
                let count = units::parse_count(text)?;
                ensure!((least..=most).contains(&count), "`{text}` is outside the limits, {least} to {most}");
                Value::Count(count)
            }
            Self::Size(least, most) => {
                let size = units::parse_size(text)?;
                let (low, high) = (units::spell_size(least), units::spell_size(most));
                ensure!((least..=most).contains(&size), "`{text}` is outside the limits, {low} to {high}");
                Value::Size(size)
            }
            Self::Percent => Value::Percent(units::parse_percent(text)?),
            Self::Time => Value::Time(units::parse_duration(text)?),
            Self::Switch => match text.trim().to_lowercase().as_str() {
                "true" | "yes" | "on" | "1" => Value::Switch(true),
                "false" | "no" | "off" | "0" => Value::Switch(false),
                _ => bail!("`{text}` is neither true nor false"),
            },
            Self::Choice(choices) => Value::Text(choose(text, choices)?.to_owned()),
            Self::Subset(choices) => {
                let chosen = text.split(',').map(|item| choose(item, choices)).collect::<Result<Vec<_>>>()?;
                Value::List(choices.iter().filter(|choice| chosen.contains(choice)).map(|&c| c.into()).collect())
            }
            Self::Path | Self::File => Value::Path(text.to_owned()),
            Self::Text | Self::Any => Value::Text(text.to_owned()),
            Self::Cpus => Value::Text(units::spell_cpus(&units::parse_cpus(text)?)),
        })
    }
}

fn choose(text: &str, choices: &[&'static str]) -> Result<&'static str> {
    match choices.iter().find(|choice| choice.eq_ignore_ascii_case(text.trim())) {
        Some(choice) => Ok(choice),
        None => bail!("`{text}` is not a choice{}", suggest(text, choices)),
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Size(bytes) => f.write_str(&units::spell_size(*bytes)),
            Self::Percent(fraction) => f.write_str(&units::spell_percent(*fraction)),
            Self::Time(time) => write!(f, "{}", humantime::format_duration(*time)),
            Self::Switch(on) => write!(f, "{on}"),
            Self::List(items) => f.write_str(&items.join(",")),
            Self::Path(text) | Self::Text(text) => f.write_str(text),
        }
    }
}

/// Keys and their values. An absent key reads as zero, false or empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Keys(BTreeMap<String, Value>);

impl Keys {
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    pub fn insert(&mut self, name: &str, value: Value) {
        self.0.insert(name.to_owned(), value);
    }

    pub fn without(&self, name: &str) -> Self {
        self.iter().filter(|(own, _)| *own != name).map(|(own, value)| (own, value.clone())).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// The keys of a family such as `env.`, without that prefix, and their text.
    pub fn family<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.iter().filter_map(move |(name, _)| Some((name.strip_prefix(prefix)?, self.text(name))))
    }

    /// A count, or a size in bytes.
    pub fn number(&self, name: &str) -> u64 {
        match self.get(name) {
            Some(Value::Count(number) | Value::Size(number)) => *number,
            _ => 0,
        }
    }

    pub fn text(&self, name: &str) -> &str {
        match self.get(name) {
            Some(Value::Text(text) | Value::Path(text)) => text,
            _ => "",
        }
    }

    pub fn list(&self, name: &str) -> &[String] {
        match self.get(name) {
            Some(Value::List(items)) => items,
            _ => &[],
        }
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.switch(name) == Some(true)
    }

    pub fn switch(&self, name: &str) -> Option<bool> {
        match self.get(name) {
            Some(Value::Switch(on)) => Some(*on),
            _ => None,
        }
    }

    pub fn percent(&self, name: &str) -> Option<f64> {
        match self.get(name) {
            Some(Value::Percent(fraction)) => Some(*fraction),
            _ => None,
        }
    }

    pub fn time(&self, name: &str) -> Option<Duration> {
        match self.get(name) {
            Some(Value::Time(time)) => Some(*time),
            _ => None,
        }
    }
}

impl<'a> FromIterator<(&'a str, Value)> for Keys {
    fn from_iter<I: IntoIterator<Item = (&'a str, Value)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
    }
}

impl fmt::Display for Keys {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let pairs: Vec<String> = self.iter().map(|(name, value)| format!("{name}={value}")).collect();
        f.write_str(&pairs.join(" "))
    }
}
