//! The capabilities that probes and perf events need.

const CAP_SYS_ADMIN: u64 = 1 << 21;
pub const CAP_PERFMON: u64 = 1 << 38;
pub const CAP_BPF: u64 = 1 << 39;

/// Whether this process has all of `needed`, or the capability that they were split from.
pub fn is_capable(needed: u64) -> bool {
    let effective = procfs::process::Process::myself().and_then(|own| own.status()).map_or(0, |status| status.capeff);
    effective & CAP_SYS_ADMIN != 0 || effective & needed == needed
}
