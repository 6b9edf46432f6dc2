//! The hottest functions and lines, as text.

use std::cmp::Reverse;
use std::fmt;

use indexmap::IndexMap;
use jitscope_inspect::Escaped;

use crate::profile::{Location, Profile, Stack};

const ROWS: usize = 15;

/// Numbers of samples.
#[derive(Default)]
struct Row {
    /// In its own code.
    own: u64,
    /// There, or in what it called.
    total: u64,
    /// The last stack that it was counted for, since recursion counts once.
    stack: Option<usize>,
}

impl Profile {
    fn samples(&self, is_counted: impl Fn(&Stack) -> bool) -> u64 {
        self.stacks.iter().filter(|(stack, _)| is_counted(stack)).map(|(_, count)| count).sum()
    }

    pub(super) fn summary(&self) -> String {
        let samples = self.samples(|_| true);
        let is_unknown = |it: &Location| it.function.is_none() && it.module.is_none();
        format!(
            "{samples} samples, for {:.2} s of {} time; {} lost, {} with a cut stack, {} in unknown code",
            self.period.as_secs_f64() * samples as f64,
            if self.includes_kernel { "CPU" } else { "user" },
            self.lost,
            self.samples(|stack| !stack.is_complete),
            self.samples(|stack| self.frames(stack).next_back().is_some_and(is_unknown)),
        )
    }

    /// A row for each label. A sample is the own of its innermost function, and of all that that has
    /// been inlined into.
    fn rows(&self, label: impl Fn(&Location) -> Option<String>) -> IndexMap<String, Row> {
        let mut rows = IndexMap::<_, Row>::new();
        let indices = self.locations.iter().map(|it| Some(rows.insert_full(label(it)?, Row::default()).0));
        let indices = Vec::from_iter(indices);
        for (number, (stack, count)) in self.stacks.iter().enumerate() {
            let mut is_own = true;
            for &frame in stack.frames.iter().rev() {
                if let Some(row) = indices[frame as usize].map(|index| &mut rows[index])
                    && row.stack.replace(number) != Some(number)
                {
                    row.total += count;
                    row.own += if is_own { count } else { &0 };
                }
                is_own &= self.locations[frame as usize].is_inlined;
            }
        }
        rows.retain(|_, row| row.own > 0);
        rows.sort_by_cached_key(|_, row| Reverse((row.own, row.total)));
        rows
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{}", self.summary())?;
        let functions = self.rows(|it| (!it.is_inlined).then(|| it.name()));
        let lines = self.rows(|it| {
            let ((file, line), mark) = (it.line.as_ref()?, if it.is_inlined { " (inlined)" } else { "" });
            Some(format!("{file}:{line} in {}{mark}", it.name()))
        });
        let samples = self.samples(|_| true) as f64;
        for (heading, rows) in [("Function", functions), ("Line", lines)] {
            if !rows.is_empty() {
                writeln!(out, "\n  Self   Total  {heading}")?;
            }
            for (label, row) in rows.iter().take(ROWS) {
                let [own, total] = [row.own, row.total].map(|count| 100.0 * count as f64 / samples);
                writeln!(out, "{own:5.1}%  {total:5.1}%  {}", Escaped(label))?;
            }
        }
        Ok(())
    }
}
