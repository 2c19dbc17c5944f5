//! What PostgreSQL 15 sent, message by message.
//!
//! The table is `t (id int PRIMARY KEY, c text)`.

/// The acceptance of a login.
pub const LOGIN: &[&[u8]] = &[
    b"R\0\0\0\x08\0\0\0\0",
    b"S\0\0\0\x16application_name\0\0",
    b"S\0\0\0\x19client_encoding\0UTF8\0",
    b"S\0\0\0\x17DateStyle\0ISO, MDY\0",
    b"S\0\0\0&default_transaction_read_only\0off\0",
    b"S\0\0\0\x17in_hot_standby\0off\0",
    b"S\0\0\0\x19integer_datetimes\0on\0",
    b"S\0\0\0\x1bIntervalStyle\0postgres\0",
    b"S\0\0\0\x14is_superuser\0on\0",
    b"S\0\0\0\x19server_encoding\0UTF8\0",
    b"S\0\0\x002server_version\x0015.18 (Debian 15.18-0+deb12u1)\0",
    b"S\0\0\0\x1dsession_authorization\0me\0",
    b"S\0\0\0#standard_conforming_strings\0on\0",
    b"S\0\0\0\x15TimeZone\0Etc/UTC\0",
    b"K\0\0\0\x0c\0\0Kh%B{\xb8",
    b"Z\0\0\0\x05I",
];
/// A request for a password hashed with MD5.
pub const MD5: &[&[u8]] = &[b"R\0\0\0\x0c\0\0\0\x05E\xcbb\x81"];
/// A request to log in by SCRAM, and its challenge.
pub const SCRAM: &[&[u8]] = &[
    b"R\0\0\0\x17\0\0\0\x0aSCRAM-SHA-256\0\0",
    b"R\0\0\0L\0\0\0\x0br=abcdefghVKRahlsTi8H/T36yQNfmnsKt,s=UBN4kzwXUc4AfM6mI2cYzQ==,i=4096",
];
/// The refusal of a login.
pub const DENIED: &[&[u8]] = &[
    b"R\0\0\0\x08\0\0\0\0",
    b"E\0\0\0bSFATAL\0VFATAL\0C28000\0Mrole \"absent\" does not exist\0Fmiscinit.c\0L768\0RInitializeSessionUser\
      Id\0\0",
];
/// `INSERT INTO t VALUES (1, 'one'), (2, NULL), (3, '')`
pub const INSERT: &[&[u8]] = &[b"C\0\0\0\x0fINSERT 0 3\0", b"Z\0\0\0\x05I"];
/// `SELECT id, c FROM t`
pub const ROWS: &[&[u8]] = &[
    b"T\0\0\0/\0\x02id\0\0\0@\0\0\x01\0\0\0\x17\0\x04\xff\xff\xff\xff\0\0c\0\0\0@\0\0\x02\0\0\0\x19\xff\xff\xff\
      \xff\xff\xff\0\0",
    b"D\0\0\0\x12\0\x02\0\0\0\x011\0\0\0\x03one",
    b"D\0\0\0\x0f\0\x02\0\0\0\x012\xff\xff\xff\xff",
    b"D\0\0\0\x0f\0\x02\0\0\0\x013\0\0\0\0",
    b"C\0\0\0\x0dSELECT 3\0",
    b"Z\0\0\0\x05I",
];
/// `BEGIN; UPDATE t SET c = 'x'; SELECT 1 a; DELETE FROM t WHERE id = 1`
pub const SEVERAL: &[&[u8]] = &[
    b"C\0\0\0\x0aBEGIN\0",
    b"C\0\0\0\x0dUPDATE 3\0",
    b"T\0\0\0\x1a\0\x01a\0\0\0\0\0\0\0\0\0\0\x17\0\x04\xff\xff\xff\xff\0\0",
    b"D\0\0\0\x0b\0\x01\0\0\0\x011",
    b"C\0\0\0\x0dSELECT 1\0",
    b"C\0\0\0\x0dDELETE 1\0",
    b"Z\0\0\0\x05T",
];
/// `DROP TABLE IF EXISTS absent`
pub const NOTICE: &[&[u8]] = &[
    b"N\0\0\0qSNOTICE\0VNOTICE\0C00000\0Mtable \"absent\" does not exist, skipping\0Ftablecmds.c\0L1310\0RDropEr\
      rorMsgNonExistent\0\0",
    b"C\0\0\0\x0fDROP TABLE\0",
    b"Z\0\0\0\x05I",
];
/// A query with no statement.
pub const EMPTY: &[&[u8]] = &[b"I\0\0\0\x04", b"Z\0\0\0\x05I"];
/// The preparation of `SELECT id, c FROM t WHERE id <= 2`.
pub const PARSE: &[&[u8]] = &[b"1\0\0\0\x04", b"Z\0\0\0\x05I"];
/// The execution of `PARSE`.
pub const EXECUTE: &[&[u8]] = &[
    b"2\0\0\0\x04",
    b"D\0\0\0\x12\0\x02\0\0\0\x011\0\0\0\x03one",
    b"D\0\0\0\x0f\0\x02\0\0\0\x012\xff\xff\xff\xff",
    b"C\0\0\0\x0dSELECT 2\0",
    b"Z\0\0\0\x05I",
];
/// `SELECT * FROM absent`
pub const NO_TABLE: &[&[u8]] = &[
    b"E\0\0\0iSERROR\0VERROR\0C42P01\0Mrelation \"absent\" does not exist\0P15\0Fparse_relation.c\0L1392\0Rparse\
      rOpenTable\0\0",
    b"Z\0\0\0\x05I",
];
/// `SELECT 1 / (2 - id) a FROM t`, which fails at its second row.
pub const LATE_ERROR: &[&[u8]] = &[
    b"T\0\0\0\x1a\0\x01a\0\0\0\0\0\0\0\0\0\0\x17\0\x04\xff\xff\xff\xff\0\0",
    b"D\0\0\0\x0b\0\x01\0\0\0\x011",
    b"E\0\0\0ASERROR\0VERROR\0C22012\0Mdivision by zero\0Fint.c\0L869\0Rint4div\0\0",
    b"Z\0\0\0\x05I",
];
/// `SELECT FROM t FOR UPDATE NOWAIT`, while another transaction has the rows locked.
pub const LOCKED: &[&[u8]] = &[
    b"T\0\0\0\x06\0\0",
    b"E\0\0\0iSERROR\0VERROR\0C55P03\0Mcould not obtain lock on row in relation \"t\"\0Fheapam.c\0L4937\0Rheap_l\
      ock_tuple\0\0",
    b"Z\0\0\0\x05I",
];
/// `COPY t FROM stdin`, which the client failed with the reason `no`.
pub const COPY: &[&[u8]] = &[
    b"G\0\0\0\x0b\0\0\x02\0\0\0\0",
    b"E\0\0\0iSERROR\0VERROR\0C57014\0MCOPY from stdin failed: no\0WCOPY t, line 1\0Fcopyfromparse.c\0L315\0RCop\
      yGetData\0\0",
    b"Z\0\0\0\x05I",
];
/// `SELECT pg_terminate_backend(pg_backend_pid()) a`
pub const TERMINATED: &[&[u8]] = &[
    b"T\0\0\0\x1a\0\x01a\0\0\0\0\0\0\0\0\0\0\x10\0\x01\xff\xff\xff\xff\0\0",
    b"D\0\0\0\x0b\0\x01\0\0\0\x01t",
    b"E\0\0\0tSFATAL\0VFATAL\0C57P01\0Mterminating connection due to administrator command\0Fpostgres.c\0L3211\0\
      RProcessInterrupts\0\0",
];
