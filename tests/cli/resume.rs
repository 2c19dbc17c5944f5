//! `abperf resume`.

use nix::sys::signal::Signal;

use crate::support::{BRIEF, Place, eventually, is_root, signal};

#[test]
fn a_killed_run_goes_on_to_its_rounds_from_anywhere() {
    let place = Place::new();
    let mut run = place.start("command -a cmd=true -b 'cmd=test -e go || test $(wc -l <log) -lt 3 || sleep 600; echo >>log' --set warmup=0 --set 'setup=touch log' --rounds 6");
    place.wait_for_process("sleep");
    place.sh("abperf resume results").expect(2).says("it is still running");
    signal(run.id() as i32, Signal::SIGKILL);
    run.wait().unwrap();
    eventually("all is clean", || place.leftovers().is_empty());
    assert_eq!(place.saved_rounds(), 3);

    let report = place.sh("touch go; cd data; abperf resume ../results --format json").expect(0).json();
    assert!(report["comparisons"][0]["candidate"]["n"] == 6 && report["ending"] == "finished");
    place.sh("abperf resume results").expect(0).says("nothing left to measure");
    place.assert_clean();
}

#[test]
fn a_finished_run_takes_more_rounds_or_more_time() {
    let place = Place::in_memory();
    place.run(0, &format!("fileio --set size=1m --vary block=4k,64k --rounds 2 {BRIEF} -o results"));
    place.sh("abperf resume results --rounds 4").expect(0).says("4 rounds");
    place.sh("abperf resume results --rounds 3").expect(2).says("already has that many rounds");
    eventually("there are more rounds", || {
        place.sh("abperf resume results --time 1s").expect(0);
        place.saved_rounds() > 4
    });
}

#[test]
fn changed_content_is_refused_and_the_file_is_untouched() {
    let place = Place::new();
    place.write("input", "aaaa");
    place.run(0, "command --set 'cmd=cat input' --vary name=a,b --rounds 2 -o results");
    let before = std::fs::read(place.path("results")).unwrap();
    let ran = place.sh("cp -p input was; printf bbbb >input; touch -r was input; abperf resume results --rounds 4");
    ran.expect(2).says("the facts have changed").says("file input was sha256:");
    assert_eq!(std::fs::read(place.path("results")).unwrap(), before);
    place.sh("cp was input; abperf resume results --rounds 4").expect(0).says("4 rounds");
}

#[test]
fn a_changed_sysctl_is_refused() {
    if is_root() {
        let place = Place::isolated();
        place.run(0, &format!("syscall --set tests=null --rounds 1 {BRIEF} -o results"));
        place
            .sh("echo 77 >/proc/sys/net/core/somaxconn; abperf resume results --rounds 2")
            .expect(2)
            .says("somaxconn was");
    }
}

#[test]
fn a_plan_from_anyone_else_is_never_run() {
    let (theirs, mine) = (Place::new(), Place::new());
    let mark = mine.path("ran");
    theirs.run(0, &format!("command --set 'cmd=touch {}' --rounds 1 -o results", mark.display()));
    std::fs::remove_file(&mark).unwrap();
    std::fs::copy(theirs.path("results"), mine.path("theirs")).unwrap();
    mine.sh("abperf resume theirs --rounds 2").expect(2).says("did not start it on this machine");

    // Nor is a plan put into a file that this user did start.
    mine.run(0, "command --set cmd=true --rounds 1 -o results");
    let swap = "UPDATE experiment SET plan = replace(plan, '\"text\":\"true\"', '\"text\":\"touch ran\"')";
    rusqlite::Connection::open(mine.path("results")).unwrap().execute(swap, []).unwrap();
    mine.sh("abperf resume results --rounds 2").expect(2).says("not the one that was started");
    mine.sh("abperf report results; abperf report theirs").expect(0);
    assert!(!mark.exists());
}

#[test]
fn a_secret_is_kept_for_resuming_and_only_in_private() {
    let place = Place::new();
    place.run(0, "command --set 'cmd=test ${#DB_PASSWORD} = 7' --set env.DB_PASSWORD=hunter2 --rounds 1 -o results");
    place.sh("abperf resume results --rounds 2").expect(0).says("2 rounds");
    assert_eq!(place.sh("stat -c %a state $(grep -rl hunter2 .)").stdout, "700\n600\n");
}
