//! Runs the benchmarks of Go's `testing`, Google Benchmark and criterion one by one.

mod built;
mod kind;
mod line;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::unistd::{AccessFlags, access};

use self::kind::{GO_PATTERN, Kind, criterion_program};
use self::line::{CommandLine, unquoted};
use super::keys::{CMD, LAUNCHER, TOOL};
use super::runs::Shell;
use super::served::SERVE;
use super::{Printed, RunUsage, numbers};
use crate::plan::scheduling::TRIAL;
use crate::plan::{Conflict, Key, Keys, Phase, Text};
use crate::protocol::Parts;
use crate::setting::FS;
use crate::text::quoted;
use crate::units::Metric;
use crate::workload::{DIR, Findings, Needs, Prepared, Template, TrialContext};

pub const SPLIT: Key<Option<bool>> =
    Key::overrule("split", "Whether a harness's benchmarks are run one by one, as they are by default").same_for_all();
pub const BENCHMARK: Key<Text> =
    Key::text("benchmark", "The one benchmark of a harness to run; by default each is a cell").same_for_all();

const LENGTH: Duration = Duration::from_millis(50);
/// Text that a program holds if it was built with that harness.
const CRITERION_MARK: &str = "Criterion Benchmark";
const GOOGLE_MARKS: &[&str] = &["libbenchmark.so", "libbenchmark_main.so", "[--benchmark_list_tests"];
/// Starts the line that comes before each built program's list.
const PROGRAM_MARK: &str = "abperf-program\t";
/// Stands between a built program's name and its benchmark's.
const SEPARATOR: &str = ": ";

pub struct Harness<'a> {
    keys: &'a Keys,
    kind: Kind,
    line: CommandLine,
    /// Whether the command is a build tool, and not the harness's program itself.
    is_built: bool,
}

fn holds(program: &Path, marks: &[&str]) -> bool {
    let bytes = if program.is_file() { std::fs::read(program).ok() } else { None };
    let has = |bytes: &[u8], mark: &str| memchr::memmem::find(bytes, mark.as_bytes()).is_some();
    bytes.is_some_and(|bytes| bytes.starts_with(b"\x7FELF") && marks.iter().any(|mark| has(&bytes, mark)))
}

impl<'a> Harness<'a> {
    /// The harness that a command runs, if its benchmarks are to be run one by one.
    pub fn of(keys: &'a Keys) -> Option<Self> {
        let is_declined = [SPLIT, TOOL].into_iter().any(|key| keys.switch(key) == Some(false));
        if is_declined || numbers::are_given(keys) || keys.has(LAUNCHER) || keys.has(SERVE) {
            return None;
        }
        let line = CommandLine::parse(keys.text(CMD))?;
        if let Some(kind) = built::tool_of(&line) {
            let has_store = !keys.has(FS) && access(keys.text(DIR), AccessFlags::W_OK).is_ok();
            return (has_store || keys.has(BENCHMARK)).then_some(Self { keys, kind, line, is_built: true });
        }
        // Once a benchmark is named, the program is known to be a harness, and need not be read in every trial.
        let is_marked = |place: Option<usize>, marks| {
            let Some(program) = place.map(|place| unquoted(&line.words[place])) else { return false };
            let path: PathBuf = [keys.text(DIR).into()].into_iter().chain(line.directories()).collect();
            keys.has(BENCHMARK) || program.contains('/') && holds(&path.join(program), marks)
        };
        let has_google_flag = line.words.iter().any(|word| unquoted(word).starts_with("--benchmark_"));
        let kind = if line.find(GO_PATTERN).is_some() {
            Kind::Go
        } else if is_marked(criterion_program(&line), &[CRITERION_MARK]) {
            Kind::Criterion
        } else if has_google_flag || is_marked(line.program(), GOOGLE_MARKS) {
            Kind::Google
        } else {
            return None;
        };
        Some(Self { keys, kind, line, is_built: false })
    }

