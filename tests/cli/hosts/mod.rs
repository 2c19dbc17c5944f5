//! Other machines, through a real ssh. Each test has a network of its own.

mod reboots;

use serde_json::Value;

use crate::support::{
    BRIEF, Place, Ran, assert_holds, assert_invalid, count, difference, eventually, has, has_postgres, is_root, mean,
    proved,
};

/// `ssh` is the real one, with a configuration in which every name is this machine.
const CLIENT: &str = "set -e; ip link set lo up; mkdir bin far
ssh-keygen -q -t ed25519 -N '' -f key; ssh-keygen -q -t ed25519 -N '' -f host_key
echo \"known $(cat host_key.pub)\" >known_hosts
cat >config <<END
Host stranger
    HostKeyAlias stranger
Host *
    HostName 127.0.0.1
    HostKeyAlias known
    User root
    IdentityFile $PWD/key
    UserKnownHostsFile $PWD/known_hosts
    StrictHostKeyChecking yes
    KexAlgorithms curve25519-sha256
END
echo \"#!/bin/sh\nexec $(command -v ssh) -F $PWD/config \\\"\\$@\\\"\" >bin/ssh; chmod +x bin/ssh";
/// sshd overwrites the variable by which a test's processes are found and ended. `timeout` keeps it, and passes the signal on.
const SERVER: &str = "mount -t tmpfs none /run; mkdir /run/sshd /run/lock
echo \"#!/bin/sh\ncd $PWD/far; echo a login script speaks; eval \\\"\\$SSH_ORIGINAL_COMMAND\\\"\" >login; chmod +x login
timeout 1h /usr/sbin/sshd -D -f /dev/null -h $PWD/host_key -o ListenAddress=127.0.0.1 -o PidFile=none -o StrictModes=no -o UsePAM=yes -o ClientAliveInterval=20 \
    -o AuthorizedKeysFile=$PWD/key.pub -o ForceCommand=$PWD/login -o \"SetEnv TMPDIR=$PWD/far ABPERF_STATE_DIR=$PWD/far/state\" >log 2>&1 &";

fn sh(place: &Place, script: &str) -> Ran {
    place.sh(&format!("PATH=$PWD/bin:$PATH; {script}"))
}

fn with_sshd() -> Option<Place> {
    let place = (is_root() && has("ssh") && has("sshd")).then(Place::isolated)?;
    place.sh(&format!("{CLIENT}\n{SERVER}")).expect(0);
    eventually("sshd is up", || sh(&place, "ssh one true").status == 0);
    Some(place)
}

fn run(place: &Place, status: i32, arguments: &str) -> Value {
    let report = sh(place, &format!("abperf run {arguments} --set profile=false --format json")).expect(status).json();
    assert_eq!(place.list("far"), [""; 0]);
    report
}

#[test]
fn trials_run_on_a_host_and_leave_nothing_there() {
    let Some(place) = with_sshd().filter(|_| has("fio")) else { return };
    let report =
        run(&place, 0, "command --set host=one --set 'cmd=test -n \"$SSH_CONNECTION\"' -b env.SIDE=b --rounds 2");
    assert_holds(proved(&report, 1), "env.SIDE=b");
    place.write("job.fio", "[job]\nsize=1m\n");
    run(&place, 0, "fio --set job=job.fio --set host=one --rounds 1");

    let report = run(&place, 0, &format!("metadata {BRIEF} --vary host=one,two --rounds 2"));
    assert!(difference(&report, "host")["intended"] == false && report["cells"][0]["sliced"] == false);
    let report = run(
        &place,
        0,
        "command --set host=one,two --set 'cmd=echo $SSH_CONNECTION $SIDE >>../seen' --vary env.SIDE=a,b --rounds 2",
    );
    assert_eq!(std::collections::BTreeSet::from_iter(place.read("seen").lines()).len(), 4);
    assert!(difference(&report, "host").is_null());
    assert_invalid(&run(&place, 3, &format!("syscall {BRIEF} --set host=one -b kernel=2.6.18")), "asked for `2.6.18`");

    sh(&place, "abperf run syscall --set host=stranger")
        .expect(2)
        .says("Host key verification failed")
        .says("cannot reach stranger");
    sh(&place, "abperf run syscall --set host=-oProxyCommand=true").expect(2).says("not the name of a machine");
    sh(&place, "abperf run metadata --set host=one --set dir=absent").expect(2).says("on one: cannot use dir=absent");
    sh(&place, "abperf run syscall --set host=one --set 'reboot=echo no grub; exit 4'")
        .expect(3)
        .says("no grub / it exited with status 4");
}

