//! `serve` and `ready`: a command as the load on a server.

use std::net::{TcpListener, TcpStream};

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::environment::CGROUPS;
use crate::support::{
    Place, assert_holds, assert_invalid, can, difference, eventually, has, has_metric, is_root, mean, proved, signal,
};

const REDIS: &str = "redis-server --port 0 --unixsocket redis.sock --save ''";
const PING: &str = "redis-cli -s redis.sock ping";
const BENCHMARK: &str = "redis-benchmark -s redis.sock -n 2000";
const JEMALLOC: &str = "libjemalloc.so.2";
const ONCE: &str = "--set profile=false --set trial=1ms --rounds 1";

fn has_redis() -> bool {
    has("redis-server") && has("redis-benchmark")
}

fn has_jemalloc() -> bool {
    let known = Place::new().sh("PATH=$PATH:/sbin ldconfig -p").stdout;
    can(known.contains(JEMALLOC), JEMALLOC)
}

/// The flags for a server and its load, which hold no double quote.
fn served(serve: &str, ready: &str, cmd: &str) -> String {
    let [serve, ready, cmd] = [serve, ready, cmd].map(|text| text.replace('$', "\\$"));
    format!("command --set \"serve={serve}\" --set \"ready={ready}\" --set \"cmd={cmd}\"")
}

fn notes(report: &Value) -> &Value {
    &report["cells"][0]["notes"]
}

/// A configuration for nginx in a place, with a master and two workers on a free port.
struct Nginx {
    port: u16,
}

impl Nginx {
    const START: &str = "nginx -e stderr -p . -c nginx.conf";
    const FOREGROUND: &str = "nginx -e stderr -p . -c nginx.conf -g 'daemon off;'";

    fn new(place: &Place) -> Option<Self> {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|name| format!("{name}_temp_path temp;"));
        let http = format!("access_log off; {} server {{ listen 127.0.0.1:{port}; return 200 ok; }}", paths.concat());
        let main = "worker_processes 2; pid nginx.pid; error_log stderr; events {}";
        place.write("nginx.conf", format!("{main} http {{ {http} }}"));
        (has("nginx") && has("curl")).then_some(Self { port })
    }

    fn get(&self) -> String {
        format!("curl -sSf --noproxy 127.0.0.1 http://127.0.0.1:{}/", self.port)
    }

    /// nginx overwrites the environment by which a place finds its processes, so its port tells whether any is left.
    fn is_listening(&self) -> bool {
        TcpStream::connect(("127.0.0.1", self.port)).is_ok()
    }
}

#[test]
fn the_costs_and_the_counters_are_the_servers() {
    if !has_redis() {
        return;
    }
    let place = Place::new();
    let load = format!("test -z $SLOW && {BENCHMARK} -t set -r 100000 -d 10000");
    let keys = served(REDIS, PING, &load);
    let report = place.run(0, &format!("{keys} -b env.SLOW=1 {ONCE}"));
    assert!(mean(&report, 0, "server RSS") > 15e6, "it holds about 2,000 values of 10 kB");
    for metric in ["server CPU/request", "server CPU %", "client CPU time", "client peak memory"] {
        assert!(mean(&report, 1, metric) > 0.0, "{metric}");
    }
    assert!(!has_metric(&report, 0, "CPU time") && !has_metric(&report, 0, "peak memory"));
    assert_holds(proved(&report, 1), "env.SLOW=1");
    let saved = place.sh("cat *.abperf | grep -aoE '(server|client) minor page faults' | sort -u").stdout;
    assert_eq!(saved, "client minor page faults\nserver minor page faults\n");
}

