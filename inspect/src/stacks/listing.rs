//! A backtrace as text.

use std::collections::HashMap;
use std::fmt::Write;

use super::code::{Code, Owner};
use super::walk::Frame;

/// In the crashed program's environment, this asks for jitscope's own frames too.
pub(super) const SHOW_ALL: &str = "JITSCOPE_BACKTRACE=full";

/// How many frames are shown at each end of a long backtrace.
const SHOWN: usize = 64;

/// The same frame, one or more times over.
struct Run {
    frame: Frame,
    /// Of the first.
    number: usize,
    count: usize,
}

/// Recursion shows as one frame and a count, and of what is still too long, the two ends.
pub(super) fn write(code: &Code, frames: &[Frame], is_full: bool) -> String {
    let count = |runs: &[Run]| runs.iter().map(|run| run.count).sum::<usize>();
    let runs = frames.chunk_by(PartialEq::eq).scan(0, |next, run| {
        let number = std::mem::replace(next, *next + run.len());
        Some(Run { frame: run[0], number, count: run.len() })
    });
    let mut runs: Vec<_> = runs.collect();
    if !is_full {
        leave_out_our_own(code, &mut runs);
    }

    let middle = SHOWN..runs.len().saturating_sub(SHOWN).max(SHOWN);
    let mut text = String::new();
    for (index, Run { frame, number, count: times }) in runs.iter().enumerate() {
        // Writing to a string cannot fail.
        if !middle.contains(&index) {
            let sources = match frame.is_signal_frame {
                true => vec!["<signal handler called>".into()],
                false => code.describe(frame.inside),
            };
            for source in sources {
                let _ = writeln!(text, "  #{number:<3} {:#014x} in {source}", frame.pc.0);
            }
            if *times > 1 {
                let _ = writeln!(text, "       ... and {} more of the same", times - 1);
            }
        } else if index == middle.start {
            let _ =
                writeln!(text, "       ... {} frames are not shown", count(&runs[middle.clone()]));
        }
    }
    if let ours @ 1.. = frames.len() - count(&runs) {
        let _ = writeln!(text, "       ... {SHOW_ALL} shows {ours} more, of the runtime");
    }
    text
}

/// The C library's frames that started ours go too. If the crash may be ours, everything stays.
fn leave_out_our_own(code: &Code, runs: &mut Vec<Run>) {
    let mut known = HashMap::new();
    let mut owner =
        |run: &Run| *known.entry(run.frame).or_insert_with(|| code.owner(run.frame.inside));
    let owners: Vec<_> = runs.iter().map(&mut owner).collect();
    if owners.iter().find(|&&it| it != Owner::CLibrary) != Some(&Owner::Other) {
        return;
    }
    let outermost = owners.iter().rposition(|&it| it == Owner::Other).unwrap_or_default();
    if let Some(distance) = owners[outermost..].iter().position(|&it| it == Owner::Jitscope) {
        runs.truncate(outermost + distance);
    }
    runs.retain(|run| owner(run) != Owner::Jitscope);
}
