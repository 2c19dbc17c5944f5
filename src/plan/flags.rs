//! Adds command-line flags to a draft.

use anyhow::{Context, Result, bail, ensure};

use super::draft::{DraftVariant, Given};
use super::resolve::{MOST_VARIANTS, combinations};
use super::{Catalogue, Draft, Entry, Secrets};

/// The flags of `run` that describe the experiment, as typed.
#[derive(Clone, Debug, Default)]
pub struct Flags {
    /// The commands of `abperf time`. Several are the variants, and a lone one is for all of them.
    pub commands: Vec<String>,
    pub a: Vec<String>,
    pub b: Vec<String>,
    pub vary: Vec<String>,
    pub set: Vec<String>,
    pub sweep: Vec<String>,
    pub destroy: Vec<String>,
    /// `time`, `rounds`, `margin`, `seed`, `metric` and each `fail-if-worse`, where given.
    pub options: Vec<(&'static str, String)>,
}

impl Draft {
    /// Lays `flags` over the draft. A flag replaces what a file's `[set]`, workloads and sweeps say
    /// about its key.
    pub fn apply(&mut self, flags: &Flags, catalogue: &Catalogue) -> Result<()> {
        if flags.options.iter().any(|(name, _)| *name == Self::GATE) {
            self.gates = Default::default();
        }
        for (name, value) in &flags.options {
            self.set_option(&Given::new(name, value.clone(), &format!("--{name} {value}")))?;
        }

        self.destroy.clone_from(&flags.destroy);
        let mut set = self.scoped(pairs("--set", &flags.set)?, catalogue)?;
        if let [only] = &flags.commands[..] {
            set.push(command(only));
        }
        let sweep = self.scoped(lists("--sweep", &flags.sweep)?, catalogue)?;
        if let Some(both) = sweep.iter().find(|swept| set.iter().any(|given| given.full_name() == swept.full_name())) {
            return Err(both.refuse(format!("`{}` is given with --set too; keep one", both.full_name())));
        }
        let (shared_set, own_set): (Vec<_>, Vec<_>) = set.into_iter().partition(|given| given.scope.is_none());
        let (shared_sweep, own_sweep): (Vec<_>, Vec<_>) = sweep.into_iter().partition(|given| given.scope.is_none());
        for name in shared_set.iter().map(|given| &given.name).chain(shared_sweep.iter().map(|given| &given.name)) {
            self.set.retain(|given| given.name != *name);
            self.sweep.retain(|given| given.name != *name);
            self.workloads.iter_mut().for_each(|workload| workload.forget(name));
        }
        self.set.extend(shared_set);
        self.sweep.extend(shared_sweep);
        for workload in &mut self.workloads {
            for given in &own_set {
                if given.is_for(workload) {
                    workload.forget(&given.name);
                    workload.keys.push(given.clone());
                }
            }
            for given in &own_sweep {
                if given.is_for(workload) {
                    workload.forget(&given.name);
                    workload.sweep.push(given.clone());
                }
            }
        }

        let mut variants = variants(flags)?;
        for variant in &mut variants {
            variant.keys = self.scoped(std::mem::take(&mut variant.keys), catalogue)?;
        }
        if !variants.is_empty() {
            ensure!(self.variants.is_empty(), "the file has variants, so -a, -b and --vary cannot add more");
            self.variants = variants;
        }
        Ok(())
    }

