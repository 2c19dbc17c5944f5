//! What MariaDB 10.11 sent, packet by packet, to a client with abperf's capabilities.
//!
//! The table is `t (id INT PRIMARY KEY, c TEXT)`.

/// The greeting, and the acceptance of a login.
pub const LOGIN: &[&[u8]] = &[
    b"d\0\0\0\x0a5.5.5-10.11.19-MariaDB-0+deb12u1\0\x03\0\0\x006L]o5YC!\0\xfe\xf7\x08\x02\0\xff\x81\x15\0\0\0\0\
      \0\0\x1d\0\0\0y`Ui3\x5cZ.s|50\0mysql_native_password\0",
    b"\x07\0\0\x02\0\0\0\x02\0\0\0",
];
/// The greeting, and a request to log in by another method.
pub const SWITCH_TO_ED25519: &[&[u8]] = &[
    b"d\0\0\0\x0a5.5.5-10.11.19-MariaDB-0+deb12u1\0\x05\0\0\0<0v'ZsR!\0\xfe\xf7\x08\x02\0\xff\x81\x15\0\0\0\0\0\
      \0\x1d\0\0\0L=-gANBBdO?,\0mysql_native_password\0",
    b"0\0\0\x02\xfeclient_ed25519\0\xb7\x12v\xf7@\x7f_\xb5H\x19P;\x12\xd3\x12\x81\xd6*S\xbb\xed\xb1-\xb3\x9e-.j\
      \x1e\x14\x02\xe5",
];
/// The greeting, and the refusal of a login.
pub const DENIED: &[&[u8]] = &[
    b"d\0\0\0\x0a5.5.5-10.11.19-MariaDB-0+deb12u1\0\x06\0\0\0NA=NN|H1\0\xfe\xf7\x08\x02\0\xff\x81\x15\0\0\0\0\0\
      \0\x1d\0\0\0YQf0ZUy%I!f^\0mysql_native_password\0",
    b"J\0\0\x02\xff\x15\x04#28000Access denied for user 'nobody1'@'localhost' (using password: NO)",
];
/// `INSERT INTO t VALUES (1, 'one'), (2, NULL), (3, '')`
pub const INSERT: &[&[u8]] = &[b".\0\0\x01\0\x03\0\x02\0\0\0&Records: 3  Duplicates: 0  Warnings: 0"];
/// `SELECT id, c FROM t`
pub const ROWS: &[&[u8]] = &[
    b"\x02\0\0\x01\x02\x01",
    b"\x1d\0\0\x02\x03def\x01d\x01t\x01t\x02id\x02id\x0c?\0\x0b\0\0\0\x03\x03P\0\0\0",
    b"\x1b\0\0\x03\x03def\x01d\x01t\x01t\x01c\x01c\x0c-\0\xfc\xff\x03\0\xfc\x10\0\0\0\0",
    b"\x05\0\0\x04\xfe\0\0\x22\0",
    b"\x06\0\0\x05\x011\x03one",
    b"\x03\0\0\x06\x012\xfb",
    b"\x03\0\0\x07\x013\0",
    b"\x05\0\0\x08\xfe\0\0\x22\0",
];
/// `SELECT id FROM t WHERE id = 9`
pub const NO_ROWS: &[&[u8]] = &[
    b"\x02\0\0\x01\x01\x01",
    b"\x1d\0\0\x02\x03def\x01d\x01t\x01t\x02id\x02id\x0c?\0\x0b\0\0\0\x03\x03P\0\0\0",
    b"\x05\0\0\x03\xfe\0\0\x02\0",
    b"\x05\0\0\x04\xfe\0\0\x02\0",
];
/// A call of a procedure that is `SELECT 1 a; SELECT 2 b; UPDATE t SET c = id`.
pub const CALL: &[&[u8]] = &[
    b"\x02\0\0\x01\x01\x01",
    b"\x17\0\0\x02\x03def\0\0\0\x01a\0\x0c?\0\x01\0\0\0\x03\x81\0\0\0\0",
    b"\x05\0\0\x03\xfe\0\0\x0a\0",
    b"\x02\0\0\x04\x011",
    b"\x05\0\0\x05\xfe\0\0\x0a\0",
    b"\x02\0\0\x06\x01\x01",
    b"\x17\0\0\x07\x03def\0\0\0\x01b\0\x0c?\0\x01\0\0\0\x03\x81\0\0\0\0",
    b"\x05\0\0\x08\xfe\0\0\x0a\0",
    b"\x02\0\0\x09\x012",
    b"\x05\0\0\x0a\xfe\0\0\x0a\0",
    b"\x07\0\0\x0b\0\x03\0\x22\0\0\0",
];
/// `BEGIN`
pub const BEGIN: &[&[u8]] = &[b"\x07\0\0\x01\0\0\0\x03\0\0\0"];
/// `SELECT * FROM absent`
pub const NO_TABLE: &[&[u8]] = &[b"'\0\0\x01\xffz\x04#42S02Table 'd.absent' doesn't exist"];
/// `SELECT (SELECT id FROM t u WHERE u.id <= t.id) a FROM t`, which fails at its second row.
pub const LATE_ERROR: &[&[u8]] = &[
    b"\x02\0\0\x01\x01\x01",
    b"\x17\0\0\x02\x03def\0\0\0\x01a\0\x0c?\0\x0b\0\0\0\x03\x80\0\0\0\0",
    b"\x05\0\0\x03\xfe\0\0\x22\0",
    b"\x02\0\0\x04\x011",
    b")\0\0\x05\xff\xda\x04#21000Subquery returns more than 1 row",
];
/// An update of rows that another transaction has locked.
pub const LOCK_TIMEOUT: &[&[u8]] =
    &[b"?\0\0\x01\xff\xb5\x04#HY000Lock wait timeout exceeded; try restarting transaction"];
