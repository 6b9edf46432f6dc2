//! The signals that engines take in normal work: for null checks, safepoints and bounds checks, and to
//! suspend their threads.
//!
//! When such an engine meets a fault that it did not expect, it either aborts from its handler, or
//! removes the handler and has the fault happen again. The debugger sees both.

use std::ffi::c_int;

use jitscope_debug_object::Address;
use jitscope_inspect::process::{LoadedFile, Pid, procfs};

use crate::engine::{Engine, Faults};
use crate::table::ENGINES;

const FAULTS: [c_int; 4] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL];

/// Below this, an address is a field of a null object.
const NULL_AREA: Address = Address(64 << 10);

/// A signal that a thread is about to take.
pub struct Taken {
    pub signal: c_int,
    pub pc: Address,
    /// What it tried to reach, if it is a fault.
    pub address: Address,
}

/// Whether an engine among the loaded `files` will deal with it.
pub fn is_routine<'a>(
    pid: Pid,
    &Taken { signal, pc, address }: &Taken,
    files: impl Iterator<Item = &'a LoadedFile> + Clone,
) -> bool {
    let faulting = || files.clone().find(|file| (file.start..file.end).contains(&pc));
    let expects = |engine: &&Engine| match engine.faults {
        _ if !FAULTS.contains(&signal) => engine.signals.contains(&signal),
        Faults::Nowhere => false,
        Faults::NullChecks if signal != libc::SIGFPE && address >= NULL_AREA => false,
        Faults::InGeneratedCode => faulting().is_none(),
        Faults::InOwnCode | Faults::NullChecks => {
            faulting().is_none_or(|file| engine.owns(&file.path))
        }
        Faults::Anywhere => true,
    };
    let is_loaded = |engine: &Engine| files.clone().any(|file| engine.owns(&file.path));
    ENGINES.iter().filter(expects).any(is_loaded) && has_handler(pid, signal)
}

fn has_handler(pid: Pid, signal: c_int) -> bool {
    procfs::Status::read(pid.leader()).is_ok_and(|it| it.signals("SigCgt") >> (signal - 1) & 1 != 0)
}
