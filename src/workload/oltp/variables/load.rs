//! Which variables a load needs. Any of them may shape the stored data, unless it is known not to.

/// An option with one of these in its name is also given to the program that makes the data directory.
const INITIAL: &[&str] = &[
    "page_size",
    "row_format",
    "compress",
    "file_per_table",
    "checksum",
    "block_size",
    "encrypt",
    "lower_case",
    "undo_tablespaces",
    "data_file_path",
    "encoding",
    "wal_segment_size",
];
/// Like those, a variable with one of these in its name is about how rows are stored.
const OF_STORING: &[&str] =
    &["fill", "format", "rocksdb", "storage", "table_access", "toast", "auto_vacuum", "character_set"];
/// These variables decide only how a server runs: when it syncs, what it caches and logs, and how it shares its threads out.
/// A `*` stands for the rest of a name.
const OF_RUNNING: &[&str] = &[
    // MariaDB and MySQL
    "binlog_*",
    "general_log",
    "innodb_adaptive_*",
    "innodb_buffer_pool_size",
    "innodb_doublewrite",
    "innodb_flush_*",
    "innodb_io_capacity*",
    "innodb_log_buffer_size",
    "innodb_log_file_size",
    "innodb_max_dirty_pages_*",
    "innodb_read_io_threads",
    "innodb_redo_log_capacity",
    "innodb_spin_wait_delay",
    "innodb_use_native_aio",
    "innodb_write_io_threads",
    "log_bin",
    "long_query_time",
    "max_connections",
    "performance_schema*",
    "query_cache_*",
    "read_only",
    "rocksdb_block_cache_size",
    "rocksdb_flush_log_at_trx_commit",
    "rocksdb_use_direct_*",
    "slow_query_log",
    "super_read_only",
    "sync_binlog",
    "table_open_cache*",
    "thread_*",
    "transaction_isolation",
    "transaction_read_only",
    // PostgreSQL
    "bgwriter_*",
    "checkpoint_*",
    "commit_delay",
    "commit_siblings",
    "default_transaction_*",
    "fsync",
    "full_page_writes",
    "huge_pages",
    "io_method",
    "io_workers",
    "jit*",
    "max_wal_size",
    "min_wal_size",
    "shared_buffers",
    "synchronous_commit",
    "track_io_timing",
    "wal_buffers",
    "wal_compression",
    "wal_sync_method",
    // SQLite
    "cache_size",
    "cache_spill",
    "journal_*",
    "locking_mode",
    "mmap_size",
    "query_only",
    "synchronous",
    "wal_autocheckpoint",
];
/// These variables change how a query is carried out, and so the order of the rows that the user's `schema` may copy.
const OF_QUERIES: &[&str] = &[
    "automatic_index",
    "effective_cache_size",
    "enable_*",
    "join_buffer_size",
    "optimizer_*",
    "plan_cache_mode",
    "random_page_cost",
    "sort_buffer_size",
    "work_mem",
];

fn is_among(name: &str, patterns: &[&str]) -> bool {
    patterns.iter().any(|pattern| pattern.strip_suffix('*').map_or(name == *pattern, |start| name.starts_with(start)))
}

pub fn is_initial(name: &str) -> bool {
    INITIAL.iter().any(|part| name.contains(part))
}

pub fn is_about_room(name: &str) -> bool {
    is_initial(name) || OF_STORING.iter().any(|part| name.contains(part))
}

pub fn may_shape_data(name: &str, has_schema: bool) -> bool {
    let name = super::bare(name);
    !is_among(name, OF_RUNNING) && (has_schema || !is_among(name, OF_QUERIES))
}
