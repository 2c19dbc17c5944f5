//! What the kernel keeps fio from, where its options give no warning.
#![allow(unsafe_code)]

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use nix::libc;

use super::{RUN, assert_untouched, with_mine};
use crate::support::{ABPERF, AS_NOBODY, Place, Ran, guest_kernel, is_root};

/// fio adds half the file's length to `size`, and so writes it anew.
const OVERREACHING: &str = "[job]\nrw=read\nfilename=mine.dat\noffset=50%\nsize=1m\n";

/// The system calls that are made to fail.
type Kernel = &'static [libc::c_long];
const WHOLE: Kernel = &[];
const ONLY_LANDLOCK: Kernel = &[libc::SYS_unshare];
const ONLY_MOUNTS: Kernel = &[libc::SYS_landlock_create_ruleset];
const NEITHER: Kernel = &[libc::SYS_unshare, libc::SYS_landlock_restrict_self];

fn sh(place: &Place, kernel: Kernel, script: &str) -> Ran {
    let step = |code: u32, skip, k| libc::sock_filter { code: code as u16, jt: 0, jf: skip, k };
    let mut steps = vec![step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
    for call in kernel {
        steps.push(step(libc::BPF_JMP | libc::BPF_JEQ, 1, *call as u32));
        steps.push(step(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32));
    }
    steps.push(step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW));
    let filter = move || {
        let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
        nix::sys::prctl::set_no_new_privs()?;
        // SAFETY: the kernel only reads the program, which outlives the call.
        let status = unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program) };
        Ok(nix::errno::Errno::result(status).map(drop)?)
    };
    let mut command = place.script(script);
    // SAFETY: the hook only makes system calls.
    unsafe { command.pre_exec(filter) };
    Ran::from(command.output().unwrap())
}

fn advice(place: &Place) -> String {
    format!("changing {0}; if it may, add --destroy {0}", place.path("mine.dat").display())
}

/// The job is stopped, and runs once the file is given up. A second job writes, so that `--readonly` is no help.
fn stops_and_then_allows(place: &Place, kernel: Kernel, run: &str) {
    place.write("job.fio", format!("{OVERREACHING}[writer]\nrw=write\nsize=64k\n"));
    sh(place, kernel, run).expect(3).says(&advice(place));
    assert_untouched(place);
    sh(place, kernel, &format!("{run} --destroy mine.dat")).expect(0);
    assert_eq!(place.path("mine.dat").metadata().unwrap().len(), 3 << 19);
    place.assert_clean();
}

#[test]
fn each_means_stops_fio_by_itself() {
    for kernel in [ONLY_LANDLOCK, ONLY_MOUNTS] {
        let Some(place) = with_mine("").filter(|_| is_root()) else { return };
        stops_and_then_allows(&place, kernel, RUN);
    }
}

#[test]
fn an_ordinary_user_is_protected_too() {
    for kernel in [WHOLE, ONLY_MOUNTS] {
        let Some(place) = with_mine("").filter(|_| is_root()) else { return };
        place.sh(&format!("cp {ABPERF} .; chown -R nobody .")).expect(0);
        stops_and_then_allows(&place, kernel, &format!("{AS_NOBODY} ./{RUN}"));
    }
}

#[test]
fn a_log_is_not_written_through_a_link() {
    // The hook makes the link after abperf has looked, and fio ends well even if it cannot write a log.
    let job = "[job]\nsize=64k\nwrite_bw_log=own\nexec_prerun=ln -s HERE/mine.dat own_bw.1.log";
    let Some(place) = with_mine(job) else { return };
    place.sh(RUN).expect(3).says("fopen log: Permission denied").says("--destroy");
    assert_untouched(&place);
}

