//! The psync engine: one pread or pwrite at a time.

use std::os::unix::fs::FileExt;

use anyhow::Result;
use memmap2::MmapMut;

use super::files::DataFiles;
use super::pattern::Pattern;
use super::request::{KINDS, READ, WRITE};
use crate::workload::content;
use crate::workload::{Lane, Meter};

pub struct Psync {
    files: DataFiles,
    pattern: Pattern,
    incoming: MmapMut,
    outgoing: MmapMut,
}

impl Psync {
    pub fn new(files: DataFiles, pattern: Pattern) -> Result<Self> {
        let (incoming, outgoing) = content::buffers(files.layout.block as usize, pattern.read_share)?;
        Ok(Self { files, pattern, incoming, outgoing })
    }
}

impl Lane for Psync {
    fn kinds(&self) -> &'static [&'static str] {
        KINDS
    }

    fn run(&mut self, meter: &mut Meter) -> Result<()> {
        let (incoming, outgoing) = (&mut self.incoming[..], &mut self.outgoing[..]);
        loop {
            let request = self.pattern.next();
            let file = &self.files.handles[request.file];
            if request.write {
                content::stamp(outgoing, request.file, request.offset);
                self.files.check(request, file.write_at(outgoing, request.offset), outgoing)?;
                meter.lap(WRITE, outgoing.len());
            } else {
                self.files.check(request, file.read_at(incoming, request.offset), incoming)?;
                meter.lap(READ, incoming.len());
            }
            if self.pattern.has_chores() {
                self.pattern.do_chores(&self.files, meter)?;
            }
            if !meter.is_running() {
                return Ok(());
            }
        }
    }
}