    pub fn check(keys: &Keys) -> Result<(), Conflict> {
        let problem = "only a plain command that runs Go's benchmarks, Google Benchmark or criterion has one, and not \
            with split=false, tool=false, launcher, serve or numbers of your own";
        Conflict::unless(!keys.has(BENCHMARK) || Harness::of(keys).is_some(), BENCHMARK, problem)
    }

    /// The benchmark that the keys name, after the name of its program if the harness builds several.
    fn chosen(&self) -> Option<(Option<&'a str>, &'a str)> {
        let text = self.keys.given_text(BENCHMARK)?;
        let parts = text.split_once(SEPARATOR).filter(|_| self.is_built);
        Some(parts.map_or((None, text), |(program, name)| (Some(program), name)))
    }

    pub fn phase(&self) -> Option<Phase> {
        Some(Phase::new(self.chosen()?.1, Metric::time_per_operation()))
    }

    pub fn add_needs(&self, needs: &mut Needs) {
        let whole = format!("{:?}", self.keys.without(BENCHMARK));
        needs.template = self.is_built.then(|| Template { name: whole.clone(), footprint: whole.clone(), bytes: 0 });
        needs.traits.must_report |= self.keys.has(BENCHMARK);
        needs.traits.parts = match self.chosen() {
            Some((program, _)) => Parts::OneOf { whole, program: program.unwrap_or_default().into() },
            None => Parts::Listed { key: BENCHMARK.name().into(), length: LENGTH },
        };
    }

    pub fn build(self, store: &Path) -> Result<()> {
        built::build(self.kind, self.line, self.keys, store)
    }

    /// The command that runs the chosen benchmark, if there is one.
    pub fn command(&self, context: &TrialContext) -> Result<Option<String>> {
        let Some((program, name)) = self.chosen() else { return Ok(None) };
        let line = match context.template {
            Some(store) => {
                let mut programs = built::programs(self.kind, store, program.is_none())?;
                programs.retain(|own| program.is_none_or(|program| own.name == program));
                let only = programs.pop().filter(|_| programs.is_empty());
                only.context("write the benchmark as the report does, with its package and a colon before its name")?
                    .line
            }
            None => self.line.clone(),
        };
        Ok(Some(self.kind.one(line, name, self.keys.time(TRIAL).unwrap_or(LENGTH)).text()))
    }

    /// Prepares a trial that lists the benchmarks.
    pub fn lister(&self, context: &TrialContext) -> Result<Box<dyn Prepared>> {
        let Self { kind, is_built, .. } = *self;
        let text = match context.template {
            Some(store) => {
                let list = |program: built::BuiltProgram| {
                    let mark = quoted(&format!("{PROGRAM_MARK}{}", program.name));
                    format!("printf '\\n%s\\n' {mark} && ({})", kind.listing(program.line).text())
                };
                // Each program's variables would soon fill the one argument that a shell's command may take.
                let script = store.join("list");
                let commands: Vec<String> = built::programs(kind, store, true)?.into_iter().map(list).collect();
                std::fs::write(&script, commands.join(" &&\n"))?;
                format!(". {}", quoted(&std::path::absolute(script)?.display().to_string()))
            }
            None => kind.listing(self.line.clone()).text(),
        };
        let read = move |printed: &Printed, _: &RunUsage, found: &mut Findings| {
            anyhow::ensure!(printed.is_whole, "its list of benchmarks is longer than can be read");
            let of_program = |section: &str| {
                let (program, list) = section.split_once('\n').unwrap_or((section, ""));
                kind.listed(list).into_iter().map(|name| format!("{program}{SEPARATOR}{name}")).collect::<Vec<_>>()
            };
            found.parts = Some(match is_built {
                true => printed.stdout.split(PROGRAM_MARK).skip(1).flat_map(of_program).collect(),
                false => kind.listed(&printed.stdout).into_iter().map(Into::into).collect(),
            });
            Ok(())
        };
        Shell::adopting(context, text, Some(Box::new(read)))
    }
}