    /// Takes the workload's name off each key that starts with one.
    fn scoped<T>(&self, mut keys: Vec<Given<T>>, catalogue: &Catalogue) -> Result<Vec<Given<T>>> {
        for given in &mut keys {
            // A workload's name may have dots of its own.
            let splits = || given.name.match_indices('.').map(|(at, _)| (&given.name[..at], &given.name[at + 1..]));
            let is_workload = |(scope, _): &(&str, &str)| self.workloads.iter().any(|own| own.is_called(scope));
            let Some((scope, name)) = splits().rfind(is_workload).or(splits().next()) else { continue };
            let named = self.workloads.iter().find(|workload| workload.is_called(scope));
            let entries = || self.workloads.iter().filter_map(|workload| catalogue.workload(&workload.kind.value));
            let is_key = entries().any(|entry| catalogue.key(entry, &given.name).is_some());
            // `fio.size` is an option of fio's, and `fio.job` is the key `job` of that workload.
            let is_own = |entry: &dyn Entry| {
                entry.keys().iter().any(|key| key.matches(name))
                    || name.contains('.') && catalogue.key(entry, name).is_some()
            };
            match named.and_then(|workload| catalogue.workload(&workload.kind.value)) {
                Some(entry) if !is_key || is_own(entry) => {
                    (given.scope, given.name) = (Some(scope.into()), name.into())
                }
                None if !is_key && catalogue.workload(scope).is_some() => {
                    return Err(given.refuse(format!("the experiment has no workload `{scope}`")));
                }
                _ => {}
            }
        }
        // Later keys override: first come those for all, then those for a kind of workload, then those for one.
        keys.sort_by_key(|given| given.scope.as_ref().map(|scope| catalogue.workload(scope).is_none()));
        Ok(keys)
    }
}

fn command(text: &str) -> Given {
    Given::new("cmd", text.into(), &format!("`{}`", Secrets::default().scrub(text)))
}

fn variants(flags: &Flags) -> Result<Vec<DraftVariant>> {
    let sides = !flags.a.is_empty() || !flags.b.is_empty();
    let groups = match (sides, flags.vary.is_empty()) {
        (_, true) if flags.commands.len() == 2 || flags.commands.len() > 2 && !sides => {
            let mut groups = Vec::from_iter(flags.commands.iter().map(|text| vec![command(text)]));
            groups[0].extend(pairs("-a", &flags.a)?);
            groups[1].extend(pairs("-b", &flags.b)?);
            groups
        }
        _ if flags.commands.len() > 1 => {
            bail!("the commands are the variants; use --sweep to compare them at several values")
        }
        (true, false) => bail!("--vary makes the variants itself, so it cannot go with -a or -b"),
        (true, true) => vec![pairs("-a", &flags.a)?, pairs("-b", &flags.b)?],
        (false, false) => combinations(&lists("--vary", &flags.vary)?, MOST_VARIANTS, "variants")?,
        (false, true) => Vec::new(),
    };
    let variant = |keys: Vec<Given>| {
        let (mut names, keys): (Vec<_>, _) = keys.into_iter().partition(|given| given.name == "name");
        DraftVariant { name: names.pop(), keys }
    };
    Ok(groups.into_iter().map(variant).collect())
}

fn pairs(flag: &str, arguments: &[String]) -> Result<Vec<Given>> {
    let mut pairs: Vec<Given> = Vec::new();
    for argument in arguments {
        let place = format!("{flag} {}", Secrets::default().scrub_setting(argument));
        let (name, value) = argument.split_once('=').with_context(|| format!("{place}: write it as KEY=VALUE"))?;
        let name = name.trim();
        ensure!(pairs.iter().all(|given| given.name != name), "{place}: `{name}` is given twice with {flag}");
        pairs.push(Given::new(name, value.into(), &place));
    }
    Ok(pairs)
}

fn lists(flag: &str, arguments: &[String]) -> Result<Vec<Given<Vec<String>>>> {
    let list = |given: Given| {
        let value = split_list(&given.value).map_err(|error| given.refuse(error))?;
        Ok(given.with(value))
    };
    pairs(flag, arguments)?.into_iter().map(list).collect()
}

/// Splits at commas. An item wholly in single or double quotes may hold commas, and loses its
/// quotes. Other quotes are kept, since they belong to a command.
pub(super) fn split_list(text: &str) -> Result<Vec<String>> {
    let mut items = Vec::new();
    let mut rest = Some(text);
    while let Some(text) = rest {
        let item;
        (item, rest) = match text.trim_start().chars().next() {
            Some(quote @ ('"' | '\'')) => {
                let body = &text.trim_start()[1..];
                let (quoted, after) = body.split_once(quote).with_context(|| format!("a {quote} is not closed"))?;
                let after = after.trim_start();
                ensure!(after.is_empty() || after.starts_with(','), "a comma must follow the closing {quote}");
                (quoted, after.strip_prefix(','))
            }
            _ => text.split_once(',').map_or((text.trim(), None), |(item, rest)| (item.trim(), Some(rest))),
        };
        items.push(item.to_owned());
    }
    Ok(items)
}
