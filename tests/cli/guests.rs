//! Kernels booted under QEMU.

use crate::support::{
    ABPERF, AS_NOBODY, BRIEF, Place, assert_holds, assert_invalid, difference, guest_kernel, has, is_root, primaries,
    proved,
};

#[test]
fn boot_flags_are_proved_in_the_guest_without_root() {
    let Some(kernel) = guest_kernel().filter(|_| is_root()) else { return };
    let place = Place::new();
    let variants = "--vary 'cmdline=pti=off,pti=on loglevel=2,pti=of,init_on_free=1 mem=100M'";
    let run = format!(
        "./abperf run syscall {BRIEF} --set tests=null --set kernel=kernel {variants} --rounds 2 --set profile=false"
    );
    let ran = place
        .sh(&format!("cp {ABPERF} .; cp {kernel} kernel; chown nobody .; {AS_NOBODY} {run} --format json -o results"));
    let report = ran.expect(3).json();
    assert!(report["comparisons"][0]["ratio"].is_f64(), "{}", report["comparisons"][0]);
    assert_holds(proved(&report, 0), "cmdline=pti=off");
    assert_holds(proved(&report, 1), "cmdline=pti=on");
    assert_holds(
        &report["comparisons"][1]["reasons"],
        "asked for `pti=of`, found that it takes only on, off or auto, and PTI on",
    );
    // The last variant has too little memory to boot, which must not keep the others from their rounds.
    assert_holds(&report["comparisons"][2]["reasons"], "the guest stopped");
    assert_holds(&report["comparisons"][2]["reasons"], "Kernel panic");
    assert_holds(&report["cells"][0]["notes"], "loglevel=2 was only seen on the command line");
    assert_holds(&report["cells"][0]["notes"], "the guests ran under");
    assert_eq!(difference(&report, "cpu flags")["intended"], true);
    let results = rusqlite::Connection::open(place.path("results")).unwrap();
    let boots =
        "SELECT count(DISTINCT boot) FROM trial JOIN round ON number = round WHERE variant < 2 AND purpose = 'verdict'";
    assert_eq!(results.query_row(boots, [], |row| row.get::<_, i64>(0)), Ok(4));
    place.assert_clean();
}

/// The stand-in is the real QEMU, except that like RHEL's it has no NVMe.
#[test]
fn a_guest_without_nvme_has_cgroups_of_version_2_and_the_preemption_knob() {
    let Some(kernel) = guest_kernel() else { return };
    let place = Place::new();
    let qemu = "#!/bin/sh\nPATH=${PATH#*:}\ncase $* in *nvme*) exit 1;; *help) qemu-system-x86_64 \"$@\" | grep -v nvme; exit;; esac
        exec qemu-system-x86_64 \"$@\"";
    place.write("qemu-system-x86_64", qemu);
    let work = "set -e; cd /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)
        grep -qx 104857600 memory.max; grep -qx '90000 100000' cpu.max; grep -q '(full)' /sys/kernel/debug/sched/preempt
        dd if=/dev/zero of=$OLDPWD/file bs=64k count=16 oflag=direct";
    place.write("work.sh", work);
    let limits = "--set cgroup.memory.max=100m --set 'cgroup.cpu.max=90000 100000' --set cgroup.io.max=wbps=1m";
    let keys =
        format!("--set kernel={kernel} --set knob./sys/kernel/debug/sched/preempt=full {limits} --set tool=false");
    let run = format!("PATH=$PWD:$PATH abperf time 'sh work.sh' {keys} --rounds 1 --format json");
    let report = place.sh(&format!("chmod +x qemu-*; {run}")).expect(0).json();
    assert_holds(proved(&report, 0), "cgroup.io.max=wbps=1m");
    assert!(crate::support::mean(&report, 0, "wall time") > 0.8, "{report}");
}

#[test]
fn a_kernel_that_only_root_can_read_gets_advice() {
    if is_root() {
        let run =
            format!("cp {ABPERF} .; install -m 600 /dev/null kernel; chown nobody .; {AS_NOBODY} ./abperf run syscall");
        Place::new().sh(&format!("{run} --set kernel=kernel")).expect(2).says("sudo install -m 644 'kernel' .");
    }
}

