//! Starts this very program on another machine, through the user's own ssh.

use std::io::{self, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSegment};

use crate::protocol::{HEARTBEAT, PING};

/// Names a build to send in place of this one: a static one, or one for another architecture.
pub const BINARY: &str = "ABPERF_BINARY";
/// The places in an ELF header that say where its sections are.
const SECTIONS: [std::ops::Range<usize>; 2] = [0x28..0x30, 0x3C..0x40];

/// Takes `$1` bytes from its input, and runs them with the other arguments once they have no name left.
/// The script is one line without quotes or `!`, which any login shell passes on as it is.
const RECEIVER: &str = "for top in $TMPDIR /var/tmp /tmp /dev/shm $HOME; do \
    dir=$(mktemp -d $top/abperf-XXXXXXXX 2>/dev/null) || continue; : >$dir/abperf; chmod 700 $dir/abperf; \
    test -x $dir/abperf && exec 3>$dir/abperf 4<$dir/abperf && rm -r $dir && break; rm -r $dir; done; \
    head -c $1 >&3 && exec 3>&- && shift && exec /proc/self/fd/4 $@";

/// A program's bytes, without its debugging information if that is most of them.
pub fn lean(mut bytes: Vec<u8>) -> Vec<u8> {
    let file = object::File::parse(&*bytes).ok().filter(object::File::is_64);
    let end =
        file.and_then(|file| file.segments().map(|segment| segment.file_range().0 + segment.file_range().1).max());
    if let Some(end) = end.map(|end| end as usize).filter(|end| (4096..bytes.len() / 2).contains(end)) {
        bytes.truncate(end);
        SECTIONS.into_iter().for_each(|field| bytes[field].fill(0));
    }
    bytes
}

/// The machines in a key's value.
pub fn hosts(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|host| !host.is_empty())
}

pub fn is_host(name: &str) -> bool {
    !name.starts_with('-') && name.chars().all(|c| c.is_alphanumeric() || "@._-:/[]%".contains(c))
}

/// Has `host`'s login shell run `command`.
pub fn ssh(host: &str, command: &str) -> Command {
    let mut ssh = Command::new("ssh");
    // A forwarding in the user's configuration would open a port.
    ssh.args(["-T", "-o", "ClearAllForwardings=yes", "--", host, command]);
    ssh
}

/// The input of abperf on the other machine. After the first write, it also carries a heartbeat whenever it is idle.
pub struct Input(Sender<Vec<u8>>);

impl Write for Input {
    fn write(&mut self, frame: &[u8]) -> io::Result<usize> {
        self.0.send(frame.into()).map(|()| frame.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Sends this program to `host` and runs it with `arguments`. Nothing may be written to its input until it has
/// greeted, since the `head` that receives the program may read ahead.
pub fn start<'a>(host: &str, arguments: impl IntoIterator<Item = &'a str>) -> Result<(Child, Input, ChildStdout)> {
    let path = std::env::var_os(BINARY).filter(|path| !path.is_empty()).unwrap_or("/proc/self/exe".into());
    let program = lean(std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?);
    ensure!(program.starts_with(b"\x7FELF"), "{BINARY} is not a program");
    let command = format!("exec sh -c '{RECEIVER}' sh {} {}", program.len(), Vec::from_iter(arguments).join(" "));
    let mut child =
        ssh(host, &command).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().context("cannot start ssh")?;
    let (frames, queue) = channel::<Vec<u8>>();
    let (mut input, output) = child.stdin.take().zip(child.stdout.take()).context("ssh has no pipes")?;
    std::thread::spawn(move || {
        input.write_all(&program).ok()?;
        drop(program);
        input.write_all(&queue.recv().ok()?).ok()?;
        loop {
            match queue.recv_timeout(HEARTBEAT) {
                Err(RecvTimeoutError::Disconnected) => return Some(()),
                frame => input.write_all(frame.as_deref().unwrap_or(PING)).ok()?,
            }
        }
    });
    Ok((child, Input(frames), output))
}

/// Suggests why ssh ended before abperf greeted from the other machine. ssh's own message is on standard error.
pub fn explain(host: &str, status: std::process::ExitStatus) -> String {
    let end = crate::journal::processes::describe_exit(status);
    match status.code() {
        Some(255) | None => format!("cannot reach {host}: ssh {end}"),
        _ => format!(
            "abperf cannot run on {host}: it {end}; if that has another C library or CPU, name a static build in {BINARY}"
        ),
    }
}
