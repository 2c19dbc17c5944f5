//! Skipping a test, for the library's own tests too.

use std::io::Write;

/// Whether a test can run here. If not it says so, except in CI, where nothing may be skipped.
pub fn can(condition: bool, needs: &str) -> bool {
    assert!(condition || std::env::var_os("CI").is_none(), "CI must provide {needs}");
    if !condition {
        // Written past the test harness, which would swallow it.
        let name = std::thread::current().name().unwrap_or_default().to_owned();
        std::io::stderr().write_all(format!("SKIPPED {name}: it needs {needs}\n").as_bytes()).unwrap();
    }
    condition
}
