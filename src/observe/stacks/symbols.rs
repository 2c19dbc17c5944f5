//! What the files of a profile say about an address: its functions, its source line, and the way to its caller.

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use blazesym::symbolize::source::{Elf, Kernel, Source};
use blazesym::symbolize::{Input, Symbolizer};
use object::{Object, ObjectSegment};

use super::debug_files;
use super::unwind::{Step, Tables};
use crate::record::Stack;

/// The names of one address.
#[derive(Clone)]
pub struct Named {
    /// The frames, of which the first is the innermost of the functions that were inlined there.
    pub frames: Vec<String>,
    pub line: Option<String>,
}

struct CodeFile {
    /// The file that has the symbols, which may be this one itself.
    symbols: PathBuf,
    /// The build id, while a server could still be asked for the symbols.
    lacking: Option<String>,
    /// Each segment's place in the file, and its address.
    segments: Vec<(Range<u64>, u64)>,
    tables: Option<Tables>,
    steps: HashMap<u64, Option<Step>>,
    names: HashMap<u64, Named>,
}

impl CodeFile {
    fn of(path: &str) -> Option<Self> {
        let cache = object::ReadCache::new(std::fs::File::open(path).ok()?);
        let file = object::File::parse(&cache).ok()?;
        let id = debug_files::build_id(path.as_ref()).filter(|_| !file.has_debug_symbols());
        let separate = id.as_deref().and_then(debug_files::on_this_machine);
        let place = |(start, size): (u64, u64)| start..start.saturating_add(size);
        Some(Self {
            lacking: id.filter(|_| separate.is_none()),
            symbols: separate.unwrap_or(path.into()),
            segments: file.segments().map(|own| (place(own.file_range()), own.address())).collect(),
            tables: Tables::of(&file),
            steps: HashMap::new(),
            names: HashMap::new(),
        })
    }

    fn address(&self, offset: u64) -> Option<u64> {
        let (range, address) = self.segments.iter().find(|(range, _)| range.contains(&offset))?;
        address.checked_add(offset - range.start)
    }
}

/// The names of addresses, which are kept for a whole experiment because reading the kernel's symbols takes a while.
pub struct Symbols {
    symbolizer: Symbolizer,
    files: HashMap<Arc<str>, Option<CodeFile>>,
    of_kernel: HashMap<u64, Named>,
}

impl Default for Symbols {
    fn default() -> Self {
        let symbolizer = Symbolizer::builder().enable_auto_reload(false).build();
        Self { symbolizer, files: HashMap::new(), of_kernel: HashMap::new() }
    }
}

fn file_at<'a>(files: &'a mut HashMap<Arc<str>, Option<CodeFile>>, path: &Arc<str>) -> Option<&'a mut CodeFile> {
    files.entry(Arc::clone(path)).or_insert_with(|| CodeFile::of(path)).as_mut()
}

/// `file` is what the frames call the source.
fn look_up(symbolizer: &Symbolizer, file: &str, source: &Source, input: Input<u64>) -> Named {
    let Some(symbol) = symbolizer.symbolize_single(source, input).ok().and_then(|found| found.into_sym()) else {
        return Named { frames: vec![file.into()], line: None };
    };
    let names = symbol.inlined.iter().rev().map(|own| &own.name).chain([&symbol.name]);
    let place = symbol.inlined.last().map_or(symbol.code_info.as_deref(), |own| own.code_info.as_ref());
    let line = place.and_then(|own| Some(format!("{}:{}", base_name(own.file.to_str()?), own.line?)));
    Named { frames: names.map(|name| format!("{file}`{}", original(name))).collect(), line }
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl Symbols {
    pub fn in_kernel(&mut self, address: u64) -> Named {
        let ask = || {
            let kernel = Kernel { vmlinux: blazesym::MaybeDefault::None, kaslr_offset: Some(0), ..Kernel::default() };
            look_up(&self.symbolizer, Stack::KERNEL, &Source::Kernel(kernel), Input::AbsAddr(address))
        };
        self.of_kernel.entry(address).or_insert_with(ask).clone()
    }

    pub fn in_file(&mut self, path: &Arc<str>, offset: u64) -> Named {
        let found = file_at(&mut self.files, path).and_then(|file| Some((file.address(offset)?, file)));
        let Some((address, file)) = found else { return Named { frames: vec![base_name(path).into()], line: None } };
        let source = || Source::Elf(Elf::new(&file.symbols));
        let ask = || look_up(&self.symbolizer, base_name(path), &source(), Input::VirtOffset(address));
        file.names.entry(address).or_insert_with(ask).clone()
    }

    pub fn step(&mut self, path: &Arc<str>, offset: u64) -> Option<Step> {
        let Some(file) = file_at(&mut self.files, path) else { return Some(Step::BY_FRAME_POINTER) };
        let address = file.address(offset)?;
        let tables = &file.tables;
        *file
            .steps
            .entry(address)
            .or_insert_with(|| tables.as_ref().map_or(Some(Step::BY_FRAME_POINTER), |own| own.step(address)))
    }

    /// Asks the user's debuginfod servers, once, for the symbols of a file that lacks them.
    pub fn download(&mut self, path: &Arc<str>) {
        if let Some(file) = file_at(&mut self.files, path)
            && let Some(symbols) = file.lacking.take().and_then(|id| debug_files::download(&id))
        {
            file.symbols = symbols;
            file.names.clear();
        }
    }
}

/// A compiler's copy of a function, such as `f.isra.0`, is that function. Other dots are part of a name, as in Go.
fn original(name: &str) -> &str {
    // glibc's debugging information has its internal aliases.
    let name = name.strip_prefix("__GI_").unwrap_or(name);
    const COPIES: [&str; 8] = ["isra", "part", "constprop", "cold", "lto_priv", "llvm", "localalias", "__uniq"];
    let is_suffix = |word: &str| COPIES.contains(&word) || word.chars().all(|c| c.is_ascii_digit());
    let starts_copy = |dot: &usize| name[dot + 1..].split('.').all(is_suffix);
    &name[..name.match_indices('.').map(|(dot, _)| dot).find(starts_copy).unwrap_or(name.len())]
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_copy_has_its_functions_name() {
        let names = ["f.isra.0.cold", "f.llvm.123", "example.org/m/b.hot", "main.(*T).part.func1"];
        assert_eq!(names.map(super::original), ["f", "f", names[2], names[3]]);
    }
}
