//! `env.NAME`, `preload`, `cpus`, `numa`, `cgroup.NAME` and the user's hooks.

use std::sync::Mutex;

use crate::support::{BRIEF, Place, assert_holds, assert_invalid, can, difference, has, is_root, proved};

const NULL: &str = "syscall --set tests=null --rounds 1 --set trial=10ms";

/// Held by tests that make cgroups, so that each can see that none is left.
pub static CGROUPS: Mutex<()> = Mutex::new(());

pub fn cgroups_left(place: &Place) -> String {
    place.sh("find /sys/fs/cgroup -type d -name 'abperf-*' 2>/dev/null").stdout
}

fn has_jemalloc() -> bool {
    can(Place::new().sh("/sbin/ldconfig -p").stdout.contains("libjemalloc.so.2"), "libjemalloc2")
}

#[test]
fn a_variable_reaches_the_program_and_is_proved_there() {
    let place = Place::new();
    let report = place.run(0, "command --set 'cmd=printenv MODE >>log' --vary env.MODE=fast,slow --rounds 1");
    assert_holds(proved(&report, 1), "env.MODE=slow");
    assert!(place.read("log").contains("fast") && place.read("log").contains("slow"));
    assert_holds(proved(&place.run(0, &format!("{NULL} -b env.MODE=x")), 1), "env.MODE=x");
}

#[test]
fn a_variable_that_only_the_shell_has_is_invalid() {
    let place = Place::new();
    place.sh("printf '#!/bin/sh\\nunset MODE\\nseq 300000\\n' > wrapper; chmod +x wrapper").expect(0);
    for command in ["env -u MODE seq 9", "./wrapper"] {
        let report = place.run(3, &format!("command --set 'cmd={command}' -b env.MODE=x --set warmup=0"));
        assert_invalid(&report, "env.MODE is not in force: asked for `x`, found it unset in seq");
    }
    assert_invalid(&place.run(3, "command --set 'cmd=MODE=y seq 9' -b env.MODE=x"), "found another value in seq");
}

#[test]
fn an_allocator_is_proved_from_the_mappings() {
    if has_jemalloc() {
        for workload in [NULL, "command --set 'cmd=seq 9 | sort' --rounds 1"] {
            let report = Place::new().run(0, &format!("{workload} -b preload=libjemalloc.so.2"));
            assert_holds(proved(&report, 1), "preload=libjemalloc.so.2");
            assert!(difference(&report, "allocator")["intended"] == true);
            assert_holds(difference(&report, "allocator"), "libjemalloc.so.2 sha256:");
        }
    }
}

#[test]
fn preloading_a_missing_library_is_invalid() {
    for workload in [NULL, "command --set 'cmd=seq 9'"] {
        for key in ["preload", "env.LD_PRELOAD"] {
            let report = Place::new().run(3, &format!("{workload} -b {key}=libmissing.so"));
            assert_invalid(&report, "asked for `libmissing.so`, found it not loaded");
        }
    }
}

#[test]
fn preloading_into_a_static_program_is_invalid() {
    if has_jemalloc() {
        let place = Place::new();
        place.sh("echo 'int main(void) { return 0; }' | cc -static -xc -o lone -").expect(0);
        let report = place.run(3, "command --set cmd=./lone -b preload=libjemalloc.so.2");
        assert_invalid(&report, "not loaded in lone, which is linked statically");
    }
}

#[test]
fn a_command_that_cannot_be_traced_still_runs() {
    if has("strace") {
        let report = Place::new().run(0, "command --set 'cmd=strace -o /dev/null seq 9' --rounds 1");
        assert_holds(&report["cells"][0]["notes"], "strace does not work when it is traced");
    }
}

