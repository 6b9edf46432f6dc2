//! Where the threads of one process are, with like threads grouped.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::rc::Rc;

use jitscope_debug_object::Address;
use jitscope_gpu::input::{Escaped, Memory, ReadError, open_regular};
use serde::Serialize;

use super::code::Code;
use super::fault::{CRASHES, Fault};
use super::generated::Moment;
use super::listing::Listing;
use super::registers::{Registers, StackCopy};
use super::tail_calls::TailCalls;
use super::walk::Backtrace;
use crate::error::Error;
use crate::process::{CoreFile, Pid, Program, Tid};

const JSON_VERSION: u32 = 1;

pub struct Thread {
    pub id: Tid,
    pub name: Option<String>,
    /// `None` if they could not be read.
    pub registers: Option<Registers>,
    /// If it has run on since.
    pub stack: Option<StackCopy>,
}

impl Thread {
    pub fn backtrace(&self, code: &Code, program: &dyn Program) -> Backtrace {
        let stack = &CopyFirst(self.stack.as_ref(), program);
        let walk = |registers| code.backtrace(program, stack, registers, Moment::After);
        self.registers.map(walk).unwrap_or_default()
    }
}

/// A signal handler or a coroutine has its callers on another stack, which rests meanwhile.
struct CopyFirst<'a>(Option<&'a StackCopy>, &'a dyn Memory);

impl Memory for CopyFirst<'_> {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), ReadError> {
        match self.0.map(|copy| copy.read(address, buffer)) {
            Some(Ok(())) => Ok(()),
            _ => self.1.read(address, buffer),
        }
    }
}

#[derive(Serialize)]
pub struct Stacks {
    version: u32,
    process: i32,
    name: String,
    crash: Option<Crash>,
    stacks: Vec<Group>,
    pub warnings: Vec<String>,
    /// Whether threads or memory were missing.
    #[serde(rename = "partial")]
    pub is_partial: bool,
}

#[derive(Serialize)]
struct Crash {
    thread: i32,
    signal: i32,
    cause: String,
}

/// The threads that have one backtrace.
#[derive(Serialize)]
struct Group {
    threads: Vec<Member>,
    #[serde(flatten)]
    listing: Listing,
}

#[derive(Serialize)]
struct Member {
    id: i32,
    name: Option<String>,
}

impl Stacks {
    /// The groups come in the order of their first threads.
    pub fn new(
        pid: Pid,
        name: String,
        program: &dyn Program,
        code: &Code,
        threads: &[Thread],
    ) -> Self {
        let (mut stacks, mut indices) = (Vec::<Group>::new(), HashMap::new());
        let mut tail_calls = TailCalls::new(code, program);
        for thread in threads {
            let index =
                *indices.entry(thread.backtrace(code, program)).or_insert_with_key(|backtrace| {
                    let listing = Listing::new(code, program, &mut tail_calls, backtrace);
                    stacks.push(Group { threads: Vec::new(), listing });
                    stacks.len() - 1
                });
            stacks[index].threads.push(Member { id: thread.id.0, name: thread.name.clone() });
        }
        let is_partial = threads.iter().any(|thread| thread.registers.is_none());
        let warnings = code.take_warnings();
        Self {
            version: JSON_VERSION,
            process: pid.0,
            name,
            crash: None,
            stacks,
            warnings,
            is_partial,
        }
    }

    /// Says that the first thread has crashed. `memory` is missing if it may have gaps.
    pub fn blame(&mut self, fault: &Fault, memory: Option<&dyn Memory>) {
        let thread = self.stacks.first().and_then(|group| group.threads.first());
        let cause = fault.describe(memory.is_some_and(|memory| fault.has_no_stack(memory)));
        self.crash =
            thread.map(|thread| Crash { thread: thread.id, signal: fault.signal(), cause });
    }

    pub fn of_core(path: &Path) -> Result<Self, Error> {
        let core = open_regular(path).map_err(ReadError::from).and_then(CoreFile::parse);
        let stacks = core.and_then(|core| Self::read_core(&core));
        stacks.map_err(|error| Error::Unreadable(format!("{}: {error}", path.display())))
    }

    pub(crate) fn read_core(core: &CoreFile) -> Result<Self, ReadError> {
        let first = core.threads.first().ok_or(ReadError::Not("a core file that has threads"))?;
        let threads = core.threads.iter().map(|thread| {
            let registers = Registers::from_status(core.machine(), &thread.registers).ok();
            Thread { id: thread.id, name: None, registers, stack: None }
        });
        let threads = Vec::from_iter(threads);
        let mut code = Code::of(core, &Rc::default());
        code.look(core);
        let pid = core.identity().map_or(Pid(first.id.0), |identity| identity.pid);
        let mut stacks = Self::new(pid, core.name.clone(), core, &code, &threads);

        let missing = core.missing_bytes();
        if missing > 0 {
            stacks.warnings.push(format!("the core file is cut short by {missing} bytes"));
            stacks.is_partial = true;
        }
        let fault = first
            .signal
            .zip(threads[0].registers)
            .map(|(info, registers)| Fault { info, registers });
        if let Some(fault) = fault.filter(|fault| CRASHES.contains(&fault.signal())) {
            stacks.blame(&fault, (missing == 0).then_some(core));
        }
        Ok(stacks)
    }
}

impl fmt::Display for Stacks {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Process {} ({})", self.process, Escaped(&self.name))?;
        match &self.crash {
            Some(Crash { thread, cause, .. }) => {
                writeln!(out, " crashed in thread {thread} with {cause}")?
            }
            None => writeln!(out)?,
        }
        for Group { threads, listing } in &self.stacks {
            match threads.len() {
                1 => write!(out, "\nThread")?,
                count => write!(out, "\n{count} threads:")?,
            }
            for (index, namesakes) in threads.chunk_by(|a, b| a.name == b.name).enumerate() {
                out.write_str(if index > 0 { "," } else { "" })?;
                namesakes.iter().try_for_each(|thread| write!(out, " {}", thread.id))?;
                namesakes[0]
                    .name
                    .iter()
                    .try_for_each(|name| write!(out, " ({})", Escaped(name)))?;
            }
            write!(out, "\n{listing}")?;
        }
        Ok(())
    }
}
