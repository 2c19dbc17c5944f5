//! Which files a job is seen to use, and where its new ones go.

use super::{RUN, assert_untouched, run, with_job, with_mine};
use crate::support::{ABPERF, AS_NOBODY, Place, assert_holds, is_root, mean};

fn refuses(place: &Place, file: &str) {
    place.sh(RUN).expect(2).says(&format!("add --destroy {}", place.path(file).display()));
}

#[test]
fn a_job_that_would_change_a_file_by_the_way_is_refused() {
    for job in [
        "[global]\nnrfiles=4\n[job]\nrw=read\nsize=4m\nfilename=mine.dat",
        "[job]\nrw=read\nsize=512k\nfile_append=1\nfilename=mine.dat",
        "[job]\nsize=1m\nwrite_iolog=HERE/mine.dat",
        "[job]\nsize=1m\nwrite_iolog=data/../mine.dat",
        "[job]\nsize=1m\niomem=mmap:HERE/mine.dat",
        "[job]\nsize=1m\nioengine=e4defrag\nfilename=new\ndonorname=HERE/mine.dat",
        "[job]\nsize=1m\nioengine=net\nprotocol=unix\nfilename=HERE/mine.dat",
        "[job]\nsize=1m\nrw=write\nfilename_format=HERE/mine.dat",
        "[mine]\nsize=1m\nrw=write\nfilename_format=$JobName.dat",
        "[global2]\nrw=write\n[job]\nfilename=mine.dat",
    ] {
        let Some(place) = with_mine(job) else { return };
        refuses(&place, "mine.dat");
        assert_untouched(&place);
    }
    for (option, advice) in [("ioscheduler=none", "queue.scheduler"), ("cgroup=own", "cgroup.NAME")] {
        let Some(place) = with_job(&format!("[job]\nsize=1m\n{option}")) else { return };
        place.sh(&format!("{RUN} --dry-run")).expect(2).says(advice);
    }
}

#[test]
fn a_log_is_written_outside_the_scratch_directory_only_where_that_was_given_up() {
    let Some(place) = with_mine("[job]\nsize=64k\nwrite_iolog=HERE/logs/io\nwrite_bw_log=logs/run") else { return };
    place.sh("mkdir logs").expect(0);
    assert_holds(&run(&place, 0, "")["cells"][0]["notes"], "write_iolog were not kept");
    assert_eq!(place.list("logs"), [""; 0]);

    place.write("logs/run_bw.1.log", "old");
    refuses(&place, "logs/run_bw.1.log");
    run(&place, 0, "--destroy logs/run_bw.1.log");
    assert!(place.read("logs/run_bw.1.log") != "old" && place.list("logs") == ["run_bw.1.log"]);
    run(&place, 0, "--destroy logs");
    assert!(place.read("logs/io").contains(" read 0 4096"));
}

#[test]
fn a_replay_is_judged_by_what_its_log_does() {
    let Some(place) = with_mine("[job]\nread_iolog=trace.log") else { return };
    let log = |name: &str, action: &str| {
        let lines = ["add", "open", &format!("{action} 0 4096"), &format!("{action} 4096 4096"), "close"];
        let lines = lines.map(|line| format!("{name} {line}\n")).concat();
        place.write("trace.log", format!("fio version 2 iolog\n{lines}"));
    };
    let whole = place.path("mine.dat").display().to_string();
    for (name, action) in [("mine.dat", "write"), (&whole, "write"), (&whole, "trim")] {
        log(name, action);
        place.sh(&format!("{RUN} --destroy trace.log")).expect(2).says(&format!("add --destroy {whole}"));
    }
    log("mine.dat", "read");
    run(&place, 0, "");
    log(&format!("{whole}.new"), "write");
    run(&place, 0, "");
    assert!(!place.path("mine.dat.new").exists());
    place.sh(&format!("{RUN} --set fio.replay_redirect=mine.dat")).expect(2).says(&whole);
    assert_untouched(&place);

    place.write("trace.log", "fio version 3 iolog\n0 mine.dat add\n1 mine.dat open\n2 mine.dat write 0 4096\n");
    refuses(&place, "mine.dat");
    run(&place, 0, "--destroy mine.dat");
    assert!(place.read("mine.dat") != "m".repeat(1 << 20));
}

