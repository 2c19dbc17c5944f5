//! The messages by which fio shows that a run failed. An interrupted run has no other sign.

use crate::import::scan::Span;

const SIGNS: &[&str] = &[
    "fio: terminating on signal",
    "fio: io_u error",
    "fio: pid=",
    "fio: verify type mismatch",
    ": verify failed at file",
    " not met, got ",
    "hasn't exited in",
];
const NO_SPACE: &[&str] = &["No space left on device", "Disk quota exceeded"];

#[derive(Default)]
pub(super) struct Faults {
    first: Option<String>,
    /// Running out of space is kept apart, because it is how a job with `fill_device` ends.
    no_space: Option<String>,
}

impl Faults {
    /// Keeps `line` if it shows a failure, and says whether it does.
    pub fn notice(&mut self, line: Span) -> bool {
        let is_fault = SIGNS.iter().any(|sign| line.contains(sign))
            || line.starts_with("verify:")
            || line.contains("> verify: ")
            || line.starts_with("verify failed");
        if is_fault {
            let is_full = NO_SPACE.iter().any(|sign| line.contains(sign));
            let kept = if is_full { &mut self.no_space } else { &mut self.first };
            kept.get_or_insert_with(|| line.excerpt());
        }
        is_fault
    }

    pub fn notice_all(&mut self, text: &str) {
        for line in Span::lines(text) {
            self.notice(line);
        }
    }

    pub fn and(self, later: Self) -> Self {
        Self { first: self.first.or(later.first), no_space: self.no_space.or(later.no_space) }
    }

    /// The first message that shows a failure. Running out of space is none if a job `fills_device`.
    pub fn first(&self, fills_device: bool) -> Option<String> {
        self.first.clone().or(self.no_space.clone().filter(|_| !fills_device))
    }
}

/// The fault of an entry whose error number is `code`.
pub(super) fn of_error(code: u64) -> Option<String> {
    (code != 0).then(|| format!("fio reports error {code}"))
}