/// The preparation of `SELECT id, c FROM t WHERE id <= ?`.
pub const PREPARE: &[&[u8]] = &[
    b"\x0c\0\0\x01\0\x01\0\0\0\x02\0\x01\0\0\0\0",
    b"\x17\0\0\x02\x03def\0\0\0\x01?\0\x0c?\0\0\0\0\0\x06\x80\0\0\0\0",
    b"\x05\0\0\x03\xfe\0\0\x02\0",
    b"\x1d\0\0\x04\x03def\x01d\x01t\x01t\x02id\x02id\x0c?\0\x0b\0\0\0\x03\x03P\0\0\0",
    b"\x1b\0\0\x05\x03def\x01d\x01t\x01t\x01c\x01c\x0c-\0\xfc\xff\x03\0\xfc\x10\0\0\0\0",
    b"\x05\0\0\x06\xfe\0\0\x02\0",
];
/// The execution of `PREPARE` with the argument 2.
pub const EXECUTE_CACHED: &[&[u8]] = &[
    b"\x02\0\0\x01\x02\0",
    b"\x05\0\0\x02\xfe\0\0\x02\0",
    b"\x0a\0\0\x03\0\0\x01\0\0\0\x03one",
    b"\x06\0\0\x04\0\x08\x02\0\0\0",
    b"\x05\0\0\x05\xfe\0\0\x02\0",
];
/// The execution of `PREPARE` for a client that does not cache columns, as MySQL always answers.
pub const EXECUTE: &[&[u8]] = &[
    b"\x01\0\0\x01\x02",
    b"\x1d\0\0\x02\x03def\x01d\x01t\x01t\x02id\x02id\x0c?\0\x0b\0\0\0\x03\x03P\0\0\0",
    b"\x1b\0\0\x03\x03def\x01d\x01t\x01t\x01c\x01c\x0c-\0\xfc\xff\x03\0\xfc\x10\0\0\0\0",
    b"\x05\0\0\x04\xfe\0\0\x02\0",
    b"\x0a\0\0\x05\0\0\x01\0\0\0\x03one",
    b"\x06\0\0\x06\0\x08\x02\0\0\0",
    b"\x05\0\0\x07\xfe\0\0\x02\0",
];