#[test]
fn a_library_is_proved_in_a_master_and_its_workers_even_as_a_daemon() {
    let place = Place::new();
    let Some(nginx) = Nginx::new(&place).filter(|_| has_jemalloc()) else { return };
    let client = format!("! grep -q jemalloc /proc/self/maps && {}", nginx.get());
    for serve in [Nginx::FOREGROUND, Nginx::START] {
        let keys = served(serve, &nginx.get(), &client);
        let report = place.run(0, &format!("{keys} -b preload={JEMALLOC} {ONCE}"));
        assert_holds(proved(&report, 1), &format!("preload={JEMALLOC}"));
        assert_holds(difference(&report, "allocator"), JEMALLOC);
        assert!(!nginx.is_listening());
    }
    let keys = served(&format!("env -u LD_PRELOAD {}", Nginx::FOREGROUND), &nginx.get(), &nginx.get());
    let report = place.run(3, &format!("{keys} -b preload={JEMALLOC} {ONCE}"));
    assert_invalid(&report, "not loaded in nginx, which was started without LD_PRELOAD");
}

#[test]
fn placement_and_limits_are_for_the_server_alone() {
    if !has_redis() || !can(std::thread::available_parallelism().unwrap().get() > 1, "two CPUs") || !is_root() {
        return;
    }
    let (place, _alone) = (Place::new(), CGROUPS.lock());
    let record = |side| format!("cat /proc/self/cgroup /proc/self/status >{side}");
    let keys = served(&format!("{}; {REDIS}", record("server")), PING, &format!("{}; {PING}", record("client")));
    let report = place.run(0, &format!("{keys} --set cpus=0 --set cgroup.pids.max=99 {ONCE}"));
    assert_holds(proved(&report, 0), "cpus=0");
    for (side, is_placed) in [("server", true), ("client", false)] {
        assert_eq!(place.read(side).contains("Cpus_allowed_list:\t0\n"), is_placed, "{side}");
        assert_eq!(place.read(side).contains("/abperf-"), is_placed, "{side}");
    }
    let keys = served(&format!("taskset -c 1 {REDIS}"), PING, PING);
    assert_invalid(&place.run(3, &format!("{keys} -b cpus=0 {ONCE}")), "cpus is not in force");
}

#[test]
fn a_server_that_does_not_start_as_it_should_is_named() {
    let place = Place::new();
    let refused =
        |keys: &str, text| drop(place.sh(&format!("abperf run command --set cmd=true {keys}")).expect(2).says(text));
    refused("--set 'serve=sleep 600'", "serve needs ready");
    refused("--set ready=true", "give both");
    let invalid = |serve, ready, more, text| {
        let report = place.run(3, &format!("{} -b name=b {more} {ONCE}", served(serve, ready, "true")));
        assert_invalid(&report, text);
    };
    invalid("sleep 600", "true", "", "ready succeeded before the server was started");
    invalid(
        "echo no port; exit 7",
        "false",
        "",
        "exited with status 7 before it was ready; the server's log ends: no port",
    );
    invalid("true", "false", "", "left no process running");
    let late =
        "not ready within 2s, which timeout can raise: ready exited with status 1: refused; the server's log ends: up";
    invalid("echo up; sleep 600", "test -e never || { echo refused; false; }", "--set timeout=2s", late);
}

#[test]
fn a_server_that_dies_or_is_never_reached_is_named() {
    if !has_redis() {
        return;
    }
    let place = Place::new();
    let serve = format!("{REDIS} --pidfile redis.pid --dir .");
    // The client would wait for ten minutes.
    let keys = served(&serve, PING, "kill -KILL $(cat redis.pid); sleep 600");
    let report = place.run(3, &format!("{keys} -b name=b {ONCE}"));
    assert_invalid(&report, "the server died");
    assert_invalid(&report, "ready to accept connections");

    let keys = served("touch $ABPERF_SCRATCH/up; exec sleep 600", "test -e $ABPERF_SCRATCH/up", "true");
    assert_invalid(
        &place.run(3, &format!("{keys} -b name=b --set profile=false --rounds 5")),
        "did not reach the server",
    );
}

#[test]
fn a_worker_that_crashes_is_named_though_its_master_replaces_it() {
    let place = Place::new();
    let Some(nginx) = Nginx::new(&place) else { return };
    let crash = "master=$(cat nginx.pid); set -- $(cat /proc/$master/task/$master/children); kill -KILL $1";
    let cmd = format!("{crash}; while test -e /proc/$1; do sleep 0.01; done; {}", nginx.get());
    let report = place.run(3, &format!("{} -b name=b {ONCE}", served(Nginx::FOREGROUND, &nginx.get(), &cmd)));
    assert_invalid(&report, "the server lost a process: nginx");
    assert_invalid(&report, "exited on signal 9");
}

