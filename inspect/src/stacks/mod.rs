//! The report of a crash, written from outside while the crashed thread waits in its handler.
//!
//! Nothing here runs in the damaged process or trusts what it reads there, so a ruined heap or
//! stack costs at most the frames that depended on it.

mod code;
mod listing;
mod rules;
mod walk;

use std::str::FromStr;

use jitscope_debug_object::Address;
use jitscope_gpu::input::{Budget, Memory, PAGE_SIZE, ReadError};

use self::code::Code;
use crate::arch;
use crate::error::Error;
use crate::process::{LoadedFile, Pid, Process, Program};
use crate::sources::jit;

/// The C library's pointer to the environment. The reporter is given none of its own.
const ENVIRONMENT: &str = "__environ";

/// A fault this near the stack pointer is in the frame that was being made.
const FRAME_REACH: u64 = 16 * PAGE_SIZE;

/// What a signal handler was given: `PID,SIGINFO,UCONTEXT`, in decimal.
#[derive(Clone, Copy, Debug)]
pub struct CrashContext {
    process: i32,
    info: Address,
    context: Address,
}

impl FromStr for CrashContext {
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

impl CrashContext {
    /// A line with the signal and its cause, then a line for each frame, innermost first.
    pub fn report(self) -> Result<String, Error> {
        let process = Process::open_or_explain(Pid(self.process))?;
        let report = self.report_on(&process);
        report.map_err(|error| Error::Unreadable(format!("process {}: {error}", self.process)))
    }

    fn report_on(self, program: &dyn Program) -> Result<String, ReadError> {
        let (memory, cpu) = (program as &dyn Memory, arch::cpu(program.machine())?);
        let info = memory.words(self.info)?;
        let registers = walk::registers_at(cpu, memory, self.context)?;
        let files = LoadedFile::all(program, &[jit::DESCRIPTOR, ENVIRONMENT], &mut |_, _| {})?;
        let code = Code::of(program, &files);
        let stack = Address(registers[cpu.registers.stack_pointer].unwrap_or_default());
        let code_address = registers[cpu.registers.program_counter].map(Address);
        let frames = walk::backtrace(cpu, memory, |address| code.rules(cpu, address), registers);
        let mut environments = files.iter().flat_map(|(file, _)| file.symbols(ENVIRONMENT));
        let is_full = environments.any(|at| has_variable(memory, at, listing::SHOW_ALL));
        let listing = listing::write(&code, &frames, is_full);
        Ok(format!("error: {}\n{listing}", headline(memory, info, stack, code_address)))
    }
}

/// Whether the environment whose address is at `pointer` holds `setting`.
fn has_variable(memory: &dyn Memory, pointer: Address, setting: &str) -> bool {
    let follow = |at| memory.words(at).ok().map(|[word]| Address(word));
    let Some(array) = follow(pointer) else { return false };
    let budget = &mut Budget::new(16 << 20);
    let mut variables =
        (0..1 << 16).map_while(|index| memory.c_string(follow(array + 8 * index)?, budget).ok());
    variables.any(|variable| variable == setting.as_bytes())
}

/// `info` is the start of a `siginfo_t`.
fn headline(
    memory: &dyn Memory,
    info: [u64; 3],
    stack: Address,
    running: Option<Address>,
) -> String {
    // The codes that the kernel gives a fault; see sigaction(2).
    const UNMAPPED: i32 = 1;
    const FORBIDDEN: i32 = 2;
    const INTEGER_DIVISION: i32 = 1;

    let (signal, code, address) = (info[0] as i32, info[1] as i32, Address(info[2]));
    let overflowed = address.0.abs_diff(stack.0) < FRAME_REACH && code == UNMAPPED
        || address.0.abs_diff(stack.0) < PAGE_SIZE
        || memory.words::<1>(stack).is_err();
    let (name, cause) = match (signal, code) {
        (libc::SIGSEGV, FORBIDDEN) if running == Some(address) => {
            ("SIGSEGV", "the memory is not executable")
        }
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
