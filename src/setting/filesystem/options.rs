//! Mount options: handing them to the kernel, and finding them among those in force.

use std::collections::BTreeSet;

use nix::mount::MsFlags;

use crate::setting::values::same_word;

/// Options that are flags of the call: the word that sets each, and the word that clears it.
const FLAGS: &[(&str, &str, MsFlags)] = &[
    ("ro", "rw", MsFlags::MS_RDONLY),
    ("nosuid", "suid", MsFlags::MS_NOSUID),
    ("nodev", "dev", MsFlags::MS_NODEV),
    ("noexec", "exec", MsFlags::MS_NOEXEC),
    ("sync", "async", MsFlags::MS_SYNCHRONOUS),
    ("dirsync", "nodirsync", MsFlags::MS_DIRSYNC),
    ("noatime", "atime", MsFlags::MS_NOATIME),
    ("nodiratime", "diratime", MsFlags::MS_NODIRATIME),
    ("relatime", "norelatime", MsFlags::MS_RELATIME),
    ("strictatime", "nostrictatime", MsFlags::MS_STRICTATIME),
    ("lazytime", "nolazytime", MsFlags::MS_LAZYTIME),
];

/// Other spellings of options, each with the kernel's own spelling.
const ALIASES: &[(&str, &str)] = &[
    ("barrier=0", "nobarrier"),
    ("barrier=1", "barrier"),
    ("dax", "dax=always"),
    ("discard=sync", "discard"),
    ("compress", "compress=zlib"),
    ("compress-force", "compress-force=zlib"),
    ("space_cache=v1", "space_cache"),
    ("nodioread_nolock", "dioread_lock"),
    ("grpid", "bsdgroups"),
];

/// Defaults that XFS, btrfs and tmpfs do not list. They hold unless something listed says otherwise.
const UNLISTED: &[&str] = &[
    "barrier",
    "datacow",
    "datasum",
    "treelog",
    "acl",
    "commit=30",
    "compress=no",
    "compress=none",
    "dax=inode",
    "huge=never",
    "mode=1777",
    "uid=0",
    "gid=0",
    "inode32",
    "swap",
];

/// Options that are instructions to mount(8) or to fstab's readers, and nothing to the kernel.
fn is_for_fstab(option: &str) -> bool {
    ["", "defaults", "auto", "noauto", "nofail", "nouser", "_netdev"].contains(&option)
        || option.to_lowercase().starts_with("x-")
}

pub fn provable(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|option| !is_for_fstab(option))
}

pub struct MountOptions {
    pub flags: MsFlags,
    pub data: Vec<String>,
}

impl MountOptions {
    pub fn parse(text: &str) -> Self {
        let mut options = Self { flags: MsFlags::empty(), data: Vec::new() };
        for option in provable(text) {
            match FLAGS.iter().find(|(on, off, _)| option == *on || option == *off) {
                Some((on, _, flag)) => options.flags.set(*flag, option == *on),
                None => options.data.push(option.into()),
            }
        }
        options
    }
}

/// What the option is about: `nobarrier`, `barrier` and `barrier=1` are all about `barrier`.
fn subject(option: &str) -> &str {
    let name = option.split('=').next().unwrap_or(option);
    match FLAGS.iter().find(|(on, off, _)| name == *on || name == *off) {
        Some((on, ..)) if ["noatime", "relatime", "strictatime"].contains(on) => "atime",
        Some((on, ..)) => on,
        None if name.starts_with("dioread") || name.starts_with("nodioread") => "dioread",
        None => name.strip_prefix("no").unwrap_or(name),
    }
}

fn matches(asked: &str, found: &str) -> bool {
    let aliased = ALIASES.iter().any(|&(one, other)| (one, other) == (asked, found) || (one, other) == (found, asked));
    // The kernel adds a compression level, and turns a share of the memory into a size.
    let is_completed = found.strip_prefix(asked).is_some_and(|rest| rest.starts_with(':'))
        || ALIASES.iter().any(|(one, other)| *one == asked && found.starts_with(&format!("{other}:")))
        || (asked.ends_with('%') && subject(asked) == subject(found));
    same_word(asked, found) || aliased || is_completed
}

/// The option that is in force in place of `asked`, if `asked` is not in force.
pub fn contradiction(asked: &str, in_force: &BTreeSet<String>) -> Option<String> {
    let related: Vec<&str> =
        in_force.iter().map(String::as_str).filter(|found| subject(found) == subject(asked)).collect();
    let clears = FLAGS.iter().find(|(_, off, _)| *off == asked).map(|(on, ..)| on);
    let holds = match clears {
        Some(on) => !related.contains(on),
        None if in_force.iter().any(|found| matches(asked, found)) => true,
        None => {
            let is_denial = asked.starts_with("no") && FLAGS.iter().all(|(on, ..)| *on != asked);
            let is_unlisted =
                is_denial && !UNLISTED.contains(&subject(asked)) || asked == "strictatime" || UNLISTED.contains(&asked);
            is_unlisted && related.is_empty()
        }
    };
    (!holds)
        .then(|| if related.is_empty() { "no such option in force".into() } else { format!("`{}`", related.join(",")) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(asked: &str, in_force: &str) -> Option<String> {
        contradiction(asked, &in_force.split(',').map(str::to_owned).collect())
    }

    #[test]
    fn options_hold_however_the_kernel_spells_them() {
        for (asked, in_force) in [
            ("barrier=0", "rw,nobarrier"),
            ("logbsize=262144", "rw,logbsize=256k"),
            ("compress=zstd", "rw,compress=zstd:3"),
            ("size=10%", "rw,size=2468120k"),
            ("mode=0755", "rw,mode=755"),
            ("nodiscard", "rw,inode64"),
            ("barrier", "rw,space_cache=v2"),
            ("strictatime", "rw,nodiratime"),
            ("atime", "rw,relatime"),
            ("async", "rw"),
        ] {
            assert_eq!(check(asked, in_force), None, "{asked}");
        }
    }

    #[test]
    fn an_option_that_was_dropped_or_changed_is_caught() {
        for (asked, in_force, found) in [
            ("dax=always", "rw,dax=never", "`dax=never`"),
            ("relatime", "rw,noatime", "`noatime`"),
            ("nobarrier", "rw,barrier", "`barrier`"),
            ("nobarrier", "rw,inode64", "no such option in force"),
            ("barrier", "rw,nobarrier", "`nobarrier`"),
            ("commit=60", "rw,commit=5", "`commit=5`"),
            ("noatime", "rw", "no such option in force"),
            ("discard", "rw,discard=async", "`discard=async`"),
            ("dioread_nolock", "rw,nodioread_nolock", "`nodioread_nolock`"),
            ("rw", "ro", "`ro`"),
        ] {
            assert_eq!(check(asked, in_force).as_deref(), Some(found), "{asked}");
        }
    }
}
