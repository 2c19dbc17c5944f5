//! Reads what iperf3 prints with `-J`.

use serde_json::Value;

use super::{Datagrams, Flow, TOOL, add_runs};
use crate::import::intervals::Stretch;
use crate::import::scan;
use crate::import::{Reading, Run};

pub fn read(text: &str, reading: &mut Reading) {
    for found in scan::located_documents(text, "\"start\"") {
        match found.document {
            Ok(document) => add_test(&document, reading),
            // Each interval of a damaged document has the same key.
            Err(damage) if found.after.trim_start_matches(is_between_keys).starts_with("\"connected\"") => {
                reading.failures.push(scan::damage(TOOL, &damage));
            }
            Err(_) => {}
        }
    }
}

fn is_between_keys(c: char) -> bool {
    c.is_whitespace() || c == ':' || c == '{'
}

fn add_test(document: &Value, reading: &mut Reading) {
    let start = &document["start"];
    let Some(version) = start["version"].as_str().and_then(|version| version.strip_prefix("iperf ")) else { return };
    if start.get("accepted_connection").is_some() {
        return;
    }
    if let Some(error) = document["error"].as_str() {
        return reading.failures.push(format!("iperf3 failed: {error:.160}"));
    }
    let options = &start["test_start"];
    let given = |name: &str| options[name].as_u64().filter(|value| *value > 0);
    let mut test = Run::of_client(TOOL, None, 0);
    test.fact("iperf3 version", Some(version));
    test.fact("congestion control", document["end"]["sender_tcp_congestion"].as_str());
    let server = &start["connecting_to"];
    test.param("server", server["host"].as_str().map(|host| format!("{host}:{}", server["port"])));
    test.param("streams", given("num_streams"));
    test.param("block size", given("blksize"));
    test.param("omit", given("omit"));
    test.amount("duration", given("duration").map(|seconds| format!("{seconds} s")));
    test.amount("bytes", given("bytes"));
    test.amount("blocks", given("blocks"));
    test.amount("rate", given("target_bitrate").or(start["target_bitrate"].as_u64().filter(|rate| *rate > 0)));

    let sockets = start["connected"].as_array().map_or(0, Vec::len) as u64;
    let flows = if given("num_streams").is_some_and(|streams| sockets > streams) {
        [flow(document, "", false), flow(document, "_bidir_reverse", true)].into_iter().collect()
    } else {
        flow(document, "", given("reverse").is_some()).map(|flow| vec![flow])
    };
    match flows {
        Some(flows) => add_runs(reading, &test, flows),
        None => reading.failures.push("iperf3's JSON lacks the receiver's totals for a direction".into()),
    }
}

/// `suffix` ends the names of this direction's sums.
fn flow(document: &Value, suffix: &str, is_reverse: bool) -> Option<Flow> {
    let number = |value: &Value| value.as_f64().filter(|number| *number >= 0.0);
    let sum = |name: &str| document["end"].get(format!("{name}{suffix}"));
    let options = &document["start"]["test_start"];
    let mut flow = Flow { is_reverse, ..Flow::default() };
    if options["protocol"] == "UDP" {
        let totals = sum("sum_received").or(sum("sum"))?;
        let lost = number(&totals["lost_packets"])?;
        let total = number(&totals["packets"])?;
        flow.seconds = number(&totals["seconds"])?;
        // Older versions have only one sum, whose rate is the sender's.
        flow.rate = match sum("sum_received") {
            Some(received) => number(&received["bits_per_second"])? / 8.0,
            None => (total - lost) * number(&options["blksize"])? / flow.seconds,
        };
        flow.datagrams = Some(Datagrams { lost, total, jitter_ms: number(&totals["jitter_ms"])? });
    } else {
        let received = sum("sum_received")?;
        flow.seconds = number(&received["seconds"])?;
        flow.rate = number(&received["bits_per_second"])? / 8.0;
        flow.retransmits = sum("sum_sent").and_then(|sent| number(&sent["retransmits"]));
    }
    let sums = document["intervals"].as_array()?.iter().map(|interval| &interval[format!("sum{suffix}")]);
    let stretch =
        |sum: &Value| Some(Stretch::new(number(&sum["start"])?..number(&sum["end"])?, number(&sum["bytes"])?));
    flow.intervals = sums.filter(|sum| sum["omitted"] != true).filter_map(stretch).collect();
    (flow.rate.is_finite() && flow.rate >= 0.0).then_some(flow)
}
