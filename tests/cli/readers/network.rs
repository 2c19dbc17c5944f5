//! The readers of the load generators for networks and servers.

use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};

use super::{MIB, assert_near, compare, ratios, read, samples};
use crate::support::{Place, assert_holds, assert_invalid, eventually, has, primaries};

fn fixture(name: &str) -> String {
    super::fixture(&format!("network/{name}"))
}

#[track_caller]
fn edited(name: &str, from: &str, to: &str) -> String {
    super::edited(&format!("network/{name}"), from, to)
}

/// A file, a phase, a metric, and the value that the tool printed for it.
const RECORDED: &[(&str, &str, &str, f64)] = &[
    ("wrk-latency.txt", "", "requests/s", 21_467.01),
    ("wrk-latency.txt", "", "bytes/s", 3.13 * MIB),
    ("wrk-latency.txt", "", "latency p99", 7.28e-3),
    ("wrk2-latency.txt", "", "latency p50", 1.01e-3),
    ("hey.txt", "", "requests/s", 4396.8729),
    ("hey.txt", "", "latency p99", 0.0082),
    ("redis-5.txt", "GET", "requests/s", 35_714.29),
    ("redis-5-quiet.txt", "SET", "requests/s", 42_857.14),
    ("redis-5.csv", "GET", "requests/s", 46_875.0),
    ("redis-7.txt", "SET", "requests/s", 18_867.93),
    ("redis-7.txt", "GET", "latency p99", 5.367e-3),
    ("redis-7-quiet.txt", "GET", "requests/s", 20_366.6),
    ("redis-7.csv", "SET", "latency p95", 3.959e-3),
    ("valkey-paced.txt", "GET", "latency mean", 0.74e-3),
    ("memtier.txt", "", "operations/s", 26_912.14),
    ("memtier.txt", "", "get latency p99", 2.751e-3),
    ("memtier.json", "", "latency mean", 7.959 / 53_884.0),
    ("memtier-repeated.txt", "", "operations/s", 22_489.02),
    ("memtier-repeated.json", "", "bytes/s", 954.99 * 1024.0),
    ("iperf3-tcp.txt", "", "bytes/s", 5.19e9 / 8.0),
    ("iperf3-tcp.txt", "", "worst second", 621.0 * MIB),
    ("iperf3-parallel.txt", "", "bytes/s", 4.94e9 / 8.0),
    ("iperf3-bidir.txt", "reverse", "bytes/s", 2.38e9 / 8.0),
    ("iperf3-bidir.txt", "forward", "retransmits", 30.0),
    ("iperf3-udp-reverse.txt", "", "bytes/s", 23.9 * MIB),
    ("iperf3-verbose.txt", "", "bytes/s", 1.01e9 / 8.0),
    ("iperf3-bidir.json", "reverse", "bytes/s", 1_715_289_855.7 / 8.0),
    ("iperf3-udp.json", "", "jitter", 0.113_835e-3),
    ("netperf-stream.txt", "TCP_STREAM", "bytes/s", 10_382.92e6 / 8.0),
    ("netperf-maerts.txt", "TCP_MAERTS", "bytes/s", 1007.57 * MIB),
    ("netperf-rr.txt", "TCP_RR", "transactions/s", 46_850.38),
    ("netperf-crr.txt", "TCP_CRR", "transactions/s", 7297.06),
    ("netperf-udp.txt", "UDP_STREAM", "bytes/s", 650.02e6 / 8.0),
    ("netperf-udp.txt", "UDP_STREAM", "lost %", 38.0),
    ("netperf-udp-rr.txt", "UDP_RR", "transactions/s", 167_357.31e3 / 8.0 / 300.0),
    ("netperf-keys.txt", "TCP_RR", "latency p99", 36e-6),
    ("netperf-csv.txt", "OMNI_SEND", "bytes/s", 16_647.51e6 / 8.0),
];

#[test]
fn recorded_runs_are_read_however_they_were_saved() {
    for (name, phase, metric, value) in RECORDED {
        let text = fixture(name);
        let reading = read(0, &format!("Running make bench\n{text}{text}done\n").replace('\n', "\r\n"));
        assert_near(&samples(&reading, phase, metric), &[*value; 2]);
        let is_it = |own: &&Value| own["metric"] == *metric && own["phase"].as_str().unwrap_or("") == *phase;
        let both = Vec::from_iter(reading["measurements"].as_array().unwrap().iter().filter(is_it));
        assert_eq!(both[0]["params"], both[1]["params"], "{name}");
    }
}

