//! Finds the debugging information of a stripped file: installed, kept from an earlier download, or on a debuginfod server.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use object::Object;

const INSTALLED: &str = "/usr/lib/debug/.build-id";
const MOST_SECONDS: &str = "60";

pub fn build_id(file: &Path) -> Option<String> {
    let cache = object::ReadCache::new(std::fs::File::open(file).ok()?);
    Some(object::File::parse(&cache).ok()?.build_id().ok()??.iter().map(|byte| format!("{byte:02x}")).collect())
}

/// Where gdb and perf keep the same download.
fn cached(id: &str) -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|own| !own.is_empty()).map(PathBuf::from);
    let usual =
        || Some(variable("XDG_CACHE_HOME").or(Some(variable("HOME")?.join(".cache")))?.join("debuginfod_client"));
    Some(variable("DEBUGINFOD_CACHE_PATH").or_else(usual)?.join(id).join("debuginfo"))
}

pub fn on_this_machine(id: &str) -> Option<PathBuf> {
    let installed = Path::new(INSTALLED).join(id.get(..2)?).join(format!("{}.debug", id.get(2..)?));
    [installed].into_iter().chain(cached(id)).find(|file| build_id(file).is_some_and(|own| own == id))
}

/// Asks each server in `DEBUGINFOD_URLS`. A server learns only the build id.
pub fn download(id: &str) -> Option<PathBuf> {
    let servers = std::env::var("DEBUGINFOD_URLS").ok()?;
    let file = cached(id)?;
    let from = |server: &str| {
        std::fs::create_dir_all(file.parent()?).ok()?;
        let partial = tempfile::NamedTempFile::new_in(file.parent()?).ok()?;
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--fail", "--location", "--connect-timeout", "5", "--max-time", MOST_SECONDS, "--url"]);
        curl.arg(format!("{}/buildid/{id}/debuginfo", server.trim_end_matches('/')));
        let is_whole = curl.stdin(Stdio::null()).stdout(partial.reopen().ok()?).status().ok()?.success();
        (is_whole && build_id(partial.path())? == id).then(|| partial.persist(&file).ok())?
    };
    servers.split_whitespace().filter(|server| server.contains("://")).find_map(from).map(|_| file.clone())
}
