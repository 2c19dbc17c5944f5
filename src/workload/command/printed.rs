//! What one run of a command printed.

/// The start of the line that each of a launcher's ranks prints about itself. Such lines are abperf's, and not the
/// command's.
pub const RANK_MARK: &str = "abperf-rank\t";

#[derive(Clone)]
pub struct Printed {
    pub stdout: String,
    pub stderr: String,
    /// Whether both streams were short enough to be kept whole.
    pub is_whole: bool,
}