#[test]
fn a_program_that_fio_starts_can_change_nothing_else() {
    // The second job reads a pipe, which keeps fio running until the program has tried everything.
    let job = "[job]\nioengine=exec\nprogram=/bin/sh\narguments=HERE/attempts\ntime_based\nruntime=100ms\ngrace_time=0\n\
        [waiter]\nfilename=HERE/pipe\nsize=4k\nioengine=sync";
    let Some(place) = with_mine(job).filter(|_| is_root()) else { return };
    let attempts = format!(
        "trap '' TERM; cd {}; chmod 600 mine.dat; echo >>$PWD/mine.dat; truncate -s 0 mine.dat; mv mine.dat moved
        rm -f mine.dat; touch new; echo x >$DISK; head -c 4096 /dev/zero >pipe",
        place.path("").display()
    );
    place.write("attempts", attempts);
    place.sh("mkfifo pipe").expect(0);
    let mode = || place.path("mine.dat").metadata().unwrap().permissions().mode();
    let before = mode();
    for kernel in [WHOLE, ONLY_MOUNTS] {
        let attach = "truncate -s 1m image; export DISK=$(losetup -f --show image); trap 'losetup -d $DISK' EXIT";
        let script = format!("{attach}; {RUN} --destroy pipe; cmp -n 4096 $DISK /dev/zero");
        sh(&place, kernel, &script).expect(0).says("fio was kept from changing").says("mine.dat").says("--destroy");
        assert_untouched(&place);
        assert!(mode() == before && !place.path("new").exists());
    }
}

#[test]
fn a_device_that_was_given_up_is_written_and_another_is_read() {
    let job = "[writer]\nfilename=${ONE}\nrw=write\nsize=64k\nbuffer_pattern=255\nioscheduler=none\n\
        [trimmer]\nfilename=${ONE}\nrw=trim\noffset=64k\nsize=64k\n[reader]\nfilename=${OTHER}\nsize=64k";
    let Some(place) = with_mine(job).filter(|_| is_root()) else { return };
    for kernel in [WHOLE, ONLY_MOUNTS, NEITHER] {
        let script = format!(
            "set -e; rm -f image; truncate -s 1m image; export ONE=$(losetup -f --show image) OTHER=$(losetup -f --show mine.dat)
            trap 'losetup -d $ONE $OTHER' EXIT; {RUN} --destroy $ONE; ! cmp -n 1 $ONE /dev/zero"
        );
        sh(&place, kernel, &script).expect(0);
        assert_untouched(&place);
    }
}

#[test]
fn without_the_kernel_a_reading_job_runs_read_only_and_a_writing_one_is_refused() {
    let Some(place) = with_mine(OVERREACHING) else { return };
    sh(&place, NEITHER, RUN).expect(3).says(&advice(&place));
    place.write("job.fio", "[old]\nfilename=mine.dat\n[new]\nsize=64k\nexec_prerun=echo >>../../seen && true\n");
    sh(&place, NEITHER, RUN).expect(0);
    assert_eq!(place.read("seen"), "\n");

    place.write(
        "job.fio",
        format!("[job]\nioengine=null\nsize=1m\nunlink=1\nfilename={}", place.path("mine.dat").display()),
    );
    sh(&place, NEITHER, RUN).expect(0);

    place.write("job.fio", "[old]\nfilename=mine.dat\n[new]\nsize=64k\nrw=write\n");
    sh(&place, NEITHER, RUN).expect(2).says("neither Landlock nor").says("mine.dat anew").says("--destroy");
    assert_untouched(&place);
    sh(&place, NEITHER, &format!("{RUN} --destroy mine.dat")).expect(0);
    sh(&place, NEITHER, &format!("{RUN} --set fio.ioengine=exec")).expect(2).says("add --destroy exec");
}

#[test]
fn fio_is_confined_in_a_guest() {
    let Some((kernel, place)) = guest_kernel().zip(with_mine(&format!("{OVERREACHING}[writer]\nrw=write\nsize=64k")))
    else {
        return;
    };
    place.sh(&format!("{RUN} --set kernel={kernel} --set carry=mine.dat")).expect(3).says(&advice(&place));
}
