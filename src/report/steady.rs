//! What a report says of each variant's steady state.

use crate::analysis::Cell;
use crate::record::Steadiness;
use crate::units::rough_size;

/// How a variant that is not unsteady was shown to be steady. Work that was not meant to be steady has no proof.
pub fn proof(cell: &Cell, variant: usize) -> Option<String> {
    let trials = || cell.counted(variant).steadiness.iter().map(|(_, steadiness)| steadiness);
    match trials().next_back()? {
        Steadiness::Proved(proof) => Some(proof.clone()),
        Steadiness::Pending(_) => None,
        Steadiness::ByShape { .. } => {
            let written = trials().filter_map(|steadiness| match steadiness {
                Steadiness::ByShape { bytes_written } => *bytes_written,
                _ => None,
            });
            Some(match written.sum::<f64>() {
                0.0 => "a flat timeline".into(),
                bytes => format!("a flat timeline, with {} written to the device over the run", rough_size(bytes)),
            })
        }
    }
}
