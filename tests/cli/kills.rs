//! Kills settings, servers, guests and searches at random moments. `ABPERF_KILLS` says how many times in all.

use std::process::Child;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::environment::{CGROUPS, cgroups_left};
use crate::support::{Place, eventually, guest_kernel, has, is_root, signal};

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

/// Strikes one kind of work again and again.
struct Striker {
    rng: Xoshiro256PlusPlus,
    blows: Vec<(&'static [&'static str], Signal)>,
    slowest: Duration,
}

impl Striker {
    /// The work gets this `share` of `ABPERF_KILLS`, or else the `usual` number of blows.
    fn new(share: f64, usual: usize) -> Self {
        let kills = std::env::var("ABPERF_KILLS").map_or(usual, |all| (all.parse::<f64>().unwrap() * share) as usize);
        Self {
            rng: Xoshiro256PlusPlus::seed_from_u64(1),
            blows: BLOWS.iter().copied().cycle().take(kills).collect(),
            slowest: Duration::ZERO,
        }
    }

    /// Waits for a random part of `within`.
    fn pause(&mut self, within: Duration) {
        std::thread::sleep(within.mul_f64(self.rng.random()));
    }

    /// Strikes `run`, and waits until nothing is left of it and `is_restored`.
    fn strike(
        &mut self,
        place: &Place,
        mut run: Child,
        (victims, sent): (&[&str], Signal),
        is_restored: impl Fn() -> bool,
    ) {
        let struck: Vec<_> =
            place.processes().into_iter().filter(|(_, name)| victims.contains(&name.as_str())).collect();
        let is_total = victims.len() > 1 && sent == Signal::SIGKILL;
        if struck.is_empty() {
            signal(run.id() as i32, sent);
        }
        for sent in is_total.then_some(Signal::SIGSTOP).into_iter().chain([sent]) {
            struck.iter().for_each(|(pid, _)| signal(*pid, sent));
        }
        let killed = Instant::now();
        run.wait().unwrap();
        eventually(&format!("the machine is as it was, after {sent} to {victims:?}"), || {
            if is_total {
                place.sh("abperf restore").expect(0);
            }
            place.leftovers().is_empty() && is_restored()
        });
        self.slowest = self.slowest.max(killed.elapsed());
    }

    fn report(&self, work: &str, kept: u64) {
        println!("{work}: {} kills, {kept} kept; the slowest clean-up took {:.2?}", self.blows.len(), self.slowest);
    }
}

/// Strikes a run of two variants whose `setup` adds a line to the file `begun`.
fn strike_rounds(
    place: &Place,
    mut striker: Striker,
    arguments: &str,
    within: Duration,
    is_restored: impl Fn() -> bool,
) {
    let mut rounds = 0;
    for blow in striker.blows.clone() {
        place.sh("rm -f results results-journal begun").expect(0);
        let run = place.start(&format!("{arguments} --rounds 100000"));
        place.wait_for_process("abperf-guardian");
        striker.pause(within);
        striker.strike(place, run, blow, &is_restored);

        // Only the round in hand may be missing.
        let (begun, saved) = (place.read("begun").len().div_ceil(2) as u64, place.saved_rounds());
        assert!(saved <= begun && begun <= saved + 1, "{saved} of {begun} rounds after {blow:?}");
        rounds += saved;
    }
    striker.report(arguments, rounds);
}

#[test]
fn nothing_stays_changed_and_no_finished_round_is_lost() {
    if is_root() {
        let (place, _alone) = (Place::isolated(), CGROUPS.lock());
        place.write("study.toml", STUDY);
        place.write("switch", "off\n");
        let before = state(&place);
        let striker = Striker::new(0.45, BLOWS.len());
        strike_rounds(&place, striker, "study.toml", Duration::from_millis(1200), || state(&place) == before);
    }
}

#[test]
fn no_server_is_left() {
    if crate::support::has_postgres() {
        let keys = "--set server=postgres --set dir=data --set rows=100 --set tests=update-one --set steady=false";
        let run = format!("oltp {keys} --set trial=20ms --set warmup=0s --set 'setup=echo >>begun' -b db.fsync=off");
        strike_rounds(&Place::new(), Striker::new(0.1, 2), &run, Duration::from_secs(6), || true);
    }
}

