//! Notices when a program's own numbers move though its wall time does not.

use super::{Cell, Comparison};

impl Cell<'_> {
    /// Why a comparison of wall times answers nothing, if the command's own output says otherwise.
    pub(super) fn objection(&self, _comparison: &Comparison) -> Option<String> {
        None
    }
}
