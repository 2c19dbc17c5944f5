//! `drivers`: clients on other machines. Each machine runs abperf in a hidden role, and is one lane of the trial.

use std::io::{self, Write};
use std::net::IpAddr;
use std::process::{Child, ChildStdout};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};

use super::client::{Client, EventCounts, LaneWork};
use super::generator::{LoadGenerator, Pace};
use super::keys::{CLIENTS, DRIVERS, dialect};
use super::script::Script;
use super::suite;
use crate::database::{Address, Connection};
use crate::plan::Keys;
use crate::protocol::{self, Leased, Limit};
use crate::record::{Latency, Timeline};
use crate::workload::{Clock, Lane, Meter, Stage, TurnOrder};
use crate::{facts, remote};

pub const ROLE: &str = "__driver";

#[derive(Serialize, Deserialize)]
pub enum DriverOrder {
    /// Asks a driver for the address that its ssh connection comes from.
    Peer,
    Connect {
        keys: Keys,
        url: String,
        greeting: Vec<String>,
        clients: usize,
    },
    Begin {
        phase: String,
        rate: Option<f64>,
        seed: u64,
        /// Which of the drivers this is, and how many there are.
        place: (u64, u64),
    },
    Turn {
        time: Duration,
        is_measured: bool,
        stage: Stage,
    },
    End,
}

#[derive(Default, Serialize, Deserialize)]
pub struct DriverAnswer {
    peer: Option<IpAddr>,
    pub operations: u64,
    pub latencies: Vec<(String, Latency)>,
    /// A timeline for each of the driver's threads.
    pub timelines: Vec<Timeline>,
    pub counts: EventCounts,
    pub paces: Vec<Pace>,
}

pub struct DriverHost {
    host: String,
    ssh: Child,
    input: remote::Input,
    output: ChildStdout,
    pub clients: usize,
    peer: Option<IpAddr>,
}

impl DriverHost {
    /// Shares the clients out among the machines.
    pub fn start_all(keys: &Keys) -> Result<Vec<Self>> {
        let hosts = Vec::from_iter(remote::hosts(keys.text(DRIVERS)));
        let clients = keys.number(CLIENTS) as usize;
        let start = |(index, host): (usize, &&str)| {
            let (mut ssh, input, mut output) = remote::start(host, [ROLE])?;
            if protocol::expect_greeting(&mut output).is_err() {
                drop(input);
                bail!("drivers: {}", remote::explain(host, ssh.wait()?));
            }
            let clients = (index..clients).step_by(hosts.len()).count();
            let mut remote = Self { host: (*host).into(), ssh, input, output, clients, peer: None };
            remote.peer = remote.ask(&DriverOrder::Peer)?.peer;
            Ok(remote)
        };
        hosts.iter().enumerate().take(clients).map(start).collect()
    }

    pub fn ask(&mut self, order: &DriverOrder) -> Result<DriverAnswer> {
        let answer = protocol::send(&mut self.input, order)
            .and_then(|()| protocol::receive::<Result<DriverAnswer, String>>(&mut self.output));
        answer
            .with_context(|| format!("the connection to {} was lost", self.host))?
            .map_err(|why| anyhow!("on {}: {why}", self.host))
    }

    pub fn peer(&self) -> Result<IpAddr> {
        self.peer.with_context(|| format!("{} cannot tell this machine's address; give it with listen", self.host))
    }
}

impl Drop for DriverHost {
    fn drop(&mut self) {
        let _ = self.ssh.kill().and_then(|()| self.ssh.wait());
    }
}

impl Lane for LoadGenerator<'_> {
    fn kinds(&self) -> &[&str] {
        &self.kinds
    }

    fn run(&mut self, meter: &mut Meter) -> Result<()> {
        LoadGenerator::run(self, meter)
    }
}

