//! `sysctl.NAME`, `knob.PATH` and `queue.NAME`, on knobs that belong to the test.

use nix::sys::signal::Signal;

use crate::support::{
    BRIEF, Place, assert_holds, assert_invalid, difference, eventually, has, is_root, proved, signal,
};

const NULL: &str = "syscall --set tests=null --rounds 2 --set trial=10ms";
const ON_LOOP: &str = "fileio --set fs=ext4 --set capacity=64m --set size=1m --rounds 1 --set trial=10ms";

#[test]
fn each_trial_sees_its_own_value_and_the_old_one_comes_back() {
    if !is_root() {
        return;
    }
    let place = Place::isolated();
    place.write("switch", "7");
    let read = "cat /proc/sys/net/core/somaxconn";
    let before = place.sh(read).stdout;
    let keys = "-b sysctl.net.core.somaxconn=1k -b knob.switch=9 --set warmup=0 --set profile=false --rounds 3";
    let report = place.run(0, &format!("command --set 'cmd=echo $({read} switch) >>log' {keys}"));
    let mut seen: Vec<String> = place.read("log").lines().map(str::to_owned).collect();
    seen.sort();
    assert_eq!(seen, [vec!["1024 9".to_owned(); 3], vec![format!("{} 7", before.trim()); 3]].concat());
    assert_eq!((place.sh(read).stdout, place.read("switch")), (before, "7".into()));
    assert_holds(proved(&report, 1), "sysctl.net.core.somaxconn=1k");
    assert!(report["differences"].as_array().unwrap().iter().all(|difference| difference["intended"] == true));
}

#[test]
fn knobs_that_move_with_another_are_put_back_too() {
    if !is_root() {
        return;
    }
    let place = Place::isolated();
    let state = "cd /proc/sys/net/ipv4; grep . ip_forward conf/*/forwarding conf/all/accept_redirects";
    place
        .sh("cd /proc/sys/net/ipv4; echo 0 >ip_forward; echo 1 >conf/lo/forwarding; echo 0 >conf/all/accept_redirects")
        .expect(0);
    let before = place.sh(state).stdout;
    let report = place.run(0, &format!("{NULL} -b sysctl.net.ipv4.ip_forward=1"));
    assert_eq!(place.sh(state).stdout, before);
    assert_eq!(difference(&report, "sysctl.net.ipv4.conf.default.forwarding")["intended"], false);
}

#[test]
fn a_setting_shared_by_sliced_variants_is_put_back() {
    if is_root() {
        let place = Place::isolated();
        place.write("switch", "old\n");
        assert_eq!(
            place.run(0, &format!("{NULL} --set knob.switch=new --vary name=a,b,c"))["cells"][0]["sliced"],
            true
        );
        assert_eq!(place.read("switch"), "old\n");
    }
}

#[test]
fn a_setting_that_lapses_during_the_trial_is_invalid() {
    if is_root() {
        let place = Place::isolated();
        place.write("switch", "0\n");
        let report = place.run(3, "command -a cmd=true -b 'cmd=echo 2 >switch' -b knob.switch=1");
        assert_invalid(&report, "at the end of the trial: knob.switch is not in force: asked for `1`, found `2`");
        assert_eq!(place.read("switch"), "0\n");
    }
}

#[test]
fn queue_values_that_the_kernel_rounds_are_invalid() {
    if is_root() {
        let place = Place::isolated();
        assert_invalid(&place.run(3, &format!("{ON_LOOP} -b queue.read_ahead_kb=7")), "asked for `7`, found `4`");
        assert_invalid(&place.run(3, &format!("{ON_LOOP} -b queue.nr_requests=1")), "asked for `1`, found `4`");
    }
}

#[test]
fn the_scheduler_is_set_first_and_the_queue_is_proved_last() {
    if !is_root() {
        return;
    }
    let place = Place::isolated();
    let report = place.run(0, &format!("{ON_LOOP} -b queue.nr_requests=32 -b queue.scheduler=mq-deadline"));
    assert_holds(proved(&report, 1), "queue.nr_requests=32");
    place.write("switch.sh", "echo mq-deadline >/sys/dev/block/$(mountpoint -d $ABPERF_DIR)/queue/scheduler");
    let report =
        place.run(3, &format!("{ON_LOOP} -b queue.nr_requests=32 -b queue.scheduler=none -b 'setup=sh switch.sh'"));
    assert_invalid(&report, "is not in force");
}

