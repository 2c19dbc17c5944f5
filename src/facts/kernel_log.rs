//! The messages that the kernel logs while an experiment runs.

use std::fs::File;
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;

use crate::record::Message;

/// The most messages that are taken at a time, so that a flood cannot fill the results file.
const MOST: usize = 50;

pub struct KernelLog(Option<File>);

impl KernelLog {
    /// Starts after the last message so far.
    pub fn open() -> Self {
        let file = File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open("/dev/kmsg");
        Self(file.and_then(|mut file| file.seek(SeekFrom::End(0)).map(|_| file)).ok())
    }

    pub fn is_readable(&self) -> bool {
        self.0.is_some()
    }

    /// The messages since the last call.
    pub fn take(&mut self, in_setup: bool) -> Vec<Message> {
        let (mut messages, mut record) = (Vec::new(), [0; 8192]);
        while let Some(file) = &mut self.0 {
            match file.read(&mut record) {
                Ok(length @ 1..) if messages.len() < MOST => {
                    messages.extend(parse(&String::from_utf8_lossy(&record[..length]), in_setup));
                }
                Ok(1..) => drop(file.seek(SeekFrom::End(0))),
                // The ring overwrote messages before they were read; the next read goes on.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
                _ => break,
            }
        }
        messages
    }
}

/// Reads `priority,sequence,time,flags;text`.
fn parse(record: &str, in_setup: bool) -> Option<Message> {
    let (header, text) = record.lines().next()?.split_once(';')?;
    // A priority of 8 or more was written by a process. That, like an audit or firewall record, is
    // about other people's commands and traffic.
    let level = header.split(',').next()?.parse().ok().filter(|priority| *priority < 8)?;
    let is_others = text.starts_with("audit") || text.contains(" SRC=");
    (!is_others).then(|| Message { in_setup, level, text: text.to_owned() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_kernels_own_messages_are_kept() {
        let kept =
            parse("4,912,5140900,-;XFS (loop0): DAX unsupported; turning it off\n SUBSYSTEM=block\n", true).unwrap();
        assert_eq!((kept.level, kept.text.as_str()), (4, "XFS (loop0): DAX unsupported; turning it off"));
        assert_eq!(parse("30,913,5140901,-;systemd[1]: Started backup --password x\n", false), None);
        assert_eq!(parse("5,914,5140902,-;audit: type=1327 proctitle=6D7973716C\n", false), None);
    }
}
