//! The keys of one variant, read through their declarations.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::key::{Family, Key, Text, Words};
use super::value::Value;

/// Keys and their values.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Keys {
    values: BTreeMap<String, Value>,
    /// The names in the order of their insertion. It is not saved, so whatever depends on it is settled in the plan.
    #[serde(skip)]
    order: Vec<String>,
}

impl PartialEq for Keys {
    fn eq(&self, other: &Self) -> bool {
        self.values == other.values
    }
}

impl Keys {
    pub fn has<T>(&self, key: Key<T>) -> bool {
        self.values.contains_key(key.name())
    }

    /// A count, or a size in bytes.
    pub fn number(&self, key: Key<u64>) -> u64 {
        let default = || key.declaration.kind.parse(key.declaration.default?).ok()?.number();
        self.named(key.name()).and_then(Value::number).or_else(default).expect("the key's default is a number")
    }

    /// A count, or a size in bytes, that has no default.
    pub fn given_number(&self, key: Key<Option<u64>>) -> Option<u64> {
        self.named(key.name())?.number()
    }

    pub fn text(&self, key: Key<Text>) -> &str {
        self.given_text(key).or(key.declaration.default).unwrap_or_default()
    }

    pub fn given_text(&self, key: Key<Text>) -> Option<&str> {
        self.named(key.name())?.text()
    }

    pub fn list(&self, key: Key<Words>) -> &[String] {
        match self.named(key.name()) {
            Some(Value::List(items)) => items,
            _ => &[],
        }
    }

    pub fn is_on(&self, key: Key<bool>) -> bool {
        self.named(key.name()) == Some(&Value::Switch(true))
    }

    pub fn switch(&self, key: Key<Option<bool>>) -> Option<bool> {
        match self.named(key.name()) {
            Some(Value::Switch(on)) => Some(*on),
            _ => None,
        }
    }

    pub fn percent(&self, key: Key<Option<f64>>) -> Option<f64> {
        match self.named(key.name()) {
            Some(Value::Percent(fraction)) => Some(*fraction),
            _ => None,
        }
    }

    pub fn time(&self, key: Key<Option<Duration>>) -> Option<Duration> {
        match self.named(key.name()) {
            Some(Value::Time(time)) => Some(*time),
            _ => None,
        }
    }

    /// The members of a family, without the family's prefix, and their text.
    pub fn family(&self, key: Key<Family>) -> impl Iterator<Item = (&str, &str)> {
        let prefix = key.prefix();
        self.texts().filter_map(move |(name, text)| Some((name.strip_prefix(prefix)?, text)))
    }

    pub fn member(&self, key: Key<Family>, name: &str) -> Option<&str> {
        self.named(&key.member(name))?.text()
    }

    pub fn set<T>(&mut self, key: Key<T>, value: Value) {
        self.insert(key.name(), value);
    }

    pub fn without<T>(&self, key: Key<T>) -> Self {
        self.only(|name| name != key.name())
    }
}

/// These methods take names that come from users, files or declarations, and never from a literal.
impl Keys {
    pub fn named(&self, name: &str) -> Option<&Value> {
        self.values.get(name)
    }

    pub fn insert(&mut self, name: &str, value: Value) {
        if self.values.insert(name.to_owned(), value).is_none() {
            self.order.push(name.to_owned());
        }
    }

    /// Where a key stands among the others in the order that the user gave them, while a plan is being made.
    pub fn place(&self, name: &str) -> Option<usize> {
        self.order.iter().position(|own| own == name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.values.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// Every key that holds text or a path.
    pub fn texts(&self) -> impl Iterator<Item = (&str, &str)> {
        self.iter().filter_map(|(name, value)| Some((name, value.text()?)))
    }

    pub fn only(&self, is_kept: impl Fn(&str) -> bool) -> Self {
        self.iter().filter(|(name, _)| is_kept(name)).map(|(name, value)| (name, value.clone())).collect()
    }
}

impl<'a> FromIterator<(&'a str, Value)> for Keys {
    fn from_iter<I: IntoIterator<Item = (&'a str, Value)>>(pairs: I) -> Self {
        Self { values: pairs.into_iter().map(|(name, value)| (name.to_owned(), value)).collect(), order: Vec::new() }
    }
}

impl fmt::Display for Keys {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let pairs: Vec<String> = self.iter().map(|(name, value)| format!("{name}={value}")).collect();
        f.write_str(&pairs.join(" "))
    }
}
