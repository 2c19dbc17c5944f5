//! The real probes, against work whose pattern and amount are known.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::{AS_NOBODY, Place, Ran, can, eventually, has, has_postgres, is_root, postgres_programs};

fn has_probes() -> bool {
    is_root() && can(Path::new("/sys/kernel/btf/vmlinux").exists(), "a kernel with BTF")
}

fn fields<const N: usize>(row: &Value, names: [&str; N]) -> [u64; N] {
    names.map(|name| row[name].as_u64().unwrap_or(u64::MAX))
}

fn of_data(place: &Place, ran: &Ran) -> Value {
    ran.total("mount", place.path("data").to_str().unwrap())
}

#[test]
fn io_tells_sequential_from_random_with_every_engine() {
    if !(has_probes() && has("fio")) {
        return;
    }
    let place = Place::isolated();
    place.sh("mount -t tmpfs none data; head -c 40960000 /dev/zero | tee data/in data/any >data/out").expect(0);
    let registered = "io_uring --registerfiles --fixedbufs";
    for engine in [
        "sync",
        "psync",
        "pvsync",
        "pvsync2",
        "libaio --iodepth_batch=4",
        "io_uring",
        "io_uring --nonvectored=0",
        registered,
    ] {
        // Skipping a block after each one is never sequential, as a random offset could be.
        let jobs = "--name=a --filename=data/in --rw=read --number_ios=1000 --name=b --filename=data/out --rw=write --number_ios=500 \
            --name=c --filename=data/any --rw=read:4k --offset=4k --number_ios=300 \
            --name=d --filename=data/any --rw=write:4k --offset=4k --number_ios=200";
        let ran = place
            .sh(&format!("abperf watch io --format json -- fio --bs=4k --iodepth=4 --ioengine={engine} {jobs}"))
            .expect(0);
        let counts = ["sequential_reads", "sequential_writes", "random_reads", "random_writes", "random_read_bytes"];
        assert_eq!(fields(&of_data(&place, &ran), counts), [1000, 500, 300, 200, 300 << 12], "{engine}");
    }
}

#[test]
fn io_counts_calls_and_pages_by_process_and_file() {
    if !(has_probes() && has("python3")) {
        return;
    }
    let place = Place::isolated();
    place.write(
        "calls.py",
        "import mmap, os
for n in range(50):
    os.close(os.open(f'data/{n}', os.O_CREAT))
    os.stat(os.path.abspath(f'data/{n}'))
    os.rename(f'data/{n}', f'data/{n}x')
    os.unlink(f'./data/{n}x')
os.listdir('data')
with open('data/mapped', 'r+b') as file:
    pages = mmap.mmap(file.fileno(), 0)
    for page in range(100):
        pages[page * 4096] = 1",
    );
    let script = "head -c 409600 /dev/zero >data/mapped; sync -f data
        abperf watch io --format json -- python3 calls.py
        abperf watch io --by process,file --format json -- sh -c 'dd if=data/mapped of=/dev/null bs=4k; :'";
    let ran = place.with_ext4(script).expect(0);
    let row = of_data(&place, &ran);
    assert_eq!(fields(&row, ["creates", "renames", "removes", "directory_reads"]), [50, 50, 50, 2], "{row}");
    // Pages may be grouped in folios.
    assert!(fields(&row, ["page_reads", "page_writes"]).iter().all(|count| (1..=200).contains(count)), "{row}");
    assert!((50..60).contains(&fields(&row, ["attribute_calls"])[0]), "{row}");
    let file = ran.total("file", "mapped");
    assert!(file["command"] == "dd" && file["sequential_reads"] == 100, "{file}");
}

