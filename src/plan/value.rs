//! The values that keys take.

use std::fmt;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::suggest::suggest;
use crate::units;

/// What a key accepts. Ranges include both ends.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Count(u64, u64),
    Size(u64, u64),
    Percent,
    /// A time of more than zero.
    Time,
    TimeOrZero,
    Switch,
    /// A switch that abperf decides unless it is given.
    Overrule,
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
    /// A list of exit statuses, such as `0,1`.
    Statuses,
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
            Self::Time | Self::TimeOrZero => Value::Time(units::parse_duration(text)?),
            Self::Switch | Self::Overrule => match text.trim().to_lowercase().as_str() {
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
            Self::Statuses => {
                let statuses = text.split(',').map(|status| status.trim().parse().map(|status: u8| status.to_string()));
                let Ok(statuses) = statuses.collect::<Result<Vec<_>, _>>() else {
                    bail!("`{text}` is not a list of exit statuses from 0 to 255, such as 0,1");
                };
                Value::Text(statuses.join(","))
            }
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

impl Value {
    pub fn number(&self) -> Option<u64> {
        match self {
            Self::Count(number) | Self::Size(number) => Some(*number),
            _ => None,
        }
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Path(text) => Some(text),
            _ => None,
        }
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
