//! Picks the lines of a server's log that an error quotes.

use crate::text::abridge;

const LAST_LINES: usize = 8;
/// A server may log a whole request, of any length.
const LINE_LENGTH: usize = 240;

/// The last lines of `log`, on one line. The first earlier line that has one of `grave_marks` comes before them,
/// because the cause of a failure is often followed by many lines about shutting down.
pub fn excerpt(log: &str, grave_marks: &[&str]) -> String {
    let lines: Vec<&str> = log.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let (earlier, last) = lines.split_at(lines.len().saturating_sub(LAST_LINES));
    let cause = earlier.iter().find(|line| grave_marks.iter().any(|mark| line.contains(mark)));
    let shown: Vec<String> = cause.into_iter().chain(last).map(|line| abridge(line, LINE_LENGTH)).collect();
    shown.join(" / ")
}
