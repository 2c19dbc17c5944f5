//! `exec_prerun` and `exec_postrun`, which run outside fio's confinement.

use super::{RUN, run, with_mine};
use crate::support::assert_invalid;

#[test]
fn hooks_have_their_full_rights_and_see_what_they_would_under_fio() {
    let job = "[job]\nname=own\nsize=64k\nrw=write\nfilename=file\nnice=3\ncpus_allowed=0\nprioclass=3\n\
        exec_prerun=sh HERE/hook pre $pagesize 'a b' && echo out && echo kept\n\
        exec_postrun=cat own.prerun.txt >>HERE/seen && sh HERE/hook post";
    let Some(place) = with_mine(job) else { return };
    let hook = "top=$(dirname $0); chmod 600 $top/mine.dat
        echo $# $* $SIDE $(nice) $(ionice) $(grep Cpus_allowed_list /proc/self/status) $(ls *.txt) \
            $(tr -d '\\0' <file | head -c 1 | wc -c) >>$top/seen";
    place.write("hook", hook);
    let mut seen = Vec::new();
    for command in ["cd data && SIDE=b fio ../job.fio && rm *".into(), format!("{RUN} --set env.SIDE=b")] {
        place.write("seen", "");
        place.sh(&command).expect(0);
        seen.push(place.read("seen"));
    }
    assert!(seen[0].starts_with("3 pre") && seen[0].contains("\nkept\n1 post b"), "{}", seen[0]);
    // abperf runs fio once more, to prove the environment.
    assert_eq!(seen[1], seen[0].repeat(2));
    place.assert_clean();
}

#[test]
fn hooks_run_side_by_side_and_one_that_fails_stops_its_job() {
    // Each end of the pipe waits for the other.
    let job = "[global]\nsize=64k\n[a]\nexec_prerun=tee HERE/pipe\n[b]\nexec_prerun=cat HERE/pipe";
    let Some(place) = with_mine(job) else { return };
    place.sh("mkfifo pipe").expect(0);
    run(&place, 0, "");
    assert_invalid(&run(&place, 3, "-b fio.exec_prerun=false"), "`false` exited with status 1");
}

#[test]
fn a_hooks_program_and_a_pattern_are_found_from_the_current_directory() {
    let job = "[job]\nsize=64k\nrw=write\nbuffer_pattern='pattern'\nfilename=file\nexec_prerun=./prepare now\n\
        exec_postrun=head -c 6 file >$ABPERF_HOME/written && true";
    let Some(place) = with_mine(job) else { return };
    place.sh("printf abc >pattern; echo 'echo $1 >$ABPERF_HOME/prepared' >prepare; chmod +x prepare").expect(0);
    let report = run(&place, 0, "-b fio.exec_prerun=true");
    assert_eq!([place.read("prepared"), place.read("written")], ["now\n", "abcabc"]);
    assert!(report["differences"].as_array().unwrap().iter().all(|own| own["intended"] == true), "{report}");
    assert_invalid(&run(&place, 3, "-b 'fio.exec_prerun=cat pattern'"), "pattern: No such file");
}

#[test]
fn a_hook_sees_the_file_that_fio_has_written_anew() {
    let job = "[job]\nsize=2m\nfilename=mine.dat\nexec_prerun=cp HERE/mine.dat HERE/copy";
    let Some(place) = with_mine(job) else { return };
    run(&place, 0, "--destroy mine.dat");
    assert_eq!(place.path("copy").metadata().unwrap().len(), 2 << 20);
}
