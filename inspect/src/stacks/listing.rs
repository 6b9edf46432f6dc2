//! A backtrace with its names, as text and as JSON.

use std::fmt;

use jitscope_debug_object::{Address, Frame};
use jitscope_gpu::input::Escaped;
use serde::Serialize;

use super::code::Code;
use super::generated::Moment;
use super::place::Place;
use super::tail_calls::TailCalls;
use super::walk::Backtrace;
use crate::process::Program;

/// How many frames the text has of each end of a long backtrace.
const SHOWN: usize = 64;

/// Recursion shows as one frame and a count.
#[derive(Serialize)]
pub(super) struct Listing {
    pub(super) frames: Vec<Run>,
    #[serde(rename = "complete")]
    is_complete: bool,
}

/// The same frame, one or more times over.
#[derive(Serialize)]
pub(super) struct Run {
    /// Of the first.
    number: usize,
    pub(super) count: usize,
    address: Address,
    #[serde(rename = "signal")]
    is_signal_frame: bool,
    #[serde(rename = "tail_call")]
    is_tail_call: bool,
    module: Option<String>,
    /// Innermost first. All but the last are inlined.
    pub(super) functions: Vec<Frame>,
    #[serde(skip)]
    pub(super) place: Place,
}

impl Listing {
    pub(super) fn new(
        code: &Code,
        program: &dyn Program,
        tail_calls: &mut TailCalls<'_>,
        backtrace: &Backtrace,
    ) -> Self {
        let mut frames = Vec::from_iter(backtrace.frames.first().map(|&frame| (frame, false)));
        let mut previous = None;
        for pair @ &[callee, caller] in backtrace.frames.array_windows() {
            // Recursion has its tail calls only in the first round, so that the rest can be counted.
            if previous.replace(pair) != Some(pair) {
                frames
                    .extend(tail_calls.between(callee, caller).iter().map(|&frame| (frame, true)));
            }
            frames.push((caller, false));
        }
        let mut next = 0;
        let runs = frames.chunk_by(PartialEq::eq).map(|run| {
            let ((frame, is_tail_call), count, number) = (run[0], run.len(), next);
            next += count;
            let place = code.place(program, frame.inside, Moment::After);
            Run {
                number,
                count,
                address: frame.pc,
                is_signal_frame: frame.is_signal_frame,
                is_tail_call,
                module: place.module().map(Into::into),
                functions: place.frames(),
                place,
            }
        });
        Self { frames: runs.collect(), is_complete: backtrace.is_complete }
    }

    pub(super) fn frame_count(&self) -> usize {
        self.frames.iter().map(|run| run.count).sum()
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (start, rest) = self.frames.split_at(self.frames.len().min(SHOWN));
        let (middle, end) = rest.split_at(rest.len().saturating_sub(SHOWN));
        start.iter().try_for_each(|run| run.fmt(out))?;
        if let hidden @ 1.. = middle.iter().map(|run| run.count).sum::<usize>() {
            writeln!(out, "       ... {hidden} frames are not shown")?;
        }
        end.iter().try_for_each(|run| run.fmt(out))?;
        if !self.is_complete {
            writeln!(out, "       ... the rest of the stack cannot be read")?;
        }
        Ok(())
    }
}

impl fmt::Display for Run {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut line = |text: fmt::Arguments<'_>| {
            writeln!(out, "  #{:<3} {:#014x} in {}", self.number, self.address.0, Escaped(text))
        };
        match self.functions.split_last().filter(|_| !self.is_signal_frame) {
            None => line(format_args!("<signal handler called>"))?,
            Some((outermost, inlined)) => {
                inlined.iter().try_for_each(|frame| line(format_args!("{frame} (inlined)")))?;
                match &self.place {
                    Place::File(file, address) if outermost.line.is_none() => {
                        line(format_args!("{outermost} ({}+{address:#x})", file.0.name))?;
                    }
                    _ if self.is_tail_call => line(format_args!("{outermost} (tail call)"))?,
                    _ => line(format_args!("{outermost}"))?,
                }
            }
        }
        match self.count {
            1 => Ok(()),
            count => writeln!(out, "       ... and {} more of the same", count - 1),
        }
    }
}
