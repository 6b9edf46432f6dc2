//! gdb's breakpoints, which an engine writes over when it uses their memory again.
//!
//! gdb does not notice. It takes a breakpoint at the same address in the new code to be inserted
//! already, and in removing the old one it puts a byte of the old code into the new.

use std::collections::BTreeMap;
use std::ffi::c_int;

use crate::arch::BREAKPOINT;
use crate::sys;
use crate::wire::Pid;

pub(crate) type Code = [u8; BREAKPOINT.len()];

#[derive(Default)]
pub(crate) struct Sites {
    /// What each inserted breakpoint has replaced.
    originals: BTreeMap<(Pid, u64), Code>,
    /// Those that were gone from memory at the last rendezvous.
    overwritten: Vec<(Pid, u64)>,
}

impl Sites {
    /// gdb is writing `bytes` through the memory `file` of a process. Says whether it should.
    pub(crate) fn allows(&mut self, pid: Pid, file: c_int, address: u64, bytes: Code) -> bool {
        let Some(present) = sys::read_at(file, address) else { return true };
        if bytes == BREAKPOINT {
            self.originals.extend((present != BREAKPOINT).then_some(((pid, address), present)));
            return true;
        }
        self.originals.remove(&(pid, address)) != Some(bytes) || present == BREAKPOINT
    }

    /// gdb is about to read an entry.
    pub(crate) fn check(&mut self, pid: Pid, file: c_int) {
        let sites = self.originals.range((pid, 0)..=(pid, u64::MAX)).map(|(&site, _)| site);
        let is_overwritten =
            |&(_, address): &_| sys::read_at(file, address).is_some_and(|it| it != BREAKPOINT);
        self.overwritten = sites.filter(is_overwritten).collect();
    }

    /// The next that gdb still believes to be inserted.
    pub(crate) fn take_overwritten(&mut self) -> Option<u64> {
        self.overwritten.retain(|site| self.originals.contains_key(site));
        Some(self.overwritten.pop()?.1)
    }

    pub(crate) fn forget(&mut self, pid: Pid) {
        self.originals.retain(|site, _| site.0 != pid);
    }
}
