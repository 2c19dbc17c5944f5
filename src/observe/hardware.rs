//! The CPU's own counters, for this process and all that it goes on to start.

use perf_event::events::{Event, Hardware};
use perf_event::{Builder, ReadFormat};

use super::counter::Counter;
use super::trial_counters::{BRANCH_MISSES, CACHE_MISSES, CYCLES, INSTRUCTIONS};
use crate::facts;
use crate::record::Counters;

/// Each counter has an event for each kind of core.
#[derive(Default)]
pub struct HardwareCounters(Vec<(Counter, Vec<perf_event::Counter>)>);

/// The numbers of a hybrid Intel CPU's two monitoring units, or else zero for the only one.
fn units() -> Vec<u64> {
    let number = |name| facts::value(format!("/sys/bus/event_source/devices/{name}/type"))?.parse().ok();
    ["cpu_core", "cpu_atom"].into_iter().map(number).collect::<Option<_>>().unwrap_or(vec![0])
}

impl HardwareCounters {
    pub fn open() -> Self {
        let events = [
            (CYCLES, Hardware::CPU_CYCLES),
            (INSTRUCTIONS, Hardware::INSTRUCTIONS),
            (CACHE_MISSES, Hardware::CACHE_MISSES),
            (BRANCH_MISSES, Hardware::BRANCH_MISSES),
        ];
        Self::of(&events, &units())
    }

    fn of(events: &[(Counter, impl Event + Copy)], units: &[u64]) -> Self {
        let open = |event, unit: u64, is_user_only| {
            let mut builder = Builder::new(event);
            builder.attrs_mut().config |= unit << 32;
            let times = ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING;
            builder.inherit(true).enabled(true).exclude_kernel(is_user_only).read_format(times).build().ok()
        };
        // A count from only some of the cores would mislead.
        let on_all = |event| {
            units
                .iter()
                .map(|unit| open(event, *unit, false).or_else(|| open(event, *unit, true)))
                .collect::<Option<_>>()
        };
        Self(events.iter().filter_map(|(counter, event)| Some((*counter, on_all(*event)?))).collect())
    }

    /// Counters that had to take turns are scaled up to the whole time. Each kind of core runs for a part of that.
    pub fn read(&mut self) -> Counters {
        let scaled = |(counter, events): &mut (Counter, Vec<perf_event::Counter>)| {
            let all: Vec<_> = events.iter_mut().map(|event| event.read_count_and_time().ok()).collect::<Option<_>>()?;
            let count: u64 = all.iter().map(|own| own.count).sum();
            let running: u64 = all.iter().map(|own| own.time_running).sum();
            Some((counter.name().into(), count as f64 * all.first()?.time_enabled as f64 / running.max(1) as f64))
        };
        self.0.iter_mut().filter_map(scaled).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::observe::trial_counters::{MINOR_FAULTS, since};

    /// Few virtual machines have hardware counters, so one of the kernel's own stands in for them.
    #[test]
    fn perf_counters_follow_the_threads_that_are_started() {
        let mut counters = HardwareCounters::of(&[(MINOR_FAULTS, perf_event::events::Software::PAGE_FAULTS)], &[0]);
        if crate::skip::can(!counters.0.is_empty(), "perf events") {
            let before = counters.read();
            let touch =
                || (0..1000).for_each(|_| memmap2::MmapMut::map_anon(4096).unwrap()[0] = std::hint::black_box(1));
            std::thread::spawn(touch).join().unwrap();
            assert!((1000.0..1200.0).contains(&MINOR_FAULTS.get(&since(&before, counters.read())).unwrap()));
        }
    }
}
