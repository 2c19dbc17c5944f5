//! The working tree against a revision, and builds in several layouts.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{Place, Ran, has};

const QUICK: &str = "--set trial=1ms --set profile=false";

/// A repository in `repo`, whose branch `main` has what `script` makes.
pub fn repository(script: &str) -> Option<Place> {
    let place = has("git").then(Place::new)?;
    let start =
        "git init -q -b main repo; cd repo; git config user.name tests; git config user.email tests@example.org";
    place.sh(&format!("set -e; {start}\n{script}\ngit add -A; git commit -qm first")).expect(0);
    Some(place)
}

fn in_repo(place: &Place, script: &str) -> Ran {
    place.sh(&format!("export OUT=$PWD TMPDIR=$PWD; cd repo; {script}"))
}

fn names(report: &Value) -> Vec<&str> {
    report["cells"][0]["variants"].as_array().unwrap().iter().map(|variant| variant["name"].as_str().unwrap()).collect()
}

#[test]
fn the_working_tree_is_measured_as_it_is_and_stays_so() {
    let files = "mkdir sub; cd sub; echo 1 >edited; echo 2 >staged; echo 3 >deleted; echo '*.no' >.gitignore; cd ..";
    let Some(place) = repository(files) else { return };
    let change =
        "cd sub; echo 4 >edited; echo 5 >staged; git add staged; rm deleted; echo 6 >new; echo 7 >x.no; ln -s new link";
    in_repo(&place, change).expect(0);
    let state = || in_repo(&place, "git status --porcelain; git count-objects; git stash list; ls -i sub").stdout;
    let before = state();

    let run = format!(
        "cd sub; abperf time 'echo $(cat built) >>$OUT/seen' --against main --build 'all=$(cat *); echo $all >built' {QUICK}"
    );
    let report = in_repo(&place, &format!("{run} --rounds 1 --format json")).expect(0).json();
    assert_eq!(names(&report), ["main", "working tree"]);
    assert_eq!(BTreeSet::from_iter(place.read("seen").lines()), ["3 1 2", "4 6 6 5"].into());
    assert_eq!(state(), before);

    in_repo(&place, "abperf resume sub/.abperf/*.abperf --rounds 2").expect(0);
    in_repo(&place, "echo 8 >sub/new; abperf resume sub/.abperf/*.abperf --rounds 3")
        .expect(2)
        .says("working tree has changed");
    in_repo(&place, "abperf time true --against absent").expect(2).says("there is no commit `absent`");
    place.assert_clean();
}

#[test]
fn the_sides_never_run_one_file_from_outside_their_worktrees() {
    let Some(place) = repository(r"mkdir bin; printf '#!/bin/sh\necho old >>$OUT/seen\n' >bin/say; chmod +x bin/say")
    else {
        return;
    };
    in_repo(&place, "sed -i s/old/new/ bin/say").expect(0);
    in_repo(&place, &format!("PATH=$PWD/bin:$PATH abperf time say --against main --rounds 1 {QUICK}")).expect(0);
    assert_eq!(BTreeSet::from_iter(place.read("seen").lines()), ["new", "old"].into());

    in_repo(&place, "abperf time $PWD/bin/say --against main").expect(2).says("is the original bin/say");
    in_repo(&place, "abperf time $OUT/built --against main --build 'cp bin/say $OUT/built'")
        .expect(2)
        .says("outside their worktrees");
}

