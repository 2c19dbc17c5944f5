//! The built-in workloads do the work that they report.

use crate::support::{BRIEF, Place, assert_holds, count, has, is_root, mean};

#[test]
fn the_main_command_gives_rates_a_ratio_a_verdict_and_latencies() {
    let (place, memory) = (Place::new(), Place::in_memory());
    let ran = place
        .sh(&format!("abperf run metadata -a dir={} -b dir=. --rounds 3 --all {BRIEF}", memory.path("data").display()));
    let ran = ran.expect(0).says("ratio interval verdict operations/s").says("Saved in metadata-");
    assert!(ran.stderr.contains("measuring") && ran.stdout.lines().all(|line| line.chars().count() <= 100));
    for operation in ["stat", "read", "delete", "create"] {
        assert!(ran.stdout.lines().any(|line| line.starts_with(operation) && line.ends_with('s')), "{}", ran.stdout);
    }
    place.assert_clean();
    memory.assert_clean();
}

#[test]
fn it_runs_as_an_ordinary_user() {
    if is_root() && has("setpriv") {
        let place = Place::new();
        let user = "setpriv --reuid 65534 --regid 65534 --clear-groups ./abperf";
        place.sh("cp \"$(command -v abperf)\" . && chown 65534 .").expect(0);
        place.sh(&format!("{user} run metadata --vary threads=1,3 --rounds 2 {BRIEF}")).expect(0).says("2 rounds");
        place
            .sh(&format!("{user} run metadata --set dir=data"))
            .expect(2)
            .says("cannot write in dir=data: Permission denied");
        place.assert_clean();
    }
}

#[test]
fn metadata_keeps_its_cycle_with_many_processes_and_few_objects() {
    let report = Place::in_memory().run(
        0,
        &format!("metadata --set dir=data --set objects=2 --vary threads=1,5 --sweep size=0,3901 --rounds 2 {BRIEF}"),
    );
    for (cell, variant) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
        let counts = ["stat", "read", "delete", "create"].map(|operation| count(&report, cell, variant, operation));
        assert!(counts[0] > 0 && counts == [counts[0]; 4], "{counts:?}");
    }
}

#[test]
fn every_mode_runs_on_every_engine() {
    let modes = "read,write,readwrite,randread,randwrite,randrw";
    let sizes = "--set dir=data --set size=1m --set files=3 --set threads=2 --set block=1000 --set slice=false";
    let report = Place::in_memory()
        .run(0, &format!("fileio --vary engine=psync,libaio,io_uring --sweep mode={modes} {sizes} --rounds 1 {BRIEF}"));
    for (cell, mode) in modes.split(',').enumerate() {
        for variant in 0..3 {
            let (reads, writes) = (count(&report, cell, variant, "read"), count(&report, cell, variant, "write"));
            assert!(reads + writes > 0 && (reads == 0 || !mode.ends_with("write") || mode == "readwrite"), "{mode}");
            assert!(writes == 0 || !mode.ends_with("read"), "{mode}");
        }
    }
}

#[test]
fn the_rate_is_the_operations_timed_over_the_time_measured() {
    for slice in [true, false] {
        let report = Place::in_memory().run(
            0,
            &format!("fileio --set dir=data --set size=1m --vary block=4k,8k --set slice={slice} --rounds 1 {BRIEF}"),
        );
        let seconds = report["cells"][0]["variants"][1]["seconds"].as_f64().unwrap();
        assert!((mean(&report, 1, "operations/s") * seconds - count(&report, 0, 1, "read") as f64).abs() < 0.01);
        assert!((mean(&report, 1, "bytes/s") / mean(&report, 1, "operations/s") - 8192.0).abs() < 0.01);
        assert_eq!(report["comparisons"][0]["unit"], "B/s");
    }
}

/// Runs one unwarmed trial under strace, and returns its report and the calls that it made.
fn traced(workload: &str, calls: &str, keys: &str) -> (serde_json::Value, String) {
    let place = Place::in_memory();
    let keys: String = keys.split(' ').map(|key| format!(" --set {key}")).collect();
    let run = format!("abperf run {workload} {keys} --set warmup=0 --set trial=50ms --rounds 1 --format json");
    let report =
        place.sh(&format!("strace -f -y -qq -s0 -e signal=none -e trace={calls} -o calls {run}")).expect(0).json();
    (report, place.read("calls"))
}

fn calls(trace: &str, call: &str, holding: &str) -> u64 {
    trace.lines().filter(|line| line.contains(&format!(" {call}(")) && line.contains(holding)).count() as u64
}