#[test]
fn a_real_queue_is_put_back_and_its_write_cache_is_guarded() {
    if !is_root() {
        return;
    }
    let run = format!("abperf run fileio --set dir=data --set size=1m --rounds 1 {BRIEF}");
    let ran = Place::isolated().with_ext4(&format!(
        "queue=/sys/block/${{DISK#/dev/}}/queue
        state() {{ cat $queue/scheduler $queue/nr_requests $queue/read_ahead_kb $queue/write_cache; }}
        echo 32 >$queue/read_ahead_kb
        state >before
        {run} -b queue.scheduler=mq-deadline -b queue.read_ahead_kb=64
        {run} -b queue.add_random=1 --set \"check=grep -qx 32 $queue/read_ahead_kb\"
        {run} -b queue.rotational=0 -b queue.read_ahead_kb=16
        {run} -b 'queue.write_cache=write through' || echo refused $?
        {run} -b \"knob.$queue/write_cache=write through\" || echo refused again $?
        {run} -b 'queue.write_cache=write through' --destroy $DISK
        state | cmp - before"
    ));
    ran.expect(0)
        .says("refused 2 refused again 2")
        .says("can lose other people's data")
        .says("queue.write_cache: write through");
}

#[test]
fn restore_leaves_a_loop_device_that_has_another_file_by_now() {
    if !is_root() {
        return;
    }
    let place = Place::isolated();
    let attach = "truncate -s 32m one other; mkfs.ext4 -q one; losetup -f --show one >disk; mount $(cat disk) data";
    place.sh(attach).expect(0);
    let disk = place.read("disk").trim().to_owned();
    let read_ahead = format!("/sys/block/{}/queue/read_ahead_kb", disk.trim_start_matches("/dev/"));
    let mut run = place.start("command --set dir=data --set queue.read_ahead_kb=44 --set 'cmd=sleep 100'");
    place.wait_for_process("sleep");
    let all = place.processes();
    for sent in [Signal::SIGSTOP, Signal::SIGKILL] {
        all.iter().for_each(|(pid, _)| signal(*pid, sent));
    }
    run.wait().unwrap();
    // Another test may take the device in the moment that it is free.
    let reuse = format!(
        "until umount data; do sleep 0.1; done; losetup -d {disk}; until losetup {disk} other; do sleep 0.1; done"
    );
    let check = format!("echo 52 >{read_ahead}; abperf restore; grep -qx 52 {read_ahead}");
    place.sh(&format!("set -e; {reuse}; trap 'losetup -d {disk}' EXIT; {check}")).expect(0);
}

#[test]
fn a_knob_that_could_not_be_put_back_is_refused() {
    let place = Place::new();
    place.write("table", "one\ntwo\n");
    // Dry runs, so that a fault in these checks could not change the machine.
    for (key, expected) in [
        ("sysctl.kernel.tainted=1", "cannot be set back until the next boot"),
        ("sysctl.vm.drop_caches=3", "could be neither proved nor set back"),
        ("sysctl.kernel.ostype=x", "is read-only"),
        ("sysctl.vm.swapiness=1", "the nearest is `swappiness`"),
        ("sysctl.vm/../../../etc/hostname=x", "that is a path"),
        ("knob.table=1", "holds more than one value"),
        ("knob./dev/null=1", "is not a file"),
        ("sysclt.vm.swappiness=1", "the nearest is `sysctl.NAME`"),
    ] {
        place.sh(&format!("abperf run syscall -b {key} --dry-run")).expect(2).says(expected);
    }
}

#[test]
fn without_root_each_setting_that_needs_it_is_refused_by_name() {
    if is_root() && has("setpriv") {
        let place = Place::isolated();
        place.sh("cp \"$(command -v abperf)\" . && chown 65534 .").expect(0);
        let keys = "-b fs=ext4 -b sysctl.net.core.somaxconn=9 -b cgroup.pids.max=9 --set 'setup=touch ran'";
        let ran = place.sh(&format!("setpriv --reuid 65534 --regid 65534 --clear-groups ./abperf run fileio {keys}"));
        ran.expect(2)
            .says("fs=ext4: it needs root")
            .says("somaxconn: it needs root")
            .says("cgroup.pids.max: it needs root");
        assert_eq!(place.list(""), ["abperf", "data", "state"]);
    }
}

#[test]
fn two_runs_cannot_change_the_machine_at_once() {
    if !is_root() {
        return;
    }
    let place = Place::isolated();
    let mut first = place.start("command --set 'cmd=sleep 600' --set sysctl.net.core.somaxconn=99");
    place.wait_for_process("sleep");
    let second = format!("ABPERF_STATE_DIR=other abperf run {NULL}");
    place
        .sh(&format!("{second} -b sysctl.net.core.somaxconn=77"))
        .expect(2)
        .says("another run is changing machine-wide settings");
    place.sh(&second).expect(0);
    signal(first.id() as i32, Signal::SIGTERM);
    first.wait().unwrap();
    eventually("all is clean", || place.leftovers().is_empty());
    place.sh(&format!("{second} -b sysctl.net.core.somaxconn=77")).expect(0);
}
