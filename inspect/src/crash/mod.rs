//! The report of a crash, written from outside while the crashed thread waits in its handler.
//!
//! Nothing here runs in the damaged process or trusts what it reads there, so a ruined heap or
//! stack costs at most the frames that depended on it.

mod code;
mod unwind;
mod x86_64;

use std::collections::HashMap;
use std::fmt::Write;
use std::str::FromStr;

use self::code::Code;
use self::unwind::Frame;
use self::x86_64 as arch;
use crate::error::Error;
use crate::ids::{Address, Pid};
use crate::memory::{Memory, PAGE_SIZE};
use crate::process::Process;

/// How many frames are shown at each end of a long backtrace.
const SHOWN: usize = 64;

/// A fault this near the stack pointer is in the frame that was being made.
const FRAME_REACH: u64 = 16 * PAGE_SIZE;

/// What a signal handler was given: `PID,SIGINFO,UCONTEXT`, in decimal.
#[derive(Clone, Copy, Debug)]
pub struct Scene {
    process: i32,
    info: Address,
    context: Address,
}

impl FromStr for Scene {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut fields = text.split(',');
        let mut parse = || {
            let process = fields.next()?.parse().ok()?;
            let mut address = || fields.next()?.parse().ok().map(Address);
            Some(Self { process, info: address()?, context: address()? })
        };
        parse().ok_or("expected PID,SIGINFO,UCONTEXT")
    }
}

impl Scene {
    /// A line with the signal and its cause, then a line for each frame, innermost first.
    pub fn report(self) -> Result<String, Error> {
        let process =
            Process::open(Pid(self.process)).map_err(|e| Error::of_process(self.process, &e))?;
        let unreadable = |fault| Error::Unreadable(format!("process {}: {fault}", self.process));
        let memory: &dyn Memory = &process;
        let info = memory.words(self.info).map_err(unreadable)?;
        let registers = arch::registers_at(memory, self.context).map_err(unreadable)?;
        let code = Code::of(&process).map_err(unreadable)?;
        let stack = Address(registers[arch::STACK_POINTER].unwrap_or_default());
        let frames = unwind::backtrace(memory, &code, registers);
        Ok(format!("error: {}\n{}", headline(memory, info, stack), listing(&code, &frames)))
    }
}

/// `info` is the start of a `siginfo_t`.
fn headline(memory: &dyn Memory, info: [u64; 3], stack: Address) -> String {
    // The codes that the kernel gives a fault; see sigaction(2).
    const UNMAPPED: i32 = 1;
    const FORBIDDEN: i32 = 2;
    const INTEGER_DIVISION: i32 = 1;

    let (signal, code, address) = (info[0] as i32, info[1] as i32, Address(info[2]));
    let overflowed = address.0.abs_diff(stack.0) < FRAME_REACH && code == UNMAPPED
        || address.0.abs_diff(stack.0) < PAGE_SIZE
        || memory.words::<1>(stack).is_err();
    let (name, cause) = match (signal, code) {
        (libc::SIGSEGV, UNMAPPED | FORBIDDEN) if overflowed => ("SIGSEGV", "stack overflow"),
        (libc::SIGSEGV, UNMAPPED) => ("SIGSEGV", "nothing is mapped there"),
        (libc::SIGSEGV, FORBIDDEN) => ("SIGSEGV", "the memory's protection forbids it"),
        (libc::SIGSEGV, _) => ("SIGSEGV", "segmentation fault"),
        (libc::SIGBUS, _) => ("SIGBUS", "bus error"),
        (libc::SIGILL, _) => ("SIGILL", "illegal instruction"),
        (libc::SIGFPE, INTEGER_DIVISION) => ("SIGFPE", "integer division by zero, or overflow"),
        (libc::SIGFPE, _) => ("SIGFPE", "arithmetic exception"),
        (libc::SIGABRT, _) => ("SIGABRT", "aborted"),
        (libc::SIGTRAP, _) => ("SIGTRAP", "breakpoint trap"),
        (libc::SIGSYS, _) => ("SIGSYS", "bad system call"),
        _ => return format!("the program crashed with signal {signal}"),
    };
    // A signal that was sent has no address, and the processor gives none for a wild pointer.
    let has_address = code > 0 && code != libc::SI_KERNEL;
    let place = if has_address { format!(" at address {address}") } else { String::new() };
    format!("the program crashed with {name}{place} ({cause})")
}

/// Recursion shows as one frame and a count, and of what is still too long, the two ends.
fn listing(code: &Code, frames: &[Frame]) -> String {
    let runs: Vec<_> = frames.chunk_by(PartialEq::eq).collect();
    let hidden = SHOWN..runs.len().saturating_sub(SHOWN).max(SHOWN);
    let mut descriptions = HashMap::new();
    let (mut text, mut number) = (String::new(), 0);
    for (index, run) in runs.iter().enumerate() {
        let frame = run[0];
        // Writing to a string cannot fail.
        if !hidden.contains(&index) {
            for source in descriptions.entry(frame).or_insert_with(|| code.describe(frame.inside)) {
                let _ = writeln!(text, "  #{number:<3} {:#014x} in {source}", frame.pc.0);
            }
            if run.len() > 1 {
                let _ = writeln!(text, "       ... and {} more of the same", run.len() - 1);
            }
        } else if index == hidden.start {
            let count: usize = runs[hidden.clone()].iter().map(|run| run.len()).sum();
            let _ = writeln!(text, "       ... {count} frames are not shown");
        }
        number += run.len();
    }
    text
}
