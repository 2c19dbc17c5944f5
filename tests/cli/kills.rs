//! Kills a run with every kind of setting at random moments. `ABPERF_KILLS` says how many times.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::environment::{CGROUPS, cgroups_left};
use crate::support::{Place, eventually, is_root, signal};

const STUDY: &str = r#"
[set]
fs = "ext4"
capacity = "32m"
teardown = "rm -f set-up"
setup = "touch set-up; echo >>begun; setsid sleep 600 &"

[[variant]]
sysctl.net.core.somaxconn = 111
knob.switch = "one"

[[variant]]
mount = "nobarrier"
queue.read_ahead_kb = 1236
sysctl.net.ipv4.ip_forward = 1
cgroup.pids.max = 100
knob.switch = "two"

[[workload]]
use = "fileio"
dir = "data"
size = "2m"
mode = "randrw"
trial = "30ms"
"#;

/// The processes to strike, and with what. `abperf` alone is the runner.
const BLOWS: &[(&[&str], Signal)] = &[
    (&["abperf"], Signal::SIGKILL),
    (&["abperf", "abperf-guardian", "abperf-worker", "abperf-trial"], Signal::SIGKILL),
    (&["abperf"], Signal::SIGINT),
    (&["abperf-worker"], Signal::SIGKILL),
    (&["abperf"], Signal::SIGTERM),
    (&["abperf-guardian"], Signal::SIGKILL),
    (&["abperf"], Signal::SIGHUP),
    (&["abperf", "abperf-guardian", "abperf-worker", "abperf-trial"], Signal::SIGTERM),
];

fn state(place: &Place) -> String {
    let knobs = "cd /proc/sys/net; grep -r . core/somaxconn ipv4/ip_forward ipv4/conf/*/forwarding ipv4/conf/all/accept_redirects";
    let rest =
        "cat switch; ls set-up; grep -lx 1236 /sys/block/loop*/queue/read_ahead_kb; grep abperf-scratch /proc/mounts";
    place.sh(&format!("{rest}; {knobs}")).stdout + &cgroups_left(place)
}

#[test]
fn nothing_stays_changed_and_no_finished_round_is_lost() {
    if !is_root() {
        return;
    }
    let kills = std::env::var("ABPERF_KILLS").map_or(BLOWS.len(), |kills| kills.parse().unwrap());
    let (place, _alone, mut rng) = (Place::isolated(), CGROUPS.lock(), Xoshiro256PlusPlus::seed_from_u64(1));
    place.write("study.toml", STUDY);
    place.write("switch", "off\n");
    let (before, mut slowest, mut rounds) = (state(&place), Duration::ZERO, 0);

    for (victims, sent) in BLOWS.iter().cycle().take(kills) {
        place.sh("rm -f results results-journal begun").expect(0);
        let mut run = place.start("study.toml --rounds 100000");
        place.wait_for_process("abperf-guardian");
        std::thread::sleep(Duration::from_millis(rng.random_range(0..1200)));
        let struck: Vec<_> =
            place.processes().into_iter().filter(|(_, name)| victims.contains(&name.as_str())).collect();
        let is_total = victims.len() > 1 && *sent == Signal::SIGKILL;
        if struck.is_empty() {
            signal(run.id() as i32, *sent);
        }
        for sent in is_total.then_some(Signal::SIGSTOP).into_iter().chain([*sent]) {
            struck.iter().for_each(|(pid, _)| signal(*pid, sent));
        }
        let killed = Instant::now();
        run.wait().unwrap();
        eventually("the machine is as it was", || {
            if is_total {
                place.sh("abperf restore").expect(0);
            }
            place.leftovers().is_empty() && state(&place) == before
        });
        slowest = slowest.max(killed.elapsed());

        // A round has two set-ups. Only the round in hand may be missing.
        let (begun, saved) = (place.read("begun").len().div_ceil(2) as u64, place.saved_rounds());
        assert!(saved <= begun && begun <= saved + 1, "{saved} of {begun} rounds after {sent} to {victims:?}");
        rounds += saved;
    }
    println!("{kills} kills, {rounds} rounds kept; the slowest clean-up took {slowest:.2?}");
}