#[test]
fn a_package_that_is_installed_in_place_is_each_revisions_own() {
    let files = "mkdir src; echo 'print(1)' >src/own.py; git add -A; git commit -qm old; echo 'print(2)' >src/own.py";
    let Some(place) = repository(files).filter(|_| has("python3")) else { return };
    let install = "python3 -m venv --without-pip env; echo $PWD/repo/src >$(echo env/lib/*/site-packages)/own.pth";
    place.sh(install).expect(0);
    let time = format!(r#"abperf time "$OUT/env/bin/python -B -m own >>$OUT/seen" --revisions HEAD~..HEAD {QUICK}"#);
    in_repo(&place, &format!("{time} --rounds 1")).expect(0);
    assert_eq!(BTreeSet::from_iter(place.read("seen").lines()), ["1", "2"].into());

    let shared = "--set cmd=$OUT/built --build 'cp /bin/true $OUT/built'";
    for command in ["run command --revisions HEAD~..HEAD", "bisect command --good HEAD~ --bad HEAD"] {
        in_repo(&place, &format!("abperf {command} {shared}")).expect(2).says("outside their worktrees");
    }
}

#[test]
fn a_wrapper_that_leads_back_into_the_original_stops_the_run() {
    let Some(place) = repository("echo 'x = 1' >own.py; echo data >same").filter(|_| has("python3")) else { return };
    in_repo(&place, "echo 'x = 22' >own.py").expect(0);
    let time = |script: &str| {
        place.write("wrapper", format!("cd $OUT/repo; {script}"));
        in_repo(&place, &format!("abperf time 'sh $OUT/wrapper' --against main --rounds 5 {QUICK}"))
    };
    time("python3 -c 'import own'").expect(3).says("the trials use the original own.py");
    time("cat same").expect(0);

    place.write("wrapper", "cat $OUT/repo/own.py");
    let search = format!("abperf bisect command --set 'cmd=sh $OUT/wrapper' --good HEAD~ --bad HEAD --time 3s {QUICK}");
    in_repo(&place, &format!("git commit -qam more; {search}")).expect(3).says("the trials use the original own.py");
}

#[test]
fn both_sides_have_their_submodules() {
    let inner = "git init -q ../inner; (cd ../inner; echo old >file; git add file; git -c user.name=t -c user.email=t@example.org commit -qm in)";
    let Some(place) = repository(&format!("{inner}; git -c protocol.file.allow=always submodule -q add ../inner"))
    else {
        return;
    };
    let run = format!("abperf time 'cat inner/file >>$OUT/seen' --against HEAD --rounds 1 {QUICK}");
    in_repo(&place, &format!("echo new >inner/file; {run}")).expect(0);
    assert_eq!(BTreeSet::from_iter(place.read("seen").lines()), ["new", "old"].into());
}

#[test]
fn a_series_whose_last_commit_does_not_build_passes_no_gate() {
    let commit = "git commit -q --allow-empty -m old";
    let Some(place) = repository(&format!("{commit}; {commit}; touch broken")) else { return };
    in_repo(&place, "abperf time true --revisions HEAD~2..HEAD --build '[ ! -e broken ]' --fail-if-worse 50")
        .expect(2)
        .says("no gate can pass without");
}

#[test]
fn a_series_keeps_the_names_of_its_ends() {
    let Some(place) = repository("touch file") else { return };
    let commits = "git tag v1; for subject in 'a subject that is far too long for a name' last; do git commit -q --allow-empty -m \"$subject\"; done";
    let report =
        in_repo(&place, &format!("{commits}; abperf time true --revisions v1..main --rounds 1 {QUICK} --format json"))
            .json();
    assert!(matches!(names(&report)[..], ["v1", middle, "main"] if middle.ends_with(" a subject that is")), "{report}");
}

/// Runs the program that `build` makes in five layouts. It prints where one of its functions lies.
fn assert_has_layouts(files: &str, build: &str, program: &str) {
    let Some(place) = repository(files) else { return };
    let run =
        format!("abperf time '{program}>>$OUT/seen' --against main --build '{build}' --layouts 5 --rounds 5 {QUICK}");
    let ran = in_repo(&place, &run).expect(0).says("5 rounds of whole trials in 5 layouts");
    assert!(!ran.stdout.contains("Changed"), "{}", ran.stdout);
    let seen = place.read("seen");
    assert!(BTreeSet::from_iter(seen.lines()).len() >= 3, "{seen}");
    place.assert_clean();
}

const C_FILES: &str = r#"for name in a b c d; do echo "int $name(int x) { return x * 3; }" >$name.c; done
echo 'int printf(const char *, ...), a(int), b(int), c(int), d(int);
int main(void) { printf("%ld\\n", (char *)a - (char *)d); return b(0) + c(0); }' >main.c"#;

#[test]
fn make_links_in_each_layout_and_compiles_once() {
    let rules = r#"printf 'main: main.o lib.a(a.o b.o c.o d.o)\n\t$(CC) -o $@ main.o lib.a\n%%.o: %%.c\n\t$(CC) -c $<; test ! -e $<.done; touch $<.done\n' >Makefile"#;
    let rules = rules.replace("lib.a(a.o b.o c.o d.o)", r"a.o b.o c.o d.o\n\tar rcs lib.a a.o b.o c.o d.o");
    assert_has_layouts(&format!("{C_FILES}\n{rules}"), "make", "./main");
}

#[test]
fn cmake_links_a_shared_library_in_each_layout() {
    let main = r#"echo 'long apart(void); int printf(const char *, ...); int main(void) { printf("%ld\\n", apart()); }' >main.c
echo 'int a(int), d(int); long apart(void) { return (char *)a - (char *)d; }' >apart.c
printf 'cmake_minimum_required(VERSION 3.10)\nproject(p C)\nadd_library(l SHARED a.c b.c c.c d.c apart.c)\nadd_executable(main main.c)\ntarget_link_libraries(main l)\n' >CMakeLists.txt"#;
    if has("cmake") {
        assert_has_layouts(&format!("{C_FILES}\n{main}"), "cmake -B build && cmake --build build", "build/main");
    }
}

#[test]
fn cargo_links_in_each_layout() {
    let files = r#"mkdir src; printf '[package]\nname = "p"\nedition = "2021"\n[profile.dev]\ndebug = false\n' >Cargo.toml
echo 'fn other() {} fn main() { println!("{}", (main as fn() as usize).wrapping_sub(other as fn() as usize)); }' >src/main.rs"#;
    if has("cargo") {
        assert_has_layouts(files, "cargo build --offline --target-dir target", "target/debug/p");
    }
}

#[test]
fn go_links_in_each_layout() {
    let files = r#"printf 'module p\ngo 1.19\n' >go.mod; printf 'package main\nimport "unsafe"\nfunc main() { f := main; println(**(**uintptr)(unsafe.Pointer(&f))) }\n' >main.go"#;
    if has("go") {
        assert_has_layouts(files, "go build", "./p 2");
    }
}

#[test]
fn a_build_that_links_nothing_has_no_layouts() {
    let Some(place) = repository("touch file") else { return };
    in_repo(&place, "abperf time ./true --against main --build 'cp /bin/true .' --layouts 5")
        .expect(2)
        .says("came out the same");
    in_repo(&place, "abperf time true --against main --layouts 5").expect(2).says("--build");
}