#[test]
fn io_sees_only_the_chosen_process_or_cgroup() {
    if !has_probes() {
        return;
    }
    let place = Place::isolated();
    let script = "set -e; mount -t tmpfs none data; mkdir tree; mount -t cgroup2 none tree; mkfifo start done
        group=tree/abperf-test-$$; mkdir -p $group/inner; trap 'kill $! 2>&- || :; wait; rmdir $group/inner $group' EXIT
        for choice in pid cgroup; do
            sh -c 'read line <start; for n in 1 2 3; do echo >>data/own; done; echo >done' &
            echo $! >$group/inner/cgroup.procs
            [ $choice = pid ] && which=$! || which=$PWD/$group
            abperf watch io --$choice $which --format json -- sh -c 'echo >data/other; echo >start; read line <done'
            wait
        done";
    let rows = place.sh(script).expect(0).json_lines();
    let own = rows.iter().filter(|row| row["mount"] == json!(place.path("data")));
    let writes = own.map(|row| fields(row, ["sequential_writes", "random_writes"]).iter().sum());
    assert_eq!(writes.collect::<Vec<u64>>(), [3, 3]);
}

#[test]
fn block_sees_each_request() {
    if !(has_probes() && has("fio")) {
        return;
    }
    let script = "echo 2 >/sys/block/${DISK#/dev/}/queue/nomerges
        job='fio --filename='$DISK' --direct=1 --name=a --rw=randwrite --bs=16k --number_ios=200 --fsync=50 --end_fsync=1'
        abperf watch block -d $DISK --format json -- $job --name=b --stonewall --rw=randread --bs=8k --number_ios=320 \
            --ioengine=libaio --iodepth=8 --iodepth_batch=8 --iodepth_batch_complete=8
        abperf watch block -d $DISK -- $job >table
        echo 0 >/sys/block/${DISK#/dev/}/queue/nomerges";
    // Some kernels hide the odd completion from every tracer. So each try must come close, and one must be exact.
    let is_exact = || {
        let place = Place::new();
        let ran = place.with_disk("16m", "", script).expect(0);
        let [read, write, flush] = ["read", "write", "flush"].map(|operation| ran.total("operation", operation));
        for (row, made, size) in [(&read, 320, 8192), (&write, 200, 16384)] {
            let [requests, bytes] = fields(row, ["requests", "bytes"]);
            assert!((made - 3..=made).contains(&requests) && bytes == requests * size, "{row}");
            assert_eq!(
                row["size"]["buckets"],
                json!([{ "from": size as f64, "to": size as f64 * 2.0, "count": requests }])
            );
        }
        assert!(write["depth"]["p50"] == 1.0 && read["depth"]["max"].as_f64() <= Some(11.0), "{write} {read}");
        let [flushes] = fields(&flush, ["requests"]);
        assert!((3..=5).contains(&flushes) && flush["latency"]["p50"].as_f64() > Some(0.0), "{flush}");
        assert!(place.read("table").contains("write, latency"));

        println!("{read}\n{write}\n{flush}");
        let has_all = read["requests"] == 320 && write["requests"] == 200 && flushes >= 4;
        has_all && write["depth"]["max"] == 1.0 && read["depth"]["max"].as_f64() <= Some(8.0)
    };
    assert!((0..20).any(|_| is_exact()));
}

#[test]
fn irq_charges_loopback_traffic_to_its_sender() {
    if !(has_probes() && has("python3")) {
        return;
    }
    let place = Place::isolated();
    place.write(
        "send.py",
        "import socket
own = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
own.bind(('127.0.0.1', 9999))
for _ in range(100_000):
    own.sendto(b'x', ('127.0.0.1', 9999))
    own.recv(1)",
    );
    let ran = place
        .sh("ip link set lo up; abperf watch irq --format json -- taskset -c 0 /usr/bin/python3 send.py")
        .expect(0);
    let (source, victim, fence) =
        (ran.total("source", "NET_RX"), ran.total("command", "python3"), ran.total("kind", "fence"));
    assert!(source["cpu"] == 0 && (95_000..105_000).contains(&fields(&source, ["interrupts"])[0]), "{source}");
    assert!(victim["sources"][0]["source"] == "NET_RX" && victim["soft"].as_f64() < victim["cpu"].as_f64(), "{victim}");
    assert!(fence["source"] == "NET_RX" && fence["cpus"] == "0", "{fence}");
}

/// Starts a server on CPU 0, and returns the place and the server's process.
fn serve(script: &str, is_up: &str) -> (Place, String) {
    let place = Place::isolated();
    place
        .sh(&format!("set -e; cp /usr/bin/sha1sum named-hog; chown nobody .; {script} >log 2>&1 & echo $! >pid"))
        .expect(0);
    eventually("the server is up", || place.sh(is_up).status == 0);
    let pid = place.read("pid").trim().to_owned();
    (place, pid)
}

/// A server answers a moment before its query ends, so the watch outlasts the client.
fn watch(place: &Place, pid: &str, client: &str) -> Ran {
    place.write("client", format!("{client} && sleep 0.5"));
    place.sh(&format!("abperf watch query --pid {pid} --format json -- sh client")).expect(0)
}

/// `sleep` makes ten plain and ten prepared queries of 20 ms, and `burn` one that needs the CPU for long.
fn watch_queries(place: &Place, pid: &str, sleep: &str, burn: &str) {
    let ran = watch(place, pid, sleep);
    let all = ran.total("group", "all");
    let long = all["latency"]["buckets"].as_array().unwrap().iter().filter(|bucket| bucket["to"].as_f64() > Some(0.02));
    assert!(long.map(|bucket| bucket["count"].as_u64().unwrap()).sum::<u64>() >= 20 && all["queries"] == 20, "{all}");
    assert!(all["latency"]["mean"].as_f64().unwrap() * 20.0 < all["seconds"].as_f64().unwrap(), "{all}");
    assert!(!ran.stdout.to_lowercase().contains("sleep"));

    let ran = watch(place, pid, &format!("taskset -c 0 ./named-hog /dev/zero & {burn}; kill $!"));
    assert_eq!(ran.total("group", "pre-empted")["queries"], 1);
    assert!(ran.total("command", "named-hog")["taken"].as_f64() > Some(0.0));
}

#[test]
fn query_times_mariadb() {
    if !(has_probes() && has("mariadbd") && has("sysbench")) {
        return;
    }
    let client = "mariadb --no-defaults --socket=socket";
    let start = format!(
        "{AS_NOBODY} mariadb-install-db --no-defaults --datadir=$PWD/db --skip-test-db --debug-no-sync
        taskset -c 0 {AS_NOBODY} mariadbd --no-defaults --datadir=$PWD/db --socket=$PWD/socket --skip-networking \
            --query-cache-type=1 --query-cache-size=4m"
    );
    let (place, pid) = serve(&start, &format!("{client} -e 'CREATE DATABASE sbtest; CREATE TABLE sbtest.t (a INT)'"));
    place.write(
        "sleep.lua",
        "function event() local own = sysbench.sql.driver():connect(); own:query('SELECT SLEEP(0.02)')
        own:prepare('SELECT SLEEP(0.02)'):execute() end",
    );
    let sleep = "sysbench ./sleep.lua --mysql-socket=socket --mysql-user=root --events=10 run";
    watch_queries(&place, &pid, sleep, &format!("{client} -e 'SELECT BENCHMARK(1000000, MD5(1))'"));

    let ran = watch(&place, &pid, &format!("{client} -e '{}'", "SELECT * FROM sbtest.t;".repeat(5)));
    assert_eq!(["cache hit", "cache miss"].map(|group| ran.total("group", group)["queries"].clone()), [4, 1]);
}

#[test]
fn query_times_postgres() {
    if !(has_probes() && has_postgres()) {
        return;
    }
    let programs = postgres_programs();
    let start = format!(
        "{AS_NOBODY} {programs}/initdb -D db -U me -A trust --no-sync
        taskset -c 0 {AS_NOBODY} {programs}/postgres -D db -k $PWD -h '' -c jit=off"
    );
    let client = format!("{programs}/psql -h $PWD -U me postgres -c");
    let (place, pid) = serve(&start, &format!("{client} 'SELECT 1'"));
    place.write("sleep.sql", "SELECT pg_sleep(0.02)");
    let sleep = format!(
        "sh -c 'for mode in simple prepared; do {programs}/pgbench -n -h $PWD -U me -t 10 -M $mode -f sleep.sql postgres; done'"
    );
    watch_queries(
        &place,
        &pid,
        &sleep,
        &format!("{client} 'SELECT count(md5(n::text)) FROM generate_series(1, 300000) n'"),
    );
    place.sh("abperf watch query --pid $$ 10ms 1").expect(2).says("it is not MariaDB or MySQL");
}
