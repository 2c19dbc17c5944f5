//! A differential flame graph, drawn by inferno.

use inferno::flamegraph::{self, Options};
use maud::{Markup, PreEscaped, html};

use super::plot;
use crate::analysis::Breakdown;
use crate::record::Stack;
use crate::report::{printable, why};

const WIDTH: usize = 900;
/// inferno takes whole counts, so the slower side's time is scaled to this many.
const WHOLE: f64 = 10_000.0;

pub fn render(breakdown: &Breakdown, names: [&str; 2]) -> Option<Markup> {
    // Only one side can give the frames their widths. The slower side does, since it has the stacks that cost time.
    let slower = usize::from(breakdown.times[1] > breakdown.times[0]);
    let whole: f64 = breakdown.stacks.values().map(|times| times[slower]).sum();
    let line = |(stack, times): (&Stack, &[f64; 2])| {
        let frames = stack.frames.iter().map(|frame| printable(Stack::split(frame).1).replace(';', ","));
        let [less, more] =
            [1 - slower, slower].map(|side| (times[side] / whole * WHOLE).round().clamp(0.0, WHOLE * 100.0) as u64);
        format!(
            "{} {less} {more}",
            [why::state(stack.state).to_owned()].into_iter().chain(frames).collect::<Vec<_>>().join(";")
        )
    };
    let mut by_frames = std::collections::BTreeMap::<Stack, [f64; 2]>::new();
    for (stack, times) in &breakdown.stacks {
        let sum = by_frames.entry(Stack { line: None, ..stack.clone() }).or_default();
        *sum = [sum[0] + times[0], sum[1] + times[1]];
    }
    let lines: Vec<String> = by_frames.iter().map(line).collect();
    let mut options = Options::default();
    let mut drawn = Vec::new();
    options.image_width = Some(WIDTH);
    options.min_width = 0.2;
    options.no_javascript = true;
    options.count_name = "of 10,000".into();
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut drawn).ok()?;

    // Only the graph's frames are kept, since inferno's script and style would act on the whole page.
    let drawn = String::from_utf8(drawn).ok()?;
    let height: f64 = drawn.split_once(" height=\"")?.1.split_once('"')?.0.parse().ok()?;
    let frames = drawn.split_once("<svg id=\"frames\"")?.1.trim_end().strip_suffix("</svg>")?.replace(" fg:", " data-");
    let title =
        format!("Time in {}; red where it is more than in {}, blue where less", names[slower], names[1 - slower]);
    Some(
        html! { div.scroll.flame { (plot::figure(&title, [WIDTH as f64, height - 24.0], html! { (PreEscaped(format!("<svg class=\"frames\"{frames}"))) })) } },
    )
}
