//! `fs`, `mkfs`, `mount` and `device`, on loop devices that belong to the test.

use crate::support::{BRIEF, Place, assert_holds, assert_invalid, difference, has, is_root, proved};

const SMALL: &str = "fileio --set size=1m --set capacity=320m --rounds 1 --set trial=10ms";

fn can_format() -> bool {
    is_root() && has("mkfs.xfs") && has("mkfs.btrfs")
}

#[test]
fn each_filesystem_is_made_proved_and_kept_private() {
    if !can_format() {
        return;
    }
    let place = Place::isolated();
    // The shell that started abperf is outside its mount namespace.
    let private = "! grep -q $ABPERF_DIR /proc/$OUTSIDE/mountinfo && mountpoint $ABPERF_DIR";
    let run = format!(
        "abperf run {SMALL} --vary fs=ext4,xfs,btrfs,tmpfs --set mode=randrw --set mount=noatime --set 'check={private}'"
    );
    let report = place.sh(&format!("OUTSIDE=$$ {run} --format json; exit $?")).expect(0).json();
    for (variant, fs) in ["ext4", "xfs", "btrfs", "tmpfs"].iter().enumerate() {
        assert_holds(proved(&report, variant), &format!("\"fs={fs}\",\"mount=noatime\""));
    }
    assert_eq!(difference(&report, "device")["values"]["xfs"], "loop, with direct I/O");
    place.assert_clean();
}

#[test]
fn a_command_runs_on_a_new_filesystem_each_time() {
    if is_root() {
        let command = "test ! -e mark && touch mark && stat -f -c %T . >>$ABPERF_HOME/log";
        let place = Place::isolated();
        place.run(0, &format!("command --set 'cmd={command}' --set fs=tmpfs --set warmup=0 --rounds 2"));
        assert_eq!(place.read("log"), "tmpfs\ntmpfs\n");
    }
}

#[test]
fn nothing_is_left_to_initialise_or_to_allocate() {
    if !is_root() {
        return;
    }
    let place = Place::isolated();
    place.write(
        "check.sh",
        "set -e; disk=$(findmnt -n -o SOURCE $ABPERF_DIR)
        test $(dumpe2fs $disk | grep -c '^Group [0-9]') = $(dumpe2fs $disk | grep -c ITABLE_ZEROED)
        image=$(find /proc/$WORKER/fd -lname '*image*')
        test $(( $(stat -L -c '%b * %B' $image) )) -ge $(stat -L -c %s $image)",
    );
    place.run(0, &format!("{SMALL} --set fs=ext4 --vary 'mkfs=,-E stride=4' --set 'check=WORKER=$PPID sh check.sh'"));
}

#[test]
fn barriers_off_and_write_through_really_stop_the_flushes() {
    if !is_root() {
        return;
    }
    let place = Place::isolated();
    place.write("flushes.sh", "awk '{print $16}' /sys/dev/block/$(mountpoint -d .)/stat");
    let flushes = |keys: &str| {
        let count = "sh $ABPERF_HOME/flushes.sh";
        let command = format!(
            "a=$({count}); dd if=/dev/zero of=x bs=4k count=20 oflag=dsync; echo $(($({count}) - a)) >$ABPERF_HOME/count"
        );
        place.run(
            0,
            &format!("command --set 'cmd={command}' --set fs=ext4 --set capacity=64m --set warmup=0 --rounds 1 {keys}"),
        );
        place.read("count").trim().parse::<u32>().unwrap()
    };
    assert!(flushes("") >= 20);
    assert_eq!((flushes("--set mount=nobarrier"), flushes("--set 'queue.write_cache=write through'")), (0, 0));
}

#[test]
fn an_option_that_the_kernel_drops_is_invalid() {
    if !can_format() {
        return;
    }
    let place = Place::isolated();
    let report = place.run(3, &format!("{SMALL} --set fs=xfs -b mount=dax=always"));
    assert_invalid(&report, "dax");
    assert_invalid(&place.run(3, &format!("{SMALL} --set fs=xfs -b mount=nobarrier")), "nobarrier");
    assert_invalid(
        &place.run(3, &format!("{SMALL} --set fs=ext4 -b mount=noatime,relatime")),
        "asked for `relatime`, found `noatime`",
    );
    let undone = "-b mount=nobarrier -b 'setup=mount -o remount,barrier $ABPERF_DIR'";
    assert_invalid(&place.run(3, &format!("{SMALL} --set fs=ext4 {undone}")), "asked for `nobarrier`, found `barrier`");
}