/// Runs every thread's turn, and merges what they measured.
fn turn(
    generators: &mut [LoadGenerator],
    clock: Clock,
    time: Duration,
    is_measured: bool,
    stage: Stage,
) -> Result<DriverAnswer> {
    let start = clock.now();
    let (head, limit) = if is_measured { (Duration::ZERO, time) } else { (time, Duration::ZERO) };
    let work = |generator: &mut LoadGenerator| {
        let mut meter = Meter::new(clock, generator.kinds(), None);
        let stretch = meter
            .turn(generator, TurnOrder { start, head, limit: Limit::Time(limit), timeline_zero: Some(start), stage })?;
        anyhow::Ok((stretch.operations + stretch.dropped, meter.finish(), generator.work.counts.take(), generator.pace))
    };
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(generators.iter_mut().map(|generator| scope.spawn(|| work(generator))));
        let mut answer = DriverAnswer::default();
        for thread in threads {
            let (operations, (latencies, timeline), counts, pace) =
                thread.join().map_err(|_| anyhow!("a thread crashed"))??;
            answer.operations += operations;
            answer.counts.add(&counts);
            answer.paces.push(pace);
            answer.timelines.push(timeline);
            Latency::merge_by_kind(&mut answer.latencies, &latencies);
        }
        Ok(answer)
    })
}

fn reply(answer: Result<DriverAnswer>) -> Result<()> {
    let mut output = io::stdout();
    Ok(protocol::send(&mut output, &answer.map_err(|error| format!("{error:#}"))).and_then(|()| output.flush())?)
}

/// Runs one test on a driver, turn by turn, until it is ordered to end.
fn serve_test(
    input: &mut Leased,
    keys: &Keys,
    script: &Script,
    spare: &mut Vec<Box<dyn Connection>>,
    (rate, seed): (Option<f64>, u64),
) -> Result<()> {
    let clients = spare.len();
    let dialect = dialect(keys)?;
    let clock = Clock::calibrate();
    let threads = clients.min(facts::allowed_cpus(0)?.len());
    let generator = |index: usize| {
        let share = (index..clients).step_by(threads).count();
        let own =
            spare.drain(..share).map(|connection| Client::new(connection, script, dialect)).collect::<Result<_>>()?;
        let rate = rate.map(|rate| rate * share as f64 / clients as f64);
        LoadGenerator::new(own, LaneWork::new(script, keys), rate, seed.wrapping_add((index as u64) << 8))
    };
    let mut generators = (0..threads).map(generator).collect::<Result<Vec<_>>>()?;
    reply(Ok(DriverAnswer::default()))?;
    while let DriverOrder::Turn { time, is_measured, stage } = protocol::receive(input)? {
        reply(turn(&mut generators, clock, time, is_measured, stage))?;
    }
    spare.extend(
        generators.iter_mut().flat_map(|generator| generator.clients.drain(..)).map(|client| client.connection),
    );
    Ok(())
}

pub fn serve() -> Result<()> {
    protocol::greet(&mut io::stdout()).and_then(|()| io::stdout().flush())?;
    let mut input = Leased::open()?;
    let mut own = Keys::default();
    let mut spare = Vec::new();
    while let Ok(order) = protocol::receive(&mut input) {
        let obey = || {
            match order {
                DriverOrder::Connect { keys, url, greeting, clients } => {
                    facts::allow_open_files(clients as u64 + 1024)?;
                    let address = Address::parse(&url)?;
                    spare =
                        (0..clients).map(|_| super::session::connect(&address, &greeting)).collect::<Result<_>>()?;
                    own = keys;
                }
                DriverOrder::Begin { phase, rate, seed, place: (machine, machines) } => {
                    let test = suite::tests(&own)
                        .into_iter()
                        .find(|test| test.phase() == phase)
                        .context("there is no such test")?;
                    let mut script = test.script(&own)?;
                    script.sequences.iter_mut().for_each(|sequence| sequence.share(machine, machines));
                    serve_test(&mut input, &own, &script, &mut spare, (rate, seed))?;
                }
                _ => {}
            }
            let peer = std::env::var("SSH_CONNECTION").ok().and_then(|text| text.split(' ').next()?.parse().ok());
            Ok(DriverAnswer { peer, ..DriverAnswer::default() })
        };
        reply(obey())?;
    }
    Ok(())
}
