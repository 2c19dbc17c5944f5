//! A guest's first process: it mounts what a machine has, and becomes the worker on a serial line.
//! It needs no guardian, since the whole guest is thrown away.

use std::collections::HashMap;
use std::fs::{self, File, Permissions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::mount::{MsFlags, mount};
use nix::sys::termios::{self, ControlFlags, SetArg};
use serde::{Deserialize, Serialize};

use crate::journal::Journal;
use crate::journal::guardian::Holds;
use crate::{facts, protocol, worker};

pub const NAME: &str = "/abperf-init";
pub const SETUP: &str = "/.setup";
/// This directory holds the files that belong under /dev.
pub const ASIDE: &str = "/.dev";
const DISK: &str = "/.disk";
const DEVICES: [&str; 2] = ["/dev/nvme0n1", "/dev/vda"];
const DEVICE_PATIENCE: Duration = Duration::from_secs(20);
/// The filesystems that must mount. A kernel may be built without those in `USUAL`.
const ESSENTIAL: [(&str, &str); 3] = [("proc", "/proc"), ("sysfs", "/sys"), ("devtmpfs", "/dev")];
const USUAL: [(&str, &str); 3] =
    [("tmpfs", "/dev/shm"), ("debugfs", "/sys/kernel/debug"), ("cgroup2", "/sys/fs/cgroup")];

#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub home: PathBuf,
    pub path: String,
    /// The directories that trials work in, the outer ones first, and whether each is in memory on the host.
    pub dirs: Vec<(bool, PathBuf)>,
    pub modules: Vec<PathBuf>,
    /// The hashes of the files in the archive, which would be slow to work out again in every boot.
    pub hashes: HashMap<PathBuf, String>,
    /// Random words from the host.
    pub entropy: Vec<u32>,
    /// Whether the disk is offered as NVMe too, and not only as virtio.
    pub offers_nvme: bool,
}

/// A new guest has so few interrupts that `getrandom` would stall whoever calls it first, for a second or far more.
fn seed_the_kernel(entropy: &[u32]) -> Result<()> {
    const RNDADDENTROPY: u32 = 0x4008_5203;
    let device = File::open("/dev/urandom")?;
    let bytes = size_of_val(entropy) as u32;
    let request = [&[bytes * 8, bytes], entropy].concat();
    // SAFETY: the request is a `rand_pool_info`: the bits to credit, the length, and so many bytes.
    let status = unsafe { nix::libc::ioctl(device.as_raw_fd(), RNDADDENTROPY as _, request.as_ptr()) };
    nix::errno::Errno::result(status).map(drop).context("cannot seed the kernel's random numbers")
}

fn attach(source: &Path, point: &Path, kind: &str, flags: MsFlags, options: &str) -> Result<()> {
    fs::create_dir_all(point)?;
    mount(Some(source), point, Some(kind), flags, Some(options))
        .with_context(|| format!("cannot mount {kind} on {}", point.display()))
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for (name, path) in facts::entries(from) {
        match fs::read_link(&path) {
            Ok(target) => std::os::unix::fs::symlink(target, to.join(name))?,
            Err(_) if path.is_dir() => copy(&path, &to.join(name))?,
            Err(_) => drop(fs::copy(&path, to.join(name))?),
        }
    }
    Ok(())
}

fn uses_nvme(setup: &Setup) -> bool {
    setup.offers_nvme && Path::new("/sys/bus/pci/drivers/nvme").exists()
}

/// Waits for a driver to find its device, and says whether it did.
fn appears(device: &Path) -> bool {
    let began = Instant::now();
    while !device.exists() && began.elapsed() < DEVICE_PATIENCE {
        std::thread::sleep(Duration::from_millis(5));
    }
    device.exists()
}

fn mount_disk(setup: &Setup) -> Result<()> {
    // The device is chosen by which driver is there, so that the choice does not depend on which disk is probed first.
    let device = Path::new(DEVICES[usize::from(!uses_nvme(setup))]);
    let drivers = if setup.offers_nvme { "NVMe or virtio-blk" } else { "virtio-blk, since this QEMU has no NVMe" };
    ensure!(appears(device), "the kernel found no disk: it needs {drivers}, built in or among its modules");
    attach(device, DISK.as_ref(), "ext4", MsFlags::empty(), "noinit_itable")
}