#[test]
fn a_warm_up_is_no_sample_when_another_variants_fails() {
    let Some(place) = with_sshd() else { return };
    // Only a traced run takes much memory. `c` fails in its second traced run, its warm-up on the second machine.
    place.write(
        "work",
        "grep -q 'TracerPid:.0' /proc/$$/status && exit
        dd if=/dev/zero of=/dev/null bs=64M count=1; test $SIDE != c || mkdir ../traced",
    );
    let report = run(&place, 3, "command --set host=one,two --set 'cmd=sh ../work' --vary env.SIDE=a,b,c --rounds 2");
    assert_holds(&report["comparisons"][1]["reasons"], "File exists");
    assert_eq!(report["comparisons"][0]["candidate"]["n"], 2);
    assert!(mean(&report, 0, "peak memory") < 16e6 && mean(&report, 1, "peak memory") < 16e6);
}

#[test]
fn a_host_undoes_its_settings_when_the_connection_is_cut() {
    let Some(place) = with_sshd() else { return };
    for cut in ["kill -9 $!", "ip link set lo down; wait $!"] {
        place.write("knob", "1\n");
        let keys = format!("--set host=one --set knob.{}=2 --set trial=60s", place.path("knob").display());
        let ran = sh(&place, &format!("abperf run metadata {keys} & until grep -q 2 knob; do sleep 0.05; done; {cut}"));
        if cut.contains("down") {
            ran.expect(3).says("the connection to one was lost");
        }
        eventually("the far side has cleaned up", || place.read("knob").trim() == "1" && place.list("far").is_empty());
    }
}

#[test]
fn drivers_share_the_clients_and_their_histograms_are_merged() {
    let Some(place) = with_sshd().filter(|_| has("mariadbd") && has_postgres()) else { return };
    let keys = "--set dir=data --set rows=300 --set drivers=one,two --set clients=3 --set trial=200ms --rounds 1";
    let report =
        run(&place, 0, &format!("oltp {keys} --set tests=update-index,point-query --vary server=mariadb,postgres"));
    let counters = report["comparisons"][1]["baseline"]["mean"].as_f64().unwrap()
        * report["cells"][1]["variants"][0]["seconds"].as_f64().unwrap();
    assert_eq!(counters.round() as u64, count(&report, 1, 0, "event"));
    assert!(count(&report, 0, 1, "event") > 0);
    assert_holds(proved(&report, 0), "every statement read or changed the rows");

    // The primary key would refuse an id that both drivers took.
    let mix = "--set 'sql.add=INSERT INTO sbtest1 (id) VALUES ({next:sbtest1})' --set 'sql.look=SELECT 1'";
    let report = run(&place, 0, &format!("oltp {keys} {mix} --set server=mariadb --set steady=false"));
    let [events, adds, looks] = ["event", "add", "look"].map(|kind| count(&report, 0, 0, kind));
    assert!(adds > 0 && events == adds + looks && adds.abs_diff(looks) <= 6, "{adds} and {looks} of {events}");

    let report = run(
        &place,
        0,
        &format!("oltp {keys} --set trial=1s --set server=mariadb --set tests=point-query --set rate=200")
            .replace("--set trial=200ms", ""),
    );
    assert!((130..270).contains(&count(&report, 0, 0, "event")), "{}", count(&report, 0, 0, "event"));
}

#[test]
fn fio_is_confined_on_a_host_and_its_hooks_are_not() {
    let Some(place) = with_sshd().filter(|_| has("fio")) else { return };
    let (mine, seen) = (place.path("mine").display().to_string(), place.path("seen").display().to_string());
    place.write("mine", vec![b'm'; 1 << 20]);
    let writer = format!("[writer]\nrw=write\nsize=64k\nexec_postrun=touch {seen}");
    place.write("job.fio", format!("[job]\nfilename={mine}\noffset=50%\nsize=1m\n{writer}"));
    let run = "abperf run fio --set job=job.fio --set host=one --set warmup=0s --rounds 1";
    sh(&place, run).expect(3).says(&format!("add --destroy {mine}"));
    assert!(place.read("mine") == "m".repeat(1 << 20) && place.path("seen").exists());
}
