//! A guest's first process: it mounts what a machine has, and starts a guardian on the second serial port.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::mount::{MsFlags, mount};
use nix::sys::termios::{self, BaudRate, ControlFlags, SetArg};
use serde::{Deserialize, Serialize};

use crate::facts;
use crate::host::GUARDIAN_ROLE;
use crate::journal::processes;

pub const NAME: &str = "/abperf-init";
pub const SETUP: &str = "/.setup";
/// Holds what belongs under /dev.
pub const ASIDE: &str = "/.dev";
const DISK: &str = "/.disk";
const DEVICES: [&str; 2] = ["/dev/nvme0n1", "/dev/vda"];
const DISK_PATIENCE: Duration = Duration::from_secs(10);
/// A kernel may be built without the later ones.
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
    /// For the guardian.
    pub arguments: Vec<String>,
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

fn mount_disk() -> Result<()> {
    let began = Instant::now();
    // A driver that is still probing would otherwise lose to the other by chance.
    let has_nvme = Path::new("/sys/bus/pci/drivers/nvme").exists();
    let device = Path::new(DEVICES[usize::from(!has_nvme)]);
    while !device.exists() {
        if began.elapsed() > DISK_PATIENCE {
            bail!("the kernel found no disk: it needs NVMe or virtio-blk, built in or among its modules");
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    attach(device, DISK.as_ref(), "ext4", MsFlags::empty(), "noinit_itable")
}

pub fn run() -> Result<()> {
    let setup: Setup = serde_json::from_slice(&fs::read(SETUP)?)?;
    ESSENTIAL.iter().try_for_each(|(kind, point)| attach(kind.as_ref(), point.as_ref(), kind, MsFlags::empty(), ""))?;
    USUAL.iter().for_each(|(kind, point)| drop(attach(kind.as_ref(), point.as_ref(), kind, MsFlags::empty(), "")));
    copy(ASIDE.as_ref(), "/dev".as_ref())?;
    std::os::unix::fs::symlink("/proc/self/fd", "/dev/fd")?;
    ["stdin", "stdout", "stderr"]
        .iter()
        .zip(0..)
        .try_for_each(|(name, fd)| std::os::unix::fs::symlink(format!("fd/{fd}"), format!("/dev/{name}")))?;
    for (dir, mode) in [("/", 0o755), ("/tmp", 0o1777), ("/var/tmp", 0o1777), ("/run/lock", 0o1777)] {
        fs::create_dir_all(dir).and_then(|()| fs::set_permissions(dir, Permissions::from_mode(mode)))?;
    }
    for module in &setup.modules {
        if let Err(errno) = nix::kmod::init_module(&fs::read(module)?, c"") {
            eprintln!("abperf: cannot load {}: {}", module.display(), errno.desc());
        }
    }
    nix::unistd::sethostname("guest")?;
    crate::observe::bring_loopback_up();

    mount_disk()?;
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

    let line = File::options()
        .read(true)
        .write(true)
        .custom_flags(nix::libc::O_NOCTTY)
        .open("/dev/ttyS1")
        .context("cannot open the second serial port")?;
    let mut mode = termios::tcgetattr(&line)?;
    termios::cfmakeraw(&mut mode);
    mode.control_flags |= ControlFlags::CLOCAL;
    termios::cfsetspeed(&mut mode, BaudRate::B115200)
        .and_then(|()| termios::tcsetattr(&line, SetArg::TCSANOW, &mode))?;
    let mut guardian = processes::helper(GUARDIAN_ROLE);
    // The kernel makes variables of the flags that it does not know.
    guardian
        .args(&setup.arguments)
        .env_clear()
        .env("PATH", &setup.path)
        .env("HOME", &setup.home)
        .current_dir(&setup.home);
    let status = guardian.stdin(line.try_clone()?).stdout(line.try_clone()?).status()?;
    termios::tcdrain(&line)?;
    bail!("its guardian {}", processes::describe_exit(status))
}
