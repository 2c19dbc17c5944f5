//! Boots a kernel under QEMU, with abperf as its first process and a scratch disk.
#![allow(unsafe_code)]

mod archive;
mod contents;
mod init;
mod modules;
mod qemu;

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

pub use self::init::{NAME as INIT, run as init};

use self::qemu::{Qemu, architecture, kvm_works};
use super::Halt;
use super::connection::{Carrier, WorkerConnection};
use super::running_guest::RunningGuest;
use crate::facts::{self, Hashes};
use crate::journal::shell;
use crate::memory_file::{self, path_of};
use crate::plan::scheduling::TIMEOUT;
use crate::plan::{Keys, Point};
use crate::record::Facts;
use crate::setting::{self, ACCEL, DISK, KERNEL, MEMORY, VCPUS};

/// With these flags, a panic ends QEMU and the kernel's last words are in the log.
const FLAGS: &str = "quiet panic=-1";
/// Under emulation on a busy machine, the kernel's test of its timer can fail, and its tests of ciphers can lock it up.
const EMULATION_FLAGS: &str = " no_timer_check cryptomgr.notests";
const BOOT_PATIENCE: Duration = Duration::from_secs(120);
const DEFAULT_MEMORY: u64 = 2 << 30;
const DEFAULT_DISK: u64 = 16 << 30;
const MOST_CPUS: usize = 4;
/// These features of ext4 are old enough for any kernel in use.
const FEATURES: &str = "none,has_journal,ext_attr,dir_index,filetype,extent,64bit,flex_bg,sparse_super,large_file,huge_file,dir_nlink,extra_isize,metadata_csum";

/// Everything that a guest boots from. The image has no name on any disk, so nothing can be left of it.
pub struct GuestImage {
    keys: Keys,
    qemu: Qemu,
    mkfs: PathBuf,
    archive: File,
    kernel_hash: String,
    has_kvm: bool,
}

/// The kernel's digest. Some distributions let only root read their kernels.
fn digest(kernel: &str) -> Result<String> {
    match File::open(kernel) {
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => bail!(
            "cannot read kernel={kernel}: {error}; give a copy, made by: sudo install -m 644 {} .",
            crate::text::quoted(kernel)
        ),
        opened => opened.with_context(|| format!("cannot read kernel={kernel}"))?,
    };
    Hashes::default().of(kernel.as_ref()).with_context(|| format!("kernel={kernel} is not a file"))
}

impl GuestImage {
    pub fn build(keys: &Keys, points: &[Point]) -> Result<Self> {
        let kernel_hash = digest(keys.text(KERNEL))?;
        let qemu = Qemu::find()?;
        let mkfs =
            facts::find_program("mkfs.ext4").context("kernel: a guest's disk needs mkfs.ext4, from e2fsprogs")?;
        let mut archive = memory_file::create("abperf-initramfs", &[])?;
        contents::gather(keys, points, qemu.has_nvme)?
            .write(&mut archive, keys.given_number(MEMORY).unwrap_or(DEFAULT_MEMORY) / 3)?;
        let has_kvm = keys.text(ACCEL) == "kvm" || !keys.has(ACCEL) && kvm_works();
        Ok(Self { keys: keys.clone(), qemu, mkfs, archive, kernel_hash, has_kvm })
    }

    pub fn note(&self) -> String {
        match self.has_kvm {
            true => "the guests ran under QEMU with KVM".into(),
            false => {
                "the guests ran under emulation, without KVM, so their speeds say little about real hardware".into()
            }
        }
    }

    pub fn facts(&self) -> Facts {
        let how = if self.has_kvm { "KVM" } else { "emulation" };
        [("guest".into(), how.into()), ("kernel image".into(), self.kernel_hash.clone())].into()
    }

