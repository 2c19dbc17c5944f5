//! The programs that `go test` and `cargo bench` build. Each is built once and kept, with the arguments, directory and
//! environment that its build tool would have run it with.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

use super::kind::Kind;
use super::line::{CommandLine, unquoted};
use super::{CRITERION_MARK, holds};
use crate::journal::shell::last_lines;
use crate::plan::Keys;
use crate::setting::ENV;
use crate::text::quoted;
use crate::workload::DIR;

/// The build tool runs this in place of each program, with the program and its arguments.
const KEEPER: &str = r#"set -e
kept=$(mktemp -d "${0%/*}/program-XXXXXX")
cp "$1" "$kept/"
printf '%s\0' "$(pwd -P)" "$@" >"$kept/call"
cat /proc/$$/environ >"$kept/environment"
"#;
const FAILURE: &str = "failure";

pub struct BuiltProgram {
    /// The package or target, which is the same in every checkout.
    pub name: String,
    pub line: CommandLine,
}

/// The harness whose build tool `line` runs. Behind a wrapper such as `taskset` there is none, since the wrapper would
/// not reach programs that abperf runs itself.
pub fn tool_of(line: &CommandLine) -> Option<Kind> {
    let only_prepares = |command: &String| command.starts_with("cd ") || command.starts_with("export ");
    let place = line.program().filter(|_| line.earlier.iter().all(only_prepares))?;
    let program = unquoted(&line.words[place]);
    let action = line.words[place + 1..].iter().find(|word| !word.starts_with('+'))?;
    match (program.rsplit('/').next()?, action.as_str()) {
        ("go", "test") if line.find(&["-exec", "--exec", "-c"]).is_none() => {
            line.find(&["-bench", "--bench", "-test.bench"]).map(|_| Kind::Go)
        }
        ("cargo", "bench") => Some(Kind::Criterion),
        _ => None,
    }
}

/// Builds the programs into `store`. A failure is kept there too, so that a command that is run whole can still try.
pub fn build(kind: Kind, mut line: CommandLine, keys: &Keys, store: &Path) -> Result<()> {
    let keeper = std::path::absolute(store.join("keep"))?;
    fs::write(&keeper, KEEPER)?;
    let keeper = keeper.display().to_string();
    let (action, flags) = match kind {
        // Go leaves the symbols out of a program that it is not asked to write anywhere.
        Kind::Go => ("test", vec![format!("-exec=sh {}", quoted(&keeper)), "-o=/dev/null".into()]),
        _ => ("bench", vec![format!("--config=target.'cfg(all())'.runner={}", serde_json::json!(["sh", keeper]))]),
    };
    let place = line.words.iter().position(|word| word == action).context("the command builds nothing")?;
    line.words.splice(place + 1..place + 1, flags.iter().map(|flag| quoted(flag)));
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &line.text()]).current_dir(keys.text(DIR)).envs(keys.family(ENV)).stdin(Stdio::null());
    let output = shell.output().context("cannot start /bin/sh")?;
    if !output.status.success() {
        fs::write(
            store.join(FAILURE),
            last_lines(&[output.stdout, output.stderr].concat(), false).unwrap_or_default(),
        )?;
    }
    Ok(())
}

fn read_list(file: &Path) -> Result<Vec<String>> {
    Ok(String::from_utf8_lossy(&fs::read(file)?).split_terminator('\0').map(Into::into).collect())
}

/// The programs in `store`, by name. With `only_harnesses`, cargo's other targets are left out.
pub fn programs(kind: Kind, store: &Path, only_harnesses: bool) -> Result<Vec<BuiltProgram>> {
    if let Ok(said) = fs::read_to_string(store.join(FAILURE)) {
        bail!("the benchmarks could not be built: {said}");
    }
    let mut programs = Vec::new();
    for kept in fs::read_dir(store)?.flatten().map(|entry| entry.path()).filter(|path| path.is_dir()) {
        let call = read_list(&kept.join("call"))?;
        let [dir, original, arguments @ ..] = &call[..] else { bail!("the build tool named no program") };
        let file = original.rsplit('/').next().unwrap_or(original);
        let copy = std::path::absolute(kept.join(file))?;
        if only_harnesses && kind == Kind::Criterion && !holds(&copy, &[CRITERION_MARK]) {
            continue;
        }
        let environment = read_list(&kept.join("environment"))?;
        let environment: BTreeMap<&str, &str> = environment.iter().filter_map(|entry| entry.split_once('=')).collect();
        let name = match kind {
            Kind::Go => go_package(dir.as_ref()),
            // cargo ends a program's name with a hash of its settings.
            _ => {
                let target = file.rsplit_once('-').map_or(file, |(target, _)| target);
                format!("{}/{target}", environment.get("CARGO_PKG_NAME").unwrap_or(&""))
            }
        };
        let is_added = |(name, value): &(&&str, &&str)| {
            name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') && std::env::var(name).as_deref() != Ok(value)
        };
        let added = environment.iter().filter(is_added).map(|(name, value)| format!("{name}={}", quoted(value)));
        let line = CommandLine { earlier: vec![format!("cd {} &&", quoted(dir))], words: added.collect() };
        programs.push(BuiltProgram { name, line: line.with([copy.display().to_string()]).with(arguments) });
    }
    programs.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(programs)
}

/// A package's directory within its module.
fn go_package(dir: &Path) -> String {
    let module = dir.ancestors().find(|above| above.join("go.mod").exists()).unwrap_or(dir);
    PathBuf::from(".").join(dir.strip_prefix(module).unwrap_or(dir)).components().as_path().display().to_string()
}
