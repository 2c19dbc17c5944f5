//! Axes, and the frame that every plot is drawn in.

use maud::{Markup, html};

use crate::record::Record;
use crate::report::number::quantity;
use crate::report::printable;
use crate::units::Unit;

pub const WIDTH: f64 = 440.0;
const LEFT: f64 = 72.0;
const RIGHT: f64 = WIDTH - 24.0;
const TOP: f64 = 28.0;
const BOTTOM: f64 = 190.0;
const LINE: f64 = 16.0;
/// About how wide a character is.
pub const LETTER: f64 = 6.4;
/// `plots.css` has a colour and a dash for this many variants.
const STYLES: usize = 6;

/// An axis maps values to places on the page.
#[derive(Clone, Copy)]
pub struct Axis {
    low: f64,
    high: f64,
    is_log: bool,
    places: [f64; 2],
}

pub type Ticks = Vec<(f64, String)>;

impl Axis {
    /// Makes an axis that is just wide enough for `values`.
    pub fn over(values: impl IntoIterator<Item = f64>, is_log: bool, places: [f64; 2]) -> Self {
        let scaled =
            values.into_iter().map(|value| if is_log { value.ln() } else { value }).filter(|value| value.is_finite());
        let (low, high) =
            scaled.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((0.0, 1.0));
        let room = if high > low { (high - low) * 0.04 } else { (low.abs() * 0.01).max(1e-12) };
        Self { low: low - room, high: high + room, is_log, places }
    }

    pub fn across(values: impl IntoIterator<Item = f64>, is_log: bool) -> Self {
        Self::over(values, is_log, [LEFT, RIGHT])
    }

    pub fn up(values: impl IntoIterator<Item = f64>, is_log: bool) -> Self {
        Self::over(values, is_log, [BOTTOM, TOP])
    }

    /// A value beyond the axis is put at its end.
    pub fn at(&self, value: f64) -> f64 {
        let share =
            ((if self.is_log { value.ln() } else { value } - self.low) / (self.high - self.low)).clamp(0.0, 1.0);
        ((self.places[0] + share * (self.places[1] - self.places[0])) * 10.0).round() / 10.0
    }

    /// Up to about five round values, in steps of `unit`'s own multiples.
    pub fn round_values(&self, unit: Unit) -> Vec<f64> {
        // The room around the values can take an end to zero or infinity, which are endless decades apart.
        let value = |end: f64| if self.is_log { end.exp().clamp(f64::MIN_POSITIVE, f64::MAX) } else { end };
        let [low, high] = [self.low, self.high].map(value);
        if self.is_log && high / low > 4.0 {
            let decades = (low.log10().floor() as i32..=high.log10().ceil() as i32).map(|power| 10f64.powi(power));
            let steps: &[f64] = if high / low > 200.0 {
                &[1.0]
            } else if high / low > 20.0 {
                &[1.0, 3.0]
            } else {
                &[1.0, 2.0, 5.0]
            };
            let all: Vec<f64> = decades
                .flat_map(|decade| steps.iter().map(move |step| step * decade))
                .filter(|value| (low..high).contains(value))
                .collect();
            return all.iter().copied().step_by(all.len().div_ceil(6).max(1)).collect();
        }
        let is_binary = matches!(unit, Unit::Bytes | Unit::BytesPerSecond);
        let multiple = if is_binary { 1024f64.powf(high.max(1.0).log(1024.0).floor()) } else { 1.0 };
        let least = (high - low) / 5.0 / multiple;
        let decade = 10f64.powf(least.log10().floor());
        let step =
            [1.0, 2.0, 5.0, 10.0].into_iter().map(|step| step * decade).find(|step| *step >= least).unwrap_or(decade)
                * multiple;
        (0..6)
            .map(|index| ((low / step).ceil() + f64::from(index)) * step + 0.0)
            .filter(|value| *value <= high)
            .collect()
    }

    /// Values too close to be told apart in print get one tick between them.
    pub fn ticks(&self, unit: Unit) -> Ticks {
        let mut ticks: Ticks =
            self.round_values(unit).into_iter().map(|value| (value, quantity(Some(value), unit))).collect();
        ticks.dedup_by(|a, b| a.1 == b.1);
        ticks
    }
}

/// Makes `text` printable, and cuts it to fit `width`.
pub fn clip(text: &str, width: f64) -> String {
    let text = printable(text);
    let most = (width / LETTER) as usize;
    if text.chars().count() <= most { text } else { text.chars().take(most.saturating_sub(1)).chain(['…']).collect() }
}

pub fn class(variant: usize) -> String {
    format!("v{}", variant % STYLES)
}

pub fn figure(title: &str, [width, height]: [f64; 2], body: Markup) -> Markup {
    html! {
        figure {
            svg xmlns="http://www.w3.org/2000/svg" viewBox={ "0 0 " (width) " " (height) } role="img" aria-label=(printable(title)) {
                rect.paper width="100%" height="100%" {}
                text.title x="4" y="15" { (clip(title, width * 0.9)) }
                (body)
            }
            button type="button" { "Save as SVG" }
        }
    }
}

