//! What each system call means to the probe.

use nix::libc::*;

const MOST_CALLS: usize = 512;
const NONE: i8 = -1;

const LOOKUP: u8 = 6;
const LISTING: u8 = 7;
const ATTRIBUTE: u8 = 8;
const CREATE: u8 = 9;
const REMOVE: u8 = 10;
const RENAME: u8 = 11;
const READS: u8 = 16;
const WRITES: u8 = 17;
const READS_AT: u8 = 18;
const WRITES_AT: u8 = 19;
const OPENS: u8 = 20;
const SUBMITS: u8 = 21;

/// What some system calls do, which of their arguments are the descriptor and the path, and their numbers.
type CallGroup = (u8, i8, i8, &'static [c_long]);

const EVERYWHERE: &[CallGroup] = &[
    (READS, 0, NONE, &[SYS_read, SYS_readv]),
    (WRITES, 0, NONE, &[SYS_write, SYS_writev]),
    (READS_AT, 0, NONE, &[SYS_pread64, SYS_preadv, SYS_preadv2]),
    (WRITES_AT, 0, NONE, &[SYS_pwrite64, SYS_pwritev, SYS_pwritev2]),
    (SUBMITS, NONE, NONE, &[SYS_io_submit]),
    (OPENS, 0, 1, &[SYS_openat, SYS_openat2]),
    (LOOKUP, 0, 1, &[SYS_faccessat, SYS_faccessat2, SYS_readlinkat]),
    (LISTING, 0, NONE, &[SYS_getdents64]),
    (ATTRIBUTE, 0, NONE, &[SYS_fstat, SYS_fchmod, SYS_fchown, SYS_ftruncate, SYS_fgetxattr, SYS_fsetxattr]),
    (ATTRIBUTE, 0, 1, &[SYS_newfstatat, SYS_statx, SYS_fchmodat, SYS_fchownat, SYS_utimensat]),
    (ATTRIBUTE, NONE, 0, &[SYS_truncate, SYS_getxattr, SYS_lgetxattr, SYS_setxattr, SYS_lsetxattr]),
    (CREATE, 0, 1, &[SYS_mkdirat, SYS_mknodat]),
    (CREATE, 1, 2, &[SYS_symlinkat]),
    (CREATE, 2, 3, &[SYS_linkat]),
    (REMOVE, 0, 1, &[SYS_unlinkat]),
    (RENAME, 0, 1, &[SYS_renameat2]),
];

#[cfg(target_arch = "x86_64")]
const OLDER: &[CallGroup] = &[
    (OPENS, NONE, 0, &[SYS_open, SYS_creat]),
    (LOOKUP, NONE, 0, &[SYS_access, SYS_readlink]),
    (LISTING, 0, NONE, &[SYS_getdents]),
    (ATTRIBUTE, NONE, 0, &[SYS_stat, SYS_lstat, SYS_chmod, SYS_chown, SYS_lchown, SYS_utime, SYS_utimes]),
    (CREATE, NONE, 0, &[SYS_mkdir, SYS_mknod]),
    (CREATE, NONE, 1, &[SYS_symlink, SYS_link]),
    (REMOVE, NONE, 0, &[SYS_unlink, SYS_rmdir]),
    (RENAME, NONE, 0, &[SYS_rename]),
    (RENAME, 0, 1, &[SYS_renameat]),
];
/// This is `renameat`, which the C library's `rename` calls there and the libc crate has no name for.
#[cfg(target_arch = "aarch64")]
const OLDER: &[CallGroup] = &[(RENAME, 0, 1, &[38])];
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
const OLDER: &[CallGroup] = &[];

/// The bytes of the probe's table `calls`, which has three for each system call.
pub fn table() -> Vec<u8> {
    let mut table = vec![[0; 3]; MOST_CALLS];
    for (does, descriptor, path, numbers) in EVERYWHERE.iter().chain(OLDER) {
        numbers.iter().for_each(|number| table[*number as usize] = [*does, *descriptor as u8, *path as u8]);
    }
    table.concat()
}
