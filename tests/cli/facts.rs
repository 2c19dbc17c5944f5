//! Facts, differences, noise and the kernel's log.

use crate::support::{BRIEF, Place, assert_holds, can, difference, is_root};

#[test]
fn identical_variants_differ_in_nothing() {
    let ran = Place::new().sh(&format!("abperf run fileio --set size=1m --vary name=a,b --rounds 3 --all {BRIEF}"));
    ran.expect(0).says("Also differs nothing").says("neighbours used");
}

#[test]
fn every_fact_that_a_report_promises_is_recorded() {
    let report = Place::new().run(0, &format!("fileio --set size=1m --rounds 1 {BRIEF}"));
    for fact in ["kernel", "command line", "cpu model", "clock source", "memory"] {
        assert!(report["facts"][fact].is_string(), "{fact}");
    }
    for fact in ["filesystem", "mount options", "cpus", "libc", "allocator", "program abperf"] {
        assert!(report["cells"][0]["variants"][0]["facts"][fact].is_string(), "{fact}");
    }
}

#[test]
fn a_file_is_known_by_its_content_and_not_its_size_or_time() {
    let place = Place::new();
    place.sh("mkdir one two; echo aaaa >one/input; echo bbbb >two/input; touch -r one/input two/input").expect(0);
    let report = place.run(0, "command --set 'cmd=sort <input >output' --vary dir=one,two --rounds 1");
    let hash = place.sh("sha256sum two/input | cut -c1-16").stdout;
    assert_eq!(difference(&report, "file input")["values"]["dir=two"], format!("sha256:{}", hash.trim()));
    assert!(difference(&report, "file input")["intended"] == false && difference(&report, "file output").is_null());
    assert!(report["differences"][0]["fact"] == "dir" && report["differences"][0]["intended"] == true);
}

#[test]
fn two_builds_with_the_same_content_are_identical_in_force() {
    let place = Place::new();
    place.sh("cp /bin/true old; cp /bin/true new; cp /bin/echo other").expect(0);
    place
        .sh("abperf run command -a cmd=./old -b cmd=./new --rounds 1")
        .expect(0)
        .says("identical in force: cmd made no difference");
    for different in ["./other", "./new --version"] {
        let report = place.run(0, &format!("command -a cmd=./old -b 'cmd={different}' --rounds 1"));
        assert!(report["cells"][0]["variants"][1]["identical_to"].is_null());
    }
}

#[test]
fn what_a_setup_changes_on_the_side_is_named() {
    if is_root() {
        let set = |value| format!("echo {value} >/proc/sys/net/core/somaxconn");
        let place = Place::isolated();
        let run = format!(
            "{}; abperf run syscall --set tests=null -b name=b -b 'setup={}' -b 'teardown={}' --rounds 1 {BRIEF}",
            set(100),
            set(200),
            set(100)
        );
        place.sh(&run).expect(0).says("Also differs sysctl.net.core.somaxconn: 100 (a) → 200 (b)");
    }
}

#[test]
fn a_fact_that_changes_under_the_experiment_is_named() {
    let place = Place::new();
    place.write("input", "first");
    let command = "cat input; sleep 1.1; echo >>runs; test $(wc -l <runs) -lt 2 || echo second >input";
    let ran = place.sh(&format!("abperf run command --set 'cmd={command}' --rounds 2"));
    ran.expect(0).says("Changed file input: sha256:");
}

#[test]
fn the_kernels_messages_from_set_up_are_shown() {
    if is_root() && can(std::fs::File::open("/dev/kmsg").is_ok(), "the kernel's log") {
        let run = "fileio --set fs=ext4 --set capacity=64m --set size=1m --rounds 2 --set trial=10ms";
        assert_holds(&Place::isolated().run(0, run)["cells"][0]["variants"][0]["kernel_log"], "mounted filesystem");
    }
}

#[test]
fn rounds_beside_a_hog_are_marked_and_kept() {
    let place = Place::new();
    let hogs = "for i in $(seq $(nproc)); do sh -c 'while :; do :; done' & hogs=\"$hogs $!\"; done";
    let run = "abperf run command --vary 'cmd=sleep 0.3,sleep 0.31' --rounds 3 --set warmup=0 --format json -o results";
    let report = place.sh(&format!("{hogs}; {run}; kill $hogs")).expect(0).json();
    assert!(
        report["cells"][0]["disturbed"] == serde_json::json!([1, 2, 3])
            && report["comparisons"][0]["baseline"]["n"] == 3
    );
    place.sh("abperf report results").says("3 of 3 rounds disturbed, and kept");
}

#[test]
fn snapshots_are_printed_saved_and_compared() {
    let place = Place::new();
    let printed = place.sh("abperf facts -o before.json").expect(0).says("clock source").says("noisy").stdout;
    assert!(printed.lines().all(|line| line.chars().count() <= 100) && !printed.contains("sysctl.vm"));
    place.sh("abperf facts -o before.json").expect(2).says("File exists");
    place.sh("abperf facts before.json").expect(0).says("differ in 0 facts");
    place
        .sh("abperf facts --dir /dev/shm --format json >after.json; abperf facts before.json after.json")
        .expect(0)
        .says("→ tmpfs (after.json)");
    place.sh("echo '{}' >other; abperf facts before.json other").expect(2).says("other is not a snapshot");
}

#[test]
fn planted_secrets_reach_no_results_file_and_no_report() {
    if !is_root() {
        return;
    }
    let place = Place::isolated();
    place.write("cmdline", "ro rd.luks.key=s3cretA iscsi_password=s3cretB netroot=iscsi:me:s3cretC@host\n");
    place.write(
        "study.toml",
        r#"
        [set]
        cmd = "echo $API_TOKEN $URL; cat /proc/cmdline /proc/sys/net/ipv4/tcp_fastopen_key; test -z $FAIL"
        env.URL = "mysql://me:s3cretD@db/x"
        [[variant]]
        env.API_TOKEN = "s3cretE"
        [[variant]]
        env.API_TOKEN = "s3cretF"
        [[variant]]
        fs = "tmpfs"
        mount = "password=s3cretG"
        [[variant]]
        setup = "echo $URL $HOME_SECRET; exit 1"
        [[workload]]
        use = "command"
    "#,
    );
    let ran = place.sh(
        "mount --bind cmdline /proc/cmdline; echo 5ec2e700-5ec2e700-5ec2e700-5ec2e700 >/proc/sys/net/ipv4/tcp_fastopen_key
        sh -c 'sleep 600; : --password s3cretH' >/dev/null 2>&1 & other=$!
        export HOME_SECRET=s3cretI UNNAMED=s3cretJ
        abperf run study.toml --rounds 2 -o results 2>&1; abperf run study.toml --dry-run; abperf facts --all -o snapshot
        for format in text markdown json csv; do abperf report results --format $format; done
        cat snapshot; tr -cd '[:print:]' <results; kill $other",
    );
    let all = ran.expect(0).says("rd.luks.key=***").says("mysql://me:***@db/x").says("2 rounds").stdout;
    let leaks: Vec<&str> = ["s3cret", "5ec2e700"]
        .iter()
        .flat_map(|secret| all.match_indices(secret))
        .map(|(at, _)| &all[at..at + 7])
        .collect();
    assert_eq!(leaks, [""; 0]);
    assert!(!all.contains("identical in force"));
}
