//! Where a database is, and how to log in.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;

use super::Dialect;

#[derive(Clone, Debug, PartialEq)]
pub enum Endpoint {
    /// A unix socket, or SQLite's file.
    Path(PathBuf),
    Tcp(String, u16),
}

/// It has no `Debug`, which would print the password.
#[derive(Clone)]
pub struct Address {
    pub dialect: Dialect,
    pub endpoint: Endpoint,
    pub(super) user: String,
    pub(super) password: String,
    pub(super) database: Option<String>,
    /// What PostgreSQL shows as the client's name.
    pub(super) application: String,
    /// How long connecting may take, and then each step of logging in, if not as long as usual.
    pub(super) timeout: Option<Duration>,
    pub(super) wants_tls: bool,
    /// The certificates to trust, in place of the system's.
    pub(super) authority: Option<PathBuf>,
    /// Whether a certificate from `authority` must name the host. One from the system's authorities always must.
    pub(super) checks_name: bool,
    pub(super) tls: Arc<std::sync::OnceLock<Arc<rustls::ClientConfig>>>,
}

impl Address {
    pub fn local(dialect: Dialect, path: PathBuf) -> Self {
        let (user, database) =
            if dialect == Dialect::Postgres { ("abperf", Some("postgres".into())) } else { ("root", None) };
        let (password, wants_tls, authority, tls) = Default::default();
        Self {
            dialect,
            endpoint: Endpoint::Path(path),
            user: user.into(),
            password,
            database,
            application: "abperf".into(),
            timeout: None,
            wants_tls,
            authority,
            checks_name: true,
            tls,
        }
    }

    /// No error quotes the URL, since one that is malformed could hide its password from the scrubbing.
    pub fn parse(url: &str) -> Result<Self> {
        let form = "write it as mysql://USER:PASSWORD@HOST:PORT or postgres://USER:PASSWORD@HOST:PORT/DATABASE";
        let (scheme, rest) = url.split_once("://").context(form)?;
        let (dialect, usual_port, variable) = match scheme {
            "mysql" | "mariadb" => (Dialect::Mysql, 3306, "MYSQL_PWD"),
            "postgres" | "postgresql" => (Dialect::Postgres, 5432, "PGPASSWORD"),
            _ => bail!(form),
        };
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (place, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (host, port) = place.rsplit_once(':').filter(|_| !place.ends_with(']')).unzip();
        let mut port = port.map_or(Ok(usual_port), str::parse).ok().context("its port is not a number")?;
        let mut host = decode(host.unwrap_or(place).trim_matches(['[', ']']));
        let (user, password) =
            login.split_once(':').map_or((login, None), |(user, password)| (user, Some(decode(password))));

        let mut address = Self {
            user: decode(user),
            password: password.or(std::env::var(variable).ok()).unwrap_or_default(),
            database: Some(decode(database)).filter(|name| !name.is_empty()),
            ..Self::local(dialect, PathBuf::new())
        };
        for (name, value) in
            query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=').unwrap_or((pair, "")))
        {
            match (name.replace(['-', '_'], "").to_lowercase().as_str(), decode(value)) {
                ("host" | "socket", value) => host = value,
                ("port", value) => port = value.parse().ok().context("its port is not a number")?,
                ("user", value) => address.user = value,
                ("password", value) => address.password = value,
                ("applicationname", value) => address.application = value,
                ("connecttimeout", value) => {
                    let seconds: u32 = value.parse().ok().context("its connect_timeout is not a number of seconds")?;
                    address.timeout = (seconds > 0).then(|| Duration::from_secs(seconds.into()));
                }
                ("sslrootcert" | "sslca", value) => (address.wants_tls, address.authority) = (true, Some(value.into())),
                ("sslmode", value) => {
                    let mode = value.to_lowercase().replace('_', "-");
                    address.checks_name = mode != "verify-ca";
                    address.wants_tls = match mode.as_str() {
                        "disable" | "disabled" => false,
                        mode if mode.starts_with("require") || mode.starts_with("verify") => true,
                        _ => bail!(
                            "sslmode is disable, verify-ca or verify-full: a measurement must know whether it has TLS"
                        ),
                    }
                }
                _ => bail!(
                    "its options are host, socket, port, user, password, application_name, connect_timeout, sslmode and sslrootcert"
                ),
            }
        }
        if address.user.is_empty() {
            address.user = nix::unistd::User::from_uid(nix::unistd::geteuid())?.context("it needs a user")?.name;
        }
        address.endpoint = match (host.starts_with('/'), dialect) {
            (true, Dialect::Postgres) => Endpoint::Path(format!("{host}/.s.PGSQL.{port}").into()),
            (true, _) => Endpoint::Path(host.into()),
            (false, _) => Endpoint::Tcp(if host.is_empty() { "localhost".into() } else { host }, port),
        };
        ensure!(!address.wants_tls || matches!(address.endpoint, Endpoint::Tcp(..)), "TLS needs a host, not a socket");
        Ok(address)
    }

    /// Whether the password could be sent as it is.
    pub(super) fn is_private(&self) -> bool {
        self.wants_tls || matches!(self.endpoint, Endpoint::Path(_))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn urls_read_as_the_servers_own_clients_read_them() {
        let address = Address::parse("postgresql://me:p%40ss:w@rd@[::1]:6000/shop?sslmode=verify-full").unwrap();
        assert_eq!((address.user.as_str(), address.password.as_str(), address.wants_tls), ("me", "p@ss:w@rd", true));
        assert_eq!((address.endpoint, address.database), (Endpoint::Tcp("::1".into(), 6000), Some("shop".into())));
        let endpoint = |url| Address::parse(url).unwrap().endpoint;
        assert_eq!(endpoint("postgres://me@/db?host=/run/pg&port=7"), Endpoint::Path("/run/pg/.s.PGSQL.7".into()));
        assert_eq!(endpoint("mariadb://me@localhost/?socket=/run/m.sock"), Endpoint::Path("/run/m.sock".into()));
        assert_eq!(endpoint("mysql://me@db"), Endpoint::Tcp("db".into(), 3306));
        let address = Address::parse("postgres://me@db/shop?application_name=my%20app&connect_timeout=5").unwrap();
        assert_eq!((address.application.as_str(), address.timeout), ("my app", Some(Duration::from_secs(5))));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_error_repeats_the_password(url in "(mysql|postgres|x)(://|:)[a-z]{0,3}:hunter2[@:/?&=%a-z0-9\\[\\]é]{0,20}") {
            let said = Address::parse(&url).err().map(|error| format!("{error:#}")).unwrap_or_default();
            prop_assert!(!said.contains("hunter2"));
        }
    }
}
