//! Holding ready-made unwind rules against the code that they are for.
//!
//! Wrong rules do no harm until something throws, and then the unwinder aborts or corrupts a frame.

use super::code::{Code, Part};
use super::rules::UnwindRules;
use super::unwind::Unwind;
use crate::arch::Cpu;
use crate::{Address, Error};

/// A landing pad and the longest prologue.
const START_SIZE: u64 = 12;
/// A longer function is a mistake, which is reported elsewhere.
const LONGEST: u64 = 1 << 28;

/// Exact rules, if the code tells more than `unwind` does. Code that cannot be read, or has yet to
/// be written, is taken at its word.
pub(super) fn fit(
    unwind: &Unwind,
    cpu: &Cpu,
    code: &Code,
    read: impl Fn(Address, &mut [u8]) -> bool,
) -> Result<Option<UnwindRules>, Error> {
    let size = code.first.end.0.saturating_sub(code.first.start.0);
    let start = &mut [0; START_SIZE as usize][..size.min(START_SIZE) as usize];
    let is_ready_made = matches!(unwind, Unwind::Leaf | Unwind::FramePointer);
    if !is_ready_made || cpu.frame_pointer_prologues.is_empty() || !read(code.first.start, start) {
        return Ok(None);
    }
    let after_pad =
        cpu.landing_pads.iter().find_map(|pad| start.strip_prefix(*pad)).unwrap_or(start);
    let refuse = |problem| {
        let problem =
            format!("the code at {} starts with {start:02x?}, {problem}", code.first.start);
        Err(Error::InvalidUnwindRules(problem + "; describe its prologue step by step"))
    };
    if *unwind == Unwind::Leaf {
        let moves_stack = (cpu.starts_frame)(after_pad);
        return if moves_stack { refuse("so it is no leaf") } else { Ok(None) };
    }
    if !cpu.frame_pointer_prologues.iter().any(|prologue| may_be(after_pad, prologue)) {
        return refuse("which is not the frame pointer's prologue");
    }

    let pad = (start.len() - after_pad.len()) as u64;
    let exits = cpu.frame_pointer_exits.filter(|_| code.size() <= LONGEST);
    let exits = exits.and_then(|find_exits| Some(find_exits(&whole(code, &read)?)));
    if pad == 0 && exits.is_none() {
        return Ok(None);
    }
    let prologue = cpu.frame_pointer_rules.iter().map(|&(offset, rules)| (offset + pad, rules));
    let steps = prologue.chain(exits.unwrap_or_default());
    Ok(Some(UnwindRules::encoded(steps.take_while(|&(offset, _)| offset < code.size()))))
}

/// Zeros and `int3` are what memory holds before it is written, and `int3` may be a breakpoint.
fn may_be(code: &[u8], expected: &[u8]) -> bool {
    code.iter().zip(expected).all(|(byte, expected)| [*expected, 0x00, 0xcc].contains(byte))
}

fn whole(code: &Code, read: impl Fn(Address, &mut [u8]) -> bool) -> Option<Vec<u8>> {
    let mut bytes = vec![0; code.size() as usize];
    let is_read = code.parts().all(|Part { offsets, addresses }| {
        read(addresses.start, &mut bytes[offsets.start as usize..offsets.end as usize])
    });
    is_read.then_some(bytes)
}
