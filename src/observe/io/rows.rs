//! The `io` observer's rows, and the six lines of a table that show each filesystem.

use serde::Serialize;

use crate::observe::probe::LostRow;
use crate::observe::sample::Scale::{Kib, One};
use crate::observe::sample::{Column, Field, Row, Sample, SamplePart, each_row, largest};

#[derive(Serialize)]
#[serde(tag = "kind", rename = "filesystem")]
pub struct FilesystemRow {
    pub mount: Option<String>,
    pub filesystem: Option<String>,
    pub device: String,
    #[serde(flatten)]
    pub process: Option<ByProcess>,
    #[serde(flatten)]
    pub file: Option<ByFile>,
    pub sequential_reads: u64,
    pub sequential_read_bytes: u64,
    pub sequential_writes: u64,
    pub sequential_write_bytes: u64,
    pub random_reads: u64,
    pub random_read_bytes: u64,
    pub random_writes: u64,
    pub random_write_bytes: u64,
    pub page_reads: Option<u64>,
    pub page_read_bytes: Option<u64>,
    pub page_writes: Option<u64>,
    pub page_write_bytes: Option<u64>,
    pub lookups: u64,
    pub directory_reads: u64,
    pub attribute_calls: u64,
    pub creates: u64,
    pub removes: u64,
    pub renames: u64,
}

#[derive(Serialize)]
pub struct ByProcess {
    pub pid: Option<u32>,
    pub command: String,
}

/// Both fields are unknown for calls that are of no one file.
#[derive(Serialize)]
pub struct ByFile {
    pub file: Option<String>,
    pub inode: Option<u64>,
}

/// The reads and writes of one pattern of access.
#[derive(Clone, Copy)]
pub struct Transfers {
    pub pattern: &'static str,
    pub reads: Option<u64>,
    pub writes: Option<u64>,
    read_bytes: Option<u64>,
    write_bytes: Option<u64>,
}

impl FilesystemRow {
    pub fn transfers(&self) -> [Transfers; 3] {
        [
            Transfers {
                pattern: "sequential",
                reads: Some(self.sequential_reads),
                writes: Some(self.sequential_writes),
                read_bytes: Some(self.sequential_read_bytes),
                write_bytes: Some(self.sequential_write_bytes),
            },
            Transfers {
                pattern: "random",
                reads: Some(self.random_reads),
                writes: Some(self.random_writes),
                read_bytes: Some(self.random_read_bytes),
                write_bytes: Some(self.random_write_bytes),
            },
            Transfers {
                pattern: "page",
                reads: self.page_reads,
                writes: self.page_writes,
                read_bytes: self.page_read_bytes,
                write_bytes: self.page_write_bytes,
            },
        ]
    }

    /// The calls on names, each with what people call it.
    pub fn calls(&self) -> [(&'static str, u64); 6] {
        [
            ("lookups", self.lookups),
            ("directory reads", self.directory_reads),
            ("attribute calls", self.attribute_calls),
            ("creates", self.creates),
            ("removes", self.removes),
            ("renames", self.renames),
        ]
    }

    /// The mount, and then the process and the file if the filesystem is split by them.
    fn places(&self) -> Vec<String> {
        let mut places = vec![self.mount.clone().unwrap_or_else(|| format!("device {}", self.device))];
        if let Some(ByProcess { pid, command }) = &self.process {
            places.push(format!("{command} {}", pid.map(|pid| pid.to_string()).unwrap_or_default()));
        }
        if let Some(ByFile { file: Some(name), .. }) = &self.file {
            places.push(name.clone());
        }
        places
    }

    /// Three lists stand side by side: the places, the transfers with their total, and the calls.
    fn lines(&self) -> Vec<FilesystemLine> {
        let patterns = self.transfers();
        let sum = |amount: fn(&Transfers) -> Option<u64>| Some(patterns.iter().filter_map(amount).sum());
        let total = Transfers {
            pattern: "total",
            reads: sum(|own| own.reads),
            writes: sum(|own| own.writes),
            read_bytes: sum(|own| own.read_bytes),
            write_bytes: sum(|own| own.write_bytes),
        };
        let mut transfers = patterns.into_iter().chain([total]);
        let mut places = self.places().into_iter();
        let line = |(call, calls)| FilesystemLine {
            place: places.next().unwrap_or_default(),
            transfers: transfers.next(),
            call,
            calls,
        };
        self.calls().map(line).into()
    }
}

struct FilesystemLine {
    place: String,
    transfers: Option<Transfers>,
    call: &'static str,
    calls: u64,
}

impl FilesystemLine {
    const COLUMNS: &[Column<Self>] = &[
        Column::text("where", |line: &Self| line.place.as_str().into()),
        Column::text("", |line: &Self| line.or_blank(|own| own.pattern)),
        Column::rate("rd/s", One, |line: &Self| line.or_blank(|own| own.reads)).width(9).decimals(1),
        Column::rate("wr/s", One, |line: &Self| line.or_blank(|own| own.writes)).width(9).decimals(1),
        Column::rate("rdKB/s", Kib, |line: &Self| line.or_blank(|own| own.read_bytes)).width(9),
        Column::rate("wrKB/s", Kib, |line: &Self| line.or_blank(|own| own.write_bytes)).width(9),
        Column::text(" calls", |line: &Self| Field::Text(format!(" {}", line.call))),
        Column::rate("per s", One, |line: &Self| line.calls.into()).width(8).decimals(1),
    ];

    /// A field of the line's transfers, or a blank on the lines that have none.
    fn or_blank<T: Into<Field>>(&self, field: fn(Transfers) -> T) -> Field {
        self.transfers.map_or("".into(), |own| field(own).into())
    }
}

#[derive(Serialize)]
#[serde(tag = "kind", rename = "note")]
pub struct NoteRow {
    pub text: &'static str,
}

pub struct IoSample {
    /// The busiest come first.
    pub filesystems: Vec<FilesystemRow>,
    pub lost: Option<LostRow>,
    pub note: Option<NoteRow>,
}

impl Sample for IoSample {
    fn rows(&self) -> Vec<&dyn Row> {
        each_row(&self.filesystems).chain(each_row(&self.lost)).chain(each_row(&self.note)).collect()
    }

    fn parts(&self, is_total: bool) -> Vec<SamplePart<'_>> {
        let lines: Vec<_> = largest(&self.filesystems, is_total).iter().flat_map(FilesystemRow::lines).collect();
        let mut parts = vec![SamplePart::table(FilesystemLine::COLUMNS, &lines)];
        parts.extend(self.lost.map(LostRow::remark));
        if is_total && let Some(note) = &self.note {
            parts.push(SamplePart::Remark(note.text.into()));
        }
        parts
    }
}
