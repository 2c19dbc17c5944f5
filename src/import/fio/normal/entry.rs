//! The lines of one entry in fio's normal output, in which each number has a unit of its own.

use anyhow::Result;

use crate::import::fio::figure::Figure;
use crate::import::fio::{ALL_CLIENTS, DIRECTIONS, DirectionStats, FioEntry, FioLatency, faults};
use crate::import::scan::Span;

#[derive(Clone, Copy)]
enum LatencyKind {
    Total,
    Completion,
    Sync,
}

pub(super) struct EntryParser {
    job: FioEntry,
    /// The rate of each direction, as fio printed it.
    rates: Vec<Figure>,
    /// The table of percentiles being read, and how many of its units make a second.
    table: Option<(LatencyKind, f64)>,
    /// Whether the lines are those of `unified_rw_reporting=both`, which repeat the directions as their sum.
    is_in_sum: bool,
    /// Whether the line of counts has been read. The entry's later lines are not needed.
    is_whole: bool,
}

impl EntryParser {
    /// Starts an entry from the rest of its title, `0, jobs=1): err= 0: pid=7: ...`.
    pub fn new(name: &str, title: Span, host: &str) -> Result<Self> {
        let [group, members, error] = title.numbers("{}, jobs={}): err={}*")?;
        let job = FioEntry {
            name: name.into(),
            group: group as u64,
            host: (!host.is_empty()).then(|| host.into()),
            members: Some(members as u64),
            fault: faults::of_error(error as u64),
            ..FioEntry::default()
        };
        Ok(Self { job, rates: Vec::new(), table: None, is_in_sum: false, is_whole: false })
    }

    pub fn finish(self) -> FioEntry {
        self.job
    }

    pub fn read(&mut self, line: Span) -> Result<()> {
        if self.is_whole {
            return Ok(());
        }
        if let Some(row) = line.without_prefix("|") {
            return self.read_percentiles(row);
        }
        self.table = None;
        let Some((label, rest)) = line.around(":") else { return Ok(()) };
        match label.text {
            "mixed" if !self.job.directions.is_empty() => {
                self.is_in_sum = true;
                Ok(())
            }
            name if DIRECTIONS.contains(&name) => self.read_direction(name, rest),
            "cpu" => {
                self.job.cpu = rest.numbers("usr={}%, sys={}%, ctx={}*")?.map(Some);
                Ok(())
            }
            _ if label.starts_with("issued") => self.read_counts(rest),
            _ => self.read_latency(label, rest),
        }
    }

    fn read_direction(&mut self, name: &str, text: Span) -> Result<()> {
        if self.job.directions.iter().any(|known| known.name == name) {
            return Err(text.error(format_args!("its job already has a line for `{name}`")));
        }
        let figures = match text.starts_with("io=") {
            true => old_figures(text),
            false => figures(text, self.job.name == ALL_CLIENTS),
        };
        let (rate, bandwidth, seconds) = figures?;
        let direction = DirectionStats {
            name: name.into(),
            rate: rate.value,
            bandwidth: bandwidth.value,
            seconds,
            ..DirectionStats::default()
        };
        self.job.directions.push(direction);
        self.rates.push(rate);
        Ok(())
    }

    fn latency(&mut self, timed: LatencyKind) -> Option<&mut FioLatency> {
        match timed {
            LatencyKind::Total | LatencyKind::Completion if self.is_in_sum => None,
            LatencyKind::Total => self.job.directions.last_mut().map(|direction| &mut direction.total),
            LatencyKind::Completion => self.job.directions.last_mut().map(|direction| &mut direction.completion),
            LatencyKind::Sync => Some(&mut self.job.sync),
        }
    }

    /// Reads `clat (usec): min=1, max=9, avg=2.50, ...`, or the title `clat percentiles (usec):`. The lines for a
    /// single priority have more words in their labels, and are passed over.
    fn read_latency(&mut self, label: Span, text: Span) -> Result<()> {
        let words: Vec<&str> = label.split_whitespace().take(4).collect();
        let (kind, unit) = match words[..] {
            [kind, "percentiles", unit] => (kind, unit),
            [kind, unit] if text.starts_with("min=") => (kind, unit),
            _ => return Ok(()),
        };
        let timed = match kind {
            "lat" => LatencyKind::Total,
            "clat" => LatencyKind::Completion,
            "sync" => LatencyKind::Sync,
            _ => return Ok(()),
        };
        let scale = match unit {
            "(nsec)" => 1e9,
            "(usec)" => 1e6,
            "(msec)" => 1e3,
            _ => return Err(label.error("expected the unit (nsec), (usec) or (msec)")),
        };
        if words.len() == 3 {
            self.table = Some((timed, scale));
            return Ok(());
        }
        let [mean] = text.after("avg=").unwrap_or(text).numbers("{}, stdev=*")?;
        // The greatest time only adds to a timeline, so one that cannot be read is no reason to refuse the run.
        let max = text.after("max=").and_then(|max| Figure::count(max.until(",")).ok());
        if let Some(latency) = self.latency(timed) {
            latency.mean = Some(mean / scale);
            latency.max = max.map(|max| max.value / scale);
        }
        Ok(())
    }

