//! All the places that an experiment runs in, as one host.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};

use super::guest::GuestImage;
use super::machine::{LiveWorker, Machine};
use super::place::Place;
use super::{Boots, Halt, Host};
use crate::journal::guardian::Holds;
use crate::plan::scheduling::WARMUP;
use crate::plan::{Plan, Point};
use crate::protocol::{Limit, Method, Outcome, RoundPlan, Traits};
use crate::record::{Facts, OwnFacts, Purpose, Trial};
use crate::setting::REBOOT;
use crate::{facts, setting};

pub struct Machines {
    plan: Plan,
    machines: Vec<Machine>,
    /// This field is dropped after `machines`, because workers must clean up before their machines are booted back.
    boots: Boots,
    pub point_traits: Vec<Traits>,
    started: Instant,
    baseline: Facts,
    told: HashMap<(usize, usize), OwnFacts>,
    /// How many verdict rounds each point has had. A point takes its machines in turn by this count.
    turns: Vec<usize>,
}

impl Machines {
    /// Has a worker in each place check that its part of `plan` can run. With `is_dry`, no machine is held.
    pub fn open(plan: &Plan, is_dry: bool) -> Result<Self, Halt> {
        let mut machines: Vec<Machine> = Vec::new();
        for place in plan.points.iter().flat_map(|point| &point.keys).flat_map(Place::all_of) {
            if machines.iter().all(|machine| machine.place != place) {
                let points = place.points(plan);
                let own: Vec<Point> = points.iter().map(|(_, point)| point.clone()).collect();
                let holds = Holds { machine: setting::holds(&own).machine && !is_dry, ..setting::holds(&own) };
                let image = if let Place::Guest(keys) = &place { Some(GuestImage::build(keys, &own)?) } else { None };
                machines.push(Machine { place, points, holds, image, up: None, fault: None });
            }
        }
        check_reboots(&machines)?;
        let (point_traits, baseline, told) = Default::default();
        let turns = vec![0; plan.points.len()];
        let boots = Boots::of(plan);
        let mut machines =
            Self { plan: plan.clone(), machines, boots, point_traits, started: Instant::now(), baseline, told, turns };
        machines.survey()?;
        match machines.machines.iter().find_map(|machine| machine.fault.clone()).filter(|_| is_dry) {
            Some(fault) => Err(Halt::Failed(fault)),
            None => Ok(machines),
        }
    }

    fn survey(&mut self) -> Result<(), Halt> {
        let mut point_traits: Vec<Option<Traits>> = vec![None; self.plan.points.len()];
        for index in 0..self.machines.len() {
            self.clear_for(index);
            let machine = &mut self.machines[index];
            match machine.connect(None).map(drop).and_then(|()| machine.survey(&self.plan.destroy)) {
                Ok(found) => {
                    for ((point, _), mut traits) in machine.points.iter().zip(found) {
                        traits.notes.extend(machine.image.as_ref().map(GuestImage::note));
                        point_traits[*point] =
                            Some(point_traits[*point].take().map_or(traits.clone(), |other| other.with(traits)));
                    }
                }
                Err(halt) => machine.fault = Some(machine.crash(halt)?),
            }
            // A host is surveyed in the boot that it was found in, which is no variant's, so that connection is dropped.
            machine.up.take_if(|_| matches!(machine.place, Place::Boot(..)));
        }
        self.point_traits = point_traits
            .into_iter()
            .zip(&self.plan.points)
            .map(|(traits, point)| across_places(traits.unwrap_or_default(), point))
            .collect();
        Ok(())
    }

    /// Takes the first machine's facts before anything is changed. A machine that is booted for each sample has no such
    /// facts, so the local machine's stand in.
    pub fn facts(&mut self) -> Result<Facts, Halt> {
        self.baseline = match &mut self.machines[0] {
            Machine { place, up: Some(up), .. } if !place.boots() => {
                up.has_baseline = true;
                up.connection.facts()?
            }
            _ => facts::machine(),
        };
        Ok(self.baseline.clone())
    }

