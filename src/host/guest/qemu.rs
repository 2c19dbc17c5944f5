//! The QEMU that this machine has, and the virtual hardware that suits its architecture.

use std::fs::File;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::facts;

/// RHEL and its relatives have only this QEMU.
const OF_RHEL: &str = "/usr/libexec/qemu-kvm";

pub struct Architecture {
    program: &'static str,
    /// The arguments for the board, and for the worker's line, which is the character device `worker`.
    pub board: &'static str,
    pub emulated_cpu: &'static str,
    pub console: &'static str,
    /// The worker's line as the guest sees it, and the modules that it needs.
    pub line: &'static str,
    pub line_modules: &'static [&'static str],
}

const ARCHITECTURE: Option<Architecture> = if cfg!(target_arch = "x86_64") {
    Some(Architecture {
        program: "qemu-system-x86_64",
        board: "-serial chardev:worker",
        // This is an Intel model, so that the mitigations for Intel's CPUs are there to compare.
        emulated_cpu: "Nehalem",
        console: "ttyS0",
        line: "/dev/ttyS1",
        line_modules: &[],
    })
} else if cfg!(target_arch = "aarch64") {
    Some(Architecture {
        program: "qemu-system-aarch64",
        board: "-machine virt,gic-version=max -device virtio-serial-pci -device virtconsole,chardev=worker",
        emulated_cpu: "cortex-a72",
        console: "ttyAMA0",
        line: "/dev/hvc0",
        line_modules: &["virtio_pci", "virtio_console"],
    })
} else {
    None
};

pub fn architecture() -> Result<Architecture> {
    ARCHITECTURE.context("kernel: guests need an x86-64 or arm64 machine")
}

pub struct Qemu {
    pub program: PathBuf,
    /// RHEL builds its QEMU without NVMe.
    pub has_nvme: bool,
}

impl Qemu {
    pub fn find() -> Result<Self> {
        let name = architecture()?.program;
        let program = [name, OF_RHEL].into_iter().find_map(facts::find_program);
        let program = program.with_context(|| format!("kernel: {name} is not installed"))?;
        let devices = Command::new(&program)
            .args(["-device", "help"])
            .output()
            .with_context(|| format!("cannot run {}", program.display()))?;
        Ok(Self { has_nvme: String::from_utf8_lossy(&devices.stdout).contains("\"nvme\""), program })
    }
}

/// On x86, `/dev/kvm` may exist in a guest whose own CPUs cannot run another guest, so the CPU's flags are checked too.
pub fn kvm_works() -> bool {
    let flags = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let is_capable =
        !cfg!(target_arch = "x86_64") || flags.split_whitespace().any(|flag| ["vmx", "svm"].contains(&flag));
    File::options().read(true).write(true).open("/dev/kvm").is_ok() && is_capable
}
