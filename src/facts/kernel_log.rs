//! The messages that the kernel logs while an experiment runs.

use std::fs::File;
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::stack::disk_of;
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

/// A block device's name, without the number of a partition.
static DEVICE: LazyLock<Regex> = LazyLock::new(|| {
    let names = r"\b(loop\d+|(?:s|v|xv)d[a-z]{1,2}|nvme\d+n\d+|dm-\d+|md\d+|nbd\d+|zram\d+|mmcblk\d+|rbd\d+)p?\d*\b";
    Regex::new(names).expect("the pattern is valid")
});
/// A message that names a process, an overlay or a container's network interface.
static OF_OTHERS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:traps: )?\S+ ?[\[(]\d+[\])]|^overlayfs:|\bveth|\bport \d+\(|ADDRCONF|: renamed from ")
        .expect("the pattern is valid")
});

/// Whether a message can concern work on `devices`, which are directories in sysfs. One that names no device or process
/// may concern anything on the machine.
pub fn concerns(message: &Message, devices: &[PathBuf]) -> bool {
    let named = Vec::from_iter(DEVICE.captures_iter(&message.text).filter_map(|groups| groups.get(1)));
    let is_ours = named.iter().any(|name| devices.iter().any(|device| disk_of(device).ends_with(name.as_str())));
    is_ours || named.is_empty() && !OF_OTHERS.is_match(&message.text)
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
    fn a_message_about_another_device_or_process_does_not_concern_the_work() {
        let is_kept = |text: &str| {
            let message = Message { in_setup: false, level: 4, text: text.into() };
            concerns(&message, &["/sys/block/loop1".into(), "/sys/block/sda".into()])
        };
        let ours =
            ["XFS (loop1): Mounting", "EXT4-fs error (device sda2): bad", "CPU0: Core temperature above threshold"];
        assert!(ours.into_iter().all(is_kept));
        let others =
            ["XFS (loop12): Mounting", "app[77]: segfault at 0", "docker0: port 1(veth3) entered blocking state"];
        assert!(!others.into_iter().any(is_kept));
    }

    #[test]
    fn only_the_kernels_own_messages_are_kept() {
        let kept =
            parse("4,912,5140900,-;XFS (loop0): DAX unsupported; turning it off\n SUBSYSTEM=block\n", true).unwrap();
        assert_eq!((kept.level, kept.text.as_str()), (4, "XFS (loop0): DAX unsupported; turning it off"));
        assert_eq!(parse("30,913,5140901,-;systemd[1]: Started backup --password x\n", false), None);
        assert_eq!(parse("5,914,5140902,-;audit: type=1327 proctitle=6D7973716C\n", false), None);
    }
}