#[test]
fn a_saturated_client_is_named() {
    if !has_redis() {
        return;
    }
    let place = Place::new();
    let spin = format!("for _ in 1 2 3 4 5 6 7 8 9; do {PING}; done; timeout 1 sh -c 'while :; do :; done'; true");
    let report = place.run(0, &format!("{} -b name=b {ONCE}", served(REDIS, PING, &spin)));
    assert_holds(&report["comparisons"][0]["reasons"], "the client was the limit in both variants");
    assert_holds(notes(&report), "the client was the limit");
}

#[test]
fn a_burst_of_a_servers_writes_is_not_steady() {
    if !has_redis() {
        return;
    }
    let place = Place::new();
    let serve =
        format!("{REDIS} --unixsocket $PWD/redis.sock --dir $ABPERF_SCRATCH --appendonly $LOG --appendfsync no");
    let keys = served(&serve, PING, &format!("{BENCHMARK} -t set,get -d 10000"));
    let run = |more: &str| {
        let flags = "-a env.LOG=no -b env.LOG=yes --set profile=false --rounds 2";
        place.sh(&format!("abperf run {keys} {flags} {more} --format json -o results; rm results")).json()
    };
    let steady =
        |report: &Value, variant: usize| report["cells"][0]["variants"][variant]["steadiness"]["steady"].clone();
    let report = run("");
    assert_eq!([steady(&report, 0), steady(&report, 1)], [Value::Null, false.into()]);
    let report = run("--set steady=false");
    assert_eq!(steady(&report, 1), Value::Null);
    assert_holds(notes(&report), "judged in a burst");
    place.assert_clean();
}

#[test]
fn nothing_is_left_of_a_server_when_abperf_is_killed() {
    let helpers = ["abperf-keeper", "abperf-guardian", "abperf-worker"];
    for victims in [&["abperf"][..], &helpers[1..], &helpers] {
        let place = Place::new();
        let Some(nginx) = Nginx::new(&place) else { return };
        let mut run = place.start(&served(Nginx::START, &nginx.get(), "touch loading; sleep 600"));
        eventually("the load runs", || place.path("loading").exists());
        assert!(nginx.is_listening());
        let pids = Vec::from_iter(victims.iter().map(|name| place.wait_for_process(name)));
        pids.into_iter().for_each(|pid| signal(pid, Signal::SIGKILL));
        eventually("the server has gone", || !nginx.is_listening());
        run.wait().unwrap();
    }
}

#[test]
fn a_proof_does_not_cover_what_setup_left_unless_it_holds_there() {
    if !has_jemalloc() {
        return;
    }
    let place = Place::new();
    // The command only waits while the leftover works.
    place.write(
        "work",
        "read -r _ <go; i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done; echo >done; exec sleep 600",
    );
    place.sh("mkfifo go done").expect(0);
    let busy = "--set 'setup=sh work &' --set 'cmd=echo >go; read -r _ <done'";
    let report = place.run(0, &format!("command {busy} -b preload={JEMALLOC} {ONCE}"));
    assert!(!proved(&report, 1).to_string().contains("preload"), "{}", proved(&report, 1));
    assert_holds(notes(&report), "preload is not proved: it holds in what abperf started, but was not found in");

    let report = place.run(0, &format!("command {busy} -b env.SHARED=1 {ONCE}"));
    assert_holds(proved(&report, 1), "env.SHARED=1");

    let idle = "--set 'setup=sleep 600 &' --set 'cmd=gzip -c /bin/sh /bin/sh /bin/sh /bin/sh /bin/sh /bin/sh'";
    let report = place.run(0, &format!("command {idle} -b preload={JEMALLOC} {ONCE}"));
    assert_holds(proved(&report, 1), &format!("preload, but not in what setup left running={JEMALLOC}"));
}