#[test]
fn failed_requests_make_a_run_invalid() {
    for (text, why) in [
        (fixture("wrk-404.txt"), "18596 of 18596 responses were not 2xx or 3xx"),
        (fixture("wrk-dropped.txt"), "socket errors: connect 0, read 5804"),
        (edited("wrk-latency.txt", "Running 1s", "Running 10s"), "stopped after 1.00 s of its 10s"),
        (fixture("wrk2-behind.txt"), "behind its fixed rate"),
        (fixture("hey-404.txt"), "40 responses had status 404"),
        (fixture("hey-errors.txt"), "40 requests failed: EOF"),
        (fixture("redis-error.txt"), "WRONGTYPE"),
        (fixture("redis-5-error.txt"), "WRONGTYPE"),
        (fixture("redis-threads.txt"), "timed in steps of 0.25 s"),
        (edited("valkey-paced.txt", "RPS: 1000.00", "RPS: 2000.00"), "fixed rate of 2000"),
        (fixture("memtier-errors.txt"), "WRONGTYPE"),
        (edited("memtier.json", "\"Connection Errors\": 0", "\"Connection Errors\": 7"), "7 connection errors"),
        (edited("memtier.json", "\"rate_limit\": 0", "\"rate_limit\": 9000"), "fixed rate of 36000"),
        (fixture("iperf3-interrupted.txt"), "interrupted"),
        (fixture("iperf3-interrupted.json"), "the client has terminated"),
    ] {
        assert_holds(&read(3, &text), why);
    }
}

#[test]
fn output_that_is_cut_short_is_a_failure() {
    for (name, end) in [
        ("wrk-latency.txt", "67.01"),
        ("hey.txt", "[200]"),
        ("redis-7.txt", "333.33"),
        ("redis-7-quiet.txt", "GET: 20366"),
        ("memtier.txt", "12.14"),
        ("memtier.json", "\"Totals\""),
        ("iperf3-parallel.txt", "[SUM]   0.00-1.00"),
        ("iperf3-bidir.json", "\"intervals\""),
        ("netperf-stream.txt", "382.92"),
        ("netperf-udp.txt", "79357"),
    ] {
        let reading = read(3, fixture(name).split_once(end).unwrap().0);
        assert_eq!(reading["failures"].as_array().unwrap().len(), 1, "{name}");
    }
}

#[test]
fn an_odd_number_or_unit_is_refused() {
    let place = Place::in_memory();
    for (name, from, to) in [
        ("wrk-latency.txt", "21467.01", "21,467.01"),
        ("wrk-latency.txt", "7.28ms", "7.28ns"),
        ("hey.txt", "4396.8729", "4396,8729"),
        ("redis-7-quiet.txt", "20366.60", "20 366.60"),
        ("redis-7.csv", "23809.53", "23809,53"),
        ("memtier.txt", "26912.14", "26912,14"),
        ("iperf3-tcp.txt", "5.19 Gbits", "5.19 Gibits"),
        ("netperf-stream.txt", "10^6bits", "10^0bits"),
    ] {
        place.write("input", edited(name, from, to));
        place.sh("abperf read input").expect(2).says("line ");
    }
}

#[test]
fn other_programs_are_not_claimed() {
    let place = Place::in_memory();
    let text = "Running 3 test @ home\n4 threads and 2 queues\nThroughput: 1,234.50 requests per second\n\
        Error from server: not found\n\"id\",\"12.50\"\n====== SET ======\nSummary:\nSuccess rate: 100%\n\
        Slowest: 3 secs\nConnecting to host db, port 5432\nUNIT TEST from here\nConnections per thread\n";
    place.write("input", text);
    place.sh("abperf read input").expect(2).says("no results that abperf knows");
}

#[test]
fn no_result_becomes_a_parameter() {
    let params = |text: &str| read(0, text)["measurements"][0]["params"].clone();
    let expected = json!({"clients": 50, "duration": "1 s", "keep alive": 1, "payload": 3});
    assert_eq!(params(&fixture("valkey-duration.txt")), expected);
    let pipelined = edited("redis-7.txt", "10000 requests completed", "10016 requests completed");
    assert_eq!(params(&pipelined)["requests"], 10_000);

    let side = |rates: [&str; 2]| rates.map(|rate| edited("wrk-latency.txt", "3.13MB", rate)).concat();
    let new = side(["3.30MB", "3.40MB"]).replace("21467.01", "10733.50").replace(":28180", ":81");
    assert_near(&ratios(&compare(0, &[&side(["3.10MB", "3.20MB"]), &new], "")), &[0.5]);
}

#[test]
fn latency_decides_at_a_fixed_rate() {
    for name in ["wrk2.txt", "wrk2-latency.txt", "valkey-paced.txt"] {
        assert_eq!(read(0, &fixture(name))["measurements"][0]["metric"], "latency mean", "{name}");
    }
}

