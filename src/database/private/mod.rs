//! A private database server: its own data directory, its own socket, and no network.

mod data_directory;
mod install;
mod network;
mod redo_log;

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::Path;

use anyhow::Result;

pub use data_directory::DataDirectory;
pub use install::Install;
pub use network::Network;

use super::{Address, Dialect, Refusal};
use crate::server::Server;

pub struct PrivateServer {
    pub server: Server,
    pub address: Address,
    /// A socket's path may have only 107 bytes, so the socket is reached through the data directory's descriptor.
    _data: File,
}

impl PrivateServer {
    /// Starts a server on `data`, and waits until it takes connections.
    pub fn start(
        install: &Install,
        data: &DataDirectory,
        options: &[(String, String)],
        progress: &mut dyn FnMut(),
    ) -> Result<Self> {
        let handle = File::open(&data.path)?;
        let socket = Path::new("/proc/self/fd").join(handle.as_raw_fd().to_string()).join(install.socket(options));
        let address = Address::local(install.dialect(), socket);
        let program = install.program(&data.path, options);
        let log = data.path.with_file_name("server.log");
        let server = Server::start(program, &data.launcher, &log, &mut || address.connect().is_ok(), progress)?;
        if install.dialect() == Dialect::Postgres {
            release_segment(&data.path);
        }
        Ok(Self { server, address, _data: handle })
    }

    /// Adds the end of the server's log to an error, unless the server was well enough to answer.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        if error.is::<Refusal>() { error } else { self.server.explain(error) }
    }
}

/// PostgreSQL's System V segment would outlive a kill. Once marked for removal, it goes with its last user.
#[allow(unsafe_code)]
fn release_segment(data: &Path) {
    let text = fs::read_to_string(data.join("postmaster.pid")).unwrap_or_default();
    let id = text.lines().nth(6).and_then(|line| line.split_whitespace().nth(1)?.parse().ok());
    let creator = text.lines().next().and_then(|line| line.parse().ok());
    let segments = <procfs::SharedMemorySegments as procfs::Current>::current().map(|all| all.0).unwrap_or_default();
    if let Some(segment) = segments.iter().find(|segment| Some(segment.shmid) == id && Some(segment.cpid) == creator) {
        // SAFETY: this command reads and writes no memory.
        unsafe { nix::libc::shmctl(segment.shmid as i32, nix::libc::IPC_RMID, std::ptr::null_mut()) };
    }
}
