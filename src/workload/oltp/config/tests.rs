//! Configuration files as administrators write them.

use proptest::prelude::*;

use super::*;

/// The `db` keys and what was left out, from the first of `files`.
fn read_files(set: &[&str], files: &[(&str, &[u8])]) -> Result<(String, String)> {
    let dir = tempfile::tempdir().unwrap();
    std::fs::create_dir(dir.path().join("more")).unwrap();
    files.iter().for_each(|(name, bytes)| std::fs::write(dir.path().join(name), bytes).unwrap());
    let mut keys = crate::plan::tests::keys("oltp", set);
    keys.set(CONFIG, Value::Path(dir.path().join(files[0].0).display().to_string()));
    read(&mut keys)?;
    Ok((
        Vec::from_iter(keys.family(DB).map(|(name, value)| format!("{name}={value}"))).join(" "),
        keys.text(LEFT_OUT).into(),
    ))
}

#[test]
fn a_my_cnf_gives_the_servers_last_settings_and_nothing_that_leads_outside() {
    let main = "\u{FEFF}# caf\u{E9}\r\n[client]\r\npassword = x\r\n[MySQLd]\r\nsort-buffer-size = 1M # why\r\nskip-log-bin\r\n\
        log_bin = /var/log/bin\r\nsql_mode = \"ANSI\"\r\noptimizer_switch=mrr=on,index_merge=on\r\nport=3306\r\nuser=mysql\r\n\
        tmpdir=tmp\r\ninit_connect='SET x=1'\r\nmax_connections=9\r\nback_log=7\r\n!includedir more\r\n[mariadb-10.4]\r\nold=1";
    let more = "[galera]\nwsrep_on=ON\nwsrep_cluster_address=gcomm://db1\nbinlog_format=row\n[server]\nsort_buffer_size=2M\n\
        optimizer_switch=mrr=off\nplugin_load_add=provider_lz4\nprovider_lz4=force\ninnodb_file_per_table\nautocommit=0";
    let files = [("my.cnf", main.as_bytes()), ("more/a.cnf", more.as_bytes()), ("more/b.bak", b"no")];
    let (kept, left_out) =
        read_files(&["server=mariadb", "db.max-connections=5", "left_out=back-log"], &files).unwrap();
    assert_eq!(
        kept,
        "binlog_format=row innodb_file_per_table= log_bin= max-connections=5 optimizer_switch=index_merge=on,mrr=off \
         sort_buffer_size=2M sql_mode=ANSI"
    );
    assert_eq!(
        left_out,
        "autocommit, back_log, init_connect, old in [mariadb-10.4], plugin_load_add, port, provider_lz4, the path of log_bin, \
         tmpdir, user, wsrep_cluster_address, wsrep_on"
    );
}

#[test]
fn a_postgresql_conf_keeps_no_archive_standby_or_strange_library() {
    let main =
        b"# caf\xE9\nWork_Mem 4MB\nrandom_page_cost=1.1#x\narchive_mode = on\narchive_command = 'true'\nssl = on\n\
        primary_conninfo = 'host=db1 password=''x'' '\nsynchronous_standby_names = 'a'\nlisten_addresses = '*'\n\
        shared_preload_libraries = 'pg_cron, auto_explain'\ncron.host = 'db1'\nauto_explain.log_analyze = on\n\
        max_files_per_process = 500\ninclude_if_exists 'absent'\ninclude_dir = 'more'";
    let files =
        [("postgresql.conf", &main[..]), ("more/a.conf", b"jit = on"), ("postgresql.auto.conf", b"jit = 'off'")];
    let (kept, left_out) = read_files(&["server=postgres"], &files).unwrap();
    assert_eq!(
        kept,
        "auto_explain.log_analyze=on jit=off max_files_per_process=500 random_page_cost=1.1 \
         shared_preload_libraries=auto_explain work_mem=4MB"
    );
    assert_eq!(
        left_out,
        "archive_command, archive_mode, cron.host, listen_addresses, primary_conninfo, some of shared_preload_libraries, ssl, \
         synchronous_standby_names"
    );
}

#[test]
fn a_bad_file_is_refused_by_its_line_which_is_not_quoted() {
    for (server, text, problem) in [
        ("server=postgres", "\na = 'hunter2", "own:2: its quote is not closed"),
        ("server=postgres", "a = b hunter2", "own:1: something follows"),
        ("server=postgres", "# a\rb = \"c\"", "own:2: a value takes single quotes"),
        ("server=postgres", "include 'own'", "includes itself"),
        ("server=postgres", "include 'absent'", "cannot read"),
        ("server=mariadb", "a = hunter2", "own:1: a setting comes before any group"),
        ("server=mysql", "[mysqld", "own:1: the group's [ is not closed"),
        ("server=sqlite", "", "say whose file it is"),
    ] {
        let error = format!("{:#}", read_files(&[server], &[("own", text.as_bytes())]).unwrap_err());
        assert!(error.contains(problem) && !error.contains("hunter2"), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..crate::seeded() })]

    #[test]
    fn no_path_or_address_is_kept_under_any_name(name in "[a-z_]{1,12}", value in "[a-z]{0,3}(/|[a-z]\\.[a-z]|:|@)[a-z0-9]{1,4}") {
        for (server, text) in [("server=postgres", format!("x{name} = '{value}'")), ("server=mariadb", format!("[mysqld]\nx{name} = {value}"))] {
            prop_assert_eq!(read_files(&[server], &[("own", text.as_bytes())]).unwrap(), (String::new(), format!("x{name}")));
        }
    }

    #[test]
    fn a_quoted_value_reads_back(value in "[ -~é]{0,12}") {
        let line = format!("a = '{}' # b", value.replace('\\', r"\\").replace('\'', "''"));
        prop_assert_eq!((postgres::SYNTAX.parse)(&line), Ok(vec![Line::Setting { name: "a".into(), value }]));
    }
}
