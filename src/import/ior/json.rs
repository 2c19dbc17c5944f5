//! IOR's `-O summaryFormat=JSON`.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

use super::{Access, Figures, IorTest};
use crate::import::Reading;
use crate::import::scan::{self, Span};

pub fn read(text: &str, reading: &mut Reading) -> Result<()> {
    if !text.contains("\"Began\"") {
        return Ok(());
    }
    for (before, document) in scan::documents(text, "\"Began\"") {
        let document = document.map_err(|error| anyhow!(scan::damage("IOR", &error)))?;
        let tests = tests(&document)?;
        let fault = super::fault(Span::lines(before));
        if !tests.iter().any(IorTest::has_results) && document.get("Command line").is_some() {
            reading.failures.push(fault.clone().unwrap_or("IOR's JSON has no result".into()));
        }
        super::add(tests, fault.as_ref(), reading);
    }
    Ok(())
}

/// Before 4.0 there is a list of results for each iteration, and since then one list of all.
fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn span(value: &Value) -> Option<Span<'_>> {
    Span::lines(value.as_str()?).next()
}

fn tests(document: &Value) -> Result<Vec<IorTest>> {
    let start = IorTest::new(span(&document["Version"]), span(&document["Command line"]))?;
    let mut tests = Vec::new();
    let mut indices = HashMap::new();
    for entry in list(&document["tests"]).iter().filter(|entry| entry.is_object()) {
        let mut test = start.clone();
        for (name, value) in ["Parameters", "Options"].into_iter().filter_map(|key| entry[key].as_object()).flatten() {
            let text =
                value.as_f64().map_or_else(|| value.as_str().unwrap_or_default().into(), |number| number.to_string());
            Span::lines(&text).take(1).for_each(|value| test.option(name, value));
        }
        for row in list(&entry["Results"]).iter().flat_map(list) {
            let Some(name) = row["access"].as_str().filter(|name| *name != "remove") else { continue };
            let access = Access::parse(name)
                .with_context(|| format!("IOR's access is `{name:.40}`, and must be write or read"))?;
            test.rows.push((access, figures(row, ["bwMiB", "iops", "totalTime"])?));
        }
        indices.insert(entry["TestID"].to_string(), tests.len());
        tests.push(test);
    }
    for row in list(&document["summary"]) {
        let access = row["operation"].as_str().and_then(Access::parse);
        if let (Some(access), Some(index)) = (access, indices.get(&row["TestID"].to_string())) {
            tests[*index].means[access as usize] = Some(figures(row, ["bwMeanMIB", "OPsMean", "MeanTime"])?);
        }
    }
    Ok(tests)
}

fn figures(row: &Value, [bandwidth, operations, seconds]: [&str; 3]) -> Result<Figures> {
    let number = |key: &str| {
        let number = row[key].as_f64().filter(|number| *number >= 0.0);
        number
            .with_context(|| format!("IOR's {key} is {:.40}, and must be a number of 0 or more", row[key].to_string()))
    };
    let optional = |key: &str| row.get(key).map(|_| number(key)).transpose();
    Ok(Figures {
        mib_per_second: number(bandwidth)?,
        operations_per_second: optional(operations)?,
        seconds: optional(seconds)?,
    })
}