    fn clear_for(&mut self, index: usize) {
        let place = self.machines[index].place.clone();
        self.machines.iter_mut().filter(|machine| machine.place.excludes(&place)).for_each(|machine| machine.up = None);
    }

    fn machine_of(&self, point: usize, variant: usize) -> usize {
        let places = Place::all_of(&self.plan.points[point].keys[variant]);
        self.machines.iter().position(|machine| machine.place == places[self.turns[point] % places.len()]).unwrap_or(0)
    }

    /// Runs a part of a round. A point's sample needs a boot that has not given it one.
    fn visit(&mut self, index: usize, plan: &RoundPlan, deadline: Option<Instant>) -> Result<Outcome, Halt> {
        let machine = &self.machines[index];
        machine.fault.clone().map_or(Ok(()), |fault| Err(Halt::Failed(fault)))?;
        let is_spent = |up: &LiveWorker| {
            machine.place.boots() && plan.purpose == Purpose::Verdict && up.sampled.contains(&plan.point)
        };
        if machine.up.as_ref().is_none_or(is_spent) {
            self.clear_for(index);
            if let Place::Boot(host, keys) = &self.machines[index].place {
                self.boots.reboot(host, keys)?;
            }
            self.machines[index].connect(deadline)?;
        }
        self.run_at(index, plan, deadline)
    }

    fn run_at(&mut self, index: usize, plan: &RoundPlan, deadline: Option<Instant>) -> Result<Outcome, Halt> {
        let (machine, traits) = (&mut self.machines[index], &self.point_traits[plan.point]);
        if machine.up.as_ref().is_some_and(|up| !up.is_surveyed) {
            machine.survey(&self.plan.destroy)?;
        }
        let up = machine.up.as_mut().context("there is no worker")?;
        let point = machine.points.iter().position(|(own, _)| *own == plan.point).unwrap_or(0);
        let mut own = RoundPlan { point, ..plan.clone() };
        // A command's pilot warmed another machine or boot, and what it showed of the programs stayed there.
        let cold: Vec<usize> =
            plan.order.iter().copied().filter(|variant| up.warm.insert((plan.point, *variant))).collect();
        let is_wanted =
            traits.needs_inspection || self.plan.points[plan.point].keys[0].time(WARMUP) != Some(Duration::ZERO);
        let mut warm_up = Outcome::default();
        if machine.place != Place::Local && traits.kind.runs_command() && is_wanted && !plan.inspect && !cold.is_empty()
        {
            let method = Method::Whole { warmup: Duration::ZERO, limit: Limit::Runs(1) };
            warm_up = up
                .connection
                .round(RoundPlan { order: cold, method, inspect: true, profile_kind: None, ..own.clone() }, deadline)?;
        }
        // A warm-up is traced and cold, so only its failures join the round.
        let (failed, warmed): (Vec<_>, Vec<_>) = warm_up.trials.into_iter().partition(|trial| trial.invalid.is_some());
        own.order.retain(|variant| failed.iter().all(|trial| trial.variant != *variant));
        let mut outcome = if own.order.is_empty() { Outcome::default() } else { up.connection.round(own, deadline)? };
        outcome.proofs.extend(warm_up.proofs);
        for trial in outcome.trials.iter_mut().filter(|trial| trial.facts.is_none()) {
            trial.facts = warmed.iter().find(|own| own.variant == trial.variant).and_then(|own| own.facts.clone());
        }
        outcome.trials.extend(failed);
        up.sampled.extend((plan.purpose == Purpose::Verdict).then_some(plan.point));
        for trial in outcome.trials.iter_mut().filter(|_| !up.has_baseline) {
            let Some(mut own) = trial.facts.take() else { continue };
            own.extend(machine.image.iter().flat_map(GuestImage::facts).map(|(name, value)| (name, Some(value))));
            self.baseline.keys().for_each(|name| _ = own.entry(name.clone()).or_insert(None));
            own.retain(|name, value| self.baseline.get(name) != value.as_ref());
            trial.facts =
                (self.told.insert((plan.point, trial.variant), own.clone()).as_ref() != Some(&own)).then_some(own);
        }
        Ok(outcome)
    }
}

