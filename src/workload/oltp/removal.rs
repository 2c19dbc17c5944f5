//! Drops abperf's schema from an existing server, from another process if this one is killed.

use std::path::Path;

use anyhow::{Result, ensure};

use super::keys::{REPLICATE, URL};
use super::{existing, instance};
use crate::database::Address;
use crate::journal::Change;
use crate::plan::Keys;

/// The hidden command that drops a schema from somebody's server.
pub const DROP_ROLE: &str = "__drop-schema";
/// The variable that gives that command the server's address.
const DROP_URL: &str = "ABPERF_URL";
/// This variable is set if the schema was kept from the server's replicas, and so its removal must be too.
const DROP_UNLOGGED: &str = "ABPERF_UNLOGGED";

/// The entry for the journal, if loading `template` makes a schema on an existing server.
pub fn change(keys: &Keys, template: &Path) -> Option<Change> {
    let schema = keys.has(URL).then(|| instance::schema_for(template))?;
    let passwords =
        ["MYSQL_PWD", "PGPASSWORD"].into_iter().filter_map(|name| Some((name.into(), std::env::var(name).ok()?)));
    let mut environment: Vec<_> = passwords.chain([(DROP_URL.into(), keys.text(URL).into())]).collect();
    if !keys.is_on(REPLICATE) {
        environment.push((DROP_UNLOGGED.into(), "1".into()));
    }
    Some(Change::Elsewhere {
        what: format!("schema {schema}"),
        dir: std::env::current_dir().ok()?.into(),
        arguments: vec![DROP_ROLE.into(), schema],
        environment,
    })
}

pub fn drop_schema(schema: &str) -> Result<()> {
    let address = Address::parse(&std::env::var(DROP_URL)?)?;
    ensure!(
        schema.starts_with("abperf_") && schema.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'),
        "{schema} is not abperf's"
    );
    let mut admin = existing::connect(&address)?;
    if std::env::var_os(DROP_UNLOGGED).is_some() {
        for statement in existing::unlogged(admin.as_mut(), address.dialect)? {
            admin.query(&statement)?;
        }
    }
    instance::drop_schema(admin.as_mut(), address.dialect, schema)
}