#[test]
fn lost_datagrams_are_a_metric() {
    let lossy = edited("iperf3-udp-reverse.txt", "0/764 (0%)  receiver", "191/764 (25%)  receiver");
    assert_near(&samples(&read(0, &lossy), "", "lost %"), &[25.0]);
    // Older versions have no sum for the receiver.
    let old = edited("iperf3-udp.json", "sum_received", "other").replace("lost_packets\":\t0", "lost_packets\":\t191");
    assert_near(&samples(&read(0, &old), "", "bytes/s"), &[191.0 * 32_768.0]);
}

#[test]
fn the_slips_in_memtiers_totals_are_not_repeated() {
    assert_near(&samples(&read(3, &fixture("memtier-errors.txt")), "", "bytes/s"), &[300.72 * 1024.0]);
    let repeated = read(0, &fixture("memtier-repeated.json"));
    assert_eq!(samples(&repeated, "", "latency p99"), [0.0; 0]);
    assert_near(&samples(&repeated, "", "latency mean"), &[0.1801e-3]);
}

#[test]
fn credentials_are_not_shown() {
    for text in [
        edited("wrk-latency.txt", "//127.0.0.1:28180/", "//me:hunter2@127.0.0.1:28180/?password=hunter2"),
        edited("redis-7.csv", "\"SET\"", "\"AUTH hunter2\""),
        edited("memtier.json", "\"authenticate\": \"\"", "\"authenticate\": \"hunter2\""),
    ] {
        assert!(!read(0, &text).to_string().contains("hunter2"), "{text}");
    }
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Starts a server, which ends when its place is dropped.
fn serve(command: &str, config: &str) -> Place {
    let place = Place::in_memory();
    place.write("config", config);
    place.sh(&format!("{command} >log 2>&1 &")).expect(0);
    place
}

#[test]
fn redis_benchmark_is_driven() {
    if !has("redis-server") || !has("redis-benchmark") {
        return;
    }
    let config = "port 0\nunixsocket socket\nsave \"\"\nset-proc-title no\n";
    let server = serve("redis-server ./config", config);
    eventually("Redis listens", || server.path("socket").exists());
    let side = |flags| format!("'cmd=redis-benchmark -s {} -n 2000 {flags}'", server.path("socket").display());
    let run = |status, a, b| Place::new().run(status, &format!("command -a {} -b {} --rounds 2", side(a), side(b)));
    let report = run(0, "-t set,get", "-t set,get --csv");
    let cells = Vec::from_iter(primaries(&report).map(|own| json!([own["phase"], own["metric"]])));
    assert_eq!(cells, [json!(["SET", "requests/s"]), json!(["GET", "requests/s"])]);
    server.sh("redis-cli -s socket set mylist text").expect(0);
    assert_invalid(&run(3, "-q lpush other item", "-q lpush mylist item"), "WRONGTYPE");
}

#[test]
fn wrk_and_hey_are_read_live() {
    if !has("nginx") || !has("wrk") || !has("hey") {
        return;
    }
    let port = free_port();
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|name| format!("{name}_temp_path data;"));
    let config = format!(
        "daemon off; master_process off; pid pid; events {{}} \
         http {{ access_log off; {} server {{ listen 127.0.0.1:{port}; return 200 hello; }} }}",
        folders.concat()
    );
    // nginx overwrites its environment, by which its place would find it, so the shell stays to end it.
    let command = "(nginx -e stderr -p . -c config & trap \"kill $!\" TERM; wait)";
    let server = serve(command, &config);
    eventually("nginx listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    let url = format!("http://127.0.0.1:{port}/");
    let both = server.sh(&format!("wrk -t1 -c1 -d1s --timeout 60s {url}; hey -n 20 -c 2 {url}")).expect(0).stdout;
    let printed = both.lines().filter_map(|line| line.trim().strip_prefix("Requests/sec:")?.trim().parse().ok());
    let reading = read(0, &both);
    assert_eq!(reading["tool"], "wrk, hey");
    assert_near(&samples(&reading, "", "requests/s"), &Vec::from_iter(printed));
}

#[test]
fn iperf3_is_read_live() {
    if has("iperf3") {
        let port = free_port();
        let server = serve(&format!("iperf3 -s -1 -B 127.0.0.1 -p {port} --forceflush"), "");
        eventually("iperf3 listens", || server.read("log").contains("listening"));
        let client = server.sh(&format!("iperf3 -c 127.0.0.1 -p {port} -R -n 8M -J")).expect(0);
        let bits = client.json()["end"]["sum_received"]["bits_per_second"].as_f64().unwrap();
        assert_near(&samples(&read(0, &client.stdout), "", "bytes/s"), &[bits / 8.0]);
    }
}