fn check_reboots(machines: &[Machine]) -> anyhow::Result<()> {
    for host in machines.iter().filter(|machine| machine.place.boots()).filter_map(|machine| machine.place.host()) {
        let is_left = machines.iter().any(|machine| machine.place == Place::Host(host.into()));
        ensure!(!is_left, "reboot: every variant on {host} needs one, or it would run in another's boot");
    }
    Ok(())
}

/// Adds what follows from where a point's variants run.
fn across_places(mut traits: Traits, point: &Point) -> Traits {
    let places: Vec<Vec<Place>> = point.keys.iter().map(Place::all_of).collect();
    if places.iter().any(|own| *own != places[0]) {
        traits.cannot_slice = Some("its variants are in different machines or boots".into());
    }
    let hosts: Vec<Vec<_>> = places.iter().map(|own| own.iter().map(Place::host).collect()).collect();
    if hosts.iter().any(|own| *own != hosts[0]) {
        traits.notes.push("the variants ran on different machines, so the ratio holds their difference too; --set host=A,B crosses them".into());
    } else if hosts[0].len() > 1 {
        traits
            .notes
            .push(format!("every variant ran on each of {} machines, which took the rounds in turn", hosts[0].len()));
    }
    if point.keys.iter().any(|keys| keys.has(REBOOT)) {
        traits.notes.push("each sample is a boot of its own".into());
    }
    let unproved: BTreeSet<String> = point.keys.iter().flat_map(setting::unproved_flags).collect();
    traits.notes.extend(
        unproved.iter().map(|flag| format!("{flag} was only seen on the command line: abperf knows no proof of it")),
    );
    traits
}

impl Host for Machines {
    fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    fn round(&mut self, plan: RoundPlan, deadline: Option<Duration>) -> Result<Outcome, Halt> {
        Ok(self.block(&[plan], deadline)?.remove(0))
    }

    fn boots(&self) -> bool {
        self.machines.iter().any(|machine| machine.place.boots())
    }

    fn share_boots(&mut self, boots: &Boots) {
        self.boots = boots.clone();
    }

    fn restore(&mut self) -> Facts {
        if self.boots.is_shared() {
            return Facts::new();
        }
        for machine in self.machines.iter_mut().filter(|machine| matches!(machine.place, Place::Boot(..))) {
            machine.up = None;
        }
        self.boots.restore()
    }

    fn block(&mut self, plans: &[RoundPlan], deadline: Option<Duration>) -> Result<Vec<Outcome>, Halt> {
        let mut route: Vec<usize> = Vec::new();
        for machine in
            plans.iter().flat_map(|plan| plan.order.iter().map(|variant| self.machine_of(plan.point, *variant)))
        {
            route.extend((!route.contains(&machine)).then_some(machine));
        }
        if plans.iter().all(|plan| plan.purpose == Purpose::Pilot) {
            route.sort_by_key(|machine| self.machines[*machine].up.is_none());
        }
        let mut outcomes = vec![Outcome::default(); plans.len()];
        for (machine, index) in
            route.into_iter().flat_map(|machine| (0..plans.len()).map(move |index| (machine, index)))
        {
            let mut part = plans[index].clone();
            part.order.retain(|variant| self.machine_of(part.point, *variant) == machine);
            if !part.order.is_empty() {
                let visited =
                    self.visit(machine, &part, deadline.map(|deadline| self.started + deadline)).or_else(|halt| {
                        let invalid = Some(self.machines[machine].crash(halt)?);
                        let trials = part.order.iter().map(|&variant| Trial {
                            variant,
                            invalid: invalid.clone(),
                            ..Trial::default()
                        });
                        Ok::<_, Halt>(Outcome { trials: trials.collect(), ..Outcome::default() })
                    });
                outcomes[index].add(visited?);
            }
        }
        plans.iter().filter(|plan| plan.purpose == Purpose::Verdict).for_each(|plan| self.turns[plan.point] += 1);
        Ok(outcomes)
    }
}
