//! The observers that read /proc, against amounts that are known.

use std::os::unix::process::CommandExt;
use std::path::Path;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::{ABPERF, AS_NOBODY, Place, eventually, has, is_root, signal};

/// Sends 1,000 datagrams of 1,000 bytes to the address that it is given.
const SEND: &str = "import socket, sys
own = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
own.bind(('', 9999))
for _ in range(1000):
    own.sendto(bytes(1000), (sys.argv[1], 9999))
    if sys.argv[1] == '127.0.0.1':
        own.recv(1000)";

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or(f64::NAN)
}

#[test]
fn net_counts_known_traffic() {
    if !(is_root() && has("ip") && has("python3")) {
        return;
    }
    let place = Place::isolated();
    place.write("send.py", SEND);
    let set_up = "set -e; ip link set lo up; sysctl -qew net.ipv6.conf.default.disable_ipv6=1
        ip link add near type veth peer name far; ip link set far up; ip link set near up
        ip address add 192.0.2.1/24 dev near; ip neighbour add 192.0.2.2 lladdr 02:00:00:00:00:02 dev near";
    place.sh(set_up).expect(0);

    let ran = place.sh("abperf watch net -a --format json -- python3 send.py 127.0.0.1").expect(0);
    let (lo, udp) = (ran.total("interface", "lo"), ran.total("kind", "udp"));
    assert!(lo["read_packets"] == 1000 && lo["utilisation"].is_null(), "{lo}");
    assert!(udp["read_datagrams"] == 1000 && udp["write_datagrams"] == 1000, "{udp}");

    let ran = place.sh("abperf watch net -S far:1000hd --format json -- python3 send.py 192.0.2.2").expect(0);
    let (near, far) = (ran.total("interface", "near"), ran.total("interface", "far"));
    assert!(near["write_bytes"] == 1_042_000 && near["write_size"] == 1042.0 && far["read_bytes"] == 1_042_000);
    for (row, speed) in [(near, 1e10), (far, 1e9)] {
        let expected = 1_042_000.0 * 8.0 / number(&row["seconds"]) / speed;
        assert!((number(&row["utilisation"]) / expected - 1.0).abs() < 1e-6, "{row}");
    }
}

#[test]
fn a_thousand_interfaces_may_come_and_go() {
    if !(is_root() && has("ip")) {
        return;
    }
    let place = Place::isolated();
    let add = |pair| format!("link add a{pair} up type veth peer name b{pair}\n");
    place.write("batch", (0..500).map(add).collect::<String>());
    place.sh("ip link add old type veth peer name older; ip link set old up").expect(0);
    let ran = place.sh("abperf watch net --format json 50ms -- sh -c 'ip link delete old; ip -batch batch'").expect(0);
    assert_eq!(ran.total("interface", "a499")["read_bytes"], 0);
    assert_eq!(place.sh("abperf watch net -l --format json").expect(0).json_lines().len(), 1001);
}

/// A header's words, or where each of a row's fields ends. For `-p`, the names and the number of fields.
fn shape(line: &str) -> String {
    let mask = |word: &str| {
        if word.starts_with(|c: char| c.is_ascii_digit() || c == '-') { "#".to_owned() } else { word.into() }
    };
    if !line.contains(' ') {
        return line.split(':').map(mask).collect::<Vec<_>>().join(":");
    }
    let end = |word: &str| word.as_ptr() as usize - line.as_ptr() as usize + word.len();
    line.split_whitespace().map(|word| format!("{}@{} ", mask(word), end(word))).collect()
}

#[test]
fn net_has_the_forms_of_nicstat() {
    if !(is_root() && has("ip")) {
        return;
    }
    let place = Place::isolated();
    place.sh("ip link set lo up").expect(0);
    for file in Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/nicstat").read_dir().unwrap().flatten() {
        let name = file.file_name().into_string().unwrap();
        let flags = name[2..name.len() - 4].replace("-default", "").replace('_', " ").replace("lo-", "lo:");
        let ours = place.sh(&format!("abperf watch net -i lo {flags} 0.01 3")).expect(0).stdout;
        let theirs = std::fs::read_to_string(file.path()).unwrap();
        assert_eq!(
            Vec::from_iter(ours.lines().map(shape)),
            Vec::from_iter(theirs.lines().map(shape)),
            "{name}:\n{ours}"
        );
    }
    place.sh("abperf watch net -n -i lo").expect(2).says("no interface matches");
    place.sh("abperf watch net -i eth9").expect(2).says("there is no interface `eth9`");
}

