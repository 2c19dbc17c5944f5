//! What `abperf read` finds in a file.

use serde_json::Value;

use crate::support::{Place, Ran};

pub const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data");

pub fn recorded(name: &str) -> String {
    std::fs::read_to_string(format!("{DATA}/{name}")).unwrap()
}

/// `text` with each of `changes` made wherever it applies, which must be somewhere.
#[track_caller]
pub fn edited(text: &str, changes: &[(&str, &str)]) -> String {
    let mut text = text.to_owned();
    for (old, new) in changes {
        assert!(text.contains(old), "`{old}` is not in the text");
        text = text.replace(old, new);
    }
    text
}

pub fn read(text: &str) -> Ran {
    let place = Place::in_memory();
    place.write("output", text);
    place.sh("abperf read output --format json")
}

/// Compares two folders that hold these files.
pub fn compare(old: &[&str], new: &[&str]) -> Ran {
    let place = Place::in_memory();
    for (side, texts) in [("old", old), ("new", new)] {
        std::fs::create_dir(place.path(side)).unwrap();
        texts.iter().enumerate().for_each(|(index, text)| place.write(&format!("{side}/{index}"), text));
    }
    place.sh("abperf compare old new --format json")
}

/// The values that are samples.
pub struct Found(pub Vec<Value>);

impl Found {
    /// Reads output in which every run is valid.
    #[track_caller]
    pub fn in_text(text: &str) -> Self {
        let found = Self::from(&read(text).expect(0));
        assert!(!found.0.is_empty());
        found
    }

    pub fn from(ran: &Ran) -> Self {
        Self(
            ran.json()["measurements"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|own| own["sample"] == true)
                .cloned()
                .collect(),
        )
    }

    pub fn values(&self, metric: &str) -> Vec<f64> {
        self.0.iter().filter(|own| own["metric"] == metric).map(|own| own["value"].as_f64().unwrap()).collect()
    }

    pub fn params(&self) -> &Value {
        &self.0[0]["params"]
    }

    /// Checks one metric, run by run, to a part in a thousand.
    #[track_caller]
    pub fn has(self, metric: &str, expected: &[f64]) -> Self {
        let found = self.values(metric);
        let is_close = |(found, expected): (&f64, &f64)| (found - expected).abs() <= expected * 1e-3;
        assert!(found.len() == expected.len() && found.iter().zip(expected).all(is_close), "{metric}: {found:?}");
        self
    }
}
