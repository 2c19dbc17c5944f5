//! Which filesystem a device number, or a path, stands for.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result};
use aya::maps::lpm_trie::{Key, LpmTrie};

use crate::facts::{Mount, Storage};
use crate::observe::probe::Probe;

/// The probe's `struct route`, after its length: a device, an inode and the start of a path.
const ROUTE_BYTES: usize = 4 + 8 + 112;
/// Filesystems that have gone keep their names, up to this many.
const MOST_NAMES: usize = 10_000;

#[derive(Default)]
pub struct Mounts {
    /// Each filesystem's mount point and type, by the kernel's own device number.
    names: HashMap<u32, (String, String)>,
    routes: BTreeMap<Vec<u8>, u32>,
    table: Vec<Mount>,
}

fn number(mount: &Mount) -> u32 {
    mount.device.0 << 20 | mount.device.1
}

fn trie_key(route: &[u8]) -> Key<[u8; ROUTE_BYTES]> {
    Key::new(route.len() as u32 * 8, std::array::from_fn(|index| route.get(index).copied().unwrap_or(0)))
}

/// The paths that lead into each mount from each directory above it, with the mount's device.
fn routes(mounts: &[Mount]) -> BTreeMap<Vec<u8>, u32> {
    let mut routes = BTreeMap::new();
    let mut starts = HashMap::new();
    for mount in mounts {
        for above in mount.point.ancestors().skip(1) {
            let start = starts.entry(above).or_insert_with(|| {
                let holder = mounts
                    .iter()
                    .filter(|other| above.starts_with(&other.point))
                    .max_by_key(|other| other.point.as_os_str().len())?;
                Some([&number(holder).to_ne_bytes()[..], &above.metadata().ok()?.ino().to_ne_bytes()].concat())
            });
            let (Some(start), Ok(rest)) = (start, mount.point.strip_prefix(above)) else { continue };
            // From the root, the absolute path leads into the mount as well.
            let paths = if above == Path::new("/") { vec![rest, &mount.point] } else { vec![rest] };
            for path in paths {
                let each = [b'/', 0].map(|end| [start, path.as_os_str().as_bytes(), &[end]].concat());
                routes.extend(
                    each.into_iter().filter(|route| route.len() <= ROUTE_BYTES).map(|route| (route, number(mount))),
                );
            }
        }
    }
    routes
}

impl Mounts {
    /// Takes in the mounts that have come and gone.
    pub fn refresh(&mut self, probe: &mut Probe) -> Result<()> {
        let mounts = Mount::all();
        if mounts == self.table {
            return Ok(());
        }
        if self.names.len() > MOST_NAMES {
            self.names.clear();
        }
        // A filesystem with several mounts is named by the first mount of its whole tree.
        let (whole, parts): (Vec<_>, Vec<_>) = mounts.iter().rev().partition(|mount| mount.root == Path::new("/"));
        let named = parts
            .into_iter()
            .chain(whole)
            .map(|mount| (number(mount), (mount.point.display().to_string(), mount.filesystem.clone())));
        self.names.extend(named);

        let mut trie: LpmTrie<_, [u8; ROUTE_BYTES], u32> =
            probe.bpf.map_mut("routes").context("the probe lacks a map")?.try_into()?;
        let old = std::mem::replace(&mut self.routes, routes(&mounts));
        old.keys()
            .filter(|route| !self.routes.contains_key(*route))
            .try_for_each(|route| trie.remove(&trie_key(route)))?;
        for (route, device) in self.routes.iter().filter(|(route, device)| old.get(*route) != Some(device)) {
            trie.insert(&trie_key(route), device, 0).context("there are too many mounts")?;
        }
        self.table = mounts;
        Ok(())
    }

    /// A device's mount point and type of filesystem. A block device that is read directly stands for itself.
    pub fn name(&self, device: u32) -> (Option<String>, Option<String>) {
        if let Some((point, filesystem)) = self.names.get(&device) {
            return (Some(point.clone()), Some(filesystem.clone()));
        }
        let sysfs = Storage::sysfs(nix::sys::stat::makedev((device >> 20).into(), (device & 0xF_FFFF).into()));
        (sysfs.and_then(|dir| Some(format!("/dev/{}", dir.file_name()?.display()))), None)
    }
}
