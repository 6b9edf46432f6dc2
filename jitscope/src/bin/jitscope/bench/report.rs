//! Results, as they are stored. docs/reference/performance.md describes the JSON.
//!
//! Fields may be added within a version, and readers ignore those that they do not know.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use super::case::{AXES, Case, Switch};
use super::child::Discarded;

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Report {
    version: u64,
    cpu: String,
    cores: usize,
    tools: BTreeMap<String, String>,
    /// The user's own, if any.
    inputs: Vec<String>,
    pub(super) results: Vec<Summary>,
}

/// All runs of one case.
#[derive(Serialize, Deserialize)]
pub(super) struct Summary {
    pub(super) case: Case,
    /// How many counted.
    pub(super) runs: usize,
    /// Why each of the others did not.
    pub(super) discarded: Vec<String>,
    pub(super) seconds: Option<Spread>,
    pub(super) program_peak_bytes: Option<u64>,
    pub(super) debugger_peak_bytes: Option<u64>,
    pub(super) counts: Option<Counts>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Spread {
    pub(super) median: f64,
    pub(super) min: f64,
    pub(super) max: f64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Counts {
    pub(super) rendezvous: u64,
    pub(super) round_trips: u64,
    pub(super) shipped_bytes: u64,
    pub(super) registered_bytes: u64,
}

impl Report {
    pub(super) fn new(
        tools: BTreeMap<String, String>,
        inputs: &[PathBuf],
        results: Vec<Summary>,
    ) -> Self {
        let cpus = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
        Self {
            version: VERSION,
            cpu: model.map_or("unknown CPU", |(_, name)| name.trim()).into(),
            cores: thread::available_parallelism().map_or(1, usize::from),
            tools,
            inputs: inputs.iter().map(|path| path.display().to_string()).collect(),
            results,
        }
    }

    pub(super) fn read(path: &Path) -> anyhow::Result<Self> {
        const FOREIGN: &str = "not the output of `jitscope bench --json`";
        let bytes = crate::bounded::read(path, 16 << 20)?;
        let bytes = bytes.context("over the limit of 16 MiB for benchmark results")?;
        let json: serde_json::Value = serde_json::from_slice(&bytes).context(FOREIGN)?;
        let version = json["version"].as_u64().context(FOREIGN)?;
        ensure!(
            version == VERSION,
            "the results have format version {version}, and this jitscope reads only {VERSION}; \
             upgrade it"
        );
        let report = Self::deserialize(json).context(FOREIGN)?;
        // Both go on logarithmic axes.
        let is_sound = |summary: &Summary| {
            let mut times = summary.seconds.iter().flat_map(|it| [it.min, it.median, it.max]);
            summary.case.shape.modules > 0 && times.all(|time| (1e-9..1e9).contains(&time))
        };
        ensure!(report.results.iter().all(is_sound), "a time or a module count is out of range");
        Ok(report)
    }

    pub(super) fn to_json(&self) -> anyhow::Result<String> {
        Ok(serde_json::to_string_pretty(self)? + "\n")
    }

    /// Whether the cases have more than one value on `axis`.
    pub(super) fn varies(&self, axis: &str) -> bool {
        let value = |summary: &Summary| {
            AXES.into_iter().zip(summary.case.values()).find(|(name, _)| *name == axis)?.1
        };
        let mut values = self.results.iter().filter_map(value);
        values.next().is_some_and(|first| values.any(|other| other != first))
    }

    /// Lines on the machine, and on what all cases have in common.
    pub(super) fn heading(&self) -> Vec<String> {
        let tools: Vec<_> =
            self.tools.iter().map(|(name, version)| format!("{name} {version}")).collect();
        let mut lines = vec![format!("{}, {} cores; {}", self.cpu, self.cores, tools.join(", "))];
        let fullest = self.results.iter().map(|it| it.case).max_by_key(|it| it.settings.is_some());
        let is_plain = self.results.iter().all(|it| it.case.wrapper == Switch::Off);
        let is_common = |axis: &str| !(self.varies(axis) || axis == "wrapper" && is_plain);
        lines.extend(fullest.map(|case| case.describe(is_common)));
        lines
            .extend((!self.inputs.is_empty()).then(|| format!("inputs {}", self.inputs.join(" "))));
        lines.iter().filter(|line| !line.is_empty()).map(|line| printable(line)).collect()
    }
}

/// `text` without the characters that move a cursor, or that XML forbids.
pub(super) fn printable(text: &str) -> String {
    text.replace(|it: char| it.is_control() || matches!(it, '\u{fffe}' | '\u{ffff}'), "\u{fffd}")
}

/// One run that counted.
pub(super) struct Sample {
    pub(super) time: Duration,
    pub(super) program_memory: Option<u64>,
    pub(super) debugger_memory: Option<u64>,
    pub(super) counts: Option<Counts>,
}

/// The runs of one case so far.
#[derive(Default)]
pub(super) struct Samples {
    counted: Vec<Sample>,
    discarded: Vec<String>,
    /// These two include the checks after the clock has stopped.
    spent: Duration,
    longest: Duration,
}

impl Samples {
    /// What is left of `limit`, if that is amply enough for another run.
    pub(super) fn time_for_another(&self, limit: Duration) -> Option<Duration> {
        limit.checked_sub(self.spent).filter(|left| *left > self.longest * 2)
    }

    pub(super) fn add(
        &mut self,
        run: impl FnOnce() -> anyhow::Result<Sample>,
    ) -> anyhow::Result<()> {
        let started = Instant::now();
        match run() {
            Ok(sample) => self.counted.push(sample),
            Err(error) => self.discarded.push(error.downcast::<Discarded>()?.0),
        }
        self.spent += started.elapsed();
        self.longest = self.longest.max(started.elapsed());
        Ok(())
    }

    pub(super) fn summarise(self, case: Case) -> Summary {
        let spread = |value: fn(&Sample) -> Option<f64>| {
            Spread::of(self.counted.iter().filter_map(value).collect())
        };
        let bytes = |value| spread(value).map(|spread| spread.median as u64);
        Summary {
            case,
            runs: self.counted.len(),
            seconds: spread(|it| Some(it.time.as_secs_f64())),
            program_peak_bytes: bytes(|it| Some(it.program_memory? as f64)),
            debugger_peak_bytes: bytes(|it| Some(it.debugger_memory? as f64)),
            counts: self.counted.iter().find_map(|it| it.counts),
            discarded: self.discarded,
        }
    }
}

impl Spread {
    fn of(mut values: Vec<f64>) -> Option<Self> {
        values.sort_by(f64::total_cmp);
        let (min, max) = (*values.first()?, *values.last()?);
        let median = values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]);
        Some(Self { median, min, max })
    }
}

#[cfg(test)]
mod tests {
    use super::Spread;

    #[test]
    fn the_median_is_the_middle_value_or_between_the_middle_two() {
        let of = |values: &[f64]| Spread::of(values.into()).map(|it| [it.min, it.median, it.max]);
        assert_eq!(of(&[9.0, 1.0, 2.0]), Some([1.0, 2.0, 9.0]));
        assert_eq!(of(&[9.0, 1.0, 4.0, 2.0]), Some([1.0, 3.0, 9.0]));
        assert_eq!(of(&[]), None);
    }
}
