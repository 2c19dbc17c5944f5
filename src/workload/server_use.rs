//! What a server did under a command's load, and how that joins the command's own results.

use serde::{Deserialize, Serialize};

use crate::facts::ProcessView;
use crate::record::{Measured, Pending, Steadiness, Timeline, WorstCase};
use crate::units::{Basis, Metric};

/// The shape of a shorter load cannot show a fall in its rate.
const LEAST_SECONDS_FOR_SHAPE: f64 = 0.9;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ServerUse {
    /// The server's CPU time for one run of the command, and its user and system parts if they are known.
    pub cpu: f64,
    pub cpu_parts: Option<[f64; 2]>,
    /// The values that do not depend on the amount of work.
    pub levels: Vec<(Metric, f64)>,
    /// The server's processes at the end, in which its placement is proved.
    pub processes: Vec<ProcessView>,
    pub writes: Option<ServerWrites>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ServerWrites {
    /// The bytes that the server dirtied over time.
    pub timeline: Timeline,
    /// What it took to write out all that was left, if the writes are to be judged as sustained.
    pub debt: Option<WorstCase>,
    /// The limit on dirty data that the server had yet to meet, if most of what it wrote was still waiting.
    pub awaited: Option<String>,
}

/// The word for a unit of work and how many there were, if a result has a rate.
fn work(measured: &Measured) -> Option<(String, f64)> {
    measured.values.iter().find_map(|(metric, rate)| {
        let work = metric.work.as_ref()?;
        let Basis::Rate { size } = work.basis else { return None };
        Some((work.noun.clone(), rate * measured.seconds / size)).filter(|(_, count)| *count > 0.0)
    })
}

impl ServerUse {
    /// Adds the server's metrics to each of a run's results. Its time cannot be split among several of them.
    pub fn add_to(&self, results: &mut [Measured]) {
        let is_alone = results.len() == 1;
        for measured in results {
            let (noun, count) = work(measured).filter(|_| is_alone).unwrap_or(("run".into(), 1.0));
            measured.values.push((Metric::time(&format!("server CPU/{noun}")), self.cpu / count));
            for (part, time) in ["user", "system"].into_iter().zip(self.cpu_parts.into_iter().flatten()) {
                measured.values.push((Metric::time(&format!("server {part} CPU/{noun}")), time / count));
            }
            measured.values.extend(self.levels.iter().cloned());
            self.writes.iter().for_each(|writes| writes.judge(measured, is_alone));
        }
    }
}

impl ServerWrites {
    /// Says how a result is known to be steady. The client's intervals are the best evidence, and then the server's.
    fn judge(&self, measured: &mut Measured, is_alone: bool) {
        measured.wrote = true;
        let Some(debt) = self.debt else { return };
        if is_alone && measured.timeline.is_none() {
            measured.timeline = Some(self.timeline.clone());
        }
        let lacking = match &measured.timeline {
            None => Some("a load with one result, in which a fall in the server's writes could be seen"),
            Some(timeline) if timeline.seconds < LEAST_SECONDS_FOR_SHAPE => {
                Some("a load of a second or more, in which a fall in the server's writes could be seen")
            }
            Some(_) => None,
        };
        measured.steadiness = Some(match self.awaited.as_deref().or(lacking) {
            Some(event) => {
                Steadiness::Pending(Pending { event: event.into(), worst_case: Some(debt), ..Pending::default() })
            }
            None => {
                let written = self.timeline.total(self.timeline.measured()).work;
                Steadiness::ByShape { bytes_written: is_alone.then_some(written) }
            }
        });
    }
}