#[test]
fn a_blktrace_that_writes_needs_its_device_given_up() {
    let Some(place) = with_job("[job]\nread_iolog=trace").filter(|_| is_root()) else { return };
    // A queued write of 4 KiB, with the device's number left for the script to fill in.
    let words = [0x6561_7407, 1, 0, 0, 8, 0, 4096, 1 << 17 | 1 << 20 | 1, 1];
    place.write("start", words.map(u32::to_le_bytes).concat());
    let script = format!(
        "minor=$(printf '\\\\%03o' $((0x$(stat -c %T $DISK))))
        {{ cat start; printf \"$minor\\\\000\\\\160\\\\000\"; head -c 8 /dev/zero; }} >trace
        {RUN} || test $? = 2; cmp -n 8192 $DISK /dev/zero
        {RUN} --destroy $DISK --set fio.buffer_pattern=255; ! cmp -n 8192 $DISK /dev/zero"
    );
    place.with_disk("8m", "", &script).expect(0).says("add --destroy /dev/loop");
}

#[test]
fn files_that_fio_names_itself_are_read_if_they_exist() {
    let job = "[job]\ndirectory=set\nrw=read\nnrfiles=2\nsize=2m\nallow_file_create=0";
    let Some(place) = with_mine(job) else { return };
    place.sh("mkdir set; cp mine.dat set/job.0.0; cp mine.dat set/job.0.1").expect(0);
    assert!(mean(&run(&place, 0, ""), 0, "bytes/s") > 0.0);
    // A third is missing, and is made elsewhere.
    run(&place, 0, "--set fio.nrfiles=3 --set fio.allow_file_create=1");
    run(&place, 0, "--set fio.ioengine=filecreate --set fio.allow_file_create=1");
    for change in ["fio.rw=write", "fio.size=4m"] {
        place.sh(&format!("{RUN} --set {change}")).expect(2).says("set/job.0.0").says("add --destroy");
    }
    let opened = "--set fio.opendir=set --set fio.size=3m --set fio.allow_file_create=1";
    place.sh(&format!("{RUN} {opened}")).expect(3).says(&format!("add --destroy {}", place.path("set").display()));
    place.sh("cmp mine.dat set/job.0.0 && cmp mine.dat set/job.0.1").expect(0);

    run(&place, 0, &format!("{opened} --destroy set"));
    run(&place, 0, "--set fio.size=4m --set fio.allow_file_create=1 --destroy set");
    assert_eq!(place.list("set"), ["job.0.0", "job.0.1"]);
    assert_eq!(place.path("set/job.0.1").metadata().unwrap().len(), 2 << 20);
}

#[test]
fn a_filename_format_decides_which_disk_is_measured() {
    let Some(place) = with_job("") else { return };
    let memory = Place::in_memory();
    memory.sh("mkdir disk0 disk1").expect(0);
    let top = memory.path("").display().to_string();
    // The hook lists the files as fio has made them.
    let list = format!("exec_postrun=find {top} -type f | tee {}", place.path("found").display());
    for (format, expected) in [("f.$jobnum.$filenum", "/f.1.0"), ("disk$jobnum/sub/f", "/disk1/abperf-scratch-")] {
        place.write("job.fio", format!("[job]\nrw=write\nsize=64k\nnumjobs=2\nfilename_format={top}{format}\n{list}"));
        assert_holds(&run(&place, 0, ""), "tmpfs");
        assert!(place.read("found").contains(expected), "{}", place.read("found"));
        assert_eq!(memory.sh("find . -mindepth 1 | sort").stdout, "./data\n./disk0\n./disk1\n");
    }
}

#[test]
fn any_directory_can_be_worked_in() {
    let job = "[new]\nsize=64k\n[named]\nsize=64k\nfilename=new\nrw=write\n[old]\nfilename=mine.dat\n\
        [other]\nsize=64k\ndirectory=data\n[replay]\nread_iolog=trace.log\nexec_prerun=true";
    let Some(place) = with_mine(job) else { return };
    place.write("trace.log", "fio version 2 iolog\nmine.dat add\nmine.dat open\nmine.dat read 0 4096\n");
    let odd = "a$ncpus ${b}#c;d:e";
    place.sh(&format!("mkdir '{odd}' '{odd}/data'; cp mine.dat job.fio trace.log '{odd}'")).expect(0);
    run(&place, 0, &format!("--set 'dir={odd}'"));
    place.sh(&format!("cd '{odd}' && {RUN}")).expect(0);
}

#[test]
fn a_link_to_a_file_elsewhere_is_that_file() {
    let Some(place) = with_mine("[job]\nfilename=link") else { return };
    place.sh("mkdir other; cp mine.dat other/real; ln -s other/real link").expect(0);
    // Without a size, only a file that exists can be read.
    run(&place, 0, "");
    place.sh(&format!("{RUN} --set fio.rw=write")).expect(2).says("--destroy");
    assert_eq!(place.read("other/real"), place.read("mine.dat"));
}

#[test]
fn a_file_can_be_read_in_a_directory_that_cannot_be_written() {
    let Some(place) = with_mine("[job]\nfilename=HERE/mine.dat").filter(|_| is_root()) else { return };
    let as_nobody =
        format!("cp {ABPERF} .; chown nobody data; cd data; ABPERF_STATE_DIR=$PWD/state {AS_NOBODY} ../abperf");
    place.sh(&format!("{as_nobody} run fio --set job=../job.fio --set warmup=0s --rounds 1")).expect(0);
    assert_untouched(&place);
}
