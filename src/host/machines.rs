//! All the places that an experiment runs in, as one host.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};

use super::guest::GuestImage;
use super::machine::{LiveWorker, Machine};
use super::place::Place;
use super::{Boots, Halt, Host, Visit};
use crate::journal::guardian::Holds;
use crate::plan::{Plan, Point};
use crate::protocol::{Outcome, RoundPlan, Traits};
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
    /// The facts that were last reported for each point and variant.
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
        let mut machines = Self {
            plan: plan.clone(),
            machines,
            boots: Boots::of(plan),
            point_traits: Vec::new(),
            started: Instant::now(),
            baseline: Facts::new(),
            told: HashMap::new(),
            turns: vec![0; plan.points.len()],
        };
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

    /// Turns the whole facts of a trial into their differences from the baseline, or into nothing if those have already
    /// been reported.
    fn reduce_facts(&mut self, machine: usize, point: usize, trial: &mut Trial) {
        let Some(mut own) = trial.facts.take() else { return };
        let of_image = self.machines[machine].image.iter().flat_map(GuestImage::facts);
        own.extend(of_image.map(|(name, value)| (name, Some(value))));
        for name in self.baseline.keys() {
            own.entry(name.clone()).or_insert(None);
        }
        own.retain(|name, value| self.baseline.get(name) != value.as_ref());
        if self.told.insert((point, trial.variant), own.clone()).as_ref() != Some(&own) {
            trial.facts = Some(own);
        }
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

    fn route(&mut self, rounds: &[RoundPlan]) -> Vec<Visit> {
        let mut machines: Vec<usize> = Vec::new();
        for plan in rounds {
            for &variant in &plan.order {
                let machine = self.machine_of(plan.point, variant);
                if !machines.contains(&machine) {
                    machines.push(machine);
                }
            }
        }
        // The order of pilots does not matter, so the machines that need no boot go first.
        if rounds.iter().all(|plan| plan.purpose == Purpose::Pilot) {
            machines.sort_by_key(|machine| self.machines[*machine].up.is_none());
        }
        let mut visits = Vec::new();
        for machine in machines {
            for (round, plan) in rounds.iter().enumerate() {
                let mut part = plan.clone();
                part.order.retain(|variant| self.machine_of(plan.point, *variant) == machine);
                if !part.order.is_empty() {
                    visits.push(Visit { machine, round, part });
                }
            }
        }
        for plan in rounds.iter().filter(|plan| plan.purpose == Purpose::Verdict) {
            self.turns[plan.point] += 1;
        }
        visits
    }

    fn arrive(&mut self, visit: &Visit, deadline: Option<Duration>) -> Result<Vec<usize>, Halt> {
        let RoundPlan { point, purpose, ref order, .. } = visit.part;
        let machine = &self.machines[visit.machine];
        if let Some(fault) = &machine.fault {
            return Err(Halt::Failed(fault.clone()));
        }
        // A point's sample needs a boot that has not given it one.
        let is_spent =
            |up: &LiveWorker| machine.place.boots() && purpose == Purpose::Verdict && up.sampled.contains(&point);
        if machine.up.as_ref().is_none_or(is_spent) {
            self.clear_for(visit.machine);
            if let Place::Boot(host, keys) = &self.machines[visit.machine].place {
                self.boots.reboot(host, keys)?;
            }
            self.machines[visit.machine].connect(deadline.map(|deadline| self.started + deadline))?;
        }
        let machine = &mut self.machines[visit.machine];
        if machine.up.as_ref().is_some_and(|up| !up.is_surveyed) {
            machine.survey(&self.plan.destroy)?;
        }
        let up = machine.up.as_mut().context("there is no worker")?;
        if purpose == Purpose::Verdict {
            up.sampled.insert(point);
        }
        if machine.place == Place::Local {
            return Ok(Vec::new());
        }
        Ok(order.iter().copied().filter(|variant| up.warm.insert((point, *variant))).collect())
    }

    fn round(&mut self, machine: usize, plan: RoundPlan, deadline: Option<Duration>) -> Result<Outcome, Halt> {
        let Machine { points, up, .. } = &mut self.machines[machine];
        let up = up.as_mut().context("there is no worker")?;
        let point = plan.point;
        let own = RoundPlan { point: points.iter().position(|(own, _)| *own == point).unwrap_or(0), ..plan };
        let mut outcome = up.connection.round(own, deadline.map(|deadline| self.started + deadline))?;
        if !up.has_baseline {
            outcome.trials.iter_mut().for_each(|trial| self.reduce_facts(machine, point, trial));
        }
        Ok(outcome)
    }

    fn survive(&mut self, machine: usize, halt: Halt) -> Result<String, Halt> {
        self.machines[machine].crash(halt)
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
}
