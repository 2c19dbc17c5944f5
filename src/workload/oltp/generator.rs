//! One thread's connections, driven flat out or at a fixed rate.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;
use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::timerfd::{self, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use nix::time::{ClockId, clock_gettime};
use rand::rngs::SmallRng;
use rand::{Rng, RngExt, SeedableRng};

use super::client::{Client, LaneWork};
use super::mix::Deck;
use crate::workload::{Meter, Stage};

/// What epoll reports for the timer. For a connection it reports the client's index.
const TIMER: u64 = u64::MAX;
/// The rate is met if the work is no further behind than this share of the time.
const BEHIND: f64 = 0.02;
/// A stall near the end of a trial leaves a backlog too, so there is at least this long to clear it.
const LEAST_GRACE: Duration = Duration::from_secs(2);
/// A request that had a free connection, and was sent this much too late, waited for the generator.
const LATE_SECONDS: f64 = 1e-3;

/// How a stretch at a fixed rate went.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Pace {
    pub is_behind: bool,
    /// Events finished a second.
    pub achieved: f64,
    /// The share of the time that the generator was on a CPU.
    pub busy: f64,
    /// The share of the requests that the generator sent late.
    pub late: f64,
}

pub struct LoadGenerator<'a> {
    pub clients: Vec<Client>,
    pub work: LaneWork<'a>,
    pub kinds: Vec<&'a str>,
    deck: Deck,
    /// The clients that have no event. The longest idle is first, so that every connection is used.
    idle: VecDeque<usize>,
    /// The clients that can go on without waiting.
    ready: VecDeque<usize>,
    epoll: Epoll,
    timer: TimerFd,
    /// The arrival that the timer is set for.
    armed: Option<u64>,
    is_polled: bool,
    seeds: SmallRng,
    arrivals: SmallRng,
    /// Events a second, if the rate is fixed.
    rate: Option<f64>,
    pub pace: Pace,
}

fn thread_seconds() -> f64 {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map_or(0.0, |time| Duration::from(time).as_secs_f64())
}

