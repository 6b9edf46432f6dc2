//! gdb's breakpoints in code that an engine has announced and has yet to write, as Julia does.
//!
//! The engine's write will take such a breakpoint away. So until then the threads stop at their system
//! calls, by which an engine makes code executable or hands it to another thread. Where gdb has left
//! the debug registers free, they also stop at the breakpoint's address.

use std::collections::BTreeSet;
use std::ffi::c_int;

use crate::arch::{BREAKPOINT, DEBUG_REGISTERS};
use crate::sys;
use crate::wire::{Pid, Tid};

const ADDRESS_REGISTERS: usize = 4;
const STATUS_REGISTER: usize = 6;
const CONTROL_REGISTER: usize = 7;

#[derive(Default)]
pub(crate) struct Unwritten {
    sites: BTreeSet<(Pid, u64)>,
    /// The processes in which one has been lost, until the server has been told.
    losers: BTreeSet<Pid>,
    /// The threads whose debug registers are ours.
    guarded: BTreeSet<Tid>,
}

impl Unwritten {
    /// gdb is about to insert or remove a breakpoint through the memory `file` of a process.
    pub(crate) fn writing(&mut self, pid: Pid, file: c_int, address: u64, is_insertion: bool) {
        if is_insertion && sys::read_at(file, address) == Some([0; 4]) {
            self.sites.insert((pid, address));
        } else {
            self.sites.remove(&(pid, address));
        }
    }

    pub(crate) fn exist(&self) -> bool {
        !self.sites.is_empty()
    }

    /// Looks through a stopped thread, and says whether its process has lost a breakpoint.
    pub(crate) fn check(&mut self, pid: Pid, tid: Tid) -> bool {
        let is_lost = |&(_, address): &(Pid, u64)| {
            let code = sys::request(sys::PEEKTEXT, tid, address as usize, 0);
            code.is_some_and(|code| !code.to_ne_bytes().starts_with(&BREAKPOINT))
        };
        self.losers.extend(self.sites.extract_if((pid, 0)..=(pid, u64::MAX), is_lost).map(|_| pid));
        self.losers.contains(&pid)
    }

    pub(crate) fn take_loss(&mut self, pid: Pid) -> bool {
        self.losers.remove(&pid)
    }

    /// A thread is about to run, with no debug register in use.
    pub(crate) fn guard(&mut self, pid: Pid, tid: Tid) {
        let mut control = 0;
        for (number, &(_, address)) in
            self.sites.range((pid, 0)..=(pid, u64::MAX)).take(ADDRESS_REGISTERS).enumerate()
        {
            set_register(tid, number, address);
            control |= 1 << (2 * number);
        }
        if control != 0 && set_register(tid, CONTROL_REGISTER, control) {
            self.guarded.insert(tid);
        }
    }

    /// A thread has stopped. Says whether it was guarded.
    pub(crate) fn release(&mut self, tid: Tid) -> bool {
        let was_guarded = self.guarded.remove(&tid);
        if was_guarded {
            set_register(tid, CONTROL_REGISTER, 0);
            set_register(tid, STATUS_REGISTER, 0);
        }
        was_guarded
    }

    pub(crate) fn forget(&mut self, pid: Pid) {
        self.sites.retain(|site| site.0 != pid);
        self.losers.remove(&pid);
    }
}

fn set_register(tid: Tid, number: usize, value: u64) -> bool {
    let offset = DEBUG_REGISTERS.map(|first| first + number * size_of::<u64>());
    offset.and_then(|offset| sys::request(sys::POKEUSER, tid, offset, value as usize)).is_some()
}
