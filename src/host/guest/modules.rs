//! Finds the modules that a guest's disk and filesystems need. An unpacked package has no `modules.dep`, so the
//! dependencies are read from each module.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection};

use crate::facts;
use crate::plan::Keys;
use crate::setting::{KERNEL, MODULES};

/// The checksums come first, since filesystems ask for them by name and do not depend on them.
const FOR_DISK: &[&str] = &["crc32c_generic", "crc32c", "nvme", "virtio_pci", "virtio_blk", "ext4"];
const FOR_FILESYSTEMS: &[&str] = &["loop", "xxhash_generic"];

fn index(dir: &Path, found: &mut HashMap<String, PathBuf>) {
    for (name, path) in facts::entries(dir).into_iter().filter(|(_, path)| !path.is_symlink()) {
        match name.split_once(".ko").filter(|(_, end)| ["", ".xz", ".zst", ".gz"].contains(end)) {
            Some((stem, _)) => drop(found.insert(stem.replace('-', "_"), path)),
            None if path.is_dir() => index(&path, found),
            None => {}
        }
    }
}

/// Where a distribution keeps the modules of `boot/vmlinuz-RELEASE`, installed or only unpacked.
fn beside(kernel: &Path) -> Option<PathBuf> {
    let kernel = kernel.canonicalize().ok()?;
    let release = kernel.file_name()?.to_str()?.split_once('-')?.1;
    let root = kernel.parent()?.parent()?;
    ["lib", "usr/lib"].into_iter().map(|lib| root.join(lib).join("modules").join(release)).find(|dir| dir.is_dir())
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let program = match path.extension().and_then(|end| end.to_str()) {
        Some("xz") => "xz",
        Some("zst") => "zstd",
        Some("gz") => "gzip",
        _ => return Ok(std::fs::read(path)?),
    };
    let output =
        Command::new(program).arg("-dc").arg(path).output().with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program} cannot unpack it");
    Ok(output.stdout)
}

fn add(name: &str, available: &mut HashMap<String, PathBuf>, ordered: &mut Vec<(String, Vec<u8>)>) -> Result<()> {
    // A module that is not there may be built in.
    let Some(path) = available.remove(&name.replace('-', "_")) else { return Ok(()) };
    let bytes = read(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let about = object::File::parse(&*bytes).ok().and_then(|file| file.section_by_name(".modinfo")?.data().ok());
    let about =
        String::from_utf8_lossy(about.with_context(|| format!("{} is not a module", path.display()))?).into_owned();
    for dependency in
        about.split('\0').filter_map(|field| field.strip_prefix("depends=")).flat_map(|list| list.split(','))
    {
        add(dependency, available, ordered)?;
    }
    ordered.push((name.into(), bytes));
    Ok(())
}

/// Returns the name and content of each module that is needed, in an order that they can be loaded in.
pub fn needed(keys: &Keys, filesystems: BTreeSet<&str>) -> Result<Vec<(String, Vec<u8>)>> {
    let named = keys.given_text(MODULES).map(PathBuf::from);
    let mut available = HashMap::new();
    let mut ordered = Vec::new();
    ensure!(
        named.as_ref().is_none_or(|dir| dir.is_dir()),
        "modules={}: there is no such directory",
        keys.text(MODULES)
    );
    named.or_else(|| beside(keys.text(KERNEL).as_ref())).iter().for_each(|dir| index(dir, &mut available));
    let wanted = FOR_DISK.iter().chain(FOR_FILESYSTEMS.iter().filter(|_| !filesystems.is_empty())).chain(&filesystems);
    wanted
        .chain(super::qemu::architecture()?.line_modules)
        .try_for_each(|name| add(name, &mut available, &mut ordered))
        .map(|()| ordered)
}
