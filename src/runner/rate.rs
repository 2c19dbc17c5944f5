//! Finds the rate at which the baseline's server uses a given share of its CPUs.

use super::Runner;
use super::schedule::{Schedule, phases};
use crate::host::Halt;
use crate::protocol::Load;
use crate::record::Purpose;
use crate::units::{Role, spell_percent};

const MOST_PILOTS: usize = 8;
/// The search ends this close to the share asked for, and fails if it cannot get within twice that.
const CLOSE: f64 = 0.1;
/// A queue grows without end near the most that a server can do.
const MOST_OF_PEAK: f64 = 0.85;

impl Runner<'_, '_> {
    /// A sweep over clients shows what connections cost only if the rate stays the same.
    fn sibling_rate(&self, point: usize) -> Option<f64> {
        let catalogue = crate::worker::catalogue();
        let others = |point: usize| {
            let planned = &self.record.plan.points[point];
            let is_kept = |name: &str| !catalogue.meaning(&planned.workload, name).shares_rate;
            Vec::from_iter(planned.keys.iter().map(|keys| keys.only(is_kept)))
        };
        let mut siblings = (0..self.points.len()).filter(|other| others(*other) == others(point));
        siblings.find_map(|other| self.points[other].schedule?.rate)
    }

    /// The events a second that the baseline did, and the share of its CPUs that it took.
    fn try_rate(&mut self, point: usize, schedule: Schedule, rate: Option<f64>) -> Result<Option<(f64, f64)>, Halt> {
        self.points[point].load = Load::Seeking(rate);
        let baseline = Vec::from_iter(self.record.live_variants(point).into_iter().take(1));
        let method = Schedule { sustain: None, ..schedule }.method(&baseline, &mut self.rng);
        let outcome = self.round(point, Purpose::Pilot, baseline, method)?;
        let measured = phases(&outcome).next().map(|(_, measured)| measured);
        Ok(measured.and_then(|own| Some((own.value_as(&Role::EventRate)?, own.value_as(&Role::ServerShare)? / 100.0))))
    }

    /// After an invalid pilot, which has said why. In a series the next of the `live` variants is then the baseline.
    fn find_rate_without(
        &mut self,
        point: usize,
        schedule: Schedule,
        wanted: f64,
        live: usize,
    ) -> Result<Schedule, Halt> {
        let left = self.record.live_variants(point).len();
        if (1..live).contains(&left) { self.find_rate(point, schedule, wanted) } else { Ok(schedule) }
    }

    pub(super) fn find_rate(&mut self, point: usize, schedule: Schedule, wanted: f64) -> Result<Schedule, Halt> {
        let rate = match self.sibling_rate(point) {
            Some(rate) => rate,
            None => {
                let live = self.record.live_variants(point).len();
                let Some((peak, mut share)) = self.try_rate(point, schedule, None)? else {
                    return self.find_rate_without(point, schedule, wanted, live);
                };
                let mut rate = peak;
                let miss = |share: f64| (share / wanted - 1.0).abs();
                for _ in 0..MOST_PILOTS {
                    rate = (rate * (wanted / share).clamp(0.1, 10.0)).min(peak * MOST_OF_PEAK).round().max(1.0);
                    let Some((_, found)) = self.try_rate(point, schedule, Some(rate))? else {
                        return self.find_rate_without(point, schedule, wanted, live);
                    };
                    share = found;
                    if miss(share) < CLOSE {
                        break;
                    }
                }
                if miss(share) > 2.0 * CLOSE {
                    let wanted = spell_percent(wanted);
                    let share = share * 100.0;
                    return Err(Halt::Failed(format!(
                        "no rate takes {wanted} of the server's CPUs: {rate} events a second took {share:.0}%, and \
                         flat out it did {peak:.0}; add clients, or ask for less"
                    )));
                }
                rate
            }
        };
        self.note(
            point,
            &format!("{} of the baseline's CPUs was found at {rate} events a second", spell_percent(wanted)),
        )?;
        Ok(Schedule { rate: Some(rate), ..schedule })
    }
}
