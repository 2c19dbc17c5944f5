//! One place, and its worker while it has one.

use std::collections::BTreeSet;
use std::time::Instant;

use super::Halt;
use super::connection::WorkerConnection;
use super::guest::GuestImage;
use super::place::Place;
use crate::journal::guardian::Holds;
use crate::plan::Point;
use crate::protocol::Traits;
use crate::worker;

pub struct Machine {
    pub place: Place,
    pub points: Vec<(usize, Point)>,
    pub holds: Holds,
    pub image: Option<GuestImage>,
    pub up: Option<LiveWorker>,
    /// Why the machine's guest does not boot.
    pub fault: Option<String>,
}

pub struct LiveWorker {
    pub connection: WorkerConnection,
    /// Whether the worker knows the machine's points, which it numbers in their order.
    pub is_surveyed: bool,
    /// The pairs of point and variant that this worker has run.
    pub warm: BTreeSet<(usize, usize)>,
    /// The points that have had a sample from this worker.
    pub sampled: BTreeSet<usize>,
    /// Whether the worker has the facts that the record starts from, and so sends only how a trial's facts differ.
    pub has_baseline: bool,
}

impl Machine {
    pub fn connect(&mut self, deadline: Option<Instant>) -> Result<&mut LiveWorker, Halt> {
        let connection = match (&mut self.image, self.place.host()) {
            (Some(image), _) => image.boot(deadline)?,
            (_, Some(host)) => {
                let mut connection = WorkerConnection::ssh(host, self.holds)?;
                connection.greeted(deadline).map(|()| connection)?
            }
            _ => WorkerConnection::local(self.holds)?,
        };
        Ok(self.up.insert(LiveWorker {
            connection,
            is_surveyed: false,
            warm: BTreeSet::new(),
            sampled: BTreeSet::new(),
            has_baseline: false,
        }))
    }

    pub fn survey(&mut self, destroy: &[String]) -> Result<Vec<Traits>, Halt> {
        let points: Vec<Point> = self.points.iter().map(|(_, point)| point.clone()).collect();
        let files = if self.place == Place::Local { Vec::new() } else { worker::files(&points)? };
        let Some(up) = &mut self.up else { return Ok(Vec::new()) };
        up.is_surveyed = true;
        up.connection.survey(points, destroy, files).map_err(|halt| match (halt, self.place.host()) {
            (Halt::Failed(reason), Some(host)) if !up.connection.is_lost => {
                Halt::Failed(format!("on {host}: {reason}"))
            }
            (halt, _) => halt,
        })
    }

    /// A guest that crashes is a finding about its variant, and no reason to stop the others.
    pub fn crash(&mut self, halt: Halt) -> Result<String, Halt> {
        let is_lost = self.up.as_ref().is_none_or(|up| up.connection.is_lost);
        match halt {
            Halt::Failed(reason) if self.image.is_some() && is_lost => {
                self.up = None;
                Ok(reason)
            }
            halt => Err(halt),
        }
    }
}
