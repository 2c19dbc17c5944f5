//! Reads the file that stress-ng's `--yaml` writes. Its layout is fixed, and old versions do not quote their text.

use anyhow::Result;

use super::{Stressor, TOOL, add_runs};
use crate::import::scan::{self, Section, Span};
use crate::import::{Reading, Run};

pub const VERSION: &str = "stress-ng-version:";
const STRESSOR: &str = "- stressor:";
const INSTANCE: &str = "- instance:";

pub fn read(text: &str, reading: &mut Reading) -> Result<()> {
    for section in scan::sections(text, &["system-info:", VERSION]) {
        let Some(version) = section.field(VERSION) else { continue };
        let mut template = Run::new(TOOL, None, 0);
        template.fact("stress-ng version", Some(version.excerpt().trim_matches('\'')));
        if !section.lines.iter().any(|line| line.text == "...") {
            reading.failures.push("stress-ng's YAML is cut short".into());
            continue;
        }
        let mut stressors = Vec::new();
        for lines in section.lines.chunk_by(|_, next| !next.starts_with(STRESSOR)) {
            stressors.extend(stressor(lines)?);
        }
        if stressors.is_empty() {
            reading.failures.push("stress-ng's YAML has no rates; add --metrics-brief".into());
        } else if stressors.len() > 1 {
            let names = Vec::from_iter(stressors.iter().map(|stressor| stressor.name.as_str()));
            template.param("stressors", Some(format!("{:.160}", names.join(", "))));
        }
        add_runs(&template, &stressors, reading);
    }
    Ok(())
}

/// Other parts of the file, such as that of `--perf`, list the stressors too, without rates.
fn stressor(lines: &[Span]) -> Result<Option<Stressor>> {
    let Some(name) = lines[0].without_prefix(STRESSOR) else { return Ok(None) };
    // The totals come before the single instances, which have the same keys.
    let totals = Section::of(lines);
    let Some(rate) = totals.number("bogo-ops-per-second-real-time:")? else { return Ok(None) };
    let instances = lines.iter().filter(|line| line.starts_with(INSTANCE)).count() as u64;
    Ok(Some(Stressor {
        name: name.excerpt(),
        seconds: totals.number("wall-clock-time:")?.ok_or_else(|| name.error("it has no wall-clock-time"))?,
        rate,
        cpu_rate: totals.number("bogo-ops-per-second-usr-sys-time:")?,
        resident_kib: totals.number("max-rss:")?,
        instances: (instances > 0).then_some(instances),
    }))
}