#[test]
fn cpu_agrees_with_a_process_of_known_cpu_time() {
    if !has("python3") {
        return;
    }
    let place = Place::new();
    place.write(
        "burn.py",
        "import time
open('/proc/self/comm', 'w').write('a) \\x1b[2J\\n(b')
print(flush=True)
open('start').read()
began = time.process_time()
while time.process_time() < began + 0.2345:
    pass
open('done', 'w').close()
open('start').read()",
    );
    let script = "mkfifo ready start done; python3 burn.py >ready & read line <ready
        until grep -q 'State:.S' /proc/$!/status; do :; done
        abperf watch cpu --pid $! --format json -- sh -c ': >start; cat done'
        abperf watch cpu --pid $! 10ms 1 >table; kill $!";
    let row = place.sh(script).expect(0).total("kind", "process");
    // Clock ticks would give 0.23 or 0.24.
    assert!((0.2345..0.2395).contains(&number(&row["cpu"])), "{row}");
    assert!((number(&row["user"]) + number(&row["system"]) - number(&row["cpu"])).abs() < 1e-9);
    assert!(
        (number(&row["share"]) * number(&row["seconds"]) * number(&row["cpus"]) - number(&row["cpu"])).abs() < 1e-9
    );
    assert!(
        row["command"] == "a) \x1b[2J\n(b" && number(&row["rss"]) > 1e6 && number(&row["vsz"]) > number(&row["rss"])
    );
    assert!(place.read("table").contains(r"a) \u{1b}[2J\n(b"), "{}", place.read("table"));
}

#[test]
fn cpu_follows_a_command_and_children_that_no_sample_saw() {
    if has("python3") {
        let burn = "python3 -c 'import time\nwhile time.process_time() < 0.1: pass'";
        let ran = Place::new().sh(&format!("abperf watch cpu --format json -- sh -c \"{burn}; {burn}; exit 7\""));
        let all = ran.expect(3).says("the command exited with status 7").total("kind", "command");
        assert!(number(&all["cpu"]) >= 0.2, "{all}");
    }
}

#[test]
fn a_command_and_all_that_it_started_end_with_the_watch() {
    // A negative id is the whole process group.
    for (sent, sign, deaf) in [
        (Signal::SIGKILL, 1, ""),
        (Signal::SIGKILL, -1, ""),
        (Signal::SIGHUP, 1, ""),
        (Signal::SIGINT, -1, ""),
        (Signal::SIGTERM, 1, "trap '' TERM;"),
    ] {
        let place = Place::new();
        place.write("work", format!("{deaf} sleep 600 & setsid -f sleep 600; exec sleep 600"));
        let mut watch = place.script("exec abperf watch cpu -- sh work >table").process_group(0).spawn().unwrap();
        eventually("all three sleep", || place.processes().iter().filter(|(_, name)| name == "sleep").count() == 3);
        signal(sign * watch.id() as i32, sent);
        let status = watch.wait().unwrap().code();
        assert_eq!(status == Some(130), matches!(sent, Signal::SIGINT | Signal::SIGTERM), "{sent}");
        eventually(&format!("{sent} has ended everything"), || place.processes().is_empty());
    }
}

#[test]
fn disk_and_vm_count_known_writes() {
    if !is_root() {
        return;
    }
    let write = "dd if=/dev/zero of=$DISK bs=16k count=200 oflag=direct conv=fsync status=none";
    let script =
        format!("abperf watch disk -d $DISK --format json -- {write}; abperf watch vm --format json -- {write}");
    let ran = Place::new().with_disk("16m", "", &script).expect(0);
    let (disk, vm) = (ran.total("kind", "disk"), ran.total("kind", "vm"));
    assert!(
        disk["write_bytes"] == 200 << 14 && number(&disk["flushes"]) >= 1.0 && disk["discard_wait"].is_null(),
        "{disk}"
    );
    let shares = ["user", "system", "idle", "iowait", "steal"].map(|part| number(&vm[part]));
    assert!(
        number(&vm["write_bytes"]) >= f64::from(200 << 14) && !(shares.iter().sum::<f64>() - 1.0).abs().gt(&1e-9),
        "{vm}"
    );
}

#[test]
fn a_watch_ends_with_its_count_its_reader_or_its_process() {
    let place = Place::new();
    let lines = place.sh("abperf watch vm 10ms 3 --format json").expect(0).json_lines();
    assert_eq!(Vec::from_iter(lines.iter().map(|row| row["total"] == true)), [false, false, false, true]);
    assert_eq!(place.sh("{ abperf watch vm 10ms; echo $? >&2; } | head -2").expect(0).stderr, "0\n");
    place.sh("mkfifo hold; cat hold & abperf watch cpu --pid $! 10ms | { head -1; : >hold; cat; }").says("In all");
    place.sh("abperf watch cpu --pid 2147483647").expect(2).says("there is no such process");
    place.sh("abperf watch disk -d nothing").expect(2).says("there is no block device `nothing`");
    place.sh("abperf watch vm 0").expect(2).says("the shortest interval is 10ms");
}

#[test]
fn without_privileges_or_btf_the_probes_say_what_they_need() {
    if !is_root() {
        return;
    }
    let place = Place::isolated();
    place.sh(&format!("ip link set lo up; cp {ABPERF} .")).expect(0);
    for observer in ["net", "cpu", "vm", "disk"] {
        place.sh(&format!("{AS_NOBODY} ./abperf watch {observer} 10ms 1")).expect(0);
    }
    for observer in ["block", "io", "irq", "query --pid $$"] {
        place.sh(&format!("{AS_NOBODY} ./abperf watch {observer} 10ms 1")).expect(2).says("it needs root");
    }
    place.sh("mount -t tmpfs none /sys/kernel/btf; abperf watch io 10ms 1").expect(2).says("a kernel with BTF");
}
