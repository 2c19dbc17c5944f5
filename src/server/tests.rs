//! The life of servers that are not databases: BusyBox's web server, and shell scripts.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::time::Instant;

use tempfile::TempDir;

use super::*;
use crate::facts;
use crate::skip::can;

const DEADLINE: Duration = Duration::from_secs(60);
/// Ends a script. The server then waits for its signal without using CPU.
const SERVE: &str = "trap 'kill $!; exit 0' USR1; sleep 60 & : >ready; wait";

fn shell(script: &str) -> ServerProgram {
    let arguments = vec!["-c".into(), script.into()];
    ServerProgram { path: "/bin/sh".into(), arguments, stop_signal: Signal::SIGUSR1, grave_marks: &["[emerg]"] }
}

/// Starts a script, which is ready once it has made the file `ready` in `dir`.
fn start_with(launcher: &ServerLauncher, dir: &Path, script: &str) -> Result<Server> {
    let began = Instant::now();
    let mut is_ready = || {
        assert!(began.elapsed() < DEADLINE);
        dir.join("ready").exists()
    };
    Server::start(shell(script), launcher, &dir.join("log"), &mut is_ready, &mut || {})
}

fn start(dir: &TempDir, script: &str) -> Result<Server> {
    start_with(&ServerLauncher::new(dir.path(), &[], &[]), dir.path(), script)
}

fn fetch(address: SocketAddr) -> std::io::Result<String> {
    let mut socket = TcpStream::connect(address)?;
    socket.write_all(b"GET /page HTTP/1.0\r\n\r\n")?;
    let mut page = String::new();
    socket.read_to_string(&mut page)?;
    Ok(page)
}

#[test]
fn a_web_server_is_started_measured_pinned_and_stopped() {
    if !can(facts::find_program("busybox").is_some(), "busybox") {
        return;
    }
    let dir = TempDir::new().unwrap();
    std::fs::write(dir.path().join("page"), "hello").unwrap();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    // The web server is a child of the shell, and each request is served by a grandchild.
    let program = shell(&format!("trap 'kill $!; wait; exit 0' USR1; busybox httpd -f -p {address} & wait"));
    let launcher = ServerLauncher::new(dir.path(), &[], &[]);
    let mut is_ready = || fetch(address).is_ok();
    let server = Server::start(program, &launcher, &dir.path().join("log"), &mut is_ready, &mut || {}).unwrap();
    let processes = server.processes();

    let before = processes.cpu_time();
    for _ in 0..20 {
        assert!(fetch(address).unwrap().ends_with("hello"));
    }
    assert!(processes.cpu_time().since(before).0 > 0.0);
    let [resident, peak, _] = processes.memory().unwrap();
    assert!(0.0 < resident && resident <= peak);

    let cpu = facts::allowed_cpus(0).unwrap()[0];
    processes.pin(&[cpu]).unwrap();
    for pid in &processes.pids()[..2] {
        assert_eq!(facts::allowed_cpus(*pid).unwrap(), [cpu]);
    }
    server.stop().unwrap();
    assert!(fetch(address).is_err());
}

#[test]
fn the_time_of_a_grandchild_counts_while_it_runs_and_after_it_has_ended() {
    let dir = TempDir::new().unwrap();
    let work = ": >busy; sh -c 'while test -e busy; do :; done'; : >ended; exec sleep 60";
    let server = start(&dir, &format!("trap 'kill $!; exit 0' USR1; ({work}) & : >ready; wait")).unwrap();
    let began = Instant::now();
    let wait_until = |holds: &dyn Fn() -> bool| {
        while !holds() {
            assert!(began.elapsed() < DEADLINE);
            std::thread::sleep(READINESS_INTERVAL);
        }
    };
    wait_until(&|| server.processes().cpu_time().total > 0.1);
    assert_eq!(server.processes().pids().len(), 3);
    std::fs::remove_file(dir.path().join("busy")).unwrap();
    wait_until(&|| dir.path().join("ended").exists());
    // An ended process's time is rounded down to ticks.
    assert!(server.processes().cpu_time().total > 0.05);
    server.stop().unwrap();
}

