//! Rounds that need a boot for each variant. One boot serves a round of every point.

use rand::seq::SliceRandom;

use super::Runner;
use crate::host::Halt;
use crate::record::Purpose;

impl Runner<'_, '_> {
    /// Blocks come in mirrored pairs, as in ABBA, so that a steady drift hits every variant alike.
    pub(super) fn block(&mut self) -> Result<(), Halt> {
        let points = self.open_points()?;
        for &point in &points {
            if self.points[point].schedule.is_none() {
                let schedule = self.choose_schedule(point)?;
                self.adopt(point, schedule)?;
            }
        }
        let order = self.mirrored.take().unwrap_or_else(|| {
            let mut order: Vec<usize> = (0..self.record.plan.variants.len()).collect();
            order.shuffle(&mut self.rng);
            self.mirrored = Some(order.iter().rev().copied().collect());
            order
        });
        let mut plans = Vec::new();
        let mut schedules = Vec::new();
        for point in points {
            let live = self.record.live_variants(point);
            let order: Vec<usize> = order.iter().copied().filter(|variant| live.contains(variant)).collect();
            if let Some(schedule) = self.points[point].schedule.filter(|_| !order.is_empty()) {
                let method = schedule.method(&order, &mut self.rng);
                plans.push(self.plan_round(point, Purpose::Verdict, order, method));
                schedules.push(schedule);
            }
        }
        let started = self.host.elapsed();
        let outcomes = self.run_together(&plans)?;
        let each = (self.host.elapsed() - started) / plans.len().max(1) as u32;
        let outcomes = plans
            .iter()
            .zip(outcomes)
            .map(|(plan, outcome)| self.record_round(plan, outcome, each))
            .collect::<Result<Vec<_>, _>>()?;
        for ((plan, schedule), outcome) in plans.into_iter().zip(schedules).zip(outcomes) {
            self.follow_up(plan.point, schedule, plan.method, &outcome)?;
            self.reassess(plan.point);
        }
        Ok(())
    }
}
