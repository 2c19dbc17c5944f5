//! Opens a private server to clients on other machines: on one address, and to one password that nobody sees.

use std::net::{IpAddr, SocketAddr, TcpListener};

use anyhow::{Context, Result};

use super::DataDirectory;
use crate::database::{Connection, Dialect};

/// The accounts that an installation makes have no password, and must work only through the socket.
const RULES: &str = "local all all trust\nhost all abperf all md5\n";
const DROP_OPEN_ACCOUNTS: &str = "DROP USER IF EXISTS root@'127.0.0.1', root@'::1';\n";

pub struct Network {
    address: SocketAddr,
    dialect: Dialect,
    password: String,
}

impl Network {
    /// Picks a free port on `address` and a password. Also returns the options that the server must start with.
    pub fn prepare(address: IpAddr, dialect: Dialect, data: &DataDirectory) -> Result<(Self, Vec<(String, String)>)> {
        let free = TcpListener::bind((address, 0)).and_then(|listener| listener.local_addr());
        let free = free.with_context(|| {
            format!("the server cannot listen on {address}; name this machine's address with listen")
        })?;
        let host = address.to_string();
        let port = free.port().to_string();
        let options = if dialect == Dialect::Postgres {
            std::fs::write(data.path.join("pg_hba.conf"), RULES)?;
            vec![("listen_addresses", host), ("port", port)]
        } else {
            let file = data.path.join("init.sql");
            std::fs::write(&file, DROP_OPEN_ACCOUNTS)?;
            std::fs::set_permissions(&file, std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
            let own = [
                ("skip_networking", "0".into()),
                ("skip_name_resolve", "1".into()),
                ("init_file", file.display().to_string()),
            ];
            own.into_iter().chain([("bind_address", host), ("port", port)]).collect()
        };
        let network = Self { address: free, dialect, password: format!("{:032x}", rand::random::<u128>()) };
        Ok((network, options.into_iter().map(|(name, value)| (name.into(), value)).collect()))
    }

    /// Makes the account, and returns its URL.
    pub fn admit(&self, admin: &mut dyn Connection) -> Result<String> {
        let Self { address, password, .. } = self;
        if self.dialect == Dialect::Postgres {
            admin.query(&format!("ALTER ROLE abperf PASSWORD '{password}'"))?;
            return Ok(format!("postgres://abperf:{password}@{address}/postgres"));
        }
        admin.query(&format!("CREATE USER abperf IDENTIFIED BY '{password}'"))?;
        admin.query("GRANT ALL ON sbtest.* TO abperf")?;
        Ok(format!("mysql://abperf:{password}@{address}"))
    }
}
