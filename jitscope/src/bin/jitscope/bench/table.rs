//! The report as text: a row for each case, and only the columns that have something to say.

use super::case::AXES;
use super::report::{Report, Summary, printable};

const FIGURES: [&str; 10] = [
    "runs",
    "median",
    "spread",
    "vs llvm",
    "program",
    "debugger",
    "rendezvous",
    "round trips",
    "shipped",
    "registered",
];

pub(super) fn render(report: &Report) -> String {
    let rows: Vec<Vec<_>> = (report.results.iter())
        .map(|summary| summary.case.values().into_iter().chain(figures(report, summary)).collect())
        .collect();
    let mut lines = vec![String::new(); 1 + rows.len()];
    for (index, title) in AXES.into_iter().chain(FIGURES).enumerate() {
        let is_axis = index < AXES.len();
        if (is_axis && !report.varies(title)) || rows.iter().all(|row| row[index].is_none()) {
            continue;
        }
        let cells = rows.iter().map(|row| row[index].as_deref().unwrap_or("-"));
        let cells: Vec<_> = [title].into_iter().chain(cells).collect();
        let width = cells.iter().map(|cell| cell.chars().count()).max().unwrap_or(0);
        for (line, cell) in lines.iter_mut().zip(cells) {
            *line +=
                &if is_axis { format!("{cell:width$}  ") } else { format!("{cell:>width$}  ") };
        }
    }
    for (line, summary) in lines[1..].iter_mut().zip(&report.results) {
        if let Some(reason) = summary.discarded.first() {
            *line += &format!("{} discarded: {}", summary.discarded.len(), printable(reason));
        }
    }
    let all = report.heading().into_iter().chain([String::new()]).chain(lines);
    all.map(|line| format!("{}\n", line.trim_end())).collect()
}

fn figures(report: &Report, summary: &Summary) -> [Option<String>; FIGURES.len()] {
    let Summary { case, seconds, counts, .. } = *summary;
    let baseline = report.results.iter().find(|other| other.case == case.baseline());
    let baseline = baseline.filter(|_| case != case.baseline()).and_then(|it| it.seconds);
    let range = seconds.filter(|_| summary.runs > 1);
    [
        Some(summary.runs.to_string()),
        seconds.map(|it| time(it.median)),
        range.map(|it| format!("{} to {}", time(it.min), time(it.max))),
        seconds.zip(baseline).map(|(ours, theirs)| three_digits(theirs.median / ours.median) + "x"),
        summary.program_peak_bytes.map(size),
        summary.debugger_peak_bytes.map(size),
        counts.map(|it| it.rendezvous.to_string()),
        counts.map(|it| it.round_trips.to_string()),
        counts.map(|it| size(it.shipped_bytes)),
        counts.map(|it| size(it.registered_bytes)),
    ]
}

fn time(seconds: f64) -> String {
    if seconds < 1.0 { three_digits(seconds * 1e3) + " ms" } else { three_digits(seconds) + " s" }
}

fn size(bytes: u64) -> String {
    match bytes as f64 {
        bytes @ ..1e6 => three_digits(bytes / 1e3) + " kB",
        bytes => three_digits(bytes / 1e6) + " MB",
    }
}

fn three_digits(value: f64) -> String {
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$}")
}
