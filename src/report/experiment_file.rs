//! The settings in which two snapshots differ, as an experiment file.

use std::collections::BTreeSet;

use super::printable;
use crate::record::Facts;
use crate::setting;
use crate::text::abridge;

const LONGEST_VALUE: usize = 200;
const HEAD: &str = "\
# The settings in which two snapshots differ. Read them before you run this, since each is applied to this machine.
# Then give it the work that became slower, as in:
#
#   sudo abperf isolate FILE --set cmd=./bench

[[workload]]
use = \"command\"
";

/// A TOML string. JSON's are among those, once they have no control characters.
fn quoted(text: &str) -> String {
    serde_json::Value::from(printable(text)).to_string()
}

pub fn render(names: [&str; 2], facts: [&Facts; 2]) -> String {
    let all: BTreeSet<&String> = facts.iter().flat_map(|own| own.keys()).collect();
    let mut variants = names.map(|name| format!("\n[[variant]]\nname = {}\n", quoted(name)));
    let mut others = String::new();
    for fact in all.into_iter().filter(|fact| facts[0].get(*fact) != facts[1].get(*fact)) {
        let values = facts.map(|own| own.get(fact).map(String::as_str));
        let key = match values {
            [Some(one), Some(other)] => setting::key_for_fact(fact, [one, other]),
            _ => Err("only one side has it"),
        };
        match key {
            Ok(key) => {
                for side in (0..2).filter(|side| !setting::is_displaced(fact, facts[*side])) {
                    variants[side] += &format!("{} = {}\n", quoted(&key), quoted(values[side].unwrap_or_default()));
                }
            }
            Err(why) => {
                let [one, other] =
                    values.map(|value| value.map_or("absent".into(), |own| quoted(&abridge(own, LONGEST_VALUE))));
                others += &format!("#   {}: {one} against {other}; {why}\n", quoted(fact));
            }
        }
    }
    let heading = if others.is_empty() { "" } else { "\n# These differ too, and are not in the experiment:\n" };
    format!("{HEAD}{}{heading}{others}", variants.concat())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::{Draft, Flags};

    #[test]
    fn only_settings_that_are_safe_to_try_become_keys_and_no_text_escapes() {
        let both = [
            ("sysctl.vm.swappiness", ["60", "1"]),
            ("sysctl.vm.dirty_ratio", ["20", "0"]),
            ("sysctl.vm.dirty_bytes", ["0", "8192"]),
            ("sysctl.kernel.core_pattern", ["core", "|/bin/x"]),
            ("sysctl.kernel.modules_disabled", ["0", "1"]),
            ("sysctl.vm.overcommit_memory", ["0", "1\"\nsetup = \"x"]),
            ("kernel\nsetup = 'x'", ["6.1", "6.2"]),
        ];
        let facts = [0, 1].map(|side| Facts::from_iter(both.map(|(name, values)| (name.into(), values[side].into()))));
        let mut draft = Draft::parse("x.toml", &render(["old", "new\n"], facts.each_ref())).unwrap();
        let catalogue = crate::worker::catalogue();
        draft.apply(&Flags { set: vec!["cmd=true".into()], ..Flags::default() }, &catalogue).unwrap();
        let keys = Vec::from_iter(draft.resolve(&catalogue).unwrap().variants.iter().map(|own| own.keys.to_string()));
        assert_eq!(
            keys,
            ["sysctl.vm.dirty_ratio=20 sysctl.vm.swappiness=60", "sysctl.vm.dirty_bytes=8192 sysctl.vm.swappiness=1"]
        );
    }
}
