//! However abperf is stopped, the machine ends up clean and the finished rounds are kept.

use std::process::Child;

use nix::sys::signal::Signal;

use crate::support::{BRIEF, Place, eventually, signal};

/// Two rounds of `metadata` finish, and then a command with a detached child runs for ten minutes.
fn start_busy(place: &Place) -> Child {
    let command = "echo >>log; test $(wc -l <log) -le 2 || { setsid sleep 600 & sleep 600; }";
    let study = format!(
        "[[workload]]\nuse = 'metadata'\ndir = 'data'\nobjects = 20\n[[workload]]\nuse = 'command'\ncmd = '{command}'"
    );
    place.write("study.toml", study);
    let run = place.start("study.toml --rounds 5 --set trial=1us --set warmup=0");
    place.wait_for_process("sleep");
    assert_eq!(place.list("data").len(), 1);
    run
}

#[test]
fn a_signal_stops_mid_trial_and_reports_what_there_is() {
    for sent in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        let place = Place::new();
        let mut run = start_busy(&place);
        signal(run.id() as i32, sent);
        assert_eq!(run.wait().unwrap().code(), Some(130));
        let report: serde_json::Value = serde_json::from_str(&place.read("report.json")).unwrap();
        assert!(report["ending"] == "interrupted" && report["cells"][0]["rounds"].as_u64() >= Some(1), "{report}");
        eventually("all is clean", || place.leftovers().is_empty());
    }
}

#[test]
fn the_guardian_cleans_up_after_kill_9() {
    let place = Place::new();
    let mut run = start_busy(&place);
    let saved = place.saved_rounds();
    run.kill().unwrap();
    run.wait().unwrap();
    eventually("all is clean", || place.leftovers().is_empty());
    assert!(saved > 0 && place.saved_rounds() == saved);
    place.sh("abperf report results").expect(0).says("the rounds saved so far");
}

#[test]
fn restore_or_the_next_run_cleans_up_after_everything_was_killed() {
    for (next, says) in
        [("restore", "Undone: scratch directory"), ("run syscall --dry-run", "cleaned up after an earlier run")]
    {
        let place = Place::new();
        let mut run = start_busy(&place);
        let ours: Vec<_> = place.processes().into_iter().filter(|(_, name)| name.starts_with("abperf")).collect();
        for sent in [Signal::SIGSTOP, Signal::SIGKILL] {
            ours.iter().for_each(|(pid, _)| signal(*pid, sent));
        }
        run.wait().unwrap();
        eventually("they are dead", || {
            ours.iter().all(|(pid, _)| {
                procfs::process::Process::new(*pid)
                    .and_then(|process| process.stat())
                    .map_or(true, |stat| stat.state == 'Z' && stat.num_threads == 1)
            })
        });
        assert!(place.leftovers().contains(&"sleep".to_owned()) && place.list("data").len() == 1);
        place.sh(&format!("abperf {next}")).expect(0).says(says);
        place.assert_clean();
    }
}

#[test]
fn restore_leaves_a_living_run_alone() {
    let place = Place::new();
    let mut run = place.start(&format!("fileio --set dir=data --set size=1m --rounds 100000 {BRIEF}"));
    eventually("a round is saved", || place.saved_rounds() > 0);
    place.sh("abperf restore").expect(0).says("Nothing was left to undo");
    assert_eq!(place.list("data").len(), 1);
    signal(run.id() as i32, Signal::SIGINT);
    assert_eq!(run.wait().unwrap().code(), Some(130));
    eventually("all is clean", || place.leftovers().is_empty());
}

#[test]
fn a_journal_that_others_could_write_is_refused() {
    let place = Place::new();
    place.sh("mkdir -m 777 state; abperf run syscall").expect(2).says("other users can write to it");
    place.sh("rmdir state; ln -s data state; abperf restore").expect(2).says("cannot keep the journal");
}

#[test]
fn other_files_in_the_state_directory_are_left_alone() {
    let place = Place::new();
    let old = format!("{}.plan", "0".repeat(32));
    place.sh(&format!("mkdir state; cd state; touch -d '40 days ago' diary.journal holiday.plan {old}")).expect(0);
    place.sh("abperf restore && abperf run command --set cmd=true --rounds 1").expect(0);
    let kept = ["diary.journal", "holiday.plan", &old].map(|name| place.path("state").join(name).exists());
    assert_eq!(kept, [true, true, false]);
}

#[test]
fn a_visit_removes_the_state_directory_only_if_it_made_it() {
    let place = Place::new();
    let visit = "abperf __guardian lease >/dev/null; test -e state";
    place.sh(visit).expect(1);
    place.sh(&format!("mkdir state; {visit}")).expect(0);
}

#[test]
fn what_is_mounted_in_a_scratch_directory_is_not_removed_with_it() {
    if !crate::support::is_root() {
        return;
    }
    let place = Place::isolated();
    place.sh("mkdir 'my files' 'da ta'; echo precious >'my files/file'").expect(0);
    let mount = r#"for top in da?ta/abperf-scratch-*; do mkdir -p "$top/in" && mount --bind my?files "$top/in"; done"#;
    place.write("mount.sh", mount);
    let run = "abperf run fileio --set size=1m --set 'dir=da ta' --set 'check=sh mount.sh' --rounds 1";
    place.sh(&format!("{run} {}", crate::support::BRIEF)).says("something is mounted at");
    assert_eq!(place.read("my files/file"), "precious\n");
    place.sh("while umount da?ta/*/in; do :; done; abperf restore").expect(0);
    assert_eq!(place.list("da ta"), [""; 0]);
}
