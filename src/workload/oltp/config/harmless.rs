//! Which of a production file's settings a private server may have. It must never write to a live archive, run the file's
//! commands or join a cluster, so a setting is kept only if its value is a number, a switch or plain words.

use crate::plan::Keys;
use crate::text::is_among;
use crate::workload::oltp::keys::ENGINE;
use crate::workload::oltp::variables::bare;

/// A setting whose name starts so is about other machines, other users or the server's process, whatever its value.
const STARTS: &str = "wsrep group_replication rpl_semi_sync replicate_ report_ master_ source_ primary_ archive_ restore_ \
    recovery_ synchronous_standby ssl tls_ require_secure mysqlx admin_ extra_port bonjour feedback server_audit audit_ \
    init_ daemonize chroot bootstrap initialize grant_tables networking syslog log_error unix_socket krb_ file_key_ \
    aws_ hashicorp keyring encrypt_ innodb_encrypt aria_encrypt s3_ spider relay_log_index log_bin_index";
/// These options of MariaDB and MySQL are no variables, so nothing could prove them.
const UNPROVABLE: &str = "symbolic_links host_cache console character_set_client_handshake memlock slave_start \
    replica_start binlog_do_db binlog_ignore_db performance_schema_instrument safe_user_create";
/// With one of these words in its name, a setting's words name a place, a program or a secret.
const WORDS: &str = "file files dir directory directories path home command host hostname address addresses socket \
    conninfo url uri server password passphrase secret key token destination provider library libraries load basename \
    relay tablespace tablespaces user tmpdir filename networks tc isam ddl queries";
/// These settings have one of those words, and are harmless.
const EXCEPTIONS: &str = "character_set_server collation_server innodb_file_format password_encryption";
/// These libraries come with PostgreSQL, and only watch the server.
const LIBRARIES: &str = "pg_stat_statements auto_explain pg_prewarm";
const PRELOADED: &str = "shared_preload_libraries";

fn is_number_or_switch(value: &str) -> bool {
    let number = value.trim_end_matches(|c: char| c.is_ascii_alphabetic() || c == ' ');
    let has_unit = value.len() - number.len() <= " min".len();
    number.parse::<f64>().is_ok() && has_unit || value.is_empty() || is_among(value, "on off true false yes no")
}

fn is_harmless(name: &str, value: &str) -> bool {
    let name = bare(name);
    let is_plain =
        value == super::mysql::EMPTY || value.chars().all(|c| c.is_ascii_alphanumeric() || "_,=+- ".contains(c));
    let names_place = name.split(['_', '.']).any(|word| is_among(word, WORDS)) && !is_among(name, EXCEPTIONS);
    let is_refused = STARTS.split(' ').any(|start| name.starts_with(start))
        || is_among(name, UNPROVABLE)
        || name.starts_with("performance_schema_consumer")
        || name.split(['_', '.']).any(|word| word == "port");
    let is_secret = ["password", "passphrase", "secret", "token"].iter().any(|end| name.ends_with(end));
    !is_refused && !is_secret && (is_number_or_switch(value) && !name.ends_with("_command") || is_plain && !names_place)
}

/// The names of the plugins in a list such as `ha_rocksdb.so;name=file.so`.
fn plugins(list: &str) -> impl Iterator<Item = &str> {
    list.split([';', '='])
        .filter_map(|plugin| Some(plugin.rsplit('/').next()?.trim_start_matches("ha_").trim_end_matches(".so")))
}

/// Gives the settings to keep, and the names of the others. `loaded` has each list of plugins that the file loads.
pub fn sort_out(all: Vec<(String, String)>, loaded: &[String], keys: &Keys) -> (Vec<(String, String)>, Vec<String>) {
    let preloaded =
        all.iter().filter(|(name, _)| name == PRELOADED).flat_map(|(_, list)| list.split(',').map(str::trim));
    let (libraries, strangers): (Vec<String>, Vec<String>) =
        preloaded.map(str::to_owned).partition(|own| is_among(own, LIBRARIES));
    // A server does not start with the options of a plugin that it lacks. abperf loads the one of `engine` itself.
    let absent = Vec::from_iter(
        loaded
            .iter()
            .flat_map(|list| plugins(list))
            .chain(["rocksdb"])
            .filter(|own| !own.is_empty() && !own.eq_ignore_ascii_case(keys.text(ENGINE))),
    );
    let mut kept = Vec::new();
    let mut left_out =
        Vec::from_iter(strangers.iter().filter(|own| !own.is_empty()).map(|_| format!("some of {PRELOADED}")));
    for (name, value) in all {
        let lacks_code =
            absent.iter().any(|plugin| bare(&name).starts_with(plugin) || value.eq_ignore_ascii_case(plugin))
                || name.split_once('.').is_some_and(|(library, _)| libraries.iter().all(|own| own != library));
        if name == PRELOADED {
            kept.extend((!libraries.is_empty()).then(|| (name, libraries.join(","))));
        } else if name == "log_bin" && !value.is_empty() {
            // Any value is the name of the log's files, and turns the log on.
            left_out.push("the path of log_bin".into());
            kept.push((name, String::new()));
        } else if is_harmless(&name, &value) && !lacks_code {
            kept.push((name, value));
        } else {
            left_out.push(name);
        }
    }
    (kept, left_out)
}
