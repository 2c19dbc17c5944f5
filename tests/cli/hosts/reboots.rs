//! Hosts that are rebooted: a guest, and a machine that only pretends.

use super::{CLIENT, run, sh, with_sshd};
use crate::support::{ABPERF, BRIEF, Place, assert_holds, eventually, guest_kernel, has, is_root, proved};

/// A guest with an ssh server, which boots again with the flags that were last written to its console.
/// Sending abperf to an emulated machine takes seconds, so the guest also has a copy, which `launcher` starts.
const MACHINE: &str = "mkdir -p root/bin root/etc root/dev root/proc root/sys root/var/tmp root/run/lock root/root/.ssh
cp /bin/busybox /usr/sbin/dropbear root/bin; cp key.pub root/root/.ssh/authorized_keys; echo root:x:0:0::/root:/bin/sh >root/etc/passwd
dropbearconvert openssh dropbear host_key root/etc/key
cp --parents $(ldd $ABPERF /usr/sbin/dropbear | grep -v :$ | grep -o '/[^ ]*') root
strip -o root/abperf $ABPERF
echo 'int execv(const char *, char **); int main(int n, char **words) { return execv(\"/abperf\", words); }' | cc -x c -o launcher -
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
    // abperf itself is sent once, to show that busybox can receive it.
    run(&place, 0, &format!("syscall {BRIEF} --set host=one --set tests=null --rounds 1"));
    let keys = format!("--set host=one --set 'reboot={REBOOT}' --set tests=null");
    let release = kernel.rsplit_once("vmlinuz-").unwrap().1;
    let plan = format!("--set kernel={release} --sweep threads=1,2 --vary cmdline=pti=on,pti=off --rounds 2");
    let rebooting = format!("abperf run syscall {BRIEF} {keys} {plan} --set profile=false --format json");
    let report = sh(&place, &format!("ABPERF_BINARY=launcher {rebooting}")).expect(0).json();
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

#[test]
fn a_bisection_boots_its_host_back_once() {
    let Some((place, _)) = with_pretended_boots().filter(|_| has("git")) else { return };
    let commit = "git -c user.name=a -c user.email=a@example.org commit -q --allow-empty -m";
    place.sh(&format!("git init -q repo; cd repo; {commit} good; {commit} middle; {commit} bad")).expect(0);
    let bisect = |reboot: &str, rounds: u32| {
        let keys = format!("--set host=one --set 'reboot={reboot}' --set warmup=0 --set profile=false");
        let cmd = "cmd=grep -q '$(git -C repo rev-parse --short=7 HEAD~2)' /proc/cmdline || sleep 0.3";
        sh(
            &place,
            &format!(
                "abperf bisect command --repo repo --good HEAD~2 --bad HEAD {keys} --set '{cmd}' --rounds {rounds}"
            ),
        )
    };
    let ran = bisect("sh ../boot $ABPERF_REVISION$ABPERF_CMDLINE", 2);
    let boots = place.read("boots");
    assert!(boots.ends_with("\nsplash\n") && boots.matches("splash").count() == 1, "{boots}{}", ran.stderr);

    let ran = bisect("sh ../boot r$ABPERF_REVISION", 1);
    assert!(ran.stdout.starts_with("one could not be booted back"), "{}{}", ran.stdout, ran.stderr);
}
