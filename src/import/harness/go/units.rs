//! What each unit of a result line means. A line such as `Unit hits/op better=higher assume=exact` can declare that.

use std::collections::HashMap;

use crate::import::harness::{allocations, bytes_allocated};
use crate::import::scan::Span;
use crate::units::{Direction, Metric, Unit};

/// For each unit, its metric and the factor that converts its values.
pub struct Units<'a>(HashMap<&'a str, (Metric, f64)>);

impl<'a> Units<'a> {
    /// A declaration holds for the whole text, wherever it stands.
    pub fn declared_in(text: &'a str) -> Self {
        let mut units = Self(HashMap::new());
        for line in Span::lines(text).filter(|line| line.starts_with("Unit")) {
            let mut words = line.text.split_whitespace();
            let (Some("Unit"), Some(unit)) = (words.next(), words.next()) else { continue };
            let (metric, _) = units.entry(unit);
            for word in words {
                match word {
                    "better=higher" => metric.better = Direction::Higher,
                    "better=lower" => metric.better = Direction::Lower,
                    "assume=exact" => metric.is_exact = true,
                    "assume=nothing" => metric.is_exact = false,
                    _ => {}
                }
            }
        }
        units
    }

    pub fn metric(&mut self, unit: &'a str) -> (Metric, f64) {
        self.entry(unit).clone()
    }

    fn entry(&mut self, unit: &'a str) -> &mut (Metric, f64) {
        self.0.entry(unit).or_insert_with(|| match unit {
            "ns/op" => (Metric::time_per_operation(), 1e-9),
            "sec/op" => (Metric::time_per_operation(), 1.0),
            "B/op" => (bytes_allocated(), 1.0),
            "allocs/op" => (allocations(), 1.0),
            _ => {
                let is_rate = unit.ends_with("/s") || unit.ends_with("/sec");
                let better = if is_rate { Direction::Higher } else { Direction::Lower };
                (Metric::new(unit, Unit::from_symbol(unit), better), 1.0)
            }
        })
    }
}
