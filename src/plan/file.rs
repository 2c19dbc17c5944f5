//! Reads an experiment file into a draft.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::draft::{DraftVariant, DraftWorkload, Given};
use super::suggest::suggest;
use super::{Draft, SCHEDULING};
use crate::text::read_file;

const MOST_MIB: u64 = 1;
const SECTIONS: [&str; 4] = ["set", "sweep", "variant", "workload"];

impl Draft {
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let text = std::io::read_to_string(&read_file(path, "experiment file", MOST_MIB)?[..])
            .with_context(|| format!("cannot read the experiment file {name}"))?;
        Ok(Self { home: path.with_file_name(""), text: text.clone(), ..Self::parse(&name, &text)? })
    }

    pub(crate) fn parse(name: &str, text: &str) -> Result<Self> {
        let source = ExperimentFile { name, text, newlines: text.match_indices('\n').map(|(at, _)| at).collect() };
        let root = DeTable::parse(text).map_err(|error| {
            anyhow!("{}: not valid TOML: {}", source.place(error.span().map_or(0, |span| span.start)), error.message())
        })?;
        let mut draft = Self::default();
        for entry in source.entries("", root.get_ref()) {
            match entry.name.as_str() {
                "set" => draft.set.extend(source.keys(&source.table(&entry)?)?),
                "sweep" => draft.sweep = source.sweep(&entry)?,
                "variant" => draft.variants = source.each(&entry, ExperimentFile::variant)?,
                "workload" => draft.workloads = source.each(&entry, ExperimentFile::workload)?,
                Self::GATE => {
                    for gate in source.each(&entry, ExperimentFile::key)? {
                        draft.set_option(&gate)?;
                    }
                }
                name if Self::OPTIONS.contains(&name) => draft.set_option(&source.key(&entry)?)?,
                name if SCHEDULING.iter().any(|key| key.name == name) => draft.set.push(source.key(&entry)?),
                name => {
                    let scheduling = SCHEDULING.iter().map(|key| key.name);
                    let valid: Vec<&str> = Self::OPTIONS.into_iter().chain(scheduling).chain(SECTIONS).collect();
                    let hint = "A workload's keys go under [set], [[variant]] or [[workload]]";
                    return Err(entry.refuse(format!("unknown key `{name}`{}. {hint}", suggest(name, &valid))));
                }
            }
        }
        ensure!(!draft.workloads.is_empty(), "{name}: there is no workload; add [[workload]] with use = \"NAME\"");
        Ok(draft)
    }
}

type Node<'a> = Given<&'a Spanned<DeValue<'a>>>;

struct ExperimentFile<'a> {
    name: &'a str,
    text: &'a str,
    newlines: Vec<usize>,
}

impl<'a> ExperimentFile<'a> {
    fn place(&self, offset: usize) -> String {
        let line = self.newlines.partition_point(|&at| at < offset);
        let start = line.checked_sub(1).map_or(0, |before| self.newlines[before] + 1);
        let column = self.text.get(start..offset).map_or(0, |text| text.chars().count());
        format!("{}:{}:{}", self.name, line + 1, column + 1)
    }

    fn entries(&self, prefix: &str, table: &'a DeTable<'a>) -> Vec<Node<'a>> {
        let node = |(key, value): (&Spanned<_>, _)| {
            Given::new(&format!("{prefix}{}", key.get_ref()), value, &self.place(key.span().start))
        };
        table.iter().map(node).collect()
    }

    fn table(&self, node: &Node<'a>) -> Result<Vec<Node<'a>>> {
        match node.value.get_ref() {
            DeValue::Table(table) => Ok(self.entries("", table)),
            other => Err(node.refuse(format!("`{}` must be a table, not of type {}", node.name, other.type_str()))),
        }
    }

    /// Reads each item of an array, such as the tables of `[[name]]`, or else the one value.
    fn each<T>(&self, node: &Node<'a>, read: fn(&Self, &Node<'a>) -> Result<T>) -> Result<Vec<T>> {
        let DeValue::Array(items) = node.value.get_ref() else {
            return Ok(vec![read(self, node)?]);
        };
        let item = |value: &'a Spanned<_>| Given::new(&node.name, value, &self.place(value.span().start));
        items.iter().map(|value| read(self, &item(value))).collect()
    }

    /// Turns the tables that TOML makes of `env.NAME` back into dotted names.
    fn flatten(&self, nodes: &[Node<'a>]) -> Vec<Node<'a>> {
        let leaves = |node: &Node<'a>| match node.value.get_ref() {
            DeValue::Table(table) => self.flatten(&self.entries(&format!("{}.", node.name), table)),
            _ => vec![node.clone()],
        };
        nodes.iter().flat_map(leaves).collect()
    }

    fn key(&self, node: &Node<'a>) -> Result<Given> {
        let value = text_of(node.value.get_ref()).map_err(|error| node.refuse(error))?;
        let listed = node.value.get_ref().is_array();
        Ok(Given { listed, ..Given::new(&node.name, value, &node.place) })
    }

    fn keys(&self, nodes: &[Node<'a>]) -> Result<Vec<Given>> {
        self.flatten(nodes).iter().map(|node| self.key(node)).collect()
    }

    fn sweep(&self, node: &Node<'a>) -> Result<Vec<Given<Vec<String>>>> {
        let list = |node: Node| {
            let values = match node.value.get_ref() {
                DeValue::Array(items) => items.iter().map(|item| text_of(item.get_ref())).collect(),
                _ => Err(anyhow!("a sweep takes a list, such as {} = [1, 2]", node.name)),
            };
            Ok(Given::new(&node.name, values.map_err(|error| node.refuse(error))?, &node.place))
        };
        self.flatten(&self.table(node)?).into_iter().map(list).collect()
    }

    fn variant(&self, node: &Node<'a>) -> Result<DraftVariant> {
        let mut nodes = self.table(node)?;
        let name = take(&mut nodes, "name").map(|name| self.key(&name)).transpose()?;
        Ok(DraftVariant { name, keys: self.keys(&nodes)? })
    }

    fn workload(&self, node: &Node<'a>) -> Result<DraftWorkload> {
        let mut nodes = self.table(node)?;
        let kind = take(&mut nodes, "use").ok_or_else(|| node.refuse("the workload needs use = \"NAME\""))?;
        Ok(DraftWorkload {
            kind: self.key(&kind)?,
            name: take(&mut nodes, "name").map(|name| self.key(&name)).transpose()?.map(|name| name.value),
            sweep: take(&mut nodes, "sweep").map(|sweep| self.sweep(&sweep)).transpose()?.unwrap_or_default(),
            keys: self.keys(&nodes)?,
        })
    }
}

fn take<'a>(nodes: &mut Vec<Node<'a>>, name: &str) -> Option<Node<'a>> {
    nodes.iter().position(|node| node.name == name).map(|index| nodes.remove(index))
}

/// A TOML value as it would be typed in a flag.
fn text_of(value: &DeValue) -> Result<String> {
    Ok(match value {
        DeValue::String(text) => text.to_string(),
        DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())?.to_string(),
        DeValue::Float(number) => number.as_str().to_owned(),
        DeValue::Boolean(on) => on.to_string(),
        DeValue::Array(items) => {
            items.iter().map(|item| text_of(item.get_ref())).collect::<Result<Vec<_>>>()?.join(",")
        }
        other => bail!("a value cannot be of type {}; put it in quotes if it is text", other.type_str()),
    })
}