#[test]
fn no_guest_is_left_and_its_saved_rounds_stay() {
    let Some(kernel) = guest_kernel() else { return };
    let (place, mut striker, mut rounds) = (Place::new(), Striker::new(0.04, 1), 0);
    for blow in striker.blows.clone() {
        place.sh("rm -f results results-journal").expect(0);
        let run = place
            .start(&format!("syscall --set tests=null --set kernel={kernel} --set vcpus=1 --set trial=2s --rounds 99"));
        eventually("a round is saved", || place.saved_rounds() > 0);
        striker.pause(Duration::from_secs(5));
        let saved = place.saved_rounds();
        striker.strike(&place, run, blow, || true);
        assert!(place.saved_rounds() >= saved, "after {blow:?}");
        rounds += saved;
    }
    striker.report("guests", rounds);
}

/// Starts one search again after each blow. It must never judge twice what it had judged before its last step, and must
/// end with `answer`.
fn strike_search(place: &Place, mut striker: Striker, search: &str, answer: &str, is_restored: impl Fn() -> bool) {
    let mut judged = Vec::new();
    let mut kept = 0;
    let is_step = |line: &&str| line.ends_with(" is good") || line.ends_with(" is bad");
    for (number, blow) in striker.blows.clone().into_iter().enumerate() {
        place.sh("rm -f said").expect(0);
        let run = place.script(&format!("TMPDIR=$PWD/data exec abperf {search} >report 2>said")).spawn().unwrap();
        eventually("the search runs", || !place.processes().is_empty());
        // On a busy machine no step is as short as the pause, and the search would never have anything to lose.
        if number % 3 == 0 {
            eventually("a step is judged", || {
                place.read("said").lines().any(|line| is_step(&line)) || place.processes().is_empty()
            });
        }
        striker.pause(Duration::from_secs(2));
        striker.strike(place, run, blow, &is_restored);
        let said = place.read("said");
        let steps = Vec::from_iter(said.lines().filter(is_step).map(str::to_owned));
        assert!(steps.iter().all(|step| !judged.contains(step)), "after {blow:?}, having judged {judged:?}: {said}");
        // A step is said just before it is saved, so it is surely saved once anything more has been said.
        judged.extend(said.lines().rev().skip(1).filter(is_step).map(str::to_owned));
        kept += steps.len() as u64;
        let is_open = place.list("state").iter().any(|name| name.starts_with("search-"));
        if !is_open {
            judged.clear();
        }
    }
    place.sh(&format!("TMPDIR=$PWD/data abperf {search}")).expect(0).says(answer);
    striker.report(search, kept);
}

const QUICK: &str = "--set trial=1ms --set profile=false --set warmup=0s";

#[test]
fn a_bisection_goes_on_after_any_blow() {
    let history = "for n in 1 2 3 4 5 6 7 8; do echo \"sleep 0.0$((n / 6 * 5))1 # $n\" >work; git add -A; git commit -qm c$n; done; touch last";
    if let Some(place) = crate::revisions::repository(history) {
        let search = format!("bisect command --repo repo --good HEAD~8 --bad HEAD --set 'cmd=sh work' {QUICK}");
        strike_search(&place, Striker::new(0.205, 2), &search, "c6. Against its parent", || true);
    }
}

#[test]
fn an_isolation_goes_on_after_any_blow() {
    if is_root() && has("sysctl") {
        let place = Place::isolated();
        let read = || place.sh("sysctl net.core.somaxconn").stdout;
        let before = read();
        place.write("work", "sleep 0.0${C:-0}1");
        let keys = "-b env.A=1 -b env.B=1 -b env.C=5 -b env.D=1 -b env.E=1 -b sysctl.net.core.somaxconn=77";
        let search = format!("isolate command --set 'cmd=sh work' {keys} {QUICK}");
        strike_search(&place, Striker::new(0.205, 2), &search, "the loss is in env.C.", || read() == before);
    }
}
