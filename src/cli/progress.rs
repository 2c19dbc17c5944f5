//! Shows on standard error how a run is going. It draws only between rounds, so that it takes no
//! CPU from a trial.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::output;
use crate::record::{Event, Record};
use crate::report::{self, rough_time};

const ON_A_TERMINAL: Duration = Duration::from_millis(200);
/// In a log, lines start this far apart and grow rarer, so that a long run does not fill it.
const IN_A_LOG: Duration = Duration::from_secs(3);

pub struct ProgressLine {
    bar: ProgressBar,
    limit: String,
    started: Instant,
    next: Duration,
}

impl ProgressLine {
    pub fn start(allowance: Option<Duration>, spent: f64) -> Self {
        let style = ProgressStyle::with_template("{wide_msg}").expect("the template is fixed");
        let limit = allowance.map(|time| format!(" of up to {}", rough_time((time.as_secs_f64() - spent).max(0.0))));
        let bar = ProgressBar::no_length().with_style(style);
        let mut progress =
            Self { bar, limit: limit.unwrap_or_default(), started: Instant::now(), next: Duration::ZERO };
        progress.say("measuring; Ctrl-C stops and reports what there is");
        progress
    }

    pub fn show(&mut self, event: &Event, record: &Record) {
        if let Event::Round(round) = event
            && self.started.elapsed() >= self.next
        {
            self.say(&report::progress(record, round.point));
        }
    }

    fn say(&mut self, message: &str) {
        let elapsed = self.started.elapsed();
        let line = format!("[{}{}] {message}", rough_time(elapsed.as_secs_f64().round()), self.limit);
        if self.bar.is_hidden() {
            output::say(&line);
            self.next = elapsed + IN_A_LOG.max(elapsed / 5);
        } else {
            self.bar.set_message(report::printable(&line));
            self.next = elapsed + ON_A_TERMINAL;
        }
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
