//! A clock cheap enough to read after every operation, and shared by all processes on a machine.

use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// A calibration of this length finds the counter's rate to about one part in 20,000.
const CALIBRATION_NANOSECONDS: u64 = 1_000_000;

/// The CPU's time-stamp counter where the kernel itself trusts it, and the monotonic clock elsewhere.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Clock {
    counter: bool,
    nanoseconds_per_tick: f64,
}

impl Clock {
    pub fn calibrate() -> Self {
        let source = std::fs::read_to_string("/sys/devices/system/clocksource/clocksource0/current_clocksource");
        if !cfg!(target_arch = "x86_64") || !source.is_ok_and(|source| source.trim() == "tsc") {
            return Self { counter: false, nanoseconds_per_tick: 1.0 };
        }
        let (first_tick, first_time) = both_clocks();
        while monotonic() < first_time + CALIBRATION_NANOSECONDS {}
        let (last_tick, last_time) = both_clocks();
        Self { counter: true, nanoseconds_per_tick: (last_time - first_time) as f64 / (last_tick - first_tick) as f64 }
    }

    #[inline]
    pub fn now(&self) -> u64 {
        if self.counter { counter() } else { monotonic() }
    }

    #[inline]
    pub fn nanoseconds(&self, ticks: u64) -> u64 {
        // Signed conversions are one instruction each.
        (ticks as i64 as f64 * self.nanoseconds_per_tick) as i64 as u64
    }

    pub fn seconds(&self, ticks: u64) -> f64 {
        ticks as f64 * self.nanoseconds_per_tick / 1e9
    }

    pub fn ticks_in(&self, seconds: f64) -> u64 {
        (seconds * 1e9 / self.nanoseconds_per_tick) as u64
    }

    pub fn ticks(&self, duration: Duration) -> u64 {
        (duration.as_nanos() as f64 / self.nanoseconds_per_tick) as u64
    }
}

/// Reads both clocks at one moment. It tries several times, and keeps the try that was least disturbed.
fn both_clocks() -> (u64, u64) {
    let read = |_| {
        let before = counter();
        let time = monotonic();
        let after = counter();
        (after.abs_diff(before), before.midpoint(after), time)
    };
    let (_, tick, time) = (0..8).map(read).min().unwrap_or_default();
    (tick, time)
}

fn monotonic() -> u64 {
    clock_gettime(ClockId::CLOCK_MONOTONIC).map_or(0, |now| Duration::from(now).as_nanos() as u64)
}

#[cfg(target_arch = "x86_64")]
#[inline]
#[allow(unsafe_code)]
fn counter() -> u64 {
    // SAFETY: every x86-64 CPU has the instruction, and it touches no memory.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[cfg(not(target_arch = "x86_64"))]
fn counter() -> u64 {
    monotonic()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_time_with_the_kernel() {
        let clock = Clock::calibrate();
        // However the machine stalls, the inner span is no longer than the clock's, and the outer no shorter.
        let outer = monotonic();
        let start = clock.now();
        let inner = monotonic();
        std::thread::sleep(Duration::from_millis(50));
        let inner = monotonic() - inner;
        let ticks = clock.now() - start;
        let outer = monotonic() - outer;
        let measured = clock.nanoseconds(ticks) as f64;
        assert!(inner as f64 * 0.99 < measured && measured < outer as f64 * 1.01, "{inner} {measured} {outer}");
    }
}