    /// Reads `1.00th=[ 1480],  5.00th=[ 1480],`.
    fn read_percentiles(&mut self, row: Span) -> Result<()> {
        let Some((timed, scale)) = self.table else { return Ok(()) };
        for cell in row.parts("]").map(|cell| cell.without_prefix(",").unwrap_or(cell)).filter(|cell| !cell.is_empty())
        {
            let [percent, time] = cell.numbers("{}th=[{}")?;
            if let Some(latency) = self.latency(timed) {
                latency.percentiles.push((percent, time / scale));
            }
        }
        Ok(())
    }

    /// Reads `total=5,0,0,0 short=...`, or 2.x's `total=r=5/w=0/d=0, short=...`. fio works out each rate from these
    /// counts, so they undo its rounding, which turns 4.99 into 4.
    fn read_counts(&mut self, text: Span) -> Result<()> {
        self.is_whole = true;
        let Some(list) = text.without_prefix("total=").map(|list| list.until("short=")) else { return Ok(()) };
        let counts = list.parts(if list.contains('/') { "/" } else { "," }).filter(|count| !count.is_empty());
        let counts = counts.map(|count| count.after("=").unwrap_or(count));
        let counts = counts.map(|count| count.part(count.text.trim_end_matches(',')).count());
        let counts: Vec<u64> = counts.collect::<Result<_>>()?;
        for (direction, printed) in self.job.directions.iter_mut().zip(&self.rates) {
            // The sum of all directions is counted in the first place.
            let place = DIRECTIONS[..3].iter().position(|name| *name == direction.name).unwrap_or(0);
            let Some(count) = counts.get(place).map(|count| *count as f64) else { continue };
            let exact = Figure::exact(count / direction.seconds);
            if printed.agrees_with(exact) {
                direction.rate = printed.checked_by(exact).value;
                direction.count = Some(count);
                direction.exact_work = Some(count);
            }
        }
        Ok(())
    }
}

/// The rate, bandwidth and seconds in `IOPS=998, BW=3992KiB/s (4088kB/s)(2000KiB/501msec); 0 zone resets`.
fn figures(text: Span, is_of_clients: bool) -> Result<(Figure, Figure, f64)> {
    let parts = || {
        let (rate, rest) = text.without_prefix("IOPS=")?.around(", BW=")?;
        let (first, rest) = rest.around("(")?;
        let (second, rest) = rest.around(")")?;
        let (bytes, rest) = rest.without_prefix("(")?.around("/")?;
        Some([rate, first, second, bytes, rest.around(")")?.0])
    };
    let Some([rate, first, second, bytes, time]) = parts() else {
        return Err(text.error("expected the form `IOPS=998, BW=3992KiB/s (4088kB/s)(2000KiB/501msec)`"));
    };
    let rate = Figure::count(rate)?;
    let bandwidth = if is_of_clients { Figure::bandwidth_of_clients } else { Figure::bandwidth };
    let seconds = time.quantity(&[("msec", 1.0)])? / 1e3;
    let bandwidth = bandwidth(first)?.checked_by(bandwidth(second)?).checked_by(Figure::bytes(bytes)?.per(seconds));
    Ok((rate, bandwidth, seconds))
}

/// Like [`figures`], for 2.x's `io=4096.0MB, bw=266966KB/s, iops=66741, runt= 15711msec`.
fn old_figures(text: Span) -> Result<(Figure, Figure, f64)> {
    let parts = || {
        let (bandwidth, rest) = text.after(", bw=")?.around(", iops=")?;
        let (rate, time) = rest.around(", runt=")?;
        Some([rate, bandwidth, time])
    };
    let Some([rate, bandwidth, time]) = parts() else {
        return Err(text.error("expected the form `io=20000KB, bw=4000KB/s, iops=1000, runt=5000msec`"));
    };
    Ok((Figure::count(rate)?, Figure::old_bandwidth(bandwidth)?, time.quantity(&[("msec", 1.0)])? / 1e3))
}
