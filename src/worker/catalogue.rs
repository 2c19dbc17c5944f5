//! The workloads and settings that a worker knows.

use crate::plan::Catalogue;
use crate::{setting, workload};

/// Every workload and setting that a worker can run.
pub fn catalogue() -> Catalogue {
    Catalogue {
        workloads: workload::entries(),
        settings: setting::keys(),
        implied: setting::IMPLIED,
        check_settings: setting::check,
    }
}
