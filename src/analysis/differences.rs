//! What set the variants apart.

use std::collections::BTreeSet;

use crate::record::Record;

#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    pub fact: String,
    /// For each variant; absent where it has no such fact.
    pub values: Vec<Option<String>>,
    pub intended: bool,
}

/// The keys whose values differ between variants.
pub fn differences(record: &Record) -> Vec<Difference> {
    let plan = &record.plan;
    let names: BTreeSet<&str> =
        plan.variants.iter().flat_map(|variant| variant.keys.iter()).map(|(name, _)| name).collect();
    let mut differences = Vec::new();
    for name in names {
        // A variant that leaves a key alone may get another default in each workload.
        for point in &plan.points {
            let values: Vec<_> = point.keys.iter().map(|keys| keys.get(name).map(ToString::to_string)).collect();
            let difference = Difference { fact: name.into(), intended: true, values };
            let differs = difference.values.iter().any(|value| *value != difference.values[0]);
            if differs && !differences.contains(&difference) {
                differences.push(difference);
            }
        }
    }
    differences
}