#[test]
fn programs_files_and_settings_are_carried_in() {
    let Some(kernel) = guest_kernel().filter(|_| has("fio") && has("mkfs.xfs")) else { return };
    let place = Place::new();
    place.write("job.fio", "[job]\nsize=1m\nrw=randread\ndirect=1\n");
    place.write("input", "some text\n");
    place.write("script.sh", "set -e\ngzip <input | gunzip | grep -q 'some text'\ntest $(uname -n) = guest\n");
    place.write(
        "study.toml",
        "[[workload]]\nuse = 'fio'\njob = 'job.fio'\nfs = 'xfs'\nwarmup = '0s'\n\
        [[workload]]\nuse = 'command'\ncmd = 'sh script.sh'\npreload = 'libjemalloc.so.2'\nsysctl.vm.swappiness = 7\n",
    );
    let report = place.run(0, &format!("study.toml --set kernel={kernel} --rounds 1"));
    assert_holds(proved(&report, 0), "fs=xfs");
    for proof in ["preload=libjemalloc.so.2", "sysctl.vm.swappiness=7"] {
        assert_holds(&report["cells"][1]["variants"][0]["proved"], proof);
    }
}

#[test]
fn a_guest_has_entropy_before_its_disk_is_mounted() {
    let Some(kernel) = guest_kernel().filter(|_| has("dmesg")) else { return };
    let first = "dmesg | grep -m1 -e crng.init.done -e EXT4-fs | grep crng";
    Place::new().run(0, &format!("command --set kernel={kernel} --set 'cmd={first}' --set warmup=0s --rounds 1"));
}

#[test]
fn a_guests_noise_includes_its_hosts() {
    let Some(kernel) = guest_kernel() else { return };
    let run = format!("abperf run command --set kernel={kernel} --set 'cmd=sleep 2' --set warmup=0s --rounds 1 --all");
    // The hog takes only idle time, so the machine is busy and no other test is slowed.
    let ran = Place::new().sh(&format!("nice -n 19 sha1sum /dev/zero & trap 'kill $!' EXIT; {run}")).expect(0);
    let cpus = ran.stdout.split_once("neighbours used ").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
    assert!(cpus > Some(0.4), "{}", ran.stdout);
}

#[test]
fn mariadb_is_carried_in() {
    if let Some(kernel) = guest_kernel().filter(|_| has("mariadbd")) {
        let keys = "--set server=mariadb --set rows=100 --set tests=point-query --set db.innodb_doublewrite=off";
        assert_holds(
            proved(&Place::new().run(0, &format!("oltp {BRIEF} {keys} --set kernel={kernel} --rounds 1")), 0),
            "doublewrite=off",
        );
    }
}

#[test]
fn a_panic_or_a_hang_gives_the_end_of_the_console() {
    let Some(kernel) = guest_kernel() else { return };
    let place = Place::new();
    let report = place
        .run(3, &format!("command --set kernel={kernel} -a cmd=true -b 'cmd=echo c >/proc/sysrq-trigger' --rounds 1"));
    assert_invalid(&report, "Kernel panic - not syncing: sysrq triggered crash");
    assert!(primaries(&report).all(|own| own["ratio"].is_null()));

    let hung = place.run(3, &format!("syscall --set kernel={kernel} --set timeout=1s -b threads=2"));
    assert_invalid(&hung, "the guest hung, with no sign of life for 1 s");

    place.write("text", "not a kernel");
    assert_invalid(&place.run(3, "syscall --set kernel=text -b threads=2"), "QEMU said");
    place.sh("abperf run syscall --set kernel=absent").expect(2).says("cannot read kernel=absent");
    place.sh("abperf run syscall -b cmdline=pti=off").expect(2).says("boot flags need a kernel");
}

/// No kernel that old can be installed here, so the calls that came after it are made to fail as they would there.
#[test]
fn the_worker_needs_no_system_call_newer_than_linux_4_4() {
    if !has("strace") {
        return;
    }
    let newer = "copy_file_range,preadv2,pwritev2,pkey_mprotect,pkey_alloc,statx,io_pgetevents,rseq,pidfd_send_signal,io_uring_setup,\
        open_tree,move_mount,fsopen,pidfd_open,clone3,close_range,openat2,pidfd_getfd,faccessat2,process_madvise,epoll_pwait2,futex_waitv";
    let place = Place::new();
    for workload in [
        "fileio --set size=1m",
        "metadata",
        "syscall",
        "command --set cmd=true",
        "oltp --set rows=100 --set tests=insert",
    ] {
        let strace = format!("strace -f --seccomp-bpf -o /dev/null -e trace={newer} -e inject={newer}:error=ENOSYS");
        place.sh(&format!("{strace} abperf run {workload} {BRIEF} -b name=other --rounds 2")).expect(0);
    }
}