pub fn run() -> Result<()> {
    let setup: Setup = serde_json::from_slice(&fs::read(SETUP)?)?;
    ESSENTIAL.iter().try_for_each(|(kind, point)| attach(kind.as_ref(), point.as_ref(), kind, MsFlags::empty(), ""))?;
    USUAL.iter().for_each(|(kind, point)| drop(attach(kind.as_ref(), point.as_ref(), kind, MsFlags::empty(), "")));
    seed_the_kernel(&setup.entropy)?;
    copy(ASIDE.as_ref(), "/dev".as_ref())?;
    std::os::unix::fs::symlink("/proc/self/fd", "/dev/fd")?;
    ["stdin", "stdout", "stderr"]
        .iter()
        .zip(0..)
        .try_for_each(|(name, fd)| std::os::unix::fs::symlink(format!("fd/{fd}"), format!("/dev/{name}")))?;
    for (dir, mode) in [("/", 0o755), ("/tmp", 0o1777), ("/var/tmp", 0o1777), ("/run/lock", 0o1777)] {
        fs::create_dir_all(dir).and_then(|()| fs::set_permissions(dir, Permissions::from_mode(mode)))?;
    }
    let architecture = super::qemu::architecture()?;
    let spare = if architecture.line_modules.is_empty() { "virtio" } else { "virtio_blk" };
    for module in setup.modules.iter().filter(|module| !(uses_nvme(&setup) && module.to_string_lossy().contains(spare)))
    {
        if let Err(errno) = nix::kmod::init_module(&fs::read(module)?, c"") {
            eprintln!("abperf: cannot load {}: {}", module.display(), errno.desc());
        }
    }
    nix::unistd::sethostname("guest")?;
    crate::observe::bring_loopback_up();

    mount_disk(&setup)?;
    for (number, (is_in_memory, dir)) in setup.dirs.iter().enumerate() {
        if facts::Storage::of(dir)?.filesystem != if *is_in_memory { "tmpfs" } else { "ext4" } {
            let own = Path::new(DISK).join(number.to_string());
            if *is_in_memory {
                attach("tmpfs".as_ref(), &own, "tmpfs", MsFlags::empty(), "")?;
            }
            copy(dir, &own)?;
            fs::set_permissions(&own, dir.metadata()?.permissions())?;
            attach(&own, dir, "none", MsFlags::MS_BIND, "")?;
        }
    }
    nix::unistd::sync();

    ensure!(appears(architecture.line.as_ref()), "the kernel has no {}, on which abperf speaks", architecture.line);
    let line = File::options()
        .read(true)
        .write(true)
        .custom_flags(nix::libc::O_NOCTTY)
        .open(architecture.line)
        .with_context(|| format!("cannot open {}", architecture.line))?;
    let mut mode = termios::tcgetattr(&line)?;
    termios::cfmakeraw(&mut mode);
    // The speed is set by its bits, because `cfsetspeed` does not link into a static binary.
    mode.control_flags -= ControlFlags::CBAUD;
    mode.control_flags |= ControlFlags::CLOCAL | ControlFlags::from_bits_retain(nix::libc::B115200);
    termios::tcsetattr(&line, SetArg::TCSANOW, &mode)?;
    nix::unistd::dup2_stdin(&line).and_then(|()| nix::unistd::dup2_stdout(&line))?;
    std::env::set_current_dir(&setup.home)?;
    // The kernel makes variables of the flags that it does not know.
    // SAFETY: there is no other thread yet.
    unsafe {
        std::env::vars_os().for_each(|(name, _)| std::env::remove_var(name));
        std::env::set_var("PATH", &setup.path);
        std::env::set_var("HOME", &setup.home);
    }
    facts::Hashes::foretell(setup.hashes);
    protocol::greet(&mut &line)?;
    worker::serve(Journal::create()?.path(), Holds { machine: true, mounts: true, lease: false })
}