    /// Makes the guest's disk: a sparse file in the current directory, as large as is asked for or as there is room
    /// for.
    fn disk(&self) -> Result<File> {
        let disk = tempfile::tempfile_in(".").context("cannot make the guest's disk in the current directory")?;
        let free = facts::Storage::of(".".as_ref())?.free_bytes.unwrap_or(DEFAULT_DISK);
        disk.set_len(
            self.keys.given_number(DISK).unwrap_or(DEFAULT_DISK.min((free / 2).max(1 << 28).next_power_of_two() / 2)),
        )?;
        let mut format = Command::new(&self.mkfs);
        format.args([
            "-q",
            "-F",
            "-T",
            "default",
            "-O",
            FEATURES,
            "-E",
            "nodiscard,lazy_itable_init=1,lazy_journal_init=1",
        ]);
        shell::run("mkfs.ext4", format.arg(path_of(&disk)), BOOT_PATIENCE).map(|_| disk)
    }

    fn start(&self) -> Result<WorkerConnection> {
        let keys = &self.keys;
        let disk = self.disk()?;
        let console = memory_file::create("abperf-console", &[])?;
        let errors = memory_file::create("abperf-qemu", &[])?;
        let mut qemu = Command::new(&self.qemu.program);
        let architecture = architecture()?;
        let cpus = keys.given_number(VCPUS).unwrap_or(facts::allowed_cpus(0)?.len().min(MOST_CPUS) as u64);
        let more_flags = if self.has_kvm { "" } else { EMULATION_FLAGS };
        let (accel, cpu) = if self.has_kvm { ("kvm", "host") } else { ("tcg", architecture.emulated_cpu) };
        let machine = format!(
            "-accel {accel} -cpu {cpu} -smp {cpus} -m {}M",
            keys.given_number(MEMORY).unwrap_or(DEFAULT_MEMORY) >> 20
        );
        let lines =
            format!("-serial file:{} -chardev stdio,id=worker,signal=off {}", path_of(&console), architecture.board);
        // The disk is offered as NVMe and as virtio. A kernel is likely to have a driver for one, and the guest mounts
        // only one.
        let cache = if facts::opens_direct(&path_of(&disk)) { "none" } else { "writeback" };
        let drives = ["nvme,serial=abperf", "virtio-blk-pci"].into_iter().skip((!self.qemu.has_nvme).into()).enumerate().map(|(number, device)| {
            format!("-drive if=none,id=d{number},format=raw,cache={cache},file.locking=off,file.filename={} -device {device},drive=d{number}", path_of(&disk))
        });
        let fixed = "-nodefaults -no-user-config -nic none -display none -no-reboot".to_owned();
        for words in [fixed, machine, lines].into_iter().chain(drives) {
            qemu.args(words.split(' '));
        }
        let flags = format!(
            "console={} {FLAGS}{more_flags} rdinit={INIT} {}",
            architecture.console,
            setting::flags(keys).join(" ")
        );
        qemu.arg("-kernel").arg(std::path::absolute(keys.text(KERNEL))?).args([
            "-initrd",
            &path_of(&self.archive),
            "-append",
            flags.trim_end(),
        ]);
        qemu.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors.try_clone()?).process_group(0);
        // SAFETY: the hook only makes a system call.
        unsafe { qemu.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(nix::sys::signal::Signal::SIGKILL)?)) };
        let patience = keys.time(TIMEOUT).unwrap_or(BOOT_PATIENCE);
        WorkerConnection::over(
            qemu.spawn().with_context(|| format!("cannot start {}", self.qemu.program.display()))?,
            Carrier::Qemu(RunningGuest { console, errors, _disk: disk, patience }),
        )
    }

    pub(super) fn boot(&mut self, deadline: Option<Instant>) -> Result<WorkerConnection, Halt> {
        let mut connection = self.start()?;
        match connection.greeted(deadline) {
            Err(Halt::Failed(why))
                if self.has_kvm
                    && !self.keys.has(ACCEL)
                    && why.contains("QEMU said")
                    && why.to_lowercase().contains("kvm") =>
            {
                self.has_kvm = false;
                self.boot(deadline)
            }
            greeted => greeted.map(|()| connection),
        }
    }
}