#[test]
fn the_kernel_sees_the_requests_and_syncs_that_are_reported() {
    if has("strace") {
        let (report, trace) =
            traced("fileio", "pread64,pwrite64,fsync", "dir=data size=1m files=2 mode=randrw block=16k fsync=5");
        let [reads, writes, syncs] = ["read", "write", "fsync"].map(|operation| count(&report, 0, 0, operation));
        assert_eq!((calls(&trace, "pread64", ", 16384,"), calls(&trace, "pwrite64", ", 16384,")), (reads, writes));
        assert_eq!(syncs, (reads + writes) / 5 * 2);
        // Each file is also synced once when it is loaded, and once at the end.
        assert_eq!(calls(&trace, "fsync", "/file-"), syncs + 4);
    }
}

#[test]
fn requests_are_submitted_in_batches_up_to_the_depth() {
    if has("strace") {
        let (_, trace) = traced("fileio", "io_submit,io_getevents", "dir=data size=1m engine=libaio depth=12 batch=4");
        assert!(trace.lines().take(3).all(|line| line.contains("io_submit(") && line.ends_with("= 4")), "{trace}");
        assert!(trace.lines().nth(3).unwrap().contains("io_getevents("));
        let (_, trace) = traced("fileio", "io_uring_enter", "dir=data size=1m engine=io_uring depth=12 batch=6");
        assert!(trace.lines().take(2).all(|line| line.ends_with("= 6")), "{trace}");
    }
}

#[test]
fn syscall_has_its_four_phases_with_the_null_call_first() {
    let report = Place::new().run(0, &format!("syscall --vary threads=1,2 --rounds 1 {BRIEF}"));
    for (cell, (phase, operation)) in
        [("null", "call"), ("pipe", "round trip"), ("fault", "fault"), ("lock", "lock")].iter().enumerate()
    {
        assert_eq!(report["comparisons"][cell]["phase"], *phase);
        assert!(count(&report, cell, 1, operation) > 0);
    }
    if has("strace") {
        let (report, trace) = traced("syscall", "getppid", "tests=null");
        assert_eq!(calls(&trace, "getppid", ""), count(&report, 0, 0, "call"));
    }
}

#[test]
fn slices_are_the_default_only_for_work_that_leaves_nothing_behind() {
    if !is_root() {
        return;
    }
    let planned = |keys: &str| {
        format!("abperf run {keys} --set dir=data --vary name=a,b --dry-run --format csv | tail -1 | sed 's/.*,//'")
    };
    let cases = [
        "fileio",
        "fileio --set direct=true",
        "fileio --set mode=write",
        "fileio --set cold=true",
        "fileio --set engine=libaio --set depth=2",
        "metadata",
    ];
    let sliced = Place::isolated().with_ext4(&cases.map(planned).join("\n")).expect(0).stdout;
    assert_eq!(sliced.replace('\n', " "), "true true false false false false ");
}

#[test]
fn writes_to_a_device_are_synced_and_settled() {
    if is_root() {
        let run = format!(
            "abperf run fileio --set dir=data --set size=4m --set mode=randwrite --rounds 2 {BRIEF} --format json"
        );
        let report = Place::isolated().with_ext4(&run).expect(0).json();
        let seconds = report["cells"][0]["variants"][0]["seconds"].as_f64().unwrap();
        assert!(seconds / 2.0 > 0.009 + mean(&report, 0, "final sync"));
        assert_holds(&report, "settle bytes");
    }
}

#[test]
fn settling_that_gives_up_says_so() {
    if !is_root() {
        return;
    }
    // In this mount namespace, the loop device's counters then always show a request in flight.
    let run = "abperf run command --set dir=data --set 'cmd=echo >>log' --set warmup=0 --rounds 1 --format json";
    let jam = "echo 0 0 0 0 0 0 0 0 1 0 0 >stat; mount --bind stat /sys/block/${DISK#/dev/}/stat";
    let place = Place::isolated();
    let ran = place.with_ext4(&format!("{run} >quiet; {jam}; {run}"));
    ran.expect(0).says("settling gave up when the device had not gone quiet in 1 s");
    assert!(place.read("quiet").contains("settle time") && !place.read("quiet").contains("gave up"));
}

#[test]
fn null_calls_share_their_readings_of_the_clock() {
    // A trial this short ends at its first reading.
    let report = Place::new().run(0, "syscall --set tests=null --set trial=1ns --set warmup=0 --rounds 3");
    assert_eq!(count(&report, 0, 0, "call"), 3 * 64);
}

#[test]
fn setup_may_mount_over_any_directory_that_a_job_works_in() {
    if is_root() && has("fio") {
        let place = Place::isolated();
        place.write("job.fio", "[global]\nsize=64k\n[here]\n[there]\ndirectory=data\n");
        let hooks = "--set 'setup=mount -t tmpfs none data' --set 'teardown=umount data'";
        place.run(0, &format!("fio --set job=job.fio --set dir=. {hooks} --rounds 2"));
    }
}
