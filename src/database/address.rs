//! Where a database is, and how to log in.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::Url;

use super::Dialect;

const BAD_PORT: &str = "its port is not a number";
/// The characters that stand for themselves in an address: all but the start of an escape and the options' separators.
const LITERAL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'%').remove(b'?').remove(b'&').remove(b'=');
/// A URL's path drops the parts `.` and `..`, so a database's name goes into it behind this.
const PATH_PREFIX: &str = "/_";

#[derive(Clone, Debug, PartialEq)]
pub enum Endpoint {
    /// A unix socket, or SQLite's file.
    Path(PathBuf),
    Tcp(String, u16),
}

/// An address has no `Debug`, which would print the password.
#[derive(Clone)]
pub struct Address {
    pub dialect: Dialect,
    pub endpoint: Endpoint,
    pub(super) user: String,
    pub(super) password: String,
    pub(super) database: Option<String>,
    /// What PostgreSQL shows as the client's name.
    pub(super) application: String,
    /// How long connecting may take, and then each step of logging in, if the user has set a limit.
    pub(super) timeout: Option<Duration>,
    pub(super) wants_tls: bool,
    /// The certificates to trust, in place of the system's.
    pub(super) authority: Option<PathBuf>,
    /// Whether a certificate from `authority` must name the host. A certificate from the system's authorities
    /// always must.
    pub(super) checks_name: bool,
    /// The configuration of TLS, which is made once for all the connections.
    pub(super) tls: Arc<std::sync::OnceLock<Arc<rustls::ClientConfig>>>,
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// Reads what follows an address's login as a URL.
///
/// An address may hold what a URL may not: a port with no host, a zone in an IPv6 address, and spaces, `#` or `+` that
/// mean themselves. So the host is filled in, and such characters are escaped first.
fn parse_location(scheme: &str, text: &str) -> Result<Url> {
    let escape = |text| utf8_percent_encode(text, LITERAL);
    let (authority, rest) = text.split_at(text.find(['/', '?']).unwrap_or(text.len()));
    let (host, port) = match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
        Some((host, port)) => (host, format!(":{}", escape(port.strip_prefix('+').unwrap_or(port)))),
        None => (authority, String::new()),
    };
    ensure!(port != ":", BAD_PORT);
    let host = Some(host.trim_matches(['[', ']'])).filter(|host| !host.is_empty()).unwrap_or("localhost");
    let rest = rest.strip_prefix('/').unwrap_or(rest);
    // Once everything else is escaped, only the port can be at fault.
    Url::parse(&format!("{scheme}://{}{port}{PATH_PREFIX}{}", escape(host), escape(rest))).ok().context(BAD_PORT)
}

impl Address {
    pub fn local(dialect: Dialect, path: PathBuf) -> Self {
        let (user, database) =
            if dialect == Dialect::Postgres { ("abperf", Some("postgres".into())) } else { ("root", None) };
        Self {
            dialect,
            endpoint: Endpoint::Path(path),
            user: user.into(),
            password: String::new(),
            database,
            application: "abperf".into(),
            timeout: None,
            wants_tls: false,
            authority: None,
            checks_name: true,
            tls: Arc::default(),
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
        // The login is not read as a URL's, because a password may hold `/`, `?` or `#` unescaped, and because an
        // empty password overrides the one in the environment.
        let (login, location) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (user, password) =
            login.split_once(':').map_or((login, None), |(user, password)| (user, Some(decode(password))));
        let location = parse_location(scheme, location)?;
        let mut host = decode(location.host_str().unwrap_or_default());
        let mut port = location.port().unwrap_or(usual_port);
        let database = location.path().strip_prefix(PATH_PREFIX).unwrap_or_default();

        let mut address = Self {
            user: decode(user),
            password: password.or(std::env::var(variable).ok()).unwrap_or_default(),
            database: Some(decode(database)).filter(|name| !name.is_empty()),
            ..Self::local(dialect, PathBuf::new())
        };
        for (name, value) in location.query_pairs() {
            match (name.replace(['-', '_'], "").to_lowercase().as_str(), value.into_owned()) {
                ("host" | "socket", value) => host = value,
                ("port", value) => port = value.parse().ok().context(BAD_PORT)?,
                ("user", value) => address.user = value,
                ("password", value) => address.password = value,
                ("applicationname", value) => address.application = value,
                ("connecttimeout", value) => {
                    let seconds: u32 = value.parse().ok().context("its connect_timeout is not a number of seconds")?;
                    address.timeout = (seconds > 0).then(|| Duration::from_secs(seconds.into()));
                }
                ("sslrootcert" | "sslca", value) => {
                    address.wants_tls = true;
                    address.authority = Some(value.into());
                }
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

    /// Whether a password can be sent in the clear without being overheard.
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

    #[test]
    fn a_password_may_hold_anything_unescaped() {
        for password in ["a/b?c#d", "a b+c", "@:@", "[é]\\", "100%", ""] {
            assert_eq!(Address::parse(&format!("mysql://me:{password}@db/shop")).unwrap().password, password);
        }
        assert_eq!(Address::parse("mysql://me@db?password=a+b#c/d?e=%26 ").unwrap().password, "a+b#c/d?e=& ");
    }

    #[test]
    fn hosts_and_databases_may_be_what_a_url_cannot_hold() {
        let tcp = |host: &str, port| Endpoint::Tcp(host.into(), port);
        for (location, endpoint) in [
            ("", tcp("localhost", 5432)),
            (":7/shop", tcp("localhost", 7)),
            ("[::1]", tcp("::1", 5432)),
            ("::1:7", tcp("::1", 7)),
            ("[fe80::1%25eth0]:7", tcp("fe80::1%eth0", 7)),
            ("[fe80::1%eth0]", tcp("fe80::1%eth0", 5432)),
            ("My_db.é", tcp("My_db.é", 5432)),
            ("%2Fmy dir:7", Endpoint::Path("/my dir/.s.PGSQL.7".into())),
            ("?host=/c++/#1", Endpoint::Path("/c++/#1/.s.PGSQL.5432".into())),
        ] {
            assert_eq!(Address::parse(&format!("postgres://me@{location}")).unwrap().endpoint, endpoint, "{location}");
        }
        for name in ["..", "a/../b", "c#", "my shop ", "/"] {
            assert_eq!(Address::parse(&format!("postgres://me@db/{name}")).unwrap().database.unwrap(), name);
        }
    }

    #[test]
    fn an_error_names_the_part_that_is_wrong() {
        for (url, start) in [
            ("db:5432", "write it as"),
            ("http://db", "write it as"),
            ("mysql://me:secret", BAD_PORT),
            ("mysql://me@db:", BAD_PORT),
            ("mysql://me@db:65536", BAD_PORT),
            ("mysql://me@db?port=x", BAD_PORT),
            ("mysql://me@db?sslmode=prefer", "sslmode is"),
            ("mysql://me@db?charset=utf8", "its options are"),
            ("mysql://me@?socket=/run/m.sock&ssl-mode=REQUIRED", "TLS needs a host"),
        ] {
            assert!(Address::parse(url).err().unwrap().to_string().starts_with(start), "{url}");
        }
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