#[test]
fn cpus_are_proved_from_the_process() {
    let place = Place::new();
    let allowed = place.sh("sed -n 's/Cpus_allowed_list:.//p' /proc/self/status").stdout;
    let first: String = allowed.chars().take_while(char::is_ascii_digit).collect();
    let report = place.run(0, &format!("command --set 'cmd=nproc >count' --set cpus={first} --rounds 1"));
    assert_holds(proved(&report, 0), &format!("cpus={first}"));
    assert_eq!(place.read("count"), "1\n");
    // The kernel quietly leaves out the CPUs that it does not have.
    assert_invalid(&place.run(3, &format!("{NULL} -b cpus={first},1023")), &format!("asked for `{first},1023`, found"));
    place.sh(&format!("abperf run {NULL} -b cpus=1023")).expect(2).says("the CPUs online are");
    if can(allowed.trim() != first, "two CPUs") {
        let escaping = format!("command --set 'cmd=taskset -c {} seq 9' -b cpus={first}", allowed.trim());
        assert_invalid(&place.run(3, &escaping), "cpus is not in force");
        assert_eq!(place.run(0, &format!("{NULL} -b cpus={first}"))["cells"][0]["sliced"], false);
    }
}

#[test]
fn numa_binds_memory_to_the_node() {
    if can(std::path::Path::new("/proc/self/numa_maps").exists(), "a kernel with NUMA") && is_root() {
        let run = format!(
            "abperf run fileio --set dir=data --set size=1m --vary numa=0,device --rounds 1 {BRIEF} --format json"
        );
        let report = Place::isolated().with_ext4(&run).expect(0).json();
        assert_holds(&report["cells"][0]["variants"][1]["facts"]["memory policy"], "bind:");
        Place::new().sh("abperf run syscall -b numa=900").expect(2).says("there is no node 900");
    }
}

#[test]
fn a_cgroup_limit_is_applied_proved_and_removed() {
    if !is_root() {
        return;
    }
    let (place, _alone) = (Place::new(), CGROUPS.lock());
    let limits = "-b 'cgroup.cpu.max=50000 100000' -b cgroup.memory.max=256m -b cgroup.cgroup.max.depth=3";
    let report = place.run(0, &format!("{NULL} {limits}"));
    for proof in ["cgroup.cpu.max=50000 100000", "cgroup.memory.max=256m", "cgroup.cgroup.max.depth=3"] {
        assert_holds(proved(&report, 1), proof);
    }
    assert_eq!(report["cells"][0]["sliced"], false);
    assert_invalid(&place.run(3, &format!("{NULL} -b cgroup.memory.max=100000001")), "asked for `100000001`, found `");
    // The limit really binds the command.
    assert_invalid(
        &place.run(3, "command --set 'cmd=true | true | true | true & sleep 1 & sleep 1 & wait' -b cgroup.pids.max=3"),
        "fork",
    );
    place.sh(&format!("abperf run {NULL} -b cgroup.nonesuch.max=1")).expect(2).says("no cgroup controller `nonesuch`");
    assert_eq!(cgroups_left(&place), "");
}

#[test]
fn hooks_run_around_every_trial() {
    let place = Place::new();
    let hooks = "-b 'setup=printf \"(\" >>log' -b 'check=printf c >>log' -b 'teardown=printf \")\" >>log'";
    let report = place.run(
        0,
        &format!("command -a cmd=true -b 'cmd=printf w >>log' {hooks} --set warmup=0 --set profile=false --rounds 2"),
    );
    assert_eq!(place.read("log"), "(cwc)(cwc)");
    assert_holds(proved(&report, 1), "check passed");
}

#[test]
fn a_server_from_setup_lives_until_teardown() {
    let hooks =
        "--set 'setup=sleep 600 & echo $! >pid' --set 'check=kill -0 $(cat pid)' --set 'teardown=kill $(cat pid)'";
    Place::new().run(0, &format!("command --set cmd=true {hooks} --set warmup=0 --set profile=false --rounds 2"));
}

#[test]
fn a_hook_that_fails_is_named_and_teardown_still_runs() {
    let place = Place::new();
    let report = place.run(3, &format!("{NULL} -b 'setup=echo no way; exit 5' -b 'teardown=touch undone'"));
    assert_invalid(&report, "setup exited with status 5: no way");
    assert!(place.path("undone").exists());
    let lapsing = "command -a cmd=true -b 'cmd=rm on' -b 'setup=touch on' -b 'check=test -e on'";
    assert_invalid(&place.run(3, lapsing), "at the end of the trial: check exited with status 1");
    // The machine is then in no known state, so nothing more is measured.
    let report = place.run(3, &format!("{NULL} -b setup=true -b 'teardown=exit 6'"));
    assert_holds(&report["error"], "teardown exited with status 6");
}
