//! The key `rate`: how fast events arrive, when the clients do not run flat out.

use anyhow::{Result, ensure};

use super::keys::RATE;
use crate::plan::Keys;
use crate::units;

pub enum Rate {
    /// So many events a second.
    Fixed(f64),
    /// The rate that keeps the server busy for this share of its CPUs.
    Share(f64),
}

impl Rate {
    pub fn of(keys: &Keys) -> Result<Option<Self>> {
        let text = keys.text(RATE).trim().trim_end_matches("/s");
        let rate = match text {
            "" => return Ok(None),
            _ if text.ends_with('%') => Self::Share(crate::plan::parse_margin(text)?),
            _ => Self::Fixed(units::parse_count(text)? as f64),
        };
        ensure!(!matches!(rate, Self::Fixed(rate) if rate < 1.0), "the rate must be at least 1 event a second");
        Ok(Some(rate))
    }
}
