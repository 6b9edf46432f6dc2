//! The report as SVG: time against modules, on logarithmic axes, where a power is a slope.

use std::ops::RangeInclusive;

use super::report::{Report, Spread};

const WIDTH: f64 = 820.0;
const LEFT: f64 = 80.0;
const RIGHT: f64 = WIDTH - 40.0;
const PLOT_HEIGHT: f64 = 360.0;
const LINE_HEIGHT: f64 = 20.0;

/// Okabe and Ito's colours, which the colour-blind can tell apart.
const COLOURS: [&str; 6] = ["#0072b2", "#009e73", "#d55e00", "#56b4e9", "#e69f00", "#cc79a7"];
const DASHES: [&str; 3] = ["none", "8 4", "2 4"];

/// The cases that differ only in their number of modules.
struct Series {
    label: String,
    points: Vec<(u32, Spread)>,
}

/// Maps values to pixels.
struct Axis {
    exponents: RangeInclusive<f64>,
    pixels: [f64; 2],
}

impl Axis {
    /// Spans `values`, with a margin.
    fn new(values: impl Iterator<Item = f64> + Clone, pixels: [f64; 2]) -> Self {
        let extreme = |pick| values.clone().reduce(pick).map_or(0.0, f64::log10);
        let (low, high) = (extreme(f64::min as fn(f64, f64) -> f64), extreme(f64::max));
        let margin = ((1.0 - (high - low)) / 2.0).max(0.04 * (high - low));
        Self { exponents: low - margin..=high + margin, pixels }
    }

    fn pixel(&self, value: f64) -> f64 {
        let (low, high) = self.exponents.clone().into_inner();
        let fraction = (value.log10() - low) / (high - low);
        self.pixels[0] + fraction * (self.pixels[1] - self.pixels[0])
    }

    /// Powers of ten, and on a short axis twice and five times each.
    fn ticks(&self) -> impl Iterator<Item = f64> {
        let (low, high) = self.exponents.clone().into_inner();
        let steps = [1, 2, 5].into_iter().take(if high - low < 3.0 { 3 } else { 1 });
        (low.floor() as i32..=high as i32)
            .flat_map(move |power| {
                steps.clone().flat_map(move |it| format!("{it}e{power}").parse())
            })
            .filter(|value: &f64| self.exponents.contains(&value.log10()))
    }
}

pub(super) fn render(report: &Report) -> String {
    let (heading, series) = (report.heading(), series(report));
    let top = LINE_HEIGHT * (heading.len() + 2) as f64;
    let bottom = top + PLOT_HEIGHT;
    let points = series.iter().flat_map(|series| &series.points);
    let across = Axis::new(points.clone().map(|(modules, _)| f64::from(*modules)), [LEFT, RIGHT]);
    let up = Axis::new(points.flat_map(|(_, time)| [time.min, time.max]), [bottom, top]);

    let height = bottom + LINE_HEIGHT * (series.len() + 3) as f64;
    let title = "Time from launch to the breakpoint, or to exit with no debugger";
    let mut svg = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13">"#
        ),
        format!(r#"<rect width="{WIDTH}" height="{height}" fill="white"/>"#),
        text(LEFT, LINE_HEIGHT + 4.0, r#"font-size="16" font-weight="bold""#, title),
    ];
    for (row, line) in heading.iter().enumerate() {
        svg.push(text(LEFT, LINE_HEIGHT * (row + 2) as f64 + 4.0, r##"fill="#555""##, line));
    }
    const GRID: &str = r##"stroke="#ddd""##;
    const CENTRED: &str = r#"text-anchor="middle""#;
    for seconds in up.ticks() {
        let y = up.pixel(seconds);
        svg.push(line(&[(LEFT, y), (RIGHT, y)], GRID));
        svg.push(text(LEFT - 8.0, y + 4.0, r#"text-anchor="end""#, &format!("{seconds} s")));
    }
    for modules in across.ticks().filter(|modules| *modules >= 1.0) {
        let x = across.pixel(modules);
        svg.push(line(&[(x, top), (x, bottom)], GRID));
        svg.push(text(x, bottom + 18.0, CENTRED, &modules.to_string()));
    }
    svg.push(line(&[(LEFT, top), (LEFT, bottom), (RIGHT, bottom)], r##"stroke="#555""##));
    svg.push(text(LEFT.midpoint(RIGHT), bottom + 38.0, CENTRED, "modules"));

    for (index, series) in series.iter().enumerate() {
        let colour = COLOURS[index % COLOURS.len()];
        let dashes = DASHES[index / COLOURS.len() % DASHES.len()];
        let style = format!(r#"stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}""#);
        let mut path = Vec::new();
        for (modules, time) in &series.points {
            let (x, y) = (across.pixel(f64::from(*modules)), up.pixel(time.median));
            let whisker = [(x, up.pixel(time.min)), (x, up.pixel(time.max))];
            svg.push(line(&whisker, &format!(r#"stroke="{colour}""#)));
            svg.push(format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="3.5" fill="{colour}"/>"#));
            path.push((x, y));
        }
        let y = bottom + LINE_HEIGHT * (index + 3) as f64;
        if path.is_empty() {
            svg.push(text(LEFT + 40.0, y, "", &format!("{}: no run counted", series.label)));
        } else {
            svg.push(line(&path, &style));
            svg.push(line(&[(LEFT, y - 4.0), (LEFT + 30.0, y - 4.0)], &style));
            svg.push(text(LEFT + 40.0, y, "", &series.label));
        }
    }
    svg.join("\n") + "\n</svg>\n"
}

fn series(report: &Report) -> Vec<Series> {
    let mut all = Vec::<Series>::new();
    for summary in &report.results {
        let names_series =
            |axis: &str| axis == "linker" || (axis != "modules" && report.varies(axis));
        let label = summary.case.describe(names_series);
        let index = all.iter().position(|series| series.label == label).unwrap_or_else(|| {
            all.push(Series { label, points: Vec::new() });
            all.len() - 1
        });
        all[index].points.extend(summary.seconds.map(|time| (summary.case.shape.modules, time)));
    }
    all.iter_mut().for_each(|series| series.points.sort_by_key(|(modules, _)| *modules));
    all
}

fn line(points: &[(f64, f64)], style: &str) -> String {
    let points: Vec<_> = points.iter().map(|(x, y)| format!("{x:.1},{y:.1}")).collect();
    format!(r#"<polyline points="{}" fill="none" {style}/>"#, points.join(" "))
}

fn text(x: f64, y: f64, style: &str, words: &str) -> String {
    let words = words.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!(r#"<text x="{x:.1}" y="{y:.1}" {style}>{words}</text>"#)
}