#[test]
fn a_server_that_is_not_ready_makes_progress_only_while_it_works() {
    let dir = TempDir::new().unwrap();
    let script = format!("until test -e enough; do :; done; {SERVE}");
    let launcher = ServerLauncher::new(dir.path(), &[], &[]);
    let began = Instant::now();
    let reports = std::cell::Cell::new(0);
    let last_report = std::cell::Cell::new(began);
    let mut progress = || {
        reports.set(reports.get() + 1);
        last_report.set(Instant::now());
    };
    // The wait ends as a watchdog would end it: when there has been no progress for a while.
    let mut has_hung = || {
        assert!(began.elapsed() < DEADLINE);
        if reports.get() == 10 {
            File::create(dir.path().join("enough")).unwrap();
        }
        dir.path().join("ready").exists() && last_report.get().elapsed() > Duration::from_millis(200)
    };
    let server = Server::start(shell(&script), &launcher, &dir.path().join("log"), &mut has_hung, &mut progress);
    server.unwrap().stop().unwrap();
}

#[test]
fn a_server_that_dies_as_it_starts_is_explained_by_its_log() {
    let dir = TempDir::new().unwrap();
    let error = start(&dir, "echo starting; echo '[emerg] no port' >&2; seq 20; exit 3").err().unwrap();
    assert_eq!(
        error.to_string(),
        "the server failed to start; the server exited with status 3; \
         its log ends: [emerg] no port / 13 / 14 / 15 / 16 / 17 / 18 / 19 / 20"
    );
}

#[test]
fn a_program_that_is_missing_is_named() {
    let dir = TempDir::new().unwrap();
    let program = ServerProgram { path: dir.path().join("absent"), ..shell("") };
    let launcher = ServerLauncher::new(dir.path(), &[], &[]);
    let error = Server::start(program, &launcher, &dir.path().join("log"), &mut || true, &mut || {}).err().unwrap();
    assert_eq!(error.to_string(), format!("cannot start {}/absent", dir.path().display()));
}

#[test]
fn a_server_that_does_not_end_cleanly_fails_to_stop() {
    let dir = TempDir::new().unwrap();
    let server = start(&dir, &SERVE.replace("exit 0", "echo disk full; exit 1")).unwrap();
    let said = server.stop().unwrap_err().to_string();
    assert!(
        said.starts_with("the server failed to shut down; ") && said.ends_with("its log ends: disk full"),
        "{said}"
    );
}

#[test]
fn only_the_server_gets_its_environment_and_no_program_gets_what_is_cleared() {
    let dir = TempDir::new().unwrap();
    let launcher = ServerLauncher::new(dir.path(), &[("WORKERS".into(), "4".into())], &["PAT"]);
    let server = start_with(&launcher, dir.path(), SERVE).unwrap();
    let view = server.inspect().unwrap().principals.remove(0);
    assert_eq!((view.variable("WORKERS"), view.variable("PATH")), (Some("4"), None));
    server.stop().unwrap();
    let of_tool = String::from_utf8(launcher.command("/usr/bin/env".as_ref()).output().unwrap().stdout).unwrap();
    assert!(!of_tool.lines().any(|line| line.starts_with("WORKERS=") || line.starts_with("PATH=")));
}

#[test]
fn nobody_reaches_what_the_server_needs_in_a_closed_home_and_nothing_else() {
    if !can(nix::unistd::geteuid().is_root(), "root") {
        return;
    }
    let home = TempDir::new().unwrap();
    std::fs::set_permissions(&home, PermissionsExt::from_mode(0o700)).unwrap();
    let dir = home.path().join("site");
    std::fs::create_dir(&dir).unwrap();
    File::create(home.path().join("diary")).unwrap();
    let mut launcher = ServerLauncher::new(&dir, &[], &[]);
    launcher.drop_root(vec![dir.clone()]).unwrap();
    let server = start_with(&launcher, &dir, &format!("ls {} >seen; {SERVE}", home.path().display())).unwrap();
    assert_ne!(dir.join("seen").metadata().unwrap().uid(), 0);
    assert_eq!(std::fs::read_to_string(dir.join("seen")).unwrap(), "site\n");
    server.stop().unwrap();
}
