//! Finds, in a server's program, the places where a query begins and ends.

use std::mem::offset_of;
use std::path::Path;

use anyhow::{Context, Result, bail};
use nix::libc::user_regs_struct as Registers;
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol};

/// Where a function's first and third arguments and its result are among the saved registers.
#[cfg(target_arch = "x86_64")]
const REGISTERS: [usize; 3] = [offset_of!(Registers, rdi), offset_of!(Registers, rdx), offset_of!(Registers, rax)];
#[cfg(not(target_arch = "x86_64"))]
const REGISTERS: [usize; 3] =
    [offset_of!(Registers, regs), offset_of!(Registers, regs) + 16, offset_of!(Registers, regs)];

/// The mangled names of `dispatch_command` start with these. MariaDB's takes the command first, and MySQL's third.
const DISPATCHERS: [&str; 2] = ["_Z16dispatch_command19enum_server_command", "_Z16dispatch_commandP3THD"];
const CACHE: &str = "_ZN11Query_cache21send_result_to_client";

pub struct UprobeSites {
    /// The probe's programs, each with an offset in the file. The program for a query's end is listed before the
    /// one for its beginning, so that no query is seen to begin and not to end.
    pub places: Vec<(&'static str, u64)>,
    pub command_at: u32,
    pub result_at: u32,
}

/// The name and the address of each static probe. A note has three addresses, then its provider and its name.
fn static_probes(mut notes: &[u8]) -> Vec<(String, u64)> {
    let mut probes = Vec::new();
    let length = |field: &[u8]| Some((u32::from_ne_bytes(*field.first_chunk()?) as usize).next_multiple_of(4));
    while let Some((name, size)) = length(notes).zip(notes.get(4..).and_then(length)) {
        let Some((note, rest)) = notes.get(12 + name..).and_then(|body| body.split_at_checked(size)) else { break };
        let probe = note.get(24..).and_then(|texts| texts.split(|byte| *byte == 0).nth(1)).zip(note.first_chunk());
        probes
            .extend(probe.map(|(name, address)| (String::from_utf8_lossy(name).into(), u64::from_ne_bytes(*address))));
        notes = rest;
    }
    probes
}

pub fn find(program: &Path) -> Result<UprobeSites> {
    let bytes = std::fs::read(program).context("cannot read its program")?;
    let file = object::File::parse(&*bytes)?;
    let offset = |address: u64| {
        let segment = file
            .segments()
            .find(|segment| (segment.address()..segment.address() + segment.size()).contains(&address))?;
        Some(address - segment.address() + segment.file_range().0)
    };
    let function = |start: &str| {
        // The compiler's cold parts of a function have a dot in their names.
        let is_it = |symbol: &object::Symbol| {
            symbol.is_definition() && symbol.name().is_ok_and(|name| name.starts_with(start) && !name.contains('.'))
        };
        offset(file.dynamic_symbols().chain(file.symbols()).find(is_it)?.address())
    };
    let mut hooks = UprobeSites { places: Vec::new(), command_at: 0, result_at: REGISTERS[2] as u32 };
    if let Some((which, at)) = DISPATCHERS.iter().enumerate().find_map(|(which, name)| Some((which, function(name)?))) {
        hooks.places.extend(
            function(CACHE)
                .map(|at| ("cache_answered", at))
                .into_iter()
                .chain([("end_command", at), ("begin_command", at)]),
        );
        return Ok(UprobeSites { command_at: REGISTERS[which] as u32, ..hooks });
    }
    let probes = static_probes(
        file.section_by_name(".note.stapsdt").and_then(|section| section.data().ok()).unwrap_or_default(),
    );
    for (program, names) in
        [("end", ["query__done", "query__execute__done"]), ("begin", ["query__start", "query__execute__start"])]
    {
        hooks.places.extend(
            probes
                .iter()
                .filter(|(name, _)| names.contains(&name.as_str()))
                .filter_map(|(_, address)| Some((program, offset(*address)?))),
        );
    }
    if hooks.places.is_empty() {
        bail!("it is not MariaDB or MySQL with dispatch_command exported, nor PostgreSQL built with --enable-dtrace");
    }
    Ok(hooks)
}