#[test]
fn options_that_a_remount_would_drop_take_effect_on_a_new_mount() {
    if can_format() {
        let report = Place::isolated()
            .run(0, &format!("{SMALL} --set fs=xfs -b mount=logbsize=256k,logbufs=4,discard,allocsize=64k"));
        assert_holds(&difference(&report, "mount options")["values"]["b"], "logbsize=256k");
        assert_holds(proved(&report, 1), "mount=allocsize=64k");
    }
}

#[test]
fn variants_that_are_identical_in_force_are_reported() {
    if !can_format() {
        return;
    }
    let place = Place::isolated();
    let ran = place.sh(&format!("abperf run {SMALL} --set fs=ext4 -b mount=dioread_nolock"));
    ran.expect(0).says("dioread_nolock and default are identical in force: mount made no difference");
    let remount = |fs, options| {
        format!("{SMALL} --set fs={fs} --set mount=noatime -b 'setup=mount -o remount,{options} $ABPERF_DIR'")
    };
    for silent in [remount("xfs", "logbsize=256k"), remount("ext4", "noatime,relatime")] {
        assert_holds(&place.run(0, &silent)["comparisons"][0]["reasons"], "identical in every fact");
    }
    let report = place.run(0, &format!("{SMALL} --set fs=ext4 -b mount=dioread_lock"));
    assert!(report["cells"][0]["variants"][1]["identical_to"].is_null());
}

#[test]
fn mkfs_arguments_are_proved_and_may_name_no_device() {
    if !can_format() {
        return;
    }
    let place = Place::isolated();
    let report =
        place.run(0, &format!("{SMALL} -a fs=xfs -a 'mkfs=-m reflink=0' -b fs=ext4 -b 'mkfs=-O ^has_journal -I 512'"));
    assert_holds(proved(&report, 0), "mkfs=reflink=0");
    assert_holds(proved(&report, 1), "\"mkfs=^has_journal\",\"mkfs=inode_size=512\"");
    assert_invalid(
        &place.run(3, &format!("{SMALL} --set fs=ext4 -b 'mkfs=-O nonesuch'")),
        "mkfs.ext4 exited with status 1",
    );
    place.write("precious", "data");
    place.sh(&format!("abperf run {SMALL} --set fs=btrfs -b mkfs=precious")).expect(2).says("could be overwritten");
}

#[test]
fn a_device_is_formatted_only_when_given_up_and_unused() {
    if !is_root() {
        return;
    }
    let run = format!("abperf run fileio --set size=1m --set fs=ext4 --set device=$DISK --rounds 1 {BRIEF}");
    let ran = Place::isolated().with_disk("64m", "--direct-io=on", &format!(
        "mkfs.ext4 -q -L precious $DISK
        refused() {{ status=0; {run} \"$@\" 2>&1 || status=$?; test $status = 2; test $(e2label $DISK) = precious; }}
        refused
        refused --destroy /dev/null
        mount $DISK data; refused --destroy $DISK --set mount=nobarrier,commit=60; umount data
        exec 7<$DISK; refused --destroy $DISK; exec 7<&-
        upper=$(losetup -f --show $DISK); refused --destroy $DISK || failed=1; losetup -d $upper; test -z \"$failed\"
        twin=$(losetup -f --show image); refused --destroy $DISK || failed=1; losetup -d $twin; test -z \"$failed\"
        unshare --mount sh -c \"mount $DISK data; touch held; exec sleep 600\" & holder=$!
        until [ -e held ]; do sleep 0.01; done; refused --destroy $DISK || failed=1; kill $holder; wait $holder || test -z \"$failed\"
        ln -s $DISK alias; {run} --destroy alias
        test -z \"$(e2label $DISK)\""
    ));
    let ran = ran
        .expect(0)
        .says("abperf would erase it")
        .says("it is mounted at")
        .says("in use by process")
        .says("it is held by loop");
    ran.says("its file is also that of loop").says("mounted elsewhere").says("fs: ext4");
}

#[test]
fn a_file_cannot_give_a_device_up() {
    let place = Place::new();
    place.write("study.toml", "destroy = '/dev/null'\n[[workload]]\nuse = 'fileio'");
    place.sh("abperf run study.toml").expect(2).says("unknown key `destroy`");
    place.sh("abperf run fileio -b mount=noatime").expect(2).says("give fs too");
}
