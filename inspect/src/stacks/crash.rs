//! The report of a crash in an executor, written from outside while the thread waits in its handler.
//!
//! Nothing here runs in the damaged process or trusts what it reads there, so a ruined heap or
//! stack costs at most the frames that depended on it.

use std::rc::Rc;
use std::str::FromStr;

use jitscope_debug_object::Address;
use jitscope_gpu::input::{Budget, Memory, ReadError};

use super::code::Code;
use super::fault::Fault;
use super::generated::Moment;
use super::listing::{Listing, Run};
use super::place::Place;
use super::registers::Registers;
use super::tail_calls::TailCalls;
use crate::error::Error;
use crate::process::{LoadedFile, Pid, Process, Program};

/// The C library's pointer to the environment. The reporter is given none of its own.
const ENVIRONMENT: &str = "__environ";

/// In the crashed program's environment, this asks for jitscope's own frames too.
const SHOW_ALL: &str = "JITSCOPE_BACKTRACE=full";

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
        let memory = program as &dyn Memory;
        let registers = Registers::from_context(program.machine(), memory, self.context)?;
        let fault = Fault { info: memory.words(self.info)?, registers };
        let mut code = Code::of(program, &Rc::default());
        code.look(program);
        let backtrace = code.backtrace(program, program, registers, Moment::After);
        let mut listing =
            Listing::new(&code, program, &mut TailCalls::new(&code, program), &backtrace);
        let all = listing.frame_count();

        let files = LoadedFile::all(program, &[ENVIRONMENT], &mut |_, _| {})?;
        let mut environments = files.iter().flat_map(|(file, _)| file.symbols(ENVIRONMENT));
        if !environments.any(|at| has_variable(memory, at, SHOW_ALL)) {
            leave_out_our_own(&mut listing.frames);
        }
        let cause = fault.describe(fault.has_no_stack(memory));
        let mut report = format!("error: the program crashed with {cause}\n{listing}");
        if let ours @ 1.. = all - listing.frame_count() {
            report += &format!("       ... {SHOW_ALL} shows {ours} more, of the runtime\n");
        }
        Ok(report)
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

/// Whose code a frame is in.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Jitscope,
    CLibrary,
    Other,
}

fn owner(run: &Run) -> Owner {
    let Place::File(file, _) = &run.place else { return Owner::Other };
    // In a program that embeds the library, only the function's path tells.
    let is_ours =
        |name: &str| name.trim_start_matches('<').starts_with("jitscope") && name.contains("::");
    let function = run.functions.last().and_then(|outermost| outermost.function.as_deref());
    if file.0.name.starts_with("libc.so") {
        Owner::CLibrary
    } else if file.0.name == "jitscope" || function.is_some_and(is_ours) || file.0.is_ours() {
        Owner::Jitscope
    } else {
        Owner::Other
    }
}

/// The C library's frames that started ours go too. If the crash may be ours, everything stays.
fn leave_out_our_own(runs: &mut Vec<Run>) {
    let owners: Vec<_> = runs.iter().map(owner).collect();
    if owners.iter().find(|&&it| it != Owner::CLibrary) != Some(&Owner::Other) {
        return;
    }
    let outermost = owners.iter().rposition(|&it| it == Owner::Other).unwrap_or_default();
    if let Some(distance) = owners[outermost..].iter().position(|&it| it == Owner::Jitscope) {
        runs.truncate(outermost + distance);
    }
    let mut owners = owners.into_iter();
    runs.retain(|_| owners.next() != Some(Owner::Jitscope));
}
