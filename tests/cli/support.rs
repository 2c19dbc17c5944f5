//! A private place to run abperf, and ways to see what it left there.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

pub use crate::skip::can;

pub const ABPERF: &str = env!("CARGO_BIN_EXE_abperf");
/// Trials just long enough to do something.
pub const BRIEF: &str = "--set trial=10ms --set warmup=1ms";
pub const AS_NOBODY: &str = "setpriv --reuid nobody --regid nogroup --clear-groups";

pub fn is_root() -> bool {
    can(nix::unistd::geteuid().is_root(), "root")
}

pub fn has(program: &str) -> bool {
    let found = Command::new("sh").args(["-c", "command -v \"$0\"", program]).output().unwrap().status.success();
    can(found, program)
}

/// Where Debian keeps PostgreSQL's programs; empty if it is not installed.
pub fn postgres_programs() -> String {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    versions.map(|version| format!("{}/bin", version.path().display())).max().unwrap_or_default()
}

pub fn has_postgres() -> bool {
    can(Path::new(&postgres_programs()).join("initdb").exists(), "PostgreSQL")
}

/// Debian's cloud kernel, which `.ci/run` unpacks. Where there is none, an installed one that can be read.
pub fn guest_kernel() -> Option<String> {
    let places = [concat!(env!("CARGO_MANIFEST_DIR"), "/target/guest/boot"), "/boot"];
    let files =
        places.into_iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path().display().to_string());
    let kernel = files.into_iter().find(|path| path.contains("/vmlinuz-") && fs::File::open(path).is_ok());
    let is_there = has("qemu-system-x86_64") && can(kernel.is_some(), "a kernel image");
    kernel.filter(|_| is_there)
}

/// Waits until a condition `holds`. A check that is slow is repeated less often, to leave the CPUs to what is awaited.
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    loop {
        let checked = Instant::now();
        if holds() {
            return;
        }
        assert!(started.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        std::thread::sleep((checked.elapsed() * 4).clamp(Duration::from_millis(10), Duration::from_millis(100)));
    }
}

pub fn signal(pid: i32, signal: Signal) {
    let _ = kill(Pid::from_raw(pid), signal);
}

/// A working directory, with `data` in it for workloads and `state` for the journal.
pub struct Place {
    dir: tempfile::TempDir,
    /// The process that keeps this place's own namespaces alive, if it has any.
    keeper: Option<Child>,
}

impl Drop for Place {
    fn drop(&mut self) {
        // After a failed test, nothing may go on running.
        self.processes().iter().for_each(|(pid, _)| signal(*pid, Signal::SIGTERM));
        if let Some(keeper) = &mut self.keeper {
            keeper.kill().and_then(|()| keeper.wait()).unwrap();
        }
    }
}

pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Place {
    pub fn new() -> Self {
        Self::under("/var/tmp")
    }

    /// With mounts, network sysctls and a machine-wide lock of its own. It needs root.
    pub fn isolated() -> Self {
        let mut place = Self::new();
        let keep = "mount -t tmpfs none /run/lock && echo && exec cat";
        let mut command = Command::new("unshare");
        let keeper = command.args(["--mount", "--net", "sh", "-c", keep]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let keeper = place.keeper.insert(keeper.spawn().unwrap());
        std::io::Read::read_exact(keeper.stdout.as_mut().unwrap(), &mut [0]).unwrap();
        place
    }

    /// Attaches a new file to a loop device, which `script` finds in `$DISK` and which goes when it ends.
    pub fn with_disk(&self, size: &str, losetup: &str, script: &str) -> Ran {
        let attach = format!("truncate -s {size} image; DISK=$(losetup -f --show {losetup} image)");
        self.sh(&format!(
            "set -e; {attach}; trap 'umount -l $DISK 2>/dev/null || true; losetup -d $DISK' EXIT\n{script}"
        ))
    }

    /// Runs `script` with `data` on an ext4 filesystem with direct I/O.
    pub fn with_ext4(&self, script: &str) -> Ran {
        self.with_disk(
            "3g",
            "--direct-io=on",
            &format!("mkfs.ext4 -q $DISK; mount $DISK data; rmdir data/lost+found\n{script}"),
        )
    }

    /// On tmpfs, where `fileio` and `metadata` are sliced.
    pub fn in_memory() -> Self {
        Self::under("/dev/shm")
    }

    fn under(parent: impl AsRef<Path>) -> Self {
        let place = Self { dir: tempfile::tempdir_in(parent).unwrap(), keeper: None };
        fs::set_permissions(place.path(""), fs::Permissions::from_mode(0o755)).unwrap();
        fs::create_dir(place.path("data")).unwrap();
        place
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// A shell script in which `abperf` is the binary under test.
    pub fn script(&self, script: &str) -> Command {
        let path = format!("{}:{}", Path::new(ABPERF).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut command = Command::new("env");
        // The tests themselves may run under nohup.
        command.arg("--default-signal");
        if let Some(keeper) = &self.keeper {
            command
                .args(["nsenter", "--mount", "--net", "--target", &keeper.id().to_string(), "env", "-C"])
                .arg(self.path(""));
        }
        command.args(["sh", "-c", script]).current_dir(self.path("")).env("PATH", path);
        command.env("ABPERF_STATE_DIR", self.path("state")).stdin(Stdio::null());
        command
    }

    pub fn sh(&self, script: &str) -> Ran {
        Ran::from(self.script(script).output().unwrap())
    }

    /// Runs `abperf run` for its JSON report, and checks that it ends with `status` and cleans up.
    pub fn run(&self, status: i32, arguments: &str) -> Value {
        let report = self.sh(&format!("abperf run {arguments} --format json")).expect(status).json();
        self.assert_clean();
        report
    }

    /// Starts `abperf run`, saving to `results`, with its report in `report.json`.
    pub fn start(&self, arguments: &str) -> Child {
        self.script(&format!("exec abperf run {arguments} -o results --format json >report.json 2>errors"))
            .spawn()
            .unwrap()
    }

    pub fn saved_rounds(&self) -> u64 {
        let report = self.sh("abperf report results --format json").stdout;
        serde_json::from_str::<Value>(&report).map_or(0, |report| report["cells"][0]["rounds"].as_u64().unwrap())
    }

    /// The id and name of every living process that was started from here.
    pub fn processes(&self) -> Vec<(i32, String)> {
        let state = self.path("state").into_os_string();
        let ours = procfs::process::all_processes().unwrap().flatten().filter(|process| {
            process
                .environ()
                .is_ok_and(|environment| environment.get(std::ffi::OsStr::new("ABPERF_STATE_DIR")) == Some(&state))
        });
        ours.filter_map(|process| Some((process.pid, process.stat().ok()?.comm))).collect()
    }

    pub fn wait_for_process(&self, name: &str) -> i32 {
        let mut found = None;
        eventually(&format!("{name} runs"), || {
            found = self.processes().into_iter().find(|(_, own)| own == name);
            found.is_some()
        });
        found.unwrap().0
    }

    pub fn list(&self, name: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(name)).into_iter().flatten().flatten();
        let mut names: Vec<String> = entries.map(|entry| entry.file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub fn leftovers(&self) -> Vec<String> {
        let journals = self.list("state").into_iter().filter(|name| name.ends_with(".journal"));
        let scratch = self.list("").into_iter().filter(|name| name.starts_with("abperf-scratch"));
        let processes = self.processes().into_iter().map(|(_, name)| name);
        // A loop device's file has no name by then, but the kernel remembers where it was.
        let backing = fs::read_dir("/sys/block")
            .unwrap()
            .flatten()
            .filter_map(|disk| fs::read_to_string(disk.path().join("loop/backing_file")).ok());
        let loops =
            backing.filter(|file| file.contains("abperf-scratch") && Path::new(file).starts_with(self.dir.path()));
        self.list("data").into_iter().chain(journals).chain(scratch).chain(processes).chain(loops).collect()
    }

    pub fn assert_clean(&self) {
        assert_eq!(self.leftovers(), [""; 0]);
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code().unwrap_or(-1), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub fn expect(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}{}", self.stdout, self.stderr);
        self
    }

    /// Checks that it said `text`, however its lines were wrapped.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let said = format!("{} {}", self.stdout, self.stderr).split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(said.contains(text), "expected `{text}` in:\n{}{}", self.stdout, self.stderr);
        self
    }

    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The first of a watch's totals whose `field` is `value`.
    #[track_caller]
    pub fn total(&self, field: &str, value: &str) -> Value {
        let found = self.json_lines().into_iter().find(|row| row["total"] == true && row[field] == value);
        found.unwrap_or_else(|| panic!("no total has {field} {value} in:\n{}{}", self.stdout, self.stderr))
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

pub fn primaries(report: &Value) -> impl Iterator<Item = &Value> {
    report["comparisons"].as_array().unwrap().iter().filter(|own| own["primary"] == true)
}

/// How many operations of one kind a variant timed in a cell.
pub fn count(report: &Value, cell: usize, variant: usize, operation: &str) -> u64 {
    let latencies = report["cells"][cell]["variants"][variant]["latencies"].as_array().unwrap();
    latencies
        .iter()
        .find(|latency| latency["operation"] == operation)
        .map_or(0, |latency| latency["count"].as_u64().unwrap())
}

/// Whether a variant has a value of one metric in the first cell.
pub fn has_metric(report: &Value, variant: usize, name: &str) -> bool {
    let metrics = report["cells"][0]["variants"][variant]["metrics"].as_array().unwrap();
    metrics.iter().any(|own| own["metric"] == name && !own["mean"].is_null())
}

/// A variant's mean of one metric in the first cell.
pub fn mean(report: &Value, variant: usize, name: &str) -> f64 {
    let metrics = report["cells"][0]["variants"][variant]["metrics"].as_array().unwrap();
    metrics.iter().find(|metric| metric["metric"] == name).unwrap()["mean"].as_f64().unwrap()
}

#[track_caller]
pub fn assert_holds(value: &Value, text: &str) {
    assert!(value.to_string().contains(text), "expected `{text}` in {value}");
}

/// The difference named `fact` in a report, or null.
pub fn difference<'a>(report: &'a Value, fact: &str) -> &'a Value {
    report["differences"].as_array().unwrap().iter().find(|own| own["fact"] == fact).unwrap_or(&Value::Null)
}

/// Checks that the first comparison is invalid, for a reason that holds `text`.
#[track_caller]
pub fn assert_invalid(report: &Value, text: &str) {
    let first = &report["comparisons"][0];
    assert!(first["verdict"] == "invalid" && first["ratio"].is_null(), "{first}");
    assert_holds(&first["reasons"], text);
}

/// What was proved for one variant of the first cell.
pub fn proved(report: &Value, variant: usize) -> &Value {
    &report["cells"][0]["variants"][variant]["proved"]
}
