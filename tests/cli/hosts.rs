//! Other machines, through a real ssh. Each test has a network of its own.

use serde_json::Value;

use crate::support::{
    ABPERF, BRIEF, Place, Ran, assert_holds, assert_invalid, count, difference, eventually, guest_kernel, has,
    has_postgres, is_root, mean, proved,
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
const SERVER: &str = "mount -t tmpfs none /run; mkdir /run/sshd /run/lock
echo \"#!/bin/sh\ncd $PWD/far; echo a login script speaks; eval \\\"\\$SSH_ORIGINAL_COMMAND\\\"\" >login; chmod +x login
/usr/sbin/sshd -D -f /dev/null -h $PWD/host_key -o ListenAddress=127.0.0.1 -o PidFile=none -o StrictModes=no -o UsePAM=yes -o ClientAliveInterval=20 \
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

    let report = run(
        &place,
        0,
        &format!("oltp {keys} --set trial=1s --set server=mariadb --set tests=point-query --set rate=200")
            .replace("--set trial=200ms", ""),
    );
    assert!((130..270).contains(&count(&report, 0, 0, "event")), "{}", count(&report, 0, 0, "event"));
}

/// A guest with an ssh server, which boots again with the flags that were last written to its console.
const MACHINE: &str = "mkdir -p root/bin root/etc root/dev root/proc root/sys root/var/tmp root/run/lock root/root/.ssh
cp /bin/busybox /usr/sbin/dropbear root/bin; cp key.pub root/root/.ssh/authorized_keys; echo root:x:0:0::/root:/bin/sh >root/etc/passwd
dropbearconvert openssh dropbear host_key root/etc/key
cp --parents $(ldd $ABPERF /usr/sbin/dropbear | grep -v :$ | grep -o '/[^ ]*') root
modules='virtio_ring virtio virtio_ring virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci failover net_failover virtio_net'
for name in $modules; do find ${KERNEL%/boot/*}/lib/modules/${KERNEL#*vmlinuz-} -name $name.ko -exec cp {} root ';'; done
cat >root/init <<END
#!/bin/busybox sh
/bin/busybox --install -s /bin; export PATH=/bin; chmod 755 /
mount -t proc none /proc; mount -t sysfs none /sys; mount -t devtmpfs none /dev
for name in $modules; do insmod /\\$name.ko; done
ip link set eth0 up; ip address add 10.0.2.15/24 dev eth0; exec dropbear -F -E -r /etc/key
END
chmod +x root/init; (cd root; find . | busybox cpio -o -H newc -R 0:0) >initramfs; : >console
while flags=$(sed -n 's/^next //p' console | tr -d '\\r'); echo \"$flags\" >>boots; do
    qemu-system-x86_64 -accel tcg -cpu Westmere -m 512 -nodefaults -display none -no-reboot -serial file:console -kernel $KERNEL \
        -initrd initramfs -append \"console=ttyS0 quiet $flags\" -nic user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:22-:22
done >log 2>&1 &";

const REBOOT: &str = "echo next $ABPERF_CMDLINE >/dev/console; sleep 0.2; reboot -f";

#[test]
fn a_host_is_rebooted_for_each_sample_in_mirrored_blocks_and_then_back() {
    let Some(kernel) = guest_kernel().filter(|_| is_root() && has("dropbear") && has("busybox")) else { return };
    let place = Place::isolated();
    place.sh(&format!("KERNEL={kernel} ABPERF={ABPERF}; {CLIENT}\n{MACHINE}")).expect(0);
    eventually("the guest is up", || sh(&place, "timeout 5 ssh one true").status == 0);
    let keys = format!("--set host=one --set 'reboot={REBOOT}' --set tests=null");
    let release = kernel.rsplit_once("vmlinuz-").unwrap().1;
    let report = run(
        &place,
        0,
        &format!(
            "syscall {BRIEF} {keys} --set kernel={release} --sweep threads=1,2 --vary cmdline=pti=on,pti=off --rounds 2"
        ),
    );
    assert_holds(proved(&report, 1), "cmdline=pti=off");
    assert!(report["cells"][0]["rounds"] == 2 && report["cells"][1]["rounds"] == 2);
    let boots = place.read("boots");
    assert!(
        matches!(Vec::from_iter(boots.split_whitespace())[..], [a, b, c, d] if a == d && b == c && a != b),
        "{boots}"
    );
    assert_eq!(sh(&place, "ssh one cat /proc/cmdline").stdout.trim(), "console=ttyS0 quiet");
}

/// A machine that boots at once: over the real ssh, its boot id and its command line are files in its home.
const PRETENCE: &str = r#"echo 1 >boot_id; echo root=x splash >cmdline
cat >boot <<END
echo "\$1" >>$PWD/boots; echo root=x \$1 >$PWD/cmdline; cat /proc/sys/kernel/random/uuid >$PWD/boot_id
END
mount --bind boot_id /proc/sys/kernel/random/boot_id; mount --bind cmdline /proc/cmdline"#;

fn with_pretended_boots() -> Option<(Place, String)> {
    let place = with_sshd()?;
    place.sh(PRETENCE).expect(0);
    let keys = "--set host=one --set warmup=0 --set profile=false --vary cmdline=a,b";
    Some((place, format!("abperf run command {keys}")))
}

#[test]
fn a_host_is_booted_back_however_the_run_ends() {
    let Some((place, run)) = with_pretended_boots() else { return };
    let run = format!("{run} --set 'reboot=sh ../boot \"$ABPERF_CMDLINE\"'");
    let slow = format!("env --default-signal {run} --set 'cmd=touch ../began; sleep 600'");
    let signalled =
        |signal| format!("{slow} -o {signal} & until test -e began; do sleep 0.05; done; rm began; kill -{signal} $!");
    for (script, status) in [
        (format!("{run} --set cmd=false"), 3),
        (format!("{}; wait $!", signalled("INT")), 130),
        (format!("{}; wait $!; abperf report KILL >killed; {run} --set cmd=true --rounds 1", signalled("KILL")), 0),
        (format!("{slow} --time 4s"), 0),
    ] {
        let ran = sh(&place, &script).expect(status);
        assert!(!ran.stdout.contains("booted back"), "{}", ran.stdout);
        assert_eq!(place.read("cmdline"), "root=x splash\n", "{script}");
    }
    assert!(place.read("killed").starts_with("one has not been booted back"), "{}", place.read("killed"));
}

#[test]
fn a_host_that_cannot_be_booted_back_opens_the_report() {
    let Some((place, run)) = with_pretended_boots() else { return };
    let ran = sh(&place, &format!("{run} --set 'reboot=sh ../boot \"a b\"' --set cmd=true --rounds 1 -o results"));
    for ran in [ran, sh(&place, "abperf report results")] {
        assert!(ran.stdout.starts_with("one could not be booted back"), "{}", ran.stdout);
        ran.expect(0).says("with `root=x splash`, and asking reboot for that gave").says("with `root=x a b`");
    }
}
