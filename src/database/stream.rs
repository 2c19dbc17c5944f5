//! A connection's bytes: a socket, perhaps under TLS, and what has been read from it.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustls::pki_types::ServerName;
use rustls::{ClientConnection, StreamOwned};

use super::buffer::Buffer;
use super::{Address, Endpoint, tls};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const LOGIN_TIMEOUT: Duration = Duration::from_secs(20);

enum Socket {
    Unix(UnixStream),
    Tcp(TcpStream),
    Tls(Box<StreamOwned<ClientConnection, TcpStream>>),
}

pub struct Stream {
    socket: Socket,
    pub input: Buffer,
}

fn connect_tcp(host: &str, port: u16, timeout: Duration) -> io::Result<TcpStream> {
    let mut attempts = (host, port).to_socket_addrs()?.map(|address| TcpStream::connect_timeout(&address, timeout));
    let first = attempts.next().unwrap_or(Err(ErrorKind::NotFound.into()));
    let socket = first.or_else(|error| attempts.flatten().next().ok_or(error))?;
    socket.set_nodelay(true)?;
    Ok(socket)
}

impl Stream {
    pub fn connect(address: &Address) -> Result<Self> {
        let timeout = address.timeout.unwrap_or(CONNECT_TIMEOUT);
        let socket = match &address.endpoint {
            Endpoint::Path(path) => Socket::Unix(
                UnixStream::connect(path).with_context(|| format!("cannot connect to {}", path.display()))?,
            ),
            Endpoint::Tcp(host, port) => Socket::Tcp(
                connect_tcp(host, *port, timeout).with_context(|| format!("cannot connect to {host}, port {port}"))?,
            ),
        };
        let stream = Self { socket, input: Buffer::new() };
        stream.set_timeout(Some(address.timeout.unwrap_or(LOGIN_TIMEOUT))).map(|()| stream)
    }

    /// Once a client has logged in, it is the worker that decides when a server has hung.
    pub fn set_timeout(&self, timeout: Option<Duration>) -> Result<()> {
        Ok(match &self.socket {
            Socket::Unix(socket) => socket.set_read_timeout(timeout),
            Socket::Tcp(socket) => socket.set_read_timeout(timeout),
            Socket::Tls(stream) => stream.sock.set_read_timeout(timeout),
        }?)
    }

    /// Starts TLS, and checks the server's certificate.
    pub fn secure(&mut self, address: &Address) -> Result<()> {
        ensure!(self.input.unread().is_empty(), "the server sent data before TLS began");
        let (Socket::Tcp(socket), Endpoint::Tcp(host, _)) = (&self.socket, &address.endpoint) else {
            bail!("TLS needs TCP")
        };
        let mut socket = socket.try_clone()?;
        let mut session = ClientConnection::new(tls::config(address)?, ServerName::try_from(host.clone())?)?;
        let advice = if address.authority.is_some() && address.checks_name {
            "TLS failed; sslrootcert must hold the certificate's issuer, and sslmode=verify-ca leaves its name unchecked"
        } else {
            "TLS failed; sslrootcert=FILE names the authority to trust"
        };
        while session.is_handshaking() {
            session.complete_io(&mut socket).context(advice)?;
        }
        session.set_buffer_limit(None);
        self.socket = Socket::Tls(Box::new(StreamOwned::new(session, socket)));
        Ok(())
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        match &mut self.socket {
            Socket::Unix(socket) => socket.write_all(bytes),
            Socket::Tcp(socket) => socket.write_all(bytes),
            Socket::Tls(stream) => stream.write_all(bytes).and_then(|()| stream.flush()),
        }
        .context("cannot write to the server")
    }

    /// Reads what has come, waiting if nothing has. It also empties the buffer of TLS, which a poll would not see.
    pub fn fill(&mut self) -> Result<()> {
        loop {
            let space = self.input.space();
            let read = match &mut self.socket {
                Socket::Unix(socket) => socket.read(space),
                Socket::Tcp(socket) => socket.read(space),
                Socket::Tls(stream) => stream.read(space),
            };
            match read {
                Ok(0) => bail!("the server closed the connection"),
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) if error.kind() == ErrorKind::WouldBlock => bail!("the server does not answer"),
                read => self.input.filled(read.context("cannot read from the server")?),
            }
            if !matches!(&self.socket, Socket::Tls(stream) if !stream.conn.wants_read()) {
                return Ok(());
            }
        }
    }

    pub fn socket(&self) -> BorrowedFd<'_> {
        match &self.socket {
            Socket::Unix(socket) => socket.as_fd(),
            Socket::Tcp(socket) => socket.as_fd(),
            Socket::Tls(stream) => stream.sock.as_fd(),
        }
    }
}