pub struct Plot {
    pub x: Axis,
    pub y: Axis,
    pub marks: Vec<Markup>,
    pub rows: Vec<MarkRow>,
    /// What is drawn behind the grid.
    background: Vec<Markup>,
}

/// Stretches of the axis across, which are drawn as a labelled row under a plot.
pub struct MarkRow {
    pub variant: usize,
    pub label: String,
    pub spans: Vec<[f64; 2]>,
}

impl Plot {
    pub fn new(x: Axis, y: Axis) -> Self {
        Self { x, y, marks: Vec::new(), rows: Vec::new(), background: Vec::new() }
    }

    /// Shades a stretch of the axis across, and names it.
    pub fn shade(&mut self, span: [f64; 2], name: &str) {
        let [left, right] = span.map(|value| self.x.at(value));
        self.background.push(html! {
            rect.band x=(left) y=(TOP) width=((right - left).round()) height=(BOTTOM - TOP) {}
            text.aside x=(left.round() + 3.0) y=(TOP + 11.0) { (name) }
        });
    }

    /// Draws a row with its label's baseline at `y`. Even the shortest stretch is wide enough to see.
    fn row(&self, row: &MarkRow, y: f64) -> Markup {
        let stretch = |span: &[f64; 2]| {
            let [left, right] = span.map(|value| self.x.at(value));
            format!("M{left} {}H{}", y + 7.0, right.max(left.round() + 1.0))
        };
        html! {
            text.aside x=(LEFT) y=(y) { (clip(&row.label, RIGHT - LEFT)) }
            path.grid d={ "M" (LEFT) " " (y + 7.0) "H" (RIGHT) } {}
            path class={ "stretches " (class(row.variant)) } d=(row.spans.iter().map(stretch).collect::<String>()) {}
        }
    }

    fn places(&self, points: impl IntoIterator<Item = (f64, f64)>) -> impl Iterator<Item = String> {
        let across = self.x;
        let up = self.y;
        points.into_iter().map(move |(x, y)| format!("{} {}", across.at(x), up.at(y)))
    }

    pub fn path(&mut self, class: &str, strokes: impl IntoIterator<Item = Vec<(f64, f64)>>) {
        let steps: String = strokes
            .into_iter()
            .map(|points| format!("M{}", self.places(points).collect::<Vec<_>>().join(" ")))
            .collect();
        self.marks.push(html! { path class=(class) d=(steps) {} });
    }

    pub fn line(&mut self, variant: usize, points: Vec<(f64, f64)>) {
        self.path(&format!("line {}", class(variant)), [points].into_iter().filter(|points| !points.is_empty()));
    }

    pub fn dots(&mut self, variant: usize, points: impl IntoIterator<Item = (f64, f64)>) {
        let steps: String = self.places(points).map(|place| format!("M{place}h0")).collect();
        self.marks.push(html! { path class={ "dots " (class(variant)) } d=(steps) {} });
    }

    /// Finishes the plot. With `legend`, the variants' lines are named under the plot.
    pub fn finish(self, title: &str, [across, up]: [Ticks; 2], legend: Option<&Record>) -> Markup {
        let mut x = LEFT;
        let mut y = BOTTOM + LINE * 2.2;
        let mut keys = Vec::new();
        for row in &self.rows {
            keys.push(self.row(row, y.round()));
            y += LINE * 1.6;
        }
        for (index, variant) in legend.iter().flat_map(|record| record.plan.variants.iter().enumerate()) {
            let name = clip(&variant.name, RIGHT - LEFT - 30.0);
            let width = name.chars().count() as f64 * LETTER + 44.0;
            (x, y) = if x + width > WIDTH && x > LEFT { (LEFT, y + LINE) } else { (x, y) };
            keys.push(html! { path class={ "line " (class(index)) } d={ "M" (x.round()) " " (y - 4.0) "h24" } {} text x=(x.round() + 28.0) y=(y) { (name) } });
            x += width;
        }
        let grid: String = up.iter().map(|(value, _)| format!("M{LEFT} {}H{RIGHT}", self.y.at(*value))).collect();
        let feet: String = across.iter().map(|(value, _)| format!("M{} {BOTTOM}v4", self.x.at(*value))).collect();
        let room = (RIGHT - LEFT) / across.len().max(1) as f64;
        let body = html! {
            @for shape in &self.background { (shape) }
            path.grid d=(grid) {}
            path.axis d={ "M" (LEFT) " " (BOTTOM) "H" (RIGHT) (feet) } {}
            g.end { @for (value, text) in &up { text x=(LEFT - 5.0) y=((self.y.at(*value) + 4.0).round()) { (text) } } }
            g.middle { @for (value, text) in &across { text x=(self.x.at(*value)) y=(BOTTOM + LINE) { (clip(text, room.max(52.0))) } } }
            @for mark in self.marks.iter().chain(&keys) { (mark) }
        };
        figure(title, [WIDTH, (y + 8.0).round()], body)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_axis_over_all_numbers_has_a_few_round_values() {
        let values = Axis::up([1e-320, 1e308], true).round_values(Unit::Plain);
        assert!((2..=6).contains(&values.len()), "{values:?}");
    }
}