impl<'a> LoadGenerator<'a> {
    pub fn new(clients: Vec<Client>, work: LaneWork<'a>, rate: Option<f64>, seed: u64) -> Result<Self> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        let timer = TimerFd::new(timerfd::ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)?;
        epoll.add(&timer, EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, TIMER))?;
        // Even a lone connection is polled. A thread that blocks in a read of a unix socket is also woken when the server
        // takes its request, and that early wake-up can make a slower server answer sooner.
        let is_polled = clients[0].connection.socket().is_some();
        for (index, socket) in clients.iter().filter_map(|client| client.connection.socket()).enumerate() {
            epoll.add(socket, EpollEvent::new(EpollFlags::EPOLLIN, index as u64))?;
        }
        // The low half of a seed is the same for every variant in a round, so all get the same arrivals, and their
        // luck cancels.
        let seeds = SmallRng::seed_from_u64(seed);
        let arrivals = SmallRng::seed_from_u64(seed & u64::from(u32::MAX));
        let deck = Deck::new(&work.script.transactions, !(seed & u64::from(u32::MAX)));
        let kinds = work.script.kinds();
        let idle = (0..clients.len()).collect();
        let ready = VecDeque::new();
        let pace = Pace::default();
        Ok(Self {
            clients,
            work,
            kinds,
            deck,
            idle,
            ready,
            epoll,
            timer,
            armed: None,
            is_polled,
            seeds,
            arrivals,
            rate,
            pace,
        })
    }

    pub fn run(&mut self, meter: &mut Meter) -> Result<()> {
        match self.rate.filter(|_| meter.stage() != Stage::Ageing) {
            Some(rate) => self.run_at(rate, meter),
            None => self.run_flat_out(meter),
        }
    }

    fn in_flight(&self) -> usize {
        self.clients.len() - self.idle.len()
    }

    /// An embedded database works on this thread, so it takes one event at a time.
    fn has_room(&self) -> bool {
        !self.idle.is_empty() && (self.is_polled || self.in_flight() == 0)
    }

    fn start(&mut self, began: u64) -> Result<()> {
        let Some(index) = self.idle.pop_front() else { return Ok(()) };
        self.clients[index].start(&mut self.work, self.deck.deal(), self.seeds.next_u64(), began)?;
        if !self.is_polled {
            self.ready.push_back(index);
        }
        Ok(())
    }

    /// Waits until a connection can go on, or the timer rings.
    fn wait(&mut self) -> Result<()> {
        let mut events = [EpollEvent::empty(); 64];
        let count = self
            .epoll
            .wait(&mut events, EpollTimeout::NONE)
            .or_else(|errno| if errno == Errno::EINTR { Ok(0) } else { Err(errno) })?;
        for event in &events[..count] {
            match event.data() {
                TIMER => self.armed = None,
                index => self.ready.push_back(index as usize),
            }
        }
        Ok(())
    }

    /// Lets one connection go on, waiting for one if need be.
    fn step(&mut self, meter: &mut Meter) -> Result<()> {
        if self.ready.is_empty() {
            self.wait()?;
        }
        let Some(index) = self.ready.pop_front() else { return Ok(()) };
        let client = &mut self.clients[index];
        if client.advance(&mut self.work)? {
            meter.skip();
            meter.count(0, client.began, 0);
            // A mix has a kind for each transaction, and its operations are events. Those of other tests are queries.
            if self.kinds.len() > 1 {
                meter.time_also(1 + client.transaction, client.began);
            } else {
                meter.add_operations(self.work.script.steps.len() as u64 - 1);
            }
            self.idle.push_back(index);
        } else if !self.is_polled {
            self.ready.push_back(index);
        }
        Ok(())
    }

    fn run_flat_out(&mut self, meter: &mut Meter) -> Result<()> {
        while self.has_room() {
            self.start(meter.skip())?;
        }
        while self.in_flight() > 0 {
            self.step(meter)?;
            if self.has_room() && meter.is_running() {
                self.start(meter.now())?;
            }
        }
        Ok(())
    }

    /// Events arrive at random, whatever the server does, and each is timed from its arrival.
    fn run_at(&mut self, rate: f64, meter: &mut Meter) -> Result<()> {
        let clock = meter.clock();
        let begun = meter.skip();
        let cpu = thread_seconds();
        let before = self.work.counts.events;
        let give_up = meter.after(meter.time_left() + meter.time_left().max(LEAST_GRACE));
        let gap = |rng: &mut SmallRng| clock.ticks(Duration::from_secs_f64(-(1.0 - rng.random::<f64>()).ln() / rate));
        let mut due = begun;
        let mut had_room = begun;
        let mut late = 0;
        let is_behind = loop {
            let now = meter.skip();
            if !meter.is_running() && self.work.counts.events > before {
                let behind = clock.seconds(now.saturating_sub(due)) + self.in_flight() as f64 / rate;
                let is_level = behind <= BEHIND * clock.seconds(now - begun);
                if is_level || now > give_up || meter.limit().is_none() {
                    break !is_level;
                }
            }
            if !self.has_room() {
                self.step(meter)?;
                had_room = meter.now();
            } else if due <= now {
                late += u64::from(clock.seconds(now.saturating_sub(due.max(had_room))) > LATE_SECONDS);
                self.start(due)?;
                due += gap(&mut self.arrivals);
            } else {
                if self.ready.is_empty() && self.armed.replace(due) != Some(due) {
                    let wait = Duration::from_nanos(clock.nanoseconds(due - now) + 1);
                    self.timer.set(Expiration::OneShot(wait.into()), TimerSetTimeFlags::empty())?;
                }
                self.step(meter)?;
            }
        };
        let seconds = clock.seconds(meter.now() - begun);
        let finished = (self.work.counts.events - before) as f64;
        let busy = (thread_seconds() - cpu) / seconds;
        self.pace = Pace {
            is_behind,
            achieved: finished / seconds,
            busy,
            late: late as f64 / (finished + self.in_flight() as f64),
        };
        while self.in_flight() > 0 {
            self.step(meter)?;
        }
        Ok(())
    }
}
