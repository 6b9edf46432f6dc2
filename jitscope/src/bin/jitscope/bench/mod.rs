//! `jitscope bench`: the time from launching a JIT to a breakpoint in its code, or to its exit.
//!
//! The options span a list of [`case`]s. Each is [`measure`]d as whole processes, on a generated
//! [`workload`], and the [`report`] becomes a [`table`], JSON or a [`plot`].

mod case;
mod child;
mod debugger;
mod matrix;
mod measure;
#[allow(unsafe_code)]
mod native;
mod plot;
mod report;
mod table;
mod tools;
mod unmerged;
mod workload;

use std::fs;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use case::{Linker, Switch};
use indicatif::{ProgressBar, ProgressStyle};
use matrix::Matrix;
use measure::Bench;
use report::{Report, Samples};
use workload::Engine;

/// Time linking and registration, with and without debuggers, beside llvm-jitlink.
///
/// Options take lists, as in `--modules 100,1000`, and every combination is measured.
#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    matrix: Matrix,
    #[command(flatten)]
    engine: Engine,
    /// How often to run each case.
    #[arg(long, value_name = "N", default_value = "5")]
    runs: NonZeroUsize,
    /// The time for all runs of one case. It gets fewer runs if they would not fit.
    #[arg(long, value_name = "SECONDS", default_value = "300", value_parser = parse_seconds)]
    time_limit: Duration,
    /// Print JSON instead of a table.
    #[arg(long)]
    json: bool,
    /// Also draw time against modules, as SVG.
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Measure nothing, and show the results that --json printed earlier.
    #[arg(long, value_name = "FILE", conflicts_with_all = ["Matrix", "Engine", "runs", "time_limit"])]
    from: Option<PathBuf>,
    /// Be the process that `--linker unmerged` measures.
    #[arg(long, hide = true, exclusive = true)]
    unmerged: Option<PathBuf>,
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| *seconds > 0.0 && *seconds <= 1e6);
    seconds.map(Duration::from_secs_f64).ok_or("expected more than 0 and at most 1000000 seconds")
}

pub(crate) fn perform(arguments: Arguments) -> anyhow::Result<ExitCode> {
    if let Some(list) = &arguments.unmerged {
        return unmerged::main(list);
    }
    let report = match &arguments.from {
        Some(path) => Report::read(path).with_context(|| path.display().to_string())?,
        None => arguments.measure()?,
    };
    let text = if arguments.json { report.to_json()? } else { table::render(&report) };
    _ = crate::console::print(text)?;
    if let Some(path) = &arguments.plot {
        fs::write(path, plot::render(&report)).with_context(|| path.display().to_string())?;
    }
    let mut ours = report
        .results
        .iter()
        .filter(|it| it.case.linker == Linker::Jitscope || it.case.wrapper == Switch::On);
    Ok(u8::from(ours.any(|it| !it.discarded.is_empty())).into())
}

impl Arguments {
    fn measure(&self) -> anyhow::Result<Report> {
        let cases = self.matrix.cases(&self.engine)?;
        if cfg!(debug_assertions) {
            crate::tell("warning: this jitscope was built without --release, and is far slower");
        }
        native::catch_interrupts();
        native::adopt_orphans()?;
        let style = ProgressStyle::with_template("{elapsed:>4} {bar:20} {pos}/{len} {wide_msg}")?;
        let progress = ProgressBar::new(cases.len().saturating_mul(self.runs.get()) as u64)
            .with_style(style)
            .with_finish(indicatif::ProgressFinish::AndClear)
            .with_message("generating objects");
        if !progress.is_hidden() {
            progress.enable_steady_tick(Duration::from_secs(1));
        }
        let bench = Bench::prepare(&cases, &self.matrix.inputs, &self.engine)?;

        // The cases take turns, so that a change in the machine's load falls on all alike.
        let mut samples: Vec<_> = cases.iter().map(|_| Samples::default()).collect();
        for _ in 0..self.runs.get() {
            for (case, samples) in cases.iter().zip(&mut samples) {
                if let Some(limit) = samples.time_for_another(self.time_limit) {
                    progress.set_message(case.describe(|_| true));
                    samples.add(|| bench.run(case, limit))?;
                }
                progress.inc(1);
            }
        }
        let results = cases.iter().zip(samples).map(|(case, samples)| samples.summarise(*case));
        Ok(Report::new(bench.tools.versions(), &self.matrix.inputs, results.collect()))
    }
}
